//! Memory that someone else may write: theirs that we read for one call, and ours that we lend.
//!
//! Arrays share storage freely because it never changes. So memory that may change must never be
//! the storage of a second array once a call has returned.

use std::rc::Rc;

use mxnd_cpu::Borrowed;
use mxnd_tensor::{DType, Layout, Order, Result, Space, checked_len};

use crate::graph::Graph;
use crate::shared::GpuLoan;
use crate::storage::{Memory, Pin, Storage, Stored};
use crate::{Array, Device, Export, Placement, Terms, call};

/// Values that another library may write to. While this lives, work on them is done at once or on a
/// copy.
pub struct Lending {
    pub export: Export,
    storage: Rc<Storage>,
}

impl Drop for Lending {
    fn drop(&mut self) {
        self.storage.borrowers.update(|count| count - 1);
    }
}

impl Array {
    /// An array over memory that is good until the present [`Call`](crate::Call) ends.
    ///
    /// # Safety
    /// As for [`Array::borrowing`].
    pub unsafe fn for_this_call(memory: Borrowed, dims: &[usize], dtype: DType) -> Result<Array> {
        let storage =
            Storage::for_this_call(Memory::Borrowed(memory), checked_len(dims)? * dtype.size());
        let layout = Layout::column_major(dims);
        Ok(Array::of(Stored { storage, dtype, layout }, Placement::Auto))
    }

    /// Whether another library may change the values between our calls.
    pub fn is_live(&self) -> bool {
        self.if_stored()
            .is_some_and(|own| own.storage.terms.live || own.storage.borrowers.get() > 0)
    }

    /// Whether a write to the memory is meant to reach whoever it is shared with.
    pub fn is_shared_for_writing(&self) -> bool {
        self.is_live() && !self.terms().read_only
    }

    /// These values, but if they are lent, over storage that gets a copy when the call ends.
    pub(crate) fn read_while_lent(&self) -> Result<Array> {
        let is_lent = |own: &Stored| own.storage.borrowers.get() > 0 && !own.storage.terms.live;
        let Some(stored) = self.if_stored().filter(is_lent) else { return Ok(self.clone()) };
        let lent = &stored.storage;
        let device = lent.holder().map_or(Device::Cpu, Device::Gpu);
        let (address, owner) = (lent.address(device)?, Box::new(Pin::new(lent.clone())));
        let memory = match device {
            // SAFETY: the pin keeps the memory, and the borrower does not write during our call.
            Device::Cpu => Memory::Borrowed(unsafe { Borrowed::new(address, lent.bytes, owner) }),
            Device::Gpu(id) => Memory::Lent(GpuLoan::new(id, address, owner)),
        };
        let storage = Storage::for_this_call(memory, lent.bytes);
        Ok(Array::of(Stored { storage, ..stored }, self.placement()))
    }

    /// Whether this value fills a buffer of ours on `device` that nothing else can read.
    pub(crate) fn is_sole_reader(&self, device: Device) -> bool {
        let sole = |own: Stored| {
            let order = Space::best_order(self.dims(), &[&own.layout]);
            // The storage is held by this array, by `own`, and by the array's anchor if it has one.
            Rc::strong_count(&own.storage) == 2 + own.storage.anchors.get()
                && own.storage.anchors.get() == usize::from(self.is_anchored())
                && own.storage.can_bequeath(device)
                && own.layout.is_dense(&order)
        };
        Rc::strong_count(&self.0) == 1 && self.if_stored().is_some_and(sole)
    }

    /// The same values in a new, dense buffer on `device`, in the same order in memory.
    pub(crate) fn copied_to(&self, device: Device) -> Result<Array> {
        let copy = |device| Graph::of(self).compute_on(device, self.dtype(), None);
        Ok(Array::of(self.placement().run(device, copy)?, self.placement()))
    }

    /// Lends the stored values, which no other array may be reading unless they are live.
    pub(crate) fn lend(&self) -> Result<Lending> {
        let storage = self.stored()?.storage;
        let export = self.export(storage.first_device())?;
        storage.borrowers.update(|count| count + 1);
        Ok(Lending { export, storage })
    }

    /// Computes or copies a result now if it would otherwise hold on to more than it should: memory
    /// that is borrowed for this call, or a buffer far larger than itself.
    pub fn unburdened(self) -> Result<Array> {
        if !call::has_burdens() {
            return Ok(self);
        }
        let (graph, len) = (Graph::of(&self), self.len());
        let is_burden = |input: &Stored| {
            // Copying a borrowed input would take as long as doing the work.
            let borrowed = input.storage.is_borrowed_for_call() && input.layout.len() >= len;
            input.storage.dwarfs(len, input.dtype) || (borrowed && self.if_stored().is_none())
        };
        if !graph.inputs.iter().any(is_burden) {
            return Ok(self);
        }
        match self.if_stored() {
            Some(own) => {
                // A view that was asked to be dense keeps even the strides of its extents of 1.
                let dense =
                    |order: &Order| Layout::dense(self.dims(), &order.axes(self.dims().len()));
                let order = Some(Order::Row).filter(|row| dense(row).strides == own.layout.strides);
                Ok(Array::of(graph.compute(self.dtype(), order)?, self.placement()))
            }
            None => self.stored().map(|_| self),
        }
    }
}

impl Storage {
    /// Whether a result of `len` values should be a copy rather than a view of this. A view is free,
    /// so a long one has to be a smaller share of its buffer than a short one.
    pub(crate) fn dwarfs(&self, len: usize, dtype: DType) -> bool {
        const LEAST_BYTES: usize = 1 << 16;
        const SHORT: usize = 1 << 17;
        let ratio = if len <= SHORT { 8 } else { 64 };
        self.bytes >= LEAST_BYTES
            && self.bytes / dtype.size() / ratio > len
            && self.terms == Terms::default()
    }
}
