//! Functions of one array, value by value.

use mxnd_runtime::Array;
use mxnd_tensor::Op::*;
use mxnd_tensor::{DType, Op, Result};

use super::Call;
use crate::Term;

fn each(call: &Call, real: bool, formula: impl FnOnce(&Term) -> Term) -> Result<Term> {
    call.label(0..call.dims("data")?.len());
    let ([x], _) = call.typed(["data"], real)?;
    Ok(formula(&x))
}

/// Applies `formula` to `data`, with integers cast to float64.
pub(super) fn real(call: &Call, formula: impl FnOnce(&Term) -> Term) -> Result<Term> {
    each(call, true, formula)
}

/// Applies `formula` to `data`, with integers kept as integers.
pub(super) fn exact(call: &Call, formula: impl FnOnce(&Term) -> Term) -> Result<Term> {
    each(call, false, formula)
}

fn op(call: &Call, op: Op) -> Result<Term> {
    real(call, |x| x.map(op))
}

fn rounding(call: &Call, formula: impl FnOnce(&Term) -> Term) -> Result<Term> {
    exact(call, |x| {
        x.then(|array| if array.dtype().is_float() { formula(x).get() } else { array.detached() })
    })
}

/// The logical `test` as 0 or 1 in the type of `x`, with NA as false.
pub(super) fn counted(test: &Term, x: &Term) -> Term {
    x.then(|x| test.or(0.0).cast(x.dtype().widened()).get())
}

fn clip(call: &Call) -> Result<Term> {
    let [low, high] = [call.number("a_min")?, call.number("a_max")?];
    let fractional = [low, high].iter().any(|end| end.is_finite() && end.fract() != 0.0);
    // The upper bound is tested first, to match MXNet when `a_min` exceeds `a_max`.
    each(call, fractional, |x| x.is(Le, high).choose(x.with(Max, low), high).or(x))
}

fn cast(call: &Call) -> Result<Term> {
    let x = call.array("data")?;
    call.label(0..x.dims().len());
    let dtype: DType =
        call.dtype("dtype", |_| true)?.ok_or_else(|| super::call::missing("dtype"))?;
    Ok(Term::from(x).stored_as(dtype, "data").then(Array::detached))
}

const X: &str = "&data";

operators! {
    name: "unary",
    title: "MXNet's functions of one array",
    about: "These work value by value, and are fused like R's operators. Unlike R's functions, they \
        give `NaN` without a warning.",
    parameters: "a_min,a_max The least and the greatest value to allow.
        dtype The new type; see [mx.nd.array()], whose rules for `NA` and range apply.",
    returns: "An [MXNDArray] with the dims and dimnames of `data`. Logicals count as float32. \
        Integers become float64 where the function needs fractions.",
    setup: "x <- mx.nd.array(c(0.25, 0.5, 0.75))",
    {
        /// The absolute value.
        "abs" (X) "-x" => |c| exact(c, |x| x.map(Abs));
        /// `-x`.
        "negative" (X) "x" => |c| exact(c, |x| -x);
        /// -1, 0 or 1, and 0 for `NaN`.
        "sign" (X) "x - 0.5" => |c| exact(c, |x| counted(&(-x).is(Lt, 0.0), x) - counted(&x.is(Lt, 0.0), x));
        /// 1 for 0, and otherwise 0.
        "logical.not" (X) "x - 0.5" => |c| exact(c, |x| counted(&x.is(Eq, 0.0), x));
        /// Limits values to a range.
        "clip" ("&data, a_min, a_max") "x, 0.3, 0.6" => clip;
        /// Rounds up.
        "ceil" (X) "x" => |c| rounding(c, |x| x.map(Ceiling));
        /// Rounds down.
        "floor" (X) "x" => |c| rounding(c, |x| x.map(Floor));
        /// Rounds toward zero.
        "trunc" | "fix" (X) "x" => |c| rounding(c, |x| x.map(Trunc));
        /// Rounds to the nearest, with halves away from zero.
        "round" (X) "x" => |c| rounding(c, |x| x.map(RoundAway));
        /// Rounds to the nearest, with halves down.
        "rint" (X) "x" => |c| rounding(c, |x| {
            let (down, up) = (x.map(Floor), x.map(Ceiling));
            (x - &down).is(Le, &up - x).choose(down, up).or(x)
        });
        /// `x^2`.
        "square" (X) "x" => |c| exact(c, Term::square);
        /// `1 / x`.
        "reciprocal" (X) "x" => |c| real(c, |x| 1.0 / x);
        /// The square root.
        "sqrt" (X) "x" => |c| op(c, Sqrt);
        /// `1 / sqrt(x)`.
        "rsqrt" (X) "x" => |c| real(c, |x| 1.0 / x.map(Sqrt));
        /// The cube root.
        "cbrt" (X) "x" => |c| op(c, Cbrt);
        /// 1 over the cube root.
        "rcbrt" (X) "x" => |c| real(c, |x| 1.0 / x.map(Cbrt));
        /// The exponential.
        "exp" (X) "x" => |c| op(c, Exp);
        /// `exp(x) - 1`.
        "expm1" (X) "x" => |c| op(c, Expm1);
        /// The natural logarithm.
        "log" (X) "x" => |c| op(c, Log);
        /// The logarithm to base 10.
        "log10" (X) "x" => |c| op(c, Log10);
        /// The logarithm to base 2.
        "log2" (X) "x" => |c| op(c, Log2);
        /// `log(1 + x)`.
        "log1p" (X) "x" => |c| op(c, Log1p);
        /// The sine.
        "sin" (X) "x" => |c| op(c, Sin);
        /// The cosine.
        "cos" (X) "x" => |c| op(c, Cos);
        /// The tangent.
        "tan" (X) "x" => |c| op(c, Tan);
        /// R's `asin`.
        "arcsin" (X) "x" => |c| op(c, Asin);
        /// R's `acos`.
        "arccos" (X) "x" => |c| op(c, Acos);
        /// R's `atan`.
        "arctan" (X) "x" => |c| op(c, Atan);
        /// The hyperbolic sine.
        "sinh" (X) "x" => |c| op(c, Sinh);
        /// The hyperbolic cosine.
        "cosh" (X) "x" => |c| op(c, Cosh);
        /// The hyperbolic tangent.
        "tanh" (X) "x" => |c| op(c, Tanh);
        /// R's `asinh`.
        "arcsinh" (X) "x" => |c| op(c, Asinh);
        /// R's `acosh`.
        "arccosh" (X) "x + 1" => |c| op(c, Acosh);
        /// R's `atanh`.
        "arctanh" (X) "x" => |c| op(c, Atanh);
        /// Radians as degrees.
        "degrees" (X) "x" => |c| real(c, |x| x * 1f64.to_degrees());
        /// Degrees as radians.
        "radians" (X) "x" => |c| real(c, |x| x * 1f64.to_radians());
        /// The error function.
        "erf" (X) "x" => |c| op(c, Erf);
        /// The inverse of the error function.
        "erfinv" (X) "x" => |c| op(c, Erfinv);
        /// The gamma function, which is infinite at 0.
        "gamma" (X) "x" => |c| real(c, |x| x.is(Eq, 0.0).or(0.0).choose(1.0 / x, x.map(Gamma)));
        /// R's `lgamma`.
        "gammaln" (X) "x" => |c| op(c, Lgamma);
        /// Changes the type.
        "cast" | "Cast" ("&data, dtype") "x * 4, 'int32'" => cast;
        /// The same values, in an array that `out =` on `data` does not change.
        "identity" (X) "x" => |c| c.array("data")?.detached().inspect(|x| c.label(0..x.dims().len()));
        /// The same values, which `mx.grad()` takes for constants.
        "stop.gradient" | "BlockGrad" (X) "x" => |c| c.array("data")?.detached()?.without_gradient().inspect(|x| c.label(0..x.dims().len()));
    }
}
