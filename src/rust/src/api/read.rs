//! Plain R values from arrays.

use extendr_api::prelude::*;
use mxnd_runtime::Array;
use mxnd_tensor::DType;

use crate::call::guard;
use crate::export::RType;
use crate::sexp::Attr;
use crate::{export, fallback, import, labels};

/// The values alone, or a proxy for them.
#[extendr]
fn ffi_values(x: Robj) -> Robj {
    guard(|| {
        let array = import::array(&x, "x")?;
        match array.is_traced() {
            true => export::proxy(&array).map(Robj::from),
            false => export::plain(&array).inspect(|_| fallback::note(&array, true)),
        }
    })
}

/// The values with every attribute but the class; rank 1 loses its `dim` unless `keep_dim`.
#[extendr]
fn ffi_plain(x: Robj, keep_dim: bool, is_fallback: bool) -> Robj {
    guard(|| {
        let array = import::array(&x, "x")?;
        let values = export::plain(&array)?;
        fallback::note(&array, !is_fallback);
        let demote = !keep_dim && array.dims().len() == 1 && Attr::Dim.is_on(&x);
        Ok(if demote { labels::set(values, &labels::of(&x)) } else { labels::copy_all(&x, values) })
    })
}

/// The number with the fewest digits that a float of `dtype` rounds to `value`.
fn shortest(value: f64, dtype: DType) -> f64 {
    let read = |text: String| text.parse::<f64>().expect("a number");
    let fraction_bits = match dtype {
        _ if !value.is_finite() || value == 0.0 => return value,
        DType::F16 => 10,
        DType::BF16 => 7,
        _ => return read(format!("{:e}", value as f32)),
    };
    // Below a power of two the floats are twice as close, so the gap is taken on that side.
    let exponent = value.abs().next_down().log2().ceil() as i32 - 1;
    let half_gap = 2f64.powi(exponent - fraction_bits - 1);
    let mut roundings = (0..5).map(|decimals| read(format!("{value:.decimals$e}")));
    roundings.find(|near| (near - value).abs() < half_gap).unwrap_or(value)
}

/// Like `ffi_plain`, for floats narrower than a double, with each value as [`shortest`] gives it.
#[extendr]
fn ffi_shortest(x: Robj) -> Robj {
    guard(|| {
        let array = import::array(&x, "x")?;
        let written = Array::filled(&[array.len()], DType::F64, |written: &mut [f64]| {
            array.read(DType::F64, |values: &[f64]| {
                written
                    .iter_mut()
                    .zip(values)
                    .for_each(|(to, &value)| *to = shortest(value, array.dtype()));
                Ok(())
            })
        })?;
        fallback::note(&array, false);
        Ok(labels::copy_all(&x, export::plain(&written)?))
    })
}

#[extendr]
fn ffi_integer64(x: Robj) -> Robj {
    guard(|| {
        let values = export::plain_as(&import::array(&x, "x")?, DType::I64, RType::Double)?;
        Attr::Class.set(&values, &"integer64".into());
        Ok(labels::copy(&x, values))
    })
}

/// What `length()` gives without a method.
#[extendr]
fn ffi_length(x: Robj) -> Robj {
    i32::try_from(x.len()).map_or_else(|_| (x.len() as f64).into(), Robj::from)
}

/// One element, by its position from 1, without reading the others.
#[extendr]
fn ffi_element(x: Robj, position: f64) -> Robj {
    guard(|| export::summary(&import::array(&x, "x")?.element(position as usize - 1)?))
}

extendr_module! {
    mod read;
    fn ffi_values;
    fn ffi_plain;
    fn ffi_shortest;
    fn ffi_integer64;
    fn ffi_length;
    fn ffi_element;
}
