//! Memory that someone else may write: memory that we borrow for one call, and memory that we lend.
//!
//! Arrays share storage freely because it never changes. So memory that may change must never be
//! the storage of a second array once a call has returned.

use std::rc::Rc;

use mxnd_cpu::Borrowed;
use mxnd_tensor::{DType, Layout, Result, checked_len};

use crate::array::Node;
use crate::shared::GpuLoan;
use crate::storage::{Memory, Pin, Storage, Stored};
use crate::{Array, Device, Export, Placement, recycle};

/// A loan of our values to another library, which may write to them. While the loan lasts, work on
/// those values is done at once or on a copy.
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
    /// An array over memory that is valid only until the present [`Call`](crate::Call) ends.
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

    /// Returns these values in a form that work can be recorded on. If they are lent out, we borrow
    /// them back for this call, so that whatever still reads them when it ends gets a copy.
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

    /// Whether this array is dense in our own buffer on `device`, and nothing else can read that
    /// buffer. If so, the buffer is never recycled, since what is written there could not be
    /// computed again.
    pub(crate) fn is_sole_reader(&self, device: Device) -> bool {
        recycle::forget_definitions();
        let is_sole = |base: &Rc<Node>| {
            let is_exclusive =
                base.state.value.borrow().as_ref().is_some_and(|own| own.is_exclusive(device));
            if is_exclusive {
                recycle::make_permanent(base);
            }
            is_exclusive && Rc::strong_count(base) == 1
        };
        let is_dense = self.layout().is_dense(&self.layout().order());
        Rc::strong_count(&self.0) == 1 && is_dense && self.0.with_base(is_sole)
    }

    /// Lends the stored values, which no other array may be reading unless they are live.
    pub(crate) fn lend(&self) -> Result<Lending> {
        let storage = self.stored()?.storage;
        let export = self.export(storage.first_device())?;
        storage.borrowers.update(|count| count + 1);
        Ok(Lending { export, storage })
    }
}
