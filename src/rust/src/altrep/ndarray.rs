//! The data behind an NDArray, as R's C code sees it.
//!
//! R asks for writable pointers just to read. It never writes to a vector that is marked as not
//! mutable, which ours are, so those share their memory. But before a write R duplicates, and then
//! writes to the duplicate: that one is *open*, and its writable pointer is to a private draft.
//! When the duplicate next reaches Rust it is sealed too, and a draft that changed becomes its value.

use std::cell::{Cell, RefCell};

use mxnd_array::{Array, Device, Export, Handle, HostBuffer, HostView, memory};
use mxnd_ops::checked;
use mxnd_tensor::{DType, Dims, Error, Kind, Result, checked_len};

use super::Vector;
use crate::export::RType;
use crate::fallback;

/// Reading this many single elements is always cheaper than copying the array.
const FREE_READS: usize = 64;

pub struct NdArray {
    pub rtype: RType,
    len: usize,
    handle: RefCell<Handle>,
    /// The address that R reads, or 0, and the version of the handle that it shows. An `Option`
    /// would be compiled to test its unset bytes, which valgrind reports.
    image: Cell<(usize, u64)>,
    /// All memory that R was ever given, which it may use for as long as the vector lives.
    exposed: RefCell<Vec<HostView>>,
    /// The same for other libraries.
    pub exported: RefCell<Vec<Export>>,
    open: Cell<bool>,
    draft: RefCell<Option<HostBuffer>>,
    single_reads: Cell<usize>,
    /// The dims of the arguments of the `c()` that made this. Its values are all that they need.
    pub parts: RefCell<Vec<Dims>>,
}

impl NdArray {
    pub fn new(handle: Handle, open: bool) -> Result<NdArray> {
        let value = handle.value()?;
        Ok(NdArray {
            rtype: RType::of(value.dtype()),
            len: value.len(),
            handle: handle.into(),
            image: Cell::default(),
            exposed: RefCell::default(),
            exported: RefCell::default(),
            open: open.into(),
            draft: None.into(),
            single_reads: 0.into(),
            parts: RefCell::default(),
        })
    }

    pub fn value(&self) -> Result<Array> {
        let handle = self.handle.borrow().clone();
        handle.value()
    }

    /// The handle, under the dims that R has given the vector since it was made.
    pub fn handle_with(&self, dims: &[usize]) -> Result<Handle> {
        let value = self.value()?;
        if value.dims() != dims {
            if checked_len(dims)? != self.len {
                return Err(Error::new(
                    Kind::Format,
                    "This NDArray is damaged: its dims do not match its length.",
                ));
            }
            self.replace(value.reshaped(dims)?);
        }
        Ok(self.handle.borrow().clone())
    }

    /// Starts a new handle on a value that R's image already shows, if it has a current one.
    fn replace(&self, value: Array) {
        let image = self.peek();
        self.handle.replace(Handle::new(value));
        self.image.set((image.unwrap_or(0), 0));
    }

    /// Ends R's writing. The caller has marked the vector as not mutable.
    pub fn settle(&self) -> Result<()> {
        self.open.set(false);
        let Some(address) = self.draft.borrow().as_ref().map(HostBuffer::address) else {
            return Ok(());
        };
        let (old, dtype) = (self.value()?, self.rtype.dtype());
        let before = old.host_view(dtype)?;
        let Some(draft) = self.draft.take() else { return Ok(()) };
        // SAFETY: both hold the vector's elements, and R no longer writes to the draft.
        let (new, changed) = unsafe {
            let bytes = |address: usize| {
                std::slice::from_raw_parts(address as *const u8, self.len * dtype.size())
            };
            (Array::owning(draft, old.dims(), dtype)?, bytes(before.address) != bytes(address))
        };
        self.exposed.borrow_mut().extend(new.host_view_in_place(dtype));
        if changed {
            let new = new.placed(old.placement())?;
            self.replace(if self.rtype == RType::Logical { new.cast(DType::Bool)? } else { new });
        }
        Ok(())
    }

    fn show(&self, address: usize) -> usize {
        self.image.set((address, self.handle.borrow().version()));
        address
    }
}

impl Vector for NdArray {
    const NAME: &str = "mxnd";
    const INDEX: usize = 0;

    fn len(&self) -> usize {
        self.len
    }

    fn peek(&self) -> Option<usize> {
        // SAFETY: the handle is only replaced on R's thread, and never during this read. Other
        // packages' threads read elements too, so this must not count borrows.
        let current = unsafe { &*self.handle.as_ptr() }.version();
        let (address, version) = self.image.get();
        (address != 0 && version == current).then_some(address)
    }

    fn is_open(&self) -> bool {
        self.open.get()
    }

    fn data(&self, writable: bool) -> Result<usize> {
        let (value, dtype) = (self.value()?, self.rtype.dtype());
        if writable && self.is_open() {
            let draft = memory::on_host(self.len * dtype.size())?;
            let address = draft.address();
            // SAFETY: the draft is new, with room for the values.
            unsafe { checked(&value)?.write_to_host(dtype, address) }?;
            self.draft.replace(Some(draft));
            self.open.set(false);
            fallback::note_copy(self.len * dtype.size());
            return Ok(self.show(address));
        }
        let view = checked(&value)?.host_view(dtype)?;
        fallback::note(&value);
        let address = self.show(view.address);
        self.exposed.borrow_mut().push(view);
        Ok(address)
    }

    unsafe fn fetch(&self, index: usize, out: usize) -> Result<bool> {
        let (value, dtype) = (self.value()?, self.rtype.dtype());
        // A single read takes about as long as copying this many elements.
        let price = if value.device() == Device::Cpu { 1 << 11 } else { 1 << 16 };
        self.single_reads.set(self.single_reads.get() + 1);
        let element = value.element(index)?;
        if self.single_reads.get() > FREE_READS + self.len / price
            || value.host_view_in_place(dtype).is_some()
        {
            return Ok(false);
        }
        // SAFETY: the caller's duty.
        unsafe { checked(&element)?.write_to_host(dtype, out) }?;
        Ok(true)
    }
}
