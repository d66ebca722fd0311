//! Devices, placements and the settings that steer work.

use std::cell::Cell;
use std::fmt;

use mxnd_cpu::{Cpu, Simd, default_threads};
use mxnd_cuda::{Gpu, Limits};
use mxnd_tensor::{Error, Kind, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Device {
    Cpu,
    Gpu(u32),
}

impl Device {
    /// Opens the device, if it needs opening.
    pub fn check(self) -> Result<()> {
        match self {
            Device::Cpu => Ok(()),
            Device::Gpu(id) => Gpu::open(id).map(drop),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Device::Cpu => write!(f, "cpu(0)"),
            Device::Gpu(id) => write!(f, "gpu({id})"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    Auto,
    Pinned(Device),
}

impl Placement {
    /// The placement of a result whose operands have these two placements.
    pub fn join(self, other: Placement) -> Result<Placement> {
        match (self, other) {
            (Placement::Pinned(a), Placement::Pinned(b)) if a != b => Err(Error::new(
                Kind::Device,
                format!(
                    "One array is pinned to {a} and another to {b}. Move one with `mx.nd.copyto()`."
                ),
            )),
            (Placement::Auto, other) => Ok(other),
            _ => Ok(self),
        }
    }

    /// Chooses the device for work on `len` values whose inputs are at `home`, and says why.
    pub(crate) fn route(self, len: usize, home: Home) -> (Device, Reason) {
        match (self, home.gpu) {
            (Placement::Pinned(device), _) => (device, Reason::Pinned),
            // The CPU can process a mapped file in less time than it takes to upload it.
            _ if home.mapped => (Device::Cpu, Reason::Mapped),
            (_, Some(_)) if mxnd_cuda::forked() => (Device::Cpu, Reason::NoGpu),
            (_, Some(id)) => (Device::Gpu(id), Reason::Resident),
            // The size is tested first, so that small work never starts CUDA.
            _ if len < settings().gpu_threshold => (Device::Cpu, Reason::Small),
            _ => auto_gpu().map_or((Device::Cpu, Reason::NoGpu), |gpu| (gpu, Reason::Large)),
        }
    }
}

/// Where the inputs of some work are, besides the host's memory.
#[derive(Clone, Copy, Default)]
pub(crate) struct Home {
    /// A GPU that holds one of the inputs.
    pub gpu: Option<u32>,
    /// Whether an input is in a mapped file.
    pub mapped: bool,
}

impl Home {
    pub fn and(self, other: Home) -> Home {
        Home { gpu: self.gpu.or(other.gpu), mapped: self.mapped || other.mapped }
    }
}

/// The GPU for unpinned work, if there is one that opens.
fn auto_gpu() -> Option<Device> {
    let id = settings().share.gpu()?;
    Device::Gpu(id).check().ok().map(|()| Device::Gpu(id))
}

/// Below this many values, launching a kernel takes about as long as the work.
const LEAST_MOVED: usize = 1 << 16;
/// The cost of moving one value to the GPU and back, in additions. `bench/routing.R` measures it.
pub(crate) const MOVE_EFFORT: usize = 32;
/// The cost of starting CUDA, in additions.
const START_WORK: usize = 1 << 32;

/// Returns the GPU that `len` values on the host should move to, if any, given that `effort`
/// additions have been spent on each. Work that has already cost as much as a move is likely to go
/// on.
pub(crate) fn worth_moving(len: usize, effort: usize) -> Option<Device> {
    let worth = len >= LEAST_MOVED
        && effort >= MOVE_EFFORT
        && settings().adaptive
        && (effort.saturating_mul(len) >= START_WORK || !Gpu::all_open().is_empty());
    worth.then(auto_gpu)?
}

/// Why work runs where it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Pinned,
    Resident,
    Repeated,
    Small,
    Large,
    Busy,
    NoGpu,
    Mapped,
    NoRoom,
}

/// This process's place among those that share out the machine's cores and GPUs.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub rank: u32,
    pub count: u32,
}

impl Share {
    /// The number of the GPU that this process should use, if the machine has any.
    pub fn gpu(self) -> Option<u32> {
        self.rank.checked_rem(mxnd_cuda::count().ok()?)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub cpu: Cpu,
    /// Unpinned work on at least this many values goes to a GPU.
    pub gpu_threshold: usize,
    /// Whether smaller arrays move to a GPU too, once enough work has been done on them.
    pub adaptive: bool,
    /// The most bytes to take of each GPU, if not an equal share.
    pub gpu_memory: Option<usize>,
    pub share: Share,
    /// Whether matrix products on a GPU may use cuBLAS.
    pub cublas: bool,
    /// Whether results may donate their buffers to later ones. Only R's own thread keeps track of
    /// them.
    pub recycles: bool,
}

impl Default for Settings {
    fn default() -> Self {
        let cpu = Cpu { threads: default_threads(), simd: Simd::available()[0] };
        Settings {
            cpu,
            gpu_threshold: 1 << 23,
            gpu_memory: None,
            share: Share { rank: 0, count: 1 },
            adaptive: true,
            cublas: true,
            recycles: true,
        }
    }
}

thread_local! {
    static SETTINGS: Cell<Settings> = Cell::default();
    static REFRESH: Cell<Option<fn()>> = const { Cell::new(None) };
    /// An array of fewer values than this is tiny. On the CPU, work on a tiny array is done at once
    /// if it can warn, which is quicker than finding out whether R has a handler for the warning.
    pub static TINY: Cell<usize> = const { Cell::new(256) };
}

pub fn settings() -> Settings {
    REFRESH.take().inspect(|refresh| refresh());
    SETTINGS.get()
}

/// Arranges for `refresh` to run just before the settings are next read. Most calls only record
/// work, and never need the settings.
pub fn refresh_on_use(refresh: Option<fn()>) {
    REFRESH.set(refresh);
}

pub fn configure(settings: Settings) {
    SETTINGS.set(settings);
    mxnd_cuda::set_limits(Limits { share: gpu_share, relieve: crate::memory::relieve });
}

fn gpu_share(capacity: usize) -> usize {
    let Settings { gpu_memory, share, .. } = settings();
    let equal = || match share.count {
        1 => capacity,
        count => capacity / count.div_ceil(mxnd_cuda::count().unwrap_or(1)) as usize,
    };
    gpu_memory.unwrap_or_else(equal).min(capacity)
}
