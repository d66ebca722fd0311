//! Reads a `.params` file in two passes. The first checks the whole structure against the file's
//! length, so that the second only allocates for values that are really there.

use std::io::Read;

use mxnd_runtime::Array;
use mxnd_tensor::{DType, Dims, Error, MAX_RANK, Result, show_dims};

use super::sparse::Pattern;
use super::{DTYPES, V1, V2, V3};
use crate::files::{Contents, Place, count, damaged, failed, fill, unfit};
use crate::source::Source;

/// A gzipped file may list this many arrays, however small it is.
const PACKED_ARRAYS: u64 = 1 << 20;

struct Reader {
    file: Source,
}

/// What the first pass learns about an array: everything except its values.
struct Entry {
    dims: Dims,
    dtype: DType,
    /// Where its values start.
    position: u64,
    sparse: Option<Pattern>,
}

impl Reader {
    fn ends_early(&self) -> Error {
        damaged(format!("It ends early, after {} bytes", self.file.stored))
    }

    /// The size in bytes of `count` items of `size` bytes. It fails if the rest of the file cannot
    /// hold that many.
    fn claim(&self, count: u64, size: usize) -> Result<u64> {
        let left = self.file.most().saturating_sub(self.file.position());
        let bytes = count.checked_mul(size as u64).filter(|&bytes| bytes <= left);
        bytes.ok_or_else(|| self.ends_early())
    }

    fn word<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.claim(1, N)?;
        self.file.read_exact(&mut bytes).map_err(failed).map(|()| bytes)
    }

    fn i32(&mut self) -> Result<i32> {
        self.word().map(i32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64> {
        self.word().map(u64::from_le_bytes)
    }

    fn bytes(&mut self, count: u64, size: usize) -> Result<Vec<u8>> {
        let wanted = self.claim(count, size)?;
        let bytes = self.file.up_to(wanted)?;
        if bytes.len() as u64 == wanted { Ok(bytes) } else { Err(self.ends_early()) }
    }

    /// Reads `rank` extents, as i64 if `wide` and otherwise as u32. Returns them as R's dims, or
    /// `None` if the rank or an extent is -1, which means unknown.
    fn extents(&mut self, rank: i32, wide: bool) -> Result<Option<Dims>> {
        if !(-1..=MAX_RANK as i32).contains(&rank) {
            return Err(damaged(format!("It has a rank of {rank}, where the limit is {MAX_RANK}")));
        }
        let mut extent = || {
            if wide {
                self.word().map(i64::from_le_bytes)
            } else {
                self.word().map(|word| u32::from_le_bytes(word).into())
            }
        };
        let extents = (0..rank).map(|_| extent()).collect::<Result<Vec<_>>>()?;
        if rank == -1 || extents.contains(&-1) {
            return Ok(None);
        }
        let dims: Dims = extents.iter().rev().map(|&extent| extent as usize).collect();
        count(&dims).map(|_| Some(dims)).ok_or_else(|| unfit(&extents))
    }

    fn known_dims(&mut self) -> Result<Dims> {
        let rank = self.i32()?;
        self.extents(rank, true)?.ok_or_else(|| damaged("It has a part of unknown shape"))
    }

    fn dtype(&mut self) -> Result<DType> {
        let number = self.i32()?;
        DTYPES
            .get(number as usize)
            .copied()
            .ok_or_else(|| damaged(format!("It has the unknown dtype {number}")))
    }

    fn entry(&mut self) -> Result<Option<Entry>> {
        let magic = self.i32()?.cast_unsigned();
        let indices = match if matches!(magic, V2 | V3) { self.i32()? } else { 0 } {
            storage @ 0..=2 => storage as usize,
            storage => return Err(damaged(format!("It has the unknown storage type {storage}"))),
        };
        let stored = (indices > 0).then(|| self.known_dims()).transpose()?;
        let versioned = matches!(magic, V1 | V2 | V3);
        let rank = if versioned { self.i32()? } else { magic.min(i32::MAX as u32) as i32 };
        let dims = match self.extents(rank, versioned)? {
            Some(dims) if rank > 0 || magic == V3 => dims,
            None if magic != V3 => return Err(damaged("It has a negative size")),
            _ => return Ok(None),
        };
        let (device, _id, dtype) = (self.i32()?, self.i32()?, self.dtype()?);
        if ![1, 2, 3, 5].contains(&device) {
            return Err(damaged(format!("It has the unknown device type {device}")));
        }
        let index_len = |_| match (self.dtype()?, &self.known_dims()?[..]) {
            (DType::I64, &[len]) => Ok(len as u64),
            (dtype, dims) => {
                Err(damaged(format!("It has {} indices of dims {}", dtype.name(), show_dims(dims))))
            }
        };
        let index_lens = (0..indices).map(index_len).collect::<Result<Vec<_>>>()?;
        let (position, count) =
            (self.file.position(), stored.as_ref().unwrap_or(&dims).iter().product::<usize>());
        let bytes = self.claim(count as u64, dtype.size())?;
        self.file.go_to(position + bytes)?;
        let mut list = |&len: &u64| {
            let bytes = self.bytes(len, 8)?;
            Ok(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word) as usize).collect())
        };
        let lists = index_lens.iter().map(&mut list).collect::<Result<Vec<Vec<usize>>>>()?;
        let sparse = stored.map(|stored| Pattern::new(&dims, &stored, lists)).transpose()?;
        Ok(Some(Entry { dims, dtype, position, sparse }))
    }

    fn names(&mut self, arrays: usize) -> Result<Vec<Vec<u8>>> {
        let count = self.u64()?;
        if count != 0 && count != arrays as u64 {
            return Err(damaged(format!("It has {count} names for {arrays} arrays")));
        }
        let name = |_| {
            let len = self.u64()?;
            Some(self.bytes(len, 1)?)
                .filter(|name| !name.contains(&0))
                .ok_or_else(|| damaged("A name has a NUL byte"))
        };
        (0..count).map(name).collect()
    }

    fn array(
        &mut self,
        Entry { dims, dtype, position, sparse }: Entry,
        place: &Place,
    ) -> Result<Array> {
        if sparse.is_none()
            && let Some(array) = place.mapped(position, &dims, dtype)?
        {
            return Ok(array);
        }
        self.file.go_to(position)?;
        Array::filled(&dims, dtype, |bytes: &mut [u8]| {
            let mut fill = |run: &mut [u8]| fill(&mut self.file, run, dtype);
            match sparse {
                Some(pattern) => pattern
                    .runs(|run| fill(&mut bytes[run.start * dtype.size()..run.end * dtype.size()])),
                None => fill(bytes),
            }
        })
    }
}

/// Reads every version. Sparse arrays become dense.
pub fn read(file: Source, place: &Place) -> Result<Contents> {
    let mut reader = Reader { file };
    let (_magic, _reserved, count) = (reader.u64()?, reader.u64()?, reader.u64()?);
    // Even an absent array takes four bytes.
    let stored = reader.file.stored;
    if count > (stored / 4).max(if reader.file.is_packed() { PACKED_ARRAYS } else { 0 }) {
        return Err(damaged(format!("It claims {count} arrays, but has only {stored} bytes")));
    }
    let entry = |k| {
        reader.entry().map_err(|error| Error {
            message: format!("Array {} is damaged. {error}", k + 1),
            ..error
        })
    };
    let entries = (0..count).map(entry).collect::<Result<Vec<_>>>()?;
    let names = reader.names(entries.len())?;
    reader.file.finish()?;
    let mut load = |entry| place.put(reader.array(entry, place)?);
    let arrays =
        entries.into_iter().map(|entry| entry.map(&mut load).transpose()).collect::<Result<_>>()?;
    Ok(Contents { arrays, names, ..Contents::default() })
}
