//! `.safetensors` files: the length of a JSON header, the header, and row-major values.

use std::cmp::Reverse;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom, Write};

use mxnd_array::Array;
use mxnd_ops::check::quote;
use mxnd_tensor::{DType, Dims, Error, Kind, Order, Result};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::element::unsupported;
use crate::files::{Contents, Place, count, damaged, drain, failed, fill, turned, unfit, unsaved};

/// The format's own limit.
const MOST_HEADER: u64 = 100_000_000;

const DTYPES: [(Dtype, DType); 13] = {
    use DType::*;
    [
        (Dtype::BOOL, Bool),
        (Dtype::BF16, BF16),
        (Dtype::F16, F16),
        (Dtype::F32, F32),
        (Dtype::F64, F64),
        (Dtype::I8, I8),
        (Dtype::I16, I16),
        (Dtype::I32, I32),
        (Dtype::I64, I64),
        (Dtype::U8, U8),
        (Dtype::U16, U16),
        (Dtype::U32, U32),
        (Dtype::U64, U64),
    ]
};

fn dtype(info: &TensorInfo) -> Result<DType> {
    let what = if info.dtype == Dtype::C64 { "complex numbers" } else { "floats below 16 bits" };
    let known = DTYPES.iter().find(|(theirs, _)| *theirs == info.dtype);
    known.map(|&(_, ours)| ours).ok_or_else(|| unsupported(&format!("{what} ({:?})", info.dtype)))
}

pub fn read(file: File, len: u64, place: &Place) -> Result<Contents> {
    let (mut file, mut word) = (BufReader::new(file), [0; 8]);
    file.read_exact(&mut word).map_err(failed)?;
    let size = u64::from_le_bytes(word);
    if size > MOST_HEADER.min(len.saturating_sub(8)) {
        return Err(damaged(format!(
            "Its header of {size} bytes is too large: it has {len}, and the limit is {MOST_HEADER}"
        )));
    }
    let header: Metadata = serde_json::from_reader(file.by_ref().take(size))
        .map_err(|error| damaged(format!("Its header is damaged: {error}")))?;
    if header.data_len() as u64 != len - 8 - size {
        let (has, needs) = (len - 8 - size, header.data_len());
        return Err(damaged(format!(
            "It is truncated or padded: it has {has} bytes of values, and its header says {needs}"
        )));
    }
    let names = header.offset_keys();
    let array = |name: &String| {
        let info = header.info(name).expect("a key");
        let (dims, dtype) = (info.shape.iter().rev().copied().collect::<Dims>(), dtype(info)?);
        count(&dims).ok_or_else(|| unfit(&info.shape))?;
        if name.contains('\0') {
            return Err(damaged(format!("The name {} has a NUL byte", quote(name))));
        }
        let position = 8 + size + info.data_offsets.0 as u64;
        let read = || {
            file.seek(SeekFrom::Start(position)).map_err(failed)?;
            Array::filled(&dims, dtype, |bytes| fill(&mut file, bytes, dtype))
        };
        let values = place.mapped(position, &dims, dtype)?.map_or_else(read, Ok)?;
        place.put(turned(&values, Order::Row)?).map(Some)
    };
    let arrays = names.iter().map(array).collect::<Result<_>>()?;
    Ok(Contents { arrays, names: names.into_iter().map(String::into_bytes).collect() })
}

pub fn write(sink: &mut impl Write, arrays: &[Array], names: &[String]) -> Result<()> {
    if names.iter().any(|name| name == "__metadata__") {
        return Err(unsaved(
            Kind::Argument,
            "has the name \"__metadata__\", which safetensors keeps for itself.",
        ));
    }
    // The format allows no gaps, so only this order leaves every array aligned.
    let mut order: Vec<_> = (0..arrays.len()).collect();
    order.sort_by_key(|&k| Reverse(arrays[k].dtype().size()));
    let mut end = 0;
    let entry = |&k: &usize| {
        let (array, start) = (&arrays[k], end);
        end += array.len() * array.dtype().size();
        let dtype = DTYPES.iter().find(|(_, ours)| *ours == array.dtype()).expect("every dtype").0;
        (
            names[k].clone(),
            TensorInfo { dtype, shape: array.dims().into(), data_offsets: (start, end) },
        )
    };
    let refused = |error| Error::new(Kind::Format, format!("{error}."));
    let header = Metadata::new(None, order.iter().map(entry).collect()).map_err(refused)?;
    let mut text = serde_json::to_vec(&header).expect("a header is JSON");
    text.resize(text.len().next_multiple_of(8), b' ');
    sink.write_all(&[&(text.len() as u64).to_le_bytes(), &text[..]].concat()).map_err(failed)?;
    order.into_iter().try_for_each(|k| drain(&arrays[k], k, Order::Row, sink))
}
