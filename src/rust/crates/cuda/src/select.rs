//! Selection, which finds each wanted value a byte at a time.

use mxnd_tensor::{Result, Select};

use crate::Gpu;
use crate::launch::THREADS;
use crate::ptx::Fixed;
use crate::sort::SHORT;

/// As in `kernels/select.cu`.
const MOST_RANKS: usize = 16;
const PASSES: usize = 8;
/// The most ranks over all lines. Each needs its own histograms, so beyond this a sort is less
/// work.
const MOST_SEARCHES: usize = 1024;
/// The number of values that a thread block should have to count, and the number of blocks that
/// fills the largest cards.
const LEAST_PER_PART: usize = 8 * THREADS;
const BLOCKS: usize = 2048;

impl Gpu {
    /// Whether [`Gpu::select`] takes `count` ranks from each of `lines` lines among `len` values.
    pub fn suits_selection(len: usize, lines: usize, count: usize) -> bool {
        count <= MOST_RANKS
            && lines * count <= MOST_SEARCHES
            && len / lines > SHORT
            && len <= u32::MAX as usize
    }

    /// Queues work that writes the value of each rank of each line.
    ///
    /// # Safety
    /// The lists and `out` must be this device's memory, apart, and as long as `work` says.
    pub unsafe fn select(&'static self, work: &Select, out: usize) -> Result<()> {
        let _current = self.enter()?;
        let &Select { values, starts, ends, ranks, len, lines, count } = work;
        assert!(Gpu::suits_selection(len, lines, count));
        let steps = PASSES * lines * count;
        let (searches, counts) = (self.allocate(16 * steps)?, self.allocate(4 * THREADS * steps)?);
        let (searches_at, counts_at) = (searches.address(), counts.address());
        let common = [values, starts, ends, ranks, len, lines, count, searches_at, counts_at, out];
        // Lines may differ greatly in length, so each gets several blocks even if there are many
        // lines.
        let parts = (len / lines).div_ceil(LEAST_PER_PART).min((BLOCKS / lines).max(32));
        // SAFETY: the caller's duties, and the two buffers have room for every pass.
        unsafe {
            self.launch_fixed(Fixed::Select, "clear", steps, &[counts_at])?;
            (0..=PASSES).try_for_each(|pass| {
                let parts = if pass == PASSES { 1 } else { parts };
                let params = [&common[..], &[pass, parts]].concat();
                self.launch_fixed(Fixed::Select, "select_pass", lines * parts, &params)
            })
        }
    }
}
