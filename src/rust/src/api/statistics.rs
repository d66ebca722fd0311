//! Statistics and the positions of extremes. R has checked the arguments, and adds the names.

use extendr_api::prelude::*;
use mxnd_ops::reduce::Reduction;
use mxnd_ops::statistics::{self, Adjustment};
use mxnd_ops::{Term, extremes, index};
use mxnd_tensor::{DType, Dims, Result};

use crate::call::guard;
use crate::sexp::{SEXPTYPE, type_of};
use crate::{export, import};

/// R's numbers of dimensions as axes from 0.
fn from_zero(axes: &[i32]) -> Dims {
    axes.iter().map(|&axis| axis as usize - 1).collect()
}

#[extendr]
fn ffi_variance(x: Robj, axes: &[i32], na_rm: bool, root: bool) -> Robj {
    guard(|| {
        export::ndarray(statistics::variance(
            &import::array(&x, "x")?,
            &from_zero(axes),
            na_rm,
            root,
        )?)
    })
}

#[extendr]
fn ffi_covariances(x: Robj) -> Robj {
    guard(|| export::ndarray(statistics::covariances(&import::array(&x, "x")?)?))
}

#[extendr]
fn ffi_quantiles(x: Robj, axes: &[i32], probs: &[f64], na_rm: bool) -> Robj {
    guard(|| {
        export::ndarray(statistics::quantiles(
            &import::array(&x, "x")?,
            &from_zero(axes),
            probs,
            na_rm,
        )?)
    })
}

/// A list of the scaled matrix, and as plain values the centres and scales that were measured.
#[extendr]
fn ffi_standardise(x: Robj, center: Robj, scale: Robj) -> Robj {
    guard(|| {
        let array = import::array(&x, "x")?;
        let adjustment = |by: &Robj, arg| match type_of(by) {
            SEXPTYPE::LGLSXP if by.as_bool() == Some(true) => Ok(Adjustment::Measured),
            SEXPTYPE::LGLSXP => Ok(Adjustment::None),
            _ => import::operands([(&x, "x"), (by, arg)]).map(|[_, by]| Adjustment::Given(by)),
        };
        let (result, measured) = statistics::standardise(
            &array,
            adjustment(&center, "center")?,
            adjustment(&scale, "scale")?,
        )?;
        let [center, scale] =
            measured.map(|row| row.map_or(Ok(().into()), |row| export::plain(&row)));
        Ok(list!(center = center?, scale = scale?, values = export::ndarray(result)?))
    })
}

/// The first position from 1 within `axes` that holds the "min" or "max", for each line in order.
#[extendr]
fn ffi_which_extreme(x: Robj, name: &str, axes: &[i32]) -> Robj {
    guard(|| {
        let (array, axes) = (import::array(&x, "x")?, from_zero(axes));
        let (lines, axis) = match axes[..] {
            [axis] => (array, axis),
            _ => (statistics::as_lines(&array, &axes)?, 0),
        };
        let first = extremes::first_extreme(
            &lines,
            Reduction::from_name(name).expect("a reduction"),
            axis,
            true,
        )?;
        export::ndarray(index::from_one(&first, lines.dims()[axis])?)
    })
}

#[extendr]
fn ffi_may_tie(m: Robj) -> Robj {
    guard(|| export::vector(extremes::may_tie(&import::array(&m, "m")?)?))
}

/// `rows` is a plain matrix with a column of row numbers for each group, padded with NA.
#[extendr]
fn ffi_reduce_groups(x: Robj, rows: Robj, name: &str, na_rm: bool) -> Robj {
    guard(|| -> Result<Robj> {
        let [x, rows] = import::operands([(&x, "x"), (&rows, "group")])?.map(|own| own.array);
        let rows = (Term::from(rows).cast(DType::I64) - 1.0).get()?;
        let reduction = Reduction::from_name(name).expect("a reduction");
        export::ndarray(index::reduce_groups(&x, &rows, reduction, na_rm)?)
    })
}

/// `groups` is a plain vector with a number from 1 to `count` for each value, or NA.
#[extendr]
fn ffi_sum_groups(x: Robj, groups: Robj, count: f64, na_rm: bool) -> Robj {
    guard(|| {
        let [x, groups] = import::operands([(&x, "x"), (&groups, "group")])?.map(|own| own.array);
        let groups = (Term::from(groups).cast(DType::I64) - 1.0).flat().get()?;
        export::vector(index::sum_groups(&x.reshaped(&[x.len()])?, &groups, count as usize, na_rm)?)
    })
}

extendr_module! {
    mod statistics;
    fn ffi_variance;
    fn ffi_covariances;
    fn ffi_quantiles;
    fn ffi_standardise;
    fn ffi_which_extreme;
    fn ffi_may_tie;
    fn ffi_reduce_groups;
    fn ffi_sum_groups;
}
