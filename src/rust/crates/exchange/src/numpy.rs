//! NumPy's `.npy` and `.npz` files.

use std::io::{Read, Seek, Write};

use mxnd_ops::check::quote;
use mxnd_runtime::Array;
use mxnd_tensor::{DType, Dims, Error, Kind, Order, Result};
use npyz::NpyHeader;
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::element::{Element, typestr, unsupported};
use crate::files::{
    Contents, IntegerNa, Place, count, damaged, drain, failed, fill, turned, unfit, unsaved,
};
use crate::source::{MOST_INFLATION, Source, skip};

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// The longest header accepted, in bytes. NumPy's own limit is 10,000.
const MOST_HEADER: usize = 1 << 16;

/// Reads the header, and returns it with its length in bytes. Input that would cost the parser much
/// time or memory is refused before parsing.
fn header(source: &mut impl Read) -> Result<(NpyHeader, u64)> {
    let mut bytes = vec![0; MAGIC.len() + 6];
    source.read_exact(&mut bytes).map_err(failed)?;
    let (start, size) = match *bytes.strip_prefix(MAGIC).unwrap_or_default() {
        [1, _, a, b, ..] => (MAGIC.len() + 4, u32::from_le_bytes([a, b, 0, 0])),
        [_, _, a, b, c, d] => (MAGIC.len() + 6, u32::from_le_bytes([a, b, c, d])),
        _ => return Err(damaged("It does not start with the magic string of NumPy's files")),
    };
    if !(2..=MOST_HEADER).contains(&(size as usize)) {
        return Err(damaged(format!(
            "It has a header of {size} bytes, where the limit is {MOST_HEADER}"
        )));
    }
    bytes.resize(start + size as usize, 0);
    source.read_exact(&mut bytes[MAGIC.len() + 6..]).map_err(failed)?;
    let text = &mut bytes[start..];
    if text.windows(2).any(|pair| pair == b"[(") {
        return Err(unsupported("structured records"));
    }
    if text.iter().filter(|byte| b"{[(".contains(byte)).count() > 4 {
        return Err(damaged("Its header is not that of a plain array"));
    }
    // Python 2 wrote extents such as `3L`.
    text.iter_mut().filter(|byte| **byte == b'L').for_each(|byte| *byte = b' ');
    let header = NpyHeader::from_reader(&bytes[..]).map_err(|error| {
        damaged(format!(
            "Its header is damaged: {}",
            quote(error.to_string().lines().next().unwrap_or_default())
        ))
    })?;
    Ok((header, bytes.len() as u64))
}

/// What a header says of its array.
struct Plan {
    element: Element,
    /// The dims, with the fastest-varying axis first.
    dims: Dims,
    order: Order,
    /// The offset at which the values start, and their size in bytes.
    start: u64,
    size: usize,
}

/// Reads a header. The outer error means that it cannot be read. The inner error means that it is
/// valid, but describes an array that we cannot hold.
fn plan(source: &mut impl Read) -> Result<Result<Plan>> {
    match header(source) {
        Ok((header, start)) => Ok(interpret(&header, start)),
        Err(error) if error.kind == Kind::DType => Ok(Err(error)),
        Err(error) => Err(error),
    }
}

fn interpret(header: &NpyHeader, start: u64) -> Result<Plan> {
    let element = match header.dtype() {
        npyz::DType::Plain(typestr) => Element::parse(&typestr.to_string())?,
        _ => return Err(unsupported("structured records")),
    };
    let order = if header.order() == npyz::Order::Fortran { Order::Column } else { Order::Row };
    let shape = header.shape();
    let dims: Dims = order.axes(shape.len()).iter().map(|&axis| shape[axis] as usize).collect();
    let size = count(&dims).ok_or_else(|| unfit(shape))? * element.size;
    Ok(Plan { element, dims, order, start, size })
}

/// Reads the values that `plan` describes, from a source of at most `len` bytes. `place` is given
/// only if the source is a whole file, in which case the values may be mapped instead of read.
fn array(source: &mut impl Read, plan: Plan, len: u64, place: Option<&Place>) -> Result<Array> {
    let Plan { element, dims, order, start, size } = plan;
    if start + size as u64 > len {
        return Err(damaged(format!(
            "It ends early, after {len} of {} bytes",
            start + size as u64
        )));
    }
    if let Some(place) = place.filter(|_| !element.big_endian && !element.is_long_double())
        && let Some(values) = place.mapped(start, &dims, element.dtype)?
    {
        return turned(&values, order);
    }
    let read = |bytes: &mut [u8]| {
        fill(source, bytes, element.dtype)?;
        if element.big_endian {
            bytes.chunks_mut(element.size).for_each(<[u8]>::reverse);
        }
        Ok(())
    };
    let values = match element.is_long_double() {
        true => element.decode(&Array::filled(&[size], DType::U8, read)?, &dims)?,
        false => Array::filled(&dims, element.dtype, read)?,
    };
    turned(&values, order)
}

pub fn read_npy(mut source: Source, place: &Place) -> Result<Contents> {
    let (plan, len) = (plan(&mut source)??, source.most());
    let values = array(&mut source, plan, len, Some(place))?;
    source.finish()?;
    Ok(Contents { arrays: vec![Some(place.put(values)?)], ..Contents::default() })
}

fn zip_failed(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => failed(error),
        error => damaged(format!("It is truncated, or no zip archive that NumPy writes ({error})")),
    }
}

enum Member {
    Array(Array),
    /// An array that we cannot hold, and why.
    Unfit(Error),
    /// Some other file, such as a note on the arrays.
    Foreign,
}

/// Reads one member of a zip archive, of at most `len` bytes. An array is read to its end, because
/// that is where its checksum is verified.
fn member(source: &mut impl Read, name: &str, len: u64) -> Result<Member> {
    if name.contains('\0') {
        return Err(damaged("Its name has a NUL byte"));
    }
    let mut start = Vec::new();
    source.take(MAGIC.len() as u64).read_to_end(&mut start).map_err(failed)?;
    if start != MAGIC && !name.ends_with(".npy") {
        return Ok(Member::Foreign);
    }
    let source = &mut start.chain(source);
    match plan(source)? {
        Ok(plan) => {
            let values = array(source, plan, len, None)?;
            match skip(source, 1)? {
                0 => Ok(Member::Array(values)),
                _ => Err(damaged("It has more data than its shape holds")),
            }
        }
        // A damaged header can look like an unsupported type, so read on to verify the checksum.
        Err(reason) => skip(source, u64::MAX).map(|_| Member::Unfit(reason)),
    }
}

pub fn read_npz(file: impl Read + Seek, len: u64, place: &Place) -> Result<Contents> {
    let mut archive = ZipArchive::new(file).map_err(zip_failed)?;
    let (mut contents, mut foreign) = (Contents::default(), 0);
    for k in 0..archive.len() {
        let mut source = archive.by_index(k).map_err(zip_failed)?;
        let name = source.name().map_err(zip_failed)?.into_owned();
        // Archivers add entries for folders, and on macOS a metadata file for each real file.
        if source.is_dir() || name.starts_with("__MACOSX/") {
            continue;
        }
        let ratio =
            if source.compression() == CompressionMethod::Stored { 1 } else { MOST_INFLATION };
        let size = source.size().min(source.compressed_size().min(len).saturating_mul(ratio));
        let named = |error| Error {
            message: format!("Member {} cannot be read. {error}", quote(&name)),
            ..error
        };
        let key = name.strip_suffix(".npy").unwrap_or(&name);
        match member(&mut source, &name, size).map_err(named)? {
            Member::Array(values) => {
                contents.arrays.push(Some(place.put(values)?));
                contents.names.push(key.into());
            }
            Member::Unfit(reason) => contents.skip(key, &reason),
            Member::Foreign => {
                foreign += 1;
                contents.skip(key, &damaged("It is not one of NumPy's arrays"));
            }
        }
    }
    if foreign > 0 && foreign == contents.skipped.len() + contents.arrays.len() {
        return Err(damaged("It is a zip archive that has none of NumPy's arrays"));
    }
    Ok(contents)
}

/// Writes `array` in version 1 of the `.npy` format. It is written row-major if it already has that
/// layout, and otherwise column-major.
fn write(sink: &mut impl Write, array: &Array, k: usize) -> Result<()> {
    let by_rows = array.is_laid_out(Order::Row);
    let (order, fortran) = if by_rows { (Order::Row, "False") } else { (Order::Column, "True") };
    let shape: String = array.dims().iter().map(|extent| format!("{extent},")).collect();
    let descr = typestr(array.dtype(), "ndarray")?;
    let text = format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': ({shape}), }}");
    // The values start at a multiple of 64 bytes.
    let width = (text.len() + 11).next_multiple_of(64) - 11;
    let header =
        [MAGIC, &[1, 0], &(width as u16 + 1).to_le_bytes(), format!("{text:width$}\n").as_bytes()]
            .concat();
    sink.write_all(&header).map_err(failed)?;
    drain(array, k, order, IntegerNa::Refused, sink)
}

pub fn write_npy(sink: &mut impl Write, arrays: &[Array]) -> Result<()> {
    match arrays {
        [array] => write(sink, array, 0),
        _ => Err(unsaved(
            Kind::Argument,
            format!("has {} arrays, but a .npy file holds one. Use .npz.", arrays.len()),
        )),
    }
}

pub fn write_npz(sink: &mut (impl Write + Seek), arrays: &[Array], names: &[String]) -> Result<()> {
    let mut archive = ZipWriter::new(sink);
    let options =
        SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for (k, (array, name)) in arrays.iter().zip(names).enumerate() {
        let name = format!("{name}.npy");
        if name.len() > u16::MAX.into() {
            return Err(unsaved(
                Kind::Argument,
                format!("has a name too long for a zip archive, for array {}.", k + 1),
            ));
        }
        archive.start_file(name, options).map_err(zip_failed)?;
        write(&mut archive, array, k)?;
    }
    archive.finish().map(drop).map_err(zip_failed)
}
