//! The distribution function of the standard normal, and its logarithm.

use std::f64::consts::FRAC_1_SQRT_2;

/// What `1 / sqrt(2)` loses as a double.
const FRAC_1_SQRT_2_REST: f64 = -4.833_646_656_726_457e-17;
const LOG_SQRT_2_PI: f64 = 0.918_938_533_204_672_8;

/// `erfc(-z / sqrt(2)) / 2`.
pub fn cdf(z: f64) -> f64 {
    let t = -z * FRAC_1_SQRT_2;
    let value = 0.5 * libm::erfc(t);
    if !(1.0..30.0).contains(&t) {
        return value;
    }
    // In the tail, the rounding of `t` would be magnified by `2 t^2`. The slope of `log(erfc(t))`
    // is near enough to `-(2 t + 1 / t)` to take it out.
    let lost = (-z).mul_add(FRAC_1_SQRT_2, -t) - z * FRAC_1_SQRT_2_REST;
    value - value * lost * (2.0 * t + 1.0 / t)
}

pub fn log_cdf(z: f64) -> f64 {
    if z > 0.0 {
        return (-cdf(-z)).ln_1p();
    }
    if z > -35.0 {
        return cdf(z).ln();
    }
    // The value itself is about to underflow. This is the asymptotic series of the tail, whose
    // coefficients are the products of the first odd numbers.
    let r = 1.0 / (z * z);
    let series = r * (-1.0 + r * (3.0 + r * (-15.0 + r * (105.0 + r * (-945.0 + r * 10395.0)))));
    -0.5 * z * z - (-z).ln() - LOG_SQRT_2_PI + series.ln_1p()
}
