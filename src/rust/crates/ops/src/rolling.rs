//! Summaries of rolling windows along an axis.
//!
//! Nothing is ever subtracted from a running total, so no error builds up, and a value that is huge
//! or missing affects only the windows that hold it. A line is cut into blocks as long as a window.
//! Each window is then a suffix of one block and a prefix of the next, and scans give the totals of
//! both. With width 3, `b c d` is the suffix `b c` of `a b c` and the prefix `d` of `d e f`.

use mxnd_runtime::Array;
use mxnd_tensor::Op::{self, *};
use mxnd_tensor::{DType, Result};

use crate::elementwise::numeric;
use crate::reduce::Reduction;
use crate::summary::Summary;
use crate::{Term, order, statistics};

/// A window up to this wide is quicker to reduce directly than to put together from scans.
const NARROW: usize = 8;
/// Quantiles copy their windows, about this many values at a time.
const MOST_COPIED: usize = 1 << 22;

/// The windows along the middle one of three axes.
struct Windows {
    dims: [usize; 3],
    width: usize,
    count: usize,
    /// The position within a block.
    place: Term,
}

impl Windows {
    /// Cuts `values` into two arrays of blocks, with the axes (inner, position, block, outer). The
    /// window at position `r` of a block is the first array from `r` on, plus the second up to and
    /// including `r`. The second array starts at each block's last value, so in the first that
    /// value is replaced by `filler`.
    fn parts(&self, values: &Term, filler: f64) -> [Term; 2] {
        let (blocks, [inner, _, outer]) = (self.count.div_ceil(self.width), self.dims);
        let (len, dims) = (blocks * self.width, [inner, self.width, blocks, outer]);
        let first = values.sliced(1, 0, len).reshaped(&dims);
        let second = values.sliced(1, self.width - 1, self.count);
        [
            self.place.is(Eq, self.width - 1).choose(filler, first),
            second.padded(1, [0, len - self.count], filler).reshaped(&dims),
        ]
    }

    /// Scans the two [`Windows::parts`], giving each window's suffix total and prefix total.
    fn scanned(&self, [first, second]: [Term; 2], reduction: Reduction) -> [Term; 2] {
        [first.reversed(1).running(reduction, 1).reversed(1), second.running(reduction, 1)]
    }

    fn unblocked(&self, totals: Term) -> Term {
        let len = self.count.next_multiple_of(self.width);
        totals.reshaped(&[self.dims[0], len, self.dims[2]]).sliced(1, 0, self.count)
    }

    fn totals(&self, values: &Term, reduction: Reduction, na_rm: bool) -> Term {
        let (merge, identity): (Op, _) = match reduction {
            Reduction::Min => (Min, f64::INFINITY),
            Reduction::Max => (Max, f64::NEG_INFINITY),
            _ => (Add, 0.0),
        };
        let values = if na_rm { values.or(identity) } else { values.clone() };
        if self.width <= NARROW {
            let windows = values.then(|all| all.windows(1, self.width));
            let dims = [self.dims[0], self.count, self.dims[2]];
            return windows.reduce(reduction, &[2], false).reshaped(&dims);
        }
        let [first, second] = self.scanned(self.parts(&values, identity), reduction);
        self.unblocked(first.with(merge, second))
    }

    /// The sum of squared deviations in each window of float64 values, leaving out NA and NaN. In
    /// each part of a block, deviations are taken from the value nearest to the other part, which
    /// all of its windows hold, so that a large mean costs no digits. The two parts are then merged
    /// as by Chan, Golub and LeVeque (1979).
    fn squares(&self, values: &Term) -> Term {
        let parts = self.parts(values, f64::NAN);
        let nearest = [Reduction::Max, Reduction::Min];
        let origins = [0, 1].map(|k| {
            let places = parts[k].test(IsNa).choose(f64::NAN, &self.place);
            let is_it = self.place.is(Eq, places.reduce(nearest[k], &[1], true));
            is_it.choose(&parts[k], 0.0).reduce(Reduction::Sum, &[1], false)
        });
        let sums = |term: &dyn Fn(Term) -> Term| {
            let each = |k: usize| parts[k].test(IsNa).choose(0.0, term(&parts[k] - &origins[k]));
            self.scanned([0, 1].map(each), Reduction::Sum)
        };
        let counts = sums(&|_| Term::number(1.0, DType::F64));
        let (totals, squares) = (sums(&|deviation| deviation), sums(&|own| own.square()));
        let means = [0, 1].map(|k| &totals[k] / counts[k].with(Max, 1.0));
        let [first, second] = [0, 1].map(|k| &squares[k] - &totals[k] * &means[k]);
        let gap = (&origins[0] - &origins[1]) + (&means[0] - &means[1]);
        let weight = &counts[0] * &counts[1] / (&counts[0] + &counts[1]);
        let between = weight.is(Le, 0.0).choose(0.0, gap.square() * &weight);
        self.unblocked((first + second).with(Max, 0.0) + between)
    }

    fn quantiles(&self, x: &Array, wanted: &order::Quantiles, na_rm: bool) -> Result<Term> {
        let [inner, _, outer] = self.dims;
        let (windows, step) =
            (x.windows(1, self.width)?, MOST_COPIED / (inner * self.width * outer));
        let part = |start: usize| {
            let count = step.max(1).min(self.count - start);
            let part = order::quantiles(&windows.sliced(1, start, count, 1)?, &[2], wanted, na_rm)?;
            // Computing each part now keeps the copies for all parts from being live at once.
            if count < self.count {
                part.wait()?;
            }
            Ok(Term::from(part).reshaped(&[wanted.probs.len() * inner, count, outer]))
        };
        let parts = (0..self.count).step_by(step.max(1)).map(part);
        Ok(Term::joined(&parts.collect::<Result<Vec<_>>>()?, 1))
    }
}

/// The `summary` of each window of `width` along the middle one of three axes. The first window's
/// result is at position `lead`, and positions with no window are NA. If a summary has several
/// numbers, they vary fastest along the first axis of the result.
pub fn rolling(
    x: &Array,
    [width, lead]: [usize; 2],
    summary: &Summary,
    na_rm: bool,
) -> Result<Array> {
    let dims @ [inner, len, outer] = x.dims().try_into().expect("three axes");
    let dtype = summary.result_type(x.dtype());
    if width > len || x.is_empty() {
        let blank = Term::na(dtype).get()?.placed(x.placement())?;
        return blank.stretched(&[summary.width() * inner, len, outer]);
    }
    let place = Term::positions(1, width, x.placement());
    let windows = Windows { dims, width, count: len - width + 1, place };
    let values = Term::from(x).cast(numeric(x.dtype().widened()));
    let is_present = values.test(IsNa).test(Not).cast(DType::I32);
    let present = || windows.totals(&is_present, Reduction::Sum, false).cast(DType::F64);
    let result = match summary {
        Summary::Count if na_rm => present(),
        Summary::Count => present() * 0.0 + width,
        Summary::Sum => windows.totals(&values, Reduction::Sum, na_rm),
        Summary::Mean => {
            let sums = windows.totals(&values.cast(DType::F64), Reduction::Sum, na_rm);
            if na_rm { sums / present() } else { sums / width }
        }
        Summary::Min | Summary::Max => {
            let is_min = matches!(summary, Summary::Min);
            let reduction = if is_min { Reduction::Min } else { Reduction::Max };
            let extremes = windows.totals(&values, reduction, na_rm);
            if na_rm { present().is(Eq, 0.0).choose(Term::na(dtype), extremes) } else { extremes }
        }
        Summary::Variance | Summary::Deviation if width <= NARROW => {
            let root = matches!(summary, Summary::Deviation);
            let variances = statistics::variance(&x.windows(1, width)?, &[2], na_rm, root);
            Term::from(variances).reshaped(&[inner, windows.count, outer])
        }
        Summary::Variance | Summary::Deviation => {
            let (present, squares) = (present(), windows.squares(&values.cast(DType::F64)));
            let is_short = present.is(Lt, if na_rm { 2 } else { width });
            let variances = is_short.choose(Term::na(DType::F64), squares / (&present - 1.0));
            if matches!(summary, Summary::Variance) { variances } else { variances.map(Sqrt) }
        }
        Summary::Quantiles(wanted) => windows.quantiles(x, wanted, na_rm)?,
    };
    result.cast(dtype).padded(1, [lead, width - 1 - lead], f64::NAN).get()
}
