//! The softmax of dense lines.

use mxnd_tensor::{Result, Softmax};

use crate::Gpu;
use crate::launch::THREADS;
use crate::ptx::Fixed;

/// The kernels of `kernels/softmax.cu`, other than the one for short lines. Each entry has the
/// values per thread, the threads per line, and the suffix of the kernel's name.
const KERNELS: [(usize, usize, &str); 4] =
    [(32, 32, "warp"), (8, THREADS, "8"), (32, THREADS, "32"), (64, THREADS, "64")];

impl Gpu {
    /// The lengths of line that [`Gpu::softmax`] takes.
    pub const SOFTMAX_LENGTHS: std::ops::RangeInclusive<usize> = 1..=64 * THREADS;

    /// Queues work that writes the result to `out`, in the layout of the input.
    ///
    /// # Safety
    /// Both must be this device's memory, apart or the same, each with room for the lines.
    pub unsafe fn softmax(&self, work: &Softmax, out: usize) -> Result<()> {
        let _current = self.enter()?;
        let &Softmax { lane, from, counts, len, lines, temperature, log } = work;
        let short = (8, len.div_ceil(8).next_power_of_two().min(32), "short");
        let mut kernels = [short].into_iter().chain(KERNELS);
        let (_, group, name) =
            kernels.find(|(each, group, _)| len <= each * group).expect("a length in range");
        let params = [
            from,
            out,
            counts.unwrap_or(0),
            len,
            lines,
            group.ilog2() as usize,
            temperature.to_bits() as usize,
            log.into(),
        ];
        let name = format!("softmax{}_{name}", lane.size());
        // SAFETY: the caller's duties.
        unsafe {
            self.launch_fixed(Fixed::Softmax, &name, (lines * group).div_ceil(THREADS), &params)
        }
    }
}
