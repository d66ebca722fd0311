//! Decimal rounding, the derivatives of `lgamma`, `erf` and its inverse.

use std::f64::consts::{FRAC_2_SQRT_PI, LOG10_2, PI};

use super::exp::{exp, keep_nan};
use super::trig::sincospi;
use super::{Mode, Real};

/// Rounds `x` to `digits` decimals, where `scale` is `10^digits`. As in R since 4.0, it takes the
/// nearer of the two candidates as doubles, and the even one on a tie. A number that has no digits
/// to spare stays as it is.
#[inline(always)]
pub fn round_to(x: f64, digits: f64, scale: f64) -> f64 {
    let size = x.abs();
    let exponent = f64::from((size.to_bits() >> 52) as i32 - 1023);
    let steps = (size * scale).floor();
    let (low, high) = (steps / scale, (size * scale).ceil() / scale);
    let even = (0.5 * steps).floor() == 0.5 * steps;
    let down = (size - low < high - size) | ((size - low == high - size) & even);
    let full = digits + (exponent + 0.5) * LOG10_2 > 15.0;
    if full { x } else { (if down { low } else { high }).copysign(x) }
}

pub fn signif(x: f64, digits: f64) -> f64 {
    if x == 0.0 || !x.is_finite() {
        return x;
    }
    let shift = digits - 1.0 - x.abs().log10().floor();
    // In two factors, since one could overflow for a tiny number.
    let (scale, more) =
        (10f64.powf(shift.abs().min(300.0)), 10f64.powf((shift.abs() - 300.0).max(0.0)));
    match shift > 0.0 {
        true => (x * scale * more).round_ties_even() / scale / more,
        false => (x / scale / more).round_ties_even() * scale * more,
    }
}

/// The asymptotic series hold to double precision from here on.
const LARGE: f64 = 12.0;

/// Reflects a negative `x`, raises it by the recurrence, and sums the series in Bernoulli numbers.
#[inline(always)]
pub fn digamma<M: Mode>(x: f64) -> f64 {
    const SERIES: [f64; 7] = [
        1.0 / 12.0,
        -691.0 / 32760.0,
        1.0 / 132.0,
        -1.0 / 240.0,
        1.0 / 252.0,
        -1.0 / 120.0,
        1.0 / 12.0,
    ];
    let (sin, cos) = sincospi::<M>(x);
    let (mut y, mut sum) = if x > 0.0 { (x, 0.0) } else { (1.0 - x, -PI * cos / sin) };
    while y < LARGE {
        sum -= 1.0 / y;
        y += 1.0;
    }
    let z = 1.0 / (y * y);
    if x <= 0.0 && sin == 0.0 {
        f64::NAN
    } else {
        sum + (y.ln() - 0.5 / y - z * z.poly::<M>(&SERIES))
    }
}

#[inline(always)]
pub fn trigamma<M: Mode>(x: f64) -> f64 {
    const SERIES: [f64; 7] =
        [7.0 / 6.0, -691.0 / 2730.0, 5.0 / 66.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 1.0 / 6.0];
    let (mut y, mut sum) = (if x > 0.0 { x } else { 1.0 - x }, 0.0);
    while y < LARGE {
        sum += 1.0 / (y * y);
        y += 1.0;
    }
    let z = 1.0 / (y * y);
    sum += (1.0 + 0.5 / y + z * z.poly::<M>(&SERIES)) / y;
    let sin = if x == f64::NEG_INFINITY { 0.0 } else { sincospi::<M>(x).0 };
    if x > 0.0 { sum } else { (PI / sin) * (PI / sin) - sum }
}

#[inline(always)]
pub fn erf_f32<M: Mode>(x: f32) -> f32 {
    /// `erf(x) / x - 1` in `x^2` up to 1: a Chebyshev fit with error 1.3e-9.
    const NEAR: [f32; 7] = [
        7.8824974e-5,
        -8.018855e-4,
        5.189312e-3,
        -0.026854329,
        0.11283597,
        -0.37612626,
        0.12837917,
    ];
    /// `log(erfc(1 + t))` for `t` up to 3, where `erf` rounds to 1. It causes an error of 2.8e-9 in
    /// `erf`.
    const FAR: [f32; 7] = [
        1.6061598e-4,
        -1.7394612e-3,
        9.785004e-3,
        -0.041445225,
        -0.84313047,
        -2.6389658,
        -1.8496056,
    ];
    let size = x.abs();
    let near = size.mad::<M>((x * x).poly::<M>(&NEAR), size);
    let far = 1.0 - exp::<M, f32>((if size < 4.0 { size - 1.0 } else { 3.0 }).poly::<M>(&FAR));
    keep_nan(x, (if size < 1.0 { near } else { far }).copysign(x))
}

/// Winitzki's approximation, which is good to three digits, and then Halley's iteration.
pub fn erfinv(x: f64) -> f64 {
    const FIT: f64 = 0.147;
    let size = x.abs();
    if size >= 1.0 {
        return if size == 1.0 { x * f64::INFINITY } else { f64::NAN };
    }
    let log = ((1.0 - size) * (1.0 + size)).ln();
    let middle = 2.0 / (PI * FIT) + 0.5 * log;
    let mut y = ((middle * middle - log / FIT).sqrt() - middle).max(0.0).sqrt();
    for _ in 0..3 {
        // Near 1, only `erfc` has enough precision.
        let excess = if size < 0.5 { libm::erf(y) - size } else { (1.0 - size) - libm::erfc(y) };
        y -= excess / (FRAC_2_SQRT_PI * (-y * y).exp() + y * excess);
    }
    y.copysign(x)
}
