//! Operands, and the type that two of them compute in.

use mxnd_runtime::Array;
use mxnd_tensor::{DType, Op, Result, flag};

use crate::reduce::{Reduction, reduce_all};

#[derive(Clone)]
pub struct Operand {
    pub array: Array,
    /// Whether this is a plain R value, not an NDArray. Its type adapts to the other operand's.
    pub plain: bool,
    /// Whether R gives it a `dim`.
    pub shaped: bool,
    /// The value of a plain operand of length 1.
    pub number: Option<f64>,
}

impl Operand {
    pub fn dtype(&self) -> DType {
        self.array.dtype().widened()
    }

    /// Whether this is one plain number. If it is traced, its value is not known.
    fn is_number(&self) -> bool {
        self.plain && !self.shaped && self.array.len() == 1
    }

    /// Whether this is plain and int64 can hold each of its values, NA included.
    fn is_plain_and_whole(&self) -> Result<bool> {
        const LIMIT: f64 = (1u64 << 63) as f64;
        if let Some(number) = self.number {
            return Ok(number.is_nan() || (number.fract() == 0.0 && number.abs() < LIMIT));
        }
        if !self.plain {
            return Ok(false);
        }
        let (x, double, logical) = (&self.array, DType::F64, DType::Bool);
        let whole = Array::apply(Op::Eq, logical, &[x, &Array::apply(Op::Trunc, double, &[x])?])?;
        let fits = Array::apply(
            Op::Lt,
            logical,
            &[&Array::apply(Op::Abs, double, &[x])?, &Array::number(LIMIT, double)],
        )?;
        Ok(reduce_all(&Array::apply(Op::And, logical, &[&whole, &fits])?, Reduction::All, true)?
            == 1.0)
    }

    /// Whether this is a finite number that float32 could only hold as infinity.
    pub fn overflows_float32(&self) -> bool {
        self.number.is_some_and(|number| number.is_finite() && (number as f32).is_infinite())
    }

    /// Whether these are plain whole numbers, such as ids, that float32 would round. A single
    /// double never counts, however large, because it is assumed to be a constant.
    pub(crate) fn has_long_whole_numbers(&self) -> Result<bool> {
        let is_long = |value: f64| value.abs() < 2f64.powi(53) && f64::from(value as f32) != value;
        match self.number {
            Some(number) => Ok(self.dtype() == DType::I32 && is_long(number)),
            None if !self.plain || self.array.carries_gradient() => Ok(false),
            None if self.is_number() && self.dtype().is_float() => Ok(false),
            None => self.array.read(DType::F64, |values: &[f64]| {
                let whole = values.iter().all(|value| value.is_nan() || value.fract() == 0.0);
                Ok(whole && values.iter().copied().any(is_long))
            }),
        }
    }

    /// The values in a type that computes natively.
    pub fn cast(&self, dtype: DType) -> Result<Array> {
        match self.number {
            Some(number) if dtype == DType::Bool && !number.is_nan() => {
                Ok(Array::number((number != 0.0).into(), dtype))
            }
            Some(number) => {
                if dtype == DType::F32 && self.overflows_float32() {
                    mxnd_runtime::warn(flag::INFINITE);
                }
                Ok(Array::number(number, dtype))
            }
            None => self.array.cast(dtype),
        }
    }

    /// The type that both operands compute in. A plain double does not widen float32, nor does it
    /// widen int64 if its values are whole.
    pub fn common_type(&self, other: &Operand) -> Result<DType> {
        for (a, b) in [(self, other), (other, self)] {
            match (a.dtype(), b.dtype()) {
                (DType::F32, DType::F64) if b.plain => return Ok(DType::F32),
                (DType::I64, DType::F64) if b.is_plain_and_whole()? => return Ok(DType::I64),
                _ => {}
            }
        }
        Ok(promote(self.dtype(), other.dtype()))
    }
}

/// R's promotion, in which an integer never widens a float. Equal types stay as they are.
pub fn promote(a: DType, b: DType) -> DType {
    const RANKS: [DType; 5] = [DType::F64, DType::F32, DType::I64, DType::I32, DType::Bool];
    let widest = RANKS.into_iter().find(|&dtype| dtype == a.widened() || dtype == b.widened());
    widest.filter(|_| a != b).unwrap_or(a)
}

/// The type that all of `operands` compute in. The NDArrays are promoted first and the plain values
/// then adapt to them, so NDArrays that share a narrow type keep it.
pub(crate) fn common_type<'a>(
    operands: impl IntoIterator<Item = &'a Operand> + Clone,
) -> Result<DType> {
    let arrays = operands.clone().into_iter().filter(|operand| !operand.plain);
    let mut dtype =
        arrays.map(|operand| operand.array.dtype()).reduce(promote).unwrap_or(DType::Bool);
    for operand in operands.into_iter().filter(|operand| operand.plain) {
        let array = Array::number(0.0, dtype.widened());
        dtype =
            Operand { array, plain: false, shaped: false, number: None }.common_type(operand)?;
    }
    Ok(dtype)
}

/// The type that stores values of `a` and `b` without rounding, as far as any does. Unlike in
/// arithmetic, integers of 32 bits or more widen float32, which has only 24 bits for them.
pub fn holding(a: DType, b: DType) -> DType {
    let is_wide_integer = |dtype: DType| !dtype.is_float() && dtype.size() >= 4;
    match promote(a, b) {
        DType::F32 if is_wide_integer(a) || is_wide_integer(b) => DType::F64,
        dtype => dtype,
    }
}

/// The type for operands that are stored together but not computed with, as in a concat. A single
/// plain number adapts to the arrays as in arithmetic, unless it is an integer that float32 would
/// round.
pub(crate) fn storing_type<'a>(
    operands: impl IntoIterator<Item = &'a Operand> + Clone,
) -> Result<DType> {
    let common = common_type(operands.clone())?;
    let is_rounded = |operand: &Operand| match operand.is_number() {
        true => operand.has_long_whole_numbers().is_ok_and(|long| long),
        false => !operand.array.is_empty() && holding(common, operand.array.dtype()) == DType::F64,
    };
    let rounds = common.widened() == DType::F32 && operands.into_iter().any(is_rounded);
    Ok(if rounds { DType::F64 } else { common })
}

/// Returns `array` with a recorded check that warns if a double cannot hold a value exactly. uint64
/// becomes float64.
pub fn checked(array: &Array) -> Result<Array> {
    match array.dtype() {
        DType::I64 => Array::apply(Op::CheckExact, DType::I64, &[array]),
        DType::U64 => {
            let bits = Array::apply(
                Op::CheckExactUnsigned,
                DType::I64,
                &[&array.reinterpreted(DType::I64)?],
            )?;
            Array::apply(Op::FromUnsigned, DType::F64, &[&bits])
        }
        _ => Ok(array.clone()),
    }
}
