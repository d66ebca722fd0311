//! `.safetensors` files: the length of a JSON header, the header, and row-major values.
//!
//! We write the header's keys in the order of the R list. The values are instead stored from the
//! widest type to the narrowest, since the format allows no gaps and only that order keeps them
//! aligned.

use std::cmp::Reverse;
use std::io::{Read, Write};

use indexmap::IndexMap;
use mxnd_ops::check::quote;
use mxnd_runtime::Array;
use mxnd_tensor::{DType, Dims, Kind, Order, Result};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde::de::IgnoredAny;

use crate::dimnames::{self, Dimnames};
use crate::element::unsupported;
use crate::files::{
    Contents, IntegerNa, Place, count, damaged, drain, failed, fill, turned, unfit, unsaved,
};
use crate::source::Source;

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

/// The value of each byte, for the 8-bit floats. float32 holds them all exactly.
fn float8_values(dtype: Dtype) -> Option<[f32; 256]> {
    let decode: fn(u8) -> f32 = match dtype {
        Dtype::F8_E4M3 => |bits| microfloat::f8e4m3fn::from_bits(bits).to_f32(),
        Dtype::F8_E4M3FNUZ => |bits| microfloat::f8e4m3fnuz::from_bits(bits).to_f32(),
        Dtype::F8_E5M2 => |bits| microfloat::f8e5m2::from_bits(bits).to_f32(),
        Dtype::F8_E5M2FNUZ => |bits| microfloat::f8e5m2fnuz::from_bits(bits).to_f32(),
        Dtype::F8_E8M0 => |bits| microfloat::f8e8m0fnu::from_bits(bits).to_f32(),
        _ => return None,
    };
    Some(std::array::from_fn(|bits| decode(bits as u8)))
}

/// Returns a tensor's dims, with the fastest-varying axis first, and the dtype to load it as. The
/// error says why we cannot hold it.
fn plan(info: &TensorInfo) -> Result<(Dims, DType)> {
    let what = if info.dtype == Dtype::C64 { "complex numbers" } else { "floats below 8 bits" };
    let known = DTYPES.iter().find(|(theirs, _)| *theirs == info.dtype).map(|&(_, ours)| ours);
    let dtype = known
        .or_else(|| float8_values(info.dtype).map(|_| DType::F32))
        .ok_or_else(|| unsupported(&format!("{what} ({:?})", info.dtype)))?;
    let dims: Dims = info.shape.iter().rev().copied().collect();
    count(&dims).map(|_| (dims, dtype)).ok_or_else(|| unfit(&info.shape))
}

fn widened(source: &mut Source, dims: &[usize], table: &[f32; 256]) -> Result<Array> {
    Array::filled(dims, DType::F32, |values: &mut [f32]| {
        let mut buffer = [0; 1 << 14];
        for values in values.chunks_mut(buffer.len()) {
            let bytes = &mut buffer[..values.len()];
            fill(source, bytes, DType::U8)?;
            values.iter_mut().zip(bytes).for_each(|(value, bits)| *value = table[*bits as usize]);
        }
        Ok(())
    })
}

/// The header, and its keys in the order in which they are written.
fn header(source: &mut Source) -> Result<(Metadata, IndexMap<String, IgnoredAny>)> {
    let (len, mut word) = (source.most(), [0; 8]);
    source.read_exact(&mut word).map_err(failed)?;
    let size = u64::from_le_bytes(word);
    if size > MOST_HEADER.min(len.saturating_sub(8)) {
        return Err(damaged(format!(
            "Its header of {size} bytes is too large: it has {}, and the limit is {MOST_HEADER}",
            source.stored
        )));
    }
    let text = source.up_to(size)?;
    let refuse = |error| damaged(format!("Its header is damaged: {error}"));
    let header: Metadata = serde_json::from_slice(&text).map_err(refuse)?;
    let (has, needs) = (len - 8 - size, header.data_len() as u64);
    if needs > has || (needs < has && !source.is_packed()) {
        let bound = if source.is_packed() { "at most " } else { "" };
        return Err(damaged(format!(
            "It is truncated or padded: it has {bound}{has} bytes of values, and its header says {needs}"
        )));
    }
    Ok((header, serde_json::from_slice(&text).map_err(refuse)?))
}

pub fn read(mut source: Source, place: &Place) -> Result<Contents> {
    let (header, keys) = header(&mut source)?;
    let (start, mut contents, mut found) = (source.position(), Contents::default(), Vec::new());
    for name in header.offset_keys() {
        if name.contains('\0') {
            return Err(damaged(format!("The name {} has a NUL byte", quote(&name))));
        }
        let info = header.info(&name).expect("a key");
        let (dims, dtype) = match plan(info) {
            Ok(plan) => plan,
            Err(reason) => {
                contents.skip(&name, &reason);
                continue;
            }
        };
        let position = start + info.data_offsets.0 as u64;
        source.go_to(position)?;
        let values = match float8_values(info.dtype) {
            Some(table) => widened(&mut source, &dims, &table)?,
            None => match place.mapped(position, &dims, dtype)? {
                Some(values) => values,
                None => Array::filled(&dims, dtype, |bytes| fill(&mut source, bytes, dtype))?,
            },
        };
        found.push((name, place.put(turned(&values, Order::Row)?)?));
    }
    source.go_to(start + header.data_len() as u64)?;
    source.finish()?;
    found.sort_by_cached_key(|(name, _)| keys.get_index_of(name));
    if let Some(text) = header.metadata().as_ref().and_then(|all| all.get(dimnames::KEY)) {
        match dimnames::from_text(text, found.iter().map(|(name, own)| (&name[..], own.dims()))) {
            Ok(all) => contents.dimnames = all,
            Err(reason) => contents.skipped.push(format!("The dimnames are skipped. {reason}")),
        }
    }
    (contents.names, contents.arrays) =
        found.into_iter().map(|(name, array)| (name.into_bytes(), Some(array))).unzip();
    Ok(contents)
}

pub fn write(
    sink: &mut impl Write,
    arrays: &[Array],
    names: &[String],
    labels: &[Dimnames],
) -> Result<()> {
    if names.iter().any(|name| name == "__metadata__") {
        return Err(unsaved(
            Kind::Argument,
            "has the name \"__metadata__\", which safetensors keeps for itself.",
        ));
    }
    let mut order: Vec<_> = (0..arrays.len()).collect();
    order.sort_by_key(|&k| Reverse(arrays[k].dtype().size()));
    let (mut starts, mut end) = (vec![0; arrays.len()], 0);
    let size = |k: usize| arrays[k].len() * arrays[k].dtype().size();
    for &k in &order {
        starts[k] = end;
        end += size(k);
    }
    let entry = |(k, array): (usize, &Array)| {
        let dtype = DTYPES.iter().find(|(_, ours)| *ours == array.dtype()).expect("every dtype").0;
        let data_offsets = (starts[k], starts[k] + size(k));
        (&names[k], TensorInfo { dtype, shape: array.dims().into(), data_offsets })
    };
    let header: IndexMap<_, _> = arrays.iter().enumerate().map(entry).collect();
    let mut text = serde_json::to_vec(&header).expect("a header is JSON");
    if let Some(labels) = dimnames::to_text(names, labels) {
        let metadata = serde_json::json!({ dimnames::KEY: labels });
        text.splice(1..1, format!("\"__metadata__\":{metadata},").into_bytes());
    }
    text.resize(text.len().next_multiple_of(8), b' ');
    if text.len() as u64 > MOST_HEADER {
        let problem = format!(
            "has names and dimnames of over {MOST_HEADER} bytes, the limit of safetensors. Drop the dimnames, or use `saveRDS()`."
        );
        return Err(unsaved(Kind::Argument, problem));
    }
    sink.write_all(&[&(text.len() as u64).to_le_bytes(), &text[..]].concat()).map_err(failed)?;
    order.into_iter().try_for_each(|k| drain(&arrays[k], k, Order::Row, IntegerNa::Refused, sink))
}
