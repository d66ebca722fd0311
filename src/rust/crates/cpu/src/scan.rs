//! The fused scan, which computes running totals of a program's results.

use mxnd_tensor::{Job, Reducer, Scalar, Scan, Space};

use crate::eval::{Evaluator, Prepared, Scratch, Tile, fill};
use crate::{Cpu, kernel};

const TILE: usize = 1024;

/// The rows of `scan.carries` that are merged into the results of one part of one line, in the order
/// of merging. A row has `inner` accumulators.
fn carried_rows(scan: &Scan, line: usize, part: usize) -> impl Iterator<Item = usize> {
    let rows = scan.levels().scan((0, part), move |(start, entry), entries| {
        let row = (*entry % scan.chunk > 0).then(|| *start + line * entries + *entry - 1);
        (*start, *entry) = (*start + entries * scan.outer, *entry / scan.chunk);
        Some(row)
    });
    rows.flatten()
}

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
        // A contiguous line is scanned in sequence, a tile at a time. Strided lines are scanned
        // together, with one vector loop advancing all of them by an element.
        let (step, rows) = match inner {
            1 => (kernel::scanning(reducer.step, lane), TILE),
            _ => (kernel::mapping(reducer.step, lane, self.simd), 1),
        };
        let merge = kernel::mapping(reducer.merge, lane, self.simd);
        let whole = Space::default();
        let prepared = Prepared::new(job, space, &whole, TILE.min(space.points()), self.simd);
        self.share(panels * parts * outer, space.points() * (2 + job.program.cost()), &|queue| {
            let (mut evaluator, mut flags) = (Evaluator::new(&prepared), 0);
            let mut scratch = Scratch::new(6 * TILE * size);
            let slots = [0, 1, 2, 3, 4, 5].map(|slot| scratch.at(slot * TILE * size));
            // A kernel cannot write over its input, so each pair of slots is used in turn.
            let (identity, repeated, running, merged) =
                (slots[0], slots[1], &slots[2..4], &slots[4..]);
            let mut carries = Vec::new();
            // SAFETY: each slot has room for a tile.
            unsafe { fill(identity, TILE.min(inner), reducer.identity) };
            for task in queue.flatten() {
                let (first, stretch) = (task % panels * TILE, task / panels);
                let (width, part, line) =
                    (TILE.min(inner - first), stretch % parts, stretch / parts);
                let entry = |array: usize, stretch: usize| {
                    (array + (stretch * inner + first) * size) as *mut u8
                };
                carries.clear();
                if let Some(levels) = scan.carries {
                    carries.extend(carried_rows(scan, line, part).map(|row| entry(levels, row)));
                }
                let mut total = identity;
                let end = len.min((part + 1) * chunk);
                // SAFETY: the tiles lie in the space, and each task has its own part of `out`.
                unsafe {
                    for (turn, row) in (part * chunk..end).step_by(rows).enumerate() {
                        let start = (line * len + row) * inner + first;
                        let tile =
                            Tile { start, width: width * rows.min(end - row), row: 0, rows: 1 };
                        let results = (out + start * size) as *mut u8;
                        let is_final = !scan.totals && carries.is_empty();
                        let mut own = if is_final { results } else { running[turn % 2] };
                        flags |= step(&[total, evaluator.run(&tile, None), total], own, tile.width);
                        total = own.add((tile.width - width) * size);
                        for (level, &(mut carry)) in carries.iter().enumerate() {
                            if inner == 1 {
                                let mut bits = 0u64;
                                carry.copy_to_nonoverlapping((&raw mut bits).cast(), size);
                                fill(repeated, tile.width, Scalar { lane, bits });
                                carry = repeated;
                            }
                            let is_last = level + 1 == carries.len();
                            let to = if is_last { results } else { merged[level % 2] };
                            flags |= merge(&[carry, own, carry], to, tile.width);
                            own = to;
                        }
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
