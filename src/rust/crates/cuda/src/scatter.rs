//! Scatter-add, through bins on chip if the result is short, and otherwise by sorting the offsets and
//! adding up their runs.

use mxnd_tensor::{Lane, Result, ScatterAdd, Sort};

use crate::Gpu;
use crate::launch::THREADS;
use crate::ptx::Fixed;

/// As in `kernels/segments.cu`.
const CHUNK: usize = 32;
const MOST_BINS: usize = 512;
/// The values that a thread block needs to justify its own set of bins, and the number of blocks
/// that fills the largest cards.
const LEAST_PER_BLOCK: usize = 8 * THREADS;
const MOST_BLOCKS: usize = 768;

impl Gpu {
    /// Queues work that adds each value to the element of `out` at its offset.
    ///
    /// # Safety
    /// The values, the offsets and `out` must be this device's memory, apart, and as long as `work` says.
    pub unsafe fn scatter_add(&'static self, work: &ScatterAdd, out: usize) -> Result<()> {
        let _current = self.enter()?;
        let &ScatterAdd { lane, values, offsets, mut count, limit } = work;
        if limit == 0 {
            return Ok(());
        }
        if limit <= MOST_BINS {
            // SAFETY: the caller's duties, and the device is current.
            return unsafe { self.add_through_bins(work, out) };
        }
        let order = self.allocate(8 * count)?;
        // Each pass writes two sums for each chunk. The passes alternate between two buffers.
        let most = 2 * count.div_ceil(CHUNK);
        let rooms = [self.allocate(16 * most)?, self.allocate(16 * most)?];
        // SAFETY: the caller's duties, and the buffers above have room for what is put in them.
        unsafe {
            self.order_offsets(work, order.address())?;
            let (name, mut from) =
                (format!("add_runs{}", lane.size()), [offsets, values, order.address()]);
            for room in rooms.iter().cycle() {
                let chunks = count.div_ceil(CHUNK);
                let next =
                    if chunks > 1 { [room.address(), room.address() + 8 * most] } else { [0, 0] };
                let params = [&from[..], &[count, limit, out], &next].concat();
                self.launch_fixed(Fixed::Segments, &name, chunks.div_ceil(THREADS), &params)?;
                if chunks == 1 {
                    break;
                }
                (from, count) = ([next[0], next[1], 0], 2 * chunks);
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Gpu::scatter_add`], with the device current and no more than [`MOST_BINS`] results.
    unsafe fn add_through_bins(&'static self, work: &ScatterAdd, out: usize) -> Result<()> {
        let &ScatterAdd { lane, values, offsets, count, limit } = work;
        let blocks = count.div_ceil(LEAST_PER_BLOCK).min(MOST_BLOCKS);
        let totals = self.allocate(8 * limit * blocks)?;
        // SAFETY: the caller's duties, and `totals` has room for the bins of each block.
        let launch = |name: &str, blocks, params: &[usize]| unsafe {
            self.launch_fixed(Fixed::Segments, &format!("{name}{}", lane.size()), blocks, params)
        };
        launch("fill_bins", blocks, &[offsets, values, count, limit, totals.address()])?;
        launch("add_bins", (32 * limit).div_ceil(THREADS), &[totals.address(), blocks, limit, out])
    }

    /// Writes to `out` a permutation that brings equal offsets together, if they are in range.
    ///
    /// # Safety
    /// The device must be current, and hold the offsets and as many int64 at `out`.
    unsafe fn order_offsets(&'static self, work: &ScatterAdd, out: usize) -> Result<()> {
        let &ScatterAdd { offsets, count, limit, .. } = work;
        let whole = Sort { lane: Lane::I64, keys: offsets, len: count, lines: 1 };
        // SAFETY: the caller's duties, and `keys` has room for an int32 for each offset.
        unsafe {
            if limit > i32::MAX as usize {
                return self.order(&whole, out);
            }
            let (keys, blocks) = (self.allocate(4 * count)?, count.div_ceil(THREADS));
            let params = [offsets, count, limit, keys.address()];
            self.launch_fixed(Fixed::Segments, "narrow", blocks, &params)?;
            let narrow = Sort { lane: Lane::I32, keys: keys.address(), ..whole };
            self.order_by_bytes(&narrow, limit.ilog2() as usize / 8 + 1, out)
        }
    }
}
