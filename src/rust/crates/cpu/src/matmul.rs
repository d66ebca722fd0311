//! The matrix product: blocks of it go to the `gemm` crate, one thread each.

use mxnd_tensor::scalar::Real;
use mxnd_tensor::{Fold, Job, Lane, Product, Result, flag};

use crate::matvec::MatVec;
use crate::{Cpu, HostBuffer};

/// The longest side of a block of the result.
const SIDE: usize = 512;
/// A block's rows and columns are multiples of these, which are the sides of `gemm`'s widest
/// kernel.
const GRAIN: [usize; 2] = [64, 6];
/// The most depth (the summed dimension) for one call of `gemm`, which keeps a call well under a
/// second. Interrupts are checked between calls.
const DEPTH: usize = 8192;
/// If the result has fewer blocks than this, the depth is split among tasks too.
const FEW_BLOCKS: usize = 8;
/// Blocks are halved until there are about `ENOUGH_TASKS` tasks, or each has about `LEAST_WORK`
/// multiplications.
const ENOUGH_TASKS: usize = 16;
const LEAST_WORK: usize = 1 << 22;

/// How a product is cut into tasks.
struct Grid {
    /// The rows and columns of a block, and how many blocks there are each way.
    sides: [usize; 2],
    counts: [usize; 2],
    /// The number of parts that the depth is split into. Their partial products are added at the
    /// end.
    parts: usize,
}

impl Grid {
    fn new(&Product { rows, depth, columns, batch, .. }: &Product) -> Grid {
        let extents = [rows, columns];
        let mut counts = extents.map(|extent| extent.div_ceil(SIDE));
        let few = counts[0] * counts[1] * batch < FEW_BLOCKS;
        let parts = if few { depth.div_ceil(DEPTH).min(64) } else { 1 };
        let wanted =
            ((rows * columns * batch).saturating_mul(depth) / LEAST_WORK).min(ENOUGH_TASKS);
        let side = |counts: [usize; 2], axis: usize| {
            extents[axis].div_ceil(counts[axis]).next_multiple_of(GRAIN[axis])
        };
        while 2 * counts[0] * counts[1] * batch * parts <= wanted {
            // Each block of columns packs the left matrix again, so rows are cut first.
            let height = side(counts, 0);
            let axis = usize::from(2 * height <= side(counts, 1) || height <= GRAIN[0]);
            if side(counts, axis) <= GRAIN[0] {
                break;
            }
            counts[axis] *= 2;
        }
        let sides = [0, 1].map(|axis| side(counts, axis));
        Grid { sides, counts: [0, 1].map(|axis| extents[axis].div_ceil(sides[axis])), parts }
    }
}

impl Cpu {
    /// Writes the products to the column-major array at `out`. The blocks depend on the shape alone,
    /// so the bits do not depend on the threads.
    ///
    /// # Safety
    /// Both matrices must be readable and aligned. `out` must have room, and overlap neither.
    pub unsafe fn matmul(&self, product: &Product, out: usize) -> Result<u32> {
        if let Some(work) = MatVec::of(product) {
            // SAFETY: the caller's duties.
            return unsafe { self.matvec(&work, out) };
        }
        let &Product { lane, rows, depth, columns, batch, .. } = product;
        let grid = &Grid::new(product);
        let (tasks, parts) = (grid.counts[0] * grid.counts[1] * batch * grid.parts, grid.parts);
        let partial = (parts > 1)
            .then(|| HostBuffer::new(product.results() * parts * lane.size()))
            .transpose()?;
        let to = partial.as_ref().map_or(out, HostBuffer::address);
        let work = product.results().saturating_mul(depth) / 8 + (rows + columns) * depth * batch;
        // SAFETY: the caller's duties; `to` has room for each part, and each task has its own block.
        unsafe {
            let flags = self.share(tasks, work, &|queue| {
                let block = if lane == Lane::F32 { block::<f32> } else { block::<f64> };
                queue.flatten().fold(0, |flags, task| flags | block(product, grid, task, to))
            });
            if partial.is_none() || flags != 0 {
                return Ok(flags);
            }
            self.reduce(
                &Job::copy(lane, to),
                &Fold::of_blocks(product.results(), parts),
                product.adder(),
                out,
            )
        }
    }
}

unsafe fn block<T: Real>(product: &Product, grid: &Grid, task: usize, out: usize) -> u32 {
    let &Product { left, right, rows, depth, columns, batch, .. } = product;
    let &Grid { sides: [height, width], counts: [down, across], parts } = grid;
    let (row, column, result) =
        (task % down * height, task / down % across * width, task / down / across);
    let (pair, part) = (result % batch, result / batch);
    let (first, end) = (part * depth / parts, (part + 1) * depth / parts);
    let at = |matrix: mxnd_tensor::Matrix, i: usize, j: usize| {
        let steps = [i, j, pair].into_iter().zip(matrix.strides);
        (matrix.address as *const T)
            .wrapping_offset(steps.map(|(at, step)| at as isize * step).sum())
    };
    for k in (first..end).step_by(DEPTH) {
        if k > first && mxnd_tensor::interrupt::pending() {
            return flag::INTERRUPTED;
        }
        // SAFETY: the block and this stretch of the depth lie within the three matrices.
        unsafe {
            gemm::gemm(
                height.min(rows - row),
                width.min(columns - column),
                DEPTH.min(end - k),
                (out as *mut T).add((result * columns + column) * rows + row),
                rows as isize,
                1,
                k > first,
                at(left, row, k),
                left.strides[1],
                left.strides[0],
                at(right, k, column),
                right.strides[1],
                right.strides[0],
                T::of(1.0),
                T::of(1.0),
                false,
                false,
                false,
                gemm::Parallelism::None,
            );
        }
    }
    0
}
