//! Reductions over any axes, and running totals along one.

use mxnd_runtime::Array;
use mxnd_tensor::{DType, MAX_RANK, Op, Reducer, Result, Scalar};

use crate::Term;
use crate::elementwise::numeric;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Mean,
    Prod,
    Min,
    Max,
    Any,
    All,
    /// The number of values that are neither NA nor NaN.
    Count,
}

impl Reduction {
    pub fn from_name(name: &str) -> Option<Reduction> {
        Some(match name {
            "sum" => Reduction::Sum,
            "mean" => Reduction::Mean,
            "prod" => Reduction::Prod,
            "min" => Reduction::Min,
            "max" => Reduction::Max,
            "any" => Reduction::Any,
            "all" => Reduction::All,
            "count" => Reduction::Count,
            _ => return None,
        })
    }
}

/// The axes to reduce, and whether to leave out NA and NaN.
#[derive(Clone, Copy)]
struct Over<'a> {
    marked: &'a [bool],
    na_rm: bool,
    /// If set, scan along this axis and keep every running total, instead of reducing.
    running: Option<usize>,
}

impl Over<'_> {
    /// Combines values with `step` into totals of `dtype`, starting from `identity`.
    fn fold(self, x: &Array, step: Op, dtype: DType, identity: f64) -> Result<Array> {
        let neutral = |dtype: DType| match dtype {
            // The least integer is NA.
            DType::I32 if identity < 0.0 => Scalar::from(-i32::MAX),
            DType::I64 if identity < 0.0 => Scalar::from(-i64::MAX),
            _ => Scalar::new(identity, dtype.lane()),
        };
        let own = numeric(x.dtype().widened());
        let (x, step) = match step {
            _ if !self.na_rm => (x, step),
            Op::Add if own == DType::F64 => (x, Op::AddPresent),
            Op::Min if own.is_float() => (x, Op::MinPresent),
            Op::Max if own.is_float() => (x, Op::MaxPresent),
            _ => {
                (&Array::apply(Op::Coalesce, own, &[x, &Array::constant(neutral(own), own)])?, step)
            }
        };
        let reducer = Reducer::new(step, neutral(dtype));
        match self.running {
            Some(axis) => x.scan(reducer, dtype, axis),
            None => x.reduce(reducer, dtype, self.marked),
        }
    }

    /// How many values go into a total, at most.
    fn span(self, x: &Array) -> usize {
        let counts =
            |axis: &usize| self.running.map_or_else(|| self.marked[*axis], |along| along == *axis);
        (0..x.dims().len()).filter(counts).map(|axis| x.dims()[axis]).product()
    }

    /// Floats sum to float64, so float32 does not drift. Integers sum exactly, to int64.
    fn sum(self, x: &Array) -> Result<Array> {
        let long = DType::I64;
        match x.dtype().widened() {
            DType::F64 => self.fold(x, Op::Add, DType::F64, 0.0),
            DType::F32 => Array::apply(
                Op::RecoverNa,
                DType::F64,
                &[&self.fold(x, Op::AddWide, DType::F64, 0.0)?],
            ),
            // The high and low halves of the bits are summed separately. Otherwise a partial sum
            // could overflow in one order of addition and not in another.
            DType::I64 => {
                let x = match self.na_rm {
                    true => &Array::apply(Op::Coalesce, long, &[x, &Array::number(0.0, long)])?,
                    false => x,
                };
                let half = |op| {
                    Over { na_rm: false, ..self }.fold(
                        &Array::apply(op, long, &[x])?,
                        Op::Add,
                        long,
                        0.0,
                    )
                };
                Array::apply(Op::JoinHalves, long, &[&half(Op::HighHalf)?, &half(Op::LowHalf)?])
            }
            // A SIMD register holds twice as many int32 totals as int64 ones.
            DType::Bool if self.na_rm && self.span(x) <= i32::MAX as usize => {
                Over { na_rm: false, ..self }.fold(x, Op::AddTrue, DType::I32, 0.0)?.cast(long)
            }
            _ => self.fold(x, Op::AddWide, long, 0.0),
        }
    }

    /// A back end multiplies the values in groups, and a group's product can leave the range of a
    /// double although the whole does not: in `prod(0:1000)`, one group gives 0 and another `Inf`. So a
    /// product that is 0, infinite or NaN is replaced by one from logarithms, if that differs.
    fn product(self, x: &Array) -> Result<Array> {
        let fold = |values: Term, step, identity| {
            values.then(|values| self.fold(values, step, DType::F64, identity))
        };
        let values = Term::from(x);
        let direct = fold(values.clone(), Op::Mul, 1.0);
        // Only a GPU cuts the lines of a running product into groups, and only long ones.
        let is_in_order = match self.running {
            Some(_) => self.span(x) <= 128 || !x.may_run_on_gpu(),
            None => self.span(x) <= 2,
        };
        if is_in_order {
            return direct.get();
        }
        let size = fold(values.map(Op::Abs).map(Op::Log), Op::Add, 0.0).map(Op::Exp);
        let safe = fold(values.map(Op::Sign), Op::Mul, 1.0) * size;
        let is_sound = direct.test(Op::IsFinite).is(Op::And, direct.is(Op::Ne, 0.0));
        let is_no_better = safe.test(Op::IsNa).is(Op::Or, safe.is(Op::Eq, &direct).or(0.0));
        is_sound.is(Op::Or, is_no_better).choose(&direct, safe).get()
    }

    fn count(self, x: &Array) -> Result<Array> {
        let absent = Array::apply(Op::IsNa, DType::Bool, &[x])?;
        Over { na_rm: true, ..self }.sum(&Array::apply(Op::Not, DType::Bool, &[&absent])?)
    }

    fn mean(self, x: &Array) -> Result<Array> {
        let (double, span) = (DType::F64, self.span(x));
        // A sum of float64 values may overflow where their mean does not. So they are first divided
        // by a power of two, which is exact unless the quotients are subnormal.
        let shrink = if x.dtype() == double { 1.0 / span.next_power_of_two() as f64 } else { 1.0 };
        let shrunk = |x: &Array| match shrink < 1.0 {
            true => Array::apply(Op::Mul, double, &[x, &Array::number(shrink, double)]),
            false => Ok(x.clone()),
        };
        let count = match self.na_rm {
            true => shrunk(&self.count(x)?.cast(double)?)?,
            false => Array::number(span as f64 * shrink, double),
        };
        let values = if x.dtype().widened() == DType::I64 { x.cast(double)? } else { shrunk(x)? };
        Array::apply(Op::Div, double, &[&self.sum(&values)?.cast(double)?, &count])
    }
}

/// Reduces the `marked` axes to extent 1. The result has the type of the totals: float64 or int64
/// for sums, counts, means and products, int32 for logicals, and otherwise that of `x`. The minimum
/// of no values is the type's greatest value, and the maximum its least.
pub fn reduce(x: &Array, reduction: Reduction, marked: &[bool], na_rm: bool) -> Result<Array> {
    combine(x, reduction, Over { marked, na_rm, running: None })
}

/// The running sum, product, minimum or maximum along `axis`, typed as by [`reduce`].
pub fn accumulate(x: &Array, reduction: Reduction, axis: usize) -> Result<Array> {
    combine(x, reduction, Over { marked: &[], na_rm: false, running: Some(axis) })
}

fn combine(x: &Array, reduction: Reduction, over: Over) -> Result<Array> {
    let own = numeric(x.dtype().widened());
    match reduction {
        Reduction::Sum => over.sum(x),
        Reduction::Mean => over.mean(x),
        Reduction::Count => over.count(x),
        Reduction::Prod => over.product(&x.cast(DType::F64)?),
        Reduction::Min => over.fold(x, Op::Min, own, f64::INFINITY),
        Reduction::Max => over.fold(x, Op::Max, own, f64::NEG_INFINITY),
        Reduction::Any => over.fold(&x.cast(DType::Bool)?, Op::Or, DType::I32, 0.0),
        Reduction::All => over.fold(&x.cast(DType::Bool)?, Op::And, DType::I32, 1.0),
    }
}

/// Reduces the whole array to a double.
pub fn reduce_all(x: &Array, reduction: Reduction, na_rm: bool) -> Result<f64> {
    let total = reduce(x, reduction, &[true; MAX_RANK][..x.dims().len()], na_rm)?;
    let mut value = 0.0;
    // SAFETY: `total` has one element, and `value` is room for it.
    unsafe { total.write_to_host(DType::F64, &raw mut value as usize) }?;
    Ok(value)
}
