//! Convolution and deconvolution, and windows as columns.

use mxnd_runtime::Array;
use mxnd_tensor::Op::*;
use mxnd_tensor::{DType, Dims, Error, Kind, Result, Window, checked_len, show_dims};

use super::Call;
use super::call::{times, wrong_dims};
use crate::Term;
use crate::convolution::{convolve, transpose};
use crate::windows::{framed, inverse, totals, windows};

/// The permutation that moves the channels before the `rank` spatial axes, or the identity if they
/// are `already` first.
fn channels_first(rank: usize, already: bool) -> Dims {
    let mut order: Dims = (0..rank + 2).collect();
    order[..=rank].rotate_right(usize::from(!already));
    order
}

/// Splits the first axis of `x`, its channels, into the axes (channel within group, group).
fn grouped(x: &Term, groups: usize) -> Term {
    x.then(|x| x.reshaped(&[&[x.dims()[0] / groups, groups], &x.dims()[1..]].concat()))
}

/// Rearranges weights from (channel, kernel, filter) to the primitive's (filter, group, kernel,
/// channel).
fn grouped_weights(weights: &Term, groups: usize) -> Term {
    weights.then(|own| {
        let (&filters, rest) = own.dims().split_last().expect("dims");
        let split = own.reshaped(&[rest, &[filters / groups, groups]].concat())?;
        let order = [rest.len(), rest.len() + 1].into_iter().chain(1..rest.len()).chain([0]);
        split.permuted(&order.collect::<Dims>())
    })
}

fn ungrouped(x: Array) -> Term {
    x.reshaped(&[&[x.dims()[0] * x.dims()[1]], &x.dims()[2..]].concat()).into()
}

/// The transposed convolution of `data` (space, channel, example). `region` has the starts and the
/// extents of the wanted part of the result.
pub(super) fn deconvolved(
    [data, weights]: [&Term; 2],
    groups: usize,
    window: &Window,
    region: [&[usize]; 2],
) -> Result<Term> {
    let order = channels_first(window.kernel.len(), false);
    let data = grouped(&data.permuted(&order), groups).get()?;
    let weights = grouped_weights(&weights.permuted(&order), groups).get()?;
    Ok(ungrouped(transpose(&data, &weights, window, region)?).permuted(&inverse(&order)))
}

/// The number of groups, which must divide both the channels and the filters.
fn groups(call: &Call, channels: usize, filters: usize) -> Result<usize> {
    let groups = call.count("num_group", 1)?;
    if !channels.is_multiple_of(groups) || !filters.is_multiple_of(groups) {
        let problem =
            format!("must divide both {channels} channels and {filters} filters, unlike {groups}.");
        return Err(Error::about(Kind::Shape, "num_group", problem));
    }
    Ok(groups)
}

fn convolution(call: &Call) -> Result<Term> {
    let rank = call.spatial_rank()?;
    let order = channels_first(rank, call.has_channels_first(rank)?);
    let (window, pad) = (call.window(rank)?, call.per_axis("pad", rank, 0, Some(0))?);
    let ([data, weights], dtype) = call.floats(["data", "weight"])?;
    let data = data.permuted(&order).get()?;
    let (channels, filters) = (data.dims()[0], call.count("num_filter", 1)?);
    let groups = groups(call, channels, filters)?;
    let wanted = [&[channels / groups], &window.kernel[..], &[filters]].concat();
    call.expect_dims("weight", &inverse(&order).iter().map(|&k| wanted[k]).collect::<Dims>())?;
    call.places(&window, &data.dims()[1..], &pad)?;
    let bias = call.bias(filters, dtype)?;
    let margins: Vec<_> = pad.iter().map(|&own| [own; 2]).collect();
    let (data, weights) =
        (grouped(&data.into(), groups), grouped_weights(&weights.permuted(&order), groups));
    let result = ungrouped(convolve(&data.get()?, &weights.get()?, &window, &margins)?);
    Ok(bias.into_iter().fold(result, |own, bias| own + bias).permuted(&inverse(&order)))
}

fn deconvolution(call: &Call) -> Result<Term> {
    let (rank, dims) = (call.spatial_rank()?, call.dims("data")?);
    if call.has_channels_first(rank)? {
        return Err(Error::about(
            Kind::Argument,
            "layout",
            "must have the channels after the examples.",
        ));
    }
    let (window, filters) = (call.window(rank)?, call.count("num_filter", 1)?);
    let groups = groups(call, dims[rank], filters)?;
    call.expect_dims("weight", &[&window.kernel[..], &[filters / groups, dims[rank]]].concat())?;
    let [pad, adj, target] =
        ["pad", "adj", "target_shape"].map(|name| call.per_axis(name, rank, 0, Some(0)));
    let (mut pad, adj, mut extents) = (pad?, adj?, target?);
    let has_target = extents.iter().any(|&own| own > 0);
    for k in 0..rank {
        let whole =
            times(dims[k].saturating_sub(1), window.stride[k]).saturating_add(window.reach(k));
        match has_target {
            true => pad[k] = whole.saturating_sub(extents[k]).div_ceil(2),
            false => extents[k] = whole.saturating_add(adj[k]).saturating_sub(2 * pad[k]),
        }
        if extents[k] == 0 || (has_target && extents[k] > whole) {
            let problem =
                format!("does not suit dimension {}, which has {whole} positions unpadded.", k + 1);
            return Err(Error::about(
                Kind::Shape,
                if has_target { "target_shape" } else { "pad" },
                problem,
            ));
        }
    }
    let ([data, weights], dtype) = call.floats(["data", "weight"])?;
    let bias =
        call.bias(filters, dtype)?.map(|own| own.reshaped(&super::layer::along(rank, filters)));
    let result = deconvolved([&data, &weights], groups, &window, [&pad, &extents])?;
    Ok(bias.into_iter().fold(result, |own, bias| own + bias))
}

/// The windows of the padded `x`, as a matrix for each example with a row for each window.
fn as_columns(x: &Array, window: &Window, places: &[usize]) -> Term {
    let rank = places.len();
    let cut = |own: Term, k: usize| {
        windows(&own, 2 * k, [window.kernel[k], window.stride[k], window.dilation[k], places[k]])
    };
    let order = (0..2).flat_map(|side| (0..rank).map(move |k| 2 * k + side));
    let order: Dims = order.chain([2 * rank, 2 * rank + 1]).collect();
    let depth = window.kernel.iter().fold(x.dims()[rank], |all, &own| times(all, own));
    let dims = [places.iter().product(), depth, x.dims()[rank + 1]];
    (0..rank).fold(x.into(), cut).permuted(&order).reshaped(&dims)
}

fn im2col(call: &Call) -> Result<Term> {
    let rank = call.spatial_rank()?;
    let (window, pad) = (call.window(rank)?, call.per_axis("pad", rank, 0, Some(0))?);
    let places = call.places(&window, &call.dims("data")?[..rank], &pad)?;
    let margins: Vec<_> = pad.iter().map(|&own| [own; 2]).collect();
    let ([data], _) = call.floats(["data"])?;
    Ok(as_columns(&framed(&data.get()?, 0, &margins, 0.0)?, &window, &places))
}

fn col2im(call: &Call) -> Result<Term> {
    let [rows, depth, examples] = call.dims_as("data", ["place", "tap and channel", "example"])?;
    let rank = call.wholes("kernel", 1, Kind::Argument)?.len().clamp(1, 3);
    let (window, pad) = (call.window(rank)?, call.per_axis("pad", rank, 0, Some(0))?);
    let extents = call.per_axis("output_size", rank, 1, None)?;
    let (places, taps) = (call.places(&window, &extents, &pad)?, checked_len(&window.kernel)?);
    if rows != checked_len(&places)? || depth % taps != 0 {
        let wanted = format!(
            "needs a row for each of {} places, and {taps} columns for each channel",
            show_dims(&places)
        );
        return Err(wrong_dims("data", call.dims("data")?, &wanted));
    }
    let dims: Dims =
        (0..rank).map(|k| extents[k] + 2 * pad[k]).chain([depth / taps, examples]).collect();
    let ([data], dtype) = call.floats(["data"])?;
    let offsets = Array::positions(checked_len(&dims)?, call.placement).reshaped(&dims)?;
    let offsets = as_columns(&offsets, &window, &places).get()?;
    let sums =
        Term::from(Array::number(0.0, dtype).stretched(&dims)?.add_at(&offsets, &data.get()?));
    Ok((0..rank).fold(sums, |own, k| own.sliced(k, pad[k], extents[k])))
}

fn correlation(call: &Call) -> Result<Term> {
    let dims = call.dims_as("data1", ["width", "height", "channel", "example"])?;
    call.expect_dims("data2", &dims)?;
    let whole = |name, least| call.whole(name, least, i32::MAX.into()).map(|own| own as usize);
    let (taps, most, pad) =
        (whole("kernel_size", 1)?, whole("max_displacement", 0)?, whole("pad_size", 0)?);
    let (stride, step) = (whole("stride1", 1)?, whole("stride2", 1)?);
    if taps % 2 == 0 {
        return Err(crate::check::refuse(Kind::Argument, "kernel_size", "odd", &taps.to_string()));
    }
    let places =
        [0, 1].map(|k| (dims[k] + 2 * pad).saturating_sub(2 * most + taps - 1).div_ceil(stride));
    if places.contains(&0) {
        return Err(wrong_dims(
            "data1",
            &dims,
            "is too small for `max_displacement` and `kernel_size`",
        ));
    }
    let ([a, b], dtype) = call.floats(["data1", "data2"])?;
    let [mut a, mut b] = [a, b].map(|x| x.then(|x| framed(x, 0, &[[pad; 2]; 2], 0.0)));
    let (shifts, spans) = (most / step * 2 + 1, places.map(|count| (count - 1) * stride + taps));
    for k in [1, 0] {
        let reach = spans[k] + (shifts - 1) * step;
        a = windows(&a.sliced(k, most, spans[k]), k, [1, 1, 1, spans[k]]);
        b = windows(&b.sliced(k, most % step, reach), k, [shifts, 1, step, spans[k]]);
    }
    let scores = if call.flag("is_multiply")? { a * b } else { (a - b).map(Abs) }.sum(&[4]);
    let sums = (0..2).fold(scores, |own, k| totals(&own, 2 * k, [taps, stride, places[k]], false));
    let means = sums
        * Term::number(1.0 / (taps as f64).powi(2) / dims[2] as f64, DType::F64).as_float(dtype);
    Ok(means.permuted(&[0, 2, 1, 3, 4, 5]).reshaped(&[
        places[0],
        places[1],
        times(shifts, shifts),
        dims[3],
    ]))
}

const CONVOLUTION: &str = "&data, &weight, &bias, kernel, stride, dilate, pad, num_filter, num_group = 1, \
    workspace = 1024, no_bias = FALSE, cudnn_tune, cudnn_off = FALSE, layout";

operators! {
    name: "convolutions",
    title: "Convolution",
    about: "Images have the dims width, height, channel and example. Signals have one dimension in space \
        and volumes have three, and `kernel`, `stride`, `dilate` and `pad` have a number for each of \
        those. As in other libraries for networks, the kernel is not flipped.",
    parameters: "data1,data2 Images of the same dims.
        weight The dims of `kernel`, then the channels of one group, then the filters. For `Deconvolution`, the last two are the filters of one group and the channels.
        bias A number for each filter.
        kernel The size of a window.
        stride The step from one window to the next. The default is 1.
        dilate The step between the values of a window. The default is 1.
        pad The zeros on each side of the data. `Deconvolution` cuts as much off its result.
        adj Further positions at the end of the result.
        target_shape The size of the result, in place of `pad` and `adj`.
        output_size The size of the images.
        num_filter The number of channels in the result.
        num_group The channels and the filters are cut into this many groups, which do not mix. With a group for each channel, the convolution is depthwise.
        no_bias Whether there is no `bias`.
        layout MXNet's order of dimensions. For `Convolution`, `\"NWC\"`, `\"NHWC\"` and `\"NDHWC\"` put the channels first in R, in both `data` and `weight`.
        workspace,cudnn_tune,cudnn_off Ignored, since cuDNN is not used.
        kernel_size The odd side of the patches that are compared.
        max_displacement,stride2 The largest shift of `data2`, and the step between shifts.
        stride1 The step between patches.
        pad_size The zeros on each side.
        is_multiply Whether to take products, or else absolute differences.",
    returns: "An [MXNDArray]: float32 if the inputs compute as that, and otherwise float64.",
    setup: "x <- mx.nd.array(array(1:32, c(4, 4, 2, 1)))\nw <- mx.nd.ones(c(3, 3, 2, 2))",
    {
        /// Each filter's weighted sum of each window.
        "Convolution" (CONVOLUTION) "x, w, c(0, 1), kernel = c(3, 3), num_filter = 2" => convolution;
        /// The name of `Convolution` in old checkpoints.
        "Convolution.v1" (CONVOLUTION) "x, w, c(0, 1), kernel = c(3, 3), num_filter = 2" => convolution;
        /// The transpose of a convolution, which spreads each value over a window.
        "Deconvolution" ("&data, &weight, &bias, kernel, stride, dilate, pad, adj, target_shape, num_filter, \
            num_group = 1, workspace = 512, no_bias = TRUE, cudnn_tune, cudnn_off = FALSE, layout")
            "x, w, kernel = c(3, 3), stride = c(2, 2), num_filter = 2" => deconvolution;
        /// For each example, a matrix with a row for each window, which holds all its channels.
        "im2col" ("&data, kernel, stride, dilate, pad") "x, kernel = c(2, 2)" => im2col;
        /// Adds such rows back into images.
        "col2im" ("&data, output_size, kernel, stride, dilate, pad")
            "mx.nd.ones(c(9, 4, 1)), c(4, 4), kernel = c(2, 2)" => col2im;
        /// Compares patches of `data1` with shifted ones of `data2`. Each shift is a channel of the result.
        "Correlation" ("&data1, &data2, kernel_size = 1, max_displacement = 1, stride1 = 1, stride2 = 1, \
            pad_size = 0, is_multiply = TRUE") "x, x" => correlation;
    }
}
