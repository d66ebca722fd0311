//! The fused map, which picks a shape of tile and shares the tiles among threads.

use mxnd_tensor::{Job, Space};

use crate::copy::{fence, stream};
use crate::eval::{Bands, Evaluator, Prepared, Tile};
use crate::{Cpu, Simd};

/// Elements in a tile when nothing is transposed: a few of them fit the L1 cache.
const TILE: usize = 1024;
/// Runs that are shorter than this are copied together into one tile, so that they share the
/// overhead of calling each op.
const LEAST_RUN: usize = 64;
/// The side of a transposing tile. It fits the L2 cache, and its runs span enough cache lines for
/// the hardware to fetch ahead.
const SIDE: usize = 128;
/// A result of at least this many bytes is written with streaming stores, which bypass the cache.
/// It would not stay in the cache anyway, and ordinary stores read each line before writing it.
pub(crate) const STREAM_FROM: usize = 12 << 20;

/// Copies `bytes` bytes into part of a result, with streaming stores if the result's `total` size
/// is large enough. Call [`fence`] after the last copy.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
pub(crate) unsafe fn deliver(from: *const u8, to: *mut u8, bytes: usize, total: usize, simd: Simd) {
    // SAFETY: the caller's duties.
    unsafe {
        if total >= STREAM_FROM {
            stream(from, to, bytes, simd)
        } else {
            to.copy_from_nonoverlapping(from, bytes)
        }
    }
}

/// The width and rows of a tile, for an inner space of `span` points.
fn tile_shape(job: &Job, span: usize, outer: &Space, transposes: bool) -> (usize, usize) {
    let Some(across) = outer.axes.first().filter(|_| transposes) else {
        return (span.div_ceil(span.div_ceil(TILE)).next_multiple_of(16).min(span), 1);
    };
    // Each live value of a long program takes a tile of scratch space.
    let side = if job.program.steps.len() > 4 { SIDE / 2 } else { SIDE };
    let width = match span <= 2 * side {
        true => span,
        false => span.min(side * (side / across.extent).max(1)),
    };
    (width, (side * side / width).min(across.extent))
}

/// Whether to use tiles of several short, whole rows, which then need no copying. Each input must
/// either be the same in every row, as a layer's bias is, or have its rows one after another.
fn suits_rows(job: &Job, space: &Space) -> bool {
    let [first, second, ..] = &space.axes[..] else { return false };
    let repeats = |input: usize| space.axes[1..].iter().all(|axis| axis.strides[input] == 0);
    let is_dense =
        |input: usize| (first.strides[input], second.strides[input]) == (1, first.extent as isize);
    first.extent <= TILE / 2
        && first.extent * second.extent >= TILE / 4
        && job.program.inputs().all(|(input, _)| repeats(input) || is_dense(input))
}

impl Cpu {
    /// Copies each `(address, bytes)` of `blocks` to `out`, one after another, and gives the flags
    /// raised.
    ///
    /// # Safety
    /// The blocks must be readable, and `out` must have room for all and overlap none.
    pub unsafe fn concatenate(&self, blocks: &[(usize, usize)], out: usize) -> u32 {
        const PIECE: usize = 1 << 18;
        let (mut pieces, mut total) = (Vec::new(), 0);
        for &(from, bytes) in blocks {
            pieces.extend(
                (0..bytes)
                    .step_by(PIECE)
                    .map(|skip| (from + skip, out + total + skip, PIECE.min(bytes - skip))),
            );
            total += bytes;
        }
        self.share(pieces.len(), total / 4, &|queue| {
            for (from, to, bytes) in queue.flatten().map(|task| pieces[task]) {
                // SAFETY: the caller's duties, and each piece has its own part of `out`.
                unsafe { deliver(from as _, to as _, bytes, total, self.simd) };
            }
            fence();
            0
        })
    }

    /// Writes the job's result at each position of `space` to the dense array at `out`, and gives
    /// the flags raised. A program that stores its own results does not touch `out`.
    ///
    /// # Safety
    /// The job's inputs must be readable and aligned over all of `space`. `out` must be aligned,
    /// have room for the results and overlap no input.
    pub unsafe fn map(&self, job: &Job, space: &Space, out: usize) -> u32 {
        let points = space.points();
        if points == 0 {
            return 0;
        }
        let size = job.program.result().size();
        // Transposing a small matrix would give a tile too small to repay its overhead. So such
        // matrices are not split off, and many of them are copied into one ordinary tile.
        let fills_tile = |&axis: &usize| {
            space.axes[..=axis].iter().map(|axis| axis.extent).product::<usize>() >= TILE / 2
        };
        let split = job
            .program
            .inputs()
            .find_map(|(input, _)| space.transposed_axis(input).filter(fills_tile));
        // A tile within one long run needs no copying, as in the interior of a stencil.
        let has_runs = space.axes.len() > 1
            && space.axes[0].extent >= LEAST_RUN
            && space.axes[0].strides.iter().all(|&stride| stride == 0 || stride == 1);
        let by_rows = split.is_none() && suits_rows(job, space);
        let (inner, outer) = space.axes.split_at(split.unwrap_or(if has_runs || by_rows {
            1
        } else {
            space.axes.len()
        }));
        let (inner, outer) = (Space { axes: inner.into() }, Space { axes: outer.into() });
        let span = inner.points();
        let (width, rows) = match by_rows {
            true => (span, (TILE / span).min(outer.axes[0].extent)),
            false => tile_shape(job, span, &outer, split.is_some()),
        };
        let prepared = Prepared::with_rows(job, [&inner, &outer], width * rows, by_rows, self.simd);
        let bands = Bands::new(&outer, rows);
        let columns = span.div_ceil(width);
        let streaming = points * size >= STREAM_FROM;

        self.share(columns * bands.count, points * job.program.cost(), &|queue| {
            let mut evaluator = Evaluator::new(&prepared);
            for task in queue.flatten() {
                let (band, column) = match split {
                    Some(_) => (task % bands.count, task / bands.count),
                    None => (task / columns, task % columns),
                };
                let ((row, rows), start) = (bands.get(band), column * width);
                let tile = Tile { start, width: width.min(span - start), row, rows };
                if job.program.writes() {
                    // SAFETY: tiles lie in `space`.
                    unsafe { evaluator.run(&tile, None) };
                    continue;
                }
                let to = (out + (row * span + start) * size) as *mut u8;
                let (runs, bytes) = match rows == 1 || tile.width == span {
                    true => (1, tile.len() * size),
                    false => (rows, tile.width * size),
                };
                // SAFETY: tiles lie in `space`, and each has its own part of `out`.
                unsafe {
                    let from = evaluator.run(&tile, (runs == 1 && !streaming).then_some(to));
                    for run in (0..runs).filter(|_| from != to) {
                        let (from, to) = (from.add(run * bytes), to.add(run * span * size));
                        deliver(from, to, bytes, points * size, self.simd);
                    }
                }
            }
            fence();
            evaluator.flags
        })
    }
}
