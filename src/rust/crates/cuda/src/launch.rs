//! The cache of fused kernels, and launching.

use std::ffi::c_void;

use cust::module::Module;
use mxnd_tensor::{Error, Job, Kind, Result, Space};

use crate::Gpu;
use crate::codegen::Signature;
use crate::driver::Checked;
use crate::ptx::{FIXED, Fixed};

/// Threads in a block, as the kernels assume.
pub const THREADS: usize = 256;
/// The kernel cache is emptied when it reaches this size, so that compiled code cannot fill the
/// device.
const CACHE_LIMIT: usize = 1024;

/// One launch of a fused kernel.
pub struct Launch<'a> {
    pub signature: Signature,
    pub job: &'a Job,
    pub space: &'a Space,
    pub out: usize,
    pub threads: usize,
    /// Whether the frame divides its work only at multiples of four positions, as vector loads
    /// need.
    pub whole_quads: bool,
    /// The frame's parameters after `aligned`.
    pub params: &'a [u64],
}

impl Gpu {
    /// How many fused kernels are cached.
    pub fn kernel_count(&self) -> usize {
        self.kernels.borrow().len()
    }

    /// # Safety
    /// The device must be current, and the launch must keep within its inputs and `out`.
    pub(crate) unsafe fn launch_fused(&self, launch: Launch) -> Result<()> {
        let Launch { signature, job, space, .. } = &launch;
        let mut kernels = self.kernels.borrow_mut();
        if !kernels.contains_key(signature) {
            // Emptying the cache means waiting for the GPU, which a capture does not allow.
            if kernels.len() >= CACHE_LIMIT && self.captured.borrow().is_none() {
                self.wait()?;
                kernels.clear();
                self.kernel_epoch.update(|epoch| epoch + 1);
            }
            let module =
                Module::from_ptx(signature.ptx(), &[]).or_cannot("compile a GPU kernel")?;
            kernels.insert(signature.clone(), module);
        }
        let operands = signature.operands(job, space);
        let aligned = launch.whole_quads && signature.aligned(job, space);
        let common = [self.report(job.report) as u64, launch.out as u64, aligned.into()];
        let rest = common.iter().chain(launch.params).map(std::ptr::from_ref);
        let params: Vec<_> =
            [operands.as_ptr()].into_iter().chain(rest).map(|word| word as *mut c_void).collect();
        // SAFETY: the caller's duties; the parameters are in the frame's order.
        unsafe {
            self.launch(
                &kernels[signature],
                signature.entry(),
                launch.threads.div_ceil(THREADS),
                &params,
            )
        }
    }

    /// # Safety
    /// The device must be current, and `params` must be what the kernel takes.
    pub(crate) unsafe fn launch_fixed<T>(
        &self,
        file: Fixed,
        name: &str,
        blocks: usize,
        params: &[T],
    ) -> Result<()> {
        let cell = &self.fixed[file as usize];
        let module = match cell.get() {
            Some(module) => module,
            None => {
                let module = Module::from_ptx(FIXED[file as usize], &[])
                    .or_cannot("compile a GPU kernel")?;
                cell.get_or_init(|| module)
            }
        };
        let params: Vec<_> =
            params.iter().map(|param| std::ptr::from_ref(param) as *mut c_void).collect();
        // SAFETY: the caller's duties.
        unsafe { self.launch(module, name, blocks, &params) }
    }

    unsafe fn launch(
        &self,
        module: &Module,
        name: &str,
        blocks: usize,
        params: &[*mut c_void],
    ) -> Result<()> {
        let blocks = i32::try_from(blocks).map_err(|_| {
            Error::new(Kind::Device, "This is more work than one GPU kernel can take.")
        })?;
        let function = module.get_function(name).or_cannot("find a GPU kernel")?;
        // SAFETY: the caller's duties.
        unsafe { self.stream.launch(&function, blocks as u32, THREADS as u32, 0, params) }
            .or_cannot("launch a GPU kernel")
    }
}
