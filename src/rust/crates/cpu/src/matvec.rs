//! The product of a matrix and a vector. It reads each value of the matrix once, so its speed is
//! bound by memory.
//!
//! The matrix is treated as contiguous runs, which are its rows or its columns. It is cut into the
//! same blocks whichever side the vector is on, so a loop that multiplies by a matrix and then by
//! its transpose finds each block in the cache of the thread that read it last. The order of the
//! additions depends only on the shape.

use std::ops::Range;

use mxnd_tensor::scalar::{Mode, Real};
use mxnd_tensor::{Lane, Matrix, Product, Result};

use crate::kernel::{Loop, compiled};
use crate::{Cpu, HostBuffer};

/// Shorter runs would not fill the vector registers.
const LEAST_RUN: usize = 16;
/// The least values in a block, and the most blocks.
const LEAST_BLOCK: usize = 1 << 15;
const MOST_BLOCKS: usize = 64;
/// Runs are read in stretches of this many values, so that the vector stays in the L1 cache.
const STRETCH: usize = 2048;
/// The number of runs that one loop reads together.
const GROUP: usize = 4;

/// A matrix of `runs` runs of `len` values, whose starts are `pitch` values apart, and a vector.
#[derive(Clone, Copy)]
pub(crate) struct MatVec {
    lane: Lane,
    matrix: usize,
    len: usize,
    runs: usize,
    pitch: isize,
    vector: usize,
    /// The distance between the values of the vector.
    step: isize,
    /// Whether each result is the dot product of a run and the vector, which is then dense.
    /// Otherwise the vector has a weight for each run, and the results are their weighted sum.
    dots: bool,
}

impl MatVec {
    /// Describes `product` as a matrix times a vector, or returns `None` if its shape or strides do
    /// not suit this kernel.
    pub fn of(product: &Product) -> Option<MatVec> {
        let &Product { lane, left, right, rows, depth, columns, batch } = product;
        let flipped =
            |Matrix { address, strides: [a, b, c] }| Matrix { address, strides: [b, a, c] };
        let (matrix, vector, results) = match (batch, rows, columns) {
            (1, _, 1) => (left, right, rows),
            (1, 1, _) => (flipped(right), flipped(left), columns),
            _ => return None,
        };
        let ([down, across, _], step) = (matrix.strides, vector.strides[0]);
        let (len, runs, pitch, dots) = match (down, across) {
            (_, 1) if step == 1 && depth >= LEAST_RUN => (depth, results, down, true),
            (1, _) if results >= LEAST_RUN => (results, depth, across, false),
            _ => return None,
        };
        let (matrix, vector) = (matrix.address, vector.address);
        Some(MatVec { lane, matrix, len, runs, pitch, vector, step, dots })
    }

    fn results(&self) -> usize {
        if self.dots { self.runs } else { self.len }
    }
}

/// The work of one task: a range of positions in a range of runs, and the array for its results.
struct Block<'a, T, const WIDTH: usize> {
    work: &'a MatVec,
    positions: Range<usize>,
    runs: Range<usize>,
    out: *mut T,
}

impl<T: Real, const WIDTH: usize> Block<'_, T, WIDTH> {
    /// Adds the products of `N` runs from `first` on, at `len` positions from `start` on.
    ///
    /// # Safety
    /// Those must lie in the block.
    #[inline(always)]
    unsafe fn add<M: Mode, const N: usize>(&self, first: usize, start: usize, len: usize) {
        let &MatVec { matrix, pitch, vector, step, dots, .. } = self.work;
        let (matrix, vector) = (matrix as *const T, vector as *const T);
        // SAFETY: the caller's duty, and those of `Cpu::matvec`.
        unsafe {
            let runs: [_; N] =
                std::array::from_fn(|k| matrix.offset((first + k) as isize * pitch).add(start));
            if dots {
                let totals = dot_products::<T, M, N, WIDTH>(runs, vector.add(start), len);
                for (k, total) in totals.into_iter().enumerate() {
                    *self.out.add(first + k) = *self.out.add(first + k) + total;
                }
                return;
            }
            let weights: [T; N] =
                std::array::from_fn(|k| *vector.offset((first + k) as isize * step));
            for (i, total) in
                std::slice::from_raw_parts_mut(self.out.add(start), len).iter_mut().enumerate()
            {
                *total = (0..N).fold(*total, |sum, k| (*runs[k].add(i)).mad::<M>(weights[k], sum));
            }
        }
    }
}

/// # Safety
/// Each run and the vector must have `len` values.
#[inline(always)]
unsafe fn dot_products<T: Real, M: Mode, const N: usize, const WIDTH: usize>(
    runs: [*const T; N],
    vector: *const T,
    len: usize,
) -> [T; N] {
    let (mut sums, whole) = ([[T::of(0.0); WIDTH]; N], len - len % WIDTH);
    // SAFETY: every position is below `len`.
    unsafe {
        for i in (0..whole).step_by(WIDTH) {
            let weights = vector.add(i).cast::<[T; WIDTH]>().read();
            for k in 0..N {
                let values = runs[k].add(i).cast::<[T; WIDTH]>().read();
                for j in 0..WIDTH {
                    sums[k][j] = values[j].mad::<M>(weights[j], sums[k][j]);
                }
            }
        }
        // Without this, the compiler would arrange the loop above to suit the final sums below.
        let sums = std::hint::black_box(sums);
        let mut totals = sums.map(|own| own.into_iter().fold(T::of(0.0), |a, b| a + b));
        for i in whole..len {
            for k in 0..N {
                totals[k] = (*runs[k].add(i)).mad::<M>(*vector.add(i), totals[k]);
            }
        }
        totals
    }
}

impl<T: Real, const WIDTH: usize> Loop for Block<'_, T, WIDTH> {
    #[inline(always)]
    fn run<M: Mode>(self) -> u32 {
        let own = if self.work.dots { &self.runs } else { &self.positions };
        let grouped = self.runs.end - self.runs.len() % GROUP;
        // SAFETY: `out` has room for all results, and these ranges lie in the block.
        unsafe {
            self.out.add(own.start).write_bytes(0, own.len());
            for start in self.positions.clone().step_by(STRETCH) {
                let len = STRETCH.min(self.positions.end - start);
                for first in (self.runs.start..grouped).step_by(GROUP) {
                    self.add::<M, GROUP>(first, start, len);
                }
                for run in grouped..self.runs.end {
                    self.add::<M, 1>(run, start, len);
                }
            }
        }
        0
    }
}

impl Cpu {
    /// # Safety
    /// As for [`Cpu::matmul`].
    pub(crate) unsafe fn matvec(&self, work: &MatVec, out: usize) -> Result<u32> {
        // SAFETY: the caller's duties.
        unsafe {
            match work.lane {
                Lane::F32 => self.matvec_of::<f32, 16>(work, out),
                _ => self.matvec_of::<f64, 8>(work, out),
            }
        }
    }

    /// `WIDTH` values fill a cache line.
    unsafe fn matvec_of<T: Real, const WIDTH: usize>(
        &self,
        work: &MatVec,
        out: usize,
    ) -> Result<u32> {
        let (&MatVec { len, runs, dots, .. }, results) = (work, work.results());
        let blocks = 1 << (len * runs / LEAST_BLOCK).clamp(1, MOST_BLOCKS).ilog2();
        let cuts_runs = len >= 16 * runs;
        // If several blocks add to the same results, each gets its own copy, and those are summed.
        let copies = (blocks > 1 && cuts_runs == dots)
            .then(|| HostBuffer::new(blocks * results * size_of::<T>()))
            .transpose()?;
        let copies_at = copies.as_ref().map(HostBuffer::address);
        let flags = self.share(blocks, 2 * len * runs, &|queue| {
            for block in queue.flatten() {
                let part = |extent: usize, grain: usize| {
                    let edge = |k: usize| (extent * k / blocks).next_multiple_of(grain).min(extent);
                    edge(block)..edge(block + 1)
                };
                let (positions, runs) = if cuts_runs {
                    (part(len, WIDTH), 0..runs)
                } else {
                    (0..len, part(runs, GROUP))
                };
                let out = copies_at.map_or(out, |at| at + block * results * size_of::<T>()) as _;
                compiled(self.simd, Block::<T, WIDTH> { work, positions, runs, out });
            }
            0
        });
        if let Some(at) = copies_at.filter(|_| flags == 0) {
            // SAFETY: each block has filled its copy, and the caller vouches for `out`.
            let totals = unsafe {
                (out as *mut T).write_bytes(0, results);
                std::slice::from_raw_parts_mut(out as *mut T, results)
            };
            // SAFETY: as above.
            let copies = unsafe { std::slice::from_raw_parts(at as *const T, blocks * results) };
            for copy in copies.chunks(results) {
                totals.iter_mut().zip(copy).for_each(|(total, &part)| *total = *total + part);
            }
        }
        Ok(flags)
    }
}
