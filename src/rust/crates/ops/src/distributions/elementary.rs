//! The distributions whose tails and quantiles have closed forms.

use std::f64::consts::PI;

use mxnd_tensor::Op;

use super::normal::placed;
use super::{Form, INF, Value};

pub fn dlogis(x: &Value, location: &Value, scale: &Value, form: Form) -> Value {
    let log_odds = -((x - location) / scale).abs();
    let odds = log_odds.exp();
    let value = if form.log {
        log_odds - 2.0 * odds.log1p() - scale.log()
    } else {
        let sum = 1.0 + &odds;
        odds / (scale * &sum * &sum)
    };
    value.given(scale.gt(0.0))
}

pub fn plogis(q: &Value, location: &Value, scale: &Value, form: Form) -> Value {
    let z = (q - location) / scale;
    let value = match form.log {
        true => {
            let z = form.mirror(z);
            let [least, _] = z.sorted(0.0);
            least - (-z.abs()).exp().log1p()
        }
        false => 1.0 / (1.0 + form.flipped().mirror(z).exp()),
    };
    value.given(scale.gt(0.0))
}

pub fn qlogis(p: &Value, location: &Value, scale: &Value, form: Form) -> Value {
    let log_odds = if form.log { p - p.log1m_exp() } else { (p / (1.0 - p)).log() };
    placed(form.mirror(log_odds), location, scale)
}

pub fn dcauchy(x: &Value, location: &Value, scale: &Value, form: Form) -> Value {
    let z = (x - location) / scale;
    let inverse = PI * scale * (1.0 + &z * &z);
    (if form.log { -inverse.log() } else { 1.0 / inverse }).given(scale.gt(0.0))
}

pub fn pcauchy(q: &Value, location: &Value, scale: &Value, form: Form) -> Value {
    let beyond = |z: Value| Value::Known(1.0).with(Op::Atan2, z) / PI;
    let z = form.flipped().mirror((q - location) / scale);
    let value = if form.log {
        let small = beyond(z.abs());
        z.lt(0.0).choose((-&small).log1p(), small.log())
    } else {
        beyond(z)
    };
    value.given(scale.gt(0.0))
}

pub fn qcauchy(p: &Value, location: &Value, scale: &Value, form: Form) -> Value {
    let (own, other) = form.both_tails(p);
    let [small, _] = own.sorted(&other);
    let size = small.map(Op::Cospi) / small.map(Op::Sinpi);
    let is_left = if form.lower { own.lt(other) } else { own.ge(other) };
    let value = scale
        .is(0.0)
        .branch(|| location.clone(), || location + scale * is_left.choose(-&size, &size));
    value.given(small.ge(0.0) & scale.ge(0.0) & scale.lt(INF))
}

pub fn dunif(x: &Value, min: &Value, max: &Value, form: Form) -> Value {
    let height = if form.log { -(max - min).log() } else { 1.0 / (max - min) };
    (x.ge(min) & x.le(max)).choose(height, form.of(0.0)).given(min.lt(max))
}

pub fn punif(q: &Value, min: &Value, max: &Value, form: Form) -> Value {
    let width = max - min;
    let share = if form.lower { q - min } else { max - q } / &width;
    // An interval with no width gives 0 / 0 at its one point.
    let share = share.or(f64::from(form.lower)).with(Op::Max, 0.0).with(Op::Min, 1.0);
    form.of(share).given(width.ge(0.0) & width.lt(INF))
}

pub fn qunif(p: &Value, min: &Value, max: &Value, form: Form) -> Value {
    let (own, other) = form.both_tails(p);
    let width = max - min;
    let is_valid = own.ge(0.0) & other.ge(0.0) & width.ge(0.0) & width.lt(INF);
    (min + if form.lower { own } else { other } * width).given(is_valid)
}

/// A distribution function from the cumulative hazard, which is minus the log of the upper tail.
fn of_hazard(hazard: Value, form: Form) -> Value {
    match (form.lower, form.log) {
        (true, true) => (-hazard).log1m_exp(),
        (true, false) => -(-hazard).expm1(),
        (false, _) => form.of_log(-hazard),
    }
}

/// The inverse of [`of_hazard`]. It is negative or NaN if `p` is not a probability.
fn hazard(p: &Value, form: Form) -> Value {
    0.0 - match (form.lower, form.log) {
        (true, true) => p.log1m_exp(),
        (true, false) => (-p).log1p(),
        (false, true) => p.clone(),
        (false, false) => p.log(),
    }
}

pub fn dexp(x: &Value, scale: &Value, form: Form) -> Value {
    let exponent = -x / scale;
    let value = if form.log { exponent - scale.log() } else { exponent.exp() / scale };
    value.except(x.lt(0.0), form.of(0.0)).given(scale.gt(0.0))
}

pub fn pexp(q: &Value, scale: &Value, form: Form) -> Value {
    of_hazard(q.gt(0.0).choose(q / scale, 0.0), form).given(scale.ge(0.0))
}

pub fn qexp(p: &Value, scale: &Value, form: Form) -> Value {
    let hazard = hazard(p, form);
    (scale * &hazard).except(hazard.is(0.0), 0.0).given(hazard.ge(0.0) & scale.ge(0.0))
}

pub fn dweibull(x: &Value, shape: &Value, scale: &Value, form: Form) -> Value {
    let log_z = (x / scale).log();
    let power = match shape.carries_gradient() {
        true => ((shape - 1.0) * &log_z).or(0.0),
        false => shape.is(1.0).branch(|| 0.0.into(), || (shape - 1.0) * &log_z),
    };
    let log = (shape / scale).log() + power - (shape * log_z).exp();
    // NaN comes from an infinite argument, where the density has vanished.
    form.of_log(log.or(-INF).except(x.lt(0.0), -INF)).given(shape.gt(0.0) & scale.gt(0.0))
}

pub fn pweibull(q: &Value, shape: &Value, scale: &Value, form: Form) -> Value {
    let hazard = q.gt(0.0).choose(power(&(q / scale), shape), 0.0);
    of_hazard(hazard, form).given(shape.gt(0.0) & scale.gt(0.0))
}

pub fn qweibull(p: &Value, shape: &Value, scale: &Value, form: Form) -> Value {
    let hazard = hazard(p, form);
    let value =
        (scale * power(&hazard, &(1.0 / shape))).except(hazard.is(0.0) | hazard.is(INF), &hazard);
    value.given(hazard.ge(0.0) & shape.gt(0.0) & scale.gt(0.0))
}

/// `x ^ y` as `exp(y * log(x))`. Unlike [`Op::Pow`] this vectorises, but its error grows with the
/// log of the result.
fn power(x: &Value, y: &Value) -> Value {
    let log = x.log();
    y.is(INF).branch(|| (y * &log).or(0.0), || y * &log).exp()
}
