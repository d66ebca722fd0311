//! Picking and placing values by arrays of indices.

use mxnd_runtime::{Array, Index};
use mxnd_tensor::Op::*;
use mxnd_tensor::{DType, Dims, Error, Kind, Result, checked_len, show_dims};

use super::Call;
use super::binary::truth;
use super::call::{around, missing, wrong_dims};
use super::creation::constant;
use super::ordering::as_indices;
use crate::operand::common_type;
use crate::{Term, check, create, index, lines};

/// Indices without their fractions, as float64 so that one of any size can still be compared.
fn whole(indices: &Array) -> Term {
    Term::from(indices).cast(DType::F64).map(Trunc)
}

/// Converts `indices` to int64 positions along `axis` of `dims`, keeping NA. `mode` says what
/// happens to an index that is out of range: "clip", "wrap", or "raise" an error. "back" is like
/// "raise", but lets a negative index count from the end.
pub(super) fn positions(
    call: &Call,
    indices: &Array,
    arg: &'static str,
    dims: &[usize],
    axis: usize,
    mode: &str,
) -> Result<Term> {
    let (at, len) = (whole(indices), dims[axis] as f64);
    let low = if mode == "back" { -len } else { 0.0 };
    if matches!(mode, "raise" | "back") || len == 0.0 {
        let is_empty = Term::number((len == 0.0).into(), DType::Bool);
        let problem =
            format!("has a value outside {low} to {}, for R's dimension {}.", len - 1.0, axis + 1);
        let error = check::with_dims(dims)(Error::about(Kind::Index, arg, problem));
        call.refuse_where(at.is(Ne, at.clamp(low, len - 1.0)).with(Or, is_empty), error);
    }
    Ok(if mode == "clip" && len > 0.0 { at.clamp(0.0, len - 1.0) } else { at.with(Mod, len) }
        .then(|at| at.cast_exact(DType::I64)))
}

fn take(call: &Call) -> Result<Array> {
    let (x, indices) = (call.array("a")?, call.array("indices")?);
    let (axis, mode) =
        (call.axis("axis", x.dims())?, call.choice("mode", &["clip", "raise", "wrap"])?);
    let mut all: Vec<_> = x.dims().iter().map(|&extent| Index::all(extent)).collect();
    all[axis] =
        Index::List(positions(call, &indices, "indices", x.dims(), axis, mode)?.flat().get()?);
    let dims = [&x.dims()[..axis], indices.dims(), &x.dims()[axis + 1..]].concat();
    checked_len(&dims)?;
    index::take(&x, &all)?.reshaped(&dims)
}

/// Checks that the array `name` has one value for each line along `axis`, and returns `dims` with
/// extent 1 there.
fn one_a_line(call: &Call, name: &'static str, dims: &[usize], axis: usize) -> Result<Dims> {
    let mut lines = Dims::from(dims);
    lines[axis] = 1;
    if call.dims(name)? != &lines[..] {
        call.expect_dims(name, &[&dims[..axis], &dims[axis + 1..]].concat())?;
    }
    Ok(lines)
}

fn pick(call: &Call, [data, index]: [&'static str; 2], axis: usize, mode: &str) -> Result<Term> {
    let x = call.array(data)?;
    let (lines, [inner, len, outer]) =
        (one_a_line(call, index, x.dims(), axis)?, around(x.dims(), axis));
    let along = positions(call, &call.array(index)?, index, x.dims(), axis, mode)?
        .reshaped(&[inner, 1, outer]);
    let starts = Term::positions(2, outer, x.placement()) * (inner * len);
    let offsets = along * inner + Term::positions(0, inner, x.placement()) + starts;
    call.dropping(&Term::from(x).at(&offsets).reshaped(&lines), &[axis])
}

fn fill(call: &Call) -> Result<Term> {
    let x = call.array("lhs")?;
    let lines = one_a_line(call, "rhs", x.dims(), 0)?;
    one_a_line(call, "mhs", x.dims(), 0)?;
    let chosen =
        positions(call, &call.array("rhs")?, "rhs", x.dims(), 0, "raise")?.reshaped(&lines);
    let hit = Term::positions(0, x.dims()[0], x.placement()).is(Eq, chosen).or(0.0);
    let values = Term::from(call.array("mhs")?).reshaped(&lines).cast(x.dtype().widened());
    call.label(0..lines.len());
    Ok(hit.choose(values, Term::from(&x)).stored_as(x.dtype(), "mhs"))
}

fn one_hot(call: &Call) -> Result<Term> {
    let (indices, depth) = (call.array("indices")?, call.count("depth", 0)?);
    let dtype = call.dtype("dtype", |_| true)?.unwrap_or(DType::F32);
    checked_len(&[&[depth], indices.dims()].concat())?;
    let chosen = whole(&indices).reshaped(&[&[1], indices.dims()].concat());
    let hit = Term::positions(0, depth, indices.placement()).is(Eq, chosen).or(0.0);
    let [on, off] = ["on_value", "off_value"]
        .map(|name| Term::from(constant(call, name, &[], dtype, indices.placement())));
    Ok(hit.choose(on, off).stored_as(dtype, "dtype"))
}

/// Flattens the coordinates that lie along the last axis of `indices`. The first coordinate is for
/// the last of `dims`, the second for the one before, and so on. Returns each position within those
/// trailing dims, and the number of leading dims that are not indexed.
fn locate(call: &Call, indices: &Array, dims: &[usize]) -> Result<(Term, usize)> {
    let last = indices.dims().len() - 1;
    let count = indices.dims()[last];
    let before = dims.len().checked_sub(count).filter(|_| count > 0).ok_or_else(|| {
        wrong_dims(
            "indices",
            indices.dims(),
            &format!("the last must count some of the dims {}", show_dims(dims)),
        )
    })?;
    let mut position = Term::number(0.0, DType::I64);
    for (k, axis) in (before..dims.len()).rev().enumerate() {
        let coordinate =
            positions(call, &indices.sliced(last, k, 1, 1)?, "indices", dims, axis, "back")?;
        position = position * dims[axis] + coordinate;
    }
    Ok((position.flat(), before))
}

/// The dims of the slices that `indices` selects: the first `before` of `dims`, then all but the
/// last dim of `indices`.
fn located_dims(indices: &Array, dims: &[usize], before: usize) -> Vec<usize> {
    [&dims[..before], &indices.dims()[..indices.dims().len() - 1]].concat()
}

fn as_slices(dims: &[usize], before: usize) -> [usize; 2] {
    [dims[..before].iter().product(), dims[before..].iter().product()]
}

fn gather(call: &Call) -> Result<Array> {
    let (x, indices) = (call.array("data")?, call.array("indices")?);
    let (positions, before) = locate(call, &indices, x.dims())?;
    let slices = x.reshaped(&as_slices(x.dims(), before))?;
    let picked =
        index::take(&slices, &[Index::all(slices.dims()[0]), Index::List(positions.get()?)])?;
    picked.reshaped(&located_dims(&indices, x.dims(), before))
}

fn scatter(call: &Call) -> Result<Array> {
    let (x, indices) = (call.array("data")?, call.array("indices")?);
    let dims = call.shape("shape")?.ok_or_else(|| missing("shape"))?;
    let (positions, before) = locate(call, &indices, &dims)?;
    call.expect_dims("data", &located_dims(&indices, &dims, before))?;
    // A device may write in any order, but the last write must win. So the positions are sorted,
    // and only the last of each run of equal ones is kept.
    let order = Term::from(lines::order(&positions.get()?, false));
    let (sorted, count) = (positions.at(&order), positions.get()?.len());
    let after = Term::positions(0, count, x.placement()) + 1.0;
    let next = sorted.at(&after.is(Lt, count).choose(&after, f64::NAN));
    let targets = sorted.is(Ne, next).or(1.0).choose(&sorted, f64::NAN);
    let [size, slices] = as_slices(&dims, before);
    let values =
        x.reshaped(&[size, count])?.take(&[Index::all(size), Index::List(order.get()?)])?;
    let zeros = create::full(&[size, slices], 0.0, x.dtype(), values.placement())?;
    zeros.put(&[Index::all(size), Index::List(targets.get()?)], &values, x.dtype())?.reshaped(&dims)
}

fn choose(call: &Call) -> Result<Term> {
    let (mut condition, branches) = (call.array("condition")?, call.broadcast(&["x", "y"])?);
    if condition.dims().len() == 1 && branches.len() > 1 {
        let (&last, rest) = branches.split_last().expect("dims");
        call.expect_dims("condition", &[last])?;
        condition = condition.reshaped(&[&vec![1; rest.len()][..], &[last]].concat())?;
    } else {
        call.label(0..call.broadcast(&["x", "y", "condition"])?.len());
    }
    let sides = [&call.operands("x")?[0], &call.operands("y")?[0]];
    let dtype = common_type(sides)?;
    let [x, y] = sides.map(|side| Term::from(side.cast(dtype.widened())));
    Ok(truth(&condition.into()).choose(x, y).stored_as(dtype, "x"))
}

/// The `shape` of a ravel. Its last extent is never used, and may be -1.
fn grid(call: &Call) -> Result<Dims> {
    let mut values = call.numbers("shape", Kind::Shape)?.ok_or_else(|| missing("shape"))?;
    values.last_mut().filter(|last| **last == -1.0).into_iter().for_each(|last| *last = 1.0);
    let dims = check::dims(&values, "shape")?;
    match dims.is_empty() || dims.contains(&0) {
        true => Err(Error::about(
            Kind::Shape,
            "shape",
            "must have one or more extents, none of them 0.",
        )),
        false => Ok(dims),
    }
}

fn ravel(call: &Call) -> Result<Term> {
    let (x, dims) = (call.array("data")?, grid(call)?);
    let (&count, rest) = x.dims().split_last().expect("dims");
    if count != dims.len() {
        return Err(wrong_dims(
            "data",
            x.dims(),
            &format!("the last must be {}, as `shape` is long", dims.len()),
        ));
    }
    let mut position = Term::number(0.0, DType::I64);
    for (k, &extent) in dims.iter().rev().enumerate() {
        position = position * extent + Term::from(x.sliced(rest.len(), k, 1, 1)).cast(DType::I64);
    }
    as_indices(call, &position.reshaped(rest), usize::MAX, call.typed(["data"], false)?.1)
}

fn unravel(call: &Call) -> Result<Array> {
    let (x, dims) = (call.array("data")?, grid(call)?);
    let (axis, mut shape) = (x.dims().len(), [x.dims(), &[1]].concat());
    let (mut rest, mut parts) = (Term::from(&x).cast(DType::I64).reshaped(&shape), Vec::new());
    for &extent in &dims[..dims.len() - 1] {
        parts.push(rest.with(Mod, extent).get()?);
        rest = rest.with(FloorDiv, extent);
    }
    parts.push(rest.get()?);
    parts.reverse();
    shape[axis] = dims.len();
    Array::joined(&parts, axis, &shape, call.typed(["data"], false)?.1)
}

operators! {
    name: "indexing",
    title: "Pick and place values by index, as MXNet does",
    about: "Indices count from 0 and lose any fractions. An `NA` index picks `NA` and places nothing. \
        Coordinates lie along the last R dimension of their array, and the first of them is for MXNet's \
        axis 0, the last R dimension. R's own `[` and `[<-` run on the device too.",
    parameters: "a,lhs An NDArray or a plain R value.
        indices,index,rhs An array of indices or coordinates.
        mhs The values to place.
        mode What an index out of range means: the nearest (`\"clip\"`), its remainder (`\"wrap\"`), or in `take` an error (`\"raise\"`).
        depth The number of classes.
        on_value,off_value The values at the index and elsewhere.
        dtype The type of the result.
        shape The dims of the array that the coordinates are in.
        condition An array that broadcasts with `x` and `y`, or a vector along their last R dimension. `NA` and `NaN` count as true.
        x,y The values where `condition` is not 0, and where it is.",
    returns: "An [MXNDArray].",
    setup: "m <- mx.nd.array(matrix(1:6, 3))",
    {
        /// The slices at `indices` along `axis`, whose place the dims of `indices` take.
        "take" ("&a, &indices, axis = 0, mode = 'clip'") "m, c(1, 1, 0)" => take;
        /// One value from each line along `axis`.
        "pick" | "choose.element.0index" ("&data, &index, axis = -1, keepdims = FALSE, mode = 'clip'") "m, c(2, 0)" => |c| {
            pick(c, ["data", "index"], c.axis("axis", c.dims("data")?)?, c.choice("mode", &["clip", "wrap"])?)
        };
        /// One value from each column.
        "batch.take" ("&a, &indices") "m, c(2, 0)" => |c| pick(c, ["a", "indices"], 0, "clip");
        /// `lhs` with one value of each column replaced.
        "fill.element.0index" ("&lhs, &mhs, &rhs") "m, c(-1, -2), c(2, 0)" => fill;
        /// A new first dimension that marks each index. One out of range marks nothing.
        "one.hot" ("&indices, depth, on_value = 1, off_value = 0, dtype = 'float32'") "c(2, 0), 3" => one_hot;
        /// The values or slices at some coordinates.
        "gather.nd" ("&data, &indices") "m, cbind(c(0, 1), c(2, 0))" => gather;
        /// Zeros, with `data` at some coordinates. Where those repeat, the last is kept.
        "scatter.nd" ("&data, &indices, shape") "c(7, 8), cbind(c(0, 1), c(2, 0)), c(3, 2)" => scatter;
        /// Chooses between two arrays.
        "where" ("&condition, &x, &y") "m > 2, m, 0" => choose;
        /// Coordinates as positions in R's order.
        "ravel.multi.index" ("&data, shape") "cbind(c(0, 1), c(2, 0)), c(3, 2)" => ravel;
        /// Positions as coordinates.
        "unravel.index" ("&data, shape") "c(2, 3), c(3, 2)" => unravel;
    }
}
