//! Calls of a device's back end.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use mxnd_cuda::{Cuda, Gpu};
use mxnd_tensor::{Backend, Factorisation, Job, Lane, Reducer, Result, Scan, Space, interrupt};

use crate::profile::{Activity, timed};
use crate::storage::Storage;
use crate::warnings::raise_from;
use crate::{Device, Settings, settings};

impl Device {
    /// Calls `ask` with this device's back end.
    pub(crate) fn backend<T>(self, ask: impl FnOnce(&dyn Backend) -> T) -> Result<T> {
        let Settings { cpu, cublas, .. } = settings();
        match self {
            Device::Cpu => Ok(ask(&cpu)),
            Device::Gpu(id) => Ok(ask(&Cuda { gpu: Gpu::open(id)?, cublas })),
        }
    }

    /// Runs one primitive on the back end, and records the flags that it raises. `report` is the
    /// [`Job::report`] of its job, or 0 if it has no job.
    pub(crate) fn run(
        self,
        report: usize,
        primitive: impl FnOnce(&dyn Backend) -> Result<u32>,
    ) -> Result<()> {
        raise_from(report, timed(Activity::Kernel(self), 0, || self.backend(primitive)?)?)
    }

    /// # Safety
    /// As for [`Backend::map`].
    pub(crate) unsafe fn map(self, job: &Job, space: &Space, out: usize) -> Result<()> {
        // SAFETY: the caller meets the requirements of `Backend::map`.
        self.run(job.report, |backend| unsafe { backend.map(job, space, out) })
    }

    /// # Safety
    /// Both ranges must be this device's memory, and must not overlap.
    pub(crate) unsafe fn copy(self, from: usize, to: usize, bytes: usize) -> Result<()> {
        let lane = if (from | to | bytes).is_multiple_of(4) { Lane::I32 } else { Lane::B8 };
        // SAFETY: the caller's duties, and the ranges are aligned for `lane`.
        unsafe { self.map(&Job::copy(lane, from), &Space::flat(bytes / lane.size(), 1), to) }
    }

    pub(crate) fn wait(self) -> Result<()> {
        match self {
            Device::Cpu => Ok(()),
            Device::Gpu(id) => Gpu::open(id)?.wait(),
        }
    }

    /// Factorises `count` matrices, one at a time. A GPU takes only work for which
    /// [`Factorisation::suits_gpu`] is true.
    ///
    /// # Safety
    /// The addresses must be in this device's memory, with room for `count` matrices or results.
    /// `out` must overlap neither input.
    pub(crate) unsafe fn factorise(
        self,
        kind: Factorisation,
        sizes: [usize; 3],
        count: usize,
        inputs: [usize; 2],
        out: usize,
    ) -> Result<()> {
        let [rows, columns, sides] = sizes;
        let lens = [rows * columns, rows * sides, kind.width(sizes)];
        let activity = if self == Device::Cpu { Activity::Library } else { Activity::Kernel(self) };
        let factorise = |k: usize| {
            let [a, b, out] = [0, 1, 2].map(|j| [inputs[0], inputs[1], out][j] + 8 * k * lens[j]);
            // SAFETY: the caller's duties.
            unsafe {
                match self {
                    Device::Gpu(id) => Gpu::open(id)?.factorise(kind, sizes, [a, b], out)?,
                    Device::Cpu => mxnd_host::factorise(
                        kind,
                        sizes,
                        from_raw_parts(a as *const f64, lens[0]),
                        from_raw_parts(b as *const f64, lens[1]),
                        from_raw_parts_mut(out as *mut f64, lens[2]),
                    ),
                }
            }
            interrupt::check()
        };
        timed(activity, 0, || (0..count).try_for_each(factorise))
    }

    /// Scans lines of any length. If there are only a few long lines, each is cut into parts. The
    /// parts' totals are scanned first, which gives each part its starting value.
    ///
    /// # Safety
    /// As for [`Backend::scan`].
    pub(crate) unsafe fn scan(
        self,
        job: &Job,
        space: &Space,
        [inner, len, outer]: [usize; 3],
        reducer: Reducer,
        out: usize,
    ) -> Result<()> {
        let chunk = self.backend(|backend| backend.scan_chunk(inner, outer, reducer))?;
        let chunk = chunk.filter(|&chunk| len > 2 * chunk).unwrap_or(len);
        let scan = Scan { inner, len, outer, chunk, carries: None, totals: false };
        let run = |job: &Job, space: &Space, scan: Scan, reducer, out| {
            // SAFETY: the caller's duties; each call below has room for what it asks for.
            self.run(job.report, |backend| unsafe { backend.scan(job, space, &scan, reducer, out) })
        };
        if scan.parts() == 1 {
            return run(job, space, scan, reducer, out);
        }
        let lane = reducer.identity.lane;
        let bytes = inner * scan.levels().sum::<usize>() * outer * lane.size();
        // The first half of the room has the totals of each level, and the second has them scanned.
        let (_room, mut totals) = Storage::allocate(self, 2 * bytes)?;
        let carries = Some(totals + bytes);
        run(job, space, Scan { totals: true, ..scan }, reducer, totals)?;
        for len in scan.levels() {
            let (level, count) = (Scan { len, ..scan }, inner * len * outer);
            let (job, space) = (Job::copy(lane, totals), Space::flat(count, 1));
            run(&job, &space, level, reducer.merging(), totals + bytes)?;
            totals += count * lane.size();
            if level.parts() > 1 {
                run(&job, &space, Scan { totals: true, ..level }, reducer.merging(), totals)?;
            }
        }
        run(job, space, Scan { carries, ..scan }, reducer, out)
    }
}
