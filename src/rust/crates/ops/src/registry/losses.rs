//! Losses, and the output layers whose gradient is that of a loss.

use mxnd_runtime::Array;
use mxnd_runtime::tape::is_training;
use mxnd_tensor::Op::*;
use mxnd_tensor::{DType, Error, Kind, Result};

use super::activation::sigmoid;
use super::call::{around, wrong_dims};
use super::{Call, ctc};
use crate::Term;
use crate::attention::softmax;

/// Returns `value`, but adds `gradient` to the cotangent of `x`, on top of whatever flows back
/// through `value` itself.
fn imposing(value: &Term, x: &Term, gradient: &Term) -> Term {
    value.then(|value| {
        let (x, gradient) =
            (x.get()?, gradient.get()?.without_gradient()?.stretched(value.dims())?);
        Array::apply_exact(Impose, value.dtype(), &[value, &x, &gradient])
    })
}

/// An output layer, which returns `y = forward(data)`. The gradient with respect to the data is
/// `backward(y)`, whatever is done with `y`. With `out_grad`, it is also multiplied by the
/// cotangent of `y`.
fn output(
    call: &Call,
    forward: impl FnOnce(&Term) -> Term,
    backward: impl FnOnce(&Term, DType) -> Result<Term>,
) -> Result<Term> {
    let ([x], dtype) = call.floats(["data"])?;
    let constant = x.then(Array::without_gradient);
    let y = forward(&constant).then(Array::detached);
    call.label(0..call.dims("data")?.len());
    if !x.get()?.carries_gradient() {
        return Ok(y);
    }
    let gradient = backward(&y, dtype)?.then(Array::without_gradient);
    Ok(match call.flag("out_grad")? {
        true => (x - constant).or(0.0).with(Chain, gradient) + y,
        false => imposing(&y, &x, &gradient),
    })
}

/// The array `label` reshaped to `dims`, which must hold the same number of values.
fn labels(call: &Call, dims: &[usize], dtype: DType) -> Result<Term> {
    let (own, len) = (call.array("label")?, dims.iter().product::<usize>());
    if own.len() != len {
        return Err(wrong_dims("label", own.dims(), &format!("must have {len} values")));
    }
    Ok(Term::from(own.without_gradient()).stored_as(dtype, "label").reshaped(dims))
}

/// A one-hot mask of the whole-number `labels`, with the axes (inner, class, outer). The call fails
/// if a label is out of range and is not `ignored`.
fn is_labelled(call: &Call, labels: &Term, classes: usize, ignored: Option<f64>) -> Term {
    let last = classes as f64 - 1.0;
    let is_wrong = labels.is(Ne, labels.clamp(0.0, last)).or(1.0);
    let problem = format!("has a value outside 0 to {last}. Classes count from 0.");
    call.refuse_where(
        ignored
            .into_iter()
            .fold(is_wrong, |own, label| own.with(And, labels.is(Ne, label).or(1.0))),
        Error::about(Kind::Index, "label", problem),
    );
    Term::positions(1, classes, call.placement).is(Eq, labels).or(0.0)
}

fn regression(call: &Call, forward: fn(&Term) -> Term, slope: fn(Term) -> Term) -> Result<Term> {
    let (dims, scale) = (call.dims("data")?, call.number("grad_scale")?);
    let outputs: usize = dims[..dims.len() - 1].iter().product();
    output(call, forward, |y, dtype| {
        Ok(slope(y - labels(call, dims, dtype)?) * (scale / outputs as f64))
    })
}

fn softmax_output(call: &Call) -> Result<Term> {
    let (dims, is_multi) = (call.dims("data")?, call.flag("multi_output")?);
    let (&examples, rest) = dims.split_last().expect("dims");
    let lines @ [inner, classes, outer] = match () {
        _ if is_multi && dims.len() > 1 => around(dims, dims.len() - 2),
        _ if call.flag("preserve_shape")? => around(dims, 0),
        _ => [1, rest.iter().product(), examples],
    };
    let (scale, ignored) = (call.number("grad_scale")?, call.number("ignore_label")?);
    let (ignores, smoothing) =
        (call.flag("use_ignore")?, if is_multi { 0.0 } else { call.number("smooth_alpha")? });
    let normalization = call.choice("normalization", &["batch", "null", "valid"])?;
    let forward = |x: &Term| softmax(&x.reshaped(&lines), 1, 1.0, false).reshaped(dims);
    output(call, forward, |y, dtype| {
        if call.dims("label")? == dims {
            return Ok((y - labels(call, dims, dtype)?) * scale);
        }
        let labels = labels(call, &[inner, 1, outer], DType::F64)?.map(Trunc);
        let is_hit = is_labelled(call, &labels, classes, ignores.then_some(ignored));
        let targets = is_hit.choose(
            Term::number(1.0 - smoothing, dtype),
            smoothing / (classes as f64 - 1.0).max(1.0),
        );
        let (errors, is_valid) = (y.reshaped(&lines) - targets, labels.is(Ne, ignored));
        let errors = if ignores { is_valid.choose(errors, 0.0) } else { errors };
        let share = match normalization {
            "valid" => scale / is_valid.cast(dtype).sum(&[0, 2]).with(Max, 1.0),
            "batch" => Term::number(scale / (inner * outer) as f64, dtype),
            _ => Term::number(scale / inner as f64, dtype),
        };
        Ok((errors * share).reshaped(dims))
    })
}

fn svm_output(call: &Call) -> Result<Term> {
    let dims = call.dims("data")?;
    let lines @ [_, classes, examples] =
        [1, dims[..dims.len() - 1].iter().product(), dims[dims.len() - 1]];
    let (margin, scale) = (call.number("margin")?, call.number("regularization_coefficient")?);
    output(call, Term::clone, |y, dtype| {
        let labels = labels(call, &[1, 1, examples], DType::F64)?.map(Trunc);
        let sign = is_labelled(call, &labels, classes, None).choose(Term::number(-1.0, dtype), 1.0);
        let shortfall = (&sign * y.reshaped(&lines) + margin).with(Max, 0.0);
        let slope = if call.flag("use_linear")? { shortfall.map(Sign) } else { shortfall * 2.0 };
        Ok((slope * sign * scale).reshaped(dims))
    })
}

fn make_loss(call: &Call) -> Result<Term> {
    let (dims, scale, threshold) =
        (call.dims("data")?, call.number("grad_scale")?, call.number("valid_thresh")?);
    let normalization = call.choice("normalization", &["batch", "null", "valid"])?;
    output(call, Term::clone, |y, dtype| {
        Ok(match normalization {
            "valid" => {
                scale
                    / y.is(Le, threshold)
                        .test(Not)
                        .or(0.0)
                        .cast(dtype)
                        .flat()
                        .sum(&[0])
                        .with(Max, 1.0)
            }
            "batch" => Term::number(scale / dims[1..].iter().product::<usize>() as f64, dtype),
            _ => Term::number(scale, dtype),
        })
    })
}

fn cross_entropy(call: &Call) -> Result<Term> {
    let ([classes, examples], ([x], _)) =
        (call.dims_as("data", ["class", "example"])?, call.floats(["data"])?);
    let labels = labels(call, &[1, 1, examples], DType::F64)?.map(Trunc);
    let logs = softmax(&x, 0, 1.0, true).reshaped(&[1, classes, examples]);
    Ok(is_labelled(call, &labels, classes, None).choose(-&logs, 0.0).sum(&[1, 2]).flat())
}

fn sparseness_penalty(call: &Call) -> Result<Term> {
    let (dims, ([x], dtype)) = (call.dims("data")?, call.floats(["data"])?);
    let (target, penalty) = (call.number("sparseness_target")?, call.number("penalty")?);
    call.label(0..dims.len());
    if !is_training() {
        return Ok(x.then(Array::detached));
    }
    let mut mean = x.then(Array::without_gradient).mean(&Vec::from_iter(1..dims.len()));
    if call.has("moving_avg") {
        call.expect_dims("moving_avg", &dims[..1])?;
        mean = call.update_moving("moving_avg", &mean)?.as_float(dtype);
    }
    Ok(imposing(&x, &x, &(((1.0 - target) / (1.0 - &mean) - target / mean) * penalty)))
}

const REGRESSION: &str = "&data, &label, grad_scale = 1";

operators! {
    name: "losses",
    title: "Losses and output layers",
    about: "Examples lie along the last R dimension, and classes count from 0.\n\n\
        `softmax.cross.entropy` and `CTCLoss` give a loss, whose gradient is the usual one. The other layers \
        give predictions. Under [mx.grad()] they pass back the gradient of their loss, as in MXNet, whatever \
        the function does with their result. So `sum()` of the layer is enough to train by, though its value \
        is not the loss. Outside training they need no `label`.",
    parameters: "data Scores. For `CTCLoss` their dims are class, example and time.
        label The class of each example, or its targets. `SoftmaxOutput` also takes probabilities with the dims of `data`. For `CTCLoss`, a column of classes for each example, padded with 0, or with -1 if the blank is last.
        grad_scale,regularization_coefficient What the gradient is multiplied by.
        ignore_label,use_ignore A label that adds nothing to the gradient, and whether there is one.
        multi_output Whether to normalise over the channels at each place, and not over all of an example.
        preserve_shape Whether to normalise over the first R dimension.
        normalization What the gradient is divided by: nothing (`\"null\"`), the number of examples (`\"batch\"`), or the number of labels that are not `ignore_label` (`\"valid\"`).
        valid_thresh For `\"valid\"`, `MakeLoss` counts the values above this.
        out_grad Whether the gradient is also multiplied by that of the result.
        smooth_alpha The probability that the target gives to all the wrong classes together.
        margin,use_linear The margin of the hinge loss, and whether that is not squared.
        data_lengths,label_lengths For each example, how many steps and how many labels count.
        use_data_lengths,use_label_lengths Whether to use those.
        blank_label Whether the blank is the `\"first\"` class or the `\"last\"`.
        sparseness_target,penalty The wanted mean of each unit, and the weight of the divergence from it.
        moving_avg,momentum A running mean of each unit, which training updates, and how much of it a batch leaves. Without one, the batch's mean is used.",
    returns: "An [MXNDArray].",
    setup: "x <- mx.nd.array(matrix(c(2, 0, 1, 0, 3, 1), 3))",
    {
        /// The sum over the examples of minus the log of the softmax at each one's label.
        "softmax.cross.entropy" ("&data, &label") "x, c(0, 1)" => cross_entropy;
        /// For each example, minus the log of the probability of its labels over all alignments. As in MXNet, it is 0 if there are too few steps for any.
        "CTCLoss" | "ctc.loss" ("&data, &label, &data_lengths, &label_lengths, use_data_lengths = FALSE, \
            use_label_lengths = FALSE, blank_label = 'first'") "mx.nd.zeros(c(3, 1, 4)), cbind(c(1, 2))" => ctc::loss;
        /// The softmax, with the gradient of the cross-entropy.
        "SoftmaxOutput" | "Softmax" ("&data, &label, grad_scale = 1, ignore_label = -1, multi_output = FALSE, \
            use_ignore = FALSE, preserve_shape = FALSE, normalization = 'null', out_grad = FALSE, smooth_alpha = 0")
            "x, c(0, 1)" => softmax_output;
        /// `data`, with the gradient of half of each example's mean squared error.
        "LinearRegressionOutput" (REGRESSION) "x, x" => |c| regression(c, Term::clone, |error| error);
        /// The sigmoid, with the gradient of each example's mean cross-entropy.
        "LogisticRegressionOutput" (REGRESSION) "x, x > 1" => |c| regression(c, sigmoid, |error| error);
        /// `data`, with the gradient of each example's mean absolute error.
        "MAERegressionOutput" (REGRESSION) "x, x" => |c| regression(c, Term::clone, |error| (error.map(Sign) - 0.5).map(Sign));
        /// `data`, with the gradient of a hinge loss for each class against the rest.
        "SVMOutput" ("&data, &label, margin = 1, regularization_coefficient = 1, use_linear = FALSE") "x, c(0, 1)" => svm_output;
        /// `data`, which is itself the loss.
        "MakeLoss" ("&data, grad_scale = 1, valid_thresh = 0, normalization = 'null'") "x" => make_loss;
        /// The same with a gradient of 1.
        "make.loss" ("&data") "x" => |c| output(c, Term::clone, |_, dtype| Ok(Term::number(1.0, dtype)));
        /// `data`, whose gradient gains that of a penalty on the mean of each unit.
        "IdentityAttachKLSparseReg" ("&data, sparseness_target = 0.1, penalty = 0.001, momentum = 0.9; &moving_avg")
            "x / 4" => sparseness_penalty;
    }
}
