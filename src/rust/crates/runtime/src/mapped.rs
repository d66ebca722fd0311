//! Arrays over a mapped file, which may be larger than memory.

use std::cell::Cell;
use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use memmap2::Mmap;
use mxnd_tensor::{DType, Error, Kind, Layout, Result, checked_len};

use crate::storage::{Memory, Storage, Stored};
use crate::{Array, LoanTerms, Placement};

const TERMS: LoanTerms = LoanTerms { live: false, read_only: true };
/// The most mapped files that are kept open, since a process has few file descriptors and users map
/// thousands of files. Windows has no such limit. There we could not tell a closed file from its
/// replacement, which inherits its time of creation.
const MOST_OPEN: usize = if cfg!(windows) { usize::MAX } else { 128 };

thread_local! {
    static OPEN: Cell<usize> = const { Cell::new(0) };
}

pub struct MappedFile {
    map: Mmap,
    path: PathBuf,
    /// Unlike the path, an open file still finds the right metadata after a rename.
    file: Option<File>,
    found: Metadata,
}

impl Drop for MappedFile {
    fn drop(&mut self) {
        OPEN.set(OPEN.get() - usize::from(self.file.is_some()));
    }
}

impl MappedFile {
    /// Maps `file`, which was opened from `path`. The caller need not keep it open.
    pub fn new(file: &File, path: &Path) -> io::Result<Rc<MappedFile>> {
        let mapped = MappedFile {
            found: file.metadata()?,
            // SAFETY: we never write to a file in place. Another program that does is caught by
            // `check` before our next read; the help page forbids it during one.
            map: unsafe { Mmap::map(file) }?,
            path: std::path::absolute(path)?,
            file: (OPEN.get() < MOST_OPEN).then(|| file.try_clone()).transpose()?,
        };
        OPEN.set(OPEN.get() + usize::from(mapped.file.is_some()));
        Ok(Rc::new(mapped))
    }

    /// The file as it is now, if we can still find it.
    fn metadata(&self) -> Option<Metadata> {
        #[cfg(unix)]
        if self.file.is_none() {
            use std::os::unix::fs::MetadataExt;
            let identity = |file: &Metadata| (file.dev(), file.ino());
            let now = std::fs::metadata(&self.path).ok();
            return now.filter(|now| identity(now) == identity(&self.found));
        }
        self.file.as_ref()?.metadata().ok()
    }

    /// Whether the file has been truncated. We write its last mapped byte to a pipe, so that the
    /// system reads the byte and returns an error where we would crash.
    fn is_cut(&self) -> bool {
        let last = &self.map[self.map.len().saturating_sub(1)..];
        io::pipe().is_ok_and(|(_reader, mut writer)| writer.write(last).is_err())
    }

    /// Fails if the file has been written in place: reading past its new end would kill the process.
    /// One that was removed, renamed or replaced lives on as it was.
    pub(crate) fn check(&self) -> Result<()> {
        let stamp = |file: &Metadata| (file.len(), file.modified().ok());
        if !self.metadata().map_or_else(|| self.is_cut(), |now| stamp(&now) != stamp(&self.found)) {
            return Ok(());
        }
        let message = format!(
            "The file {:?} has been written to since it was mapped. Load it again.",
            self.path
        );
        Err(Error::new(Kind::File, message))
    }

    /// The column-major array that starts at `position`, unless it is empty or not aligned.
    pub fn array(
        self: &Rc<Self>,
        position: u64,
        dims: &[usize],
        dtype: DType,
        placement: Placement,
    ) -> Result<Option<Array>> {
        let bytes = checked_len(dims)? * dtype.size();
        let values = self.map.get(position as usize..).and_then(|rest| rest.get(..bytes));
        let values = values.ok_or_else(|| Error::new(Kind::Format, "It ends early."))?;
        let address = values.as_ptr() as usize;
        Ok((bytes > 0 && address.is_multiple_of(dtype.size())).then(|| {
            let storage = self.storage(address, bytes);
            Array::of(Stored { storage, dtype, layout: Layout::column_major(dims) }, placement)
        }))
    }

    fn storage(self: &Rc<Self>, address: usize, bytes: usize) -> Rc<Storage> {
        Storage::under(TERMS, Memory::Mapped(self.clone(), address), bytes)
    }
}

impl Stored {
    /// Gives a view of a mapped file storage of its own, over just the bytes that it spans, so that
    /// only those are sent to a GPU.
    pub(crate) fn narrowed(self) -> Stored {
        let Some((file, address)) = self.storage.file() else { return self };
        if self.layout.is_empty() || self.storage.holder().is_some() {
            return self;
        }
        let (first, len) = self.layout.span();
        let bytes = len * self.dtype.size();
        if bytes == self.storage.bytes {
            return self;
        }
        let storage = file.storage(address + first * self.dtype.size(), bytes);
        Stored {
            storage,
            layout: Layout { offset: self.layout.offset - first, ..self.layout },
            ..self
        }
    }
}
