//! The positions of extremes.

use mxnd_runtime::{Array, Index};
use mxnd_tensor::Op::*;
use mxnd_tensor::{DType, Dims, Reducer, Result, Scalar};

use crate::Term;
use crate::reduce::{Reduction, accumulate, reduce};
use crate::statistics::real_type;

/// The values in a block of [`by_blocks`].
const BLOCK: usize = 2048;

/// The first position from 0 of the least or greatest value along `axis`, which is reduced to
/// extent 1. The result is int32, or int64 if a line is too long for that.
///
/// NA and NaN count as the extreme, unless `na_rm`. Then a line of only NA and NaN gives NA.
pub fn first_extreme(x: &Array, reduction: Reduction, axis: usize, na_rm: bool) -> Result<Array> {
    let (len, values) = (x.dims()[axis], Term::from(x));
    let is_one_long_line = len == x.len() && (64 * BLOCK..i32::MAX as usize).contains(&len);
    if is_one_long_line && x.dtype().is_float() && !x.is_pending() {
        return by_blocks(&x.reshaped(&[len])?, reduction, na_rm)?
            .reshaped(&vec![1; x.dims().len()]);
    }
    let extreme = values.reduce(reduction, &[axis], na_rm);
    let first = if len < i32::MAX as usize {
        let mut dims = Dims::from_elem(1, axis);
        dims.push(len);
        let positions =
            Array::positions(len, x.placement()).cast_exact(DType::I32)?.reshaped(&dims)?;
        let hits = Array::apply(PositionOf, DType::I32, &[x, &extreme.get()?, &positions])?;
        let marked: Vec<_> = (0..x.dims().len()).map(|other| other == axis).collect();
        Term::from(hits.reduce(Reducer::new(Min, i32::MAX.into()), DType::I32, &marked))
    } else {
        let both_missing = values.test(IsNa).with(And, extreme.test(IsNa));
        let hits = values.is(Eq, &extreme).or(both_missing);
        hits.choose(Term::positions(axis, len, x.placement()), len).reduce(
            Reduction::Min,
            &[axis],
            true,
        )
    };
    first.is(Lt, len).choose(&first, f64::NAN).get()
}

/// [`first_extreme`] of a long vector of floats in one pass. It finds the extreme of each block,
/// and then looks for the position only in the first block that has the overall extreme.
fn by_blocks(x: &Array, reduction: Reduction, na_rm: bool) -> Result<Array> {
    let (len, dtype) = (x.len(), x.dtype().widened());
    let extremes = |start: usize, count: usize| {
        let blocks = x.sliced(0, start, count * BLOCK, 1)?.reshaped(&[BLOCK, count])?;
        // A block of nothing but NA must not seem to hold an infinite extreme.
        let step = if reduction == Reduction::Max { MaxPresent } else { MinPresent };
        match na_rm {
            true => {
                blocks.reduce(Reducer::new(step, Scalar::na(dtype.lane())), dtype, &[true, false])
            }
            false => reduce(&blocks, reduction, &[true, false], false),
        }
    };
    // The last block overlaps the one before, which does not change where the first extreme is.
    let parts = [extremes(0, len / BLOCK)?, extremes(len - BLOCK, 1)?];
    let all = Array::joined(&parts, 1, &[1, len / BLOCK + 1], dtype)?;
    let exact = |op, a: &Array, b: &Array| Array::apply_exact(op, DType::I64, &[a, b]);
    let number = |value: usize| Array::number(value as f64, DType::I64);
    let block = first_extreme(&all, reduction, 1, na_rm)?.cast(DType::I64)?.reshaped(&[1])?;
    let start = exact(Min, &exact(Mul, &block, &number(BLOCK))?, &number(len - BLOCK))?;
    let window =
        x.take(&[Index::List(exact(Add, &start, &Array::positions(BLOCK, x.placement()))?)])?;
    exact(Add, &start, &first_extreme(&window, reduction, 0, na_rm)?.cast(DType::I64)?)?
        .cast_exact(DType::I32)
}

/// R's `max.col()`, counted from 1. A tie gives the first column, or with `last` the last. A row
/// with NA gives NA.
pub fn max_col(x: &Array, last: bool) -> Result<Array> {
    let columns = x.dims()[1];
    let x = if last { x.sliced(1, columns - 1, columns, -1)? } else { x.clone() };
    let first = first_extreme(&x, Reduction::Max, 1, false)?;
    let number = |value: usize| Array::number(value as f64, first.dtype());
    let column = match last {
        true => Array::apply_exact(Sub, first.dtype(), &[&number(columns), &first]),
        false => Array::apply_exact(Add, first.dtype(), &[&first, &number(1)]),
    };
    let missing = Term::from(&x).reduce(Reduction::Max, &[1], false).test(IsNa);
    missing.choose(f64::NAN, Term::from(column)).flat().get()
}

/// For each row, whether `max.col()` might draw a random number for it. Base R draws one at each
/// near tie with the largest value so far, and the tolerance here is wide enough for a run of such
/// ties.
pub fn may_tie(x: &Array) -> Result<Array> {
    let (columns, values) = (x.dims()[1], Term::from(x).cast(real_type(x.dtype())));
    let size =
        values.test(IsFinite).choose(values.map(Abs), 0.0).reduce(Reduction::Max, &[1], false);
    let from = |all: &Term, start| all.then(|all| all.sliced(1, start, columns - 1, 1));
    let gaps = from(&values, 1) - from(&values.then(|x| accumulate(x, Reduction::Max, 1)), 0);
    let near = gaps.map(Abs).is(Le, size * (2e-5 * columns as f64)).or(1.0);
    near.reduce(Reduction::Any, &[1], false).cast(DType::Bool).flat().get()
}
