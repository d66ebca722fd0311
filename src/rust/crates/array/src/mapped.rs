//! Arrays over a mapped file, which may be larger than memory.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use memmap2::Mmap;
use mxnd_tensor::{DType, Error, Kind, Layout, Result, checked_len};

use crate::storage::{Memory, Storage, Stored};
use crate::{Array, Placement, Terms};

const TERMS: Terms = Terms { live: false, read_only: true };

pub struct MappedFile {
    map: Mmap,
    path: PathBuf,
    #[cfg(unix)]
    found: std::fs::Metadata,
}

impl MappedFile {
    /// `file` is `path`, opened. It need not stay open.
    pub fn new(file: &File, path: &Path) -> io::Result<Rc<MappedFile>> {
        Ok(Rc::new(MappedFile {
            #[cfg(unix)]
            found: file.metadata()?,
            // SAFETY: we never write to a file in place. Another program that does is caught by
            // `check` before our next read; the help page forbids it during one.
            map: unsafe { Mmap::map(file) }?,
            path: std::path::absolute(path)?,
        }))
    }

    /// Fails if the file has been written in place: reading past its new end would kill the process.
    /// One that was removed or replaced lives on as it was. Windows does not let it be cut.
    pub(crate) fn check(&self) -> Result<()> {
        #[cfg(unix)]
        let changed = std::fs::metadata(&self.path).is_ok_and(|now| {
            use std::os::unix::fs::MetadataExt;
            let then = &self.found;
            (now.dev(), now.ino()) == (then.dev(), then.ino())
                && (now.len(), now.modified().ok()) != (then.len(), then.modified().ok())
        });
        #[cfg(not(unix))]
        let changed = false;
        if !changed {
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
    /// A view of a file, over just the stretch that it reaches, so that no more goes to a GPU.
    pub(crate) fn narrowed(self) -> Stored {
        let Some((file, address)) = self.storage.file() else { return self };
        if self.layout.is_empty() || self.storage.holder().is_some() {
            return self;
        }
        let Layout { dims, strides, offset } = &self.layout;
        let reach = || dims.iter().zip(strides).map(|(&extent, step)| (extent as isize - 1) * step);
        let before = reach().map(|far| far.min(0).unsigned_abs()).sum::<usize>();
        let bytes = (reach().map(isize::unsigned_abs).sum::<usize>() + 1) * self.dtype.size();
        if bytes == self.storage.bytes {
            return self;
        }
        let storage = file.storage(address + (offset - before) * self.dtype.size(), bytes);
        Stored { storage, layout: Layout { offset: before, ..self.layout }, ..self }
    }
}
