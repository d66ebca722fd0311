//! The gamma, beta and t distributions, whose tails are incomplete gamma and beta functions.

use mxnd_tensor::Op;

use super::normal::{LOG_SQRT_2_PI, dnorm, pnorm};
use super::saddle::{beta_tail, gamma_tail, log_binomial, log_poisson, rest};
use super::value::Test;
use super::{Form, INF, Value};

/// The count at which a Poisson or binomial density has the factor `x^(shape - 1)`, and whether the
/// shape is "small". The count is usually `shape - 1`. Below 1 that would be negative, so a small
/// shape is itself the count, and the caller divides the density by `x`. A count of 0 has no
/// derivative, so under a gradient a shape below 1.5 is small too, where `x` is `inside` its range.
fn count(shape: &Value, inside: impl FnOnce() -> Test) -> (Value, Test) {
    let is_small =
        if shape.carries_gradient() { shape.lt(inside().choose(1.5, 1.0)) } else { shape.lt(1.0) };
    (is_small.choose(shape, shape - 1.0), is_small)
}

pub fn dgamma(x: &Value, shape: &Value, scale: &Value, form: Form) -> Value {
    let (count, is_small) = count(shape, || x.gt(0.0));
    let log = log_poisson(&count, &(x / scale));
    let small = || (&log + shape.log() - x.log()).except(x.is(0.0), INF);
    let log = is_small.branch(small, || &log - scale.log());
    form.of_log(log.or(-INF).except(x.lt(0.0), -INF)).given(shape.ge(0.0) & scale.gt(0.0))
}

pub fn pgamma(q: &Value, shape: &Value, scale: &Value, form: Form) -> Value {
    let x = q / scale;
    gamma_tail(shape, &x, form)
        .except(x.le(0.0), form.of_lower(0.0))
        .except(x.is(INF), form.of_lower(1.0))
        .given(shape.ge(0.0) & scale.gt(0.0))
}

/// Whether a beta distribution has a density, rather than being the limit of those that have.
fn is_proper(a: &Value, b: &Value) -> Test {
    a.with(Op::Min, b).gt(0.0) & (a + b).lt(INF)
}

/// The point at which a beta distribution that is not proper has its mass. This does not apply if
/// both shapes are 0, when half is at each end.
fn atom(a: &Value, b: &Value) -> Value {
    (1.0 / (1.0 + b / a)).or(0.5)
}

pub fn dbeta(x: &Value, a: &Value, b: &Value, form: Form) -> Value {
    let y = 1.0 - x;
    let proper = || {
        let [(j, is_a_small), (k, is_b_small)] =
            [a, b].map(|shape| count(shape, || x.gt(0.0) & y.gt(0.0)));
        let n = &j + &k;
        let zero = || Value::Known(0.0);
        let left = is_a_small.branch(|| a.log() - x.log(), zero);
        let right = is_b_small.branch(|| b.log() - y.log(), zero);
        let whole = (is_a_small.clone() | is_b_small.clone())
            .branch(|| (is_a_small & is_b_small).branch(|| -n.log(), zero), || n.log1p());
        // At an end where the density has a pole, this is `Inf - Inf`.
        (log_binomial(&n, [&j, &k], [x, &y]) + (left + right + whole)).or(INF)
    };
    let limit = || {
        let place = (a + b).is(0.0).branch(|| x.map(Op::Round), || atom(a, b));
        x.is(place).choose(INF, -INF)
    };
    let log = is_proper(a, b).branch(proper, limit).except(x.lt(0.0) | y.lt(0.0), -INF);
    form.of_log(log).given(a.ge(0.0) & b.ge(0.0))
}

pub fn pbeta(q: &Value, a: &Value, b: &Value, form: Form) -> Value {
    let n = a + b;
    let limit = || form.of_lower(n.is(0.0).choose(0.5, q.ge(atom(a, b)).choose(1.0, 0.0)));
    is_proper(a, b)
        .branch(|| beta_tail(&n, [a, b], [q, &(1.0 - q)], form), limit)
        .except(q.lt(0.0), form.of_lower(0.0))
        .except(q.ge(1.0), form.of_lower(1.0))
        .given(a.ge(0.0) & b.ge(0.0))
}

/// With at least this many degrees of freedom, a t distribution is treated as normal.
const NORMAL_DF: f64 = 1e280;

/// The log of a t density. `spread` is `x^2 / df`.
fn log_t(x: &Value, df: &Value, spread: &Value) -> Value {
    let half = df * 0.5;
    let power = &half + 0.5;
    let constant = rest(&power) - rest(&half) + (half - 0.5) * (1.0 / df).log1p();
    // Where the square has overflowed, twice the log of its root will do.
    let overflows = spread.is(INF);
    let log = overflows.choose(x.abs() / df.map(Op::Sqrt), spread).log1p();
    constant - (0.5 + LOG_SQRT_2_PI) - overflows.choose(2.0 * &power, power) * log
}

pub fn dt(x: &Value, df: &Value, form: Form) -> Value {
    let normal = || dnorm(x, &0.0.into(), &1.0.into(), form);
    let student = || form.of_log(log_t(x, df, &(x * x / df)));
    df.ge(NORMAL_DF).branch(normal, student).given(df.gt(0.0))
}

pub fn pt(q: &Value, df: &Value, form: Form) -> Value {
    let student = || {
        // The two tails together are the lower tail of a beta distribution. `BetaRatio` divides by
        // a binomial density, half of which is a multiple of the t density.
        let spread = q * q / df;
        let ratio = Value::apply(Op::BetaRatio, &[&(1.0 / &spread), &(df * 0.5), &0.5.into()]);
        let log = (log_t(q, df, &spread) + q.abs().log() + (1.0 / df).log1p()).or(-INF);
        let (is_tail, part) = (ratio.gt(0.0), log.exp() * &ratio);
        let small = is_tail.choose(&part, 0.5 + &part);
        let is_wanted = if form.lower { q.lt(0.0) } else { q.gt(0.0) };
        if !form.log {
            return is_wanted.choose(&small, 1.0 - &small);
        }
        let log_small = is_tail.choose(ratio, &small).log() + is_tail.choose(log, 0.0);
        is_wanted.choose(log_small, (-small).log1p())
    };
    // The formula takes the log of `q`, so at 0 its gradient comes from the tangent there.
    let tangent = || form.of(0.5 + form.mirror(q * log_t(&0.0.into(), df, &0.0.into()).exp()));
    let student =
        || if q.carries_gradient() { q.is(0.0).branch(tangent, student) } else { student() };
    let normal = || pnorm(q, &0.0.into(), &1.0.into(), form);
    df.ge(NORMAL_DF).branch(normal, student).given(df.gt(0.0))
}
