//! Allocation, and the pressure that it puts on R's collector.
//!
//! R sees only a small handle for each array, so left alone it would let dead ones pile up. Each
//! device therefore has a budget. When that is spent, the young generation is collected, and the
//! whole heap only if that frees too little.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use mxnd_cpu::HostBuffer;
use mxnd_cuda::{DeviceBuffer, Gpu};
use mxnd_tensor::{Kind, Result, Usage};

use crate::Device;

/// The dead arrays that the host may always hold.
const HOST_SLACK: usize = 420 << 20;
/// An array that was alive at a young collection moves to the next generation, which R collects
/// along with every 21st. That many take a third of the time of a full one.
const YOUNG_COLLECTIONS: usize = 21;
/// Asking the driver for this many large buffers takes about as long as one collection.
const MISSES_PER_COLLECTION: usize = 16;
const LARGE: usize = 1 << 20;

/// Runs R's collector: all of it, or only the young generation.
pub type Collector = fn(full: bool);

#[derive(Clone, Copy)]
struct Budget {
    /// Live bytes may rise to this before a collection.
    limit: usize,
    misses: usize,
}

thread_local! {
    static COLLECTOR: Cell<Option<Collector>> = const { Cell::new(None) };
    static BUDGETS: RefCell<HashMap<Device, Budget>> = RefCell::default();
}

/// Installs the collector and gives the previous one. There must be none where R cannot collect.
///
/// A collection runs finalizers, which drop arrays and may even call us. So nothing may hold a
/// lock or a `RefCell` borrow while it allocates through this module.
pub fn set_collector(collector: Option<Collector>) -> Option<Collector> {
    COLLECTOR.replace(collector)
}

pub fn host_usage() -> Usage {
    mxnd_cpu::usage()
}

/// Gives every idle buffer back to the system.
pub fn release_idle() {
    mxnd_cpu::release_idle();
    Gpu::all_open().into_iter().for_each(Gpu::release_idle);
}

/// Unfilled host memory.
pub fn on_host(bytes: usize) -> Result<HostBuffer> {
    let slack = |usage: Usage| HOST_SLACK.max((usage.live + usage.borrowed) / 2 * 3);
    let pool = Source {
        device: Device::Cpu,
        capacity: mxnd_cpu::capacity(),
        usage: &host_usage,
        slack: &slack,
    };
    pool.allocate(bytes, || HostBuffer::new(bytes))
}

pub(crate) fn on_gpu(gpu: &'static Gpu, bytes: usize) -> Result<DeviceBuffer> {
    // A collection takes as long as a kernel over gigabytes, so a card gets a wide margin.
    let (usage, slack) = (|| gpu.usage(), |_| gpu.capacity / 4);
    let pool = Source {
        device: Device::Gpu(gpu.id),
        capacity: gpu.capacity,
        usage: &usage,
        slack: &slack,
    };
    pool.allocate(bytes, || gpu.allocate(bytes))
}

/// A device's pool, as the budget sees it.
struct Source<'a> {
    device: Device,
    capacity: usize,
    usage: &'a dyn Fn() -> Usage,
    /// How many bytes of dead arrays to put up with.
    slack: &'a dyn Fn(Usage) -> usize,
}

impl Source<'_> {
    /// The limit that would be right if nothing now live were dead.
    fn fresh_limit(&self) -> usize {
        let usage = (self.usage)();
        let room = self.capacity.saturating_sub(usage.live + usage.borrowed) / 2;
        usage.live + (self.slack)(usage).min(room.max(self.capacity / 64))
    }

    fn allocate<T>(&self, bytes: usize, allocate: impl Fn() -> Result<T>) -> Result<T> {
        let Some(collect) = COLLECTOR.get().filter(|_| bytes <= self.capacity) else {
            return allocate();
        };
        let known = BUDGETS.with_borrow(|budgets| budgets.get(&self.device).copied());
        let mut budget = known.unwrap_or(Budget { limit: usize::MAX, misses: 0 });
        budget.limit = budget.limit.min(self.fresh_limit());
        let spent = |limit| (self.usage)().live + bytes > limit;
        if spent(budget.limit) || budget.misses >= MISSES_PER_COLLECTION {
            budget.misses = 0;
            // With less room than this, the next collection would come too soon.
            let roomy = budget.limit - budget.limit / 16;
            let enough = (0..YOUNG_COLLECTIONS).any(|_| {
                collect(false);
                !spent(roomy)
            });
            if !enough {
                collect(true);
                budget.limit = self.fresh_limit();
            }
        }
        let idle = (self.usage)().pooled;
        let result = match allocate() {
            Err(error) if error.kind == Kind::Memory => {
                collect(true);
                allocate()
            }
            result => result,
        };
        budget.misses += usize::from(
            self.device != Device::Cpu && bytes >= LARGE && (self.usage)().pooled == idle,
        );
        BUDGETS.with_borrow_mut(|budgets| budgets.insert(self.device, budget));
        result
    }
}
