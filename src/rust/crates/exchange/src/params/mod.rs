//! MXNet's `.params` format: little-endian, with no padding or checksum.
//!
//! ```text
//! file   = u64 0x112, u64 0, u64 n, array * n, u64 (0 or n), (u64 length, name) * that
//! array  = u32 magic, [i32 storage, [shape of the stored values]], shape, i32 device, i32 id,
//!          i32 dtype, (i32 dtype, shape) * indices, values, indices
//! shape  = i32 rank, i64 * rank
//! ```
//!
//! A shape lists R's dims in reverse, so MXNet's row-major values are already in R's order. Version
//! 1 has no storage field. Version 0 has no magic either, and its shape is all u32.

mod read;
mod sparse;
mod write;

use mxnd_tensor::DType;

pub use self::read::read;
pub use self::write::write;

pub const FILE_MAGIC: u64 = 0x112;
const V1: u32 = 0xF993_FAC8;
const V2: u32 = 0xF993_FAC9;
/// As version 2, but a rank of 0 is a scalar and not an absent array.
const V3: u32 = 0xF993_FACA;

/// The dtypes, indexed by MXNet's number for each.
const DTYPES: [DType; 13] = {
    use DType::*;
    [F32, F64, F16, U8, I32, I8, I64, Bool, I16, U16, U32, U64, BF16]
};
