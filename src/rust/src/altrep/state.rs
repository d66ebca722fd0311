//! An NDArray to and from the list that [`mxnd_exchange::state`] describes.

use extendr_api::prelude::*;
use extendr_ffi::{RAW, Rf_allocVector, Rf_protect, Rf_unprotect};
use mxnd_array::Handle;
use mxnd_exchange::state::{State, check_version, damaged};
use mxnd_tensor::Result;

use super::{is_ndarray, new_ndarray, settled};
use crate::call::callback;
use crate::import;
use crate::sexp::{SEXP, SEXPTYPE, raw, text, type_of};

pub unsafe extern "C" fn save(x: SEXP) -> SEXP {
    // SAFETY: R passes a protected NDArray vector. The bytes are allocated between the two
    // callbacks, where R can fail without jumping over anything.
    unsafe {
        let size = callback(false, || {
            let value = settled(x)?.value()?;
            Ok(is_ndarray(&Robj::from_sexp(x)).then(|| value.len() * value.dtype().size()))
        });
        // Without its class it is a plain vector, and is saved as one.
        let Some(size) = size else { return std::ptr::null_mut() };
        let bytes = Rf_protect(Rf_allocVector(SEXPTYPE::RAWSXP, size as isize));
        let state = callback(false, || {
            let value = settled(x)?.value()?;
            value.write_to_host(value.dtype(), RAW(bytes) as usize)?;
            let State { version, dtype, context } = State::of(&value);
            let fields = [version.into(), dtype.into(), context.into(), Robj::from_sexp(bytes)];
            Ok(raw(&List::from_values(fields).into()))
        });
        Rf_unprotect(1);
        state
    }
}

pub unsafe extern "C" fn restore(_class: SEXP, state: SEXP) -> SEXP {
    // SAFETY: R protects the state, and nothing allocates once the result is unprotected.
    unsafe { callback(false, || read(&Robj::from_sexp(state)).map(|x| raw(&x))) }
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
    let values = |dims: &[usize], dtype| import::memory_of(bytes, dims, dtype);
    new_ndarray(Handle::new(State { version, dtype, context }.array(bytes.len(), values)?))
}
