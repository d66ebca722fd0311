//! Which device a stage of a plan runs on.

use std::rc::Rc;

use mxnd_cuda::Gpu;

use crate::array::Graph;
use crate::bounds::Backlog;
use crate::context::{Home, MOVE_EFFORT, Reason, worth_moving};
use crate::plan::{Plan, Stage, Structure};
use crate::storage::Storage;
use crate::{Array, Device, Placement, TINY, keep, settings};

/// An array that was evicted from a GPU may evict others in order to return, but only after this
/// many additions on each of its values.
const RETURN_EFFORT: usize = 256;

/// What routing needs to know of some work.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    pub placement: Placement,
    /// The device that the work is pinned to, or that part of it has run on before.
    pub device: Option<Device>,
    /// The size of the work as a number of values, and its cost in additions for each.
    pub size: usize,
    pub cost: usize,
    /// The bytes of its results.
    pub bytes: usize,
    /// Whether the work makes just one pass over its inputs, so that a mapped file is not worth
    /// uploading.
    pub streams: bool,
}

/// What routing needs to know of a buffer.
#[derive(Clone, Copy, Default)]
pub(crate) struct Site {
    pub home: Home,
    /// An id for the buffer, and its size in bytes, which is 0 for a mapped file.
    pub extent: (usize, usize),
    pub effort: usize,
    pub spilled: bool,
}

impl Site {
    pub fn of(storage: &Rc<Storage>) -> Site {
        let home = storage.home();
        let extent = (Rc::as_ptr(storage).addr(), if home.mapped { 0 } else { storage.bytes });
        Site { home, extent, effort: storage.effort.get(), spilled: storage.spilled.get() }
    }
}

pub(crate) struct Route {
    pub device: Device,
    pub reason: Reason,
    /// The additions spent on each value of the result, including those spent on its long inputs.
    pub effort: usize,
    /// Whether an input was evicted from a full GPU.
    pub spilled: bool,
}

impl Demand {
    /// Chooses the device. `inputs` has each buffer that is read, and whether it is about as long
    /// as the work.
    pub fn route(&self, inputs: impl Iterator<Item = (Site, bool)> + Clone) -> Route {
        let (mut home, mut effort, mut spilled) = (Home::default(), 0, false);
        for (site, is_long) in inputs.clone() {
            home = home.and(site.home);
            effort = effort.max(if is_long && self.cost > 0 { site.effort } else { 0 });
            spilled |= site.spilled;
        }
        (home.mapped, effort) = (home.mapped && self.streams, effort + self.cost);
        let (device, reason) = match (self.placement, self.device) {
            (Placement::Auto, Some(device)) => (device, Reason::Repeated),
            _ => match self.placement.route(self.size, home) {
                small @ (_, Reason::Small) => {
                    worth_moving(self.size, effort).map_or(small, |gpu| (gpu, Reason::Busy))
                }
                route => route,
            },
        };
        let overflows = |gpu: &Gpu| {
            // At first, evicted arrays return only if the GPU has spare room. If arrays kept
            // evicting each other, all the time would go on transfers.
            let yields = reason != Reason::Resident && effort < RETURN_EFFORT && spilled;
            let others = if yields { gpu.usage().live } else { 0 };
            let mut buffers: Vec<_> = inputs.map(|input| input.0.extent).collect();
            buffers.sort_unstable();
            buffers.dedup();
            others + buffers.iter().map(|own| own.1).sum::<usize>() + self.bytes > gpu.share()
        };
        match device {
            Device::Gpu(id) if reason != Reason::Pinned && Gpu::open(id).is_ok_and(overflows) => {
                Route { device: Device::Cpu, reason: Reason::NoRoom, effort, spilled }
            }
            _ => Route { device, reason, effort, spilled },
        }
    }
}

impl Stage {
    pub fn route(&self, site: impl Fn(usize) -> Site + Clone) -> Route {
        self.demand.route(self.reads.iter().map(move |&(entry, is_long)| (site(entry), is_long)))
    }
}

/// The plan for a pending array, and where its stages would run as things stand.
pub(crate) struct Forecast {
    pub graph: Graph,
    pub plan: Rc<Plan>,
    pub routes: Vec<Route>,
}

impl Array {
    pub(crate) fn forecast(&self) -> Forecast {
        let mut graph = Graph::of([&self.base().0]);
        let notes = keep::notes(&graph, false);
        let plan = Plan::of(Structure {
            items: std::mem::take(&mut graph.items),
            notes,
            has_destination: false,
        });
        let storages =
            graph.entries.iter().map(|entry| entry.node.with_base(|base| base.state.storage()));
        let mut sites: Vec<_> =
            storages.map(|own| own.as_ref().map(Site::of).unwrap_or_default()).collect();
        let mut routes = Vec::new();
        for stage in &plan.stages {
            let route = stage.route(|entry| sites[entry]);
            let gpu = if let Device::Gpu(id) = route.device { Some(id) } else { None };
            for output in &stage.outputs {
                sites[output.entry] = Site {
                    home: Home { gpu, mapped: false },
                    extent: (output.entry, output.bytes),
                    effort: route.effort,
                    spilled: route.spilled && gpu.is_none(),
                };
            }
            routes.push(route);
        }
        Forecast { graph, plan, routes }
    }

    /// Where this array would be computed, or if it is stored, where work on it alone would run.
    pub(crate) fn route(&self) -> Route {
        let Some(stored) = self.if_stored() else {
            return self.forecast().routes.pop().expect("a stage");
        };
        let demand = Demand {
            placement: self.placement(),
            device: None,
            size: self.len(),
            cost: 0,
            bytes: 0,
            streams: true,
        };
        demand.route([(Site::of(&stored.storage), true)].into_iter())
    }

    /// The device of [`Array::route`]. Nothing is computed.
    pub fn device(&self) -> Device {
        match self.placement() {
            Placement::Pinned(device) => device,
            _ if Backlog::of(&self.0).is_tiny
                && settings().gpu_threshold >= TINY.get().pow(2)
                && Gpu::all_open().is_empty() =>
            {
                Device::Cpu
            }
            _ => self.route().device,
        }
    }

    /// Whether work on this array runs on a GPU, or could move to one if there were enough of it.
    pub fn may_run_on_gpu(&self) -> bool {
        self.device() != Device::Cpu
            || (self.placement() == Placement::Auto
                && worth_moving(self.len(), MOVE_EFFORT).is_some())
    }
}
