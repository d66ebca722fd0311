//! Writing version 2, which every MXNet since 0.12 reads.

use std::io::Write;

use mxnd_runtime::Array;
use mxnd_tensor::{Order, Result};

use super::{DTYPES, FILE_MAGIC, V2};
use crate::files::{IntegerNa, drain, failed};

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

pub fn write(sink: &mut impl Write, arrays: &[Array], names: &[Vec<u8>]) -> Result<()> {
    let word = |count: usize| (count as u64).to_le_bytes();
    sink.write_all([FILE_MAGIC.to_le_bytes(), word(0), word(arrays.len())].as_flattened())
        .map_err(failed)?;
    for (k, array) in arrays.iter().enumerate() {
        sink.write_all(&header(array)).map_err(failed)?;
        drain(array, k, Order::Column, IntegerNa::Written, sink)?;
    }
    sink.write_all(&word(names.len())).map_err(failed)?;
    names
        .iter()
        .try_for_each(|name| sink.write_all(&[&word(name.len()), &name[..]].concat()))
        .map_err(failed)
}
