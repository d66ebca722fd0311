//! The Poisson, binomial and negative binomial distributions.
//!
//! A point that is not a count becomes -1. The saddle-point formulas give NaN there, and for
//! infinite arguments, which is where the density is 0.

use mxnd_tensor::Op;

use super::saddle::{beta_tail, gamma_tail, log_binomial, log_poisson};
use super::value::Test;
use super::{Form, INF, Value};

/// The greatest count up to `q`. As in R, a `q` within 1e-7 below a count is rounded up to it.
fn floor(q: &Value) -> Value {
    (q + 1e-7).map(Op::Floor)
}

pub fn dpois(x: &Value, mean: &Value, form: Form) -> Value {
    let is_valid = mean.ge(0.0);
    form.of_log(log_poisson(&x.whole(Op::Count, &is_valid), mean).or(-INF)).given(is_valid)
}

pub fn ppois(q: &Value, mean: &Value, form: Form) -> Value {
    let value = gamma_tail(&(floor(q) + 1.0), mean, form.flipped());
    value.except(q.lt(0.0), form.of_lower(0.0)).given(mean.ge(0.0))
}

/// The number of trials, and whether the parameters are those of a binomial distribution.
fn trials(size: &Value, prob: &Value) -> (Value, Test) {
    let n = size.whole(Op::Count, &Test::Known(false));
    let is_valid = n.ge(0.0) & prob.ge(0.0) & prob.le(1.0);
    (n, is_valid)
}

pub fn dbinom(x: &Value, size: &Value, prob: &Value, form: Form) -> Value {
    let (n, is_valid) = trials(size, prob);
    let k = x.whole(Op::Count, &is_valid);
    if n.known() == Some(1.0) {
        let failure = if form.log { (-prob).log1p() } else { 1.0 - prob };
        let other = k.is(0.0).choose(failure, form.of(0.0));
        return k.is(1.0).choose(form.of(prob), other).given(is_valid);
    }
    let finite = || log_binomial(&n, [&k, &(&n - &k)], [prob, &(1.0 - prob)]).or(-INF);
    let endless = || (k.is(0.0) & prob.is(0.0)).choose(0.0, -INF);
    form.of_log(n.is(INF).branch(endless, finite)).given(is_valid)
}

pub fn pbinom(q: &Value, size: &Value, prob: &Value, form: Form) -> Value {
    let ((n, is_valid), k) = (trials(size, prob), floor(q));
    beta_tail(&(&n + 1.0), [&(&k + 1.0), &(&n - &k)], [prob, &(1.0 - prob)], form.flipped())
        .except(k.ge(&n), form.of_lower(1.0))
        .except(q.lt(0.0), form.of_lower(0.0))
        .given(is_valid & n.lt(INF))
}

/// The negative binomial distribution: the failures before `size` successes.
pub struct Waiting {
    size: Value,
    success: Value,
    failure: Value,
    has_density: Test,
    /// The parameter that must be finite for R's distribution function, though not for its density.
    limited: Value,
}

impl Waiting {
    /// An infinite size is replaced by one that no count or mean comes near.
    fn finite(size: &Value) -> Value {
        size.is(INF).choose(1e100, size)
    }

    pub fn by_prob(size: &Value, prob: &Value) -> Waiting {
        Waiting {
            size: Waiting::finite(size),
            success: prob.clone(),
            failure: 1.0 - prob,
            has_density: size.ge(0.0) & prob.gt(0.0) & prob.le(1.0),
            limited: size.clone(),
        }
    }

    pub fn by_mean(size: &Value, mean: &Value) -> Waiting {
        let size = Waiting::finite(size);
        let total = &size + mean;
        Waiting {
            success: (&size / &total).or(0.0),
            failure: (mean / total).or(1.0),
            has_density: size.ge(0.0) & mean.ge(0.0),
            limited: mean.clone(),
            size,
        }
    }

    pub fn density(self, x: &Value, form: Form) -> Value {
        let (k, size) = (x.whole(Op::Count, &self.has_density), &self.size);
        let log = log_binomial(&(size + &k), [size, &k], [&self.success, &self.failure]);
        // The last trial must be a success. With no trials at all, that is 0 / 0.
        let log = log - (k / size).or(0.0).log1p();
        form.of_log(log.or(-INF)).given(self.has_density)
    }

    pub fn tail(self, q: &Value, form: Form) -> Value {
        let (b, size) = (floor(q) + 1.0, &self.size);
        beta_tail(&(size + &b), [size, &b], [&self.success, &self.failure], form)
            .except(size.is(0.0) | q.is(INF), form.of_lower(1.0))
            .except(q.lt(0.0), form.of_lower(0.0))
            .given(self.has_density & self.limited.lt(INF))
    }
}
