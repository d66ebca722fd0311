//! Sorting and the matrix product.

use mxnd_runtime::Array;
use mxnd_tensor::{DType, Op, Result};

use crate::reduce::Reduction;
use crate::{Operand, Term};

/// [`first_in_order`] searches by blocks if a line has at least `LONG` values, and at least
/// `SPARSE` for each position that is wanted.
const LONG: usize = 4096;
const SPARSE: usize = 64;

/// Integers that sort as `x` should along its first axis.
fn keys(x: &Array, decreasing: bool) -> Result<Array> {
    let short = x.dtype().lane().size() == 4 && x.dims()[0] < 1 << 32;
    let [float, key] = if short { [DType::F32, DType::I32] } else { [DType::F64, DType::I64] };
    let dtype = if x.dtype().widened().is_float() { float } else { key };
    let mut values = x.cast(dtype)?;
    if decreasing {
        values = Array::apply(Op::Neg, dtype, &[&values])?;
    }
    Array::apply(Op::SortKey, key, &[&values])
}

/// The int64 positions from 0 that sort `x` along its first axis: stable, with NA and NaN last.
pub fn order(x: &Array, decreasing: bool) -> Result<Array> {
    keys(x, decreasing)?.order()
}

/// The first `count` positions of [`order`] in each line.
///
/// A long line is cut into blocks, which are ranked by their smallest sort key. The line's `count`
/// smallest keys must lie in the first `count` of those blocks. So one pass finds the blocks, and
/// only they and the values after the last whole block are sorted.
pub fn first_in_order(x: &Array, count: usize, decreasing: bool) -> Result<Array> {
    let len = x.dims()[0];
    if len < LONG.max(SPARSE * count) || x.is_empty() {
        return order(x, decreasing)?.sliced(0, 0, count, 1);
    }
    let (lines, width) = (x.len() / len, (len / count).isqrt().next_power_of_two());
    let (blocks, x, places) = (len / width, x.reshaped(&[len, lines])?, |axis, len| {
        Term::positions(axis, len, x.placement())
    });
    let pick = |all: &Term, len: usize, at: &Term| {
        all.at(&at.exactly(Op::Add, places(1, lines).exactly(Op::Mul, len)))
    };
    let whole = x.sliced(0, 0, blocks * width, 1)?.reshaped(&[width, blocks, lines])?;
    let best = Term::from(keys(&whole, decreasing))
        .reduce(Reduction::Min, &[0], false)
        .reshaped(&[blocks, lines]);
    let chosen = best.then(Array::order).sliced(0, 0, count);
    // Candidates stay in the order of their positions, which is what breaks ties.
    let starts = pick(&chosen, count, &chosen.then(Array::order)).exactly(Op::Mul, width);
    let inside = starts
        .reshaped(&[1, count, lines])
        .exactly(Op::Add, places(0, width))
        .reshaped(&[width * count, lines]);
    let end =
        places(0, len % width).exactly(Op::Add, blocks * width).stretched(&[len % width, lines]);
    let candidates = Term::joined(&[inside, end], 0);
    let ranked = pick(&(&x).into(), len, &candidates).then(|values| order(values, decreasing));
    pick(&candidates, width * count + len % width, &ranked.sliced(0, 0, count)).get()
}

/// The product of two conformable matrices, in float32 if that is their common type.
pub fn matmul(a: &Operand, b: &Operand) -> Result<Array> {
    let dtype = if a.common_type(b)? == DType::F32 { DType::F32 } else { DType::F64 };
    let [a, b] = [a, b].map(|side| Term::from(&side.array).stored_as(dtype, "x").get());
    a?.matmul(&b?)
}
