//! The array packer.

use std::cell::RefCell;

use extendr_api::prelude::*;
use mxnd_ops::Packer;
use mxnd_tensor::{Error, Kind, Result};

use crate::call::guard;
use crate::sexp::Local;
use crate::{export, import};

type Shared = ExternalPtr<RefCell<Packer>>;

/// Runs `work` on the packer. It is taken out of its cell meanwhile, since a garbage collection
/// during `work` may run R code.
fn with<T>(packer: &Robj, work: impl FnOnce(&mut Packer) -> Result<T>) -> Result<T> {
    let lost = || {
        Error::new(
            Kind::Format,
            "A packer does not survive being saved or sent to a worker. Save `$get.nd()` instead.",
        )
    };
    let shared = <&Shared>::try_from(packer).map_err(|_| lost())?;
    let cell = shared.try_addr().map_err(|_| lost())?;
    let mut packer = cell.take();
    let result = work(&mut packer);
    cell.replace(packer);
    result
}

#[extendr]
fn ffi_packer() -> Robj {
    Shared::new(RefCell::default()).into()
}

/// Loops push in every round, so this is one of the entry points of [`crate::usual`].
pub fn push(packer: &Robj, x: &Robj) -> Result<Option<Local>> {
    let batch = import::array(x, "x")?;
    with(packer, |packer| packer.push(&batch))?;
    Ok(Some(Local::of(packer)))
}

#[extendr]
fn ffi_packer_get(packer: Robj) -> Robj {
    guard(|| export::ndarray(with(&packer, Packer::get)?))
}

extendr_module! {
    mod packer;
    fn ffi_packer;
    fn ffi_packer_get;
}
