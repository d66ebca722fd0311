//! The data behind an NDArray, as R's C code sees it.
//!
//! C code that asks for a read-only pointer reads the array's own memory, if that is of R's type.
//! Otherwise it gets the *image*, a buffer of the values in R's type that no other array reads. A
//! writable pointer is to the image too, since data.table and collapse do write through it, unless
//! the memory was deliberately shared for writing. When Rust next uses the vector, any change to
//! the image becomes its new value.

use std::cell::{Cell, OnceCell, RefCell};

use mxnd_ops::checked;
use mxnd_runtime::{Array, Device, Export, Handle, HostView, Lending, tape, without_flags};
use mxnd_tensor::{DType, Dims, Error, Kind, Result, checked_len};

use super::moment::Moment;
use super::{Access, Vector};
use crate::export::RType;
use crate::{fallback, threads, trace};

/// Reading this many single elements is always cheaper than copying the array.
const FREE_READS: usize = 64;
/// A vector up to this length is checked for writes at every use, and not only after a pointer has
/// been asked for. Optimisers keep their pointer to the parameters while they call R again.
const ALWAYS_CHECKED: usize = 4096;

/// The memory that R was last given, which holds the vector's values in R's type.
#[derive(Clone, Copy, Default)]
struct Shown {
    /// Zero if there is none. An `Option` would be compiled to test its unset bytes, which valgrind
    /// reports.
    address: usize,
    /// The version of the handle when the memory got these values.
    version: u64,
    writable: bool,
    /// For a copy of values that another library may change, the moment for which it is valid.
    until: Option<Moment>,
}

/// How to find writes to the image when Rust next uses the vector.
#[derive(Clone, Default)]
enum Check {
    /// Nobody has been able to write to it.
    #[default]
    Nothing,
    /// Compare it with these values, which it was filled from.
    Compare(Array),
    /// Copy it, since it is the buffer of the handle's own value.
    Copy,
}

pub struct NdArray {
    pub rtype: RType,
    /// Whether it stands in for a plain vector; see [`crate::trace`].
    pub is_proxy: Cell<bool>,
    len: usize,
    handle: RefCell<Handle>,
    shown: Cell<Shown>,
    /// The array's own memory, once R has been given it. R may use a pointer for as long as the
    /// vector lives, so the vector keeps this. Only one value is shared in this way, and later ones
    /// go through the image, so that a loop of writes does not pile up memory.
    shared: OnceCell<HostView>,
    /// Memory that only R reads. It is filled again when the value changes.
    image: OnceCell<HostView>,
    check: RefCell<Check>,
    /// Keeps alive all memory whose bare address was given to other libraries.
    pub exported: RefCell<Vec<Export>>,
    single_reads: Cell<usize>,
    /// The dims of the arguments of the `c()` that made this vector. With its values, they are
    /// enough to rebuild those arguments.
    pub parts: RefCell<Vec<Dims>>,
}

impl NdArray {
    pub fn new(handle: Handle) -> Result<NdArray> {
        let value = handle.in_place()?;
        Ok(NdArray {
            rtype: RType::of(value.dtype()),
            is_proxy: trace::gives_proxies().into(),
            len: value.len(),
            handle: handle.into(),
            shown: Cell::default(),
            shared: OnceCell::new(),
            image: OnceCell::new(),
            check: RefCell::default(),
            exported: RefCell::default(),
            single_reads: 0.into(),
            parts: RefCell::default(),
        })
    }

    /// A clone, since using a handle may run finalizers that use this vector.
    fn handle(&self) -> Handle {
        self.handle.borrow().clone()
    }

    pub fn value(&self) -> Result<Array> {
        self.handle().value()
    }

    /// The handle, under the dims that R has given the vector since it was made.
    pub fn handle_with(&self, dims: &[usize]) -> Result<Handle> {
        if self.handle().in_place()?.dims() != dims {
            if checked_len(dims)? != self.len {
                return Err(Error::new(
                    Kind::Format,
                    "This NDArray is damaged: its dims do not match its length.",
                ));
            }
            self.handle.replace(Handle::new(self.value()?.reshaped(dims)?));
            self.shown.take();
        }
        Ok(self.handle())
    }

    pub fn lend(&self, device: Device) -> Result<Lending> {
        let mut handle = self.handle();
        let lending = handle.lend(device)?;
        self.handle.replace(handle);
        Ok(lending)
    }

    /// Makes whatever C code has written to the image the vector's value.
    pub fn adopt_writes(&self) -> Result<()> {
        if self.image.get().is_none() && !self.shown.get().writable {
            return Ok(());
        }
        // Comparing is not a new read for a trace, which has noted the one that let C code write.
        let watched = tape::set_unwatched(true);
        let outcome = self.compare_image();
        tape::set_unwatched(watched);
        outcome
    }

    fn compare_image(&self) -> Result<()> {
        let (check, dtype) = (self.check.borrow().clone(), self.rtype.dtype());
        let mut clean = match (check, self.image.get()) {
            (Check::Compare(old), Some(image)) if self.holds(image, &old)? => Some(old),
            (Check::Compare(_) | Check::Copy, Some(image)) => Some(self.adopt(image)?),
            _ => None,
        };
        clean = clean.filter(|_| self.len <= ALWAYS_CHECKED);
        if let Some(values) = clean.as_ref().filter(|values| values.dtype() != dtype) {
            // Otherwise each check would convert them again.
            // SAFETY: the copy is of these dims and this dtype, and nobody else has it.
            clean = Some(unsafe { values.host_copy(dtype)?.array(values.dims(), dtype) }?);
        }
        self.check.replace(clean.map_or(Check::Nothing, Check::Compare));
        self.shown.update(|shown| Shown { writable: false, ..shown });
        Ok(())
    }

    /// Whether `image` has exactly the bits that R would see for `values`.
    fn holds(&self, image: &HostView, values: &Array) -> Result<bool> {
        let dtype = self.rtype.dtype();
        let view = values.host_view(dtype)?;
        // SAFETY: both views hold the vector's elements.
        let bytes = |view: &HostView| unsafe {
            std::slice::from_raw_parts(view.address as *const u8, self.len * dtype.size())
        };
        Ok(bytes(&view) == bytes(image))
    }

    /// Starts a new handle on a copy of `image`, in the old type if that can hold its values.
    fn adopt(&self, image: &HostView) -> Result<Array> {
        let (old, seen) = (self.handle().in_place()?, self.rtype.dtype());
        // SAFETY: the image holds the vector's elements, and is only shared until it is copied.
        let copy =
            unsafe { image.array(old.dims(), seen)?.host_copy(seen)?.array(old.dims(), seen) }?;
        let convert = |dtype| match old.placement() {
            placement if dtype == seen => copy.placed(placement),
            placement => copy.converted(dtype, placement, "x"),
        };
        let new = match without_flags(|| convert(old.dtype())) {
            Ok(new) if new.dtype() == DType::Bool || new.dtype() == seen => new,
            Ok(new) if self.holds(image, &new)? => new,
            Err(error) if error.kind != Kind::DType => return Err(error),
            _ => convert(seen)?,
        };
        self.handle.replace(Handle::new(new));
        self.shown.set(Shown { address: image.address, ..Shown::default() });
        Ok(copy)
    }

    /// The address of the value's own memory, if R may use that for `access`.
    fn in_place(&self, access: Access) -> Result<Option<usize>> {
        let (value, dtype) = (self.handle().in_place()?, self.rtype.dtype());
        // A file can be cut short while R holds a pointer into it.
        if value.dtype() != dtype || value.is_on_file() {
            return Ok(None);
        }
        if access == Access::Write && !value.is_shared_for_writing() {
            drop(value);
            let sole = self.image.get().is_none().then(|| self.handle.borrow().sole_view(dtype));
            return Ok(sole.flatten().map(|view| {
                self.check.replace(Check::Copy);
                self.image.get_or_init(|| view).address
            }));
        }
        let Some(view) = value.host_view_in_place(dtype) else { return Ok(None) };
        let address = view.address;
        Ok((self.shared.get_or_init(|| view).address == address).then_some(address))
    }

    /// Gets the data ready for `access`, and gives its address.
    fn show(&self, access: Access) -> Result<usize> {
        if self.peek(Access::Read).is_none() {
            self.adopt_writes()?;
        }
        let (version, writable) = (self.handle().version(), access == Access::Write);
        if !writable && self.handle().in_place()?.dtype() == self.rtype.dtype() {
            // R can then read the result where it lies.
            self.handle().in_place()?.wait()?;
        }
        if let Some(address) = self.in_place(access)? {
            self.shown.set(Shown { address, version, writable, until: None });
            return Ok(address);
        }
        let live = self.handle().in_place()?.is_live();
        let values = if live { self.value()?.detached()? } else { self.value()? };
        let address = self.fill(&values)?;
        if writable && matches!(*self.check.borrow(), Check::Nothing) {
            self.check.replace(Check::Compare(values));
        }
        // Do not reuse a read-only copy of values that another library may change: byte code does
        // arithmetic through a read-only pointer without ending a `Moment`.
        self.shown.set(match live && (access == Access::Read || !threads::is_r_thread()) {
            true => Shown::default(),
            false => Shown { address, version, writable, until: live.then(Moment::now) },
        });
        Ok(address)
    }

    /// Fills the image with `values`, unless it has them already.
    fn fill(&self, values: &Array) -> Result<usize> {
        let dtype = self.rtype.dtype();
        let address = match self.image.get() {
            Some(image) if self.peek(Access::Read) == Some(image.address) => {
                return Ok(image.address);
            }
            Some(image) => {
                // SAFETY: the image has room for the values, and no array reads it.
                unsafe { checked(values)?.write_to_host(dtype, image.address) }?;
                image.address
            }
            None => {
                let image = checked(values)?.host_copy(dtype)?;
                self.image.get_or_init(|| image).address
            }
        };
        self.check.take();
        fallback::note_copy(self.len * dtype.size());
        Ok(address)
    }
}

impl Vector for NdArray {
    const NAME: &str = "mxnd";
    const INDEX: usize = 0;

    fn len(&self) -> usize {
        self.len
    }

    fn peek(&self, access: Access) -> Option<usize> {
        // SAFETY: the handle is only replaced on R's thread, and never during this read. Other
        // packages' threads read elements too, so this must not count borrows.
        let current = unsafe { &*self.handle.as_ptr() }.version();
        let Shown { address, version, writable, until } = self.shown.get();
        let usable = address != 0 && version == current && (writable || access != Access::Write);
        (usable && until.is_none_or(Moment::lasts)).then_some(address)
    }

    fn data(&self, access: Access) -> Result<usize> {
        let address = self.show(access)?;
        // Every read of traced values must come back here to be noted.
        let value = self.handle().in_place()?;
        if value.is_traced() {
            value.note_read();
            self.shown.take();
        }
        Ok(address)
    }

    unsafe fn fetch(&self, index: usize, out: usize) -> Result<bool> {
        self.adopt_writes()?;
        let (value, dtype) = (self.value()?, self.rtype.dtype());
        // A single read takes about as long as copying this many elements.
        let price = if value.device() == Device::Cpu { 1 << 11 } else { 1 << 16 };
        self.single_reads.set(self.single_reads.get() + 1);
        let element = value.element(index)?;
        let many = self.single_reads.get() > FREE_READS + self.len / price;
        // Byte code reads elements without ending a `Moment`, so a copy of values that another
        // library may change could go stale. Those are never copied whole here.
        if self.in_place(Access::Read)?.is_some() || (many && !self.handle().in_place()?.is_live())
        {
            return Ok(false);
        }
        // SAFETY: the caller's duty.
        unsafe { checked(&element)?.write_to_host(dtype, out) }?;
        Ok(true)
    }
}
