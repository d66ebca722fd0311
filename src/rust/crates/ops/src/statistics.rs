//! Variances and standardising, as base R defines them.
//!
//! All of it is done in float64, which has digits and range to spare for narrower types. Only
//! float64 and int64 inputs need rescaling and corrections, and these never branch on the values.

use mxnd_runtime::Array;
use mxnd_tensor::Op::*;
use mxnd_tensor::{DType, Dims, Result};

use crate::reduce::Reduction::{Count, Mean, Sum};
use crate::reduce::reduce_all;
use crate::{Operand, Term, elementwise};

/// Whether `dtype` is "wide": float64 has no spare digits for its values.
fn is_wide(dtype: DType) -> bool {
    matches!(dtype.widened(), DType::F64 | DType::I64)
}

/// The type of a result that R would give as double.
pub fn real_type(dtype: DType) -> DType {
    if dtype.widened() == DType::F32 { DType::F32 } else { DType::F64 }
}

/// For each line, a power of two of `dtype` that keeps the squares of `x` within that type's range.
/// Multiplying by it loses no digits.
pub(crate) fn rescaling(x: &Term, axes: &[usize], dtype: DType) -> Term {
    let (limit, power) = if dtype == DType::F32 { (1e15, 80) } else { (1e100, 600) };
    let size = x.map(Abs).reduce(Sum, axes, true);
    let shrink = size.is(Le, limit).choose(1.0, Term::number(2f64.powi(-power), dtype));
    size.is(Lt, 1.0 / limit).choose(2f64.powi(power), shrink)
}

/// The float64 means along `axes`. For float64 and int64 values they are corrected by the mean of
/// the deviations, as base R's are, so that the mean of equal values is exactly that value.
pub fn centres(x: &Array, axes: &[usize], na_rm: bool) -> Term {
    let mean = Term::from(x).reduce(Mean, axes, na_rm);
    if !is_wide(x.dtype()) {
        return mean;
    }
    let correction = (Term::from(x).cast(DType::F64) - &mean).reduce(Mean, axes, na_rm);
    &mean + correction.test(IsFinite).choose(&correction, 0.0)
}

/// The variances along `axes`, or with `root` the standard deviations. A second pass adds up the
/// squares of the deviations, so that a large mean costs no digits.
pub fn variance(x: &Array, axes: &[usize], na_rm: bool, root: bool) -> Result<Array> {
    let (wide, mut values) = (is_wide(x.dtype()), Term::from(x).cast(DType::F64));
    let span: usize = axes.iter().map(|&axis| x.dims()[axis]).product();
    let scale = wide.then(|| rescaling(&values, axes, DType::F64));
    values = scale.iter().fold(values, |values, scale| values * scale);
    let mean = if wide && !na_rm && !x.is_empty() {
        // Subtracting each line's first value makes the deviations of equal values exactly 0, with
        // no extra pass to correct the mean.
        let first =
            |all: &Array| axes.iter().try_fold(all.clone(), |x, &axis| x.sliced(axis, 0, 1, 1));
        let first = Term::from(first(x)).cast(DType::F64);
        values = values - scale.iter().fold(first, |first, scale| first * scale);
        values.reduce(Sum, axes, false) / span
    } else if wide {
        centres(&values.get()?, axes, na_rm)
    } else {
        Term::from(x).reduce(Mean, axes, na_rm)
    };
    let (squares, absent) = ((values - mean).square(), Term::na(DType::F64));
    let result = if na_rm {
        let count = Term::from(x).reduce(Count, axes, false).cast(DType::F64);
        let total = Term::from(x).test(IsNa).choose(0.0, squares).reduce(Sum, axes, false);
        count.is(Lt, 2.0).choose(absent, total / (&count - 1.0))
    } else {
        let total = squares.reduce(Sum, axes, false);
        // NA for too few values, with the dims of the totals.
        if span < 2 { total.is(Eq, 0.0).choose(&absent, &absent) } else { total / (span - 1) }
    };
    match (scale, root) {
        (Some(scale), true) => result.map(Sqrt) / scale,
        (Some(scale), false) => result / &scale / &scale,
        (None, true) => result.map(Sqrt),
        (None, false) => result,
    }
    .get()
}

/// The variance of all values as a plain number, by two passes and no scaling. Returns None if that
/// met NA, or might have lost range or digits. The caller then needs [`variance`].
pub fn variance_now(x: &Array) -> Result<Option<f64>> {
    let (mean, count) = (reduce_all(x, Mean, false)?, x.len() as f64);
    let squares = (Term::from(x).cast(DType::F64) - mean).square();
    let total = reduce_all(&squares.get()?, Sum, false)?;
    // In a total above this bound, the rounding error of the mean is negligible.
    let least = (1e-13 * count * mean * mean).max(1e-200);
    Ok((least..f64::INFINITY).contains(&total).then(|| total / (count - 1.0)))
}

/// The float64 sums along `axes` of `x` times `weights`, which broadcast to `x`, or with `mean` the
/// weighted means. As in base R, a value whose weight is 0 does not count, even if it is missing or
/// infinite.
pub fn weighted(x: &Term, weights: &Term, axes: &[usize], na_rm: bool, mean: bool) -> Term {
    let (x, weights) = (x.cast(DType::F64), weights.cast(DType::F64));
    let used = match na_rm {
        true => x.test(IsNa).choose(0.0, weights),
        false => x.then(|x| weights.get()?.stretched(x.dims())),
    };
    let sums = used.is(Eq, 0.0).choose(0.0, x * &used).reduce(Sum, axes, false);
    if mean { sums / used.reduce(Sum, axes, false) } else { sums }
}

/// What R's `scale()` is given for its `center` or its `scale`.
pub enum Adjustment {
    None,
    /// Computed from each column's values.
    Measured,
    /// A number for each column.
    Given(Operand),
}

/// R's `scale()` of a matrix, with the centres and scales that it measured, as rows.
pub fn standardise(
    x: &Array,
    center: Adjustment,
    scale: Adjustment,
) -> Result<(Array, [Option<Array>; 2])> {
    let own = |array: Array| Operand { array, plain: false, shaped: true, number: None };
    let as_row = |by: Operand| match by.number {
        Some(_) => Ok(by),
        None => by.array.reshaped(&[1, x.dims()[1]]).map(|array| Operand { array, ..by }),
    };
    let (dtype, mut measured) = (real_type(x.dtype()), [None, None]);
    // `result` has the type that is returned, and `exact` has the same values in float64.
    let (mut result, mut exact) = (x.clone(), Term::from(x).cast(DType::F64));
    let centres = match center {
        Adjustment::None => None,
        Adjustment::Given(by) => Some(as_row(by).map(|row| (row.array.clone().into(), row))?),
        Adjustment::Measured => {
            let centres = centres(x, &[0], true);
            let row = measured[0].insert(centres.cast(dtype).get()?);
            Some((centres, own(row.clone())))
        }
    };
    if let Some((centres, row)) = centres {
        result = elementwise::binary("-", &own(result), &row)?;
        exact = if result.dtype() == DType::F64 { Term::from(&result) } else { exact - centres };
    }
    let scales = match scale {
        Adjustment::None => return Ok((result, measured)),
        Adjustment::Given(by) => as_row(by)?,
        Adjustment::Measured => {
            let count = exact.reduce(Count, &[0], false).cast(DType::F64);
            let root_mean_square = |x: &Term| {
                (x.square().reduce(Sum, &[0], true) / (&count - 1.0).with(Max, 1.0)).map(Sqrt)
            };
            let scales = match is_wide(result.dtype()).then(|| rescaling(&exact, &[0], DType::F64))
            {
                Some(factor) => root_mean_square(&(&exact * &factor)) / factor,
                None => root_mean_square(&exact),
            };
            own(measured[1].insert(scales.cast(dtype).get()?).clone())
        }
    };
    let result = match result.dtype().widened() {
        // A deviation may be too large for float32 before it is divided.
        DType::F32 => (exact / Term::from(&scales.array)).cast(DType::F32).get()?,
        _ => elementwise::binary("/", &own(result), &scales)?,
    };
    Ok((result, measured))
}

/// `x` as a matrix with a column for each line along `axes`.
pub fn as_lines(x: &Array, axes: &[usize]) -> Result<Array> {
    let others = (0..x.dims().len()).filter(|axis| !axes.contains(axis));
    let order: Dims = axes.iter().copied().chain(others).collect();
    let (along, across) = order.split_at(axes.len());
    x.permuted(&order)?
        .reshaped(&[along, across].map(|axes| axes.iter().map(|&k| x.dims()[k]).product()))
}
