//! Bytes that we never change as far as anyone can tell, and the devices that have a copy of them.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use mxnd_cpu::{Borrowed, HostBuffer};
use mxnd_cuda::{DeviceBuffer, Gpu};
use mxnd_tensor::{DType, Job, Lane, Layout, Result, Space};

use crate::context::Home;
use crate::shared::{GpuLoan, Terms, note_live_read};
use crate::warnings::{self, Suspect};
use crate::write::Undo;
use crate::{Device, MappedFile, Placement, call, memory, spill};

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

/// A later version that took the buffer, and how to get the earlier bytes back from it.
struct Heir {
    storage: Rc<Storage>,
    device: Device,
    undo: Undo,
}

/// A copy is added when a device needs one.
///
/// An assignment may hand the only copy on to the new value; see [`Storage::bequeath`]. So an
/// address is good until the next assignment, or for as long as a [`Pin`] lives. One on a GPU also
/// needs an [`Anchor`](spill::Anchor) to outlast the [`Placement::run`] that it was taken in.
pub(crate) struct Storage {
    pub bytes: usize,
    /// Those of the first copy, if it is on loan.
    pub terms: Terms,
    /// Whether the first copy is someone else's, and only good until the present call ends.
    for_call: Cell<bool>,
    /// How many [`Lending`](crate::Lending)s there are, whose holders may write to the only copy.
    pub borrowers: Cell<usize>,
    /// Warnings from the making of these bytes, to be reported when they are first read.
    pub unreported: RefCell<Vec<Suspect>>,
    copies: RefCell<Vec<Memory>>,
    heir: RefCell<Option<Rc<Heir>>>,
    pins: Cell<usize>,
    pub anchors: Cell<usize>,
    /// When it was last used, by [`spill::tick`].
    pub used: Cell<u64>,
    enrolled: Cell<bool>,
    /// Whether it had to leave a full GPU, or was made on the CPU from storage that had to.
    pub spilled: Cell<bool>,
    /// For the result of an assignment: the bytes of undo records since it was last copied whole.
    pub debt: Cell<Option<usize>>,
    /// The additions that the CPU has spent on each value, in making it and in reducing it.
    pub effort: Cell<usize>,
}

/// Keeps a storage's copies where and as they are.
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
        Storage::under(Terms::default(), memory, bytes)
    }

    pub fn under(terms: Terms, memory: Memory, bytes: usize) -> Rc<Storage> {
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
            heir: None.into(),
            pins: 0.into(),
            debt: None.into(),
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

    pub fn is_borrowed_for_call(&self) -> bool {
        self.for_call.get()
    }

    /// Gives up memory that was borrowed for a call, for a copy. Whoever has pinned it was given
    /// its address, and so has asked for the memory itself.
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

    /// Whether other arrays may share this: it is ours, and nobody can write to it.
    pub fn is_shareable(&self) -> bool {
        self.terms == Terms::default() && !self.for_call.get() && self.borrowers.get() == 0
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

    /// Gives up the copy on the GPU `device`, for one on the host if there is no other.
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

    /// The first device that is `wanted` and can have the bytes without a transfer.
    fn source(&self, wanted: impl Fn(&Device) -> bool) -> Option<Device> {
        let inherited = self.heir.borrow().as_ref().map(|heir| heir.device);
        self.copies.borrow().iter().map(Memory::device).chain(inherited).find(wanted)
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
        self.restore()?;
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
        // SAFETY: both copies hold `self.bytes`.
        unsafe {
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
        }
    }

    /// Whether the memory on the host is a buffer of ours.
    pub fn is_own_host_buffer(&self) -> bool {
        self.copies.borrow().iter().any(|copy| matches!(copy, Memory::Host(_)))
    }

    /// Whether the one copy is ours, on `device`, and out of everyone else's reach.
    pub fn can_bequeath(&self, device: Device) -> bool {
        let copies = self.copies.borrow();
        self.pins.get() == 0
            && matches!(&copies[..], [only @ (Memory::Host(_) | Memory::Gpu(_))] if only.device() == device)
    }

    /// New storage that takes over the buffer, and may be changed in the ways that `undo` reverts.
    ///
    /// R cannot tell us whether an old value is still needed. Usually it is not, and it then
    /// costs nothing more; if it is read again, it is rebuilt from its heirs.
    pub fn bequeath(&self, device: Device, undo: Undo) -> Rc<Storage> {
        assert!(self.can_bequeath(device));
        let storage = Storage::of(self.copies.take().remove(0), self.bytes);
        self.heir.replace(Some(Rc::new(Heir { storage: storage.clone(), device, undo })));
        storage
    }

    /// Takes the bytes back from the heirs, if they have them.
    pub fn restore(self: &Rc<Self>) -> Result<()> {
        let first = self.heir.borrow().clone();
        let line: Vec<Rc<Heir>> =
            std::iter::successors(first, |heir| heir.storage.heir.borrow().clone()).collect();
        let Some(last) = line.last() else { return Ok(()) };
        let near = last.storage.holder().map_or(Device::Cpu, Device::Gpu);
        self.add(Placement::Auto.run(near, |device| {
            let from = last.storage.address(device)?;
            let copy = Memory::new(device, self.bytes)?;
            // SAFETY: every version has our size, and each record was made for such a buffer.
            unsafe {
                device.copy(from, copy.address(), self.bytes)?;
                line.iter().rev().try_for_each(|heir| heir.undo.apply(device, copy.address()))?;
            }
            Ok(copy)
        })?);
        self.heir.take();
        Ok(())
    }
}

impl Drop for Storage {
    /// A line of heirs can be too long to drop by recursion.
    fn drop(&mut self) {
        let mut next = self.heir.take();
        while let Some(heir) = next.and_then(Rc::into_inner) {
            next = Rc::into_inner(heir.storage).and_then(|storage| storage.heir.take());
        }
    }
}

impl Device {
    /// # Safety
    /// Both ranges must be this device's memory, and apart.
    unsafe fn copy(self, from: usize, to: usize, bytes: usize) -> Result<()> {
        let lane = if (from | to | bytes).is_multiple_of(4) { Lane::I32 } else { Lane::B8 };
        // SAFETY: the caller's duties, and the ranges are aligned for `lane`.
        unsafe { self.map(&Job::copy(lane, from), &Space::flat(bytes / lane.size(), 1), to) }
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
    /// An unfilled dense array whose axes run from fastest to slowest as in `axes`, and its address.
    pub fn allocate(
        device: Device,
        dtype: DType,
        dims: &[usize],
        axes: &[usize],
    ) -> Result<(Stored, usize)> {
        let len = mxnd_tensor::checked_len(dims)?;
        let (storage, address) = Storage::allocate(device, len * dtype.size())?;
        Ok((Stored { storage, dtype, layout: Layout::dense(dims, axes) }, address))
    }

    /// The same, column-major.
    pub fn columns(device: Device, dtype: DType, dims: &[usize]) -> Result<(Stored, usize)> {
        Stored::allocate(device, dtype, dims, &mxnd_tensor::Order::Column.axes(dims.len()))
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
        let axes = mxnd_tensor::Order::Column.axes(self.layout.dims.len());
        self.layout.is_dense(&axes) && self.storage.bytes == self.layout.len() * self.dtype.size()
    }
}
