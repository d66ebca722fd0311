//! The fused map.

use mxnd_tensor::{Axis, Job, Result, Space};

use crate::codegen::{Frame, Signature};
use crate::launch::Launch;
use crate::{DeviceBuffer, Gpu, transpose};

/// With more axes than this, the strides of many inputs might not fit a kernel's 4 kB of parameters.
const MAX_FUSED_RANK: usize = 12;

/// A job in which the inputs that a fused kernel reads badly have been replaced with dense copies.
pub(crate) struct Tidied {
    pub job: Job,
    pub space: Space,
    _copies: Vec<DeviceBuffer>,
}

impl Gpu {
    /// Queues work that writes the job's result at each position of `space` to the dense array at
    /// `out`. Flags come from [`Gpu::take_flags`].
    ///
    /// # Safety
    /// The job's inputs must be this device's memory, and aligned, over all of `space`. So must
    /// `out` be, with room for the results and overlapping no input.
    pub unsafe fn map(&'static self, job: &Job, space: &Space, out: usize) -> Result<()> {
        let points = space.points();
        if points == 0 {
            return Ok(());
        }
        let _current = self.enter()?;
        // SAFETY: the caller's duties, and the device is current.
        unsafe {
            if job.program.is_copy()
                && let Some(axis) = transpose::tiled_axis(space, 0)
            {
                return self.transpose(job, space, axis, out);
            }
            let tidied =
                self.tidy(job, space, |input| transpose::tiled_axis(space, input).is_some())?;
            let (job, space) =
                tidied.as_ref().map_or((job, space), |tidied| (&tidied.job, &tidied.space));
            self.launch_fused(Launch {
                signature: Signature::new(Frame::Map, job, space, None),
                job,
                space,
                out,
                threads: points.div_ceil(4),
                whole_quads: out.is_multiple_of(16),
                params: &[points as u64],
            })
        }
    }

    /// Makes dense copies of the inputs that a fused kernel could not read well: those for which
    /// `awkward` is true, and all strided ones if there are too many axes. Returns `None` if no
    /// input needs a copy.
    ///
    /// # Safety
    /// As for the inputs of [`Gpu::map`].
    pub(crate) unsafe fn tidy(
        &'static self,
        job: &Job,
        space: &Space,
        awkward: impl Fn(usize) -> bool,
    ) -> Result<Option<Tidied>> {
        let crowded = space.axes.len() > MAX_FUSED_RANK && !job.program.is_copy();
        let wanted = |input| awkward(input) || (crowded && !space.is_dense(input));
        if !job.program.inputs().any(|(input, _)| wanted(input)) {
            return Ok(None);
        }
        let (mut tidy_job, mut axes, mut copies) = (job.clone(), space.axes.clone(), Vec::new());
        for (input, lane) in job.program.inputs().filter(|&(input, _)| wanted(input)) {
            let copy = self.allocate(space.points() * lane.size())?;
            let alone = space.axes.iter().map(|axis| Axis {
                extent: axis.extent,
                strides: axis.strides[input..=input].into(),
            });
            // SAFETY: the same input over the same positions, into a buffer of their number.
            unsafe {
                self.map(
                    &Job::copy(lane, job.inputs[input]),
                    &Space::merging(alone),
                    copy.address(),
                )
            }?;
            tidy_job.inputs[input] = copy.address();
            copies.push(copy);
            let mut stride = 1;
            for axis in &mut axes {
                axis.strides[input] = stride;
                stride *= axis.extent as isize;
            }
        }
        Ok(Some(Tidied { job: tidy_job, space: Space::merging(axes), _copies: copies }))
    }
}
