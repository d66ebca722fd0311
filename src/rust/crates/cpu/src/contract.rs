//! Contractions, which is how convolutions are computed. A contraction is a matrix product whose
//! columns and depth (the summed dimension) each run over several strided axes.
//!
//! A tile of sums stays in registers: two vectors of rows by six columns. The left factor is
//! packed, one panel at a time, into a buffer that fits the L1 cache. The right factor is read in
//! place, one value at a time, through a table of offsets. So it may have any strides, and its
//! windows may overlap.
//!
//! A depthwise convolution has too few rows to fill a vector, so its groups are put in the vector's
//! lanes instead. In this file, a lane is a position along the axis that is vectorised.

use std::ops::Range;

use mxnd_tensor::contraction::{Contraction, Dimension, positions};
use mxnd_tensor::scalar::{Mode, Real};
use mxnd_tensor::{Fold, Job, Lane, Result, flag, interrupt};

use crate::copy::{Patch, copy, prefetch};
use crate::eval::Scratch;
use crate::kernel::{Loop, compiled};
use crate::{Cpu, HostBuffer, Simd};

const TILE_COLUMNS: usize = 6;
/// The depth of a panel. The sums start from 0 for each panel, which also limits rounding errors.
const PANEL_DEPTH: usize = 256;
/// The most rows and columns of a task, whose results and right factor then fit the L2 cache.
const TASK_SIDES: [usize; 2] = [256, 192];
/// The number of rows in a task is a multiple of this, which is the number in the widest tile.
const ROW_GRAIN: usize = 32;
/// Tasks are split until there are `ENOUGH_TASKS`, or each has about `LEAST_WORK` multiplications.
const ENOUGH_TASKS: usize = 16;
const LEAST_WORK: usize = 1 << 20;
/// The depth is only split among tasks in parts that are at least this long.
const LEAST_PART: usize = 4096;

/// How a contraction is cut into tasks. The order of summation depends only on the shape, so the
/// bits of the result do too.
struct Grid {
    /// `across` is the vectorised axis, which is the rows or the groups. `outer` is the other one.
    across: Dimension,
    outer: Dimension,
    /// A task's extents along `across` and the columns, and the number of tasks along each.
    sides: [usize; 2],
    counts: [usize; 2],
    parts: usize,
}

impl Grid {
    fn new(work: &Contraction, width: usize) -> Grid {
        let Contraction { rows, groups, .. } = *work;
        let is_depthwise = groups.strides[1] == 1 && groups.extent >= width && rows.extent < width;
        let (across, outer) = if is_depthwise { (groups, rows) } else { (rows, groups) };
        let extents = [across.extent, positions(&work.columns)];
        let mut counts = [0, 1].map(|k| extents[k].div_ceil(TASK_SIDES[k]));
        let wanted = (work.multiplications() / LEAST_WORK).min(ENOUGH_TASKS);
        // `parts` affects the order of summation. So it must not depend on `is_depthwise`, which
        // varies with the vector width.
        let parts = match work.results() < 1 << 16 {
            true => (positions(&work.depth) / LEAST_PART).clamp(1, ENOUGH_TASKS),
            false => 1,
        };
        while counts[0] * counts[1] * outer.extent * parts < wanted {
            // Each block of columns packs the left factor again, so rows are cut first.
            let least = [ROW_GRAIN, 8 * TILE_COLUMNS];
            let Some(k) = (0..2).find(|&k| extents[k] >= 2 * counts[k] * least[k]) else { break };
            counts[k] *= 2;
        }
        let grains = [ROW_GRAIN, TILE_COLUMNS];
        let sides = [0, 1].map(|k| extents[k].div_ceil(counts[k]).next_multiple_of(grains[k]));
        Grid { across, outer, sides, counts: [0, 1].map(|k| extents[k].div_ceil(sides[k])), parts }
    }
}

/// Fills `to` with the offsets of consecutive positions of `axes`, starting at `first`. `sides`
/// picks the two arrays to give offsets in: 0 is the left factor, 1 the right, and 2 the result.
fn list_offsets(axes: &[Dimension], first: usize, sides: [usize; 2], to: &mut [[isize; 2]]) {
    let mut done = 0;
    while done < to.len() {
        let (mut rest, mut start) = (first + done, [0; 2]);
        for axis in axes {
            let at = (rest % axis.extent) as isize;
            start = [0, 1].map(|k| start[k] + at * axis.strides[sides[k]]);
            rest /= axis.extent;
        }
        let run = (axes[0].extent - (first + done) % axes[0].extent).min(to.len() - done);
        for (i, own) in to[done..][..run].iter_mut().enumerate() {
            *own = [0, 1].map(|k| start[k] + i as isize * axes[0].strides[sides[k]]);
        }
        done += run;
    }
}

/// The work of one task. `WIDTH` is the number of values in two vector registers.
struct Block<'a, T, const WIDTH: usize> {
    work: &'a Contraction,
    across: Dimension,
    simd: Simd,
    factors: [*const T; 2],
    out: *mut T,
    lanes: Range<usize>,
    depth: Range<usize>,
    /// The offset of each column in the right factor and in the result.
    columns: &'a [[isize; 2]],
    panel: *mut [T; WIDTH],
}

impl<T: Real, const WIDTH: usize> Block<'_, T, WIDTH> {
    /// Fills the panel with `count` lanes from `lane` on, at the depths from `first` on.
    ///
    /// # Safety
    /// Those must lie in the left factor, and `offsets` must be theirs.
    #[inline(always)]
    unsafe fn pack(&self, lane: usize, count: usize, first: usize, offsets: &[[isize; 2]]) {
        let (step, axis) = (self.across.strides[0], self.work.depth[0]);
        // SAFETY: the caller's duties, and the panel has room for its depth.
        unsafe {
            let from = self.factors[0].offset(lane as isize * step);
            if step == 1 && count == WIDTH {
                for (k, at) in offsets.iter().enumerate() {
                    self.panel.add(k).write(from.offset(at[0]).cast::<[T; WIDTH]>().read());
                }
                return;
            }
            if count < WIDTH {
                self.panel.write_bytes(0, offsets.len());
            }
            let mut k = 0;
            while k < offsets.len() {
                let rows = (axis.extent - (first + k) % axis.extent).min(offsets.len() - k);
                let (from, to) = (from.offset(offsets[k][0]).cast(), self.panel.add(k).cast());
                let strides = [step, axis.strides[0]];
                let patch = Patch { from, strides, to, pitch: WIDTH, width: count, rows };
                copy(&patch, size_of::<T>(), self.simd);
                k += rows;
            }
        }
    }

    /// Prefetches some cache lines of a later panel, so that packing it does not wait for memory.
    #[inline(always)]
    fn fetch(&self, lane: usize, offsets: &[[isize; 2]], lines: Range<usize>) {
        let (step, line) = (self.across.strides[0], 64 / size_of::<T>());
        let from = self.factors[0].wrapping_offset(lane as isize * step);
        for k in lines {
            let (own, depth) = match step {
                1 => (k * line % WIDTH, k * line / WIDTH),
                _ => (k % WIDTH, k / WIDTH * line),
            };
            if let Some(at) = offsets.get(depth) {
                prefetch(from.wrapping_offset(own as isize * step + at[0]).cast(), 1);
            }
        }
    }

    /// Multiplies the panel, whose first lane is `lane`, by `COLUMNS` columns of the right factor.
    /// The panel's lanes in `kept` are written to the result, or added to it if `adds` is set.
    ///
    /// # Safety
    /// The panel must be packed for these lanes and `offsets`.
    #[inline(always)]
    unsafe fn tile<M: Mode, const COLUMNS: usize, const DEPTHWISE: bool>(
        &self,
        columns: &[[isize; 2]],
        offsets: &[[isize; 2]],
        (lane, kept): (usize, Range<usize>),
        adds: bool,
    ) {
        let mut sums = [[T::of(0.0); WIDTH]; COLUMNS];
        // SAFETY: the caller's duties. A column that the tile lacks repeats its last one.
        unsafe {
            let right = self.factors[1].add(if DEPTHWISE { lane } else { 0 });
            let starts: [_; COLUMNS] =
                std::array::from_fn(|j| right.offset(columns[j.min(columns.len() - 1)][0]));
            for (k, at) in offsets.iter().enumerate() {
                let left = self.panel.add(k).read();
                for j in 0..COLUMNS {
                    let from = starts[j].offset(at[1]);
                    let right =
                        if DEPTHWISE { from.cast::<[T; WIDTH]>().read() } else { [*from; WIDTH] };
                    for i in 0..WIDTH {
                        sums[j][i] = left[i].mad::<M>(right[i], sums[j][i]);
                    }
                }
            }
            let step = self.across.strides[2];
            let out = self.out.offset(lane as isize * step);
            if step == 1 && kept.len() == WIDTH && columns.len() == COLUMNS {
                for j in 0..COLUMNS {
                    let to = out.offset(columns[j][1]).cast::<[T; WIDTH]>();
                    let old = if adds { to.read() } else { [T::of(0.0); WIDTH] };
                    to.write(std::array::from_fn(|i| old[i] + sums[j][i]));
                }
                return;
            }
            // Work on a copy, since indexing `sums` with a variable would keep it out of registers.
            let spilled = std::hint::black_box(sums);
            for (own, column) in spilled.iter().zip(columns) {
                for i in kept.clone() {
                    let to = out.offset(column[1] + i as isize * step);
                    to.write(if adds { to.read() } else { T::of(0.0) } + own[i]);
                }
            }
        }
    }
}

impl<T: Real, const WIDTH: usize> Loop for Block<'_, T, WIDTH> {
    #[inline(always)]
    fn run<M: Mode>(self) -> u32 {
        let is_depthwise = self.across.strides[1] != 0;
        let mut table = [[0; 2]; 2 * PANEL_DEPTH];
        for first in self.depth.clone().step_by(PANEL_DEPTH) {
            let adds = first > self.depth.start;
            if adds && first % (64 * PANEL_DEPTH) < PANEL_DEPTH && interrupt::pending() {
                return flag::INTERRUPTED;
            }
            let known = (self.depth.end - first).min(table.len());
            list_offsets(&self.work.depth, first, [0, 1], &mut table[..known]);
            let (offsets, later) = table[..known].split_at(known.min(PANEL_DEPTH));
            let lines = (offsets.len() * WIDTH * size_of::<T>()).div_ceil(64);
            let share = lines.div_ceil(self.columns.len().div_ceil(TILE_COLUMNS));
            for start in self.lanes.clone().step_by(WIDTH) {
                let end = (start + WIDTH).min(self.lanes.end);
                // Vectors of the right factor must not reach past its last group.
                let lane = if is_depthwise { end - WIDTH } else { start };
                let (next, ahead) =
                    if end < self.lanes.end { (end, offsets) } else { (self.lanes.start, later) };
                // SAFETY: the lanes, the columns and the depth are all within the contraction.
                unsafe {
                    self.pack(lane, end - lane, first, offsets);
                    for (k, own) in self.columns.chunks(TILE_COLUMNS).enumerate() {
                        self.fetch(next, ahead, k * share..(k + 1) * share);
                        let at = (lane, start - lane..end - lane);
                        match own.len() {
                            _ if is_depthwise => self.tile::<M, 6, true>(own, offsets, at, adds),
                            ..=2 => self.tile::<M, 2, false>(own, offsets, at, adds),
                            3..=4 => self.tile::<M, 4, false>(own, offsets, at, adds),
                            _ => self.tile::<M, 6, false>(own, offsets, at, adds),
                        }
                    }
                }
            }
        }
        0
    }
}

impl Cpu {
    /// Writes the result to `out`, and gives the flags raised.
    ///
    /// # Safety
    /// Both factors must be readable and aligned. `out` must have room, and overlap neither.
    pub unsafe fn contract(&self, work: &Contraction, out: usize) -> Result<u32> {
        let run = match (work.lane, self.simd.bits()) {
            (Lane::F32, 512) => Cpu::contract_as::<f32, 32>,
            (Lane::F32, _) => Cpu::contract_as::<f32, 16>,
            (_, 512) => Cpu::contract_as::<f64, 16>,
            _ => Cpu::contract_as::<f64, 8>,
        };
        // SAFETY: the caller's duties.
        unsafe { run(self, work, out) }
    }

    unsafe fn contract_as<T: Real, const WIDTH: usize>(
        &self,
        work: &Contraction,
        out: usize,
    ) -> Result<u32> {
        let Grid { across, outer, sides, counts, parts } = Grid::new(work, WIDTH);
        let (results, depth) = (work.results(), positions(&work.depth));
        let partial =
            (parts > 1).then(|| HostBuffer::new(results * parts * size_of::<T>())).transpose()?;
        let to = partial.as_ref().map_or(out, HostBuffer::address);
        let tasks = counts[0] * counts[1] * outer.extent * parts;
        let flags = self.share(tasks, work.multiplications() / 8 + results, &|queue| {
            let mut scratch = Scratch::new(PANEL_DEPTH * WIDTH * size_of::<T>());
            let mut columns = [[0; 2]; TASK_SIDES[1]];
            queue.flatten().fold(0, |flags, task| {
                let (lane, rest) = (task % counts[0] * sides[0], task / counts[0]);
                let (place, rest) = (rest % outer.extent, rest / outer.extent);
                let (column, part) = (rest % counts[1] * sides[1], rest / counts[1]);
                let columns = &mut columns[..sides[1].min(positions(&work.columns) - column)];
                list_offsets(&work.columns, column, [1, 2], columns);
                let start = |address: usize, k: usize| {
                    (address as *const T).wrapping_offset(place as isize * outer.strides[k])
                };
                let block = Block::<T, WIDTH> {
                    work,
                    across,
                    simd: self.simd,
                    factors: [0, 1].map(|k| start(work.factors[k], k)),
                    out: start(to, 2).wrapping_add(part * results).cast_mut(),
                    lanes: lane..(lane + sides[0]).min(across.extent),
                    depth: part * depth / parts..(part + 1) * depth / parts,
                    columns,
                    panel: scratch.at(0).cast(),
                };
                flags | compiled(self.simd, block)
            })
        });
        if partial.is_none() || flags != 0 {
            return Ok(flags);
        }
        let (job, fold) = (Job::copy(work.lane, to), Fold::of_blocks(results, parts));
        // SAFETY: each part has been written, and `out` has room for their sum.
        unsafe { self.reduce(&job, &fold, work.adder(), out) }
    }
}
