//! The fused map-reduce. A pass leaves several partial results for each final one, and they are
//! reduced again. There are no atomics, so the same call always gives the same bits.

use mxnd_tensor::{Fold, Job, Reducer, Result};

use crate::Gpu;
use crate::codegen::{Frame, Signature};
use crate::launch::Launch;

/// The number of threads to aim for when reducing runs. It is several waves on the largest cards.
const RUN_THREADS: usize = 1 << 22;
/// The number of partial totals to aim for when reducing columns. Each is written to memory and
/// read again.
const COLUMN_SLOTS: usize = 1 << 21;
/// The number of values that a thread must accumulate for a partial result to be worth another
/// pass.
const LEAST_PER_PART: usize = 16;

impl Gpu {
    /// Queues work that reduces the job's results over `fold.reduced` into the dense array at
    /// `out`. Neither space may be empty.
    ///
    /// # Safety
    /// As for [`Gpu::map`], over both spaces and with results in the lane of the identity.
    pub unsafe fn reduce(
        &'static self,
        job: &Job,
        fold: &Fold,
        reducer: Reducer,
        out: usize,
    ) -> Result<()> {
        let _current = self.enter()?;
        let (results, len) = (fold.kept.points(), fold.reduced.points());
        let lane = reducer.identity.lane;
        let mut params = vec![lane.size(), reducer.identity.bits as usize];
        let (frame, space, parts, threads, whole_quads) = if fold.along_memory {
            let group = len.div_ceil(4).next_power_of_two().min(32);
            let parts =
                (RUN_THREADS / (results * group)).clamp(1, len.div_ceil(group * LEAST_PER_PART));
            params.extend([results, len, parts, group.ilog2() as usize]);
            let whole_quads = results == 1 || len.is_multiple_of(4);
            (
                Frame::Runs,
                fold.reduced.then(&fold.kept),
                parts,
                results * parts * group,
                whole_quads,
            )
        } else {
            let parts = (COLUMN_SLOTS / results).clamp(1, len.div_ceil(LEAST_PER_PART));
            let parts = if parts > 4 { parts / 4 * 4 } else { parts };
            let slots = results * parts;
            params.extend([slots, results * len]);
            (
                Frame::Columns,
                fold.kept.then(&fold.reduced),
                parts,
                slots.div_ceil(4),
                slots.is_multiple_of(4),
            )
        };
        let partial =
            (parts > 1).then(|| self.allocate(results * parts * lane.size())).transpose()?;
        let to = partial.as_ref().map_or(out, |partial| partial.address());
        // SAFETY: the caller's duties; `to` has room for each part of each result.
        unsafe {
            let tidied = self.tidy(job, &space, |_| false)?;
            let (job, space) =
                tidied.as_ref().map_or((job, &space), |tidied| (&tidied.job, &tidied.space));
            self.launch_fused(Launch {
                signature: Signature::new(frame, job, space, Some(reducer)),
                job,
                space,
                out: to,
                threads,
                whole_quads,
                params: &params.into_iter().map(|param| param as u64).collect::<Vec<_>>(),
            })?;
            let again = match frame {
                _ if parts == 1 => return Ok(()),
                Frame::Runs => Fold::of_runs(results, parts),
                _ => Fold::of_blocks(results, parts),
            };
            self.reduce(&Job::copy(lane, to), &again, reducer.merging(), out)
        }
    }
}
