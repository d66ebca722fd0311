//! Joining several arrays into one, and splitting one into several.

use mxnd_runtime::Array;
use mxnd_tensor::{Dims, Error, Kind, Result, show_dims};

use super::call::{dims_of, resized};
use super::{Call, Names};
use crate::operand::storing_type;
use crate::{Term, check};

/// The most outputs of a split. More would be a mistake, and would take a long time to fail by
/// running out of memory.
const MOST_PARTS: i64 = 1 << 20;

/// The arrays of `data`, whose dims must agree except along the axis `free`.
fn parts(call: &Call, free: Option<usize>) -> Result<Vec<Array>> {
    let all = call.operands("data")?;
    if call.has("num_args") && call.count("num_args", 1)? != all.len() {
        let problem =
            format!("is {}, but `data` has {} arrays.", call.count("num_args", 1)?, all.len());
        return Err(Error::about(Kind::Argument, "num_args", problem));
    }
    let first = dims_of(&all[0]);
    let fits = |dims: &[usize]| {
        dims.len() == first.len()
            && (0..dims.len()).all(|axis| dims[axis] == first[axis] || Some(axis) == free)
    };
    if let Some(odd) = all.iter().position(|part| !fits(dims_of(part))) {
        let (first, own) = (show_dims(first), show_dims(dims_of(&all[odd])));
        let rule = free.map_or("be the same".into(), |axis| {
            format!("differ only in R's dimension {}", axis + 1)
        });
        let problem = format!(
            "has dims {first} in its first array and {own} in array {}; they must {rule}.",
            odd + 1
        );
        return Err(Error::about(Kind::Shape, "data", problem));
    }
    all.iter().map(|part| call.ranked(part.array.clone())).collect()
}

fn joined(call: &Call, parts: &[Array], axis: usize) -> Result<Array> {
    let extent = parts.iter().fold(0usize, |sum, part| sum.saturating_add(part.dims()[axis]));
    Array::joined(
        parts,
        axis,
        &resized(parts[0].dims(), axis, extent)?,
        storing_type(call.operands("data")?)?,
    )
}

fn concat(call: &Call) -> Result<Array> {
    let axis = call.axis("dim", call.dims("data")?)?;
    call.label_but(call.dims("data")?.len(), &[axis], Names::Joined);
    joined(call, &parts(call, Some(axis))?, axis)
}

fn stack(call: &Call) -> Result<Array> {
    let mut dims = Dims::from(call.dims("data")?);
    let axis = call.new_axis("axis", &dims)?;
    call.label(0..dims.len());
    call.labels.borrow_mut().insert(axis, Names::OfList);
    dims.insert(axis, 1);
    let parts =
        parts(call, None)?.iter().map(|part| part.reshaped(&dims)).collect::<Result<Vec<_>>>()?;
    joined(call, &parts, axis)
}

fn split(call: &Call) -> Result<Vec<Term>> {
    let x = call.array("data")?;
    let (count, axis) =
        (call.whole("num_outputs", 1, MOST_PARTS)? as usize, call.axis("axis", x.dims())?);
    let (extent, squeeze) = (x.dims()[axis], call.flag("squeeze_axis")?);
    if !extent.is_multiple_of(count) || (squeeze && extent != count) {
        let rule = if squeeze { "equal" } else { "divide" };
        let problem =
            format!("is {count}, but must {rule} the extent of R's dimension {}.", axis + 1);
        return Err(check::with_dims(x.dims())(Error::about(Kind::Shape, "num_outputs", problem)));
    }
    call.label_but(x.dims().len(), &[axis], Names::Cut);
    let part = |k: usize| {
        let part = x.sliced(axis, k * (extent / count), extent / count, 1).into();
        if squeeze { call.dropping(&part, &[axis]) } else { Ok(part) }
    };
    (0..count).map(part).collect()
}

operators! {
    name: "joins",
    title: "Join and split",
    about: "`mx.nd.concat(list(a, b), along = 2)` is `cbind(a, b)`. Parts of different types get a \
        type that holds them all, so float32 with doubles or 32-bit integers gives float64. The other \
        dimensions keep their names, and so does the one that is joined or cut.",
    parameters: "data For `concat` and `stack`, a list of arrays or `c(x, y, ...)` of them. For `split`, one array.
        num_args The number of arrays, which need not be given.
        dim The same as `axis`.
        num_outputs The number of equal parts, up to 2^20.
        squeeze_axis Whether parts of extent 1 lose the dimension.",
    returns: "An [MXNDArray]. `split` gives an unnamed list of views, unless there is only one.",
    setup: "m <- mx.nd.array(matrix(1:4, 2))",
    {
        /// Joins arrays along a dimension that they have.
        "concat" | "Concat" ("&&data, num_args, dim = 1; along") "list(m, m), along = 2" => concat;
        /// Joins arrays along a new dimension, which is numbered as in the result.
        "stack" ("&&data, axis = 0, num_args; along") "c(m, m)" => stack;
        /// Cuts an array into equal parts.
        "split" | "SliceChannel" ("&data, num_outputs, axis = 1, squeeze_axis = FALSE; along") "m, 2, along = 2" => split;
    }
}
