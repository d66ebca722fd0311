//! What `saveRDS` and parallel workers store for an array, besides its attributes.
//!
//! Version 1 is an unnamed list: `1L`, the dtype's name, the context (`-2L` automatic, `-1L` the
//! CPU, or the number of a GPU), and the values as little-endian bytes in column-major order.
//! Every later release must keep reading it.

use mxnd_runtime::{Array, Device, Placement};
use mxnd_tensor::{DType, Error, Kind, Result};

const VERSION: i32 = 1;
const AUTO: i32 = -2;
const CPU: i32 = -1;

const _: () = assert!(cfg!(target_endian = "little"));

/// The fields before the values.
pub struct State {
    pub version: i32,
    pub dtype: String,
    pub context: i32,
}

pub fn damaged() -> Error {
    Error::new(Kind::Format, "A saved NDArray is damaged.")
}

/// Checks the version of a saved array. Call this before reading the other fields, since another
/// version may have different ones.
pub fn check_version(version: i32) -> Result<()> {
    let newer = "by a newer mxnd. Upgrade to read it";
    match version {
        VERSION => Ok(()),
        ..VERSION => Err(damaged()),
        _ => Err(Error::new(
            Kind::Format,
            format!("This NDArray was saved in format {version}, {newer}."),
        )),
    }
}

impl State {
    pub fn of(array: &Array) -> State {
        let context = match array.placement() {
            Placement::Auto => AUTO,
            Placement::Pinned(Device::Cpu) => CPU,
            Placement::Pinned(Device::Gpu(id)) => id as i32,
        };
        State { version: VERSION, dtype: array.dtype().name().into(), context }
    }

    /// Restores a saved array, as a vector, from this state and `bytes` bytes of values. `values`
    /// is called with the dims and dtype, and must return those bytes as such an array.
    pub fn array(
        &self,
        bytes: usize,
        values: impl FnOnce(&[usize], DType) -> Result<Array>,
    ) -> Result<Array> {
        check_version(self.version)?;
        let dtype =
            DType::from_name(&self.dtype).filter(|dtype| bytes.is_multiple_of(dtype.size()));
        let dtype = dtype.ok_or_else(damaged)?;
        let placement = match self.context {
            CPU => Placement::Pinned(Device::Cpu),
            id @ 0.. if Device::Gpu(id as u32).check().is_ok() => {
                Placement::Pinned(Device::Gpu(id as u32))
            }
            // An array from a GPU that this process does not have also becomes automatic.
            AUTO.. => Placement::Auto,
            _ => return Err(damaged()),
        };
        values(&[bytes / dtype.size()], dtype)?.placed(placement)
    }
}
