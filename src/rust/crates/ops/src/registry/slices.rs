//! Regular ranges of an array.

use mxnd_runtime::{Array, Index};
use mxnd_tensor::{Dims, Error, Kind, Result, show_dims};

use super::Call;
use super::call::{missing, wrong_dims};
use super::parameters::MOST;
use crate::check;

/// Python's slice of `len` positions: negative ends count from the back, and all are clipped.
fn slice(len: usize, begin: Option<i64>, end: Option<i64>, step: i64) -> Index {
    let len = len as i64;
    let (low, high) = if step > 0 { (0, len) } else { (-1, len - 1) };
    let place = |at: i64| (if at < 0 { at + len } else { at }).clamp(low, high);
    let (first, stop) = if step > 0 { (low, high) } else { (high, low) };
    let (first, stop) = (begin.map_or(first, place), end.map_or(stop, place));
    let count =
        (((stop - first) * step.signum()).max(0) as usize).div_ceil(step.unsigned_abs() as usize);
    Index::Range {
        start: first.max(0) as usize,
        count,
        step: if count > 1 { step as isize } else { 1 },
    }
}

/// The ranges that `begin`, `end` and `step` give, which describe the last of `dims`.
fn ranges(call: &Call, dims: &[usize]) -> Result<Vec<Index>> {
    let read = |name| -> Result<Option<Vec<Option<i64>>>> {
        let whole = |value: f64| {
            (!value.is_nan())
                .then(|| check::within(value, name, -MOST, MOST, Kind::Index))
                .transpose()
        };
        call.numbers(name, Kind::Index)?.map(|all| all.into_iter().map(whole).collect()).transpose()
    };
    let begin = read("begin")?.ok_or_else(|| missing("begin"))?;
    let end = read("end")?.ok_or_else(|| missing("end"))?;
    let step = read("step")?.filter(|step| !step.is_empty()).unwrap_or(vec![None; begin.len()]);
    let refuse =
        |name, problem: &str| Err(check::with_dims(dims)(Error::about(Kind::Index, name, problem)));
    let Some(whole) = dims.len().checked_sub(begin.len()) else {
        return refuse("begin", "has more entries than there are dimensions.");
    };
    if end.len() != begin.len() || step.len() != begin.len() {
        return refuse(
            if end.len() != begin.len() { "end" } else { "step" },
            "must be as long as `begin`.",
        );
    }
    if step.contains(&Some(0)) {
        return refuse("step", "must not contain 0.");
    }
    let range = |(axis, &len): (usize, &usize)| match axis.checked_sub(whole) {
        Some(k) => slice(len, begin[k], end[k], step[k].unwrap_or(1)),
        None => Index::all(len),
    };
    Ok(dims.iter().enumerate().map(range).collect())
}

fn crop_assign(call: &Call) -> Result<Array> {
    let x = call.array("lhs")?;
    let ranges = ranges(call, x.dims())?;
    call.expect_dims("rhs", &ranges.iter().map(Index::count).collect::<Dims>())?;
    x.put(
        &ranges,
        &call.array("rhs")?.converted(
            x.dtype(),
            x.placement().join(call.array("rhs")?.placement())?,
            "rhs",
        )?,
        x.dtype(),
    )
}

fn slice_axis(call: &Call) -> Result<Array> {
    let x = call.array("data")?;
    let axis = call.axis("axis", x.dims())?;
    let len = x.dims()[axis] as i64;
    let place = |name, low: i64| {
        let at = check::within(call.number(name)?, name, -len, len, Kind::Index)?;
        check::within((if at < 0 { at + len } else { at }) as f64, name, low, len, Kind::Index)
    };
    let begin = place("begin", 0).map_err(check::with_dims(x.dims()))?;
    let end = match call.given("end").ok_or_else(|| missing("end")).map(|_| call.has("end"))? {
        true => place("end", begin).map_err(check::with_dims(x.dims()))?,
        false => len,
    };
    x.sliced(axis, begin as usize, (end - begin) as usize, 1)
}

fn slice_like(call: &Call) -> Result<Array> {
    let (x, model) = (call.array("data")?, call.dims("shape_like")?);
    let (rank, axes) = (x.dims().len(), call.axes("axes", x.dims())?);
    let refuse =
        || wrong_dims("shape_like", model, &format!("must fit within {}", show_dims(x.dims())));
    if axes.is_none() && model.len() != rank {
        return Err(refuse());
    }
    axes.unwrap_or_else(|| (0..rank).collect()).iter().try_fold(x.clone(), |part, &axis| {
        // MXNet aligns the two arrays at their last R dimensions.
        let extent = (axis + model.len()).checked_sub(rank).map(|theirs| model[theirs]);
        part.sliced(
            axis,
            0,
            extent.filter(|&extent| extent <= x.dims()[axis]).ok_or_else(refuse)?,
            1,
        )
    })
}

operators! {
    name: "slices",
    title: "Ranges of an array, as MXNet writes them",
    about: "Positions count from 0, a range leaves out its `end`, and negative numbers count from the \
        back. Unlike with [mx.nd.slice()], `out =` on a result never changes `data`.",
    parameters: "begin,end Where ranges start and stop. `end = \"None\"` in `slice.axis`, and `NA` in `crop`, mean as far as the array goes.
        step The distance between positions, which may be negative.
        shape_like An array whose extents say how much to keep.
        axes MXNet's axes to cut. The default is all.",
    returns: "An [MXNDArray] that copies nothing.",
    setup: "m <- mx.nd.array(matrix(1:12, 3))",
    {
        /// A range of each dimension. Short vectors describe the last R dimensions, and ranges stop at the edge.
        "crop" ("&data, begin, end, step") "m, c(0, 1), c(2, 4), c(1, 2)" => |c| {
            let x = c.array("data")?;
            x.take(&ranges(c, x.dims())?)
        };
        /// A range of one dimension.
        "slice.axis" ("&data, axis, begin, end") "m, 0, 1, 'None'" => slice_axis;
        /// The leading corner that has the extents of another array.
        "slice.like" ("&data, &shape_like, axes") "m, diag(2)" => slice_like;

        "internal.crop.assign" ("&lhs, &rhs, begin, end, step") "" => crop_assign;
    }
}
