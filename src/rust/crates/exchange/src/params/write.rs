//! Writing version 2, which every MXNet since 0.12 reads.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use mxnd_array::Array;
use mxnd_tensor::{DType, Error, Kind, Result, interrupt};

use super::{DTYPES, FILE_MAGIC, V2};
use crate::failed;

/// Between two looks for an interrupt.
const CHUNK: usize = 1 << 26;

fn header(array: &Array) -> Vec<u8> {
    let dtype = DTYPES.iter().position(|&dtype| dtype == array.dtype()).expect("every dtype");
    let (dense, cpu) = (0, 1);
    let words = |words: [u32; 3]| words.into_iter().flat_map(u32::to_le_bytes);
    let extents = array.dims().iter().rev().flat_map(|&extent| (extent as u64).to_le_bytes());
    words([V2, dense, array.dims().len() as u32])
        .chain(extents)
        .chain(words([cpu, 0, dtype as u32]))
        .collect()
}

/// Writes arrays of rank 1 or more, with a name for each or none.
pub fn write(path: &Path, arrays: &[Array], names: &[Vec<u8>]) -> Result<()> {
    let mut file = BufWriter::new(File::create(path).map_err(failed)?);
    let mut put = |bytes: &[u8]| file.write_all(bytes).map_err(failed);
    put([FILE_MAGIC, 0, arrays.len() as u64].map(u64::to_le_bytes).as_flattened())?;
    for (k, array) in arrays.iter().enumerate() {
        put(&header(array))?;
        array.read(array.dtype(), |bytes: &[u8]| {
            if array.dtype() == DType::Bool && bytes.iter().any(|&byte| byte > 1) {
                let problem = format!(
                    "has NA in array {}, which MXNet's bool cannot hold. Cast it to float32.",
                    k + 1
                );
                return Err(Error::about(Kind::DType, "ndarray", problem));
            }
            bytes.chunks(CHUNK).try_for_each(|chunk| interrupt::check().and_then(|()| put(chunk)))
        })?;
    }
    put(&(names.len() as u64).to_le_bytes())?;
    for name in names {
        put(&(name.len() as u64).to_le_bytes())?;
        put(name)?;
    }
    file.flush().and_then(|()| file.get_ref().sync_all()).map_err(failed)
}
