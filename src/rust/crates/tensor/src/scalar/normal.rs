//! The standard normal distribution. Nothing here branches, so loops over it vectorise.

use std::f64::consts::{LN_2, PI};

use super::arith::unless;
use super::declare::Portable;
use super::exp::{exp, keep_nan, log, log1p};
use super::{Mode, Real};

const SQRT_2_PI: f64 = 2.506_628_274_631_000_7;
const PEAK: f64 = 0.398_942_280_401_432_7;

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

/// The numerators and denominators of Wichura's algorithm AS 241 (1988), for its three regions.
const CENTRE: [[f64; 8]; 2] = [
    [
        2509.0809287301227,
        33430.57558358813,
        67265.7709270087,
        45921.95393154987,
        13731.69376550946,
        1971.5909503065513,
        133.14166789178438,
        3.3871328727963665,
    ],
    [
        5226.495278852854,
        28729.085735721943,
        39307.89580009271,
        21213.794301586597,
        5394.196021424751,
        687.1870074920579,
        42.31333070160091,
        1.0,
    ],
];
const NEAR_TAIL: [[f64; 8]; 2] = [
    [
        0.0007745450142783414,
        0.022723844989269184,
        0.2417807251774506,
        1.2704582524523684,
        3.6478483247632045,
        5.769497221460691,
        4.630337846156546,
        1.4234371107496835,
    ],
    [
        1.0507500716444169e-09,
        0.0005475938084995345,
        0.015198666563616457,
        0.14810397642748008,
        0.6897673349851,
        1.6763848301838038,
        2.053191626637759,
        1.0,
    ],
];
const FAR_TAIL: [[f64; 8]; 2] = [
    [
        2.0103343992922881e-07,
        2.7115555687434876e-05,
        0.0012426609473880784,
        0.026532189526576124,
        0.29656057182850487,
        1.7848265399172913,
        5.463784911164114,
        6.657904643501103,
    ],
    [
        2.0442631033899397e-15,
        1.421511758316446e-07,
        1.8463183175100548e-05,
        0.0007868691311456133,
        0.014875361290850615,
        0.1369298809227358,
        0.599832206555888,
        1.0,
    ],
];

/// `|z|`, capped at [`FAR`]. NaN gives `FAR` too.
#[inline(always)]
fn size(z: f64) -> f64 {
    if z.abs() < FAR { z.abs() } else { FAR }
}

/// The rounding error in computing `-a^2 / 2`, which an exponential would magnify.
#[inline(always)]
fn lost(a: f64) -> f64 {
    let high = f64::from_bits(a.to_bits() & !0 << 27);
    -0.5 * ((high * high - a * a) + (a - high) * (a + high))
}

/// The tail beyond `a`, divided by `exp(-a^2 / 2)` and multiplied by `1 + excess`.
#[inline(always)]
fn scaled_tail<M: Mode>(a: f64, excess: f64) -> f64 {
    let ratio = (a / (a + 4.0) - 0.5).poly::<M>(&TAIL);
    excess.mad::<M>(ratio, ratio) / (a + 4.0)
}

/// The tail beyond `a` divided by the density at `a`, for `a` from 0 to [`FAR`].
#[inline(always)]
pub fn mills_ratio<M: Mode>(a: f64) -> f64 {
    SQRT_2_PI * scaled_tail::<M>(a, 0.0)
}

/// `a` times Mills' ratio, less 1, in `r = 1 / a^2`. This is the asymptotic series, whose
/// coefficients are the products of the first odd numbers.
#[inline(always)]
fn far_series<M: Mode>(r: f64) -> f64 {
    r * r.poly::<M>(&[10395.0, -945.0, 105.0, -15.0, 3.0, -1.0])
}

#[inline(always)]
pub fn density<M: Mode>(z: f64) -> f64 {
    let a = size(z);
    keep_nan(z, lost(a).mad::<M>(PEAK, PEAK) * exp::<M, f64>(-0.5 * (a * a)))
}

/// The distribution function. Here and in [`log_cdf`], the result for NaN is arbitrary.
#[inline(always)]
pub fn cdf<M: Mode>(z: f64) -> f64 {
    let a = size(z);
    let tail = scaled_tail::<M>(a, lost(a)) * exp::<M, f64>(-0.5 * (a * a));
    let tail = if a == 0.0 { 0.5 } else { tail };
    if z > 0.0 { 1.0 - tail } else { tail }
}

#[inline(always)]
pub fn log_cdf<M: Mode>(z: f64) -> f64 {
    let (a, inverse) = (size(z), -1.0 / z);
    let near = scaled_tail::<M>(a, lost(a));
    let far = PEAK * inverse * (1.0 + far_series::<M>(inverse * inverse));
    let lower = log::<M, f64>(if z > -FAR { near } else { far }) - 0.5 * z * z;
    let upper = log1p::<M, f64>(-near * exp::<M, f64>(-0.5 * (a * a)));
    let value = if z > 0.0 { upper } else { lower };
    if z == 0.0 { -LN_2 } else { value }
}

/// The quantile whose probability is `1 / 2 + offset`, and whose smaller tail has this logarithm.
#[inline(always)]
pub fn quantile<M: Mode>(offset: f64, log_tail: f64) -> (f64, u32) {
    let (square, root) = (0.180625 - offset * offset, (-log_tail).sqrt());
    let (is_central, is_near) = (offset.abs() <= 0.425, root <= 5.0);
    let part = |k: usize| {
        let (near, far) =
            ((root - 1.6).poly::<M>(&NEAR_TAIL[k]), (root - 5.0).poly::<M>(&FAR_TAIL[k]));
        let (centre, tail) = (square.poly::<M>(&CENTRE[k]), if is_near { near } else { far });
        if is_central { centre } else { tail }
    };
    let value = if is_central { offset.abs() } else { 1.0 } * part(0) / part(1);
    let value = if root == f64::INFINITY { root } else { value };
    let is_remote = (root > 27.0) & (root < f64::INFINITY);
    unless::<M, _>(is_remote, value.copysign(offset), || remote_quantile(log_tail).copysign(offset))
}

/// Beyond the reach of AS 241, this solves the asymptotic series for `z^2 / 2`. Each round gains
/// three digits.
#[inline(never)]
fn remote_quantile(log_tail: f64) -> f64 {
    let mut half = -log_tail;
    for _ in 0..6 {
        let series = far_series::<Portable>(0.5 / half);
        half = -log_tail - 0.5 * ((4.0 * PI).ln() + half.ln()) + series.ln_1p();
    }
    2.0 * (0.5 * half).sqrt()
}
