//! Storage: the bytes behind arrays, with a copy on one or more devices. We never change them in a
//! way that anyone can observe.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use mxnd_cpu::{Borrowed, HostBuffer};
use mxnd_cuda::{DeviceBuffer, Gpu};
use mxnd_tensor::{DType, Layout, Order, Result};

use crate::context::Home;
use crate::profile::{Activity, timed};
use crate::shared::{GpuLoan, LoanTerms, note_live_read};
use crate::warnings::{self, Suspect};
use crate::{Device, MappedFile, call, memory, spill};

pub(crate) enum Memory {
    Host(HostBuffer),
    Borrowed(Borrowed),
    /// A file, and an address in it.
    Mapped(Rc<MappedFile>, usize),
    Gpu(DeviceBuffer),
    Lent(GpuLoan),
}

impl Memory {
    fn new(device: Device, bytes: usize) -> Result<Memory> {
        match device {
            Device::Cpu => memory::on_host(bytes).map(Memory::Host),
            Device::Gpu(id) => memory::on_gpu(Gpu::open(id)?, bytes).map(Memory::Gpu),
        }
    }

    fn device(&self) -> Device {
        match self {
            Memory::Gpu(buffer) => Device::Gpu(buffer.gpu().id),
            Memory::Lent(loan) => Device::Gpu(loan.id),
            _ => Device::Cpu,
        }
    }

    fn address(&self) -> usize {
        match self {
            Memory::Host(buffer) => buffer.address(),
            Memory::Borrowed(memory) => memory.address(),
            Memory::Mapped(_, address) => *address,
            Memory::Gpu(buffer) => buffer.address(),
            Memory::Lent(loan) => loan.address,
        }
    }
}

/// Bytes with at most one copy on each device. A copy is added when a device needs one.
///
/// A later result may take over storage that only one node holds; see [`recycle`](crate::recycle).
/// So an address is valid only while its user holds the storage too. An address on a GPU also needs
/// an [`Anchor`](spill::Anchor) if it is used after the [`Placement::run`] in which it was taken.
pub(crate) struct Storage {
    pub bytes: usize,
    /// The terms of the first copy, if that is on loan.
    pub terms: LoanTerms,
    /// Whether the first copy is someone else's, and only good until the present call ends.
    for_call: Cell<bool>,
    /// How many [`Lending`](crate::Lending)s there are, whose holders may write to the only copy.
    pub borrowers: Cell<usize>,
    /// Warnings from the making of these bytes, to be reported when they are first read.
    pub unreported: RefCell<Vec<Suspect>>,
    copies: RefCell<Vec<Memory>>,
    pins: Cell<usize>,
    pub anchors: Cell<usize>,
    /// When it was last used, by [`spill::tick`].
    pub used: Cell<u64>,
    enrolled: Cell<bool>,
    /// Whether this was evicted from a full GPU, or was computed on the CPU from storage that was.
    pub spilled: Cell<bool>,
    /// For the result of an assignment, the bytes that it takes to undo all the assignments that
    /// have been made in place since the array was last copied whole.
    pub undo_bytes: Cell<Option<usize>>,
    /// The additions that the CPU has spent on each value, in making it and in reducing it.
    pub effort: Cell<usize>,
}

/// Keeps a storage's copies from being replaced or changed.
pub(crate) struct Pin(pub Rc<Storage>);

impl Pin {
    pub fn new(storage: Rc<Storage>) -> Pin {
        storage.pins.set(storage.pins.get() + 1);
        Pin(storage)
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.0.pins.set(self.0.pins.get() - 1);
    }
}

impl Storage {
    pub fn of(memory: Memory, bytes: usize) -> Rc<Storage> {
        Storage::under(LoanTerms::default(), memory, bytes)
    }

    pub fn under(terms: LoanTerms, memory: Memory, bytes: usize) -> Rc<Storage> {
        let storage = Rc::new(Storage {
            bytes,
            terms,
            copies: Vec::with_capacity(1).into(),
            for_call: false.into(),
            borrowers: 0.into(),
            unreported: RefCell::default(),
            anchors: 0.into(),
            used: spill::tick().into(),
            enrolled: false.into(),
            spilled: false.into(),
            pins: 0.into(),
            undo_bytes: None.into(),
            effort: 0.into(),
        });
        storage.add(memory);
        storage
    }

    /// Storage over memory that its owner may change once the present call has ended.
    pub fn for_this_call(memory: Memory, bytes: usize) -> Rc<Storage> {
        let storage = Storage::of(memory, bytes);
        storage.for_call.set(true);
        call::note_loan(&storage);
        storage
    }

    /// Replaces memory that was borrowed for a call with a copy. Pinned storage is left alone,
    /// since whoever pinned it has its address, and so has asked for that very memory.
    pub fn end_loan(self: &Rc<Self>) -> Result<()> {
        if self.pins.get() > 0 {
            return Ok(());
        }
        let device = self.first_device();
        if self.copies.borrow().len() == 1 {
            let (from, copy) = (self.address(device)?, Memory::new(device, self.bytes)?);
            // SAFETY: both hold `self.bytes`, and the copy is new.
            unsafe { device.copy(from, copy.address(), self.bytes) }?;
            self.add(copy);
        }
        let _borrowed = self.copies.borrow_mut().remove(0);
        self.for_call.set(false);
        Ok(())
    }

    /// Whether other arrays may share this storage: it is not on loan, and nobody can write to it.
    pub fn is_shareable(&self) -> bool {
        self.terms == LoanTerms::default() && !self.for_call.get() && self.borrowers.get() == 0
    }

    /// The device of the copy that any others were made from.
    pub fn first_device(&self) -> Device {
        self.source(|_| true).expect("storage has a copy somewhere")
    }

    fn add(self: &Rc<Self>, copy: Memory) {
        if matches!(copy, Memory::Gpu(_)) && !self.enrolled.replace(true) {
            spill::enrol(self);
        }
        self.copies.borrow_mut().push(copy);
    }

    /// Whether there is a copy in our own memory on the GPU `device`.
    pub fn owns_copy(&self, device: Device) -> bool {
        self.copies
            .borrow()
            .iter()
            .any(|copy| matches!(copy, Memory::Gpu(_)) && copy.device() == device)
    }

    /// Evicts the copy on the GPU `device`. If it is the only copy, it is first downloaded to the
    /// host.
    pub fn leave(self: &Rc<Self>, device: Device) -> Result<()> {
        if self.copies.borrow().len() == 1 {
            self.address(Device::Cpu)?;
        }
        self.spilled.set(true);
        self.effort.set(0);
        self.copies.borrow_mut().retain(|copy| copy.device() != device);
        Ok(())
    }

    /// The mapped file that this is part of, and its address there.
    pub fn file(&self) -> Option<(Rc<MappedFile>, usize)> {
        match self.copies.borrow().first()? {
            Memory::Mapped(file, address) => Some((file.clone(), *address)),
            _ => None,
        }
    }

    /// Unfilled storage and its address. It must be filled before anyone else sees it.
    pub fn allocate(device: Device, bytes: usize) -> Result<(Rc<Storage>, usize)> {
        let memory = Memory::new(device, bytes)?;
        let address = memory.address();
        Ok((Storage::of(memory, bytes), address))
    }

    fn find(&self, device: Device) -> Option<usize> {
        self.copies.borrow().iter().find(|copy| copy.device() == device).map(Memory::address)
    }

    /// The first device that has a copy and satisfies `wanted`.
    fn source(&self, wanted: impl Fn(&Device) -> bool) -> Option<Device> {
        self.copies.borrow().iter().map(Memory::device).find(wanted)
    }

    pub fn is_on(&self, device: Device) -> bool {
        self.source(|source| *source == device).is_some()
    }

    /// A GPU that has the bytes.
    pub fn holder(&self) -> Option<u32> {
        match self.source(|source| *source != Device::Cpu)? {
            Device::Gpu(id) => Some(id),
            Device::Cpu => None,
        }
    }

    pub fn home(&self) -> Home {
        Home { gpu: self.holder(), mapped: self.file().is_some() }
    }

    /// The address of the copy on `device`, which is made if need be.
    pub fn address(self: &Rc<Self>, device: Device) -> Result<usize> {
        self.used.set(spill::tick());
        if !self.unreported.borrow().is_empty() {
            warnings::found(self.unreported.take());
        }
        self.file().map_or(Ok(()), |(file, _)| file.check())?;
        if self.terms.live {
            note_live_read();
        }
        let Some(address) = self.find(device) else {
            let copy = Memory::new(device, self.bytes)?;
            let address = copy.address();
            self.transfer(device, address)?;
            self.add(copy);
            return Ok(address);
        };
        // The lender may have written since this copy was made.
        if self.terms.live && self.source(|_| true) != Some(device) {
            self.transfer(device, address)?;
        }
        Ok(address)
    }

    /// Fills the copy at `to` on `device` from one elsewhere.
    fn transfer(self: &Rc<Self>, device: Device, to: usize) -> Result<()> {
        let activity = if device == Device::Cpu { Activity::Download } else { Activity::Upload };
        // SAFETY: both copies hold `self.bytes`.
        timed(activity, self.bytes, || unsafe {
            match device {
                Device::Cpu => {
                    let id = self.holder().expect("storage has a copy somewhere");
                    let drain = |range: Range<usize>, stage| {
                        Device::Cpu.copy(stage, to + range.start, range.len())
                    };
                    Gpu::open(id)?.download(self.address(Device::Gpu(id))?, self.bytes, drain)
                }
                Device::Gpu(id) => {
                    let from = self.address(Device::Cpu)?;
                    let fill = |range: Range<usize>, stage| {
                        Device::Cpu.copy(from + range.start, stage, range.len())
                    };
                    Gpu::open(id)?.upload(to, self.bytes, fill)
                }
            }
        })
    }

    /// Copies `bytes` bytes, beginning at offset `start`, to the address `to` on `device`.
    ///
    /// # Safety
    /// The range must be within the storage, and `to` must be other memory that has room for it.
    pub unsafe fn copy_part(
        self: &Rc<Self>,
        start: usize,
        bytes: usize,
        device: Device,
        to: usize,
    ) -> Result<()> {
        // SAFETY: the caller's duties.
        unsafe {
            match device {
                Device::Gpu(_) if !self.is_on(device) && start == 0 && bytes == self.bytes => {
                    self.transfer(device, to)
                }
                _ => device.copy(self.address(device)? + start, to, bytes),
            }
        }
    }

    /// Whether the memory on the host is a buffer of ours.
    pub fn is_own_host_buffer(&self) -> bool {
        self.copies.borrow().iter().any(|copy| matches!(copy, Memory::Host(_)))
    }

    /// Whether there is only one copy, which is in our own buffer on `device`.
    pub fn is_only_on(&self, device: Device) -> bool {
        let copies = self.copies.borrow();
        matches!(&copies[..], [only @ (Memory::Host(_) | Memory::Gpu(_))] if only.device() == device)
    }

    /// The address of the copy on `device`, for a plan that alone holds the storage and is about to
    /// change it. Other copies would become stale, so they are dropped.
    pub fn address_for_writing(self: &Rc<Self>, device: Device) -> Result<usize> {
        let address = self.address(device)?;
        self.copies.borrow_mut().retain(|copy| copy.device() == device);
        self.undo_bytes.set(None);
        Ok(address)
    }
}

/// A typed view of storage. Its layout always stays within the storage.
#[derive(Clone)]
pub(crate) struct Stored {
    pub storage: Rc<Storage>,
    pub dtype: DType,
    pub layout: Layout,
}

impl Stored {
    /// An unfilled column-major array, and its address.
    pub fn columns(device: Device, dtype: DType, dims: &[usize]) -> Result<(Stored, usize)> {
        let (storage, address) =
            Storage::allocate(device, mxnd_tensor::checked_len(dims)? * dtype.size())?;
        Ok((Stored { storage, dtype, layout: Layout::column_major(dims) }, address))
    }

    /// A layout with no memory behind it, for an empty array or for a stand-in that is never read.
    pub fn empty(dtype: DType, layout: Layout) -> Stored {
        // SAFETY: no bytes are ever read.
        let nothing = unsafe { Borrowed::new(align_of::<u128>(), 0, Box::new(())) };
        Stored {
            storage: Storage::of(Memory::Borrowed(nothing), 0),
            dtype,
            layout: Layout { offset: 0, ..layout },
        }
    }

    /// The address of the first element on `device`.
    pub fn address(&self, device: Device) -> Result<usize> {
        Ok(self.storage.address(device)? + self.layout.offset * self.dtype.size())
    }

    pub fn is_on(&self, device: Device) -> bool {
        self.storage.is_on(device)
    }

    /// Whether this is all of its storage, in column-major order.
    pub fn is_whole(&self) -> bool {
        let axes = Order::Column.axes(self.layout.dims.len());
        self.layout.is_dense(&axes) && self.storage.bytes == self.layout.len() * self.dtype.size()
    }
}
