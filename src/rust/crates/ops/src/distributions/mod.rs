//! R's densities, distribution functions and quantiles, and the special functions that share their
//! rules for arguments.
//!
//! Each is a formula in float64. It gives NaN for parameters outside its domain. It may give
//! anything where an argument is NA or NaN, since [`apply`] makes the result missing there.

mod counts;
mod elementary;
mod normal;
mod saddle;
mod shapes;
mod value;

use mxnd_runtime::Array;
use mxnd_tensor::{DType, Error, Kind, Op, Result};

use crate::recycle::recycled;
use crate::{Operand, promote};
use value::Value;

const INF: f64 = f64::INFINITY;

/// How a probability is written: R's `lower.tail`, and its `log` or `log.p`.
#[derive(Clone, Copy)]
pub struct Form {
    pub lower: bool,
    pub log: bool,
}

impl Form {
    fn flipped(self) -> Form {
        Form { lower: !self.lower, ..self }
    }

    /// Returns a density or tail probability `value`, or its log if this form asks for that.
    fn of(self, value: impl Into<Value>) -> Value {
        if self.log { value.into().log() } else { value.into() }
    }

    /// Like [`Form::of`], but given the log of the value.
    fn of_log(self, log: Value) -> Value {
        if self.log { log } else { log.exp() }
    }

    /// The probability in this form, given a `lower` tail for which `1 - lower` is exact.
    fn of_lower(self, lower: impl Into<Value>) -> Value {
        self.of(if self.lower { lower.into() } else { 1.0 - lower.into() })
    }

    /// `x` for the lower tail, and `-x` for the upper.
    fn mirror(self, x: Value) -> Value {
        if self.lower { x } else { -x }
    }

    /// The probability that `p` stands for, and its complement.
    fn both_tails(self, p: &Value) -> (Value, Value) {
        if self.log { (p.exp(), -p.expm1()) } else { (p.clone(), 1.0 - p) }
    }
}

/// The formula that R calls `name`. A suffix names the parameter that replaces the usual one.
fn formula(name: &str, args: &[Value], form: Form) -> Option<Value> {
    Some(match (name, args) {
        ("dnorm", [x, mean, sd]) => normal::dnorm(x, mean, sd, form),
        ("pnorm", [q, mean, sd]) => normal::pnorm(q, mean, sd, form),
        ("qnorm", [p, mean, sd]) => normal::qnorm(p, mean, sd, form),
        ("dlnorm", [x, mean, sd]) => normal::dlnorm(x, mean, sd, form),
        ("plnorm", [q, mean, sd]) => normal::plnorm(q, mean, sd, form),
        ("qlnorm", [p, mean, sd]) => normal::qnorm(p, mean, sd, form).exp(),
        ("dlogis", [x, location, scale]) => elementary::dlogis(x, location, scale, form),
        ("plogis", [q, location, scale]) => elementary::plogis(q, location, scale, form),
        ("qlogis", [p, location, scale]) => elementary::qlogis(p, location, scale, form),
        ("dcauchy", [x, location, scale]) => elementary::dcauchy(x, location, scale, form),
        ("pcauchy", [q, location, scale]) => elementary::pcauchy(q, location, scale, form),
        ("qcauchy", [p, location, scale]) => elementary::qcauchy(p, location, scale, form),
        ("dunif", [x, min, max]) => elementary::dunif(x, min, max, form),
        ("punif", [q, min, max]) => elementary::punif(q, min, max, form),
        ("qunif", [p, min, max]) => elementary::qunif(p, min, max, form),
        ("dexp", [x, rate]) => elementary::dexp(x, &(1.0 / rate), form),
        ("pexp", [q, rate]) => elementary::pexp(q, &(1.0 / rate), form),
        ("qexp", [p, rate]) => elementary::qexp(p, &(1.0 / rate), form),
        ("dweibull", [x, shape, scale]) => elementary::dweibull(x, shape, scale, form),
        ("pweibull", [q, shape, scale]) => elementary::pweibull(q, shape, scale, form),
        ("qweibull", [p, shape, scale]) => elementary::qweibull(p, shape, scale, form),
        ("dgamma", [x, shape, rate]) => shapes::dgamma(x, shape, &(1.0 / rate), form),
        ("pgamma", [q, shape, rate]) => shapes::pgamma(q, shape, &(1.0 / rate), form),
        ("dgamma_scale", [x, shape, scale]) => shapes::dgamma(x, shape, scale, form),
        ("pgamma_scale", [q, shape, scale]) => shapes::pgamma(q, shape, scale, form),
        ("dchisq", [x, df]) => shapes::dgamma(x, &(df * 0.5), &2.0.into(), form),
        ("pchisq", [q, df]) => shapes::pgamma(q, &(df * 0.5), &2.0.into(), form),
        ("dbeta", [x, a, b]) => shapes::dbeta(x, a, b, form),
        ("pbeta", [q, a, b]) => shapes::pbeta(q, a, b, form),
        ("dt", [x, df]) => shapes::dt(x, df, form),
        ("pt", [q, df]) => shapes::pt(q, df, form),
        ("dpois", [x, mean]) => counts::dpois(x, mean, form),
        ("ppois", [q, mean]) => counts::ppois(q, mean, form),
        ("dbinom", [x, size, prob]) => counts::dbinom(x, size, prob, form),
        ("pbinom", [q, size, prob]) => counts::pbinom(q, size, prob, form),
        ("dnbinom", [x, size, prob]) => counts::Waiting::by_prob(size, prob).density(x, form),
        ("pnbinom", [q, size, prob]) => counts::Waiting::by_prob(size, prob).tail(q, form),
        ("dnbinom_mu", [x, size, mu]) => counts::Waiting::by_mean(size, mu).density(x, form),
        ("pnbinom_mu", [q, size, mu]) => counts::Waiting::by_mean(size, mu).tail(q, form),
        ("lchoose", [n, k]) => saddle::lchoose(n, k),
        ("lbeta", [a, b]) => saddle::lbeta(a, b),
        ("atan2", [y, x]) => y.with(Op::Atan2, x),
        _ => return None,
    })
}

/// Whether the formula gives NaN only for a NaN argument, and propagates that by itself. Work that
/// cannot warn is cheaper to record, and can be merged or computed in part.
fn needs_no_check(name: &str, args: &[Value]) -> bool {
    match (name, args) {
        ("atan2", _) => true,
        (
            "dnorm" | "pnorm" | "dlogis" | "plogis" | "dcauchy",
            [_, Value::Known(location), Value::Known(scale)],
        ) => location.is_finite() && scale.is_finite() && *scale > 0.0,
        _ => false,
    }
}

/// Makes `value` missing wherever one of `args` is, and gives R's warning if it is NaN anywhere
/// else.
fn checked(value: Value, args: &[Value]) -> Result<Array> {
    let mut suspects = args.iter().filter(|arg| arg.known().is_none_or(f64::is_nan));
    let first = suspects.next().unwrap_or(&args[0]);
    // The greater of two values is missing if either is.
    let others = suspects.cloned().reduce(|a, b| a.with(Op::Max, b));
    let others = others.as_ref().unwrap_or(first).array()?;
    Array::apply(Op::CheckDomain, DType::F64, &[&value.array()?, &first.array()?, &others])
}

/// R's function `name`, with each operand recycled to `dims`. None may be empty.
pub fn apply(name: &str, operands: &[Operand], dims: &[usize], form: Form) -> Result<Array> {
    let fitted = |operand: &Operand| match operand.number {
        Some(number) => Value::Known(number),
        None => {
            Value::Recorded(recycled(&operand.array, dims).and_then(|x| x.cast(DType::F64)).into())
        }
    };
    let args: Vec<_> = operands.iter().map(fitted).collect();
    let value = formula(name, &args, form).ok_or_else(|| {
        Error::new(Kind::Argument, format!("There is no distribution function `{name}`."))
    })?;
    let value = if needs_no_check(name, &args) { value.array()? } else { checked(value, &args)? };
    let arrays = operands.iter().filter(|operand| !operand.plain);
    match arrays.map(Operand::dtype).reduce(promote) {
        Some(DType::F32) => Array::apply(Op::Narrow, DType::F32, &[&value])?,
        _ => value,
    }
    .stretched(dims)
}
