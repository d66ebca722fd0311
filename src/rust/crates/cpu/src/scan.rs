//! The fused scan.

use mxnd_tensor::{Job, Reducer, Scan, Space};

use crate::eval::{Evaluator, Prepared, Scratch, Tile, fill};
use crate::{Cpu, kernel};

const TILE: usize = 1024;

impl Cpu {
    /// Writes running totals of the job's results over `space` to `out`, and gives the flags raised.
    ///
    /// # Safety
    /// As for [`Cpu::map`], with results in the lane of the identity and `scan` describing `space`.
    pub unsafe fn scan(
        &self,
        job: &Job,
        space: &Space,
        scan: &Scan,
        reducer: Reducer,
        out: usize,
    ) -> u32 {
        let &Scan { inner, len, outer, chunk, .. } = scan;
        let (lane, parts, panels) = (reducer.identity.lane, scan.parts(), inner.div_ceil(TILE));
        let size = lane.size();
        // A line that lies along memory is walked in tiles. Others go side by side, a row at a time.
        let (step, rows) = match inner {
            1 => (kernel::scanning(reducer.step, lane), TILE),
            _ => (kernel::mapping(reducer.step, lane, self.simd), 1),
        };
        let whole = Space::default();
        let prepared = Prepared::new(job, space, &whole, TILE.min(space.points()), self.simd);
        self.share(panels * parts * outer, space.points() * (2 + job.program.cost()), &|queue| {
            let (mut evaluator, mut flags) = (Evaluator::new(&prepared), 0);
            let mut scratch = Scratch::new(3 * TILE * size);
            let [identity, spares @ ..] = [0, 1, 2].map(|slot| scratch.at(slot * TILE * size));
            // SAFETY: each slot has room for a tile.
            unsafe { fill(identity, TILE.min(inner), reducer.identity) };
            for task in queue.flatten() {
                let (first, stretch) = (task % panels * TILE, task / panels);
                let (width, part, line) =
                    (TILE.min(inner - first), stretch % parts, stretch / parts);
                let entry = |array: usize, stretch: usize| {
                    (array + (stretch * inner + first) * size) as *mut u8
                };
                let mut total = scan
                    .seeds
                    .filter(|_| part > 0)
                    .map_or(identity, |seeds| entry(seeds, stretch - 1));
                let end = len.min((part + 1) * chunk);
                // SAFETY: the tiles lie in the space, and each task has its own part of `out`.
                unsafe {
                    for (turn, row) in (part * chunk..end).step_by(rows).enumerate() {
                        let start = (line * len + row) * inner + first;
                        let tile =
                            Tile { start, width: width * rows.min(end - row), row: 0, rows: 1 };
                        let to = if scan.totals {
                            spares[turn % 2]
                        } else {
                            (out + start * size) as *mut u8
                        };
                        flags |= step(&[total, evaluator.run(&tile, None), total], to, tile.width);
                        total = to.add((tile.width - width) * size);
                    }
                    if scan.totals {
                        entry(out, stretch).copy_from_nonoverlapping(total, width * size);
                    }
                }
            }
            flags | evaluator.flags
        })
    }
}
