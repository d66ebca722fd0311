//! Every scalar op, declared once for both devices.
//!
//! An entry gives the op's name (R's, where it has one), its cost in additions, and rows of the
//! form `[types of T] (arguments) -> result = Rust, "CUDA C";`. The type of the first argument
//! selects the row. A Rust body gives a value or `(value, flags)`, and may name the kernel's
//! [`Mode`] `M`. A CUDA body may raise `flags` and call the headers in `crates/cuda/kernels`;
//! after changing one, run `tools/generate`.
//!
//! An op from floats to floats ends with `=>` and its slopes: the derivative by each argument, as a
//! [`Formula`] in the arguments `A`, `B` and `C` and the result `Y`.
//!
//! Logicals are `i32` here: 0, 1 or NA.

use std::f64::consts::{FRAC_2_SQRT_PI, LOG2_E, LOG10_E, PI};

use super::arith::{self, extreme, logical};
use super::declare::{Outcome, scalar_ops};
use super::exp::{self, keep_nan};
use super::formula::{A, B, C, Formula, Y};
use super::number::{self, lengthen, narrow, widen};
use super::{
    Element, Int, Mode, Real, Row, ScalarFn, Visitor, draws, flag, normal, philox, saddle, slopes,
    special, tails, trig,
};
use crate::Lane;

/// Rounds an outcome computed in float64 to the row's type.
#[inline(always)]
fn rounded<T: Real>((value, flags): (f64, u32)) -> (T, u32) {
    (T::of(value), flags)
}

/// Calls a float64 function that is not known to keep the payload of NA.
#[inline(always)]
fn via_f64<T: Real>(x: T, function: fn(f64) -> f64) -> T {
    keep_nan(x, T::of(function(x.wide())))
}

scalar_ops! {
    // Arithmetic.
    Add "+" cost 1 {
        [f32, f64] (a: T, b: T) -> T = a + b, "a + b";
        [i32, i64] (a: T, b: T) -> T = a.plus(b), "plus(a, b, flags)";
    } => [1.0, 1.0]
    Sub "-" cost 1 {
        [f32, f64] (a: T, b: T) -> T = a - b, "a - b";
        [i32, i64] (a: T, b: T) -> T = a.minus(b), "plus(a, negate(b), flags)";
    } => [1.0, -1.0]
    Mul "*" cost 1 {
        [f32, f64] (a: T, b: T) -> T = a * b, "a * b";
        [i32, i64] (a: T, b: T) -> T = a.times(b), "times(a, b, flags)";
    } => [B, A]
    Div "/" cost 2 {
        [f32, f64] (a: T, b: T) -> T = a / b, "a / b";
    } => [1.0 / B, Y.with(Chain, -(1.0 / B))]
    Pow "^" cost 40 {
        [f32] (a: T, b: T) -> T = arith::pow_f32::<M>(a, b, arith::pow), "power(a, b)";
        [f64] (a: T, b: T) -> T = arith::pow(a, b), "power(a, b)";
    } => [B.with(Chain, A.with(Pow, B - 1.0)), Y.with(Chain, A.map(Log))]
    /// `a`, which is `b ^ c` computed by products and a square root. If that may have gone out of
    /// range, the power is computed again by R's rule.
    CheckPow "check_power" cost 2 {
        [f32, f64] (a: T, b: T, c: T) -> T = arith::checked_power::<M, T>(a, b, c), "checked_power(a, b, c)";
    } => [1.0, 0.0, 0.0]
    Mod "%%" cost 6 {
        [f32, f64] (a: T, b: T) -> T = arith::modulo::<M, T>(a, b), "modulo(a, b)";
        [i32, i64] (a: T, b: T) -> T = a.div_mod(b).1, "int_modulo(a, b)";
    } => [1.0, -A.with(FloorDiv, B)]
    FloorDiv "%/%" cost 6 {
        [f32, f64] (a: T, b: T) -> T = arith::floor_div(a, b), "floor_div(a, b)";
        [i32, i64] (a: T, b: T) -> T = a.div_mod(b).0, "int_floor_div(a, b)";
    } => [0.0, 0.0]
    Neg "negate" cost 1 {
        [f32, f64] (a: T) -> T = -a, "-a";
        [i32, i64] (a: T) -> T = a.wrapping_neg(), "negate(a)";
    } => [-1.0]
    Min "min" cost 2 {
        [f32, f64] (a: T, b: T) -> T = extreme(a, b, a < b), "extreme(a, b, a < b)";
        [i32, i64] (a: T, b: T) -> T = a.min(b), "a < b ? a : b";
    } => [B.with(Exceeds, A), A.with(Exceeds, B)]
    Max "max" cost 2 {
        [f32, f64] (a: T, b: T) -> T = extreme(a, b, a > b), "extreme(a, b, a > b)";
        [i32, i64] (a: T, b: T) -> T = if a.is_na() | b.is_na() { T::NA } else { a.max(b) },
            "missing(a) || missing(b) ? na<T>() : a > b ? a : b";
    } => [A.with(Exceeds, B), B.with(Exceeds, A)]
    /// This op and the next ignore an argument that is NA or NaN.
    MinPresent "min_present" cost 1 {
        [f32, f64] (a: T, b: T) -> T = if (b < a) | a.nan() { b } else { a }, "b < a || missing(a) ? b : a";
    } => [B.with(Exceeds, A), A.with(Exceeds, B)]
    MaxPresent "max_present" cost 1 {
        [f32, f64] (a: T, b: T) -> T = if (b > a) | a.nan() { b } else { a }, "b > a || missing(a) ? b : a";
    } => [A.with(Exceeds, B), B.with(Exceeds, A)]

    // Comparison and logic.
    Eq "==" cost 1 {
        [f32, f64] (a: T, b: T) -> i32 = logical(a == b, a.nan() | b.nan()), "logical(a == b, a, b)";
        [i32, i64] (a: T, b: T) -> i32 = logical(a == b, a.is_na() | b.is_na()), "logical(a == b, a, b)";
    }
    Ne "!=" cost 1 {
        [f32, f64] (a: T, b: T) -> i32 = logical(a != b, a.nan() | b.nan()), "logical(a != b, a, b)";
        [i32, i64] (a: T, b: T) -> i32 = logical(a != b, a.is_na() | b.is_na()), "logical(a != b, a, b)";
    }
    Lt "<" cost 1 {
        [f32, f64] (a: T, b: T) -> i32 = logical(a < b, a.nan() | b.nan()), "logical(a < b, a, b)";
        [i32, i64] (a: T, b: T) -> i32 = logical(a < b, a.is_na() | b.is_na()), "logical(a < b, a, b)";
    }
    Le "<=" cost 1 {
        [f32, f64] (a: T, b: T) -> i32 = logical(a <= b, a.nan() | b.nan()), "logical(a <= b, a, b)";
        [i32, i64] (a: T, b: T) -> i32 = logical(a <= b, a.is_na() | b.is_na()), "logical(a <= b, a, b)";
    }
    And "&" cost 1 {
        [i32] (a: T, b: T) -> T = arith::and(a, b), "a == 0 || b == 0 ? 0 : min(a, b)";
    }
    Or "|" cost 1 {
        [i32] (a: T, b: T) -> T = arith::or(a, b), "a == 1 || b == 1 ? 1 : min(a, b)";
    }
    Not "!" cost 1 {
        [i32] (a: T) -> T = logical(a == 0, a.is_na()), "logical(a == 0, a, a)";
    }

    // Missing values.
    IsNa "is.na" cost 1 {
        [f32, f64] (a: T) -> i32 = i32::from(a.nan()), "missing(a)";
        [i32, i64] (a: T) -> i32 = i32::from(a.is_na()), "missing(a)";
    }
    IsNan "is.nan" cost 1 {
        [f32, f64] (a: T) -> i32 = i32::from(a.nan() & !a.is_na()), "missing(a) && !is_na(a)";
        [i32, i64] (_a: T) -> i32 = 0, "0";
    }
    IsFinite "is.finite" cost 1 {
        [f32, f64] (a: T) -> i32 = i32::from(a.is_finite()), "isfinite(a)";
        [i32, i64] (a: T) -> i32 = i32::from(!a.is_na()), "!missing(a)";
    }
    IsInfinite "is.infinite" cost 1 {
        [f32, f64] (a: T) -> i32 = i32::from(a.is_infinite()), "isinf(a)";
        [i32, i64] (_a: T) -> i32 = 0, "0";
    }
    /// `a` where the logical `c` is true, `b` where it is false, and otherwise NA.
    Select "ifelse" cost 1 {
        [f32, f64, i32, i64] (a: T, b: T, c: i32) -> T = if c.is_na() { T::NA } else if c != 0 { a } else { b },
            "missing(c) ? na<T>() : c ? a : b";
    } => [C.mask(WhereTrue), C.mask(WhereFalse), 0.0]
    /// `a`, or `b` where `a` is NA or NaN.
    Coalesce "coalesce" cost 1 {
        [f32, f64] (a: T, b: T) -> T = if a.nan() { b } else { a }, "missing(a) ? b : a";
        [i32, i64] (a: T, b: T) -> T = if a.is_na() { b } else { a }, "missing(a) ? b : a";
    } => [A.map(IsNa).mask(WhereFalse), A.map(IsNa).mask(WhereTrue)]
    /// `a`, which was computed from `b`, with R's warning if that made a NaN.
    CheckNan "check_nan" cost 1 {
        [f32, f64] (a: T, b: T) -> T = (a, flag::when(a.nan() & !b.nan(), flag::NAN)),
            "raise(flags, missing(a) && !missing(b), MADE_NAN, a)";
    } => [1.0, 0.0]
    /// Like `CheckNan`, for an `a` that was computed from `b` and `c`. It also restores their NA or
    /// NaN, which `a` may have lost.
    CheckDomain "check_domain" cost 2 {
        [f64] (a: T, b: T, c: T) -> T = arith::check_domain(a, b, c), "check_domain(a, b, c, flags)";
    } => [1.0, 0.0, 0.0]

    // R's Math group.
    Abs "abs" cost 1 {
        [f32, f64] (a: T) -> T = a.abs(), "fabs(a)";
        [i32, i64] (a: T) -> T = a.wrapping_abs(), "a < 0 ? negate(a) : a";
    } => [A.map(Sign)]
    Sign "sign" cost 1 {
        [f32, f64] (a: T) -> T = arith::sign(a), "missing(a) ? a : T((a > 0) - (a < 0))";
    } => [0.0]
    Floor "floor" cost 1 { [f32, f64] (a: T) -> T = a.floor(), "floor(a)"; } => [0.0]
    Ceiling "ceiling" cost 1 { [f32, f64] (a: T) -> T = a.ceil(), "ceil(a)"; } => [0.0]
    Trunc "trunc" cost 1 { [f32, f64] (a: T) -> T = a.trunc(), "trunc(a)"; } => [0.0]
    Round "round" cost 1 { [f32, f64] (a: T) -> T = a.round_ties_even(), "rint(a)"; } => [0.0]
    Sqrt "sqrt" cost 3 { [f32, f64] (a: T) -> T = a.sqrt(), "sqrt(a)"; } => [0.5 / Y]
    Exp "exp" cost 10 { [f32, f64] (a: T) -> T = exp::exp::<M, T>(a), "exp(a)"; } => [Y]
    Expm1 "expm1" cost 10 { [f32, f64] (a: T) -> T = exp::expm1::<M, T>(a), "expm1(a)"; } => [A.map(Exp)]
    Log "log" cost 10 { [f32, f64] (a: T) -> T = exp::log::<M, T>(a), "log(a)"; } => [1.0 / A]
    Log1p "log1p" cost 12 { [f32, f64] (a: T) -> T = exp::log1p::<M, T>(a), "log1p(a)"; } => [1.0 / (1.0 + A)]
    Log2 "log2" cost 10 { [f32, f64] (a: T) -> T = exp::log2::<M, T>(a), "log2(a)"; } => [LOG2_E / A]
    /// Exact at powers of ten, which `floor(log10(x))` relies on.
    Log10 "log10" cost 20 {
        [f32] (a: T) -> T = (exp::log::<M, f64>(a.wide()) * LOG10_E) as f32, "log10(double(a))";
        [f64] (a: T) -> T = a.log10(), "log10(a)";
    } => [LOG10_E / A]
    Sinh "sinh" cost 12 { [f32, f64] (a: T) -> T = exp::sinh::<M, T>(a), "sinh(a)"; } => [A.map(Cosh)]
    Cosh "cosh" cost 12 { [f32, f64] (a: T) -> T = exp::cosh::<M, T>(a), "cosh(a)"; } => [A.map(Sinh)]
    Tanh "tanh" cost 10 { [f32, f64] (a: T) -> T = exp::tanh::<M, T>(a), "tanh(a)"; } => [1.0 - Y.square()]
    Sin "sin" cost 20 {
        [f32, f64] (a: T) -> T = rounded(trig::circular::<M>(a.wide(), |s, _| s, f64::sin)), "sin(a)";
    } => [A.map(Cos)]
    Cos "cos" cost 20 {
        [f32, f64] (a: T) -> T = rounded(trig::circular::<M>(a.wide(), |_, c| c, f64::cos)), "cos(a)";
    } => [-A.map(Sin)]
    Tan "tan" cost 20 {
        [f32, f64] (a: T) -> T = rounded(trig::circular::<M>(a.wide(), |s, c| s / c, f64::tan)), "tan(a)";
    } => [1.0 + Y.square()]
    Sinpi "sinpi" cost 20 {
        [f32, f64] (a: T) -> T = T::of(trig::sincospi::<M>(a.wide()).0), "sinpi(a) + T(0)";
    } => [PI * A.map(Cospi)]
    Cospi "cospi" cost 20 {
        [f32, f64] (a: T) -> T = T::of(trig::sincospi::<M>(a.wide()).1), "cospi(a) + T(0)";
    } => [-PI * A.map(Sinpi)]
    Tanpi "tanpi" cost 20 {
        [f32, f64] (a: T) -> T = T::of(trig::tanpi::<M>(a.wide())), "tan_pi(a)";
    } => [PI * (1.0 + Y.square())]
    Asin "asin" cost 40 {
        [f32, f64] (a: T) -> T = keep_nan(a, a.asin()), "asin(a)";
    } => [1.0 / ((1.0 - A) * (1.0 + A)).map(Sqrt)]
    Acos "acos" cost 40 {
        [f32, f64] (a: T) -> T = keep_nan(a, a.acos()), "acos(a)";
    } => [-1.0 / ((1.0 - A) * (1.0 + A)).map(Sqrt)]
    Atan "atan" cost 40 { [f32, f64] (a: T) -> T = keep_nan(a, a.atan()), "atan(a)"; } => [1.0 / (1.0 + A.square())]
    Atan2 "atan2" cost 20 {
        [f64] (a: T, b: T) -> T = trig::atan2::<M>(a, b), "atan2(a, b)";
    } => [B / (A.square() + B.square()), -A / (A.square() + B.square())]
    Asinh "asinh" cost 60 {
        [f32, f64] (a: T) -> T = exp::asinh::<M, T>(a), "asinh(a)";
    } => [1.0 / A.with(Hypot, 1.0)]
    Acosh "acosh" cost 60 { [f32, f64] (a: T) -> T = exp::acosh::<M, T>(a), "acosh(a)"; } => [1.0 / Y.map(Sinh)]
    Atanh "atanh" cost 60 {
        [f32, f64] (a: T) -> T = exp::atanh::<M, T>(a), "atanh(a)";
    } => [1.0 / ((1.0 - A) * (1.0 + A))]
    Gamma "gamma" cost 200 {
        [f32, f64] (a: T) -> T = via_f64(a, arith::gamma), "a == 0 ? not_a_number() : tgamma(double(a))";
    } => [Y * A.map(Digamma)]
    Lgamma "lgamma" cost 100 {
        [f32, f64] (a: T) -> T = via_f64(a, libm::lgamma), "lgamma(double(a))";
    } => [A.map(Digamma)]
    Digamma "digamma" cost 100 {
        [f32, f64] (a: T) -> T = via_f64(a, special::digamma::<M>), "digamma(a)";
    } => [A.map(Trigamma)]
    Trigamma "trigamma" cost 100 {
        [f32, f64] (a: T) -> T = via_f64(a, special::trigamma::<M>), "trigamma(a)";
    } => [slopes::tetragamma()]
    /// `a` to `b` decimals, where `c` is `10^b`.
    RoundTo "round_to" cost 10 {
        [f64] (a: T, b: T, c: T) -> T = special::round_to(a, b, c), "round_to(a, b, c)";
    } => [0.0, 0.0, 0.0]
    /// `a` to `b` significant digits, from 1 to 15.
    Signif "signif" cost 100 { [f64] (a: T, b: T) -> T = special::signif(a, b), "signif(a, b)"; } => [0.0, 0.0]

    // Distributions.
    NormalDensity "normal_density" cost 14 {
        [f64] (a: T) -> T = normal::density::<M>(a), "normal_density(a)";
    } => [Y.with(Chain, -A)]
    NormalCdf "normal_cdf" cost 30 {
        [f64] (a: T) -> T = keep_nan(a, normal::cdf::<M>(a)), "normal_cdf(a)";
    } => [A.map(NormalDensity)]
    NormalLogCdf "normal_log_cdf" cost 55 {
        [f64] (a: T) -> T = keep_nan(a, normal::log_cdf::<M>(a)), "normal_log_cdf(a)";
    } => [slopes::normal_hazard()]
    /// The quantile at `1 / 2 + a`, where `b` is the log of the smaller tail.
    NormalQuantile "normal_quantile" cost 30 {
        [f64] (a: T, b: T) -> T = normal::quantile::<M>(a, b), "normal_quantile(a, b)";
    } => (slopes::normal_quantile())
    /// `lgamma(a + 1) - a log(a) + a`.
    StirlingRest "stirling_rest" cost 25 {
        [f64] (a: T) -> T = saddle::stirling_rest::<M>(a), "stirling_rest(a)";
    } => [(A + 1.0).map(Digamma) - A.map(Log)]
    /// `a log(a / b) - c`, where `c` is `a - b`.
    Deviance "deviance" cost 25 {
        [f64] (a: T, b: T, c: T) -> T = saddle::deviance::<M>(a, b, c), "deviance(a, b, c)";
    } => [(A / B).map(Log) + 1.0, -A.with(Chain, 1.0 / B), -1.0]
    /// A tail of the gamma distribution of shape `a` at `b`, divided by the Poisson density of `a`
    /// with mean `b`. A positive result is for the lower tail, and any other is minus that for the
    /// upper.
    GammaRatio "gamma_ratio" cost 150 {
        [f64] (a: T, b: T) -> T = tails::gamma_ratio(a, b), "gamma_ratio(a, b)";
    } => (slopes::gamma_ratio())
    /// Like `GammaRatio`, for the beta distribution of shapes `b` and `c` at the odds `a`. The
    /// divisor is the binomial density of `b` successes and `c` failures.
    BetaRatio "beta_ratio" cost 150 {
        [f64] (a: T, b: T, c: T) -> T = tails::beta_ratio(a, b, c), "beta_ratio(a, b, c)";
    } => (slopes::beta_ratio())
    /// The count that `a` stands for, or else -1. A fraction is flagged where the logical `b` is true.
    Count "count" cost 3 {
        [f64] (a: T, b: i32) -> T = saddle::count(a, b == 1), "count(a, b == 1, flags)";
    } => [0.0, 0.0]
    /// The whole number nearest to `a`. A fraction is flagged where the logical `b` is true.
    RoundedCount "rounded_count" cost 3 {
        [f64] (a: T, b: i32) -> T = saddle::rounded_count(a, b == 1), "raise(flags, is_fraction(a) && b == 1, ROUNDED, rint(a))";
    } => [0.0, 0.0]

    // What MXNet has and R lacks.
    /// C's `pow`.
    Power "power" cost 40 {
        [f32] (a: T, b: T) -> T = arith::pow_f32::<M>(a, b, f64::powf), "pow(a, b)";
        [f64] (a: T, b: T) -> T = a.powf(b), "pow(a, b)";
    } => [B.with(Chain, A.with(Power, B - 1.0)), Y.with(Chain, A.map(Log))]
    /// Halves go away from zero.
    RoundAway "round_away" cost 2 { [f32, f64] (a: T) -> T = a.round(), "round(a)"; } => [0.0]
    Cbrt "cbrt" cost 40 { [f32, f64] (a: T) -> T = keep_nan(a, a.cbrt()), "cbrt(a)"; } => [1.0 / (3.0 * Y.square())]
    Hypot "hypot" cost 20 {
        [f32, f64] (a: T, b: T) -> T = a.hypot(b), "hypot(a, b)";
    } => [A.with(Chain, 1.0 / Y), B.with(Chain, 1.0 / Y)]
    Erf "erf" cost 40 {
        [f32] (a: T) -> T = special::erf_f32::<M>(a), "erf(a)";
        [f64] (a: T) -> T = via_f64(a, libm::erf), "erf(a)";
    } => [FRAC_2_SQRT_PI * (-A.square()).map(Exp)]
    Erfinv "erfinv" cost 200 {
        [f32, f64] (a: T) -> T = via_f64(a, special::erfinv), "erfinv(a)";
    } => [Y.square().map(Exp) / FRAC_2_SQRT_PI]

    // Pieces of gradients.
    /// A product that is 0 if either side is, even if the other is infinite or NaN. So a branch that
    /// `ifelse()` did not take adds nothing to a gradient.
    Chain "chain" cost 1 {
        [f32, f64] (a: T, b: T) -> T = if (a == 0.0) | (b == 0.0) { 0.0 } else { a * b },
            "a == 0 || b == 0 ? T(0) : a * b";
    } => [B, A]
    /// Returns `a`. In the backward pass, `b` gets the gradient `c` whatever the result's cotangent
    /// is, as in MXNet's loss layers.
    Impose "impose" cost 1 {
        [f32, f64] (a: T, _b: T, _c: T) -> T = a, "a";
    } => [1.0, C, 0.0]
    /// `a` where the logical `b` is true, and otherwise 0. `WhereFalse` keeps `a` where `b` is
    /// false.
    WhereTrue "where_true" cost 1 {
        [f32, f64] (a: T, b: i32) -> T = if b > 0 { a } else { 0.0 }, "b > 0 ? a : T(0)";
    } => [B.mask(WhereTrue), 0.0]
    WhereFalse "where_false" cost 1 {
        [f32, f64] (a: T, b: i32) -> T = if b == 0 { a } else { 0.0 }, "b == 0 ? a : T(0)";
    } => [B.mask(WhereFalse), 0.0]
    /// The derivative of `max(a, b)` by `a`: 1 if `a` is greater, a half for a tie, and
    /// otherwise 0.
    Exceeds "exceeds" cost 1 {
        [f32, f64] (a: T, b: T) -> T = if a > b { 1.0 } else if a == b { 0.5 } else { 0.0 },
            "a > b ? T(1) : a == b ? T(0.5) : T(0)";
    } => [0.0, 0.0]

    // Pieces of reductions, sorts and samplers.
    /// An integer that sorts as `a` does, with NA and NaN last.
    SortKey "sort_key" cost 1 {
        [f64] (a: T) -> i64 = arith::sort_key(a), "sort_key(a)";
        [f32] (a: T) -> i32 = arith::short_sort_key(a), "sort_key(a)";
        [i32, i64] (a: T) -> T = if a.is_na() { T::MAX } else { a - 1 }, "missing(a) ? ~a : a - 1";
    }
    /// The position `c` if `a` is `b`, or both are missing. Otherwise the greatest int32.
    PositionOf "position_of" cost 1 {
        [f32, f64] (a: T, b: T, c: i32) -> i32 = if (a == b) | (a.nan() & b.nan()) { c } else { i32::MAX },
            "a == b || (missing(a) && missing(b)) ? c : 0x7FFFFFFF";
        [i32, i64] (a: T, b: T, c: i32) -> i32 = if a == b { c } else { i32::MAX }, "a == b ? c : 0x7FFFFFFF";
    }
    /// Adds to a wider accumulator.
    AddWide "add_wide" cost 1 {
        [f64] (a: T, b: f32) -> T = a + f64::from(b), "a + b";
        [i64] (a: T, b: i32) -> T = if a.is_na() | b.is_na() { T::NA } else { a.wrapping_add(b.into()) },
            "missing(a) || missing(b) ? na<T>() : a + b";
    } => [1.0, 1.0]
    /// Adds a `b` that is not NA or NaN.
    AddPresent "add_present" cost 1 {
        [f64] (a: T, b: T) -> T = a + if b.nan() { 0.0 } else { b }, "a + (missing(b) ? T(0) : b)";
    } => [1.0, B.map(IsNa).mask(WhereFalse)]
    /// Counts the logicals that are true.
    AddTrue "add_true" cost 1 { [i32] (a: T, b: T) -> T = a + T::from(b == 1), "a + (b == 1)"; }
    /// Turns a float32 NA that `AddWide` carried into its sum back into a float64 NA.
    RecoverNa "recover_na" cost 1 { [f64] (a: T) -> T = number::recover_na(a), "recover_na(a)"; } => [1.0]
    /// The halves of an int64, which can be summed apart without overflow and then joined.
    HighHalf "high_half" cost 1 {
        [i64] (a: T) -> T = if a.is_na() { a } else { a >> 32 }, "missing(a) ? a : a >> 32";
    }
    LowHalf "low_half" cost 1 { [i64] (a: T) -> T = a & 0xFFFF_FFFF, "a & 0xFFFFFFFFll"; }
    JoinHalves "join_halves" cost 4 {
        [i64] (a: T, b: T) -> T = arith::join_halves(a, b), "join_halves(a, b, flags)";
    }
    /// Uniform number `a` of stream `b` under key `c`, strictly between 0 and 1.
    Uniform "uniform" cost 40 {
        [i64] (a: T, b: T, c: T) -> f64 = philox::uniform(a, b, c), "uniform(a, b, c)";
    }
    /// A draw of shape `a` and scale 1, which the uniform `b` seeds.
    GammaDraw "gamma_draw" cost 250 {
        [f64] (a: T, b: T) -> T = draws::gamma(a, b), "gamma_draw(a, b)";
    } => [slopes::gamma_draw(), 0.0]
    /// A draw of mean `a`, which the uniform `b` seeds.
    PoissonDraw "poisson_draw" cost 200 {
        [f64] (a: T, b: T) -> T = draws::poisson(a, b), "poisson_draw(a, b)";
    } => [0.0, 0.0]

    // Casts between the types that compute natively. All keep NA.
    ToF32 "to_float32" cost 1 {
        [f64] (a: T) -> f32 = (narrow(a), number::overflowed(a.is_finite(), (a as f32).is_infinite())),
            "raise(flags, isfinite(a) && isinf(float(a)), INFINITE, is_na(a) ? na<float>() : float(a))";
        [i32, i64] (a: T) -> f32 = if a.is_na() { f32::NA } else { a as f32 }, "missing(a) ? na<float>() : float(a)";
    } => [1.0]
    /// Rounds a result that was computed in float64. It overflows silently, as arithmetic does.
    Narrow "narrow" cost 1 { [f64] (a: T) -> f32 = narrow(a), "is_na(a) ? na<float>() : float(a)"; } => [1.0]
    ToF64 "to_float64" cost 1 {
        [f32] (a: T) -> f64 = widen(a), "is_na(a) ? na<double>() : double(a)";
        [i32, i64] (a: T) -> f64 = if a.is_na() { f64::NA } else { a as f64 }, "missing(a) ? na<double>() : double(a)";
    } => [1.0]
    ToI32 "to_int32" cost 1 {
        [f32, f64] (a: T) -> i32 = number::truncate_i32(a.wide()), "truncate<int>(a, flags)";
        [i64] (a: T) -> i32 = number::shorten(a), "shorten(a, flags)";
    }
    ToI64 "to_int64" cost 1 {
        [f32, f64] (a: T) -> i64 = number::truncate_i64(a.wide()), "truncate<i64>(a, flags)";
        [i32] (a: T) -> i64 = lengthen(a), "missing(a) ? na<i64>() : i64(a)";
    }
    ToBool "to_bool" cost 1 {
        [f32, f64] (a: T) -> i32 = logical(a != 0.0, a.nan()), "logical(a != 0, a, a)";
        [i32, i64] (a: T) -> i32 = logical(a != 0, a.is_na()), "logical(a != 0, a, a)";
    }
    /// `a`, flagged if a double cannot hold it.
    CheckExact "check_exact" cost 2 {
        [i64] (a: T) -> T = (a, number::inexact(a.unsigned_abs())), "inexact(a < 0 ? negate(a) : a, flags, a)";
    }
    /// Like `CheckExact`, for the bits of a uint64.
    CheckExactUnsigned "check_exact_unsigned" cost 2 {
        [i64] (a: T) -> T = (a, number::inexact(a.cast_unsigned())), "inexact(a, flags, a)";
    }

    // From stored bits to values.
    FromBool "from_bool" cost 1 {
        [u8] (a: T) -> i32 = logical(a != 0, a == 0x80), "a == 0x80 ? na<int>() : a != 0";
    }
    FromF16 "from_float16" cost 4 { [u16] (a: T) -> f32 = number::from_f16(a), "from_f16(a)"; }
    FromBF16 "from_bfloat16" cost 1 { [u16] (a: T) -> f32 = number::from_bf16(a), "from_bf16(a)"; }
    FromSigned "from_signed" cost 1 {
        [u8] (a: T) -> i32 = i32::from(a.cast_signed()), "(signed char)a";
        [u16] (a: T) -> i32 = i32::from(a.cast_signed()), "short(a)";
    }
    FromUnsigned "from_unsigned" cost 1 {
        [u8, u16] (a: T) -> i32 = i32::from(a), "a";
        [i32] (a: T) -> i64 = i64::from(a.cast_unsigned()), "unsigned(a)";
        [i64] (a: T) -> f64 = a.cast_unsigned() as f64, "u64(a)";
    }
    /// Converts the bits of a uint64 to an int64. A value that is too large gives NA, and is
    /// flagged.
    Resign "resign" cost 1 {
        [i64] (a: T) -> T = (if a < 0 { T::NA } else { a }, flag::when(a < 0, flag::RANGE)),
            "raise(flags, a < 0, RANGE, a < 0 ? na<T>() : a)";
    }

    // From values to stored bits.
    PackBool "pack_bool" cost 1 { [i32] (a: T) -> u8 = (a | (a >> 24)) as u8, "a | a >> 24"; }
    RoundToOdd "round_to_odd" cost 2 { [f64] (a: T) -> f32 = number::round_to_odd(a), "round_to_odd(a)"; } => [1.0]
    ToF16 "to_float16" cost 4 {
        [f32] (a: T) -> u16 = number::half(a, number::to_f16(a), 0x7C00), "half(a, to_f16(a), 0x7C00, flags)";
    }
    ToBF16 "to_bfloat16" cost 2 {
        [f32] (a: T) -> u16 = number::half(a, number::to_bf16(a), 0x7F80), "half(a, to_bf16(a), 0x7F80, flags)";
    }
    ToU64 "to_uint64" cost 2 { [f64] (a: T) -> i64 = number::truncate_u64(a), "truncate_u64(a, flags)"; }
    /// `a`, flagged if it is NA or outside `b..=c`.
    Bounded "bounded" cost 1 {
        [i32, i64] (a: T, b: T, c: T) -> T = number::bounded(a, b, c),
            "raise(flags, a < b || a > c, missing(a) ? LOST_NA : RANGE, a)";
    }
    Low8 "low8" cost 1 { [i32] (a: T) -> u8 = a as u8, "a"; }
    Low16 "low16" cost 1 { [i32] (a: T) -> u16 = a as u16, "a"; }
    Low32 "low32" cost 1 { [i64] (a: T) -> i32 = a as i32, "a"; }
}

impl Op {
    /// Whether a [`crate::Reducer`] may use this op, for which the CPU compiles an in-place loop.
    pub const fn accumulates(self) -> bool {
        use Op::*;
        matches!(self, Add | AddPresent | AddTrue | AddWide | Mul | And | Or)
            || matches!(self, Min | Max | MinPresent | MaxPresent)
    }

    /// Whether a row may raise [`flag::RETRY`], for which the CPU compiles a careful loop.
    pub const fn retries(self) -> bool {
        matches!(self, Op::Pow | Op::CheckPow | Op::Power | Op::Mod | Op::Sin | Op::Cos | Op::Tan)
            || matches!(self, Op::Atan2 | Op::NormalQuantile)
    }

    /// Whether some numbers are outside the function's domain, so that R warns of NaNs.
    pub const fn has_gaps(self) -> bool {
        use Op::*;
        matches!(self, Sqrt | Log | Log1p | Log2 | Log10 | Gamma | Acosh | Atanh | Asin | Acos)
            || matches!(self, Sin | Cos | Tan | Sinpi | Cospi | Tanpi | Digamma)
    }
}
