//! The two parts of Loader's saddle-point densities, and the counts that they are taken at.
//!
//! The log of a Poisson probability is `-stirling_rest(x) - deviance(x, mean)`. Both terms are
//! positive, so nothing cancels however large the count. Binomial, gamma and beta densities are
//! sums of the same terms. Nothing here branches, so loops over it vectorise.

use super::exp::{keep_nan, log, log_ratio};
use super::{Mode, Real, flag};

const LOG_2_PI: f64 = 1.837_877_066_409_345_6;

/// `lgamma(1 + x) / x` in `x - 1 / 2`, from 0 to 1: a Chebyshev fit with error 1e-17.
const SMALL: [f64; 21] = [
    -2.4438288719766535e-05,
    3.836319985482305e-05,
    -2.8279840250191235e-05,
    4.4833079789849386e-05,
    -8.934554458794437e-05,
    0.00014213326924167747,
    -0.00022128037061444673,
    0.00035505833408580774,
    -0.0005736865290513754,
    0.0009306024860119905,
    -0.00152017151482217,
    0.002505116983707709,
    -0.004173532336668687,
    0.007052495179223321,
    -0.012148851365939425,
    0.021509909847906777,
    -0.03970703681666025,
    0.07856564482515771,
    -0.17741559645158836,
    0.5561088984981336,
    -0.24156447527049044,
];
/// The error of Stirling's formula divided by `u`, as a polynomial in `u = 1 / (x + 1)` for `u` up
/// to 1 / 2. The fit's error is 5e-18.
const LARGE: [f64; 21] = [
    12.321628049031723,
    -51.94012185699249,
    103.94813489285633,
    -129.34405995673626,
    111.70271909977124,
    -70.66582668227102,
    33.917921774005094,
    -12.504969306463806,
    3.644287239207766,
    -0.7743965118811493,
    0.17776654841115913,
    0.021670274474202167,
    0.04728376361477006,
    0.04845528832031445,
    0.052985081503579355,
    0.059523452401986664,
    0.06746032700729818,
    0.0749999998441611,
    0.08055555555689956,
    0.08333333333332874,
    0.08333333333333334,
];
/// `(2 atanh(v) - 2 v) / v^3` in `v^2`, for `|v| <= 1 / 3`, with error 2.4e-18.
const ATANH: [f64; 11] = [
    0.1563057780092285,
    0.07492143795550767,
    0.10845178394880015,
    0.11734279061303197,
    0.13335178631449257,
    0.1538454396486055,
    0.18181819897962714,
    0.2222222219823677,
    0.285714285716001,
    0.39999999999999525,
    0.6666666666666666,
];

/// `lgamma(1 + x) / x`, for `x` from 0 to 1.
#[inline(always)]
pub fn log_factorial_slope<M: Mode>(x: f64) -> f64 {
    (x - 0.5).poly::<M>(&SMALL)
}

/// `lgamma(x + 1) - x log(x) + x`, which is 0 at 0 and grows as `log(2 pi x) / 2`.
#[inline(always)]
pub fn stirling_rest<M: Mode>(x: f64) -> f64 {
    let (log, u) = (log::<M, f64>(x), 1.0 / (x + 1.0));
    let small = x * (log_factorial_slope::<M>(x) + 1.0 - log);
    let large = u.mad::<M>(u.poly::<M>(&LARGE), 0.5 * (LOG_2_PI + log));
    if x == 0.0 {
        0.0
    } else if x < 1.0 {
        small
    } else {
        large
    }
}

/// `x log(x / mean) + mean - x`. The caller gives the `gap`, `x - mean`, since it may know that
/// better than a subtraction would.
#[inline(always)]
pub fn deviance<M: Mode>(x: f64, mean: f64, gap: f64) -> f64 {
    let v = 0.5 * gap / (0.5 * x + 0.5 * mean);
    let near = v * (x * (v * v)).mad::<M>((v * v).poly::<M>(&ATANH), gap);
    let far = x.mad::<M>(log_ratio::<M>(x, mean), -gap);
    let value = if v.abs() < 1.0 / 3.0 { near } else { far };
    let is_infinite = (mean == 0.0) | (mean == f64::INFINITY) | (x == f64::INFINITY);
    let value = if is_infinite { f64::INFINITY } else { value };
    if x == 0.0 { mean } else { value }
}

/// Whether `x` is further from a whole number than R lets a count be.
#[inline(always)]
fn is_fraction(x: f64) -> bool {
    (x - x.round_ties_even()).abs() > 1e-9 * if x.abs() > 1.0 { x.abs() } else { 1.0 }
}

/// The whole number that `x` stands for, or -1 if it is negative or a fraction.
#[inline(always)]
pub fn count(x: f64, warns: bool) -> (f64, u32) {
    let value = if is_fraction(x) | (x < 0.0) { -1.0 } else { x.round_ties_even() };
    (keep_nan(x, value), flag::when(is_fraction(x) & warns, flag::FRACTION))
}

#[inline(always)]
pub fn rounded_count(x: f64, warns: bool) -> (f64, u32) {
    (x.round_ties_even(), flag::when(is_fraction(x) & warns, flag::ROUNDED))
}
