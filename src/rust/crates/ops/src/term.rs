//! Formulas over arrays, written with Rust's operators.

use std::ops::{Add, Div, Mul, Neg, Sub};

use mxnd_runtime::{Array, Index, Placement};
use mxnd_tensor::{DType, Dims, Op, Result, Scalar};

use crate::reduce::{self, Reduction};
use crate::{index, promote};

/// An array, or the first error met while building it, so that a formula needs no `?` inside. The
/// arrays in a formula must broadcast together.
#[derive(Clone)]
pub struct Term(Result<Array>);

/// One side of an operator. A number takes the type of the other.
pub enum Side {
    Number(f64),
    Term(Term),
}

impl Side {
    fn dtype(&self) -> Option<DType> {
        match self {
            Side::Term(Term(Ok(array))) => Some(array.dtype().widened()),
            _ => None,
        }
    }

    fn cast(self, dtype: DType) -> Result<Array> {
        match self {
            // The least integer means NA, so a very negative number is clamped to one above it.
            Side::Number(value) if dtype == DType::I32 && value < 0.0 => {
                Ok(Array::constant((value as i32).max(-i32::MAX).into(), dtype))
            }
            Side::Number(value) if dtype == DType::I64 && value < 0.0 => {
                Ok(Array::constant((value as i64).max(-i64::MAX).into(), dtype))
            }
            Side::Number(value) => Ok(Array::number(value, dtype)),
            Side::Term(term) => term.0?.cast(dtype),
        }
    }
}

/// Both sides in their common type, which is float64 for two numbers.
fn pair(a: Side, b: Side) -> Result<(Array, Array, DType)> {
    let dtype = a.dtype().into_iter().chain(b.dtype()).reduce(promote).unwrap_or(DType::F64);
    Ok((a.cast(dtype)?, b.cast(dtype)?, dtype))
}

/// Applies `op` to `a` and `b` in their common type. The result has that type too, unless `result`
/// gives another.
fn apply(op: Op, a: Side, b: Side, result: Option<DType>) -> Term {
    Term(pair(a, b).and_then(|(a, b, dtype)| Array::apply(op, result.unwrap_or(dtype), &[&a, &b])))
}

impl Term {
    pub fn number(value: f64, dtype: DType) -> Term {
        Array::number(value, dtype).into()
    }

    pub fn na(dtype: DType) -> Term {
        Array::constant(Scalar::na(dtype.lane()), dtype).into()
    }

    /// The int64 positions from 0 along `axis`, which broadcast over the other axes.
    pub fn positions(axis: usize, len: usize, placement: Placement) -> Term {
        let mut dims = Dims::from_elem(1, axis);
        dims.push(len);
        Term(Array::positions(len, placement).reshaped(&dims))
    }

    /// A float64 matrix of one column.
    pub fn column(values: &[f64]) -> Term {
        Term(Array::filled(&[values.len(), 1], DType::F64, |all: &mut [f64]| {
            all.copy_from_slice(values);
            Ok(())
        }))
    }

    /// `parts` end to end along `axis`. They agree in type and in their other extents.
    pub fn joined(parts: &[Term], axis: usize) -> Term {
        Term(parts.iter().map(Term::get).collect::<Result<Vec<_>>>().and_then(|mut parts| {
            let (mut dims, dtype) = (Dims::from(parts[0].dims()), parts[0].dtype().widened());
            dims[axis] = parts.iter().map(|part| part.dims()[axis]).sum();
            if let Some(whole) = parts.iter().find(|part| part.dims() == &dims[..]) {
                return Ok(whole.clone());
            }
            parts.retain(|part| part.dims()[axis] > 0);
            Array::joined(&parts, axis, &dims, dtype)
        }))
    }

    pub fn get(&self) -> Result<Array> {
        self.0.clone()
    }

    pub fn then(&self, work: impl FnOnce(&Array) -> Result<Array>) -> Term {
        Term(self.get().and_then(|array| work(&array)))
    }

    /// An op of one argument that keeps the type.
    pub fn map(&self, op: Op) -> Term {
        self.then(|x| Array::apply(op, x.dtype().widened(), &[x]))
    }

    /// An op of two arguments that keeps their type.
    pub fn with(&self, op: Op, other: impl Into<Side>) -> Term {
        apply(op, self.into(), other.into(), None)
    }

    /// Like [`Term::with`], for integers that the caller knows will not overflow, such as offsets.
    pub fn exactly(&self, op: Op, other: impl Into<Side>) -> Term {
        let sides = pair(self.into(), other.into());
        Term(sides.and_then(|(a, b, dtype)| Array::apply_exact(op, dtype, &[&a, &b])))
    }

    /// A comparison, which is NA where either side is NA or NaN.
    pub fn is(&self, op: Op, other: impl Into<Side>) -> Term {
        apply(op, self.into(), other.into(), Some(DType::Bool))
    }

    /// A logical op of one argument, such as `IsNa`.
    pub fn test(&self, op: Op) -> Term {
        self.then(|x| Array::apply(op, DType::Bool, &[x]))
    }

    /// `other` where this is NA or NaN.
    pub fn or(&self, other: impl Into<Side>) -> Term {
        self.with(Op::Coalesce, other)
    }

    /// `yes` where this logical is true, `no` where it is false, and otherwise NA.
    pub fn choose(&self, yes: impl Into<Side>, no: impl Into<Side>) -> Term {
        self.then(|test| {
            let (yes, no, dtype) = pair(yes.into(), no.into())?;
            Array::apply(Op::Select, dtype, &[&yes, &no, test])
        })
    }

    pub fn clamp(&self, low: f64, high: f64) -> Term {
        self.with(Op::Max, low).with(Op::Min, high)
    }

    pub fn square(&self) -> Term {
        self * self
    }

    /// A lazy cast to a type that computes natively.
    pub fn cast(&self, dtype: DType) -> Term {
        self.then(|x| x.cast(dtype))
    }

    /// Like [`Term::cast`], for values that the caller knows `dtype` can hold.
    pub fn cast_exact(&self, dtype: DType) -> Term {
        self.then(|x| x.cast_exact(dtype))
    }

    /// Casts to the float `dtype`. As in arithmetic, a number that is too large becomes infinite
    /// without a warning.
    pub fn as_float(&self, dtype: DType) -> Term {
        self.then(|x| match (x.as_number(), x.dtype().widened(), dtype) {
            (_, from, to) if from == to => Ok(x.clone()),
            (Some(number), ..) => Array::number(number, dtype).stretched(x.dims()),
            (_, DType::F64, DType::F32) => Array::apply(Op::Narrow, dtype, &[x]),
            _ => x.cast_exact(dtype),
        })
    }

    /// Converts to exactly `dtype`, even if that type does not compute natively. An error about a
    /// value that does not fit names the argument `arg`.
    pub fn stored_as(&self, dtype: DType, arg: &'static str) -> Term {
        self.then(|x| match x.dtype() {
            own if own == dtype => Ok(x.clone()),
            own if dtype == dtype.widened() && dtype != own.widened() && own != DType::U64 => {
                x.cast(dtype)
            }
            _ => x.converted(dtype, x.placement(), arg),
        })
    }

    pub fn reshaped(&self, dims: &[usize]) -> Term {
        self.then(|x| x.reshaped(dims))
    }

    pub fn flat(&self) -> Term {
        self.then(|x| x.reshaped(&[x.len()]))
    }

    /// The `count` consecutive positions along `axis`, from `start` on.
    pub fn sliced(&self, axis: usize, start: usize, count: usize) -> Term {
        self.stepped(axis, start, count, 1)
    }

    /// Like [`Term::sliced`], for positions that are `step` apart.
    pub fn stepped(&self, axis: usize, start: usize, count: usize, step: usize) -> Term {
        self.then(|x| x.sliced(axis, if count == 0 { 0 } else { start }, count, step as isize))
    }

    pub fn permuted(&self, axes: &[usize]) -> Term {
        self.then(|x| x.permuted(axes))
    }

    pub fn stretched(&self, dims: &[usize]) -> Term {
        self.then(|x| x.stretched(dims))
    }

    pub fn reversed(&self, axis: usize) -> Term {
        self.then(|x| x.sliced(axis, x.dims()[axis].saturating_sub(1), x.dims()[axis], -1))
    }

    /// Pads `axis` with `counts[0]` copies of `value` before the data and `counts[1]` after it.
    pub fn padded(&self, axis: usize, counts: [usize; 2], value: f64) -> Term {
        self.then(|x| {
            let [before, after] = counts.map(|count| {
                let mut dims = Dims::from(x.dims());
                dims[axis] = count;
                let dtype = x.dtype().widened();
                let filler = if value.is_nan() {
                    Term::na(dtype)
                } else {
                    Term(Side::Number(value).cast(dtype))
                };
                filler.then(|filler| filler.stretched(&dims))
            });
            Term::joined(&[before, self.clone(), after], axis).get()
        })
    }

    pub fn transposed(&self) -> Term {
        self.then(|x| x.permuted(&[1, 0]))
    }

    /// The matrix product, in float32 if both sides compute as that and otherwise in float64.
    pub fn times(&self, other: &Term) -> Term {
        let is_narrow = |side: &Term| Side::from(side).dtype() == Some(DType::F32);
        let dtype = if is_narrow(self) && is_narrow(other) { DType::F32 } else { DType::F64 };
        self.stored_as(dtype, "x").then(|left| left.matmul(&other.stored_as(dtype, "x").get()?))
    }

    /// Running totals along `axis`, with the types of [`reduce::reduce`].
    pub fn running(&self, reduction: Reduction, axis: usize) -> Term {
        self.then(|x| reduce::accumulate(x, reduction, axis))
    }

    /// The elements at these int64 `positions` in column-major order, each in range or NA.
    pub fn at(&self, positions: &Term) -> Term {
        positions.then(|shape| {
            let list = Index::List(positions.flat().get()?);
            index::take(&self.flat().get()?, &[list])?.reshaped(shape.dims())
        })
    }

    /// Reduces `axes` to extent 1, with the types of [`reduce::reduce`].
    pub fn reduce(&self, reduction: Reduction, axes: &[usize], na_rm: bool) -> Term {
        self.then(|x| {
            let marked: Vec<_> = (0..x.dims().len()).map(|axis| axes.contains(&axis)).collect();
            reduce::reduce(x, reduction, &marked, na_rm)
        })
    }

    /// The sums of floats over `axes`, which keep extent 1, in the type that the values compute in.
    pub fn sum(&self, axes: &[usize]) -> Term {
        self.then(|x| self.reduce(Reduction::Sum, axes, false).as_float(x.dtype().widened()).get())
    }

    /// Like [`Term::sum`], for means.
    pub fn mean(&self, axes: &[usize]) -> Term {
        self.then(|x| self.reduce(Reduction::Mean, axes, false).as_float(x.dtype().widened()).get())
    }

    /// Whether this logical is true anywhere. It waits for the device.
    pub fn anywhere(&self) -> Result<bool> {
        Ok(reduce::reduce_all(&self.get()?, Reduction::Any, true)? == 1.0)
    }
}

macro_rules! conversions {
    ($($from:ty => $to:ty, $convert:expr;)*) => {$(
        impl From<$from> for $to {
            fn from(value: $from) -> $to {
                $convert(value)
            }
        }
    )*};
}

conversions! {
    Result<Array> => Term, Term;
    Array => Term, |array| Term(Ok(array));
    &Array => Term, |array: &Array| Term(Ok(array.clone()));
    f64 => Side, Side::Number;
    usize => Side, |value| Side::Number(value as f64);
    Term => Side, Side::Term;
    &Term => Side, |term: &Term| Side::Term(term.clone());
}

macro_rules! arithmetic {
    ($($op:ident $method:ident),*) => {$(
        arithmetic!(@on Term, $op $method);
        arithmetic!(@on &Term, $op $method);
    )*};
    (@on $type:ty, $op:ident $method:ident) => {
        impl<T: Into<Side>> $op<T> for $type {
            type Output = Term;
            fn $method(self, other: T) -> Term {
                self.with(Op::$op, other)
            }
        }

        impl $op<$type> for f64 {
            type Output = Term;
            fn $method(self, other: $type) -> Term {
                apply(Op::$op, self.into(), other.into(), None)
            }
        }
    };
}

arithmetic!(Add add, Sub sub, Mul mul, Div div);

impl Neg for &Term {
    type Output = Term;
    fn neg(self) -> Term {
        self.map(Op::Neg)
    }
}
