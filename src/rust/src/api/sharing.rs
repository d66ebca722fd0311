//! Memory shared with other libraries: the array interface, DLPack and Arrow.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use extendr_api::prelude::*;
use mxnd_exchange::{Lender, arrow, columns, dlpack, interface};
use mxnd_runtime::Device;
use mxnd_tensor::{Error, Kind, Result};

use crate::call::guard;
use crate::options::PLACEMENT;
use crate::sexp::{SEXPTYPE, address_in, describe, type_of};
use crate::{altrep, export, import};

/// The array interface of `x`, as JSON, and an object that keeps its memory alive. That is NULL if
/// `x` is an NDArray, which keeps the memory alive itself.
#[extendr]
fn ffi_interface(x: Robj) -> Robj {
    guard(|| {
        let array = import::source(&x, "x")?;
        let interface::Description { json, exports } =
            interface::describe(&array, array.make_resident()?)?;
        let owner = if altrep::is_ndarray(&x) {
            altrep::keep(&x, exports);
            Robj::from(())
        } else {
            ExternalPtr::new(exports).into()
        };
        Ok(list!(json = json, owner = owner))
    })
}

/// Like `ffi_interface`, for a library that may write whatever the interface says. Unless `gpu_too`
/// is set, the memory is on the host.
#[extendr]
fn ffi_lend(x: Robj, gpu_too: bool) -> Robj {
    guard(|| {
        let device = if gpu_too { import::source(&x, "x")?.make_resident()? } else { Device::Cpu };
        let lending = altrep::lend(&x, device)?;
        let (json, on_gpu) =
            (interface::of_export(&lending.export)?, lending.export.device != Device::Cpu);
        Ok(list!(json = json, owner = ExternalPtr::new(lending), on_gpu = on_gpu))
    })
}

fn live(owner: &Robj) -> Result<Lender> {
    if type_of(owner) == SEXPTYPE::EXTPTRSXP {
        address_in(owner, "owner")?;
    }
    let owner = (!owner.is_null()).then(|| Rc::new(owner.clone()) as Rc<dyn Any>);
    // SAFETY: the user vouches for that; the help page says so.
    Ok(unsafe { Lender::live(owner) })
}

#[extendr]
fn ffi_from_interface(json: &[u8], owner: Robj, buffer: Robj) -> Robj {
    guard(|| {
        let lender = match buffer.as_raw_slice() {
            None if buffer.is_null() => live(&owner)?,
            None => {
                let problem = format!("must be a raw vector, not {}.", describe(&buffer));
                return Err(Error::about(Kind::Argument, "buffer", problem));
            }
            Some(bytes) => {
                let (start, mut held) = (bytes.as_ptr() as usize, Vec::new());
                import::owners(buffer.clone(), &mut held);
                // SAFETY: the vector stays allocated while we hold it.
                unsafe {
                    Lender::fixed(Rc::new(held), Some(start..start + bytes.len()), PLACEMENT.get())
                }
            }
        };
        export::ndarray(interface::read(json, &lender)?)
    })
}

/// `capsule` has the name of the capsule in `owner`, a space, and its address in decimal.
#[extendr]
fn ffi_from_dlpack(capsule: &str, owner: Robj) -> Robj {
    guard(|| {
        let (name, address) = capsule.split_once(' ').expect("a name and an address");
        let address = address.parse().expect("an address");
        // SAFETY: an unused capsule keeps its tensor alive.
        export::ndarray(unsafe { dlpack::array(name, address, &live(&owner)?) }?)
    })
}

type Slot = ExternalPtr<RefCell<arrow::Column>>;

/// Structures for Arrow to fill, and their addresses in decimal.
#[extendr]
fn ffi_arrow_slot() -> Robj {
    let slot = Slot::new(RefCell::default());
    // SAFETY: this only takes addresses, within the slot's box.
    let (data, schema) =
        unsafe { (&raw mut (*slot.as_ptr()).data, &raw mut (*slot.as_ptr()).schema) };
    list!(slot = slot, data = (data as usize).to_string(), schema = (schema as usize).to_string())
        .into()
}

#[extendr]
fn ffi_from_arrow(slot: Robj) -> Robj {
    guard(|| {
        // Arrow's structures may be moved.
        let column = Slot::try_from(slot).expect("a slot").take();
        // SAFETY: only Arrow has written to them.
        let array = unsafe { column.array(PLACEMENT.get()) }?;
        if array.dims().len() > 1 { export::ndarray(array) } else { export::vector(array) }
    })
}

/// Fills a new slot with the rows of the matrix `x`, for Arrow to take.
#[extendr]
fn ffi_rows_to_arrow(x: Robj, slot: Robj) -> Robj {
    guard(|| {
        let column = arrow::Column::of_rows(&import::array(&x, "x")?)?;
        Slot::try_from(slot).expect("a slot").replace(column);
        Ok(())
    })
}

#[extendr]
fn ffi_columns(columns: List) -> Robj {
    guard(|| {
        let columns =
            columns.values().map(|x| import::array(&x, "x")).collect::<Result<Vec<_>>>()?;
        export::ndarray(columns::matrix(&columns)?)
    })
}

extendr_module! {
    mod sharing;
    fn ffi_interface;
    fn ffi_lend;
    fn ffi_from_interface;
    fn ffi_from_dlpack;
    fn ffi_arrow_slot;
    fn ffi_from_arrow;
    fn ffi_rows_to_arrow;
    fn ffi_columns;
}
