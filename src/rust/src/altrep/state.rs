//! What `saveRDS` and parallel workers store for an NDArray, besides its attributes.
//!
//! Version 1 is an unnamed list: `1L`, the dtype's name, the context (`-2L` automatic, `-1L` the
//! CPU, or the number of a GPU), and the values as little-endian bytes in column-major order.
//! Every later release must keep reading it.

use extendr_api::prelude::*;
use extendr_ffi::{RAW, Rf_allocVector, Rf_protect, Rf_unprotect};
use mxnd_array::{Device, Handle, Placement};
use mxnd_tensor::{DType, Error, Kind, Result};

use super::{is_ndarray, new_ndarray, settled};
use crate::call::callback;
use crate::import;
use crate::sexp::{SEXP, SEXPTYPE, raw, text, type_of};

const VERSION: i32 = 1;
const AUTO: i32 = -2;
const CPU: i32 = -1;

const _: () = assert!(cfg!(target_endian = "little"));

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
            let context = match value.placement() {
                Placement::Auto => AUTO,
                Placement::Pinned(Device::Cpu) => CPU,
                Placement::Pinned(Device::Gpu(id)) => id as i32,
            };
            let fields = [
                VERSION.into(),
                value.dtype().name().into(),
                context.into(),
                Robj::from_sexp(bytes),
            ];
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
    let damaged = || Error::new(Kind::Format, "A saved NDArray is damaged.");
    let fields: Vec<Robj> = state.as_list().ok_or_else(damaged)?.values().take(5).collect();
    match fields.first().and_then(Robj::as_integer) {
        Some(VERSION) => {}
        Some(version) if version > VERSION => {
            let message = format!(
                "This NDArray was saved in format {version}, by a newer mxnd. Upgrade to read it."
            );
            return Err(Error::new(Kind::Format, message));
        }
        _ => return Err(damaged()),
    }
    let [_, dtype, context, bytes] = &fields[..] else { return Err(damaged()) };
    let dtype = text(dtype).as_deref().and_then(DType::from_name).ok_or_else(damaged)?;
    let placement = match context.as_integer().ok_or_else(damaged)? {
        CPU => Placement::Pinned(Device::Cpu),
        id @ 0.. if Device::Gpu(id as u32).check().is_ok() => {
            Placement::Pinned(Device::Gpu(id as u32))
        }
        // That includes a GPU that this process does not have.
        AUTO.. => Placement::Auto,
        _ => return Err(damaged()),
    };
    if type_of(bytes) != SEXPTYPE::RAWSXP || !bytes.len().is_multiple_of(dtype.size()) {
        return Err(damaged());
    }
    let value = import::memory_of(bytes, &[bytes.len() / dtype.size()], dtype)?;
    new_ndarray(Handle::new(value.placed(placement)?))
}
