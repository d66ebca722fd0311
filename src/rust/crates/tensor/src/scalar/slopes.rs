//! The derivatives that are too long for a line of the table.

use std::f64::consts::PI;

use super::formula::{A, B, C, Formula, Y};
use crate::Op::*;

const LOG_SQRT_2_PI: f64 = 0.918_938_533_204_672_8;

/// The derivative of the trigamma function: ten steps of its recurrence, and then its asymptotic series.
pub fn tetragamma() -> Formula {
    const STEPS: usize = 10;
    let is_negative = A.with(Lt, 0.0);
    let x = is_negative.choose(1.0 - A, A);
    let inverse = 1.0 / (&x + STEPS as f64);
    let square = inverse.square();
    let even = [-5.0 / 6.0, 0.3, -1.0 / 6.0, 1.0 / 6.0, -0.5]
        .into_iter()
        .fold(Formula::Number(691.0 / 210.0), |sum, coefficient| sum * &square + coefficient);
    let positive = (0..STEPS).fold((even * &square - inverse - 1.0) * &square, |sum, k| {
        let shifted = &x + k as f64;
        sum - 2.0 / (shifted.square() * shifted)
    });
    let sine = A.map(Sinpi);
    positive - is_negative.choose(2.0 * PI.powi(3) * A.map(Cospi) / (sine.square() * sine), 0.0)
}

/// The density over the lower tail, from logs so that neither underflows.
pub fn normal_hazard() -> Formula {
    (-0.5 * A.square() - LOG_SQRT_2_PI - Y).map(Exp)
}

/// The derivatives of the normal quantile, whose two arguments encode the same probability. The
/// gradient goes through the offset near the centre, and through the log of the tail elsewhere,
/// since that argument has full precision there.
pub fn normal_quantile() -> [Formula; 2] {
    let (is_central, log) = (A.map(Abs).with(Lt, 0.25), 0.5 * Y.square() + LOG_SQRT_2_PI);
    [
        is_central.choose(log.map(Exp), 0.0),
        is_central.choose(0.0, -A.map(Sign) * (log + B).map(Exp)),
    ]
}

fn deviance(count: &Formula, mean: Formula, gap: Formula) -> Formula {
    Formula::Apply(Deviance, [count.clone(), mean, gap].into())
}

/// The derivative of a gamma or beta ratio by a `shape`, which has no closed form. The ratio
/// changes slowly, so central differences of the fourth order give about ten digits.
///
/// `at` gives the ratio at another shape, and minus the log of the density in its denominator. That
/// ratio may be for the other tail, in which case it is off by one over that density.
fn by_shape(shape: Formula, at: impl Fn(Formula) -> [Formula; 2]) -> Formula {
    // The step is rounded to a power of e, so that it has no derivative of its own.
    let step = 0.004 * shape.with(Min, shape.map(Sqrt)).map(Log).map(Floor).map(Exp);
    let side = Y.with(Le, 0.0).choose(-1.0, 1.0);
    let ratio = |steps: f64| {
        let [ratio, log] = at(&shape + steps * &step);
        (&ratio * &side).with(Lt, 0.0).choose(&ratio + &side * log.map(Exp), &ratio)
    };
    (8.0 * (ratio(1.0) - ratio(-1.0)) - (ratio(2.0) - ratio(-2.0))) / (12.0 * &step)
}

pub fn gamma_ratio() -> [Formula; 2] {
    let at = |a: Formula| [a.with(GammaRatio, B), a.map(StirlingRest) + deviance(&a, B, &a - B)];
    [by_shape(A, at), (A - Y * (A - B)) / B]
}

pub fn beta_ratio() -> [Formula; 3] {
    let (x, y) = (1.0 / (1.0 + 1.0 / A), 1.0 / (1.0 + A));
    let gap = |a: &Formula, b: &Formula| a * &y - b * &x;
    let at = |a: Formula, b: Formula| {
        let (n, gap) = (&a + &b, gap(&a, &b));
        let rests = a.map(StirlingRest) + b.map(StirlingRest) - n.map(StirlingRest);
        let log = rests + deviance(&a, &n * &x, gap.clone()) + deviance(&b, &n * &y, -gap);
        [Formula::Apply(BetaRatio, [A, a, b].into()), log]
    };
    [(B * C / (B + C) - Y * gap(&B, &C)) / A, by_shape(B, |a| at(a, C)), by_shape(C, |b| at(B, b))]
}

/// The derivative of a gamma draw by its shape. The draw moves as a quantile does: by minus the
/// change in the lower tail, divided by the density.
pub fn gamma_draw() -> Formula {
    let ratio = A.with(GammaRatio, Y);
    let [by_shape, _] = gamma_ratio();
    let change = &ratio * (Y.map(Log) - (A + 1.0).map(Digamma)) + by_shape.at([A, Y], &ratio);
    (-Y / A).with(Chain, change)
}

impl Formula {
    /// Substitutes `args` and `result` for the arguments and the result in this formula.
    fn at(&self, args: [Formula; 2], result: &Formula) -> Formula {
        match self {
            Formula::Argument(k) => args[*k].clone(),
            Formula::Result => result.clone(),
            Formula::Number(_) => self.clone(),
            Formula::Apply(op, parts) => {
                Formula::Apply(*op, parts.iter().map(|own| own.at(args.clone(), result)).collect())
            }
        }
    }
}
