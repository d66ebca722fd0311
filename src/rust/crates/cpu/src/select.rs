//! Finding the values of a few ranks without sorting.
//!
//! A short line is copied and partitioned with quickselect. For a long line, a histogram first
//! finds the bins that hold a wanted rank, and only their values are copied and partitioned.

use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::{Mutex, PoisonError};

use mxnd_tensor::scalar::Real;
use mxnd_tensor::{Result, Select, Selection, flag};

use crate::Cpu;
use crate::sort::sample_positions;

/// A line of more values than this is counted into bins.
const LONG: usize = 1 << 11;
/// The number of values in one task, when several threads work on the same line.
const PIECE: usize = 1 << 14;
const BINS: usize = 1024;
/// The work for each value, in additions.
const COST: usize = 20;

/// Converts a float's bits to an integer that sorts as the float does. It is its own inverse.
fn flipped(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

fn key(value: f64) -> i64 {
    flipped(value.to_bits().cast_signed())
}

/// A rank, and the place of its value in the result.
type Wanted = (usize, usize);

/// Writes the value at each rank in `wanted`, which is sorted, to its place in `out`. The smallest
/// of `keys` has rank `first`.
fn partition(keys: &mut [i64], first: usize, wanted: &[Wanted], out: &mut [f64]) {
    let Some(&(rank, _)) = wanted.get(wanted.len() / 2) else { return };
    let (below, &mut found, above) = keys.select_nth_unstable(rank - first);
    let [start, end] = [rank, rank + 1].map(|edge| wanted.partition_point(|own| own.0 < edge));
    for &(_, place) in &wanted[start..end] {
        out[place] = f64::from_bits(flipped(found).cast_unsigned());
    }
    partition(below, first, &wanted[..start], out);
    partition(above, rank + 1, &wanted[end..], out);
}

/// Bins of equal width over the range that holds most of a line. The first and last bins also take
/// every value beyond that range.
struct Bins {
    low: f64,
    scale: f64,
}

impl Bins {
    fn new(line: &[f64]) -> Bins {
        let sample = sample_positions(line.len(), 128).map(|at| line[at]);
        let mut sample: Vec<_> = sample.filter(|value| value.is_finite()).collect();
        sample.sort_unstable_by(f64::total_cmp);
        match sample[..] {
            [_, _, low, .., high, _, _] => Bins { low, scale: (BINS - 2) as f64 / (high - low) },
            _ => Bins { low: 0.0, scale: 1.0 },
        }
    }

    /// Calls `each` with every value and its bin, which is [`BINS`] for NaN. Even if the scale is 0
    /// or infinite, a greater value never has a lower bin.
    fn visit(&self, values: &[f64], mut each: impl FnMut(f64, usize)) {
        /// Adding this leaves a small number's nearest integer in the low bits.
        const ROUNDER: f64 = (1u64 << 52) as f64;
        let mut bins = [0u16; 256];
        for values in values.chunks(bins.len()) {
            for (bin, &value) in bins.iter_mut().zip(values) {
                let place = (value - self.low) * self.scale + 1.0;
                let place = if place > 0.0 { place } else { 0.0 };
                let place = if place < (BINS - 1) as f64 { place } else { (BINS - 1) as f64 };
                let place = if value.is_nan() { BINS as f64 } else { place };
                *bin = (place + ROUNDER).to_bits() as u16;
            }
            values.iter().zip(bins).for_each(|(&value, bin)| each(value, bin.into()));
        }
    }
}

impl Cpu {
    fn select_by_bins(&self, line: &[f64], wanted: &[Wanted], out: &mut [f64]) -> u32 {
        let (bins, pieces) = (Bins::new(line), line.len().div_ceil(PIECE));
        let piece = |k: usize| &line[k * PIECE..line.len().min((k + 1) * PIECE)];
        let counts = Mutex::new([0; BINS + 1]);
        let flags = self.share(pieces, line.len() * COST, &|queue| {
            let mut own = [0; BINS + 1];
            queue.flatten().for_each(|k| bins.visit(piece(k), |_, bin| own[bin] += 1));
            let mut all = counts.lock().unwrap_or_else(PoisonError::into_inner);
            all.iter_mut().zip(own).for_each(|(total, count)| *total += count);
            0
        });
        let counts = counts.into_inner().unwrap_or_else(PoisonError::into_inner);

        // Keep the bins that hold a wanted rank, and convert each rank to one among their values.
        let (mut is_kept, mut among_kept) = ([false; BINS + 1], Vec::new());
        let (mut seen, mut skipped, mut left) = (0, 0, wanted);
        for (bin, &count) in counts[..BINS].iter().enumerate() {
            seen += count;
            let here = left.iter().take_while(|own| own.0 < seen).count();
            among_kept.extend(left[..here].iter().map(|&(rank, place)| (rank - skipped, place)));
            (is_kept[bin], left) = (here > 0, &left[here..]);
            skipped += if here > 0 { 0 } else { count };
        }
        let kept = Mutex::new(Vec::new());
        let flags = flags
            | self.share(pieces, line.len() * COST, &|queue| {
                let mut own = Vec::new();
                for k in queue.flatten() {
                    bins.visit(piece(k), |value, bin| {
                        if is_kept[bin] {
                            own.push(key(value));
                        }
                    });
                }
                kept.lock().unwrap_or_else(PoisonError::into_inner).append(&mut own);
                0
            });
        if flags & flag::INTERRUPTED == 0 {
            let mut kept = kept.into_inner().unwrap_or_else(PoisonError::into_inner);
            partition(&mut kept, 0, &among_kept, out);
        }
        flags
    }

    /// Writes the value at each of `ranks` in `line` to `out`, or NA if there is no such rank. The
    /// pair of vectors is a workspace that is reused from one line to the next.
    fn select_in(
        &self,
        line: &[f64],
        ranks: &[usize],
        (keys, wanted): &mut (Vec<i64>, Vec<Wanted>),
        out: &mut [f64],
    ) -> u32 {
        out.fill(f64::NA);
        wanted.clear();
        wanted.extend(ranks.iter().copied().zip(0..).filter(|own| own.0 < line.len()));
        wanted.sort_unstable();
        if line.len() > LONG && !wanted.is_empty() {
            return self.select_by_bins(line, wanted, out);
        }
        keys.clear();
        keys.extend(line.iter().filter(|value| !value.is_nan()).map(|&value| key(value)));
        wanted.retain(|own| own.0 < keys.len());
        partition(keys, 0, wanted, out);
        0
    }
}

impl Selection for Cpu {
    fn suits(&self, _len: usize, _lines: usize, _count: usize) -> bool {
        true
    }

    unsafe fn select(&self, work: &Select, out: usize) -> Result<u32> {
        let &Select { len, lines, count, .. } = work;
        // SAFETY: the caller's duties.
        let (values, [starts, ends, ranks]) = unsafe {
            let lists = [(work.starts, lines), (work.ends, lines), (work.ranks, lines * count)];
            let list = |(address, len)| from_raw_parts(address as *const usize, len);
            (from_raw_parts(work.values as *const f64, len), lists.map(list))
        };
        let line = |k: usize| values.get(starts[k]..ends[k]).unwrap_or_default();
        let select = |cpu: &Cpu, k: usize, room: &mut _| {
            // SAFETY: `out` has room for all lines, and each is done once.
            let out = unsafe { from_raw_parts_mut((out as *mut f64).add(k * count), count) };
            cpu.select_in(line(k), &ranks[k * count..][..count], room, out)
        };
        // Each thread takes whole lines, except for those that are a large part of the work.
        let is_shared = |k: &usize| line(*k).len() > PIECE.max(len / (4 * self.threads));
        let flags = self.share(lines, len * COST, &|queue| {
            let (alone, mut room) = (Cpu { threads: 1, ..*self }, Default::default());
            let own = queue.flatten().filter(|k| !is_shared(k));
            own.fold(0, |flags, k| flags | select(&alone, k, &mut room))
        });
        let shared = (0..lines).filter(is_shared);
        Ok(shared.fold(flags, |flags, k| flags | select(self, k, &mut Default::default())))
    }
}
