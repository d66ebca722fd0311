//! What happens when a GPU is full. Idle arrays are evicted to the host, and if that is not enough,
//! the work runs on the CPU.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use mxnd_cuda::Gpu;
use mxnd_tensor::{Kind, Result};

use crate::storage::Storage;
use crate::{Device, Placement};

thread_local! {
    /// Counts uses of storage, to tell which has been idle longest.
    static CLOCK: Cell<u64> = const { Cell::new(0) };
    /// The clock when the work in progress began. That work may hold the address of any storage
    /// used since.
    static BUSY_SINCE: Cell<Option<u64>> = const { Cell::new(None) };
    /// All storage that has had a copy on a GPU, and some that is gone.
    static RESIDENTS: RefCell<Vec<Weak<Storage>>> = const { RefCell::new(Vec::new()) };
}

pub(crate) fn tick() -> u64 {
    CLOCK.replace(CLOCK.get() + 1) + 1
}

pub(crate) fn enrol(storage: &Rc<Storage>) {
    RESIDENTS.with_borrow_mut(|all| {
        if all.len() == all.capacity() {
            all.retain(|storage| storage.strong_count() > 0);
            all.reserve(all.len());
        }
        all.push(Rc::downgrade(storage));
    });
}

/// Prevents storage from being evicted from any GPU. A pinned or exported array holds one.
pub(crate) struct Anchor(Rc<Storage>);

impl Anchor {
    pub fn on(device: Device, storage: &Rc<Storage>) -> Option<Anchor> {
        (device != Device::Cpu).then(|| {
            storage.anchors.update(|count| count + 1);
            Anchor(storage.clone())
        })
    }
}

impl Drop for Anchor {
    fn drop(&mut self) {
        self.0.anchors.update(|count| count - 1);
    }
}

/// A guard for work on a GPU. Eviction only happens while one exists, since otherwise we could not
/// tell which storage is idle.
struct Busy(Option<u64>);

impl Busy {
    fn begin() -> Busy {
        Busy(BUSY_SINCE.replace(BUSY_SINCE.get().or_else(|| Some(tick()))))
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        BUSY_SINCE.set(self.0);
    }
}

impl Placement {
    /// Runs `work` on `device`, or for an unpinned array on the CPU if a GPU has no room for it.
    pub(crate) fn run<T>(
        self,
        device: Device,
        mut work: impl FnMut(Device) -> Result<T>,
    ) -> Result<T> {
        if device == Device::Cpu {
            return work(device);
        }
        let _busy = Busy::begin();
        match work(device) {
            Err(error) if error.kind == Kind::Memory && self == Placement::Auto => {
                work(Device::Cpu)
            }
            outcome => outcome,
        }
    }
}

/// Evicts the storage that has been idle longest from `gpu`, to make room for `bytes`. Returns
/// false if eviction could not help.
pub(crate) fn evict(gpu: &Gpu, bytes: usize) -> Result<bool> {
    let Some(since) = BUSY_SINCE.get() else { return Ok(false) };
    let device = Device::Gpu(gpu.id);
    let is_idle = |storage: &Storage| {
        storage.anchors.get() == 0 && storage.used.get() < since && storage.owns_copy(device)
    };
    let mut idle: Vec<_> = RESIDENTS.with_borrow(|all| {
        all.iter().filter_map(Weak::upgrade).filter(|storage| is_idle(storage)).collect()
    });
    let movable: usize = idle.iter().map(|storage| storage.bytes).sum();
    // A buffer is up to a sixteenth larger than its storage.
    if gpu.usage().live.saturating_sub(movable + movable / 16) + bytes > gpu.share() {
        return Ok(false);
    }
    idle.sort_by_key(|storage| storage.used.get());
    // Each shortage costs a full collection, so evict enough for many small arrays at once.
    let (wanted, mut moved) = (bytes.max(gpu.share() / 16), 0);
    for storage in idle {
        // Making room on the host can run finalizers, which can use any array.
        if moved < wanted && is_idle(&storage) {
            storage.leave(device)?;
            moved += storage.bytes.max(1);
        }
    }
    Ok(moved > 0)
}
