//! The fused map-reduce.
//!
//! If the values for each result lie along memory, as in column sums, [`runs`] does the work,
//! unless the runs are very short. Otherwise, as in row sums, a task accumulates a panel of
//! adjacent results together. It may keep several rows of accumulators, and at the end merges their
//! upper half into their lower half until one row is left.
//!
//! Long reductions are cut into parts, whose results are reduced again. The shape alone decides the
//! order of the values, so the bits do not depend on threads or the instruction set.

use mxnd_tensor::{Fold, Job, Reducer, Result, flag};
use smallvec::SmallVec;

use crate::eval::{Bands, Evaluator, Prepared, Scratch, Tile, fill};
use crate::kernel::{self, Kernel, STACK};
use crate::{Cpu, HostBuffer, runs};

/// Elements in a tile.
const TILE: usize = 1024;
/// The most results in a panel, which one task accumulates together.
const PANEL: usize = 4 * TILE;
/// The number of tiles along the reduced axes in one part of a long reduction.
const PANEL_PART: usize = 256;

/// One thread's accumulators.
struct Totals {
    scratch: Scratch,
    reducer: Reducer,
    step: Kernel,
    merge: Kernel,
    value_size: usize,
    size: usize,
    flags: u32,
}

impl Totals {
    fn new(cpu: &Cpu, job: &Job, reducer: Reducer, len: usize) -> Totals {
        let lane = reducer.identity.lane;
        Totals {
            scratch: Scratch::new(len * lane.size()),
            reducer,
            step: kernel::accumulating(reducer.step, lane, cpu.simd),
            merge: kernel::accumulating(reducer.merge, lane, cpu.simd),
            value_size: job.program.result().size(),
            size: lane.size(),
            flags: 0,
        }
    }

    unsafe fn reset(&mut self, len: usize) {
        // SAFETY: the caller keeps `len` within the accumulators.
        unsafe { fill(self.scratch.at(0), len, self.reducer.identity) };
    }

    /// Accumulates `len` values into the `spread` accumulators that start at `first`. Value `i`
    /// goes to accumulator `first + i % spread`.
    unsafe fn add(&mut self, first: usize, spread: usize, values: *const u8, len: usize) {
        let totals = self.scratch.at(first * self.size);
        for start in (0..len).step_by(spread) {
            let values = values.wrapping_add(start * self.value_size);
            // SAFETY: the caller vouches for the values and the accumulators.
            self.flags |= unsafe { (self.step)(&[values; 3], totals, spread.min(len - start)) };
        }
    }

    /// Merges `rows` rows of `width` accumulators, and writes the one row left to `out`.
    unsafe fn finish(&mut self, width: usize, mut rows: usize, out: usize) {
        let totals = self.scratch.at(0);
        // SAFETY: the upper rows are merged into as many lower ones; the caller vouches for `out`.
        unsafe {
            while rows > 1 {
                let lower = rows.div_ceil(2);
                let upper = totals.add(lower * width * self.size).cast_const();
                self.flags |= (self.merge)(&[upper; 3], totals, (rows - lower) * width);
                rows = lower;
            }
            (out as *mut u8).copy_from_nonoverlapping(totals, width * self.size);
        }
    }
}

impl Cpu {
    /// Reduces the job's results over `fold.reduced` into the dense array at `out`, and gives the
    /// flags raised. Neither space may be empty.
    ///
    /// # Safety
    /// As for [`Cpu::map`], over both spaces and with results in the lane of the identity.
    pub unsafe fn reduce(
        &self,
        job: &Job,
        fold: &Fold,
        reducer: Reducer,
        out: usize,
    ) -> Result<u32> {
        let (results, len) = (fold.kept.points(), fold.reduced.points());
        let panels =
            (!fold.along_memory || (len < runs::NARROW && results > 1)).then(|| Panels::new(fold));
        let parts = panels.as_ref().map_or(len.div_ceil(runs::PART), |panels| panels.parts);
        let lane = reducer.identity.lane;
        let partial =
            (parts > 1).then(|| HostBuffer::new(results * parts * lane.size())).transpose()?;
        let to = partial.as_ref().map_or(out, HostBuffer::address);
        // SAFETY: the caller's duties; `to` has room for each part of each result.
        unsafe {
            let (flags, again) = match &panels {
                Some(panels) => (
                    self.reduce_panels(job, fold, reducer, panels, to),
                    Fold::of_blocks(results, parts),
                ),
                None => {
                    (self.reduce_runs(job, fold, reducer, parts, to), Fold::of_runs(results, parts))
                }
            };
            match partial.as_ref().filter(|_| flags & flag::INTERRUPTED == 0) {
                Some(_) => {
                    Ok(flags | self.reduce(&Job::copy(lane, to), &again, reducer.merging(), out)?)
                }
                None => Ok(flags),
            }
        }
    }

    /// Reduces panels of adjacent results, and writes the partial totals of each part to `out`.
    unsafe fn reduce_panels(
        &self,
        job: &Job,
        fold: &Fold,
        reducer: Reducer,
        panels: &Panels,
        out: usize,
    ) -> u32 {
        let &Panels { width, rows, panel, depth, bands, parts } = panels;
        let (results, len) = (fold.kept.points(), fold.reduced.points());
        let prepared = Prepared::new(job, &fold.kept, &fold.reduced, width * rows, self.simd)
            .for_streaming_reader()
            .descending(panel < results);
        let count = results.div_ceil(panel);
        // A program that only copies can read its values in place, which takes no room in the
        // cache. So several rows can be accumulated in one loop.
        let stacks = job.program.is_copy() && rows == 1;
        let stack = kernel::stacking(reducer.step, reducer.identity.lane);
        self.share(count * parts, results * len * job.program.cost(), &|queue| {
            let mut evaluators: SmallVec<[_; STACK]> =
                (0..if stacks { STACK } else { 1 }).map(|_| Evaluator::new(&prepared)).collect();
            let mut totals = Totals::new(self, job, reducer, panel * depth);
            for task in queue.flatten() {
                let (part, first) = (task / count, task % count * panel);
                let end = results.min(first + panel);
                // SAFETY: the tiles lie in the spaces, and each task has its own results.
                unsafe {
                    totals.reset((end - first) * depth);
                    let mut left = part * PANEL_PART..bands.count.min((part + 1) * PANEL_PART);
                    while stacks && left.len() >= STACK {
                        for start in (first..end).step_by(width) {
                            let width = width.min(end - start);
                            let tile = |k: usize| Tile { start, width, row: left.start + k, rows };
                            let rows = std::array::from_fn(|k| evaluators[k].run(&tile(k), None));
                            let to = totals.scratch.at((start - first) * totals.size);
                            totals.flags |= stack(self.simd, rows, to, width);
                        }
                        left.start += STACK;
                    }
                    for band in left {
                        let (row, rows) = bands.get(band);
                        for start in (first..end).step_by(width) {
                            let tile = Tile { start, width: width.min(end - start), row, rows };
                            let values = evaluators[0].run(&tile, None);
                            totals.add(start - first, tile.width * depth, values, tile.len());
                        }
                    }
                    totals.finish(end - first, depth, out + (part * results + first) * totals.size);
                }
            }
            evaluators[0].flags | totals.flags
        })
    }
}

/// How [`Cpu::reduce_panels`] cuts up its work.
struct Panels {
    /// The sides of a tile.
    width: usize,
    rows: usize,
    /// Results in a task.
    panel: usize,
    /// The number of rows of accumulators. With few results, it takes several to fill the vectors.
    depth: usize,
    bands: Bands,
    parts: usize,
}

impl Panels {
    fn new(fold: &Fold) -> Panels {
        let results = fold.kept.points();
        // Short runs along memory are transposed as they are loaded, which needs a fairly tall
        // tile.
        let (width, panel) = if fold.along_memory { (128, 128) } else { (TILE, PANEL) };
        // A panel that keeps to the first kept axis can be read in place, several rows at a time.
        let slab = fold.kept.axes.first().map(|axis| axis.extent).filter(|&extent| {
            !fold.along_memory && extent <= TILE && extent * fold.reduced.points() >= TILE
        });
        let most = slab.unwrap_or(results);
        let (width, panel) = (width.min(most), panel.min(most));
        let rows = (TILE / width).min(fold.reduced.axes.first().map_or(1, |axis| axis.extent));
        let bands = Bands::new(&fold.reduced, rows);
        // Each row of accumulators costs a fill and a merge, so each should serve several tiles.
        let depth = if width == most { rows.min(fold.reduced.points().div_ceil(8)) } else { 1 };
        Panels { width, rows, panel, depth, bands, parts: bands.count.div_ceil(PANEL_PART) }
    }
}
