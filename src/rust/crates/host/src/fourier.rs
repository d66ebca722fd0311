//! The discrete Fourier transform, without any scaling.

use std::cell::RefCell;
use std::sync::Arc;

pub use rustfft::num_complex::Complex64;
use rustfft::{Fft, FftDirection, FftPlanner};

/// Making a plan takes as long as running it, so the last `MOST_KEPT` plans are cached. Plans for
/// `LONGEST_KEPT` or more values are not.
const LONGEST_KEPT: usize = 1 << 22;
const MOST_KEPT: usize = 4;

fn plan(len: usize, direction: FftDirection) -> Arc<dyn Fft<f64>> {
    thread_local! {
        static KEPT: RefCell<Vec<Arc<dyn Fft<f64>>>> = const { RefCell::new(Vec::new()) };
    }
    KEPT.with_borrow_mut(|kept| {
        let known = kept.iter().find(|plan| (plan.len(), plan.fft_direction()) == (len, direction));
        known.cloned().unwrap_or_else(|| {
            let plan = FftPlanner::new().plan_fft(len, direction);
            if len < LONGEST_KEPT {
                kept.insert(0, plan.clone());
                kept.truncate(MOST_KEPT);
            }
            plan
        })
    })
}

/// Transforms a column-major array of `dims`, which is not empty, along its first `rank` axes.
pub fn transform(values: &mut [Complex64], dims: &[usize], rank: usize, inverse: bool) {
    /// Lines that are not dense are copied out this many at a time, to use whole cache lines.
    const TOGETHER: usize = 16;
    let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
    for (axis, &len) in dims[..rank].iter().enumerate().filter(|own| *own.1 > 1) {
        let (plan, inner) = (plan(len, direction), dims[..axis].iter().product::<usize>());
        let mut scratch = vec![Complex64::ZERO; plan.get_inplace_scratch_len()];
        if inner == 1 {
            plan.process_with_scratch(values, &mut scratch);
            continue;
        }
        let mut lines = vec![Complex64::ZERO; len * TOGETHER.min(inner)];
        for slab in values.chunks_mut(inner * len) {
            for first in (0..inner).step_by(TOGETHER) {
                let count = TOGETHER.min(inner - first);
                let places = || {
                    (0..len)
                        .flat_map(|i| (0..count).map(move |k| (k * len + i, first + k + i * inner)))
                };
                places().for_each(|(dense, own)| lines[dense] = slab[own]);
                plan.process_with_scratch(&mut lines[..count * len], &mut scratch);
                places().for_each(|(dense, own)| slab[own] = lines[dense]);
            }
        }
    }
}
