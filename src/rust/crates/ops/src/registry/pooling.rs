//! Making images smaller or larger: pooling, cropping and upsampling.

use mxnd_tensor::Op::*;
use mxnd_tensor::{DType, Dims, Error, Kind, Result, Window, checked_len, show_dims};

use super::Call;
use super::call::{dims_of, times, wrong_dims};
use super::convolutions::deconvolved;
use crate::Term;
use crate::reduce::Reduction;
use crate::windows::{framed, totals};

pub(super) const IMAGES: [&str; 4] = ["width", "height", "channel", "example"];

/// The windows along one axis.
struct Line {
    extent: usize,
    taps: usize,
    stride: usize,
    pad: usize,
    count: usize,
}

impl Line {
    /// The padding before and after the data. Rounding up to a whole number of strides keeps the
    /// gradient's views simple.
    fn margins(&self) -> [usize; 2] {
        let (needed, own) = ((self.count - 1) * self.stride + self.taps, self.pad + self.extent);
        let is_padded = self.pad > 0 || needed > own;
        let whole = needed.max(own).next_multiple_of(self.stride.min(self.taps));
        [self.pad, if is_padded { whole - own } else { 0 }]
    }

    /// The divisor for each window's mean, or None if it is `taps` for every window. `starts` has
    /// the windows' numbers from 0.
    fn sizes(&self, counts_padding: bool, starts: Term) -> Option<Term> {
        let (low, high) = match counts_padding {
            true => (0, self.extent + 2 * self.pad),
            false => (self.pad, self.extent + self.pad),
        };
        let is_whole = low == 0 && (self.count - 1) * self.stride + self.taps <= high;
        let starts = starts.cast_exact(DType::F64) * self.stride;
        (!is_whole)
            .then(|| ((&starts + self.taps).with(Min, high) - starts.with(Max, low)).with(Max, 1.0))
    }
}

fn lines(call: &Call, extents: &[usize], conventions: &[&'static str]) -> Result<Vec<Line>> {
    let (rank, convention) = (extents.len(), call.choice("pooling_convention", conventions)?);
    let is_unpadded =
        call.numbers("pad", Kind::Argument)?.into_iter().flatten().all(|own| own == 0.0);
    let pad =
        if is_unpadded { Dims::from_elem(0, rank) } else { call.per_axis("pad", rank, 0, None)? };
    if convention == "same" && !is_unpadded {
        return Err(Error::about(Kind::Argument, "pad", "must be 0 for the convention \"same\"."));
    }
    let window = call.window(rank)?;
    let fitting = match convention {
        "same" if !extents.contains(&0) => Dims::new(),
        _ => call.places(&window, extents, &pad)?,
    };
    let line = |k: usize| {
        let (extent, taps, stride, pad) = (extents[k], window.kernel[k], window.stride[k], pad[k]);
        let count = match convention {
            "valid" => fitting[k],
            "full" => (extent + 2 * pad - taps).div_ceil(stride) + 1,
            _ => extent.div_ceil(stride),
        };
        Line { extent, taps, stride, pad, count }
    };
    Ok((0..rank).map(line).collect())
}

/// The pooling operators. With `is_v1`, the padding is zeros that count like data.
fn pooling(call: &Call, is_v1: bool) -> Result<Term> {
    let rank = call.spatial_rank()?;
    let first = usize::from(call.has_channels_first(rank)?);
    let (extents, axes) =
        (&call.dims("data")?[first..][..rank], Dims::from_iter(first..first + rank));
    let kind =
        call.choice("pool_type", &["avg", "max", "sum", "lp"][..if is_v1 { 3 } else { 4 }])?;
    let power = if kind == "lp" { call.whole("p_value", 1, 3)? } else { 1 };
    let ([x], dtype) = call.floats(["data"])?;
    let x = (1..power).fold(x.clone(), |own, _| own * &x);
    let root = |sums: Term| {
        [Sqrt, Cbrt].get((power as usize).wrapping_sub(2)).map_or(sums.clone(), |&op| sums.map(op))
    };
    if call.flag("global_pool")? {
        return Ok(match kind {
            "max" => x.reduce(Reduction::Max, &axes, false),
            "avg" => x.mean(&axes),
            _ => root(x.sum(&axes)),
        });
    }
    let lines = lines(call, extents, &["full", "valid", "same"][..if is_v1 { 2 } else { 3 }])?;
    // This is what MXNet gives for a window that holds no value.
    let lowest = match dtype {
        _ if is_v1 => f64::NEG_INFINITY,
        DType::F32 => f32::MIN.into(),
        _ => f64::MIN,
    };
    let zeros: Vec<_> = lines.iter().map(|own| [if is_v1 { own.pad } else { 0 }; 2]).collect();
    let rest = |(own, done): (&Line, &[usize; 2])| {
        [0, 1].map(|k| own.margins()[k].saturating_sub(done[k]))
    };
    let (rest, filler) = (
        Vec::from_iter(lines.iter().zip(&zeros).map(rest)),
        if kind == "max" { lowest } else { 0.0 },
    );
    let mut result = x.then(|x| framed(&framed(x, first, &zeros, 0.0)?, first, &rest, filler));
    for (line, &axis) in lines.iter().zip(&axes).rev() {
        result = totals(&result, axis, [line.taps, line.stride, line.count], kind == "max");
    }
    if kind != "avg" {
        return Ok(root(result));
    }
    let (counts_padding, mut size) =
        (!call.has("count_include_pad") || call.flag("count_include_pad")?, 1.0);
    for (line, &axis) in lines.iter().zip(&axes) {
        match line.sizes(counts_padding, Term::positions(axis, line.count, call.placement)) {
            Some(sizes) if !is_v1 => result = result / sizes.as_float(dtype),
            _ => size *= line.taps as f64,
        }
    }
    Ok(result / size)
}

/// Builds a sparse table for range maxima along `axis`. Level `j` has the maximum of the `2^j`
/// values from each position on, for `2^j` up to `extent`. The levels are joined along the axis
/// `level`, which has extent 1 in `x`.
fn doubling_maxima(x: Term, axis: usize, extent: usize, level: usize) -> Term {
    let mut all = vec![x];
    for shift in (0..extent.ilog2()).map(|power| 1 << power) {
        let last = all.last().expect("a level");
        let later =
            last.sliced(axis, shift, extent - shift).padded(axis, [0, shift], f64::NEG_INFINITY);
        all.push(last.with(Max, later));
    }
    Term::joined(&all, level)
}

/// Max pooling over regions. A bin's size depends on the values of `rois`, so each bin is covered
/// by four overlapping boxes whose sides are powers of two. Their maxima are gathered from the
/// tables of [`doubling_maxima`].
fn roi_pooling(call: &Call) -> Result<Term> {
    let dims @ [width, height, channels, examples] = call.dims_as("data", IMAGES)?;
    let [_, regions] = call.dims_as("rois", ["example and corners", "region"])?;
    let (bins, scale) = (call.per_axis("pooled_size", 2, 1, None)?, call.finite("spatial_scale")?);
    if dims.contains(&0) {
        return Err(wrong_dims("data", &dims, "must not be empty"));
    }
    checked_len(&[bins[0], bins[1], channels, regions])?;
    let ([x], dtype) = call.floats(["data"])?;
    let rois =
        call.fitting("rois", &[5, regions], dtype)?.then(|own| own.without_gradient()).or(-1.0);
    let row = |k: usize| rois.sliced(0, k, 1).reshaped(&[1, 1, 1, regions]);
    let (example, index) = (row(0).map(Trunc), |own: &Term| own.cast_exact(DType::I64));
    let inside = example.clamp(0.0, examples as f64 - 1.0);
    let mut is_filled = example.is(Eq, &inside);
    let planes = index(&inside)
        .exactly(Mul, channels)
        .exactly(Add, Term::positions(2, channels, call.placement));
    let (mut offsets, mut table) =
        (vec![planes.exactly(Mul, width * height)], x.reshaped(&[&dims[..], &[1, 1]].concat()));
    for k in 0..2 {
        let (extent, level_step) = (dims[k], table.get()?.len());
        let [start, end] = [1, 3].map(|first| (row(first + k) * scale).map(RoundAway));
        let size = (end - &start + 1.0).with(Max, 1.0) / bins[k];
        let bin = Term::positions(k, bins[k], call.placement).cast_exact(dtype);
        let edge = |at: Term| (at + &start).or(0.0).clamp(0.0, extent as f64).cast(DType::F64);
        let (low, high) =
            (edge((&bin * &size).map(Floor)), edge(((bin + 1.0) * size).map(Ceiling)));
        is_filled = is_filled.with(And, low.is(Lt, &high));
        let level = ((&high - &low).with(Max, 1.0) + 0.5).map(Log2).map(Floor);
        let last = high - Term::number(2.0, DType::F64).with(Pow, &level).map(Round);
        let corner = |at: &Term| {
            index(&(at.clamp(0.0, extent as f64 - 1.0) * [1, width][k] + &level * level_step))
        };
        offsets = offsets
            .iter()
            .flat_map(|own| [&low, &last].map(|at| own.exactly(Add, corner(at))))
            .collect();
        table = doubling_maxima(table, k, extent, 4 + k);
    }
    let boxes = offsets.iter().map(|own| table.at(own));
    Ok(is_filled.choose(boxes.reduce(|a, b| a.with(Max, b)).expect("four boxes"), 0.0))
}

/// The dims of each array in the list `data`, all of which must be images.
fn all_images(call: &Call) -> Result<Vec<[usize; 4]>> {
    let each = |own| {
        dims_of(own).try_into().map_err(|_| {
            wrong_dims("data", dims_of(own), "must have 4: width, height, channel, example")
        })
    };
    call.operands("data")?.iter().map(each).collect()
}

fn crop(call: &Call) -> Result<Term> {
    let (dims, size) = match all_images(call)?[..] {
        [dims] => (dims, call.per_axis("h_w", 2, 1, None)?),
        [dims, like] => (dims, like[..2].into()),
        _ => return Err(Error::about(Kind::Argument, "data", "must have one array or two.")),
    };
    let mut offset = call.per_axis("offset", 2, 0, Some(0))?;
    if call.flag("center_crop")? {
        offset = (0..2).map(|k| dims[k].saturating_sub(size[k]) / 2).collect();
    }
    if (0..2).any(|k| offset[k] + size[k] > dims[k]) {
        let wanted =
            format!("must hold {} from the offset {}", show_dims(&size), show_dims(&offset));
        return Err(wrong_dims("data", &dims, &wanted));
    }
    Ok((0..2).fold(Term::from(call.array("data")?), |own, k| own.sliced(k, offset[k], size[k])))
}

fn upsampling(call: &Call) -> Result<Term> {
    let (all, scale) = (all_images(call)?, call.whole("scale", 1, i32::MAX.into())? as usize);
    let (terms, dtype) = Call::computing(&Vec::from_iter(call.operands("data")?), true)?;
    let terms: Vec<_> = terms.iter().map(|own| own.stored_as(dtype, "data")).collect();
    let size = [0, 1].map(|k| times(all[0][k], scale));
    if call.choice("sample_type", &["bilinear", "nearest"])? == "bilinear" {
        let (taps, channels) = (2 * scale - scale % 2, all[0][2]);
        if all[1..] != [[taps, taps, 1, channels]] || channels == 0 {
            let problem = format!(
                "must be the images, and weights of dims {}.",
                show_dims(&[taps, taps, 1, channels])
            );
            return Err(Error::about(Kind::Shape, "data", problem));
        }
        let [kernel, stride, dilation] = [taps, scale, 1].map(|own| Dims::from_elem(own, 2));
        let window = Window { kernel, stride, dilation };
        return deconvolved([&terms[0], &terms[1]], channels, &window, [&[scale / 2; 2], &size]);
    }
    let adds = call.choice("multi_input_mode", &["concat", "sum"])? == "sum";
    let enlarged = |(&dims, x): (&[usize; 4], &Term)| {
        let [width, height, channels, examples] = dims;
        let factor = size[0] / width.max(1);
        if [width * factor, times(height, factor), examples] != [size[0], size[1], all[0][3]]
            || (adds && channels != all[0][2])
        {
            return Err(wrong_dims(
                "data",
                &dims,
                &format!(
                    "must enlarge to {}",
                    show_dims(&[size[0], size[1], all[0][2], all[0][3]])
                ),
            ));
        }
        let repeated = x
            .reshaped(&[1, width, 1, height, channels, examples])
            .stretched(&[factor, width, factor, height, channels, examples]);
        Ok(repeated.reshaped(&[size[0], size[1], channels, examples]))
    };
    let parts = all.iter().zip(&terms).map(enlarged).collect::<Result<Vec<_>>>()?;
    Ok(if adds {
        parts[1..].iter().fold(parts[0].clone(), |sum, own| sum + own)
    } else {
        Term::joined(&parts, 2)
    })
}

operators! {
    name: "pooling",
    title: "Pooling, cropping and upsampling",
    about: "Images have the dims width, height, channel and example. Pooling also takes one or three \
        dimensions in space, and `kernel`, `stride` and `pad` have a number for each.",
    parameters: "data Images. For `Crop` and `UpSampling`, a list of arrays.
        kernel The size of a window.
        pool_type `\"max\"`, `\"avg\"`, `\"sum\"`, or `\"lp\"` for the root of a sum of powers. Values that tie for a maximum share its gradient.
        global_pool Whether the whole image is one window.
        pooling_convention `\"valid\"` leaves out a last window that overhangs the padding, and `\"full\"` keeps it. `\"same\"` makes one window for each stride.
        stride The step from one window to the next. The default is 1.
        pad The padding on each side. It never wins a maximum.
        p_value The power for `\"lp\"`: 1, 2 or 3.
        count_include_pad Whether padding counts towards the size of a mean. By default it does.
        layout MXNet's order of dimensions. `\"NWC\"`, `\"NHWC\"` and `\"NDHWC\"` put the channels first in R.
        cudnn_off,workspace,num_args,num_filter Ignored.
        rois A column for each region: its example from 0, and then left, top, right and bottom.
        pooled_size The number of bins across and down a region.
        spatial_scale What the corners are multiplied by.
        offset,h_w The columns and rows to skip, and the width and height to keep.
        center_crop Whether to keep the middle instead.
        scale How many times larger the first array becomes.
        sample_type `\"nearest\"` repeats values. `\"bilinear\"` is a depthwise deconvolution, whose weights are the second array.
        multi_input_mode Whether several arrays, each enlarged to the same size, are joined along their channels or added.",
    returns: "An [MXNDArray].",
    setup: "x <- mx.nd.array(array(1:32, c(4, 4, 2, 1)))",
    {
        /// A summary of each window.
        "Pooling" ("&data, kernel, pool_type = 'max', global_pool = FALSE, cudnn_off = FALSE, \
            pooling_convention = 'valid', stride, pad, p_value, count_include_pad, layout")
            "x, kernel = c(2, 2), stride = c(2, 2)" => |c| pooling(c, false);
        /// The same with zeros for padding, which count like data.
        "Pooling.v1" ("&data, kernel, pool_type = 'max', global_pool = FALSE, pooling_convention = 'valid', stride, pad")
            "x, pool_type = 'avg', global_pool = TRUE" => |c| pooling(c, true);
        /// The maximum of each bin of each region, or 0 where that is outside the images.
        "ROIPooling" ("&data, &rois, pooled_size, spatial_scale") "x, cbind(c(0, 0, 0, 3, 2)), c(2, 2), 1" => roi_pooling;
        /// A part of the first array, of the size `h_w` or that of the second array.
        "Crop" ("&&data, num_args, offset, h_w, center_crop = FALSE") "list(x), h_w = c(2, 3)" => crop;
        /// Enlarges images.
        "UpSampling" ("&&data, scale, num_filter = 0, sample_type, multi_input_mode = 'concat', num_args, workspace = 512")
            "list(x), 2, sample_type = 'nearest'" => upsampling;
    }
}
