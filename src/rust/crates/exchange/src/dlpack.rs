//! DLPack's `DLTensor`, which unlike the array interface can describe bfloat16.

use mxnd_runtime::Array;
use mxnd_tensor::{DType, Error, Kind, MAX_RANK, Result};

use crate::element::unsupported;
use crate::strided::{Lender, Strided};

#[repr(C)]
struct Tensor {
    data: usize,
    device_type: i32,
    device_id: i32,
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// In elements; null for row-major.
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensorVersioned`. Only the fields up to `deleter` are the same in every major version.
#[repr(C)]
struct Versioned {
    major: u32,
    minor: u32,
    manager: usize,
    deleter: usize,
    flags: u64,
    tensor: Tensor,
}

const MAJOR_VERSION: u32 = 1;
const READ_ONLY: u64 = 1;

/// The array in a Python capsule that has this `name` and points to `address`.
///
/// # Safety
/// The capsule must be live and not yet consumed. If it was requested on a stream, that must be
/// CUDA's legacy default stream.
pub unsafe fn array(name: &str, address: usize, lender: &Lender) -> Result<Array> {
    let versioned = address as *const Versioned;
    // SAFETY: the name says which struct this is, and the unversioned one starts with its tensor.
    unsafe {
        if name == "dltensor" {
            return (*(address as *const Tensor)).array(false, lender);
        }
        let (major, minor) = ((*versioned).major, (*versioned).minor);
        if major != MAJOR_VERSION {
            let problem =
                format!("uses DLPack {major}.{minor}, but mxnd reads version {MAJOR_VERSION}.");
            return Err(Error::about(Kind::Format, "x", problem));
        }
        (*versioned).tensor.array((*versioned).flags & READ_ONLY != 0, lender)
    }
}

impl Tensor {
    fn dtype(&self) -> Result<DType> {
        let family = match self.code {
            0 => "int",
            1 => "uint",
            2 => "float",
            4 => "bfloat",
            5 => return Err(unsupported("complex numbers")),
            6 if (self.bits, self.lanes) == (8, 1) => return Ok(DType::Bool),
            6 => "bool",
            _ => "special float",
        };
        let name = format!("{family}{}", self.bits);
        DType::from_name(&name).filter(|_| self.lanes == 1).ok_or_else(|| unsupported(&name))
    }

    /// # Safety
    /// This must be a live tensor. If it was requested on a stream, that must be CUDA's legacy
    /// default stream.
    unsafe fn array(&self, read_only: bool, lender: &Lender) -> Result<Array> {
        // The host, and CUDA's device, pinned and managed memory.
        if ![1, 2, 3, 13].contains(&self.device_type) {
            let problem = format!(
                "is on a device of DLPack's type {}, and not on the CPU or an NVIDIA GPU.",
                self.device_type
            );
            return Err(Error::about(Kind::Device, "x", problem));
        }
        let (dtype, rank) = (self.dtype()?, self.rank as usize);
        if rank > MAX_RANK {
            return Err(Error::about(
                Kind::Shape,
                "x",
                format!("can have at most {MAX_RANK} dims, not {rank}."),
            ));
        }
        // SAFETY: each list that is there has an entry for each dimension.
        let list = |start: *const i64| (0..rank).map(move |axis| unsafe { *start.add(axis) });
        Strided {
            address: self.data as u64 + self.byte_offset,
            element: dtype.into(),
            dims: list(self.shape).map(|extent| extent as usize).collect(),
            strides: (!self.strides.is_null())
                .then(|| list(self.strides).map(|stride| stride * dtype.size() as i64).collect()),
            read_only,
            stream: Some(1),
        }
        .array(lender)
    }
}
