//! NumPy's `.npy` and `.npz` files.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};

use mxnd_array::Array;
use mxnd_ops::check::quote;
use mxnd_tensor::{DType, Dims, Error, Kind, Order, Result};
use npyz::NpyHeader;
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::element::{Element, typestr, unsupported};
use crate::files::{Contents, Place, count, damaged, drain, failed, fill, turned, unfit, unsaved};

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy itself stops at 10,000 bytes.
const MOST_HEADER: usize = 1 << 16;
/// Deflate cannot pack more bytes than this into one.
const MOST_INFLATION: u64 = 1032;

/// The header and its length. What would cost the parser much time or memory is refused first.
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

/// One array, from a source of `len` bytes. There is a `place` if the source is a whole file.
fn array(source: &mut impl Read, len: u64, place: Option<&Place>) -> Result<Array> {
    let (header, start) = header(source)?;
    let element = match header.dtype() {
        npyz::DType::Plain(typestr) => Element::parse(&typestr.to_string())?,
        _ => return Err(unsupported("structured records")),
    };
    let order = if header.order() == npyz::Order::Fortran { Order::Column } else { Order::Row };
    let shape = header.shape();
    let dims: Dims = order.axes(shape.len()).iter().map(|&axis| shape[axis] as usize).collect();
    let size = count(&dims).ok_or_else(|| unfit(shape))? * element.size;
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

pub fn read_npy(file: File, len: u64, place: &Place) -> Result<Contents> {
    Ok(Contents {
        arrays: vec![Some(place.put(array(&mut BufReader::new(file), len, Some(place))?)?)],
        names: Vec::new(),
    })
}

fn zip_failed(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => failed(error),
        error => damaged(format!("It is truncated, or no zip archive that NumPy writes ({error})")),
    }
}

pub fn read_npz(file: File, len: u64, place: &Place) -> Result<Contents> {
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(zip_failed)?;
    let mut contents = Contents { arrays: Vec::new(), names: Vec::new() };
    for k in 0..archive.len() {
        let mut member = archive.by_index(k).map_err(zip_failed)?;
        let name = member.name().map_err(zip_failed)?.into_owned();
        // Archivers add folders, and on macOS a shadow of each file.
        if member.is_dir() || name.starts_with("__MACOSX/") {
            continue;
        }
        let ratio =
            if member.compression() == CompressionMethod::Stored { 1 } else { MOST_INFLATION };
        let size = member.size().min(member.compressed_size().min(len).saturating_mul(ratio));
        let read = array(&mut member, size, None).and_then(|values| {
            // The checksum is only tested at the end.
            match io::copy(&mut member.by_ref().take(1), &mut io::sink()).map_err(failed)? {
                0 if !name.contains('\0') => Ok(values),
                0 => Err(damaged("Its name has a NUL byte")),
                _ => Err(damaged("It has more data than its shape holds")),
            }
        });
        let named = |error| Error {
            message: format!("Member {} cannot be read. {error}", quote(&name)),
            ..error
        };
        contents.arrays.push(Some(place.put(read.map_err(named)?)?));
        contents.names.push(name.strip_suffix(".npy").unwrap_or(&name).into());
    }
    Ok(contents)
}

/// Writes version 1, in whichever order needs no conversion.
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
    drain(array, k, order, sink)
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
