//! Memory and streams that belong to other libraries in this process.

use std::ffi::c_void;
use std::ops::Range;

use cust::sys::{
    CUpointer_attribute, CUresult, cuCtxSynchronize, cuPointerGetAttributes, cuStreamSynchronize,
};
use mxnd_tensor::Result;

use crate::Gpu;
use crate::driver::Checked;

/// An allocation that the driver knows.
pub struct Allocation {
    /// The device that it is on, or was pinned for.
    pub gpu: u32,
    pub on_host: bool,
    pub range: Range<usize>,
}

/// Finds the CUDA allocation that contains `address`. This never initialises CUDA: if nothing else
/// has done so, there can be no allocations.
pub fn locate(address: usize) -> Option<Allocation> {
    use CUpointer_attribute::*;
    const HOST: u64 = 1;
    let mut asked = [
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,
    ];
    let mut answers = [0u64; 4];
    let mut slots = answers.each_mut().map(|slot| std::ptr::from_mut(slot).cast::<c_void>());
    // SAFETY: each answer takes at most a slot's eight bytes, and any address may be asked about.
    let outcome = unsafe {
        cuPointerGetAttributes(4, asked.as_mut_ptr(), slots.as_mut_ptr(), address as u64)
    };
    let [kind, gpu, start, size] = answers;
    (outcome == CUresult::CUDA_SUCCESS && kind != 0).then(|| Allocation {
        gpu: gpu as u32,
        on_host: kind == HOST,
        range: start as usize..(start + size) as usize,
    })
}

impl Gpu {
    /// Waits for the work on another library's stream.
    ///
    /// # Safety
    /// `stream` must be 1 or 2, for a default stream, or the handle of a live one.
    pub unsafe fn wait_for_stream(&self, stream: usize) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: the caller's duty.
        unsafe { cuStreamSynchronize(stream as _) }.or_cannot("wait for the array's stream")
    }

    /// Waits for the work of every library on this device.
    pub fn wait_for_all(&self) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: the context is current.
        unsafe { cuCtxSynchronize() }.or_cannot("finish work on the GPU")
    }
}
