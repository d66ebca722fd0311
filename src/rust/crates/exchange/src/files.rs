//! What the file formats have in common. A name's extension picks the format.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::Path;
use std::rc::Rc;

use mxnd_array::{Array, MappedFile, Placement};
use mxnd_ops::Term;
use mxnd_ops::check::quote;
use mxnd_tensor::{DType, Error, Kind, MAX_RANK, Op, Order, Result, checked_len, interrupt};

use crate::{numpy, params, safetensors};

/// Between two looks for an interrupt.
const CHUNK: usize = 1 << 26;

#[derive(Clone, Copy)]
pub enum Format {
    Npy,
    Npz,
    Params,
    Safetensors,
}

/// What a file holds.
pub struct Contents {
    /// None where the file marks an array as absent.
    pub arrays: Vec<Option<Array>>,
    /// One for each array, or none at all.
    pub names: Vec<Vec<u8>>,
}

impl Format {
    pub fn of(path: &Path) -> Format {
        match path.extension().map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "npy" => Format::Npy,
            Some(extension) if extension == "npz" => Format::Npz,
            Some(extension) if extension == "safetensors" => Format::Safetensors,
            _ => Format::Params,
        }
    }

    /// Reads all arrays into `placement`, one at a time, or with `map` leaves in the file those that
    /// can be used as they lie.
    pub fn read(self, path: &Path, placement: Placement, map: bool) -> Result<Contents> {
        let file = File::open(path).map_err(failed)?;
        let found = file.metadata().map_err(failed)?;
        let len = found.len();
        let mapped = (map && found.is_file()).then(|| MappedFile::new(&file, path));
        let place = &Place { placement, mapped: mapped.transpose().map_err(failed)? };
        match self {
            Format::Npy => numpy::read_npy(file, len, place),
            Format::Npz => numpy::read_npz(file, len, place),
            Format::Params => params::read(file, len, place),
            Format::Safetensors => safetensors::read(file, len, place),
        }
    }

    /// Writes arrays of rank 1 or more, with a UTF-8 name for each or none.
    pub fn write(self, path: &Path, arrays: &[Array], names: &[Vec<u8>]) -> Result<()> {
        let mut file = BufWriter::new(File::create(path).map_err(failed)?);
        match self {
            Format::Npy => numpy::write_npy(&mut file, arrays),
            Format::Npz => numpy::write_npz(&mut file, arrays, &keys(names, arrays.len())?),
            Format::Params => params::write(&mut file, arrays, names),
            Format::Safetensors => {
                safetensors::write(&mut file, arrays, &keys(names, arrays.len())?)
            }
        }?;
        file.flush().and_then(|()| file.get_ref().sync_all()).map_err(failed)
    }
}

/// Where the arrays of a file belong.
pub(crate) struct Place {
    placement: Placement,
    mapped: Option<Rc<MappedFile>>,
}

impl Place {
    /// The column-major values at `position`, left in the file, if that is wanted and possible.
    pub fn mapped(&self, position: u64, dims: &[usize], dtype: DType) -> Result<Option<Array>> {
        let Some(file) = &self.mapped else { return Ok(None) };
        if dtype != DType::Bool {
            return file.array(position, dims, dtype, self.placement);
        }
        // As in `fill`, but only for the values that get used.
        let bytes = file.array(position, dims, DType::U8, self.placement)?;
        bytes.map(|bytes| Term::from(&bytes).is(Op::Ne, 0.0).get()).transpose()
    }

    /// Moves an array that has just been read.
    pub fn put(&self, array: Array) -> Result<Array> {
        match array.placement() == self.placement {
            true => Ok(array),
            false => array.converted(array.dtype(), self.placement, "filename"),
        }
    }
}

pub(crate) fn failed(error: std::io::Error) -> Error {
    use std::io::ErrorKind::*;
    match error.kind() {
        UnexpectedEof => damaged("It ends early"),
        InvalidData | InvalidInput => damaged(error),
        _ => Error::new(Kind::File, format!("{error}.")),
    }
}

pub(crate) fn damaged(problem: impl std::fmt::Display) -> Error {
    Error::new(Kind::Format, format!("{problem}."))
}

pub(crate) fn unsaved(kind: Kind, problem: impl std::fmt::Display) -> Error {
    Error::about(kind, "ndarray", problem)
}

/// Names for a format that looks arrays up by them. As in NumPy, one without is `arr_0` and so on.
fn keys(names: &[Vec<u8>], count: usize) -> Result<Vec<String>> {
    let mut seen = HashSet::new();
    let key = |k: usize| {
        let key = match names.get(k).filter(|name| !name.is_empty()) {
            Some(name) => String::from_utf8(name.clone()).map_err(|_| {
                unsaved(
                    Kind::Argument,
                    format!("has a name that is not UTF-8, for array {}.", k + 1),
                )
            })?,
            None => format!("arr_{k}"),
        };
        match seen.insert(key.clone()) {
            true => Ok(key),
            false => Err(unsaved(
                Kind::Argument,
                format!("has the name {} twice, which this format cannot hold.", quote(&key)),
            )),
        }
    };
    (0..count).map(key).collect()
}

/// The number of values, if an R array can have these dims.
pub(crate) fn count(dims: &[usize]) -> Option<usize> {
    let fits = dims.len() == 1 || dims.iter().all(|&extent| extent <= i32::MAX as usize);
    checked_len(dims).ok().filter(|_| fits)
}

pub(crate) fn unfit(shape: &[impl std::fmt::Debug]) -> Error {
    match shape.len() {
        rank if rank > MAX_RANK => {
            damaged(format!("It has a rank of {rank}, where the limit is {MAX_RANK}"))
        }
        _ => {
            damaged(format!("It has the shape {shape:?}, which overflows what an R array can have"))
        }
    }
}

pub(crate) fn fill(source: &mut impl Read, bytes: &mut [u8], dtype: DType) -> Result<()> {
    for chunk in bytes.chunks_mut(CHUNK) {
        interrupt::check()?;
        source.read_exact(chunk).map_err(failed)?;
        if dtype == DType::Bool {
            // One of the other bytes is our NA.
            chunk.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
    }
    Ok(())
}

/// `x` with its axes reversed if `order` is row-major. Doing it twice gives `x` back.
pub(crate) fn turned(x: &Array, order: Order) -> Result<Array> {
    if order == Order::Column { Ok(x.clone()) } else { x.permuted(&order.axes(x.dims().len())) }
}

/// Writes the values of array `k` in `order`.
pub(crate) fn drain(array: &Array, k: usize, order: Order, sink: &mut impl Write) -> Result<()> {
    array.stream(order, &mut |bytes| {
        if array.dtype() == DType::Bool && bytes.iter().any(|&byte| byte > 1) {
            let problem = format!(
                "has NA in array {}, which a file's bool cannot hold. Cast it to float32.",
                k + 1
            );
            return Err(unsaved(Kind::DType, problem));
        }
        sink.write_all(bytes).map_err(failed)
    })
}
