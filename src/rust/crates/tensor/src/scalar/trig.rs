//! Sines, cosines and tangents without branches. float32 goes through these too.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, FRAC_PI_4, PI, SQRT_2};

use super::arith::unless;
use super::exp::keep_nan;
use super::{Mode, Real};

/// `(sin(r) - r) / r^3` in `r^2` for `|r| <= pi / 4`: a Chebyshev fit with error 2.1e-17.
const SIN: [f64; 6] = [
    1.5917988979397435e-10,
    -2.5051129896450185e-8,
    2.7557316093198404e-6,
    -0.00019841269836740532,
    0.008333333333330936,
    -0.16666666666666666,
];

/// `(cos(r) - 1) / r^2`, fitted in the same way as [`SIN`], with error 2e-19.
const COS: [f64; 7] = [
    -1.136789634714201e-11,
    2.0875885001628906e-9,
    -2.7557315555381283e-7,
    2.480158729366189e-5,
    -0.0013888888888880734,
    0.04166666666666664,
    -0.5,
];

/// `(atan(t) - t) / t^3` in `t^2` for `|t| <= tan(pi / 8)`, with error 3.2e-17.
const ATAN: [f64; 11] = [
    -0.019174543572021332,
    0.03922974453661223,
    -0.05085383488842831,
    0.058581362519061465,
    -0.06664509989818045,
    0.07692183087342026,
    -0.0909090457366906,
    0.11111111015146714,
    -0.1428571428466518,
    0.19999999999995513,
    -0.3333333333333333,
];

/// pi / 2 in parts. The first three have 33 bits, so multiples up to 2^20 are exact.
const HALF_PI: [f64; 4] =
    [1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21, 8.4784276603689e-32];
const LARGEST_REDUCED: f64 = 1e6;

/// The sine and cosine of `r` plus as many quarter turns as the low bits of `turns` say.
#[inline(always)]
fn rotated<M: Mode>(r: f64, turns: u64) -> (f64, f64) {
    let z = r * r;
    let sin = (r * z).mad::<M>(z.poly::<M>(&SIN), r).copysign(r);
    let cos = z.mad::<M>(z.poly::<M>(&COS), 1.0);
    let (sin, cos) = if turns & 1 == 0 { (sin, cos) } else { (cos, -sin) };
    if turns & 2 == 0 { (sin, cos) } else { (-sin, -cos) }
}

/// `pick(sin(x), cos(x))`, or `exact(x)` where `x` is too large to reduce here.
#[inline(always)]
pub fn circular<M: Mode>(x: f64, pick: fn(f64, f64) -> f64, exact: fn(f64) -> f64) -> (f64, u32) {
    let shifted = x.mad::<M>(FRAC_2_PI, f64::shifter());
    let k = shifted - f64::shifter();
    let head = x - k * HALF_PI[0];
    // The second part is taken off with its rounding error kept, to be rounded once at the end.
    let second = k * HALF_PI[1];
    let rough = head - second;
    let tail = k.mad::<M>(HALF_PI[2], k * HALF_PI[3]) - ((head - rough) - second);
    let (sin, cos) = rotated::<M>(rough - tail, shifted.to_bits());
    unless::<M, _>(x.abs() > LARGEST_REDUCED, keep_nan(x, pick(sin, cos)), || exact(x))
}

/// `(r, turns)` with `x = r + turns / 2` modulo 2, exactly.
#[inline(always)]
fn half_turns(x: f64) -> (f64, u64) {
    let rest = x - 2.0 * (0.5 * x).trunc();
    let shifted = 2.0 * rest + f64::shifter();
    (rest - 0.5 * (shifted - f64::shifter()), shifted.to_bits())
}

/// `sin(pi x)` and `cos(pi x)`, with R's positive zeros.
#[inline(always)]
pub fn sincospi<M: Mode>(x: f64) -> (f64, f64) {
    let (r, turns) = half_turns(x);
    let (sin, cos) = rotated::<M>(r * PI, turns);
    (keep_nan(x, sin + 0.0), keep_nan(x, cos + 0.0))
}

/// As in R, NaN at the poles and exactly 1 or -1 half way to them.
#[inline(always)]
pub fn tanpi<M: Mode>(x: f64) -> f64 {
    let (sin, cos) = sincospi::<M>(x);
    let ratio = if cos == 0.0 { f64::NAN } else { sin / cos + 0.0 };
    if half_turns(x).0.abs() == 0.25 { 1f64.copysign(ratio) } else { ratio }
}

/// The angle of the point `(x, y)`. Symmetry takes it to within a sixteenth of a turn of an axis or
/// a diagonal.
#[inline(always)]
pub fn atan2<M: Mode>(y: f64, x: f64) -> (f64, u32) {
    let is_steep = y.abs() > x.abs();
    let (low, high) = if is_steep { (x.abs(), y.abs()) } else { (y.abs(), x.abs()) };
    let is_diagonal = low > (SQRT_2 - 1.0) * high;
    let t =
        if is_diagonal { low - high } else { low } / if is_diagonal { low + high } else { high };
    let angle = (t * (t * t)).mad::<M>((t * t).poly::<M>(&ATAN), t);
    let angle = if is_diagonal { FRAC_PI_4 + angle } else { angle };
    let angle = if is_steep { FRAC_PI_2 - angle } else { angle };
    let angle = if x.is_sign_negative() { PI - angle } else { angle };
    let is_hard = ((high == 0.0) | (high > 1e307)) & !x.nan() & !y.nan();
    unless::<M, _>(is_hard, keep_nan(y, keep_nan(x, angle.copysign(y))), || y.atan2(x))
}
