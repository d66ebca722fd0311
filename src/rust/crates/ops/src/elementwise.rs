//! R's `Ops` and `Math` groups. This file picks the scalar op and the types for each call.

use mxnd_runtime::Array;
use mxnd_tensor::{DType, Error, Kind, Op, Result};

use crate::operand::common_type;
use crate::recycle::recycled;
use crate::{Operand, Term};

fn unknown(name: &str) -> Error {
    Error::new(Kind::Argument, format!("There is no elementwise operator `{name}`."))
}

/// Logicals do arithmetic as integers.
pub(crate) fn numeric(dtype: DType) -> DType {
    if dtype == DType::Bool { DType::I32 } else { dtype }
}

fn float(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { DType::F64 }
}

/// Whether R has an infix operator of this name.
pub fn is_infix(name: &str) -> bool {
    matches!(name, "+" | "-" | "*" | "/" | "^" | "%%" | "%/%" | "&" | "|") || is_comparison(name)
}

pub fn is_comparison(name: &str) -> bool {
    matches!(name, "==" | "!=" | "<" | "<=" | ">" | ">=")
}

/// The operator that R calls `name`, on operands that broadcast together.
pub fn binary(name: &str, a: &Operand, b: &Operand) -> Result<Array> {
    let (op, a, b) = match name {
        ">" => (Op::Lt, b, a),
        ">=" => (Op::Le, b, a),
        _ => (Op::from_name(name).ok_or_else(|| unknown(name))?, a, b),
    };
    let common = a.common_type(b)?;
    let (dtype, result) = match op {
        Op::Add | Op::Sub | Op::Mul | Op::Mod | Op::FloorDiv => (numeric(common), numeric(common)),
        Op::Div | Op::Pow => (float(common), float(common)),
        // In float32 such a number would become infinite, and wrongly equal an infinite value.
        Op::Eq | Op::Ne | Op::Lt | Op::Le if a.overflows_float32() || b.overflows_float32() => {
            (DType::F64, DType::Bool)
        }
        Op::Eq | Op::Ne | Op::Lt | Op::Le => (common, DType::Bool),
        Op::And | Op::Or => (DType::Bool, DType::Bool),
        _ => return Err(unknown(name)),
    };
    let left = a.cast(dtype)?;
    if let Some(power) = b.number.filter(|_| op == Op::Pow).and_then(|y| small_power(&left, y)) {
        return power;
    }
    Array::apply(op, result, &[&left, &b.cast(dtype)?])
}

/// R's `pmin()` or `pmax()`, for [`Op::Min`] or [`Op::Max`], with each operand recycled to `dims`.
pub fn parallel_extreme(
    op: Op,
    operands: &[Operand],
    dims: &[usize],
    na_rm: bool,
) -> Result<Array> {
    let dtype = numeric(common_type(operands)?.widened());
    let apply = |op, a: &Array, b: &Array| Array::apply(op, dtype, &[a, b]);
    let fitted = |operand: &Operand| match operand.number {
        Some(_) => operand.cast(dtype),
        None => recycled(&operand.cast(dtype)?, dims),
    };
    let result = operands[1..].iter().try_fold(fitted(&operands[0])?, |best, operand| {
        // A tie goes to the second argument of the op, and R keeps the earlier of 0 and -0.
        let next = fitted(operand)?;
        let extreme = apply(op, &next, &best)?;
        match na_rm {
            true => apply(Op::Coalesce, &extreme, &apply(Op::Coalesce, &best, &next)?),
            false => Ok(extreme),
        }
    })?;
    result.stretched(dims)
}

/// Computes `x ^ y` by multiplications and a square root. Returns None unless that takes at most
/// four roundings, and so stays within 4 ULP.
fn small_power(x: &Array, y: f64) -> Option<Result<Array>> {
    let (whole, has_half) = (y.abs().floor(), y.abs().fract() == 0.5);
    let roundings = whole - 1.0 + if has_half { 2.0 } else { 0.0 } + f64::from(y < 0.0);
    if y == 0.0 || (y.fract() != 0.0 && !has_half) || roundings > 4.0 || y.is_nan() {
        return None;
    }
    let base = Term::from(x);
    if y == 2.0 {
        return Some(base.square().get());
    }
    let factors = std::iter::repeat_n(base.clone(), whole as usize)
        .chain(has_half.then(|| base.map(Op::Sqrt)));
    let size = factors.reduce(|product, factor| product * factor)?;
    let quick = if y < 0.0 { 1.0 / size } else { size };
    Some(
        quick
            .then(|quick| {
                Array::apply(
                    Op::CheckPow,
                    x.dtype().widened(),
                    &[quick, x, &Array::number(y, x.dtype().widened())],
                )
            })
            .get(),
    )
}

/// The unary operator or `Math` function that R calls `name`.
pub fn unary(name: &str, x: &Array) -> Result<Array> {
    let own = x.dtype().widened();
    let op = match name {
        "+" => return x.cast(numeric(own))?.detached(),
        "-" => Op::Neg,
        _ => Op::from_name(name).ok_or_else(|| unknown(name))?,
    };
    let dtype = match op {
        Op::Not => DType::Bool,
        Op::Neg | Op::Abs => numeric(own),
        Op::IsNa | Op::IsNan | Op::IsFinite | Op::IsInfinite => {
            return Array::apply(op, DType::Bool, &[x]);
        }
        // R has no wider type to round to, and a double would lose digits.
        Op::Floor | Op::Ceiling | Op::Trunc | Op::Round if own == DType::I64 => {
            return x.detached();
        }
        _ => float(own),
    };
    if !op.row(dtype.lane()).is_some_and(|row| row.args.len() == 1 && row.result == dtype.lane()) {
        return Err(unknown(name));
    }
    let x = x.cast(dtype)?;
    let value = Array::apply(op, dtype, &[&x])?;
    match op.has_gaps() {
        true => Array::apply(Op::CheckNan, dtype, &[&value, &x]),
        false => Ok(value),
    }
}

/// R's `round(x, digits)` for `digits` from -22 to 22, or `signif` for 1 to 15, on floats.
pub fn round_digits(x: &Array, digits: i32, significant: bool) -> Result<Array> {
    let double = DType::F64;
    let (wide, count) = (x.cast(double)?, Array::number(digits.into(), double));
    let power = 10f64.powi(digits.abs());
    let scale = Array::number(if digits < 0 { 1.0 / power } else { power }, double);
    match significant {
        true => Array::apply(Op::Signif, double, &[&wide, &count]),
        false => Array::apply(Op::RoundTo, double, &[&wide, &count, &scale]),
    }?
    .cast(x.dtype().widened())
}
