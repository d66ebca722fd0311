//! The matrix product: blocks of it go to the `gemm` crate, one thread each.

use mxnd_tensor::scalar::Real;
use mxnd_tensor::{Fold, Job, Lane, Product, Result, flag};

use crate::{Cpu, HostBuffer};

/// The side of a block of the result.
const SIDE: usize = 512;
/// The most depth in one call, which keeps it well under a second.
const DEPTH: usize = 8192;
/// With fewer blocks than this, the depth is shared out too.
const FEW_BLOCKS: usize = 8;

impl Cpu {
    /// Writes the product to the column-major array at `out`. The blocks depend on the shape alone,
    /// so the bits do not depend on the threads.
    ///
    /// # Safety
    /// Both matrices must be readable and aligned. `out` must have room, and overlap neither.
    pub unsafe fn matmul(&self, product: &Product, out: usize) -> Result<u32> {
        let &Product { lane, rows, depth, columns, .. } = product;
        let blocks = rows.div_ceil(SIDE) * columns.div_ceil(SIDE);
        let parts = if blocks < FEW_BLOCKS { depth.div_ceil(DEPTH).min(64) } else { 1 };
        let partial = (parts > 1)
            .then(|| HostBuffer::new(rows * columns * parts * lane.size()))
            .transpose()?;
        let to = partial.as_ref().map_or(out, HostBuffer::address);
        let work = (rows * columns).saturating_mul(depth) / 8 + (rows + columns) * depth;
        // SAFETY: the caller's duties; `to` has room for each part, and each task has its own block.
        unsafe {
            let flags = self.share(blocks * parts, work, &|queue| {
                let block = if lane == Lane::F32 { block::<f32> } else { block::<f64> };
                queue.flatten().fold(0, |flags, task| {
                    flags | block(product, task % blocks, task / blocks, parts, to)
                })
            });
            if partial.is_none() || flags != 0 {
                return Ok(flags);
            }
            self.reduce(
                &Job::copy(lane, to),
                &Fold::of_blocks(rows * columns, parts),
                product.adder(),
                out,
            )
        }
    }
}

unsafe fn block<T: Real>(
    product: &Product,
    block: usize,
    part: usize,
    parts: usize,
    out: usize,
) -> u32 {
    let &Product { left, right, rows, depth, columns, .. } = product;
    let (row, column) = (block % rows.div_ceil(SIDE) * SIDE, block / rows.div_ceil(SIDE) * SIDE);
    let (first, end) = (part * depth / parts, (part + 1) * depth / parts);
    let at = |matrix: mxnd_tensor::Matrix, i: usize, j: usize| {
        (matrix.address as *const T)
            .wrapping_offset(i as isize * matrix.strides[0] + j as isize * matrix.strides[1])
    };
    for k in (first..end).step_by(DEPTH) {
        if k > first && mxnd_tensor::interrupt::pending() {
            return flag::INTERRUPTED;
        }
        // SAFETY: the block and this stretch of the depth lie within the three matrices.
        unsafe {
            gemm::gemm(
                SIDE.min(rows - row),
                SIDE.min(columns - column),
                DEPTH.min(end - k),
                (out as *mut T).add((part * columns + column) * rows + row),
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
