//! Loader's saddle-point densities (2000), and the tails and logs of binomial coefficients that are
//! built on them. Their counts need not be whole, and a negative one gives NaN.

use std::f64::consts::{LN_2, PI};

use mxnd_tensor::Op;

use super::value::Test;
use super::{Form, INF, Value};

/// `lgamma(x + 1) - x log(x) + x`.
pub fn rest(x: &Value) -> Value {
    x.map(Op::StirlingRest)
}

fn deviance(x: &Value, mean: &Value, gap: &Value) -> Value {
    Value::apply(Op::Deviance, &[x, mean, gap])
}

pub fn log_poisson(x: &Value, mean: &Value) -> Value {
    -rest(x) - deviance(x, mean, &(x - mean))
}

/// The log of the chance of `a` successes and `b` failures in `n` trials. The chances `p` and `q`
/// of each are both given, since a small one cannot be found from the other.
pub fn log_binomial(n: &Value, [a, b]: [&Value; 2], [p, q]: [&Value; 2]) -> Value {
    let gap = a * q - b * p;
    rest(n) - rest(a) - rest(b) - deviance(a, &(n * p), &gap) - deviance(b, &(n * q), &-&gap)
}

/// A distribution function, from the log of a density and the `ratio` of one tail to that density.
/// A positive ratio is for the lower tail, and a negative one for the upper.
fn tail(log_density: Value, ratio: Value, form: Form) -> Value {
    let is_wanted = if form.lower { ratio.gt(0.0) } else { ratio.le(0.0) };
    let size = ratio.abs();
    let small = log_density.exp() * &size;
    match form.log {
        true => is_wanted.choose(log_density + size.log(), (-small).log1p()),
        false => is_wanted.choose(&small, 1.0 - &small),
    }
}

/// The regularised incomplete gamma function.
pub fn gamma_tail(shape: &Value, x: &Value, form: Form) -> Value {
    if shape.known() == Some(0.5) {
        return half_gamma_tail(x, form);
    }
    tail(log_poisson(shape, x), shape.with(Op::GammaRatio, x), form)
}

/// [`gamma_tail`] for a shape of 1/2, as in a chi-squared test with one degree of freedom. The
/// variable is then a scaled square of a normal, whose tails need no iteration.
fn half_gamma_tail(x: &Value, form: Form) -> Value {
    let z = || -(2.0 * x).map(Op::Sqrt);
    let (lower, upper) = (|| x.map(Op::Sqrt).map(Op::Erf), || 2.0 * z().map(Op::NormalCdf));
    match (form.lower, form.log) {
        (true, false) => lower(),
        (false, false) => upper(),
        (true, true) => x.lt(0.25).choose(lower().log(), (-upper()).log1p()),
        (false, true) => x.lt(0.25).choose((-lower()).log1p(), z().map(Op::NormalLogCdf) + LN_2),
    }
}

/// The regularised incomplete beta function at `p`, for positive, finite shapes whose sum is `n`.
pub fn beta_tail(n: &Value, [a, b]: [&Value; 2], [p, q]: [&Value; 2], form: Form) -> Value {
    tail(log_binomial(n, [a, b], [p, q]), Value::apply(Op::BetaRatio, &[&(p / q), a, b]), form)
}

/// The log of `n! / (least! most!)` and that of `n / most`, where `n` is the sum of the two.
fn log_arrangements(least: &Value, most: &Value) -> (Value, Value) {
    let (n, ratio) = (least + most, least / most);
    let growth = ratio.log1p();
    // A ratio that has underflowed belongs to a `least` that is too small to matter.
    let entropy = &n * &growth - least * ratio.with(Op::Max, f64::from_bits(1)).log();
    (rest(&n) - rest(most) - rest(least) + entropy, growth)
}

pub fn lbeta(a: &Value, b: &Value) -> Value {
    let [least, most] = a.sorted(b);
    let (arrangements, growth) = log_arrangements(&least, &most);
    let value = (growth - least.log() - arrangements).or(-INF);
    value.except(least.is(0.0), INF).given(least.ge(0.0))
}

/// The log of the absolute value of a binomial coefficient, for any real `n`.
pub fn lchoose(n: &Value, k: &Value) -> Value {
    let k = k.whole(Op::RoundedCount, &n.le(INF));
    if n.carries_gradient() {
        // `any_lchoose` rounds an `n` that is nearly whole, which would lose its gradient.
        let [top, left, right] = [n, &k, &(n - &k)].map(|own| (own + 1.0).map(Op::Lgamma));
        return (n.gt(&k - 1.0) & k.ge(0.0)).choose(top - left - right, any_lchoose(n, k));
    }
    any_lchoose(n, k)
}

fn any_lchoose(n: &Value, k: Value) -> Value {
    let count = n.whole(Op::Count, &Test::Known(false));
    let is_count = count.ge(0.0);
    let n = is_count.choose(count, n);
    // The reflection formula turns the cases `n < 0` and `n < k` into coefficients of positive
    // numbers.
    let (is_negative, is_short, gap) = (n.lt(0.0), n.lt(&k), (&n - &k).abs());
    let a = is_negative.branch(|| k.clone(), || n.with(Op::Min, &k));
    let b = is_negative.branch(|| -&n, || gap.clone());
    let (log, _) = log_arrangements(&a.with(Op::Min, &b), &a.with(Op::Max, &b));
    let reflected = || (n.map(Op::Sinpi).abs() / PI / &gap).log() - &log;
    let positive =
        || is_short.branch(|| is_count.branch(|| (-INF).into(), reflected), || log.clone());
    let value = is_negative.branch(|| &log - (&a / &b).log1p(), positive);
    k.le(1.0).branch(|| k.is(1.0).choose(n.abs().log(), k.is(0.0).choose(0.0, -INF)), || value)
}
