//! Reductions of runs that lie along memory.
//!
//! The values of a run are dealt in turn to a fixed number of accumulators, which stay in
//! registers. Adjacent accumulators are then merged in pairs until one is left. Many short runs go
//! in one tile, so that they share the overhead of the calls.

use std::hint::select_unpredictable;
use std::marker::PhantomData;

use mxnd_tensor::scalar::{Mode, ScalarFn, Visitor};
use mxnd_tensor::{Fold, Job, Reducer};

use crate::copy::prefetch_near;
use crate::eval::{Bands, Evaluator, Prepared, Scratch, Tile, fill};
use crate::kernel::{Loop, compiled, pass};
use crate::{Cpu, Simd};

/// The number of accumulators. A short run has `NARROW`, so that merging them is quick. A run of at
/// least `WIDE_FROM` values has `WIDE`, which is enough to hide the latency of the op.
pub const NARROW: usize = 16;
const WIDE: usize = 64;
const WIDE_FROM: usize = 512;
/// Elements in one part of a long run.
pub const PART: usize = 1 << 16;

/// Elements in a tile. `READ_TILE` applies when the program only reads an input and has no ops.
const TILE: usize = 1024;
const READ_TILE: usize = 4 * TILE;
/// How many bytes ahead values are fetched.
const AHEAD: usize = 1536;
/// The mask for the last, partial vector of a run is a slice of this table. If the mask were
/// computed with a comparison, the compiler would break the vectors up.
static EDGE: [[i32; WIDE]; 2] = [[0; WIDE], [-1; WIDE]];

/// `rows` dense runs of `len` values. Each run starts from the accumulators at `seeds`, and writes
/// its final accumulators to its row of `totals`. If there is one run, `totals` may equal `seeds`.
#[derive(Clone, Copy)]
struct Runs {
    values: *const u8,
    len: usize,
    rows: usize,
    seeds: *const u8,
    totals: *mut u8,
    prefetches: bool,
}

struct Spread<F, const WIDTH: usize>(Runs, PhantomData<F>);

impl<F: ScalarFn, const WIDTH: usize> Loop for Spread<F, WIDTH> {
    #[inline(always)]
    fn run<M: Mode>(self) -> u32 {
        let (Runs { values, len, rows, seeds, totals, prefetches }, mut flags) = (self.0, 0);
        let rest = len % WIDTH;
        // SAFETY: `Runs` has the values and `WIDTH` accumulators for each run. A row of the table
        // that accumulates gives the type that it takes.
        unsafe {
            for row in 0..rows {
                let run = values.cast::<F::B>().add(row * len);
                let out = totals.cast::<[F::A; WIDTH]>().add(row);
                let mut held = seeds.cast::<[F::A; WIDTH]>().read();
                if len < WIDTH {
                    out.write(held);
                    let last = out.cast::<F::A>().add(WIDTH - len);
                    flags |= pass::<F, M, true>(&[run.cast(); 3], last.cast(), len);
                    continue;
                }
                for start in (0..len - rest).step_by(WIDTH) {
                    let at = run.add(start);
                    if prefetches {
                        prefetch_near(
                            at.wrapping_byte_add(AHEAD).cast(),
                            size_of::<[F::B; WIDTH]>(),
                        );
                    }
                    flags |= take::<F, M, WIDTH>(&mut held, at, &[-1; WIDE]);
                }
                if rest > 0 {
                    // The last vector overlaps the previous one, so mask the values already
                    // counted.
                    let fresh = &EDGE.as_flattened()[WIDE - WIDTH + rest..];
                    flags |= take::<F, M, WIDTH>(&mut held, run.add(len - WIDTH), fresh);
                }
                out.write(held);
            }
        }
        flags
    }
}

/// Adds a vector of values to `held`, where `mask` is not 0.
///
/// # Safety
/// There must be `WIDTH` values, and `F` must accumulate.
#[inline(always)]
unsafe fn take<F: ScalarFn, M: Mode, const WIDTH: usize>(
    held: &mut [F::A; WIDTH],
    values: *const F::B,
    mask: &[i32],
) -> u32 {
    let mut flags = 0;
    for (k, (total, &mask)) in held.iter_mut().zip(&mask[..WIDTH]).enumerate() {
        // SAFETY: the caller's duties.
        unsafe {
            let (next, raised) = F::call::<M>(*total, *values.add(k), Default::default());
            *total = select_unpredictable(mask != 0, std::mem::transmute_copy(&next), *total);
            flags |= raised & mask.cast_unsigned();
        }
    }
    flags
}

/// The loop `to[i] = op(from[2 i], from[2 i + 1])`.
struct Pairs<F>(*const u8, *mut u8, usize, PhantomData<F>);

impl<F: ScalarFn> Loop for Pairs<F> {
    #[inline(always)]
    fn run<M: Mode>(self) -> u32 {
        let (Pairs(from, to, len, _), mut flags) = (self, 0);
        for i in 0..len {
            // SAFETY: there are `len` pairs and places, and an op that merges has one type.
            unsafe {
                let (a, b) = (*from.cast::<F::A>().add(2 * i), *from.cast::<F::B>().add(2 * i + 1));
                let (merged, raised) = F::call::<M>(a, b, Default::default());
                to.cast::<F::Out>().add(i).write(merged);
                flags |= raised;
            }
        }
        flags
    }
}

/// The `Spread` and `Pairs` loops for one row of the op table, with the same safety requirements.
struct Loops {
    narrow: unsafe fn(Simd, Runs) -> u32,
    wide: unsafe fn(Simd, Runs) -> u32,
    pairs: unsafe fn(Simd, *const u8, *mut u8, usize) -> u32,
}

struct Select;

impl Visitor for Select {
    type Output = Option<Loops>;

    fn visit<F: ScalarFn>(self) -> Option<Loops> {
        if const { !F::OP.accumulates() } {
            return None;
        }
        Some(Loops {
            narrow: |simd, runs| compiled(simd, Spread::<F, NARROW>(runs, PhantomData)),
            wide: |simd, runs| compiled(simd, Spread::<F, WIDE>(runs, PhantomData)),
            pairs: |simd, from, to, len| compiled(simd, Pairs::<F>(from, to, len, PhantomData)),
        })
    }
}

impl Cpu {
    /// Writes the `parts` totals of each run to `out`, and gives the flags raised.
    ///
    /// # Safety
    /// As for [`Cpu::reduce`], with room for every part.
    pub(crate) unsafe fn reduce_runs(
        &self,
        job: &Job,
        fold: &Fold,
        reducer: Reducer,
        parts: usize,
        out: usize,
    ) -> u32 {
        let (len, lane) = (fold.reduced.points(), reducer.identity.lane);
        let [step, merge] = [reducer.step, reducer.merge]
            .map(|op| op.visit(lane, Select).flatten().expect("a row that accumulates"));
        let (spread, add) = if len < WIDE_FROM { (NARROW, step.narrow) } else { (WIDE, step.wide) };
        // The size of a tile does not change which accumulator a value goes to.
        let points = if job.program.is_copy() { READ_TILE } else { TILE };
        let (width, rows) = (len.min(points), (points / len).clamp(1, fold.kept.points()));
        let (bands, row_bytes) = (Bands::new(&fold.kept, rows), spread * lane.size());
        let prepared = Prepared::new(job, &fold.reduced, &fold.kept, width * rows, self.simd);
        // Prefetching speeds up an EPYC with AVX2, and slows one with AVX-512 by a quarter.
        let prefetches = self.simd.bits() < 512 && prepared.is_from_memory();
        let prepared = prepared.for_streaming_reader();
        let work = fold.kept.points() * len * job.program.cost();
        self.share(bands.count * parts, work, &|queue| {
            let (mut evaluator, mut flags) = (Evaluator::new(&prepared), 0);
            let mut scratch = Scratch::new((2 * rows + 1) * row_bytes);
            let [totals, spare, identity] = [0, 1, 2].map(|k| scratch.at(k * rows * row_bytes));
            // SAFETY: the tiles lie in the spaces, the scratch space has two rows of accumulators
            // for each run and one more, and each task has its own results.
            unsafe {
                fill(identity, spread, reducer.identity);
                for task in queue.flatten() {
                    let ((row, rows), part) = (bands.get(task / parts), task % parts);
                    let mut seeds = identity;
                    for start in (part * PART..len.min((part + 1) * PART)).step_by(width) {
                        let tile = Tile { start, width: width.min(len - start), row, rows };
                        let values = evaluator.run(&tile, None);
                        flags |= add(
                            self.simd,
                            Runs { values, len: tile.width, rows, seeds, totals, prefetches },
                        );
                        seeds = totals;
                    }
                    let (mut from, mut to) = (totals, spare);
                    for level in (0..spread.ilog2()).rev() {
                        if level == 0 {
                            to = (out + (row * parts + part) * lane.size()) as *mut u8;
                        }
                        flags |= (merge.pairs)(self.simd, from, to, rows << level);
                        (from, to) = (to, from);
                    }
                }
            }
            flags | evaluator.flags
        })
    }
}
