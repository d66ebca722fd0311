//! Facts about arrays, devices and memory.

use extendr_api::prelude::*;
use mxnd_runtime::cuda::{self, Gpu};
use mxnd_runtime::profile::{self, Tally};
use mxnd_runtime::{
    Device, Explanation, KernelReport, Settings, Share, Simd, configure, memory, settings,
};
use mxnd_tensor::Result;
use mxnd_tensor::faults::{self, Site};

use crate::call::guard;
use crate::{altrep, args, fallback, import};

fn device_fields(device: Device) -> List {
    match device {
        Device::Cpu => list!(device = "cpu", id = 0),
        Device::Gpu(id) => list!(device = "gpu", id = id as i32),
    }
}

#[extendr]
fn ffi_set_namespace(namespace: Robj) {
    crate::call::NAMESPACE.set(namespace);
}

#[extendr]
fn ffi_is_ndarray(x: Robj) -> bool {
    altrep::is_ndarray(&x)
}

#[extendr]
fn ffi_dtype(x: Robj) -> Robj {
    guard(|| Ok(import::array(&x, "x")?.dtype().name()))
}

#[extendr]
fn ffi_strides(x: Robj) -> Robj {
    guard(|| {
        Ok(import::array(&x, "x")?
            .layout()
            .strides
            .iter()
            .map(|&stride| stride as f64)
            .collect::<Vec<_>>())
    })
}

#[extendr]
fn ffi_device(x: Robj) -> Robj {
    guard(|| Ok(device_fields(import::array(&x, "nd")?.device())))
}

/// Computes `x` and makes it resident on a device. Returns that device as `ffi_device` does.
#[extendr]
fn ffi_make_resident(x: Robj) -> Robj {
    guard(|| Ok(device_fields(import::array(&x, "x")?.make_resident()?)))
}

/// Limits this process to its share of the machine, as number `rank`, from 0, of `count` processes.
#[extendr]
fn ffi_share_machine(rank: i32, count: i32) {
    configure(Settings { share: Share { rank: rank as u32, count: count as u32 }, ..settings() });
}

#[extendr]
fn ffi_explain(x: Robj) -> Robj {
    guard(|| Ok(explanation(&import::array(&x, "x")?.explain())))
}

pub fn explanation(plan: &Explanation) -> List {
    let column =
        |field: fn(&KernelReport) -> String| plan.kernels.iter().map(field).collect::<Vec<_>>();
    list!(
        ctx = device_fields(plan.device),
        reason = plan.reason.clone(),
        inputs = plan.inputs.clone(),
        steps = List::from_values(plan.kernels.iter().map(|kernel| kernel.steps.clone())),
        kernels = list!(
            kind = column(|kernel| kernel.kind.into()),
            dims = column(|kernel| kernel.dims.clone()),
            device = column(|kernel| kernel.device.to_string()),
            stores = column(|kernel| kernel.stores.clone())
        ),
        buffers = plan.buffers.iter().map(|&bytes| bytes as f64).collect::<Vec<_>>()
    )
}

#[extendr]
fn ffi_gpu_count() -> Robj {
    guard(|| Ok(cuda::count().unwrap_or(0) as i32))
}

#[extendr]
fn ffi_info() -> Robj {
    guard(|| {
        let (Settings { cpu, gpu_threshold, share, .. }, count) = (settings(), cuda::count());
        let gpus =
            (0..count.clone().unwrap_or(0)).map(cuda::describe).collect::<Result<Vec<_>>>()?;
        Ok(list!(
            threads = cpu.threads as i32,
            simd = cpu.simd.name(),
            vector_bits = cpu.simd.bits() as i32,
            simd_available = Simd::available().into_iter().map(Simd::name).collect::<Vec<_>>(),
            gpu_threshold =
                if gpu_threshold == usize::MAX { f64::INFINITY } else { gpu_threshold as f64 },
            gpu_auto = share.gpu().map(|id| id as i32),
            gpus = list!(
                id = (0..gpus.len() as i32).collect::<Vec<_>>(),
                name = gpus.iter().map(|gpu| gpu.name.as_str()).collect::<Vec<_>>(),
                memory = gpus.iter().map(|gpu| gpu.memory as f64).collect::<Vec<_>>(),
                capability = gpus
                    .iter()
                    .map(|gpu| format!("{}.{}", gpu.capability.0, gpu.capability.1))
                    .collect::<Vec<_>>()
            ),
            gpu_problem = count.err().map_or(Robj::from(()), |error| error.message.into())
        ))
    })
}

#[extendr]
fn ffi_memory(release: Robj) -> Robj {
    guard(|| {
        mxnd_runtime::compute_short_results()?;
        mxnd_exchange::arrow::free_released();
        if args::flag(&release, "release")? {
            memory::release_idle();
        }
        let mut pools = vec![(Device::Cpu, memory::host_usage())];
        pools.extend(Gpu::all_open().into_iter().map(|gpu| (Device::Gpu(gpu.id), gpu.usage())));
        let column = |field: fn(&mxnd_tensor::Usage) -> usize| {
            pools.iter().map(|pool| field(&pool.1) as f64).collect::<Vec<_>>()
        };
        Ok(list!(
            device = pools.iter().map(|pool| pool.0.to_string()).collect::<Vec<_>>(),
            live = column(|usage| usage.live),
            pooled = column(|usage| usage.pooled),
            borrowed = column(|usage| usage.borrowed),
            fallback = fallback::total() as f64
        ))
    })
}

/// Starts or stops a profile, and returns the totals of all profiles so far. Unless R is `inside` a
/// call that reads an array, vectors that were reported as read will be reported again.
#[extendr]
fn ffi_profile(on: bool, inside: bool) -> List {
    if !inside {
        fallback::forget_readings();
    }
    fallback::set_watched(on);
    let tallies = profile::set_counting(on);
    let column = |field: fn(&Tally) -> f64| tallies.iter().map(field).collect::<Vec<_>>();
    list!(
        count = column(|own| own.count as f64),
        seconds = column(|own| own.seconds),
        bytes = column(|own| own.bytes as f64)
    )
}

/// For tests: the fused kernels cached on all GPUs.
#[extendr]
fn ffi_kernel_count() -> i32 {
    Gpu::all_open().into_iter().map(Gpu::kernel_count).sum::<usize>() as i32
}

/// For tests: whether the first GPU has cuBLAS.
#[extendr]
fn ffi_has_cublas() -> Robj {
    guard(|| Gpu::open(0)?.has_cublas())
}

/// For tests: sets the length below which arrays are tiny, and gives the old one.
#[extendr]
fn ffi_set_lazy_from(len: f64) -> f64 {
    mxnd_runtime::TINY.replace(len as usize) as f64
}

/// For tests: how many calls from R there have been.
#[extendr]
fn ffi_call_count() -> f64 {
    crate::call::CALLS.get() as f64
}

/// For tests: whether this call was made from inside another call of Rust, as by a finalizer.
#[extendr]
fn ffi_is_nested() -> bool {
    crate::call::DEPTH.get() > 0
}

/// For tests: how many plans have been made, as opposed to found in the cache.
#[extendr]
fn ffi_plan_count() -> f64 {
    mxnd_runtime::plans_made() as f64
}

/// For tests: see [`faults::plan`].
#[extendr]
fn ffi_plan_faults(driver: bool, skip: i32, count: i32) -> i32 {
    faults::plan(if driver { Site::Driver } else { Site::Host }, skip as usize, count as usize)
        as i32
}

extendr_module! {
    mod inspect;
    fn ffi_set_namespace;
    fn ffi_is_ndarray;
    fn ffi_dtype;
    fn ffi_strides;
    fn ffi_device;
    fn ffi_make_resident;
    fn ffi_share_machine;
    fn ffi_explain;
    fn ffi_gpu_count;
    fn ffi_info;
    fn ffi_memory;
    fn ffi_profile;
    fn ffi_kernel_count;
    fn ffi_has_cublas;
    fn ffi_set_lazy_from;
    fn ffi_call_count;
    fn ffi_is_nested;
    fn ffi_plan_count;
    fn ffi_plan_faults;
}
