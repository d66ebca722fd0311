//! Statistics and the positions of extremes. R has checked the arguments, and adds the names.

use extendr_api::prelude::*;
use mxnd_ops::reduce::Reduction;
use mxnd_ops::statistics::{self, Adjustment};
use mxnd_ops::{Term, extremes, index};
use mxnd_tensor::{Dims, Op};

use crate::call::guard;
use crate::sexp::{SEXPTYPE, type_of};
use crate::{export, import};

/// R's numbers of dimensions as axes from 0.
pub(super) fn from_zero(axes: &[i32]) -> Dims {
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

/// The float64 means along `axes`, with `weights` whose dims broadcast to those of `x`.
#[extendr]
fn ffi_weighted_mean(x: Robj, weights: Robj, axes: &[i32], na_rm: bool) -> Robj {
    guard(|| {
        let [x, weights] = import::operands([(&x, "x"), (&weights, "w")])?;
        let [x, weights] = [x, weights].map(|own| Term::from(own.array));
        export::ndarray(statistics::weighted(&x, &weights, &from_zero(axes), na_rm, true).get()?)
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
        let [center, scale] = measured
            .map(|row| row.map_or(Ok(().into()), |row| export::summary(&row).map(Robj::from)));
        Ok(list!(center = center?, scale = scale?, values = export::ndarray(result)?))
    })
}

/// The first position from 1 within `axes` that holds the "min" or "max", for each line in order.
#[extendr]
fn ffi_which_extreme(x: Robj, name: &str, axes: &[i32], na_rm: bool) -> Robj {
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
        let mut positions = Term::from(index::from_one(&first, lines.dims()[axis]));
        if !na_rm {
            let has_na = Term::from(&lines).test(Op::IsNa).reduce(Reduction::Any, &[axis], false);
            positions = has_na.choose(f64::NAN, positions);
        }
        export::ndarray(positions.get()?)
    })
}

#[extendr]
fn ffi_may_tie(m: Robj) -> Robj {
    guard(|| export::vector(extremes::may_tie(&import::array(&m, "m")?)?))
}

extendr_module! {
    mod statistics;
    fn ffi_variance;
    fn ffi_weighted_mean;
    fn ffi_standardise;
    fn ffi_which_extreme;
    fn ffi_may_tie;
}
