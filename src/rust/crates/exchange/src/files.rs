//! What the file formats have in common.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufReader, BufWriter, Cursor, Read, Write};
use std::path::Path;
use std::rc::Rc;

use mxnd_ops::Term;
use mxnd_ops::check::quote;
use mxnd_runtime::{Array, MappedFile, Placement};
use mxnd_tensor::{DType, Error, Kind, MAX_RANK, Op, Order, Result, checked_len, interrupt};

use crate::dimnames::Dimnames;
use crate::draft::Draft;
use crate::source::Source;
use crate::{numpy, params, safetensors};

/// Between two looks for an interrupt.
pub(crate) const CHUNK: usize = 1 << 26;
/// The most that a gzipped zip archive may inflate to. It is held whole, to reach its index.
const MOST_PACKED_ZIP: u64 = 1 << 30;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

#[derive(Clone, Copy)]
enum Format {
    Npy,
    Npz,
    Params,
    Safetensors,
}

/// What a file holds.
#[derive(Default)]
pub struct Contents {
    /// None where the file marks an array as absent.
    pub arrays: Vec<Option<Array>>,
    /// One for each array, or none at all.
    pub names: Vec<Vec<u8>>,
    /// The same.
    pub dimnames: Vec<Dimnames>,
    /// A warning for each thing that was left out.
    pub skipped: Vec<String>,
}

impl Contents {
    pub(crate) fn skip(&mut self, name: &str, reason: &Error) {
        // The names of a model's weights are long, and differ near their ends.
        let name: String = name.chars().take(256).collect();
        self.skipped.push(format!("Member {name:?} is skipped. {reason}"));
    }
}

impl Format {
    fn of_name(path: &Path) -> Format {
        match path.extension().map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "npy" => Format::Npy,
            Some(extension) if extension == "npz" => Format::Npz,
            Some(extension) if extension == "safetensors" => Format::Safetensors,
            _ => Format::Params,
        }
    }

    /// The format of a file that starts with these nine bytes.
    fn of_start(start: &[u8]) -> Option<Format> {
        match start {
            // safetensors has no magic: it starts with the length of its JSON, which may look like
            // that of another format. So it is tried first.
            [_, _, _, _, 0, 0, 0, 0, b'{' | b' ' | b'\t' | b'\n' | b'\r'] => {
                Some(Format::Safetensors)
            }
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(Format::Npz),
            _ if start.starts_with(numpy::MAGIC) => Some(Format::Npy),
            _ if start.starts_with(&params::FILE_MAGIC.to_le_bytes()) => Some(Format::Params),
            _ => None,
        }
    }
}

/// The bytes of `file` from their start, and their format.
fn recognise(file: &File, path: &Path) -> Result<(Source, Format)> {
    let mut source = Source::new(file, false)?;
    let mut start = source.up_to(9)?;
    if Format::of_start(&start).is_none() && start.starts_with(GZIP_MAGIC) {
        source = Source::new(file, true)?;
        start = source.up_to(9)?;
    }
    let format = match (Format::of_start(&start), Format::of_name(path)) {
        (Some(format), _) => format,
        _ if start.is_empty() => return Err(damaged("It is empty")),
        // It has no magic to miss, so its reader can say better what is damaged.
        (None, Format::Safetensors) => Format::Safetensors,
        _ => {
            return Err(damaged("It does not start as a file of MXNet, NumPy or safetensors does"));
        }
    };
    source.go_to(0).map(|()| (source, format))
}

/// Reads all arrays into `placement`, one at a time, or with `map` leaves in the file those that
/// can be used as they lie. The first bytes tell the format.
pub fn load(path: &Path, placement: Placement, map: bool) -> Result<Contents> {
    let file = File::open(path).map_err(failed)?;
    let (mut source, format) = recognise(&file, path)?;
    let map = map && !source.is_packed() && file.metadata().map_err(failed)?.is_file();
    let mapped = map.then(|| MappedFile::new(&file, path));
    let place = &Place { placement, mapped: mapped.transpose().map_err(failed)? };
    match format {
        Format::Npy => numpy::read_npy(source, place),
        Format::Npz if source.is_packed() => {
            let bytes = source.up_to(MOST_PACKED_ZIP)?;
            if !source.up_to(1)?.is_empty() {
                return Err(damaged(format!(
                    "It is a gzipped zip archive, for which the limit is {MOST_PACKED_ZIP} bytes. Unpack it with gunzip"
                )));
            }
            numpy::read_npz(Cursor::new(&bytes), bytes.len() as u64, place)
        }
        Format::Npz => numpy::read_npz(BufReader::new(file), source.stored, place),
        Format::Params => params::read(source, place),
        Format::Safetensors => safetensors::read(source, place),
    }
}

/// Whether the format that the extension of `path` picks can store dimnames.
pub fn keeps_dimnames(path: &Path) -> bool {
    matches!(Format::of_name(path), Format::Safetensors)
}

/// Writes arrays of rank 1 or more, with a UTF-8 name for each or none. The extension picks the
/// format. A failure leaves an earlier file as it was. `dimnames` has an entry for each array if the
/// format [keeps them](keeps_dimnames), and is otherwise ignored.
pub fn save(path: &Path, arrays: &[Array], names: &[Vec<u8>], dimnames: &[Dimnames]) -> Result<()> {
    let draft = Draft::new(path)?;
    let mut sink = BufWriter::new(&draft.file);
    match Format::of_name(path) {
        Format::Npy => numpy::write_npy(&mut sink, arrays),
        Format::Npz => numpy::write_npz(&mut sink, arrays, &keys(names, arrays.len())?),
        Format::Params => params::write(&mut sink, arrays, names),
        Format::Safetensors => {
            safetensors::write(&mut sink, arrays, &keys(names, arrays.len())?, dimnames)
        }
    }?;
    sink.into_inner().map_err(|error| failed(error.into_error()))?;
    draft.publish()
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
        OutOfMemory => Error::new(Kind::Memory, "There is not enough memory to read it."),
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

/// What becomes of an integer NA, which is the least integer of its type.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IntegerNa {
    /// MXNet's own files may hold that integer, and must be saved back as they were.
    Written,
    /// Other programs would take it for a number.
    Refused,
}

/// Writes the values of array `k` in `order`.
pub(crate) fn drain(
    array: &Array,
    k: usize,
    order: Order,
    integer_na: IntegerNa,
    sink: &mut impl Write,
) -> Result<()> {
    let dtype = array.dtype();
    array.stream(order, &mut |bytes| {
        let has_na = match dtype {
            DType::Bool => bytes.iter().any(|&byte| byte > 1),
            _ if integer_na == IntegerNa::Written => false,
            DType::I32 => bytes.as_chunks().0.contains(&i32::MIN.to_le_bytes()),
            DType::I64 => bytes.as_chunks().0.contains(&i64::MIN.to_le_bytes()),
            _ => false,
        };
        if has_na {
            let problem = format!(
                "has NA in array {}, which a file's {} cannot hold. Cast it to {}.",
                k + 1,
                dtype.name(),
                if dtype == DType::Bool { "float32" } else { "float64" }
            );
            return Err(unsaved(Kind::DType, problem));
        }
        sink.write_all(bytes).map_err(failed)
    })
}
