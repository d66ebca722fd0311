//! Scatter-add, by sorting the offsets and adding up their runs.

use mxnd_tensor::{Lane, Result, ScatterAdd, Sort};

use crate::Gpu;
use crate::launch::THREADS;
use crate::ptx::Fixed;

/// As in `kernels/segments.cu`.
const CHUNK: usize = 32;

impl Gpu {
    /// Queues work that adds each value to the element of `out` at its offset.
    ///
    /// # Safety
    /// The values, the offsets and `out` must be this device's memory, apart, and as long as `work` says.
    pub unsafe fn scatter_add(&'static self, work: &ScatterAdd, out: usize) -> Result<()> {
        let _current = self.enter()?;
        let &ScatterAdd { lane, values, offsets, mut count, limit } = work;
        let order = self.allocate(8 * count)?;
        // Each pass leaves two sums for a chunk, in the room that the pass before it did not use.
        let most = 2 * count.div_ceil(CHUNK);
        let rooms = [self.allocate(16 * most)?, self.allocate(16 * most)?];
        // SAFETY: the caller's duties, and the buffers above have room for what is put in them.
        unsafe {
            self.order(
                &Sort { lane: Lane::I64, keys: offsets, len: count, lines: 1 },
                order.address(),
            )?;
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
}
