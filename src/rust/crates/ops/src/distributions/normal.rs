//! The normal and log-normal distributions.

use mxnd_tensor::Op;

use super::{Form, INF, Value};

pub const LOG_SQRT_2_PI: f64 = 0.918_938_533_204_672_8;

pub fn dnorm(x: &Value, mean: &Value, sd: &Value, form: Form) -> Value {
    let gap = x - mean;
    let spread = || {
        let z = &gap / sd;
        match form.log {
            true => -0.5 * &z * &z - (sd.log() + LOG_SQRT_2_PI),
            false => (z.map(Op::NormalDensity) / sd).given(sd.gt(0.0)),
        }
    };
    let point = || gap.is(0.0).choose(INF, form.of(0.0));
    sd.is(0.0).branch(point, spread).except(sd.is(INF), form.of(0.0))
}

pub fn pnorm(q: &Value, mean: &Value, sd: &Value, form: Form) -> Value {
    let gap = q - mean;
    let z = &gap / sd;
    // With `sd = 0`, the mean itself is in the lower tail. An infinite gap outweighs any `sd`.
    let z = (sd.gt(0.0) & sd.lt(INF))
        .branch(|| z.clone(), || z.or(gap.lt(0.0).choose(-INF, INF)).given(sd.ge(0.0)));
    form.mirror(z).map(if form.log { Op::NormalLogCdf } else { Op::NormalCdf })
}

/// Shifts and scales the quantile `z` of a standard distribution. As in R, an infinite `z` is
/// returned unchanged, whatever the parameters.
pub fn placed(z: Value, location: &Value, scale: &Value) -> Value {
    let value = location + scale * &z;
    if location.known().is_some_and(f64::is_finite) && scale.known().is_some_and(|s| s > 0.0) {
        return value;
    }
    value.given(scale.ge(0.0)).except(z.abs().is(INF), z)
}

pub fn qnorm(p: &Value, mean: &Value, sd: &Value, form: Form) -> Value {
    let (own, other) = form.both_tails(p);
    let log_tail = match form.log {
        true => p.with(Op::Min, other.log()),
        false => own.with(Op::Min, other).log(),
    };
    let offset = if form.lower { own - 0.5 } else { 0.5 - own };
    placed(offset.with(Op::NormalQuantile, log_tail), mean, sd)
}

pub fn dlnorm(x: &Value, mean: &Value, sd: &Value, form: Form) -> Value {
    let log_x = x.log();
    let normal = dnorm(&log_x, mean, sd, form);
    let value = if form.log { normal - log_x } else { normal / x };
    value.except(x.le(0.0) & sd.ge(0.0), form.of(0.0))
}

pub fn plnorm(q: &Value, mean: &Value, sd: &Value, form: Form) -> Value {
    pnorm(&q.log(), mean, sd, form).except(q.le(0.0) & sd.ge(0.0), form.of_lower(0.0))
}
