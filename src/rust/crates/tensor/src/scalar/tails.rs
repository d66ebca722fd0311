//! The incomplete gamma and beta functions, as ratios of a tail to a density.
//!
//! A ratio neither underflows nor needs a logarithm, so one function serves both tails on both the
//! plain and the log scale, and the density is left to vector code. Each function computes a tail
//! that is small enough for the other to be found by subtraction. The sign says which: the ratio is
//! positive for the lower tail.

use std::f64::consts::LN_2;

use super::declare::Portable;
use super::normal::mills_ratio;
use super::saddle::{deviance, log_factorial_slope};

const TOLERANCE: f64 = f64::EPSILON / 4.0;
/// No series or fraction needs half as many terms, in the region where it is used.
const MAX_TERMS: usize = 400;
/// From this shape on, and within [`CENTRE`] standard deviations of the mean, where continued
/// fractions are slow, the asymptotic expansion is used.
const LARGE_SHAPE: f64 = 100.0;
const CENTRE: f64 = 4.0;
const EXPANSION_TERMS: usize = 24;
/// Below this shape, the lower tail may be nearly 1 even where its series is the one that converges
/// quickly.
const SMALL_SHAPE: f64 = 0.5;

/// `1 / (first + a1 / (b1 + a2 / (b2 + ...)))`, where `terms(m)` gives `(am, bm)`.
///
/// This adds up the differences of the convergents. No division then waits for another, as it
/// would in Lentz's method. `first` stays out of that, since it may be 0.
#[inline(always)]
fn continued_fraction(first: f64, mut terms: impl FnMut(f64) -> (f64, f64)) -> f64 {
    let (mut determinant, mut newer) = terms(1.0);
    let (mut older, mut rest) = (1.0, determinant / newer);
    for m in 2..MAX_TERMS {
        let (a, b) = terms(m as f64);
        (older, newer, determinant) = (newer, b * newer + a * older, -a * determinant);
        let step = determinant / (older * newer);
        rest += step;
        if step.abs() <= TOLERANCE * (first + rest) {
            break;
        }
        if newer > 1e100 {
            let scale = 1.0 / newer;
            (older, newer, determinant) = (older * scale, 1.0, determinant * scale * scale);
        }
    }
    1.0 / (first + rest)
}

/// The lower tail of a beta distribution over `x^a y^b / B(a, b)`, by the continued fraction of
/// DiDonato and Morris (1992). `bx` is `b x`, and `gap` is `a y - b x`. With `x = 0` and `y = 1`
/// this is the limit for a large `b`, which is the gamma distribution at `bx`.
fn lower_fraction(a: f64, bx: f64, x: f64, y: f64, gap: f64) -> f64 {
    let scale = 1.0 / (gap + 2.0);
    let mut below = 1.0 / (a + 1.0);
    let first = a * below * (gap + 1.0) * scale;
    let terms = |m: f64| {
        let (above, before) = (1.0 / (a + (2.0 * m + 1.0)), a + (m - 1.0));
        let shared = m * ((bx - m * x) * scale);
        let top = (before * below) * ((before * x + bx) * below) * (shared * scale);
        let bottom = (m + (a + m) * above * (gap + 1.0 + m * (1.0 + y))) * scale + shared * below;
        below = above;
        (top, bottom)
    };
    scale * continued_fraction(first, terms)
}

/// Temme's uniform expansion: the upper tail over the density, in standard deviations, at the
/// point whose deviance is `z^2 / 2`. The lower tail is the same with `-skew`.
///
/// Let `u` be the distance from the mean in standard deviations. Then
/// `u du/dz = z (1 + skew u - flatness u^2)`, and the tail is the integral of `g = z / u` against a
/// normal density. That equation gives each Taylor coefficient of `g` from the earlier ones and
/// those of its square, and the normal's partial moments have a recurrence too.
fn expansion(z: f64, skew: f64, flatness: f64) -> f64 {
    let (mut g, mut square) = ([0.0; EXPANSION_TERMS], [0.0; EXPANSION_TERMS]);
    (g[0], g[1], square[0], square[1]) = (1.0, -skew / 3.0, 1.0, -2.0 * skew / 3.0);
    let (mut older, mut newer, mut power) = (mills_ratio::<Portable>(z), 1.0, 1.0);
    let (mut sum, mut last) = (older + g[1], g[1]);
    for k in 2..EXPANSION_TERMS {
        let (mut twice, mut thrice) = (0.0, 0.0);
        for j in 1..k {
            twice += g[j] * g[k - j];
            thrice += g[j] * square[k - j];
        }
        g[k] = (flatness * g[k - 2] - skew * square[k - 1] - twice - thrice) / (k + 2) as f64;
        square[k] = 2.0 * g[k] + twice;
        power *= z;
        (older, newer) = (newer, power + (k - 1) as f64 * older);
        let term = g[k] * newer;
        sum += term;
        if term.abs() + last.abs() <= TOLERANCE * sum {
            break;
        }
        last = term;
    }
    sum
}

/// The upper tail for a small shape `a`, divided by `a exp(lead)`. The lower tail is
/// `exp(lead) (1 + a sum)`, by the series in DLMF 8.17.7, or 8.7.1 if `x` is 0. Returns None if the
/// lower tail is the smaller one.
fn small_upper(a: f64, bx: f64, x: f64, lead: f64) -> Option<f64> {
    let (mut sum, mut term) = (0.0, 1.0);
    for j in (1..MAX_TERMS).map(|j| j as f64) {
        term *= (j * x - bx) / j;
        sum += term / (a + j);
        if term.abs() <= TOLERANCE * sum.abs() {
            break;
        }
    }
    (lead + a * sum > -LN_2).then(|| (-lead).exp_m1() / a - sum)
}

/// A tail of the gamma distribution of shape `a` at `x`, over `x^a exp(-x) / gamma(a + 1)`.
#[inline(never)]
pub fn gamma_ratio(a: f64, x: f64) -> f64 {
    if !(a >= 0.0 && x >= 0.0) {
        return f64::NAN;
    }
    if a == f64::INFINITY || x == 0.0 {
        return 1.0;
    }
    if a == 0.0 || x == f64::INFINITY {
        return -0.0;
    }
    let gap = a - x;
    if a >= LARGE_SHAPE && gap.abs() < CENTRE * a.sqrt() {
        let (z, side) = ((2.0 * deviance::<Portable>(a, x, gap)).sqrt(), 1f64.copysign(gap));
        return side * a.sqrt() * expansion(z, -side / a.sqrt(), 0.0);
    }
    if gap <= -1.0 {
        // Legendre's continued fraction, scaled so that its terms cannot overflow.
        let scale = 1.0 / (1.0 - gap);
        let terms = |m: f64| (m * scale * ((a - m) * scale), 1.0 + 2.0 * m * scale);
        return -a * scale * continued_fraction(1.0, terms);
    }
    if a >= LARGE_SHAPE {
        return a * lower_fraction(a, x, 0.0, 1.0, gap);
    }
    if a < SMALL_SHAPE
        && let Some(upper) =
            small_upper(a, x, 0.0, a * (x.ln() - log_factorial_slope::<Portable>(a)))
    {
        return -a * upper * x.exp();
    }
    // DLMF 8.7.1, whose terms are all positive.
    let (mut sum, mut term) = (1.0, 1.0);
    for k in 1..MAX_TERMS {
        term *= x / (a + k as f64);
        sum += term;
        if term <= TOLERANCE * sum {
            break;
        }
    }
    sum
}

/// `log(x^a gamma(a + b) / gamma(b))`, with an error that shrinks with `a`.
fn log_rising_power(a: f64, mut b: f64, x: f64) -> f64 {
    /// Stirling's series in `1 / b^2`, which holds to double precision from 12 on.
    const SERIES: [f64; 7] = [
        1.0 / 156.0,
        -691.0 / 360360.0,
        1.0 / 1188.0,
        -1.0 / 1680.0,
        1.0 / 1260.0,
        -1.0 / 360.0,
        1.0 / 12.0,
    ];
    // One less than the product of the factors that raising `b` brings in.
    let mut raised = 0.0;
    while b < 12.0 {
        raised += a / b * (1.0 + raised);
        b += 1.0;
    }
    // Horner's rule gives the series at `u`, and its divided difference between `u` and `v`.
    let (u, v) = (1.0 / b, 1.0 / (a + b));
    let (mut series, mut slope) = (0.0, 0.0);
    for coefficient in SERIES {
        (series, slope) = (series * u * u + coefficient, slope * v * v + series);
    }
    let change = -a * u * v * (series + v * (u + v) * slope);
    ((b - 0.5) * (a * u).ln_1p() - a) + change + a * (x * (a + b)).ln() - raised.ln_1p()
}

/// A tail of the beta distribution at the `x` whose `odds` are `x / y`, where `y = 1 - x`, divided
/// by `x^a y^b gamma(a + b + 1) / (gamma(a + 1) gamma(b + 1))`. The odds keep the precision of both
/// `x` and `y`.
#[inline(never)]
pub fn beta_ratio(odds: f64, a: f64, b: f64) -> f64 {
    if !(odds >= 0.0 && a > 0.0 && b > 0.0 && a + b < f64::INFINITY) {
        return f64::NAN;
    }
    let y = 1.0 / (1.0 + odds);
    let x = if odds < 1e18 { odds * y } else { 1.0 };
    let (gap, total) = (a * y - b * x, a + b);
    let variance = a.min(b) * (a.max(b) / total);
    if a.min(b) >= LARGE_SHAPE && gap.abs() < CENTRE * variance.sqrt() {
        let half =
            deviance::<Portable>(a, total * x, gap) + deviance::<Portable>(b, total * y, -gap);
        let (sd, side) = (variance.sqrt(), 1f64.copysign(gap));
        return side
            * sd
            * expansion((2.0 * half).sqrt(), side * (a - b) / total / sd, 1.0 / total);
    }
    // The upper tail is the lower tail of the mirror image.
    let (side, a, b, x, y, gap) =
        if gap > x - y { (1.0, a, b, x, y, gap) } else { (-1.0, b, a, y, x, -gap) };
    if a < SMALL_SHAPE {
        let lead = log_rising_power(a, b, x) - a * log_factorial_slope::<Portable>(a);
        if let Some(upper) = small_upper(a, b * x, x, lead) {
            return -side * variance * upper * (-b * (-x).ln_1p()).exp();
        }
    }
    side * variance * lower_fraction(a, b * x, x, y, gap)
}
