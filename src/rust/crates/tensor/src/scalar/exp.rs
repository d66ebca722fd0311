//! Exponentials and logarithms without branches or tables, so that loops over them vectorise.
//!
//! The polynomials are Chebyshev fits over the reduced ranges, with the stated absolute errors.

use std::f64::consts::{LN_2, LOG2_E};

use super::{Mode, Real};

pub trait Exponential: Real {
    /// `(exp(r) - 1 - r) / r^2` for `|r| <= ln(2) / 2`.
    const EXP: &'static [Self];
    /// `(2 atanh(s) - 2 s) / s^3` in `s^2`, for `|s| <= 3 - 2 sqrt(2)`.
    const LOG: &'static [Self];
    /// ln(2) in two parts; a multiple of the first by any exponent is exact.
    const LN2: [Self; 2];
    /// `exp` is 0 below the first and infinite above the second.
    const EXP_RANGE: [Self; 2];
    const MIN_NORMAL: Self;
}

impl Exponential for f32 {
    // Errors 6.6e-8 and 1.9e-7.
    const EXP: &[f32] = &[1.392625e-3, 8.363233e-3, 4.1666552e-2, 1.6666576e-1, 0.5];
    const LOG: &[f32] = &[0.29580986, 0.3998876, 0.66666687];
    const LN2: [f32; 2] = [22713.0 / 32768.0, 1.4286068e-6];
    const EXP_RANGE: [f32; 2] = [-105.0, 89.0];
    const MIN_NORMAL: f32 = f32::MIN_POSITIVE;
}

impl Exponential for f64 {
    // Errors 1.5e-18 and 3.2e-16.
    const EXP: &[f64] = &[
        2.09147553258932e-9,
        2.5105312729622103e-8,
        2.755727347871858e-7,
        2.755725517000089e-6,
        2.480158732567746e-5,
        0.0001984126987500228,
        0.0013888888888883711,
        0.008333333333326084,
        0.04166666666666667,
        0.1666666666666667,
        0.5,
    ];
    const LOG: &[f64] = &[
        0.14617807153417325,
        0.15331611722055008,
        0.1818289243253687,
        0.22222211089379496,
        0.28571428626253836,
        0.3999999999989889,
        0.666666666666667,
    ];
    const LN2: [f64; 2] = [0.6931471805592082, 7.371002565167799e-13];
    const EXP_RANGE: [f64; 2] = [-746.0, 710.0];
    const MIN_NORMAL: f64 = f64::MIN_POSITIVE;
}

/// Limits `x` and lets NaN through.
#[inline(always)]
fn clamp<T: Real>(x: T, low: T, high: T) -> T {
    let x = if x < low { low } else { x };
    if x > high { high } else { x }
}

/// `value`, unless `x` is NaN: then `x`, so that NA stays NA.
#[inline(always)]
pub fn keep_nan<T: Real>(x: T, value: T) -> T {
    if x.nan() { x } else { value }
}

/// `(p, k)` with `exp(x) = (1 + p) * 2^k`.
#[inline(always)]
fn exp_parts<M: Mode, T: Exponential>(x: T) -> (T, T) {
    let k = x.mad::<M>(T::of(LOG2_E), T::shifter()) - T::shifter();
    let r = k.mad::<M>(-T::LN2[1], k.mad::<M>(-T::LN2[0], x));
    ((r * r).mad::<M>(r.poly::<M>(T::EXP), r), k)
}

/// `(1 + p) * 2^k`, in two factors because `2^k` alone may overflow or be subnormal.
#[inline(always)]
fn scale<M: Mode, T: Real>(p: T, k: T) -> T {
    let half = k.mad::<M>(T::of(0.5), T::shifter()) - T::shifter();
    let factor = half.two_to();
    p.mad::<M>(factor, factor) * (k - half).two_to()
}

#[inline(always)]
pub fn exp<M: Mode, T: Exponential>(x: T) -> T {
    let (p, k) = exp_parts::<M, T>(clamp(x, T::EXP_RANGE[0], T::EXP_RANGE[1]));
    keep_nan(x, scale::<M, T>(p, k))
}

#[inline(always)]
pub fn expm1<M: Mode, T: Exponential>(x: T) -> T {
    let (p, k) = exp_parts::<M, T>(clamp(x, T::of(-40.0), T::EXP_RANGE[1]));
    let half = (k - T::of(1.0)).two_to();
    let value = p.mad::<M>(half, half - T::of(0.5)) * T::of(2.0);
    keep_nan(x, if k == T::of(0.0) { p.with_sign(x) } else { value })
}

#[inline(always)]
pub fn tanh<M: Mode, T: Exponential>(x: T) -> T {
    let size = x.magnitude();
    let size = if size < T::of(20.0) { size } else { T::of(20.0) };
    let (p, k) = exp_parts::<M, T>(size + size);
    let factor = k.two_to();
    let grown = p.mad::<M>(factor, factor - T::of(1.0));
    keep_nan(x, (grown / (grown + T::of(2.0))).with_sign(x))
}

/// `(p, 2^k, exp(|x|) / 2)`, with `exp(|x|) = (1 + p) * 2^k`. The last does not overflow early. The
/// first two are valid only while `exp(-|x|)` is not negligible.
#[inline(always)]
fn half_exp<M: Mode, T: Exponential>(x: T) -> (T, T, T) {
    let size = clamp(x.magnitude(), T::of(0.0), T::EXP_RANGE[1] + T::of(1.0));
    let (p, k) = exp_parts::<M, T>(size);
    (p, k.two_to(), scale::<M, T>(p, k - T::of(1.0)))
}

#[inline(always)]
pub fn sinh<M: Mode, T: Exponential>(x: T) -> T {
    let (p, factor, half) = half_exp::<M, T>(x);
    let grown = p.mad::<M>(factor, factor - T::of(1.0));
    let near = (grown + grown / (grown + T::of(1.0))) * T::of(0.5);
    keep_nan(x, (if x.magnitude() < T::of(20.0) { near } else { half }).with_sign(x))
}

#[inline(always)]
pub fn cosh<M: Mode, T: Exponential>(x: T) -> T {
    let half = half_exp::<M, T>(x).2;
    keep_nan(x, half + T::of(0.25) / half)
}

/// `(l, k)` with `log(x) = l + k * ln(2)`, for a finite positive `x`.
#[inline(always)]
fn log_parts<M: Mode, T: Exponential>(x: T) -> (T, T) {
    let tiny = x < T::MIN_NORMAL;
    let (m, k) = (if tiny { x * T::of((1u64 << 60) as f64) } else { x }).split_near_one();
    let f = m - T::of(1.0);
    let s = f / (f + T::of(2.0));
    let z = s * s;
    // log(m) = 2 atanh(s), and 2 s = f - s f, which keeps the exact `f` as the leading term.
    let l = s.mad::<M>(z.mad::<M>(z.poly::<M>(T::LOG), -f), f);
    (l, if tiny { k - T::of(60.0) } else { k })
}

/// `value` for a finite positive `x`. For any other `x`, the infinity or NaN that every logarithm
/// gives.
#[inline(always)]
fn log_domain<T: Real>(x: T, value: T) -> T {
    let (zero, infinity) = (T::of(0.0), T::of(f64::INFINITY));
    let limit = if x == zero {
        -infinity
    } else if x < zero {
        T::of(f64::NAN)
    } else {
        x
    };
    if (x > zero) & (x < infinity) { value } else { limit }
}

#[inline(always)]
pub fn log<M: Mode, T: Exponential>(x: T) -> T {
    let (l, k) = log_parts::<M, T>(x);
    log_domain(x, k.mad::<M>(T::LN2[0], k.mad::<M>(T::LN2[1], l)))
}

/// `log(x / y)` for finite positive numbers, whose quotient may be out of range.
#[inline(always)]
pub fn log_ratio<M: Mode>(x: f64, y: f64) -> f64 {
    let ((top, high), (bottom, low)) = (log_parts::<M, f64>(x), log_parts::<M, f64>(y));
    let k = high - low;
    k.mad::<M>(f64::LN2[0], k.mad::<M>(f64::LN2[1], top - bottom))
}

#[inline(always)]
pub fn log2<M: Mode, T: Exponential>(x: T) -> T {
    let (l, k) = log_parts::<M, T>(x);
    log_domain(x, l.mad::<M>(T::of(LOG2_E), k))
}

#[inline(always)]
pub fn log1p<M: Mode, T: Exponential>(x: T) -> T {
    let sum = x + T::of(1.0);
    let (l, k) = log_parts::<M, T>(sum);
    let lost = (x - (sum - T::of(1.0))) / sum;
    let value = k.mad::<M>(T::LN2[0], k.mad::<M>(T::LN2[1], lost) + l);
    log_domain(sum, value.with_sign(x))
}

/// `log(1 + near)`, for `asinh` and `acosh`. If `x` is so large that `near` might have overflowed,
/// this returns the equivalent `log(2 x)`.
#[inline(always)]
fn area<M: Mode, T: Exponential>(x: T, near: T) -> T {
    let huge = x > T::of((1u64 << 60) as f64);
    log1p::<M, T>(if huge { x } else { near }) + T::of(if huge { LN_2 } else { 0.0 })
}

#[inline(always)]
pub fn asinh<M: Mode, T: Exponential>(x: T) -> T {
    let (size, square, one) = (x.magnitude(), x * x, T::of(1.0));
    let near = size + square / (one + (one + square).root());
    keep_nan(x, area::<M, T>(size, near).with_sign(x))
}

#[inline(always)]
pub fn acosh<M: Mode, T: Exponential>(x: T) -> T {
    let over = x - T::of(1.0);
    let value = area::<M, T>(x, over + over.mad::<M>(over, over + over).root());
    keep_nan(x, if over < T::of(0.0) { T::of(f64::NAN) } else { value })
}

#[inline(always)]
pub fn atanh<M: Mode, T: Exponential>(x: T) -> T {
    let size = x.magnitude();
    let twice = log1p::<M, T>((size + size) / (T::of(1.0) - size));
    keep_nan(x, (T::of(0.5) * twice).with_sign(x))
}
