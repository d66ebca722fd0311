//! Reductions as base R's functions give them.

use extendr_api::prelude::*;
use extendr_ffi::Rf_ScalarInteger;
use mxnd_ops::reduce::{self, Reduction, reduce_all};
use mxnd_ops::statistics::{self, real_type};
use mxnd_ops::{Term, extremes, order};
use mxnd_runtime::Array;
use mxnd_tensor::{DType, Dims, Op, Order, Result};

use super::{Reply, count, flag, is_numbers};
use crate::export::RType;
use crate::sexp::{self, Local, Rf_ScalarLogical, Rf_ScalarReal, SEXPTYPE, type_of, word};
use crate::{args, export, import, labels};

/// The reduction `name` of all of `x`, as a plain value of the type that base R gives. The minimum
/// or maximum of no values, and `any()` or `all()` of doubles, are left to base R, which warns of
/// them.
pub fn summary(name: &Robj, x: &Robj, na_rm: &Robj) -> Reply {
    let Some(reduction) = Reduction::from_name(word(name)).filter(|_| is_numbers(x)) else {
        return Ok(None);
    };
    if matches!(reduction, Reduction::Any | Reduction::All) && type_of(x) == SEXPTYPE::REALSXP {
        return Ok(None);
    }
    let (array, na_rm) =
        (import::array(x, "x")?, flag(na_rm).map_or_else(|| args::flag(na_rm, "na.rm"), Ok)?);
    if array.is_traced() {
        return traced_summary(&array, reduction, na_rm);
    }
    let value = reduce_all(&array, reduction, na_rm)?;
    let integer = RType::of(array.dtype()) != RType::Double;
    let whole = if value.is_nan() { i32::MIN } else { value as i32 };
    let is_na = value.is_nan()
        && !array.dtype().is_float()
        && !(reduction == Reduction::Mean && (na_rm || array.is_empty()));
    // SAFETY: each value is new.
    Ok(Some(unsafe {
        Local::new(match reduction {
            Reduction::Any | Reduction::All => Rf_ScalarLogical(whole),
            Reduction::Min | Reduction::Max if has_nothing(&array, value, na_rm)? => {
                return Ok(None);
            }
            Reduction::Sum if value.abs() > f64::from(i32::MAX) => Rf_ScalarReal(value),
            Reduction::Sum | Reduction::Min | Reduction::Max if integer => Rf_ScalarInteger(whole),
            _ => Rf_ScalarReal(if is_na { f64::na() } else { value }),
        })
    }))
}

/// [`summary`] of a traced array. The result is a proxy if it is traced too. A condition that
/// decides its type is read, and so becomes a check of the replay.
fn traced_summary(array: &Array, reduction: Reduction, na_rm: bool) -> Reply {
    let all = |reduction| {
        Term::from(array).reduce(reduction, &Order::Column.axes(array.dims().len()), na_rm)
    };
    let (total, is_integer) = (all(reduction), RType::of(array.dtype()) != RType::Double);
    let is_short = || match array.dtype() {
        DType::Bool if array.len() <= i32::MAX as usize => Ok(true),
        _ => total
            .map(Op::Abs)
            .is(Op::Le, f64::from(i32::MAX))
            .test(Op::Not)
            .anywhere()
            .map(|long| !long),
    };
    let total = match reduction {
        Reduction::Min | Reduction::Max
            if na_rm && all(Reduction::Count).is(Op::Eq, 0.0).anywhere()? =>
        {
            return Ok(None);
        }
        Reduction::Any | Reduction::All => total.cast(DType::Bool),
        Reduction::Sum if is_integer && is_short()? => total.cast_exact(DType::I32),
        _ => total.clone(),
    };
    export::summary(&total.get()?).map(Some)
}

/// The values of `x`, unless they are traced. Shortcuts that read values must not see traced ones.
fn untraced(x: &Robj) -> Result<Option<Array>> {
    Ok(Some(import::array(x, "x")?).filter(|array| !array.is_traced()))
}

/// The variance of all values as a plain number, or for `root` their standard deviation.
pub fn variance(x: &Robj, root: &Robj) -> Reply {
    if !is_numbers(x) || x.len() < 2 {
        return Ok(None);
    }
    let Some(array) = untraced(x)? else { return Ok(None) };
    let found = statistics::variance_now(&array)?;
    let value = |variance: f64| if flag(root) == Some(true) { variance.sqrt() } else { variance };
    // SAFETY: the value is new.
    Ok(found.map(|variance| unsafe { Local::new(Rf_ScalarReal(value(variance))) }))
}

/// The plain quantiles of all values, of R's default type and without names.
pub fn quantiles(x: &Robj, probs: &Robj, na_rm: &Robj) -> Reply {
    let probs = args::numbers(probs, 1 << 16)
        .filter(|all| !all.is_empty() && all.iter().all(|p| (0.0..=1.0).contains(p)));
    let (Some(probs), Some(na_rm), true) = (probs, flag(na_rm), is_numbers(x)) else {
        return Ok(None);
    };
    let Some(array) = untraced(x)? else { return Ok(None) };
    let found = order::quantiles_now(&array, &probs, na_rm)?;
    Ok(found.map(|values| Local::of(&values.into())))
}

/// Whether there were no values to compare, so that `extreme` is only the reduction's initial
/// value.
fn has_nothing(array: &Array, extreme: f64, na_rm: bool) -> Result<bool> {
    let suspect = na_rm && extreme.abs() >= f64::from(i32::MAX);
    Ok(array.is_empty() || (suspect && reduce_all(array, Reduction::Count, false)? == 0.0))
}

/// The sums or means over the first `dims` dimensions or, for `rows`, over the others, as `colSums()`
/// and its kin give them.
pub fn margins(name: &Robj, x: &Robj, rows: &Robj, dims: &Robj, na_rm: &Robj) -> Reply {
    let rank = sexp::dim(x).map_or(0, |dims| dims.len());
    let (Some(split), Some(na_rm), true) =
        (count(dims, rank.saturating_sub(1)), flag(na_rm), is_numbers(x))
    else {
        return Ok(None);
    };
    let (array, rows) = (import::array(x, "x")?, flag(rows) == Some(true));
    let marked: Vec<_> = (0..rank).map(|axis| (axis < split) != rows).collect();
    let totals = reduce::reduce(
        &array,
        Reduction::from_name(word(name)).expect("a reduction"),
        &marked,
        na_rm,
    )?;
    let kept = if rows { 0..split } else { split..rank };
    let dims = Dims::from_slice(&array.dims()[kept.clone()]);
    let result =
        export::local(totals.cast(real_type(array.dtype()))?.reshaped(&dims)?, dims.len() > 1)?;
    Ok(Some(match dims.len() {
        _ if !labels::has_any(x) => result,
        1 => labels::set(result, &labels::of(x)[kept]),
        _ => labels::move_over(x, result, &labels::of(x)[kept]),
    }))
}

/// `max.col()` for the "first" or "last" of ties.
pub fn max_col(m: &Robj, ties: &Robj) -> Reply {
    let is_matrix =
        is_numbers(m) && !m.is_empty() && sexp::dim(m).is_some_and(|dims| dims.len() == 2);
    if !is_matrix || type_of(ties) != SEXPTYPE::STRSXP || !matches!(word(ties), "first" | "last") {
        return Ok(None);
    }
    let columns = extremes::max_col(&import::array(m, "m")?, word(ties) == "last")?;
    export::local(columns.cast_exact(DType::I32)?, false).map(Some)
}
