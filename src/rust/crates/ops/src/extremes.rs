//! The positions of extremes.

use mxnd_runtime::Array;
use mxnd_tensor::Op::*;
use mxnd_tensor::{DType, Dims, Reducer, Result};

use crate::Term;
use crate::reduce::{Reduction, accumulate};
use crate::statistics::real_type;

/// The first position from 0 of the least or greatest value along `axis`, which becomes an extent of
/// 1. It is int32, or int64 for a longer line.
///
/// NA and NaN count as the extreme, unless `na_rm`. Then a line of nothing else gives NA.
pub fn first_extreme(x: &Array, reduction: Reduction, axis: usize, na_rm: bool) -> Result<Array> {
    let (len, values) = (x.dims()[axis], Term::from(x));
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

/// R's `max.col()` for the first or `last` of ties, from 1. A row with NA gives NA.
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

/// For each row, whether `max.col()` might draw a random number for it. Base R draws one at each near
/// tie with the largest value so far, and the margin here covers a run of such ties.
pub fn may_tie(x: &Array) -> Result<Array> {
    let (columns, values) = (x.dims()[1], Term::from(x).cast(real_type(x.dtype())));
    let size =
        values.test(IsFinite).choose(values.map(Abs), 0.0).reduce(Reduction::Max, &[1], false);
    let from = |all: &Term, start| all.then(|all| all.sliced(1, start, columns - 1, 1));
    let gaps = from(&values, 1) - from(&values.then(|x| accumulate(x, Reduction::Max, 1)), 0);
    let near = gaps.map(Abs).is(Le, size * (2e-5 * columns as f64)).or(1.0);
    near.reduce(Reduction::Any, &[1], false).cast(DType::Bool).flat().get()
}
