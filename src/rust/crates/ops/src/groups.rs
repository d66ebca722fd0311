//! Assigning values to groups, and summarising the rows of each group.

use mxnd_runtime::{Array, Index};
use mxnd_tensor::Op::*;
use mxnd_tensor::{DType, Result};

use crate::order::{Stretches, column_starts, differs, placed_at, sorting_offsets};
use crate::reduce::{Reduction, reduce_all};
use crate::summary::Summary;
use crate::{Term, index, lines};

/// Returns `(min, max - min + 1)` if all values of `x` are whole or NA and that span is at most
/// `most`. This reads values, since the span decides a shape.
pub(crate) fn whole_range(x: &Array, most: usize) -> Result<Option<(f64, usize)>> {
    let low = reduce_all(x, Reduction::Min, true)?;
    let span = reduce_all(x, Reduction::Max, true)? - low + 1.0;
    let values = Term::from(x);
    let is_short = (1.0..=most as f64).contains(&span) && low.abs() < 2f64.powi(52);
    let has_fraction = || values.is(Ne, values.map(Floor)).anywhere();
    Ok((is_short && !(x.dtype().is_float() && has_fraction()?)).then_some((low, span as usize)))
}

/// Returns the sorted distinct values of `x`, without NA and NaN, and an int32 vector with each
/// element's position from 1 among them.
pub fn distinct(x: &Array) -> Result<[Array; 2]> {
    let values = Term::from(x).flat();
    if x.is_empty() {
        return Ok([values.get()?, values.cast_exact(DType::I32).get()?]);
    }
    if let Some((low, span)) = whole_range(x, x.len().max(1 << 10))? {
        // Each whole number in the range gets a slot, and marking the used slots replaces a sort.
        let slots = values.cast_exact(DType::I64).exactly(Sub, low);
        let [unused, used] = [0.0, 1.0].map(|mark| Array::number(mark, DType::Bool));
        let marks =
            unused.stretched(&[span])?.put(&[Index::List(slots.get()?)], &used, DType::Bool)?;
        let occupied = index::which(&marks, false)?;
        let keys = Term::from(&occupied).cast(DType::I64).exactly(Add, low - 1.0);
        let codes = match occupied.len() == span {
            true => slots.exactly(Add, 1.0).cast_exact(DType::I32),
            false => Term::from(marks).running(Reduction::Sum, 0).cast_exact(DType::I32).at(&slots),
        };
        return Ok([keys.cast_exact(x.dtype().widened()).get()?, codes.get()?]);
    }
    let offsets = sorting_offsets(&x.reshaped(&[x.len(), 1])?, false);
    let sorted = values.at(&offsets);
    let is_first = differs(&sorted.get()?, false).with(And, sorted.test(IsNa).test(Not));
    let numbers = is_first.running(Reduction::Sum, 0).cast_exact(DType::I32);
    let codes = placed_at(&sorted.test(IsNa).choose(f64::NAN, numbers), &offsets);
    let firsts = index::list(&index::which(&is_first.get()?, false)?)?;
    Ok([index::take(&sorted.flat().get()?, &[firsts])?, Term::from(codes).flat().get()?])
}

/// Which of `count` groups each row is in.
pub struct Groups {
    /// An int64 column of numbers from 0, or NA for a row that is left out.
    codes: Term,
    count: usize,
}

impl Groups {
    /// `numbers` has each row's group, counted from 1. Only [`Groups::sizes`] allows numbers
    /// outside 1 to `count`.
    pub fn new(numbers: &Array, count: usize) -> Groups {
        let codes = Term::from(numbers).cast(DType::I64).exactly(Sub, 1.0);
        Groups { codes: codes.reshaped(&[numbers.len(), 1]), count }
    }

    /// The offset of each value of `x` in a matrix with a row for each group.
    fn offsets(&self, x: &Array) -> Term {
        match x.dims()[1] {
            1 => self.codes.clone(),
            columns => Term::positions(1, columns, x.placement())
                .exactly(Mul, self.count)
                .exactly(Add, &self.codes),
        }
    }

    /// The float64 sums of each group in each column.
    fn sums(&self, values: &Term) -> Term {
        values.cast(DType::F64).then(|x| {
            let zeros = Array::number(0.0, DType::F64).stretched(&[self.count, x.dims()[1]])?;
            zeros.add_at(&self.offsets(x).get()?, x)
        })
    }

    /// The number of rows in each group, as a float64 column.
    pub fn sizes(&self) -> Term {
        self.sums(&self.codes.then(|codes| Array::number(1.0, DType::F64).stretched(codes.dims())))
    }

    fn stretches<'a>(&self, values: &'a Array, sizes: &Term) -> Stretches<'a> {
        let as_offsets = |rows: &Term| {
            let offsets = rows.cast_exact(DType::I64).exactly(Add, column_starts(values));
            offsets.reshaped(&[1, self.count * values.dims()[1]])
        };
        let (ends, keys) = (sizes.running(Reduction::Sum, 0), self.codes.cast_exact(DType::I32));
        Stretches {
            values,
            keys: Some(keys.flat()),
            starts: as_offsets(&(&ends - sizes)),
            ends: as_offsets(&ends),
        }
    }

    /// The group sums of int64 values, which must not be NA. A double could not hold these sums, so
    /// they are differences of running sums. The high and low halves of the bits are summed
    /// separately, so that the running sums cannot overflow.
    fn long_sums(&self, x: &Array, sizes: &Term) -> Result<Term> {
        let rows = Index::List(lines::order(&self.codes.flat().get()?, false)?);
        let in_order = Term::from(x.take(&[rows, Index::all(x.dims()[1])]));
        let ends = sizes.running(Reduction::Sum, 0);
        let half = |op| {
            let totals = in_order.map(op).running(Reduction::Sum, 0).padded(0, [1, 0], 0.0);
            let upto = |rows: Term| {
                totals.then(|all| {
                    totals.at(&rows.cast_exact(DType::I64).exactly(Add, column_starts(all))).get()
                })
            };
            upto(ends.clone()).exactly(Sub, upto(&ends - sizes))
        };
        Ok(half(HighHalf).with(JoinHalves, half(LowHalf)))
    }

    /// Summarises each group in each column of `x`, which has a row for each code. The result's
    /// axes are the numbers of one summary, the groups and the columns. Sums of integers narrower
    /// than int64 are float64, so that they cannot overflow. A group with no values has NA for its
    /// extremes and quantiles.
    pub fn summarise(&self, x: &Array, summary: &Summary, na_rm: bool) -> Result<Array> {
        let dims = [summary.width(), self.count, x.dims()[1]];
        let (values, sizes) = (Term::from(x), self.sizes());
        let is_missing = values.test(IsNa);
        let present = self.sums(&is_missing.test(Not));
        let counts = if na_rm { &present } else { &sizes };
        let kept = |all: Term| if na_rm { is_missing.choose(0.0, all) } else { all };
        let wide = values.cast(DType::F64);
        let usable = || {
            let least = if na_rm { Term::number(1.0, DType::F64) } else { sizes.with(Max, 1.0) };
            present.is(Lt, least).choose(f64::NAN, &present).reshaped(&[1, dims[1] * dims[2]])
        };
        let result = match summary {
            Summary::Count => counts.then(|counts| counts.stretched(&dims[1..])),
            Summary::Sum if x.dtype().widened() == DType::I64 => {
                let sums = self.long_sums(&values.or(0.0).get()?, &sizes)?;
                if na_rm { sums } else { present.is(Lt, &sizes).choose(f64::NAN, sums) }
            }
            Summary::Sum => return self.sums(&kept(wide)).reshaped(&dims).get(),
            Summary::Mean => self.sums(&kept(wide)) / counts,
            Summary::Variance | Summary::Deviation => {
                let means = self.sums(&kept(wide.clone())) / counts;
                let deviations = kept(wide - means.at(&self.offsets(x)));
                // Subtracting the squared sum of the deviations corrects for rounding in the mean.
                let squares =
                    self.sums(&deviations.square()) - self.sums(&deviations).square() / counts;
                let variances = squares.with(Max, 0.0) / (counts - 1.0);
                let variances = counts.is(Lt, 2.0).choose(Term::na(DType::F64), variances);
                if matches!(summary, Summary::Variance) { variances } else { variances.map(Sqrt) }
            }
            Summary::Min | Summary::Max => {
                let rank = (usable() - 1.0) * f64::from(matches!(summary, Summary::Max));
                self.stretches(x, &sizes).ranked(&rank.cast_exact(DType::I64))?
            }
            Summary::Quantiles(wanted) => {
                self.stretches(x, &sizes).quantiles(&usable(), wanted).into()
            }
        };
        result.cast_exact(summary.result_type(x.dtype())).reshaped(&dims).get()
    }
}
