//! Contractions: convolutions, and matrix products where there is no cuBLAS.

use mxnd_tensor::contraction::{Contraction, Dimension, MOST_AXES, positions};
use mxnd_tensor::{Fold, Job, Lane, Result};

use crate::Gpu;
use crate::launch::THREADS;
use crate::ptx::Fixed;

/// The rows and columns of each tile in `kernels/contract.cu`, and about how many multiplications a
/// multiprocessor does per cycle with that tile. The last tile has no float64 kernel.
const TILES: [([usize; 2], usize); 3] = [([64, 64], 60), ([128, 128], 90), ([64, 256], 85)];
/// A contraction with several groups of at most this many rows uses the untiled `narrow` kernel.
const NARROW_ROWS: usize = 4;
/// The length of a part of the depth is a multiple of this, so that each part starts on the
/// boundary of a four-value vector load.
const GRAIN: usize = 16;

/// As in `kernels/contract.cu`.
#[repr(C)]
struct Work {
    addresses: [usize; 3],
    rows: Dimension,
    groups: Dimension,
    columns: [Dimension; MOST_AXES],
    depth: [Dimension; MOST_AXES],
    column_count: usize,
    depth_count: usize,
    part_depth: usize,
    results: usize,
    along_depth: [usize; 2],
    has_fours: [usize; 2],
}

/// Returns whether factor `k` has its smallest stride along the depth, and whether four neighbours
/// along the axis of that stride can be read with one vector load.
fn reading(work: &Contraction, k: usize) -> (bool, bool) {
    let sides = if k == 0 { std::slice::from_ref(&work.rows) } else { &work.columns };
    let apart = |own: &Dimension| if own.extent > 1 { own.strides[k].abs() } else { isize::MAX };
    let along_depth = apart(&work.depth[0]) < apart(&sides[0]);
    let (dense, other) =
        if along_depth { (&work.depth[..], sides) } else { (sides, &work.depth[..]) };
    let mut rest = dense[1..].iter().chain(other).chain([&work.groups]);
    let has_fours = (dense[0].strides[k], dense[0].extent % 4, work.factors[k] % 16) == (1, 0, 0)
        && rest.all(|own| own.extent == 1 || own.strides[k] % 4 == 0);
    (along_depth, has_fours)
}

/// Picks the kernel and the split of the depth with the lowest estimated time. Returns the suffix
/// of the kernel's name, the number of thread blocks for each part, and the length of a part.
fn choose(work: &Contraction, processors: usize) -> (String, usize, usize) {
    let (depth, results) = (positions(&work.depth), work.results());
    let part_depth = |parts: usize| depth.div_ceil(parts).next_multiple_of(GRAIN);
    if work.rows.extent <= NARROW_ROWS && work.groups.extent > 1 {
        let blocks = results.div_ceil(THREADS);
        return ("narrow".into(), blocks, part_depth((8 * processors).div_ceil(blocks)).max(64));
    }
    // Splitting the depth balances the load, but the partial results must then be stored and added.
    let plan = |([rows, columns], rate): ([usize; 2], usize), parts: usize| {
        let blocks = work.rows.extent.div_ceil(rows)
            * positions(&work.columns).div_ceil(columns)
            * work.groups.extent;
        let rounds = (blocks * parts).div_ceil(processors);
        // A multiprocessor with only one block is idle whenever that block stalls.
        let cycles = (4 * rounds).max(5) * rows * columns * (part_depth(parts) + 32) / (4 * rate);
        let adding = if parts > 1 { 5000 + results * parts / processors } else { 0 };
        (cycles + adding, [rows, columns], blocks, part_depth(parts))
    };
    let tiles = &TILES[..if work.lane == Lane::F32 { 3 } else { 2 }];
    let all_parts = (1..=16).chain((5..11).map(|power| 1 << power));
    let plans = all_parts.flat_map(|parts| tiles.iter().map(move |&tile| plan(tile, parts)));
    let (_, [rows, columns], blocks, part_depth) = plans.min().expect("a plan");
    (format!("{rows}x{columns}"), blocks, part_depth)
}

impl Gpu {
    /// Queues work that writes the result to `out`.
    ///
    /// # Safety
    /// Both factors and `out` must be this device's memory, and `out` must overlap neither.
    pub unsafe fn contract(&'static self, work: &Contraction, out: usize) -> Result<()> {
        let _current = self.enter()?;
        let &Contraction { lane, factors: [left, right], rows, groups, columns, depth } = work;
        let (kernel, blocks, part_depth) = choose(work, self.processors);
        let (results, parts) = (work.results(), positions(&depth).div_ceil(part_depth));
        let partial =
            (parts > 1).then(|| self.allocate(results * parts * lane.size())).transpose()?;
        let to = partial.as_ref().map_or(out, |partial| partial.address());
        let readings = [0, 1].map(|k| reading(work, k));
        let params = [Work {
            addresses: [left, right, to],
            rows,
            groups,
            columns,
            depth,
            column_count: positions(&columns),
            depth_count: positions(&depth),
            part_depth,
            results,
            along_depth: readings.map(|own| own.0.into()),
            has_fours: readings.map(|own| own.1.into()),
        }];
        let name = format!("contract{}_{kernel}", lane.size());
        // SAFETY: the caller's duties; `to` has room for each part.
        unsafe {
            self.launch_fixed(Fixed::Contract, &name, blocks * parts, &params)?;
            if parts > 1 {
                let (job, fold) = (Job::copy(lane, to), Fold::of_blocks(results, parts));
                self.reduce(&job, &fold, work.adder(), out)?;
            }
        }
        Ok(())
    }
}
