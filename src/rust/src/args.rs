//! Checks on the arguments that are not arrays.

use extendr_api::prelude::*;
use mxnd_ops::check::{self, Numbering, refuse, show, within};
use mxnd_runtime::{Device, Placement};
use mxnd_tensor::{DType, Dims, Error, Kind, MAX_RANK, Result};

use crate::options::PLACEMENT;
use crate::sexp::{SEXPTYPE, describe, inherits, raw, text, type_of};

/// The values of `x`, if it is a numeric vector no longer than `most`. A logical NA is accepted, as
/// NaN, so that an error message can name it.
pub fn numbers(x: &Robj, most: usize) -> Option<Vec<f64>> {
    let integer = |value: i32| if value == i32::MIN { f64::NAN } else { value.into() };
    let long = inherits(x, c"integer64");
    let element = |i: isize| {
        // SAFETY: `i` is within the vector, which is read as its own type.
        unsafe {
            match type_of(x) {
                SEXPTYPE::REALSXP if long => {
                    Some(extendr_ffi::REAL_ELT(raw(x), i).to_bits() as i64 as f64)
                }
                SEXPTYPE::REALSXP => Some(extendr_ffi::REAL_ELT(raw(x), i)),
                SEXPTYPE::INTSXP => Some(integer(extendr_ffi::INTEGER_ELT(raw(x), i))),
                _ => Some(integer(extendr_ffi::LOGICAL_ELT(raw(x), i)))
                    .filter(|value| value.is_nan()),
            }
        }
    };
    let numeric = matches!(type_of(x), SEXPTYPE::REALSXP | SEXPTYPE::INTSXP | SEXPTYPE::LGLSXP);
    (numeric && x.len() <= most && !inherits(x, c"factor"))
        .then(|| (0..x.len() as isize).map(element).collect())?
}

/// One number that is not NA.
pub fn number(x: &Robj, arg: &'static str) -> Result<f64> {
    match numbers(x, 1).as_deref() {
        Some(&[value]) if !value.is_nan() => Ok(value),
        Some(&[_]) => Err(refuse(Kind::Argument, arg, "a number", "NA")),
        _ => Err(refuse(Kind::Argument, arg, "a single number", &describe(x))),
    }
}

pub fn finite(x: &Robj, arg: &'static str) -> Result<f64> {
    let value = number(x, arg)?;
    if value.is_finite() {
        Ok(value)
    } else {
        Err(refuse(Kind::Argument, arg, "finite", &show(value)))
    }
}

pub fn whole(x: &Robj, arg: &'static str, low: i64, high: i64, kind: Kind) -> Result<i64> {
    match numbers(x, 1).as_deref() {
        Some(&[value]) => within(value, arg, low, high, kind),
        _ => Err(refuse(kind, arg, "a single whole number", &describe(x))),
    }
}

/// TRUE or FALSE; also 1 or 0, and NULL for FALSE, as MXNet's scripts write them.
pub fn flag(x: &Robj, arg: &'static str) -> Result<bool> {
    match (x.as_bool(), numbers(x, 1).as_deref()) {
        (Some(value), _) => Ok(value),
        (_, Some(&[value])) if value == 0.0 || value == 1.0 => Ok(value == 1.0),
        _ if x.is_null() => Ok(false),
        _ => Err(refuse(Kind::Argument, arg, "TRUE or FALSE", &describe(x))),
    }
}

pub fn choice<T: Copy>(
    x: &Robj,
    arg: &'static str,
    choices: &[T],
    name: fn(T) -> &'static str,
    kind: Kind,
) -> Result<T> {
    let given = text(x);
    choices.iter().copied().find(|&choice| given.as_deref() == Some(name(choice))).ok_or_else(
        || {
            let given = given.map_or_else(|| describe(x), |given| check::quote(&given));
            refuse(kind, arg, &check::one_of(choices.iter().copied().map(name)), &given)
        },
    )
}

/// None for NULL.
pub fn dtype(x: &Robj) -> Result<Option<DType>> {
    (!x.is_null()).then(|| choice(x, "dtype", &DType::ALL, DType::name, Kind::DType)).transpose()
}

pub fn shape(x: &Robj) -> Result<Dims> {
    let about = |problem: String| Error::about(Kind::Shape, "shape", problem);
    let values = numbers(x, MAX_RANK).ok_or_else(|| match type_of(x) {
        SEXPTYPE::REALSXP | SEXPTYPE::INTSXP if x.len() > MAX_RANK => {
            about(format!("can have at most {MAX_RANK} dims, not {}.", x.len()))
        }
        _ => about(format!("must be a numeric vector, not {}.", describe(x))),
    })?;
    check::dims(&values, "shape")
}

/// Converts distinct dimension numbers, counted from 1, to axes from 0 of an array of `dims`.
pub fn axes(x: &Robj, arg: &'static str, dims: &[usize]) -> Result<Dims> {
    let values = numbers(x, MAX_RANK)
        .ok_or_else(|| refuse(Kind::Axis, arg, "numbers of dimensions", &describe(x)))?;
    check::axes(&values, arg, dims.len(), Numbering::R).map_err(check::with_dims(dims))
}

/// An `MXContext`, or the default for NULL. The device is not opened.
pub fn placement(x: &Robj, arg: &'static str) -> Result<Placement> {
    if x.is_null() {
        return Ok(PLACEMENT.get());
    }
    let field = |name: &str| Some(x.as_list()?.iter().find(|(key, _)| *key == name)?.1);
    let device = field("device").filter(|_| inherits(x, c"MXContext")).as_ref().and_then(text);
    match (device.as_deref(), field("device_id")) {
        (Some("auto"), _) => Ok(Placement::Auto),
        (Some("cpu"), _) => Ok(Placement::Pinned(Device::Cpu)),
        (Some("gpu"), Some(id)) => {
            Ok(Placement::Pinned(Device::Gpu(
                whole(&id, arg, 0, i32::MAX.into(), Kind::Device)? as u32
            )))
        }
        _ => Err(refuse(
            Kind::Device,
            arg,
            "a context from mx.cpu(), mx.gpu() or mx.auto()",
            &describe(x),
        )),
    }
}
