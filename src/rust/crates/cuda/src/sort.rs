//! The stable sort.

use mxnd_tensor::{Error, Kind, Result, Sort};

use crate::Gpu;
use crate::launch::THREADS;
use crate::ptx::Fixed;

/// As in `kernels/sort.cu`.
const TILE: usize = 16 * THREADS;
const DIGITS: usize = THREADS;
/// Up to this length, comparing all pairs beats passes over tiles that are mostly empty.
pub(crate) const SHORT: usize = 768;

impl Gpu {
    /// Queues work that writes, for each line of keys, the int64 positions from 0 that sort it.
    ///
    /// # Safety
    /// The keys and `out` must be this device's memory, apart, each with room for the lines.
    pub unsafe fn order(&'static self, work: &Sort, out: usize) -> Result<()> {
        // SAFETY: the caller's duties.
        unsafe { self.order_by_bytes(work, work.lane.size(), out) }
    }

    /// Like [`Gpu::order`], for keys that are zero above their lowest `bytes` bytes. It makes only
    /// that many radix passes.
    ///
    /// # Safety
    /// As for [`Gpu::order`].
    pub(crate) unsafe fn order_by_bytes(
        &'static self,
        work: &Sort,
        bytes: usize,
        out: usize,
    ) -> Result<()> {
        let _current = self.enter()?;
        let &Sort { lane, keys, len, lines } = work;
        let size = lane.size();
        // SAFETY: the caller's duties; each buffer below has room for what the kernels put in it.
        let launch = |name: &str, blocks, params: &[usize]| unsafe {
            self.launch_fixed(Fixed::Sort, name, blocks, params)
        };
        if len <= SHORT {
            return launch(
                &format!("by_rank{size}"),
                (len * lines).div_ceil(THREADS),
                &[keys, out, len, lines],
            );
        }
        if len > u32::MAX as usize - TILE {
            return Err(Error::new(
                Kind::Device,
                "A GPU sorts lines of under 2^32 values. Use `mx.nd.copyto()`.",
            ));
        }
        let tiles = len.div_ceil(TILE);
        let pair = || Ok([self.allocate(lines * len * size)?, self.allocate(lines * len * 4)?]);
        let (buffers, tallies) =
            ([pair()?, pair()?], self.allocate(lines * DIGITS * (tiles + 1) * 4)?);
        let (totals, counts) = (tallies.address(), tallies.address() + lines * DIGITS * 4);
        let group = tiles.div_ceil(4).next_power_of_two().min(THREADS);
        let mut from = [keys, 0];
        for pass in 0..bytes {
            let to = if pass + 1 == bytes {
                [0, out]
            } else {
                buffers[pass % 2].each_ref().map(|buffer| buffer.address())
            };
            launch(
                &format!("count{size}"),
                lines * tiles,
                &[from[0], counts, len, tiles, 8 * pass],
            )?;
            launch("offsets", lines * group, &[counts, totals, tiles, group.ilog2() as usize])?;
            let params = [&from[..], &to, &[counts, totals, len, tiles, 8 * pass]].concat();
            launch(&format!("scatter{size}"), lines * tiles, &params)?;
            from = to;
        }
        Ok(())
    }
}
