//! Reshaping arrays, and permuting or flipping their axes.

use mxnd_runtime::Array;
use mxnd_tensor::{Dims, Error, Kind, Order, Result, checked_len, show_dims};

use super::Call;
use super::call::{missing, times, wrong_dims};
use crate::check;

/// Applies MXNet's reshape `codes` to the dims `source`. Both, and the result, are in the order in
/// which codes are read. In the result, None marks the extent that is left to infer.
fn decode(codes: &[i64], source: &[usize]) -> Option<Vec<Option<usize>>> {
    let (mut codes, mut source, mut extents) = (codes.iter(), source.iter().copied(), Vec::new());
    while let Some(&code) = codes.next() {
        match code {
            0 => extents.push(Some(source.next()?)),
            -2 => extents.extend(source.by_ref().map(Some)),
            -3 => extents.push(Some(source.next()? * source.next()?)),
            -4 => {
                let whole = source.next()?;
                let [first, second] =
                    match [codes.next()?, codes.next()?].map(|&part| (part, part as usize)) {
                        [(-1, _), (1.., second)] => [whole / second, second],
                        [(1.., first), (-1, _)] => [first, whole / first],
                        [(1.., first), (1.., second)] => [first, second],
                        _ => return None,
                    };
                (times(first, second) == whole)
                    .then(|| extents.extend([Some(first), Some(second)]))?;
            }
            _ => {
                source.next();
                extents.push(usize::try_from(code).ok());
            }
        }
    }
    Some(extents)
}

/// The extents with any that is unknown filled in, if they then hold `len` values.
fn infer(extents: &[Option<usize>], len: usize) -> Option<Dims> {
    let known = extents.iter().flatten().copied().fold(1, times);
    let rest = match extents.iter().filter(|extent| extent.is_none()).count() {
        0 => 1,
        1 => len.checked_div(known)?,
        _ => return None,
    };
    (times(known, rest) == len)
        .then(|| extents.iter().map(|extent| extent.unwrap_or(rest)).collect())
}

fn reshape(call: &Call) -> Result<Array> {
    let x = call.array("data")?;
    let name =
        if call.has("target_shape") && !call.has("shape") { "target_shape" } else { "shape" };
    let given = call.wholes(name, if name == "shape" { -4 } else { 0 }, Kind::Shape)?;
    let extents = if name == "target_shape" {
        let mut extents: Vec<_> =
            given.iter().map(|&extent| (extent > 0).then_some(extent as usize)).collect();
        if let Some(last) =
            extents.last_mut().filter(|_| call.flag("keep_highest").is_ok_and(|keep| keep))
        {
            *last = x.dims().last().copied();
        }
        Some(extents)
    } else if call.flag("reverse")? {
        decode(&given, x.dims())
    } else {
        let (codes, source) = (backwards(&given), backwards(x.dims()));
        decode(&codes, &source).map(|extents| backwards(&extents))
    };
    call.flag("keep_highest")?;
    let dims = extents
        .filter(|_| !given.is_empty())
        .and_then(|extents| infer(&extents, x.len()))
        .ok_or_else(|| {
        let given = given.iter().map(i64::to_string).collect::<Vec<_>>().join(", ");
        Error::about(
            Kind::Shape,
            name,
            format!("is c({given}), which does not fit dims {}.", show_dims(x.dims())),
        )
    })?;
    x.reshaped(&dims)
}

fn backwards<T: Copy>(items: &[T]) -> Vec<T> {
    items.iter().rev().copied().collect()
}

/// The R axes from MXNet's axis `begin` to before its `end`.
fn axis_range(
    call: &Call,
    [begin, end]: [&'static str; 2],
    dims: &[usize],
) -> Result<std::ops::Range<usize>> {
    let rank = dims.len() as i64;
    let place = |name, default| match call.has(name) {
        true => call.whole(name, -rank, rank).map(|at| if at < 0 { at + rank } else { at }),
        false => Ok(default),
    };
    let range = place(begin, 0).and_then(|first| {
        let last = place(end, rank)?;
        check::within(last as f64, end, first, rank, Kind::Axis)?;
        Ok((rank - last) as usize..(rank - first) as usize)
    });
    range.map_err(check::with_dims(dims))
}

fn reshape_like(call: &Call) -> Result<Array> {
    let (x, model) = (call.array("lhs")?, call.dims("rhs")?);
    let own = axis_range(call, ["lhs_begin", "lhs_end"], x.dims())?;
    let theirs = axis_range(call, ["rhs_begin", "rhs_end"], model)?;
    let dims = [&x.dims()[..own.start], &model[theirs], &x.dims()[own.end..]].concat();
    if checked_len(&dims)? != x.len() {
        return Err(wrong_dims("lhs", x.dims(), &format!("cannot become {}", show_dims(&dims))));
    }
    x.reshaped(&dims)
}

fn flatten(call: &Call) -> Result<Array> {
    let x = call.array("data")?;
    let (&last, rest) = x.dims().split_last().expect("an array with dims");
    x.reshaped(&[rest.iter().product(), last])
}

fn expand_dims(call: &Call) -> Result<Array> {
    let x = call.array("data")?;
    let mut dims = Dims::from(x.dims());
    dims.insert(call.new_axis("axis", x.dims())?, 1);
    x.reshaped(&dims)
}

fn squeeze(call: &Call) -> Result<Array> {
    let x = call.array("data")?;
    let dims = x.dims();
    let axes = call
        .axes("axis", dims)?
        .unwrap_or_else(|| (0..dims.len()).filter(|&axis| dims[axis] == 1).collect());
    if let Some(axis) = axes.iter().find(|&&axis| dims[axis] != 1) {
        let problem = format!("names R's dimension {}, whose extent is not 1.", axis + 1);
        return Err(check::with_dims(dims)(Error::about(Kind::Axis, "axis", problem)));
    }
    call.dropping(&(&x).into(), &axes)?.get()
}

fn permuted(call: &Call, x: &Array, axes: &[usize]) -> Result<Array> {
    call.label(axes.iter().copied());
    x.permuted(axes)
}

fn transpose(call: &Call) -> Result<Array> {
    let x = call.array("data")?;
    let rank = x.dims().len();
    let axes = call.axes("axes", x.dims())?.unwrap_or_else(|| Order::Row.axes(rank));
    if axes.len() != rank {
        let problem = format!("must list all {rank} dimensions, not {}.", axes.len());
        return Err(check::with_dims(x.dims())(Error::about(Kind::Axis, "axes", problem)));
    }
    permuted(call, &x, &axes)
}

/// The permutation of `rank` axes that swaps `a` and `b`.
pub(super) fn swapping(rank: usize, a: usize, b: usize) -> Dims {
    let mut axes = Order::Column.axes(rank);
    axes.swap(a, b);
    axes
}

fn swap_axes(call: &Call) -> Result<Array> {
    let x = call.array("data")?;
    permuted(
        call,
        &x,
        &swapping(x.dims().len(), call.axis("dim1", x.dims())?, call.axis("dim2", x.dims())?),
    )
}

fn flip(call: &Call) -> Result<Array> {
    let x = call.array("data")?;
    let axes = call.axes("axis", x.dims())?.ok_or_else(|| missing("axis"))?;
    call.label_but(x.dims().len(), &axes, super::Names::Reversed);
    axes.iter().try_fold(x, |x, &axis| {
        let extent = x.dims()[axis];
        x.sliced(axis, extent.saturating_sub(1), extent, -1)
    })
}

fn depth_to_space(call: &Call) -> Result<Array> {
    let (x, b) = (call.array("data")?, call.count("block_size", 1)?);
    match *x.dims() {
        [w, h, depth, n] if depth.is_multiple_of(times(b, b)) => {
            let c = depth / times(b, b);
            x.reshaped(&[w, h, c, b, b, n])?.permuted(&[3, 0, 4, 1, 2, 5])?.reshaped(&[
                w * b,
                h * b,
                c,
                n,
            ])
        }
        _ => {
            Err(wrong_dims("data", x.dims(), &format!("needs four, the third a multiple of {b}^2")))
        }
    }
}

fn space_to_depth(call: &Call) -> Result<Array> {
    let (x, b) = (call.array("data")?, call.count("block_size", 1)?);
    match *x.dims() {
        [width, height, c, n] if width.is_multiple_of(b) && height.is_multiple_of(b) => {
            let (w, h) = (width / b, height / b);
            x.reshaped(&[b, w, b, h, c, n])?.permuted(&[1, 3, 4, 0, 2, 5])?.reshaped(&[
                w,
                h,
                c * b * b,
                n,
            ])
        }
        _ => Err(wrong_dims(
            "data",
            x.dims(),
            &format!("needs four, the first two multiples of {b}"),
        )),
    }
}

operators! {
    name: "shapes",
    title: "Reshape, permute and flip",
    about: "These give views where strides can say what is asked, and otherwise copy. `out =` on a \
        result never changes its input.\n\n\
        `shape` lines up with R's dims, but MXNet reads its codes from the last to the first, using \
        up the dims of `data` in the same direction:\n\
        * 0 keeps an extent, and -1 stands for whatever is left over;\n\
        * -2 keeps all the remaining extents, and -3 merges two;\n\
        * `a, b, -4` splits one into `a` and `b`, of which either may be -1.",
    parameters: "lhs,rhs The array to reshape, and one that has the dims to give it.
        shape The new dims, or codes for them.
        reverse Whether to read the codes from the first to the last.
        target_shape,keep_highest An older form of `shape`, in which 0 stands for what is left over, and whether to keep the last extent whatever it says.
        lhs_begin,lhs_end,rhs_begin,rhs_end Ranges of MXNet's axes, without their ends. That of `lhs` is replaced with that of `rhs`.
        axes MXNet's axis that each R dimension of the result comes from: `aperm(x, n - axes)` for rank `n`. The default reverses them.
        dim1,dim2 Two of MXNet's axes.
        block_size The side of a block of pixels.",
    returns: "An [MXNDArray] of the same type.",
    setup: "a <- mx.nd.array(array(1:8, c(2, 2, 2, 1)))",
    {
        /// Gives the values other dims.
        "reshape" | "Reshape" ("&data, shape, reverse = FALSE, target_shape, keep_highest = FALSE") "a, c(2, -1)" => reshape;
        /// Gives them the dims of another array.
        "reshape.like" ("&lhs, &rhs, lhs_begin, lhs_end, rhs_begin, rhs_end") "a, matrix(0, 2, 4)" => reshape_like;
        /// Merges all dimensions but the last.
        "flatten" | "Flatten" ("&data") "a" => flatten;
        /// Adds a dimension of extent 1, which becomes `axis`.
        "expand.dims" ("&data, axis") "1:3, 0" => expand_dims;
        /// Drops the dimensions of extent 1, or those of them in `axis`.
        "squeeze" ("&data, axis") "a" => squeeze;
        /// Permutes the dimensions.
        "transpose" ("&data, axes") "matrix(1:6, 2)" => transpose;
        /// Exchanges two dimensions.
        "swapaxes" | "SwapAxis" ("&data, dim1 = 0, dim2 = 0") "a, 0, 1" => swap_axes;
        /// Reverses the order along some dimensions.
        "flip" | "reverse" ("&data, axis; along") "matrix(1:6, 2), along = 2" => flip;
        /// Moves blocks of pixels from the first two of four dimensions into the third.
        "space.to.depth" ("&data, block_size") "a, 2" => space_to_depth;
        /// Moves them back.
        "depth.to.space" ("&data, block_size") "array(1:4, c(1, 1, 4, 1)), 2" => depth_to_space;
    }
}
