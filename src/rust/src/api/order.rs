//! Order statistics and searches. R has checked the arguments, and adds the names.

use extendr_api::prelude::*;
use mxnd_ops::order::{self, Adjustment, Quantiles, Ties};
use mxnd_ops::{Term, index, search};
use mxnd_runtime::Array;
use mxnd_tensor::{Op, Result};

use super::statistics::from_zero;
use crate::call::guard;
use crate::{export, import};

/// `x` as a matrix with columns of `len`, which is not 0.
fn columns(x: &Robj, len: f64) -> Result<Array> {
    import::array(x, "x")?.reshaped(&[len as usize, x.len() / len as usize])
}

#[extendr]
fn ffi_quantiles(x: Robj, axes: &[i32], probs: &[f64], kind: i32, na_rm: bool) -> Robj {
    guard(|| {
        let wanted = Quantiles { probs: probs.into(), kind: kind as u8 };
        export::ndarray(order::quantiles(
            &import::array(&x, "x")?,
            &from_zero(axes),
            &wanted,
            na_rm,
        )?)
    })
}

/// Sorts each run of `len` values, and returns them all as a vector.
#[extendr]
fn ffi_sorted(x: Robj, len: f64, decreasing: bool) -> Robj {
    guard(|| {
        export::vector(Term::from(order::sorted(&columns(&x, len)?, decreasing)).flat().get()?)
    })
}

/// The ranks within each run of `len` values, as a vector.
#[extendr]
fn ffi_ranks(x: Robj, len: f64, ties: &str) -> Robj {
    let ties = match ties {
        "average" => Ties::Average,
        "first" => Ties::First,
        "last" => Ties::Last,
        "min" => Ties::Min,
        _ => Ties::Max,
    };
    guard(|| export::vector(Term::from(order::ranks(&columns(&x, len)?, ties)).flat().get()?))
}

/// `keys` are vectors of one length, and `decreasing` has a flag for each.
#[extendr]
fn ffi_order_by(keys: List, decreasing: &[Rbool], na_last: bool) -> Robj {
    guard(|| {
        let keys: Vec<Robj> = keys.values().collect();
        let keys = import::all_operands(&keys.iter().map(|key| (key, "...")).collect::<Vec<_>>())?;
        let flags = decreasing.iter().map(Rbool::is_true);
        let keys: Vec<_> = keys.into_iter().map(|key| key.array).zip(flags).collect();
        let order = order::order_by(&keys, na_last)?;
        export::vector(index::from_one(&order, order.len())?)
    })
}

/// As `findInterval()`, or for `bins` as `.bincode()`, which gives NA outside the breaks.
#[extendr]
fn ffi_interval(x: Robj, breaks: Robj, left_open: bool, closed: bool, bins: bool) -> Robj {
    guard(|| {
        let [x, breaks] = import::operands([(&x, "x"), (&breaks, "breaks")])?;
        let x = x.array.reshaped(&[x.array.len()])?;
        let found = Term::from(search::interval(&x, &breaks, left_open, closed));
        let is_outside =
            || found.is(Op::Eq, 0.0).with(Op::Or, found.is(Op::Eq, breaks.array.len()));
        export::vector(if bins { is_outside().choose(f64::NAN, &found) } else { found }.get()?)
    })
}

/// `p` is not empty. The result is a vector.
#[extendr]
fn ffi_adjusted(p: Robj, method: &str) -> Robj {
    let method = match method {
        "bonferroni" => Adjustment::Bonferroni,
        "holm" => Adjustment::Holm,
        "hochberg" => Adjustment::Hochberg,
        "BY" => Adjustment::BenjaminiYekutieli,
        _ => Adjustment::BenjaminiHochberg,
    };
    guard(|| {
        export::vector(
            order::adjusted(&columns(&p, p.len() as f64)?, method)?.reshaped(&[p.len()])?,
        )
    })
}

/// `nomatch` is an integer or NA. NULL asks only whether there is a match.
#[extendr]
fn ffi_match(x: Robj, table: Robj, nomatch: Robj) -> Robj {
    guard(|| {
        let [x, table] = import::operands([(&x, "x"), (&table, "table")])?;
        let found = Term::from(search::matching(&x.array.reshaped(&[x.array.len()])?, &table));
        let result = match nomatch.is_null() {
            true => found.test(Op::IsNa).test(Op::Not),
            false => nomatch.as_integer().map_or(found.clone(), |own| found.or(f64::from(own))),
        };
        export::vector(result.get()?)
    })
}

extendr_module! {
    mod order;
    fn ffi_quantiles;
    fn ffi_sorted;
    fn ffi_ranks;
    fn ffi_adjusted;
    fn ffi_order_by;
    fn ffi_interval;
    fn ffi_match;
}
