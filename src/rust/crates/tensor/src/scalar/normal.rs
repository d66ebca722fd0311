//! The distribution function of the standard normal, and its logarithm.

use super::exp::exp;
use super::{Mode, Real};

const LOG_SQRT_2_PI: f64 = 0.918_938_533_204_672_8;

/// The tail beyond this is below the least double.
const FAR: f64 = 39.0;
/// `(a + 4) exp(a^2 / 2)` times the tail beyond `a`, as a polynomial in `a / (a + 4) - 1 / 2`. It is
/// a Chebyshev fit from 0 to [`FAR`], with an absolute error of 2e-17.
const TAIL: [f64; 23] = [
    -0.004048940085376609,
    0.0001524534184043178,
    0.014600397383010048,
    0.007643381548731051,
    -0.020022773818302007,
    -0.020219586853956584,
    0.0172806953870345,
    0.03341696538422533,
    -0.01024216439272027,
    -0.04848756925860443,
    0.002928662920894914,
    0.07197528301109447,
    -0.00195365532842123,
    -0.11832054697952062,
    0.034136129028876576,
    0.20874476056196603,
    -0.22270031118352213,
    -0.2412860468989779,
    0.9663451982511915,
    -1.4921748636775534,
    1.5485496029688754,
    -1.2157932839437835,
    0.7552851304157515,
];

/// This has no branches, so that loops over it vectorise. NaN gives any value.
#[inline(always)]
pub fn cdf<M: Mode>(z: f64) -> f64 {
    let a = if z.abs() < FAR { z.abs() } else { FAR };
    let (square, shifted) = (a * a, a + 4.0);
    // The exponential would magnify the rounding of the square, so that is taken out.
    let high = f64::from_bits(a.to_bits() & !0 << 27);
    let lost = (high * high - square) + (a - high) * (a + high);
    let ratio = (a / shifted - 0.5).poly::<M>(&TAIL);
    let ratio = (-0.5 * lost).mad::<M>(ratio, ratio) / shifted;
    let tail = if a == 0.0 { 0.5 } else { ratio * exp::<M, f64>(-0.5 * square) };
    if z > 0.0 { 1.0 - tail } else { tail }
}

pub fn log_cdf<M: Mode>(z: f64) -> f64 {
    if z > 0.0 {
        return (-cdf::<M>(-z)).ln_1p();
    }
    if z > -35.0 {
        return cdf::<M>(z).ln();
    }
    // The value itself is about to underflow. This is the asymptotic series of the tail, whose
    // coefficients are the products of the first odd numbers.
    let r = 1.0 / (z * z);
    let series = r * (-1.0 + r * (3.0 + r * (-15.0 + r * (105.0 + r * (-945.0 + r * 10395.0)))));
    -0.5 * z * z - (-z).ln() - LOG_SQRT_2_PI + series.ln_1p()
}
