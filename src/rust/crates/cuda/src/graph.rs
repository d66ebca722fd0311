//! CUDA graphs: many launches that the driver has recorded, and starts with one call.

use std::ptr::null_mut;

use mxnd_tensor::Result;

use crate::driver::{self, Checked, Ptr};
use crate::{DeviceBuffer, Gpu};

/// Calls that CUDA would otherwise forbid during a capture, such as allocating, are allowed.
const RELAXED_CAPTURE: u32 = 2;

/// The new dependencies replace those that the stream has.
const SET_DEPENDENCIES: u32 = 1;

/// A launch in the graph that is being captured.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Node(Ptr);

pub struct Graph {
    gpu: &'static Gpu,
    executable: Ptr,
    /// The [`Gpu::kernel_epoch`] at which the graph was captured.
    epoch: u64,
    /// The workspace buffers that were dropped during the capture. Every launch uses them again.
    _scratch: Vec<DeviceBuffer>,
}

impl Gpu {
    /// Records the launches that `work` makes as a graph, without running them. `work` must not
    /// wait for the GPU or transfer data.
    pub fn capture(&'static self, work: impl FnOnce() -> Result<()>) -> Result<Graph> {
        const DOING: &str = "record a CUDA graph";
        let (_current, stream) = (self.enter()?, self.stream.as_inner().cast());
        let (mut recorded, mut executable): (Ptr, Ptr) = (null_mut(), null_mut());
        // SAFETY: the stream is ours, the capture is always ended, and the driver writes one pointer each time.
        unsafe {
            driver::cuStreamBeginCapture_v2(stream, RELAXED_CAPTURE).or_cannot(DOING)?;
            self.captured.replace(Some(Vec::new()));
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            let _scratch = self.captured.take().unwrap_or_default();
            let ended = driver::end_capture(stream, (&raw mut recorded).cast()).or_cannot(DOING);
            let made = outcome
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                .and(ended)
                .and_then(|()| {
                    driver::cuGraphInstantiateWithFlags((&raw mut executable).cast(), recorded, 0)
                        .or_cannot(DOING)
                });
            if !recorded.is_null() {
                driver::cuGraphDestroy(recorded);
            }
            made.map(|()| Graph { gpu: self, executable, epoch: self.kernel_epoch.get(), _scratch })
        }
    }

    /// During a capture, records the launches of `work` as a branch that depends only on the nodes
    /// in `after`, and not on every earlier launch. Returns the nodes at the end of the branch.
    pub fn branch(
        &self,
        mut after: Vec<Node>,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<Vec<Node>> {
        const DOING: &str = "record a CUDA graph";
        let stream = self.stream.as_inner().cast();
        after.sort_unstable();
        after.dedup();
        let (mut status, mut nodes, mut count) = (0u32, std::ptr::null::<Node>(), 0usize);
        // SAFETY: the driver reads `after`, and its own list is good until the next call on the stream.
        unsafe {
            driver::cuStreamUpdateCaptureDependencies(
                stream,
                after.as_mut_ptr().cast(),
                after.len(),
                SET_DEPENDENCIES,
            )
            .or_cannot(DOING)?;
            work()?;
            let (status, list, len) =
                ((&raw mut status).cast(), (&raw mut nodes).cast(), (&raw mut count).cast());
            driver::cuStreamGetCaptureInfo_v2(stream, status, null_mut(), null_mut(), list, len)
                .or_cannot(DOING)?;
            Ok((0..count).map(|k| *nodes.add(k)).collect())
        }
    }
}

impl Graph {
    /// Whether the graph's kernels are still loaded, which they are until the kernel cache is
    /// emptied.
    pub fn is_usable(&self) -> bool {
        self.epoch == self.gpu.kernel_epoch.get()
    }

    /// Queues the work.
    ///
    /// # Safety
    /// The graph must be usable, and each address that its work was given must be as good as it was then.
    pub unsafe fn launch(&self) -> Result<()> {
        let _current = self.gpu.enter()?;
        // SAFETY: the caller's duties.
        unsafe { driver::cuGraphLaunch(self.executable, self.gpu.stream.as_inner().cast()) }
            .or_cannot("launch a CUDA graph")
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if let Ok(_current) = self.gpu.enter() {
            // SAFETY: the driver lets launches that are in flight finish first.
            unsafe { driver::cuGraphExecDestroy(self.executable) };
        }
    }
}
