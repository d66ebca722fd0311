//! Probability densities, computed as logs in float64.

use std::f64::consts::TAU;

use mxnd_tensor::Op::*;
use mxnd_tensor::{DType, Result, show_dims};

use super::Call;
use super::call::wrong_dims;
use crate::Term;
use crate::reduce::Reduction;

fn log(x: &Term) -> Term {
    x.map(Log)
}

fn lgamma(x: &Term) -> Term {
    x.map(Lgamma)
}

/// `count * log(x)`, which is 0 for a count of 0 whatever `x` is.
fn log_power(x: &Term, count: &Term) -> Term {
    count.is(Eq, 0.0).choose(0.0, count * log(x))
}

fn finish(call: &Call, logs: Term, dtype: DType) -> Result<Term> {
    Ok(if call.flag("is_log")? { logs } else { logs.map(Exp) }.cast(dtype))
}

/// Evaluates a density. `names` has the sample and then the parameters, and `formula` takes those
/// arrays and returns the log density.
fn density<const N: usize>(
    call: &Call,
    names: [&'static str; N],
    formula: impl FnOnce([Term; N]) -> Term,
) -> Result<Term> {
    let (sample, own) = (call.dims("sample")?, call.dims(names[1])?);
    names[2..].iter().try_for_each(|name| call.expect_dims(name, own))?;
    let dims = match own {
        _ if own == sample || own == [1] => own.into(),
        _ if own == &sample[1..] => [&[1], own].concat(),
        _ => {
            return Err(wrong_dims(
                names[1],
                own,
                &format!("must match {}, or all but its first", show_dims(sample)),
            ));
        }
    };
    let (mut terms, dtype) = call.typed(names, true)?;
    terms[1..].iter_mut().for_each(|parameter| *parameter = parameter.reshaped(&dims));
    call.label(0..sample.len());
    finish(call, formula(terms.map(|term| term.cast(DType::F64))), dtype)
}

fn negative_binomial(x: &Term, k: &Term, p: &Term) -> Term {
    lgamma(&(x + k)) - lgamma(&(x + 1.0)) - lgamma(k) + k * log(p) + log_power(&(1.0 - p), x)
}

fn dirichlet(call: &Call) -> Result<Term> {
    let (sample, own) = (call.dims("sample")?, call.dims("alpha")?);
    let dims = if own == sample { own.into() } else { [&own[..1], &[1], &own[1..]].concat() };
    if dims.len() != sample.len()
        || (0..dims.len()).any(|axis| axis != 1 && dims[axis] != sample[axis])
    {
        return Err(wrong_dims(
            "alpha",
            own,
            &format!("must match {}, or all but its second", show_dims(sample)),
        ));
    }
    let ([x, alpha], dtype) = call.typed(["sample", "alpha"], true)?;
    let (x, alpha) = (x.cast(DType::F64), alpha.reshaped(&dims).cast(DType::F64));
    let sum = |values: &Term| values.reduce(Reduction::Sum, &[0], false);
    let logs = sum(&log_power(&x, &(&alpha - 1.0))) + lgamma(&sum(&alpha)) - sum(&lgamma(&alpha));
    Ok(finish(call, logs, dtype)?.reshaped(&sample[1..]))
}

operators! {
    name: "densities",
    title: "Probability densities",
    about: "Parameters hold one value for each distribution, and `sample` has a further first dimension \
        of points for each, or else the same dims. As in MXNet, a point outside a distribution's \
        support is put through the same formula, and does not give 0.",
    parameters: "sample The points.
        is_log Whether to give the log of the density.
        low,high,mu,sigma,alpha,beta,lam,k,p Arrays of parameters, as listed below.",
    returns: "An [MXNDArray] with the dims of `sample`, but for the first in `dirichlet`.",
    setup: "x <- mx.nd.array(c(1, 2, 3))",
    {
        /// Uniform from `low` to `high`.
        "random.pdf.uniform" ("&sample, &low, is_log = FALSE, &high") "x, 0, high = 4" => |c| {
            density(c, ["sample", "low", "high"], |[x, low, high]| x.test(IsNa).choose(0.0, 0.0) - log(&(high - low)))
        };
        /// R's `dnorm(sample, mu, sigma)`.
        "random.pdf.normal" ("&sample, &mu, is_log = FALSE, &sigma") "x, 2, sigma = 1" => |c| {
            density(c, ["sample", "mu", "sigma"], |[x, mu, sigma]| ((x - mu) / &sigma).square() * -0.5 - log(&(sigma * TAU.sqrt())))
        };
        /// R's `dgamma(sample, alpha, rate = beta)`. The samplers take `beta` as a scale instead.
        "random.pdf.gamma" ("&sample, &alpha, is_log = FALSE, &beta") "x, 2, beta = 1" => |c| {
            density(c, ["sample", "alpha", "beta"], |[x, a, b]| &a * log(&b) - lgamma(&a) + log_power(&x, &(&a - 1.0)) - b * x)
        };
        /// R's `dexp(sample, lam)`.
        "random.pdf.exponential" ("&sample, &lam, is_log = FALSE") "x, 2" => |c| {
            density(c, ["sample", "lam"], |[x, rate]| log(&rate) - rate * x)
        };
        /// R's `dpois(sample, lam)`.
        "random.pdf.poisson" ("&sample, &lam, is_log = FALSE") "x, 2" => |c| {
            density(c, ["sample", "lam"], |[x, mean]| log_power(&mean, &x) - lgamma(&(x + 1.0)) - mean)
        };
        /// R's `dnbinom(sample, k, p)`.
        "random.pdf.negative.binomial" ("&sample, &k, is_log = FALSE, &p") "x, 2, p = 0.5" => |c| {
            density(c, ["sample", "k", "p"], |[x, k, p]| negative_binomial(&x, &k, &p))
        };
        /// R's `dnbinom(sample, 1 / alpha, mu = mu)`.
        "random.pdf.generalized.negative.binomial" ("&sample, &mu, is_log = FALSE, &alpha") "x, 2, alpha = 0.5" => |c| {
            density(c, ["sample", "mu", "alpha"], |[x, mu, alpha]| negative_binomial(&x, &(1.0 / &alpha), &(1.0 / (mu * alpha + 1.0))))
        };
        /// Dirichlet, with the parts of a point and of `alpha` along the first dimension.
        "random.pdf.dirichlet" ("&sample, &alpha, is_log = FALSE") "x / 6, c(1, 2, 3)" => dirichlet;
    }
}
