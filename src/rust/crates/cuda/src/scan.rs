//! The fused scan.

use mxnd_tensor::{Job, Reducer, Result, Scan, Space};

use crate::Gpu;
use crate::codegen::{Frame, Signature};
use crate::launch::Launch;

impl Gpu {
    /// Queues work that writes running totals of the job's results over `space` to `out`.
    ///
    /// # Safety
    /// As for [`Gpu::map`], with results in the lane of the identity and `scan` describing `space`.
    pub unsafe fn scan(
        &'static self,
        job: &Job,
        space: &Space,
        scan: &Scan,
        reducer: Reducer,
        out: usize,
    ) -> Result<()> {
        let _current = self.enter()?;
        let &Scan { inner, len, outer, chunk, carries, totals } = scan;
        let threads = inner * scan.parts() * outer;
        let (size, identity) = (reducer.identity.lane.size(), reducer.identity.bits as usize);
        let params = [
            size,
            identity,
            inner,
            len,
            chunk,
            scan.parts(),
            threads,
            carries.unwrap_or(0),
            totals.into(),
        ];
        // SAFETY: the caller's duties, and the device is current.
        unsafe {
            let tidied = self.tidy(job, space, |_| false)?;
            let (job, space) =
                tidied.as_ref().map_or((job, space), |tidied| (&tidied.job, &tidied.space));
            self.launch_fused(Launch {
                signature: Signature::new(Frame::Scan, job, space, Some(reducer)),
                job,
                space,
                out,
                threads,
                whole_quads: inner == 1
                    && chunk.is_multiple_of(4)
                    && (outer == 1 || len.is_multiple_of(4)),
                params: &params.map(|param| param as u64),
            })
        }
    }
}
