//! Finding and opening devices.

use std::cell::{Cell, OnceCell, RefCell};
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use cust::context::Context;
use cust::device::{Device, DeviceAttribute};
use cust::module::Module;
use cust::stream::{Stream, StreamFlags};
use cust::sys::{CUcontext, CUresult, cuCtxGetCurrent, cuCtxSetCurrent, cuStreamQuery};
use foldhash::HashMap;
use mxnd_tensor::{Error, Kind, Pool, Result, flag, interrupt};

use crate::codegen::Signature;
use crate::compatible;
use crate::cublas::Cublas;
use crate::driver::{Checked, forked};
use crate::memory::{Block, DeviceBuffer, Pinned};
use crate::ptx::FIXED;
use crate::transfer::Staging;

/// The compute capability that the shipped PTX is written for.
const OLDEST: i32 = 7;
/// The number of reports on a device. A report is a set of words in pinned host memory, one for
/// each flag, in which kernels raise their flags. See [`mxnd_tensor::Job::report`].
pub const REPORTS: usize = 64;

thread_local! {
    static COUNT: OnceCell<Result<u32>> = const { OnceCell::new() };
    static OPEN: RefCell<Vec<&'static Gpu>> = const { RefCell::new(Vec::new()) };
}

fn refuse_fork() -> Result<()> {
    if !forked() {
        return Ok(());
    }
    let message = "A forked process cannot use the GPU. Bring arrays to the CPU with `mx.nd.copyto()` before forking.";
    Err(Error::new(Kind::Device, message))
}

/// The number of devices, or why there are none. The first call starts the driver.
pub fn count() -> Result<u32> {
    refuse_fork()?;
    compatible::check_earlier_refusal()?;
    let find = || {
        cust::init(cust::CudaFlags::empty()).or_cannot("use a GPU")?;
        compatible::check_version()?;
        Device::num_devices().or_cannot("use a GPU")
    };
    COUNT.with(|count| count.get_or_init(find).clone())
}

pub struct Description {
    pub name: String,
    pub memory: usize,
    pub capability: (i32, i32),
}

fn find(id: u32) -> Result<Device> {
    let count = count()?;
    Device::get_device(id).or_cannot(&format!("use GPU {id} of {count}, counted from 0"))
}

pub fn describe(id: u32) -> Result<Description> {
    let device = find(id)?;
    let ask = || {
        let major = device.get_attribute(DeviceAttribute::ComputeCapabilityMajor)?;
        let minor = device.get_attribute(DeviceAttribute::ComputeCapabilityMinor)?;
        Ok(Description {
            name: device.name()?,
            memory: device.total_memory()?,
            capability: (major, minor),
        })
    };
    ask().or_cannot("describe the GPU")
}

/// A guard that restores the previous CUDA context when it is dropped, since other libraries use
/// CUDA on this thread too.
pub(crate) struct Restore(CUcontext);

impl Restore {
    fn current() -> Result<Restore> {
        let mut context = null_mut();
        // SAFETY: the driver writes one pointer.
        unsafe { cuCtxGetCurrent(&mut context) }.or_cannot("use the GPU")?;
        Ok(Restore(context))
    }
}

impl Drop for Restore {
    fn drop(&mut self) {
        // SAFETY: this context was current a moment ago.
        unsafe { cuCtxSetCurrent(self.0) };
    }
}

/// An open device. It stays open until the process ends.
pub struct Gpu {
    pub id: u32,
    /// The card's memory in bytes.
    pub capacity: usize,
    pub(crate) processors: usize,
    /// The primary context, which CuPy, PyTorch and XGBoost use too.
    context: Context,
    pub(crate) stream: Stream,
    pub(crate) pool: RefCell<Pool<Block>>,
    pub(crate) kernels: RefCell<HashMap<Signature, Module>>,
    /// How many times `kernels` has been emptied. A CUDA graph from an earlier epoch is unusable.
    pub(crate) kernel_epoch: Cell<u64>,
    /// During the capture of a CUDA graph, the buffers that have been dropped. The graph keeps them
    /// out of the pool, since its kernels will use them again.
    pub(crate) captured: RefCell<Option<Vec<DeviceBuffer>>>,
    pub(crate) fixed: [OnceCell<Module>; FIXED.len()],
    pub(crate) cublas: OnceCell<Option<Cublas>>,
    pub(crate) staging: RefCell<Staging>,
    /// [`REPORTS`] reports of one word for each flag, which kernels set directly.
    flags: Pinned,
    waits: Cell<u64>,
}

impl Gpu {
    pub fn open(id: u32) -> Result<&'static Gpu> {
        refuse_fork()?;
        if let Some(gpu) = OPEN.with_borrow(|open| open.iter().copied().find(|gpu| gpu.id == id)) {
            return Ok(gpu);
        }
        let Description { name, memory, capability: (major, minor) } = describe(id)?;
        if major < OLDEST {
            let message = format!(
                "GPU {id} ({name}) has compute capability {major}.{minor}; mxnd needs {OLDEST}.0 or later."
            );
            return Err(Error::new(Kind::Device, message));
        }
        let _restore = Restore::current()?;
        let context = Context::new(find(id)?).or_cannot("open the GPU")?;
        compatible::check_compiler()?;
        let processors = find(id)?
            .get_attribute(DeviceAttribute::MultiprocessorCount)
            .or_cannot("open the GPU")?;
        let flags = Pinned::new(4 * flag::COUNT * REPORTS)?;
        // SAFETY: the words were just allocated.
        unsafe { flags.0.write_bytes(0, 4 * flag::COUNT * REPORTS) };
        let gpu = Box::leak(Box::new(Gpu {
            id,
            capacity: memory,
            processors: processors as usize,
            stream: Stream::new(StreamFlags::DEFAULT, None).or_cannot("open the GPU")?,
            context,
            pool: RefCell::new(Pool::new(memory / 2)),
            kernels: RefCell::default(),
            kernel_epoch: Cell::new(0),
            captured: None.into(),
            fixed: Default::default(),
            cublas: OnceCell::new(),
            staging: RefCell::default(),
            flags,
            waits: Cell::new(0),
        }));
        OPEN.with_borrow_mut(|open| open.push(gpu));
        Ok(gpu)
    }

    /// The devices opened so far.
    pub fn all_open() -> Vec<&'static Gpu> {
        OPEN.with_borrow(Vec::clone)
    }

    /// Lets this thread use the devices in `open`, which another thread opened.
    ///
    /// # Safety
    /// No two threads may use one of them at the same time.
    pub unsafe fn take_over(open: Vec<&'static Gpu>) {
        OPEN.set(open);
    }

    /// Makes this device current until the result is dropped.
    pub(crate) fn enter(&self) -> Result<Restore> {
        refuse_fork()?;
        let restore = Restore::current()?;
        // SAFETY: the context is retained for as long as `self` lives.
        unsafe { cuCtxSetCurrent(self.context.as_raw()) }.or_cannot("use the GPU")?;
        Ok(restore)
    }

    /// Waits for all queued work, or for Ctrl-C, which leaves the work to finish by itself.
    pub fn wait(&self) -> Result<()> {
        let _current = self.enter()?;
        let start = Instant::now();
        loop {
            // SAFETY: the stream is ours.
            match unsafe { cuStreamQuery(self.stream.as_inner()) } {
                CUresult::CUDA_ERROR_NOT_READY => interrupt::check()?,
                outcome => {
                    self.waits.update(|waits| waits + 1);
                    return outcome.or_cannot("finish work on the GPU");
                }
            }
            // Spin at first, since even one sleep would take longer than a short kernel does.
            if start.elapsed() > Duration::from_millis(20) {
                std::thread::sleep(Duration::from_micros(200));
            }
        }
    }

    /// How many times [`Gpu::wait`] has seen all queued work finish.
    pub fn waits(&self) -> u64 {
        self.waits.get()
    }

    pub(crate) fn report(&self, report: usize) -> *mut u32 {
        assert!(report < REPORTS);
        self.flags.0.cast::<u32>().wrapping_add(report * flag::COUNT)
    }

    /// Returns and clears the flags below bit `end` that kernels have raised in `report`. This does
    /// not wait for queued kernels.
    pub fn take_flags(&self, report: usize, end: u8) -> u32 {
        // A forked child does not inherit pinned memory.
        if forked() {
            return 0;
        }
        let words = self.report(report);
        // SAFETY: there is a word for each flag. Kernels only ever write 1 to them.
        (0..flag::COUNT.min(end.into())).fold(0, |flags, bit| unsafe {
            let raised = words.add(bit).read_volatile();
            if raised != 0 {
                words.add(bit).write_volatile(0);
            }
            flags | raised << bit
        })
    }
}
