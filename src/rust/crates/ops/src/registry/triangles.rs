//! Diagonals and triangles of matrices.

use mxnd_runtime::{Array, Index, Placement};
use mxnd_tensor::Op::*;
use mxnd_tensor::{DType, Dims, Error, Kind, Result, checked_len};

use super::Call;
use super::call::wrong_dims;
use super::parameters::MOST;
use super::products::transposed;
use crate::reduce::Reduction;
use crate::{Term, check, create, index};

/// The positions in a flattened matrix of the diagonal that lies `k` of R's rows below the main
/// one.
pub(super) fn diagonal([rows, columns]: [usize; 2], k: i64) -> Index {
    let (row, column) = (k.max(0) as usize, (-k).max(0) as usize);
    let count = rows.saturating_sub(row).min(columns.saturating_sub(column));
    Index::Range {
        start: if count > 0 { row + rows * column } else { 0 },
        count,
        step: rows as isize + 1,
    }
}

/// True on and below diagonal `k` of R's square matrix, or on and above it.
pub(super) fn triangle(side: usize, k: i64, below: bool, placement: Placement) -> Term {
    let [rows, columns] = [0, 1].map(|axis| Term::positions(axis, side, placement));
    let edge = columns + k as f64;
    if below { edge.is(Le, rows) } else { rows.is(Le, edge) }
}

/// The side of the square matrices in the array `name`.
pub(super) fn side(call: &Call, name: &'static str) -> Result<usize> {
    match *call.dims(name)? {
        [rows, columns, ..] if rows == columns => Ok(rows),
        _ => Err(wrong_dims(name, call.dims(name)?, "its first two must be equal")),
    }
}

/// Takes `positions`, in column-major order, from each matrix in the first two axes of `x`.
fn extract(x: &Array, positions: Index) -> Result<Array> {
    let (matrix, batch) = x.dims().split_at(2);
    let (dims, count) = ([&[positions.count()], batch].concat(), batch.iter().product());
    x.reshaped(&[matrix[0] * matrix[1], count])?
        .take(&[positions, Index::all(count)])?
        .reshaped(&dims)
}

/// Square matrices of zeros, each with one column of `x` placed at `positions`.
fn embed(x: &Array, side: usize, positions: impl FnOnce() -> Result<Index>) -> Result<Array> {
    let (dims, count) = ([&[side, side], &x.dims()[1..]].concat(), x.dims()[1..].iter().product());
    checked_len(&dims)?;
    let zeros = create::full(&[side * side, count], 0.0, x.dtype(), x.placement())?;
    zeros
        .put(&[positions()?, Index::all(count)], &x.reshaped(&[x.dims()[0], count])?, x.dtype())?
        .reshaped(&dims)
}

fn make_diagonal(x: &Array, k: i64) -> Result<Array> {
    let side = x.dims()[0] + k.unsigned_abs() as usize;
    embed(x, side, || Ok(diagonal([side, side], k)))
}

fn diag(call: &Call) -> Result<Array> {
    let x = call.array("data")?;
    let dims = x.dims();
    if dims.len() == 1 {
        return make_diagonal(&x, call.whole("k", -MOST, MOST)?);
    }
    let mut axes = Dims::from_slice(&[call.axis("axis2", dims)?, call.axis("axis1", dims)?]);
    if axes[0] == axes[1] {
        return Err(check::with_dims(dims)(Error::about(
            Kind::Axis,
            "axis2",
            "must differ from `axis1`.",
        )));
    }
    let matrix = [dims[axes[0]], dims[axes[1]]];
    let k =
        call.whole("k", -(matrix[1] as i64), matrix[0] as i64).map_err(check::with_dims(dims))?;
    axes.extend((0..dims.len()).filter(|axis| !axes.contains(axis)).collect::<Dims>());
    extract(&x.permuted(&axes)?, diagonal(matrix, k))
}

/// The side of the matrices of `A`, and an `offset` within them.
fn side_and_offset(call: &Call) -> Result<(usize, i64)> {
    let side = side(call, "A")?;
    Ok((
        side,
        call.whole("offset", -(side as i64), side as i64)
            .map_err(check::with_dims(call.dims("A")?))?,
    ))
}

/// Whether the call means R's lower triangle, which is MXNet's upper one. The sign of a non-zero
/// `offset` overrules `lower`.
fn is_below(call: &Call, offset: i64) -> Result<bool> {
    Ok(if offset == 0 { !call.flag("lower")? } else { offset > 0 })
}

/// The positions of R's upper triangle. MXNet lists a lower one as the transpose of this.
fn upper_positions(call: &Call, side: usize, offset: i64) -> Result<Index> {
    index::list(&index::which(&triangle(side, -offset.abs(), false, call.placement).get()?, false)?)
}

fn make_triangle(call: &Call) -> Result<Array> {
    let (x, offset) = (call.array("A")?, call.whole("offset", -MOST, MOST)?);
    let own = (2 * x.dims()[0]).isqrt();
    if own * (own + 1) / 2 != x.dims()[0] {
        return Err(wrong_dims(
            "A",
            x.dims(),
            "the first must be the size of a triangle: 1, 3, 6, 10 and so on",
        ));
    }
    let side = own + offset.unsigned_abs() as usize;
    transposed(&embed(&x, side, || upper_positions(call, side, offset))?, is_below(call, offset)?)
}

fn sum_log_diagonal(call: &Call) -> Result<Term> {
    let (side, ([x], dtype)) = (side(call, "A")?, call.typed(["A"], true)?);
    let logs = x.then(|x| extract(x, diagonal([side, side], 0))).cast(DType::F64).map(Log);
    Ok(logs.reduce(Reduction::Sum, &[0], false).cast(dtype).reshaped(&call.dims("A")?[2..]))
}

operators! {
    name: "triangles",
    title: "Diagonals and triangles",
    about: "MXNet sees each matrix transposed, so its lower triangle is R's upper one. Dimensions after \
        the first two hold a batch of matrices.",
    parameters: "A An NDArray or a plain R value.
        k,offset How many of R's rows below the main diagonal to go. A triangle lies on the far side of that diagonal.
        axis1,axis2 MXNet's axes of the matrices.
        lower With no `offset`, whether to take MXNet's lower triangle.",
    returns: "An [MXNDArray].",
    setup: "m <- mx.nd.array(matrix(1:9, 3))",
    {
        /// The diagonal, as the first R dimension; or from a vector, the matrix that has it.
        "diag" ("&data, k = 0, axis1 = 0, axis2 = 1") "m, 1" => diag;
        /// The diagonal of each square matrix.
        "linalg.extractdiag" ("&A, offset = 0") "m" => |c| {
            let (side, offset) = side_and_offset(c)?;
            extract(&c.array("A")?, diagonal([side, side], offset))
        };
        /// A matrix with each column as its diagonal.
        "linalg.makediag" ("&A, offset = 0") "1:2" => |c| make_diagonal(&c.array("A")?, c.whole("offset", -MOST, MOST)?);
        /// The triangle of each square matrix: R's upper one by columns, or its lower one by rows.
        "linalg.extracttrian" ("&A, offset = 0, lower = TRUE") "m" => |c| {
            let (side, offset) = side_and_offset(c)?;
            extract(&transposed(&c.array("A")?, is_below(c, offset)?)?, upper_positions(c, side, offset)?)
        };
        /// A matrix with each column as its triangle.
        "linalg.maketrian" ("&A, offset = 0, lower = TRUE") "1:6" => make_triangle;
        /// `sum(log(diag(A)))`.
        "linalg.sumlogdiag" ("&A") "m" => sum_log_diagonal;
    }
}
