//! The stable sort.

use mxnd_tensor::Result;

use crate::Gpu;
use crate::launch::THREADS;
use crate::ptx::Fixed;

/// As in `kernels/sort.cu`: the items that a thread makes, and the bytes of one.
const EACH: usize = 8;
const ITEM: usize = 16;

impl Gpu {
    /// Queues work that writes, for each of `lines` runs of `len` int64 keys, the positions from 0
    /// that sort it.
    ///
    /// # Safety
    /// `keys` and `out` must be this device's memory, apart, each with `lines * len` elements.
    pub unsafe fn order(
        &'static self,
        keys: usize,
        len: usize,
        lines: usize,
        out: usize,
    ) -> Result<()> {
        let _current = self.enter()?;
        let buffers = [self.allocate(lines * len * ITEM)?, self.allocate(lines * len * ITEM)?];
        let blocks = (lines * len.div_ceil(EACH)).div_ceil(THREADS);
        let mut from = keys;
        for pass in 0..=len.div_ceil(EACH).next_power_of_two().ilog2() as usize {
            let run = EACH << pass;
            let to = if run >= len { out } else { buffers[pass % 2].address() };
            let name = if pass == 0 { "sort_start" } else { "sort_merge" };
            // SAFETY: the caller's duties; each buffer has room for every item.
            unsafe { self.launch_fixed(Fixed::Sort, name, blocks, &[from, to, len, lines, run]) }?;
            from = to;
        }
        Ok(())
    }
}
