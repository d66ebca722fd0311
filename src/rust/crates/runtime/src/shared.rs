//! Memory that another library lends to us, or that we export to one.

use std::any::Any;
use std::cell::Cell;

use mxnd_cpu::Borrowed;
use mxnd_cuda::Gpu;
use mxnd_tensor::{DType, Layout, Order, Result, checked_len};

use crate::spill::Anchor;
use crate::storage::{Memory, Pin, Storage, Stored};
use crate::{Array, Device, Placement};

/// The terms of a loan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LoanTerms {
    /// The lender may write between our calls. Work on such memory is never left pending.
    pub live: bool,
    /// `out =` must refuse the array.
    pub read_only: bool,
}

/// A range of another library's memory.
pub struct Loan {
    pub device: Device,
    pub address: usize,
    pub bytes: usize,
    pub terms: LoanTerms,
    pub owner: Box<dyn Any>,
}

/// Another library's device memory.
pub(crate) struct GpuLoan {
    pub id: u32,
    pub address: usize,
    _owner: Box<dyn Any>,
}

impl GpuLoan {
    pub fn new(id: u32, address: usize, owner: Box<dyn Any>) -> GpuLoan {
        GpuLoan { id, address, _owner: owner }
    }
}

impl Drop for GpuLoan {
    /// Waits for the GPU, since our queued work may still be reading the memory.
    fn drop(&mut self) {
        let _ = Gpu::open(self.id).and_then(Gpu::wait_for_all);
    }
}

thread_local! {
    static READ_LIVE: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn note_live_read() {
    READ_LIVE.set(true);
}

/// Waits for queued work that reads live memory, so that its lender may write again.
pub fn finish_live_reads() -> Result<()> {
    match READ_LIVE.take() {
        true => Gpu::all_open().into_iter().try_for_each(Gpu::wait),
        false => Ok(()),
    }
}

/// Computed values on a device, for another library to read. While this lives, we neither move nor
/// change them.
pub struct Export {
    pub device: Device,
    /// The address of the first element, which strides start from.
    pub address: usize,
    pub dtype: DType,
    pub layout: Layout,
    /// True only for memory that was lent to us as writable. Several arrays may share any other
    /// memory.
    pub writable: bool,
    _pin: Pin,
    _anchor: Option<Anchor>,
}

impl Drop for Export {
    /// Waits for all streams, since the reader may have queued work on any, and the pool knows only
    /// ours.
    fn drop(&mut self) {
        if let Device::Gpu(id) = self.device {
            let _ = Gpu::open(id).and_then(Gpu::wait_for_all);
        }
    }
}

impl Array {
    /// The elements of `loan` that `layout` picks.
    ///
    /// # Safety
    /// The loan must be aligned for `dtype` and readable while its owner lives, and must not change
    /// unless it is live. `layout` must stay within it.
    pub unsafe fn on_loan(loan: Loan, dtype: DType, layout: Layout, placement: Placement) -> Array {
        let Loan { device, address, bytes, terms, owner } = loan;
        let memory = match device {
            // SAFETY: the caller's duties.
            Device::Cpu => Memory::Borrowed(unsafe { Borrowed::new(address, bytes, owner) }),
            Device::Gpu(id) => Memory::Lent(GpuLoan::new(id, address, owner)),
        };
        Array::of(
            Stored { storage: Storage::under(terms, memory, bytes), dtype, layout },
            placement,
        )
    }

    pub(crate) fn terms(&self) -> LoanTerms {
        self.if_stored().map(|stored| stored.storage.terms).unwrap_or_default()
    }

    /// Returns the same values, copied if their memory is borrowed, lent or read-only.
    pub fn detached(&self) -> Result<Array> {
        match self.if_stored().is_none_or(|stored| stored.storage.is_shareable()) {
            true => Ok(self.clone()),
            false => self.copied(self.device(), None),
        }
    }

    /// Reinterprets these bytes, in column-major order, as an array of `dims` and `dtype` of the
    /// same size.
    pub fn decoded(&self, dims: &[usize], dtype: DType) -> Result<Array> {
        assert!(self.dtype() == DType::U8 && self.len() == checked_len(dims)? * dtype.size());
        self.note_read();
        let bytes = self.copied(self.device(), Some(Order::Column))?.stored()?;
        Ok(Array::of(
            Stored { dtype, layout: Layout::column_major(dims), ..bytes },
            self.placement(),
        ))
    }

    /// Computes the array on the device that work on it would run on, or on the host if it is not
    /// pinned and the GPU has no room. Gives that device.
    pub fn make_resident(&self) -> Result<Device> {
        let stored = self.stored()?;
        self.placement().run(self.device(), |device| stored.address(device).map(|_| device))
    }

    /// The values on `device`, ready for any stream to read.
    pub fn export(&self, device: Device) -> Result<Export> {
        self.note_read();
        let stored = self.stored()?;
        let address = Placement::Pinned(device).run(device, |device| stored.address(device))?;
        device.wait()?;
        let Stored { storage, dtype, layout } = stored;
        let writable = storage.terms == LoanTerms { live: true, read_only: false };
        let _anchor = Anchor::on(device, &storage);
        Ok(Export { device, address, dtype, layout, writable, _pin: Pin::new(storage), _anchor })
    }
}
