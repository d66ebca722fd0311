//! Looking values up: in which interval each lies, and where each is in a table.
//!
//! A short table of plain numbers is compared entry by entry. Others get a binary search with a
//! gather for each step, so the search fuses with the work around it.

use mxnd_runtime::Array;
use mxnd_tensor::Op::{self, *};
use mxnd_tensor::{DType, Result};

use crate::groups::whole_range;
use crate::reduce::Reduction;
use crate::{Operand, Term, lines};

/// The values of `list`, if it is plain and has at most `most` values, none of them NA or NaN.
fn few(list: &Operand, most: usize) -> Result<Option<Vec<f64>>> {
    if !list.plain || list.array.len() > most {
        return Ok(None);
    }
    let values = list.array.read(DType::F64, |values: &[f64]| Ok(values.to_vec()))?;
    Ok(Some(values).filter(|values| !values.iter().any(|value| value.is_nan())))
}

/// How many of the `len` values of `sorted` are below each of `x`, as int64. `below` is [`Lt`] or
/// [`Le`]. Missing values at the end of `sorted` are below nothing, and nothing is below NA.
fn count_below(x: &Term, sorted: &Term, len: usize, below: Op) -> Term {
    let passes = |at: &Term| sorted.at(at).is(below, x).or(0.0);
    let (mut start, mut left) = (Term::number(0.0, DType::I64), len);
    while left > 1 {
        let middle = start.exactly(Add, left / 2);
        (start, left) = (passes(&middle).choose(&middle, &start), left - left / 2);
    }
    passes(&start).choose(start.exactly(Add, 1.0), &start)
}

/// The type in which `x` is compared with `table`. float64 holds the values of every other type, but
/// would make neighbouring int64 values equal.
fn compared_as(x: &Array, table: &Operand) -> DType {
    let is_long = |own: &Array| own.dtype() == DType::I64;
    if is_long(x) && is_long(&table.array) && !table.plain { DType::I64 } else { DType::F64 }
}

/// R's `findInterval()` as int32. `breaks` must be sorted, not empty, and free of NA. With
/// `closed`, the last break, or with `left_open` the first, belongs to the interval inside it.
pub fn interval(x: &Array, breaks: &Operand, left_open: bool, closed: bool) -> Result<Array> {
    let dtype = compared_as(x, breaks);
    let (values, len) = (Term::from(x).cast(dtype), breaks.array.len());
    let (sorted, below) =
        (Term::from(&breaks.array).flat().cast(dtype), if left_open { Lt } else { Le });
    let counts = match few(breaks, 24)? {
        Some(all) => {
            let passes = |&at: &f64| Term::number(at, DType::F64).is(below, &values);
            let each = all.iter().map(|at| passes(at).cast(DType::I32));
            each.reduce(|sum, one| sum.exactly(Add, one)).expect("a break")
        }
        None => {
            let counts = count_below(&values, &sorted, len, below).cast_exact(DType::I32);
            values.test(IsNa).choose(f64::NAN, counts)
        }
    };
    if !closed {
        return counts.get();
    }
    let (edge, inside) = if left_open { (0, 1) } else { (len - 1, len - 1) };
    values.is(Eq, sorted.then(|all| all.element(edge))).choose(inside, counts).get()
}

/// The int32 position from 1 of the first value in `table` that equals each of `x`, or NA.
fn first_equal(x: &Term, table: &Term, len: usize) -> Term {
    let order = table.then(|table| lines::order(table, false));
    let sorted = table.at(&order);
    let at = count_below(x, &sorted, len, Lt).exactly(Min, len - 1);
    let positions = order.cast_exact(DType::I32).exactly(Add, 1.0);
    sorted.at(&at).is(Eq, x).choose(positions.at(&at), f64::NAN)
}

/// R's `match()` as int32, with NA for no match. The table is not empty, and has under 2^31 values.
pub fn matching(x: &Array, table: &Operand) -> Result<Array> {
    let dtype = compared_as(x, table);
    let (values, len) = (Term::from(x).cast(dtype), table.array.len());
    if let Some(all) = few(table, 12)? {
        let test = |later: Term, (k, &own): (usize, &f64)| values.is(Eq, own).choose(k + 1, later);
        return all.iter().enumerate().rfold(Term::na(DType::I32), test).get();
    }
    let entries = Term::from(&table.array).flat().cast(dtype);
    let range = if dtype == DType::F64 { whole_range(&table.array, x.len() / 4)? } else { None };
    let found = match range {
        // The table has whole numbers in a short range, so each number in that range is looked up
        // once, and the values gather from those results.
        Some((low, span)) => {
            let numbers = Term::positions(0, span, x.placement()).cast(DType::F64) + low;
            let near = values.map(Floor).clamp(low, low + span as f64 - 1.0);
            let slots = (&near - low).cast_exact(DType::I64);
            near.is(Eq, &values).choose(first_equal(&numbers, &entries, len).at(&slots), f64::NAN)
        }
        None => first_equal(&values, &entries, len),
    };
    // NA matches only NA, and NaN only NaN.
    let positions = Term::positions(0, len, x.placement()).cast_exact(DType::I32).exactly(Add, 1.0);
    let first = |is_it: Term| {
        let first = is_it.choose(&positions, f64::NAN).reduce(Reduction::Min, &[0], true);
        is_it.reduce(Reduction::Any, &[0], false).choose(first, f64::NAN)
    };
    let is_nan = entries.test(IsNan);
    let is_na = entries.test(IsNa).with(And, is_nan.test(Not));
    let missing = values.test(IsNan).choose(first(is_nan), first(is_na));
    values.test(IsNa).choose(missing, found).get()
}
