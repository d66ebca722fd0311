//! The softmax of dense lines, each of which stays in the cache between its three passes.

use mxnd_tensor::scalar::{Exponential, Mode, exp};
use mxnd_tensor::{Lane, Softmax};

use crate::Cpu;
use crate::copy::{fence, prefetch};
use crate::eval::Scratch;
use crate::kernel::{Loop, compiled};
use crate::map::{STREAM_FROM, deliver};

/// The number of partial results in a fold, and the length of what this file calls a vector. It is
/// the same for every instruction set, so that they all give the same sum.
const SPREAD: usize = 32;

/// Values between two prefetches of the next line.
const STRETCH: usize = 256;
/// Short lines are processed in batches of up to this many values. It is also the least distance at
/// which values are prefetched.
const AHEAD: usize = 2048;

/// Folds `values` into the totals, and those into one.
#[inline(always)]
fn fold<T: Copy, A: Copy>(
    values: &[[T; SPREAD]],
    mut totals: [A; SPREAD],
    lift: impl Fn(T) -> A,
    merge: impl Fn(A, A) -> A,
) -> A {
    for chunk in values {
        for (total, &value) in totals.iter_mut().zip(chunk) {
            *total = merge(*total, lift(value));
        }
    }
    for half in [16, 8, 4, 2, 1] {
        (0..half).for_each(|k| totals[k] = merge(totals[k], totals[k + half]));
    }
    totals[0]
}

struct Lines<'a, T> {
    values: &'a [T],
    /// A workspace that is `SPREAD` values longer than `values`.
    results: &'a mut [T],
    /// The final destination, or `None` if the caller will stream the results there from `results`.
    out: Option<&'a mut [T]>,
    len: usize,
    /// For each line, how many values take part, unless all do.
    counts: Option<&'a [i32]>,
    temperature: T,
    log: bool,
}

impl<T: Exponential> Loop for Lines<'_, T> {
    #[inline(always)]
    fn run<M: Mode>(self) -> u32 {
        let Lines { values, results, mut out, len, counts, temperature, log } = self;
        for (k, line) in values.chunks_exact(len).enumerate() {
            let used = counts.map_or(len, |all| (all[k].max(0) as usize).clamp(SPREAD, len));
            let room = &mut results[k * len..][..used.next_multiple_of(SPREAD)];
            let own = out.as_mut().map(|out| &mut out[k * len..][..used]);
            soften::<M, T>(&line[..used], room, own, temperature, log);
            let rest = &mut out.as_deref_mut().unwrap_or(results)[k * len..][used..len];
            rest.fill(T::of(if log { f64::NEG_INFINITY } else { 0.0 }));
        }
        0
    }
}

#[inline(always)]
fn powers<M: Mode, T: Exponential>(slots: &mut [T], values: &[T], [sign, peak, scale]: [T; 3]) {
    let pairs = slots.iter_mut().zip(values);
    match scale == T::of(1.0) {
        true => pairs.for_each(|(slot, &x)| *slot = exp::<M, T>(sign * x - peak)),
        false => pairs.for_each(|(slot, &x)| *slot = exp::<M, T>((sign * x - peak) / scale)),
    }
}

/// Writes the softmax of `line`, which has at least `SPREAD` values, to `out`, or to `room` if
/// there is no `out`. `room` is a workspace whose length is the line's, rounded up to whole
/// vectors. The line's last vector overlaps the previous one, so that no loop needs a scalar tail.
#[inline(always)]
fn soften<M: Mode, T: Exponential>(
    line: &[T],
    room: &mut [T],
    out: Option<&mut [T]>,
    temperature: T,
    log: bool,
) {
    let (len, whole) = (line.len(), line.as_chunks::<SPREAD>().0);
    let last: &[T; SPREAD] = line.last_chunk().expect("a line of a whole vector");
    let (sign, scale) = (T::of(1.0).with_sign(temperature), temperature.magnitude());
    // The maximum ignores NaN, which reaches all the results through the sum instead.
    let (mut peaks, larger) =
        ([T::of(f64::NEG_INFINITY); SPREAD], |a, b| if b > a { b } else { a });
    peaks.iter_mut().zip(last).for_each(|(peak, &x)| *peak = larger(*peak, sign * x));
    let peak = fold(whole, peaks, |x| sign * x, larger);
    for (slots, values) in room.chunks_mut(STRETCH).zip(whole.as_flattened().chunks(STRETCH)) {
        prefetch(values.as_ptr().wrapping_add(len.max(AHEAD)).cast(), size_of_val(values));
        powers::<M, T>(slots, values, [sign, peak, scale]);
    }
    if let Some(padding) = room.last_chunk_mut::<SPREAD>().filter(|_| len % SPREAD != 0) {
        *padding = [T::of(0.0); SPREAD];
        powers::<M, T>(&mut room[len - SPREAD..], last, [sign, peak, scale]);
    }
    let total = fold(room.as_chunks().0, [0.0; SPREAD], T::wide, |a, b| a + b);
    if log {
        let total = T::of(total.ln());
        let slots = out.unwrap_or(room).iter_mut();
        return slots.zip(line).for_each(|(slot, &x)| *slot = (sign * x - peak) / scale - total);
    }
    let share = T::of(1.0 / total);
    match out {
        Some(out) => out.iter_mut().zip(room).for_each(|(slot, power)| *slot = *power * share),
        None => room.iter_mut().for_each(|slot| *slot = *slot * share),
    }
}

/// Replaces the values beyond each line's count with an infinity whose exponential will be 0. Only
/// the first vector of a line needs this, since uncounted values after it are never read.
fn mask<T: Exponential>(work: &Softmax, counts: &[i32], lines: &mut [T]) {
    for (line, &count) in lines.chunks_exact_mut(work.len).zip(counts) {
        line[(count.max(0) as usize).min(SPREAD)..SPREAD]
            .fill(T::of(f64::NEG_INFINITY * work.temperature.signum()));
    }
}

impl Cpu {
    /// Whether [`Cpu::softmax`] accepts `lines` lines of `len` values, and beats separate passes
    /// over the whole array. Each line runs on one thread, so long lines only pay if there are
    /// many.
    pub fn suits_softmax(len: usize, lines: usize) -> bool {
        (SPREAD..=1 << if lines < 16 { 17 } else { 20 }).contains(&len)
    }

    /// Writes the result to `out`, in the layout of the input, and gives the flags raised.
    ///
    /// # Safety
    /// Both must be aligned, and apart or the same, each with room for the lines.
    pub unsafe fn softmax(&self, work: &Softmax, out: usize) -> u32 {
        // SAFETY: the caller's duties.
        unsafe {
            if work.lane == Lane::F32 {
                self.lines::<f32>(work, out)
            } else {
                self.lines::<f64>(work, out)
            }
        }
    }

    unsafe fn lines<T: Exponential>(&self, work: &Softmax, out: usize) -> u32 {
        let &Softmax { from, counts, len, lines, temperature, log, .. } = work;
        let (total, size) = (lines * len, size_of::<T>());
        let batch = (AHEAD / len).clamp(1, lines) * len;
        self.share(total.div_ceil(batch), total * 16, &|queue| {
            let mut scratch = Scratch::new((2 * batch + SPREAD) * size);
            let (own, temperature) = (scratch.at(0), T::of(temperature));
            // SAFETY: the slices are the scratch space and whole lines, and a task has its own.
            unsafe {
                own.write_bytes(0, (batch + SPREAD) * size);
                for first in queue.flatten().map(|task| task * batch) {
                    let count = batch.min(total - first);
                    let mut source = (from as *const T).add(first);
                    let counts = counts.map(|all| {
                        std::slice::from_raw_parts(
                            (all as *const i32).add(first / len),
                            count / len,
                        )
                    });
                    // Lines that are masked or overwritten are read from a copy.
                    if counts.is_some() || from == out {
                        let copy = own.cast::<T>().add(batch + SPREAD);
                        copy.copy_from_nonoverlapping(source, count);
                        mask(
                            work,
                            counts.unwrap_or_default(),
                            std::slice::from_raw_parts_mut(copy, count),
                        );
                        source = copy;
                    }
                    let values = std::slice::from_raw_parts(source, count);
                    let results = std::slice::from_raw_parts_mut(own.cast(), count + SPREAD);
                    let (to, streams) = ((out as *mut T).add(first), total * size >= STREAM_FROM);
                    let out = (!streams).then(|| std::slice::from_raw_parts_mut(to, count));
                    compiled(
                        self.simd,
                        Lines { values, results, out, len, counts, temperature, log },
                    );
                    if streams {
                        deliver(own, to.cast(), count * size, total * size, self.simd);
                    }
                }
            }
            fence();
            0
        })
    }
}
