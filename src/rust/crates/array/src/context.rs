//! Devices, placements and the settings that steer work.

use std::cell::Cell;
use std::fmt;

use mxnd_cpu::{Cpu, Simd, default_threads};
use mxnd_cuda::Gpu;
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
    /// The placement of a result that has operands of both.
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

    /// Where work on `len` values runs, given the GPU that holds one of its inputs, if any does.
    pub(crate) fn route(self, len: usize, holder: Option<u32>) -> (Device, Reason) {
        match (self, holder) {
            (Placement::Pinned(device), _) => (device, Reason::Pinned),
            (_, Some(_)) if mxnd_cuda::forked() => (Device::Cpu, Reason::NoGpu),
            (_, Some(id)) => (Device::Gpu(id), Reason::Resident),
            // The size comes first, so that small work never starts CUDA.
            _ if len < settings().gpu_threshold => (Device::Cpu, Reason::Small),
            _ if Device::Gpu(0).check().is_ok() => (Device::Gpu(0), Reason::Large),
            _ => (Device::Cpu, Reason::NoGpu),
        }
    }
}

/// Below this many values, launching a kernel takes about as long as the work.
const LEAST_MOVED: usize = 1 << 17;
/// The additions that a value's trip to the GPU and back is worth, by `bench/routing.R`.
const MOVE_EFFORT: usize = 32;
/// The additions that starting CUDA is worth.
const START_WORK: usize = 1 << 32;

/// Whether `len` values on the host should move, now that each has had `effort` additions. Work that
/// has gone on for as long as moving takes is likely to go on.
pub(crate) fn is_worth_moving(len: usize, effort: usize) -> bool {
    settings().adaptive
        && len >= LEAST_MOVED
        && effort >= MOVE_EFFORT
        && (effort.saturating_mul(len) >= START_WORK || !Gpu::all_open().is_empty())
        && Device::Gpu(0).check().is_ok()
}

/// Why work runs where it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Pinned,
    Resident,
    Small,
    Large,
    Busy,
    NoGpu,
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub cpu: Cpu,
    /// Unpinned work on this many values goes to a GPU.
    pub gpu_threshold: usize,
    /// Whether work on fewer goes there too, once there has been enough of it.
    pub adaptive: bool,
    /// Whether matrix products on a GPU may use cuBLAS.
    pub cublas: bool,
    /// Elementwise results on the CPU shorter than this are computed at once. That costs no more
    /// than recording them, and their warnings come from the call that caused them.
    pub lazy_from: usize,
}

impl Default for Settings {
    fn default() -> Self {
        let cpu = Cpu { threads: default_threads(), simd: Simd::available()[0] };
        Settings { cpu, gpu_threshold: 1 << 23, adaptive: true, cublas: true, lazy_from: 256 }
    }
}

thread_local! {
    static SETTINGS: Cell<Settings> = Cell::default();
}

pub fn settings() -> Settings {
    SETTINGS.get()
}

pub fn configure(settings: Settings) {
    SETTINGS.set(settings);
}
