//! The fused map-reduce.
//!
//! Values go into a row of accumulators, which is then folded in half until one is left for each
//! result. Long reductions are cut into parts, whose results are reduced again. Every size here
//! depends on the shape alone, so the bits do not depend on threads or the instruction set.

use mxnd_tensor::{Fold, Job, Reducer, Result, flag};

use crate::eval::{Bands, Evaluator, Plan, Scratch, Tile, fill};
use crate::kernel::{self, Kernel, SPREAD};
use crate::{Cpu, HostBuffer};

/// Elements in a tile.
const TILE: usize = 1024;
/// Shorter runs are reduced side by side.
const SHORT: usize = 256;
/// Results that one task accumulates side by side.
const PANEL: usize = 4 * TILE;
/// Elements in one part of a long run.
const RUN_PART: usize = 64 * TILE;
/// Tiles down one part of a tall panel.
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

    /// Adds `len` values, `spread` at a time, to the accumulators from `first` on.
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
            (!fold.along_memory || (len < SHORT && results > 1)).then(|| Panels::new(fold));
        let parts = panels.as_ref().map_or(len.div_ceil(RUN_PART), |panels| panels.parts);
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

    /// One result at a time, for long runs that lie along memory.
    unsafe fn reduce_runs(
        &self,
        job: &Job,
        fold: &Fold,
        reducer: Reducer,
        parts: usize,
        out: usize,
    ) -> u32 {
        let (results, len) = (fold.kept.points(), fold.reduced.points());
        let plan = Plan::new(job, &fold.reduced, &fold.kept, len.min(TILE), self.simd)
            .for_streaming_reader();
        let (spread, add) =
            (len.min(SPREAD), kernel::folding(reducer.step, reducer.identity.lane, self.simd));
        self.share(results * parts, results * len * job.program.cost(), &|queue| {
            let mut evaluator = Evaluator::new(&plan);
            let mut totals = Totals::new(self, job, reducer, spread);
            for task in queue.flatten() {
                let first = task % parts * RUN_PART;
                // SAFETY: the tiles lie in the spaces, and each task has its own result.
                unsafe {
                    totals.reset(spread);
                    for start in (first..len.min(first + RUN_PART)).step_by(TILE) {
                        let tile = Tile {
                            start,
                            width: TILE.min(len - start),
                            row: task / parts,
                            rows: 1,
                        };
                        totals.flags |=
                            add(&[evaluator.run(&tile, None); 3], totals.scratch.at(0), tile.width);
                    }
                    totals.finish(1, spread, out + task * totals.size);
                }
            }
            evaluator.flags | totals.flags
        })
    }

    /// Many results side by side.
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
        let plan = Plan::new(job, &fold.kept, &fold.reduced, width * rows, self.simd)
            .for_streaming_reader()
            .descending(panel < results);
        let count = results.div_ceil(panel);
        self.share(count * parts, results * len * job.program.cost(), &|queue| {
            let mut evaluator = Evaluator::new(&plan);
            let mut totals = Totals::new(self, job, reducer, panel * depth);
            for task in queue.flatten() {
                let (part, first) = (task / count, task % count * panel);
                let end = results.min(first + panel);
                // SAFETY: the tiles lie in the spaces, and each task has its own results.
                unsafe {
                    totals.reset((end - first) * depth);
                    for band in part * PANEL_PART..bands.count.min((part + 1) * PANEL_PART) {
                        let (row, rows) = bands.get(band);
                        for start in (first..end).step_by(width) {
                            let tile = Tile { start, width: width.min(end - start), row, rows };
                            let values = evaluator.run(&tile, None);
                            totals.add(start - first, tile.width * depth, values, tile.len());
                        }
                    }
                    totals.finish(end - first, depth, out + (part * results + first) * totals.size);
                }
            }
            evaluator.flags | totals.flags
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
    /// Rows of accumulators. Few results need several, to fill the vectors.
    depth: usize,
    bands: Bands,
    parts: usize,
}

impl Panels {
    fn new(fold: &Fold) -> Panels {
        let results = fold.kept.points();
        // Short runs along memory are transposed as they load, which wants a tile of some height.
        let (width, panel) = if fold.along_memory { (128, 128) } else { (TILE, PANEL) };
        let (width, panel) = (width.min(results), panel.min(results));
        let rows = (TILE / width).min(fold.reduced.axes.first().map_or(1, |axis| axis.extent));
        let bands = Bands::new(&fold.reduced, rows);
        let depth = if width == results { rows } else { 1 };
        Panels { width, rows, panel, depth, bands, parts: bands.count.div_ceil(PANEL_PART) }
    }
}
