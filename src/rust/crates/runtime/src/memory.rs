//! Allocation, and the pressure that it puts on R's collector.
//!
//! R sees only a small handle for each array, so left alone it would let dead ones pile up. Each
//! device therefore has a budget. When that is spent, the young generation is collected, and older
//! ones only if that frees too little. New memory costs time too, so a pool grows in steps, with a
//! young collection after each.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::time::Instant;

use mxnd_cpu::HostBuffer;
use mxnd_cuda::{DeviceBuffer, Gpu};
use mxnd_tensor::{Result, Usage};

use crate::{Device, recycle, spill};

/// An array of up to this many bytes is smaller than the R objects that a call makes, so R collects
/// it soon enough by itself.
const NEGLIGIBLE: usize = 1024;
/// The least slack of a device. *Slack* is the bytes of dead arrays that we allow before
/// collecting.
const LEAST_SLACK: usize = 512 << 20;
/// The host's slack has room for this many arrays of the size being allocated. With fewer, a loop
/// would need a full collection in every round.
const HOST_SLACK_ARRAYS: usize = 3;
/// A GPU's slack has room for this many of its largest arrays, since it could process gigabytes in
/// the time that one collection takes.
const GPU_SLACK_ARRAYS: usize = 64;

/// The least cost of the page faults on new host memory, in seconds for each byte.
const PAGE_COST: f64 = 0.25e-9;
/// A pool's first step ends once growing has taken this many seconds. The pool must also have grown
/// by this many arrays, since any array that is alive at a collection is slow to be freed.
const FIRST_STEP: f64 = 8e-3;
const FIRST_STEP_ARRAYS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Collection {
    Young,
    /// A young collection, straight after another, that makes the next one include the middle
    /// generation too. An array is in that generation if it was alive at a young collection.
    Deepening,
    Full,
}

/// Runs R's collector.
pub type Collector = fn(Collection);

/// The state of a device's budget. A full collection resets the first three fields.
#[derive(Clone, Copy, Default)]
struct Budget {
    /// The fewest live bytes that have been seen. We assume that so many are really in use.
    floor: usize,
    largest: usize,
    /// Whether its last collection was a deepening one.
    deepened: bool,
    /// The [`Source::growth`] at which to collect next, and the seconds of growth between
    /// collections.
    step_end: f64,
    step: f64,
}

thread_local! {
    static COLLECTOR: Cell<Option<Collector>> = const { Cell::new(None) };
    static BUDGETS: RefCell<HashMap<Device, Budget>> = RefCell::default();
}

/// Installs the collector and returns the previous one. It must be None whenever R cannot collect.
///
/// A collection runs finalizers, which drop arrays and may even call us. So nothing may hold a lock
/// or a `RefCell` borrow while it allocates through this module.
pub fn set_collector(collector: Option<Collector>) -> Option<Collector> {
    COLLECTOR.replace(collector)
}

pub fn host_usage() -> Usage {
    mxnd_cpu::usage()
}

/// Gives every idle buffer back to the system.
pub fn release_idle() {
    recycle::reset();
    mxnd_cpu::release_idle();
    Gpu::all_open().into_iter().for_each(Gpu::release_idle);
}

/// Unfilled host memory.
pub fn on_host(bytes: usize) -> Result<HostBuffer> {
    Source(None).make_room(bytes);
    match (HostBuffer::new(bytes), COLLECTOR.get()) {
        (Err(_), Some(collect)) if bytes <= mxnd_cpu::capacity() => {
            collect(Collection::Full);
            HostBuffer::new(bytes)
        }
        (outcome, _) => outcome,
    }
}

pub(crate) fn on_gpu(gpu: &'static Gpu, bytes: usize) -> Result<DeviceBuffer> {
    Source(Some(gpu)).make_room(bytes);
    gpu.allocate(bytes)
}

/// Frees memory on a GPU that is full even with its pool empty, and returns whether to retry. The
/// first round collects dead arrays, and later rounds evict idle ones.
pub(crate) fn relieve(gpu: &Gpu, bytes: usize, round: usize) -> Result<bool> {
    match COLLECTOR.get() {
        Some(collect) if round == 0 => {
            collect(Collection::Full);
            Ok(true)
        }
        _ => spill::evict(gpu, bytes),
    }
}

/// The pool of a GPU, or else of the host.
#[derive(Clone, Copy)]
struct Source(Option<&'static Gpu>);

impl Source {
    fn device(self) -> Device {
        self.0.map_or(Device::Cpu, |gpu| Device::Gpu(gpu.id))
    }

    fn usage(self) -> Usage {
        self.0.map_or_else(host_usage, Gpu::usage)
    }

    /// The seconds that the pool has spent on getting memory.
    fn growth(self) -> f64 {
        match self.0 {
            Some(gpu) => gpu.growth().time.as_secs_f64(),
            None => mxnd_cpu::growth().bytes as f64 * PAGE_COST,
        }
    }

    fn capacity(self) -> usize {
        self.0.map_or_else(mxnd_cpu::capacity, Gpu::share)
    }

    fn budget(self) -> Budget {
        let known =
            BUDGETS.with_borrow(|budgets| budgets.get(&self.device()).copied()).unwrap_or_default();
        Budget { floor: known.floor.min(self.usage().live), ..known }
    }

    /// How many bytes of dead arrays to allow while allocating one of `bytes`. That is at most half
    /// of what is free, or a 64th of the capacity if that is more.
    fn slack(self, budget: Budget, bytes: usize) -> usize {
        let used = budget.floor + self.usage().borrowed;
        let wanted = match self.0 {
            Some(_) => GPU_SLACK_ARRAYS * budget.largest,
            None => (used / 2 * 3).max(bytes.saturating_mul(HOST_SLACK_ARRAYS)),
        };
        let room = self.capacity().saturating_sub(used) / 2;
        wanted.max(LEAST_SLACK).min(room.max(self.capacity() / 64))
    }

    fn make_room(self, bytes: usize) {
        let matters = |_: &Collector| bytes > NEGLIGIBLE && bytes <= self.capacity();
        let Some(collect) = COLLECTOR.get().filter(matters) else { return };
        let mut budget = self.budget();
        budget.largest = budget.largest.max(bytes);
        let slack = self.slack(budget, bytes);
        let wanted = self.usage().live + bytes - budget.floor;
        if wanted > slack {
            budget = self.reclaim(collect, budget, bytes);
            budget.step_end = self.growth() + budget.step;
        } else if wanted > FIRST_STEP_ARRAYS * bytes
            && self.growth() > budget.step_end.max(FIRST_STEP)
        {
            let start = Instant::now();
            collect(Collection::Young);
            // Collect again once growing has cost as much as this collection. Back off if it freed
            // little.
            let futile = self.usage().live > budget.floor + wanted / 2;
            budget.step =
                start.elapsed().as_secs_f64() + if futile { 2.0 * budget.step } else { 0.0 };
            budget.step_end = self.growth() + budget.step;
        }
        BUDGETS.with_borrow_mut(|budgets| budgets.insert(self.device(), budget));
    }

    /// Collects as few generations as will do when the budget is spent, and returns the new budget.
    fn reclaim(self, collect: Collector, budget: Budget, bytes: usize) -> Budget {
        let slack = self.slack(budget, bytes);
        let held = || self.usage().live.saturating_sub(budget.floor);
        // With less room than this, the next collection would come too soon.
        let crowded = || held() + bytes > slack - slack / 16;
        collect(Collection::Young);
        if !budget.deepened {
            if held() <= slack / 2 && !crowded() {
                return budget;
            }
            collect(Collection::Deepening);
            // Arrays that are in use would be promoted to the oldest generation, so put off
            // collecting the middle one if there is room.
            if !crowded() {
                return Budget { deepened: true, ..budget };
            }
            collect(Collection::Young);
        }
        // Apart from the latest array, what remains is either in use or dead in the oldest
        // generation.
        if held() > slack / 4 + bytes || crowded() {
            collect(Collection::Full);
            return Budget { floor: self.usage().live, largest: bytes, deepened: false, ..budget };
        }
        Budget { deepened: false, ..budget }
    }
}
