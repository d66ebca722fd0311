//! The distances between the rows of a matrix.

use mxnd_runtime::{Array, memory};
use mxnd_tensor::Op::*;
use mxnd_tensor::{DType, Order, Result, checked_len};

use super::is_finite;
use crate::Term;
use crate::reduce::Reduction::{self, Count, Sum};

/// The most distances in one block.
const MOST_AT_ONCE: usize = 1 << 22;

/// The Minkowski distances of this `power` between each of the first `count` rows and every row. An
/// infinite power takes the largest difference. With `has_gaps`, differences that are NaN are left
/// out, and the others are weighted to make up for them.
fn from_first(x: &Array, count: usize, power: f64, has_gaps: bool) -> Term {
    let (rows, columns, all) = (x.dims()[0], x.dims()[1], Term::from(x));
    let gaps =
        all.reshaped(&[rows, 1, columns]) - all.sliced(0, 0, count).reshaped(&[1, count, columns]);
    let mut totals = match power {
        f64::INFINITY => gaps.map(Abs).reduce(Reduction::Max, &[2], has_gaps),
        1.0 => gaps.map(Abs).reduce(Sum, &[2], has_gaps),
        2.0 => gaps.square().reduce(Sum, &[2], has_gaps),
        _ => gaps.map(Abs).with(Pow, power).reduce(Sum, &[2], has_gaps),
    };
    if has_gaps {
        let share = gaps.reduce(Count, &[2], false).cast(DType::F64) / columns;
        let weighted = if power.is_finite() { &totals / &share } else { totals };
        totals = share.is(Eq, 0.0).choose(Term::na(DType::F64), weighted);
    }
    match power {
        f64::INFINITY | 1.0 => totals,
        2.0 => totals.map(Sqrt),
        _ => totals.with(Pow, 1.0 / power),
    }
}

/// The values below the diagonal of a matrix of `rows` by `columns`, one column after another.
fn below_diagonal(matrix: &Term, rows: usize, columns: usize) -> Term {
    matrix.then(|own| {
        let count = columns * (2 * rows - columns - 1) / 2;
        let place = Term::positions(0, count, own.placement()).cast(DType::F64);
        // An element's column is the first at which the running total of the columns' lengths
        // exceeds `place`. That total is quadratic, so this solves for it.
        let slope = (2 * rows - 1) as f64;
        let column = ((slope - (slope * slope - 8.0 * &place).map(Sqrt)) * 0.5).map(Floor);
        let skipped = (&column + 1.0) * (&column + 2.0) * 0.5;
        matrix.at(&(place + skipped).cast_exact(DType::I64)).get()
    })
}

/// The float64 distances between all pairs of rows, in the order of base R's `dist()`. There are at
/// least two rows and one column.
pub fn distances(x: &Array, power: f64) -> Result<Array> {
    let (x, len) = (x.cast(DType::F64)?.contiguous(Order::Column)?, x.dims()[0]);
    // R will need them all on the host. If they cannot fit, that should be known before any work.
    memory::on_host(checked_len(&[len, len - 1])? / 2 * DType::F64.size())?;
    let (has_gaps, mut parts, mut start) = (!is_finite(&x)?, Vec::new(), 0);
    // Narrow blocks leave out most of the upper triangle.
    let widest = len.div_ceil(8).max(64);
    while start < len - 1 {
        let rows = len - start;
        let count = (MOST_AT_ONCE / rows).clamp(1, widest).min(rows - 1);
        let block = from_first(&x.sliced(0, start, rows, 1)?, count, power, has_gaps);
        parts.push(below_diagonal(&block, rows, count));
        start += count;
    }
    Term::joined(&parts, 0).get()
}
