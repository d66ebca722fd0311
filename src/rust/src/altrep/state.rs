//! An NDArray to and from the list that [`mxnd_exchange::state`] describes.

use extendr_api::prelude::*;
use extendr_ffi::{CAR, CDR, RAW, Rf_allocVector, Rf_protect, Rf_setAttrib, Rf_unprotect, TAG};
use mxnd_exchange::state::{State, check_version, damaged};
use mxnd_runtime::Handle;
use mxnd_tensor::{Result, checked_len};

use super::{is_ndarray, new_ndarray, up_to_date};
use crate::call::callback;
use crate::class::update_class;
use crate::sexp::{Attr, R_NilValue, SEXP, SEXPTYPE, raw, text, type_of};
use crate::{args, import};

pub unsafe extern "C" fn save(x: SEXP) -> SEXP {
    // SAFETY: R passes a protected NDArray vector. The bytes are allocated between the two
    // callbacks, where R can fail without jumping over anything.
    unsafe {
        let size = callback(false, || {
            let value = up_to_date(x)?.value()?;
            Ok(is_ndarray(&Robj::from_sexp(x)).then(|| value.len() * value.dtype().size()))
        });
        // Without its class it is a plain vector, and is saved as one.
        let Some(size) = size else { return std::ptr::null_mut() };
        let bytes = Rf_protect(Rf_allocVector(SEXPTYPE::RAWSXP, size as isize));
        let state = callback(false, || {
            let value = up_to_date(x)?.value()?;
            value.write_to_host(value.dtype(), RAW(bytes) as usize)?;
            let State { version, dtype, context } = State::of(&value);
            let fields = [version.into(), dtype.into(), context.into(), Robj::from_sexp(bytes)];
            Ok(raw(&List::from_values(fields).into()))
        });
        Rf_unprotect(1);
        state
    }
}

/// The attributes are set here, and not left to R, because an array may have been saved with
/// another class than it should have.
pub unsafe extern "C" fn restore(_: SEXP, state: SEXP, attributes: SEXP, _: i32, _: i32) -> SEXP {
    // SAFETY: R protects the state and the pairlist. R may refuse an attribute and jump, so those
    // are set where nothing needs dropping.
    unsafe {
        let x = Rf_protect(callback(false, || {
            let x = read(&Robj::from_sexp(state))?;
            check_dims(&x, &Robj::from_sexp(attributes)).map(|()| raw(&x))
        }));
        // Dimnames need the dims to be there.
        for dim_first in [true, false] {
            let mut cell = attributes;
            while cell != R_NilValue {
                if (TAG(cell) == Attr::Dim.symbol()) == dim_first {
                    Rf_setAttrib(x, TAG(cell), CAR(cell));
                }
                cell = CDR(cell);
            }
        }
        callback(false, || {
            update_class(&Robj::from_sexp(x));
            Ok(())
        });
        Rf_unprotect(1);
        x
    }
}

fn check_dims(x: &Robj, attributes: &Robj) -> Result<()> {
    if attributes.is_null() {
        return Ok(());
    }
    let attributes = attributes.as_pairlist().ok_or_else(damaged)?;
    let Some((_, dim)) = attributes.iter().find(|(name, _)| *name == "dim") else { return Ok(()) };
    let len = args::shape(&dim).and_then(|dims| checked_len(&dims));
    if len.is_ok_and(|len| len == x.len()) { Ok(()) } else { Err(damaged()) }
}

fn read(state: &Robj) -> Result<Robj> {
    let fields: Vec<Robj> = state.as_list().ok_or_else(damaged)?.values().take(5).collect();
    let version = fields.first().and_then(Robj::as_integer).ok_or_else(damaged)?;
    check_version(version)?;
    let [_, dtype, context, bytes] = &fields[..] else { return Err(damaged()) };
    let (Some(dtype), Some(context), SEXPTYPE::RAWSXP) =
        (text(dtype), context.as_integer(), type_of(bytes))
    else {
        return Err(damaged());
    };
    let values =
        |dims: &[usize], dtype| import::memory_of(bytes, dims, dtype, import::Owner::Nobody);
    new_ndarray(Handle::new(State { version, dtype, context }.array(bytes.len(), values)?))
        .map(Robj::from)
}
