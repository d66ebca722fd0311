//! The softmax of dense lines, each of which stays in the cache between its three passes.

use mxnd_tensor::scalar::{Exponential, Mode, exp};
use mxnd_tensor::{Lane, Softmax};

use crate::Cpu;
use crate::copy::{fence, prefetch};
use crate::eval::Scratch;
use crate::kernel::{Loop, compiled};
use crate::map::deliver;

/// Partial results side by side. They are as many for any instruction set, and so give the same sum.
const SPREAD: usize = 32;

/// Values between two prefetches of the next line.
const STRETCH: usize = 256;

/// Folds `values` into `SPREAD` totals, and those into one.
#[inline(always)]
fn fold<T: Copy, A: Copy>(
    values: &[T],
    start: A,
    lift: impl Fn(T) -> A,
    merge: impl Fn(A, A) -> A,
) -> A {
    let (mut totals, (whole, rest)) = ([start; SPREAD], values.as_chunks::<SPREAD>());
    for chunk in whole {
        for (total, &value) in totals.iter_mut().zip(chunk) {
            *total = merge(*total, lift(value));
        }
    }
    for half in [16, 8, 4, 2, 1] {
        (0..half).for_each(|k| totals[k] = merge(totals[k], totals[k + half]));
    }
    rest.iter().fold(totals[0], |total, &value| merge(total, lift(value)))
}

struct Line<'a, T> {
    values: &'a [T],
    result: &'a mut [T],
    temperature: T,
    log: bool,
}

impl<T: Exponential> Loop for Line<'_, T> {
    /// The peak passes over NaN, which then spreads through the sum.
    #[inline(always)]
    fn run<M: Mode>(self) -> u32 {
        let Line { values, result, temperature, log } = self;
        let len = values.len();
        let (sign, scale) = (T::of(1.0).with_sign(temperature), temperature.magnitude());
        let peak =
            fold(values, T::of(f64::NEG_INFINITY), |x| sign * x, |a, b| if b > a { b } else { a });
        for (slots, values) in result.chunks_mut(STRETCH).zip(values.chunks(STRETCH)) {
            prefetch(values.as_ptr().wrapping_add(len).cast(), size_of_val(values));
            let pairs = slots.iter_mut().zip(values);
            match scale == T::of(1.0) {
                true => pairs.for_each(|(slot, &x)| *slot = exp::<M, T>(sign * x - peak)),
                false => {
                    pairs.for_each(|(slot, &x)| *slot = exp::<M, T>((sign * x - peak) / scale))
                }
            }
        }
        let total = fold(result, 0.0, T::wide, |a, b| a + b);
        if log {
            let total = T::of(total.ln());
            result
                .iter_mut()
                .zip(values)
                .for_each(|(slot, &x)| *slot = (sign * x - peak) / scale - total);
        } else {
            let share = T::of(1.0 / total);
            result.iter_mut().for_each(|slot| *slot = *slot * share);
        }
        0
    }
}

impl Cpu {
    /// The lengths of line for which [`Cpu::softmax`] beats separate passes over the whole array.
    pub const SOFTMAX_LENGTHS: std::ops::RangeInclusive<usize> = 2 * SPREAD..=1 << 17;

    /// Writes the result to `out`, in the layout of the input, and gives the flags raised.
    ///
    /// # Safety
    /// Both must be aligned and apart, each with room for the lines.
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
        let &Softmax { from, len, lines, temperature, log, .. } = work;
        let bytes = len * size_of::<T>();
        self.share(lines, lines * len * 16, &|queue| {
            let mut scratch = Scratch::new(bytes);
            let own = scratch.at(0);
            // SAFETY: the scratch space and each line hold `len` values, and a task has its own line.
            unsafe {
                own.write_bytes(0, bytes);
                for line in queue.flatten() {
                    let values = std::slice::from_raw_parts((from + line * bytes) as *const T, len);
                    let result = std::slice::from_raw_parts_mut(own.cast(), len);
                    compiled(
                        self.simd,
                        Line { values, result, temperature: T::of(temperature), log },
                    );
                    deliver(own, (out + line * bytes) as _, bytes, lines * bytes, self.simd);
                }
            }
            fence();
            0
        })
    }
}
