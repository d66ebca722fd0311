//! Activation functions, and softmax.

use std::f64::consts::FRAC_1_SQRT_2;

use mxnd_runtime::tape::is_training;
use mxnd_tensor::Op::*;
use mxnd_tensor::{DType, Dims, Error, Kind, Result, broadcast, show_dims};

use super::Call;
use super::call::wrong_dims;
use super::unary::{exact, real};
use crate::Term;
use crate::attention::softmax as normalised;

/// The constants of Klambauer and others (2017).
const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;

pub(super) fn relu(x: &Term) -> Term {
    x.with(Max, 0.0)
}

pub(super) fn sigmoid(x: &Term) -> Term {
    1.0 / (1.0 + (-x).map(Exp))
}

fn softsign(x: &Term) -> Term {
    x / (1.0 + x.map(Abs))
}

fn activation(call: &Call) -> Result<Term> {
    let kind = call.choice("act_type", &["relu", "sigmoid", "softrelu", "softsign", "tanh"])?;
    real(call, |x| match kind {
        "relu" => relu(x),
        "sigmoid" => sigmoid(x),
        "softrelu" => relu(x) + (-&x.map(Abs)).map(Exp).map(Log1p),
        "softsign" => softsign(x),
        _ => x.map(Tanh),
    })
}

/// `x` where it is positive or NaN, and otherwise `below`.
fn leaking(x: &Term, below: Term) -> Term {
    x.is(Le, 0.0).or(0.0).choose(below, x)
}

fn prelu(call: &Call) -> Result<Term> {
    let (dims, mut own) = (call.dims("data")?, Dims::from(call.dims("gamma")?));
    // A vector has a slope for each channel.
    if own.len() == 1 && dims.len() > 2 {
        own.insert_many(0, vec![1; dims.len() - 2]);
    }
    if broadcast(dims, &own).is_none_or(|both| both[..] != *dims) {
        let wanted = format!("must have a slope for each channel of {}", show_dims(dims));
        return Err(wrong_dims("gamma", call.dims("gamma")?, &wanted));
    }
    call.label(0..dims.len());
    let ([x, gamma], _) = call.typed(["data", "gamma"], true)?;
    Ok(leaking(&x, &x * gamma.reshaped(&own)))
}

fn leaky(call: &Call) -> Result<Term> {
    let kind = call.choice("act_type", &["elu", "gelu", "leaky", "prelu", "rrelu", "selu"])?;
    let slope = match kind {
        "prelu" => return prelu(call),
        _ if call.has("gamma") => {
            return Err(Error::about(
                Kind::Argument,
                "gamma",
                "is only for `act_type = \"prelu\"`.",
            ));
        }
        "rrelu" if is_training() => {
            let (low, high) = (call.number("lower_bound")?, call.number("upper_bound")?);
            let slopes = call.uniforms(call.dims("data")?, 0)? * (high - low) + low;
            let (_, dtype) = call.typed(["data"], true)?;
            return real(call, |x| leaking(x, x * slopes.as_float(dtype)));
        }
        "rrelu" => call.number("lower_bound")?.midpoint(call.number("upper_bound")?),
        _ => call.number("slope")?,
    };
    real(call, |x| match kind {
        "elu" => leaking(x, x.map(Expm1) * slope),
        "gelu" => x * 0.5 * (1.0 + (x * FRAC_1_SQRT_2).map(Erf)),
        "selu" => leaking(x, x.map(Expm1) * SELU_ALPHA) * SELU_SCALE,
        _ => leaking(x, x * slope),
    })
}

fn smooth_l1(call: &Call) -> Result<Term> {
    let square = call.number("scalar")?.powi(2);
    real(call, |x| {
        let size = x.map(Abs);
        size.is(Le, 1.0 / square).or(1.0).choose(x.square() * (0.5 * square), &size - 0.5 / square)
    })
}

/// A mask of the positions along `axis` that are within `length`, or None if all take part.
fn counted_positions(call: &Call, dims: &[usize], axis: usize) -> Result<Option<Term>> {
    match (call.flag("use_length")?, call.has("length")) {
        (false, false) => return Ok(None),
        (false, true) => {
            return Err(Error::about(Kind::Argument, "length", "needs `use_length = TRUE`."));
        }
        (true, false) => {
            return Err(Error::about(
                Kind::Argument,
                "use_length",
                "needs the `length` of `mx.nd.softmax()`.",
            ));
        }
        (true, true) => {}
    }
    let mut lines = Dims::from(dims);
    lines.remove(axis);
    call.expect_dims("length", &lines)?;
    lines.insert(axis, 1);
    let length = Term::from(call.array("length")?).cast(DType::F64).map(Trunc).reshaped(&lines);
    Ok(Some(Term::positions(axis, dims[axis], call.placement).is(Lt, length)))
}

fn softmax(call: &Call, sign: f64, log: bool) -> Result<Term> {
    let dims = call.dims("data")?;
    let (axis, dtype) = (call.axis("axis", dims)?, call.dtype("dtype", DType::is_float)?);
    let temperature =
        sign * if call.has("temperature") { call.number("temperature")? } else { 1.0 };
    let counted = counted_positions(call, dims, axis)?;
    let result = real(call, |x| {
        let x = if dtype == Some(DType::F64) { &x.cast(DType::F64) } else { x };
        let Some(counted) = counted else { return normalised(x, axis, temperature, log) };
        let kept = counted.choose(x, f64::NEG_INFINITY * temperature.signum());
        counted.choose(normalised(&kept, axis, temperature, log), 0.0)
    })?;
    Ok(dtype.map_or(result.clone(), |dtype| result.stored_as(dtype, "data")))
}

fn softmax_activation(call: &Call) -> Result<Term> {
    let dims = call.dims("data")?;
    let axis = match (call.choice("mode", &["channel", "instance"])?, dims.len()) {
        ("instance", _) => 0,
        (_, rank @ 2..) => rank - 2,
        _ => return Err(wrong_dims("data", dims, "needs a dimension of channels")),
    };
    real(call, |x| normalised(x, axis, 1.0, false))
}

const SOFTMAX: &str = "&data, axis = -1, temperature, dtype, use_length = FALSE; along";

operators! {
    name: "activations",
    title: "Activation functions and softmax",
    about: "A *channel* is a position along the last R dimension but one.",
    parameters: "act_type The function, as listed below.
        gamma For `\"prelu\"`: one slope, one for each channel, or an array that broadcasts to `data`.
        slope The factor below 0, for `\"leaky\"` and `\"elu\"`.
        lower_bound,upper_bound The slope of `\"rrelu\"` is their mean. Under [mx.grad()], each value draws one between them.
        alpha,beta The slope and the intercept.
        scalar The function is quadratic within `1 / scalar^2` of 0.
        temperature A number that `data` is first divided by.
        dtype The float type of the result.
        length For each line, how many leading positions take part. The others give 0.
        use_length Whether to use `length`.
        mode `\"instance\"` normalises each column, and `\"channel\"` each line across channels.",
    returns: "An [MXNDArray] with the dims and dimnames of `data`.",
    setup: "m <- mx.nd.array(matrix(-2:3, 2))",
    {
        /// `pmax(x, 0)`.
        "relu" ("&data") "m" => |c| exact(c, relu);
        /// R's `plogis`.
        "sigmoid" ("&data") "m" => |c| real(c, sigmoid);
        /// `x / (1 + abs(x))`.
        "softsign" ("&data") "m" => |c| real(c, softsign);
        /// `alpha * x + beta`, limited to between 0 and 1.
        "hard.sigmoid" ("&data, alpha = 0.2, beta = 0.5") "m" => |c| {
            let (alpha, beta) = (c.number("alpha")?, c.number("beta")?);
            real(c, |x| (x * alpha + beta).clamp(0.0, 1.0))
        };
        /// Huber's loss: quadratic near 0, and linear beyond.
        "smooth.l1" ("&data, scalar = 1") "m" => smooth_l1;
        /// `"relu"`, `"sigmoid"`, `"softrelu"` (which is `log(1 + exp(x))`), `"softsign"` or `"tanh"`.
        "Activation" ("&data, act_type") "m, 'softrelu'" => activation;
        /// `"leaky"`, `"elu"`, `"gelu"`, `"prelu"`, `"rrelu"` or `"selu"`.
        "LeakyReLU" ("&data, &gamma, act_type = 'leaky', slope = 0.25, lower_bound = 0.125, upper_bound = 0.334")
            "m, slope = 0.1" => leaky;
        /// `exp(x) / sum(exp(x))` for each line, without overflow.
        "softmax" ("&data, &length, axis = -1, temperature, dtype, use_length = FALSE; along")
            "m, along = 2" => |c| softmax(c, 1.0, false);
        /// The log of the softmax.
        "log.softmax" (SOFTMAX) "m" => |c| softmax(c, 1.0, true);
        /// The softmax of `-x`.
        "softmin" (SOFTMAX) "m" => |c| softmax(c, -1.0, false);
        /// The softmax by `mode`.
        "SoftmaxActivation" ("&data, mode = 'instance'") "m" => softmax_activation;
    }
}
