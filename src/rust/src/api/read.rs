//! Plain R values from arrays.

use extendr_api::prelude::*;
use mxnd_tensor::DType;

use crate::call::guard;
use crate::export::RType;
use crate::sexp::Attr;
use crate::{export, fallback, import, labels};

/// The values alone.
#[extendr]
fn ffi_values(x: Robj) -> Robj {
    guard(|| export::plain(&import::array(&x, "x")?))
}

/// The values with every attribute but the class; rank 1 loses its `dim` unless `keep_dim`.
#[extendr]
fn ffi_plain(x: Robj, keep_dim: bool, is_fallback: bool) -> Robj {
    guard(|| {
        let array = import::array(&x, "x")?;
        let values = export::plain(&array)?;
        if is_fallback {
            fallback::note(&array);
        }
        let demote = !keep_dim && array.dims().len() == 1 && Attr::Dim.is_on(&x);
        Ok(if demote { labels::set(values, &labels::of(&x)) } else { labels::copy_all(&x, values) })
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

/// One element, by its position from 1, without reading the others.
#[extendr]
fn ffi_element(x: Robj, position: f64) -> Robj {
    guard(|| export::plain(&import::array(&x, "x")?.element(position as usize - 1)?))
}

extendr_module! {
    mod read;
    fn ffi_values;
    fn ffi_plain;
    fn ffi_integer64;
    fn ffi_element;
}
