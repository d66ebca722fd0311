//! The layers that centre and scale their input.

use mxnd_runtime::tape::is_training;
use mxnd_tensor::Op::*;
use mxnd_tensor::{Dims, Error, Kind, Result};

use super::Call;
use super::call::wrong_dims;
use crate::Term;
use crate::check::refuse;
use crate::windows::{framed, totals};

/// The means over `axes`, the deviations from them, and the mean squares of those.
fn moments(x: &Term, axes: &[usize]) -> [Term; 3] {
    let mean = x.mean(axes);
    let deviations = x - &mean;
    let variance = deviations.square().mean(axes);
    [mean, deviations, variance]
}

/// The channel axis of `data`, which is its last but one. `data` must have at least `least` axes.
fn channel_axis(call: &Call, least: usize) -> Result<usize> {
    match call.dims("data")? {
        dims if dims.len() >= least => Ok(dims.len() - 2),
        dims => Err(wrong_dims(
            "data",
            dims,
            &format!("needs at least {least}, which end in channels and examples"),
        )),
    }
}

/// `result`, and the statistics too if they are asked for.
fn outputs(call: &Call, result: Term, statistics: [Term; 2]) -> Result<Vec<Term>> {
    if call.flag("output_mean_var")? {
        return Ok([result].into_iter().chain(statistics).collect());
    }
    call.label(0..call.dims("data")?.len());
    Ok(vec![result])
}

fn batch_norm(call: &Call, is_v1: bool) -> Result<Vec<Term>> {
    let dims = call.dims("data")?;
    let axis = if is_v1 { channel_axis(call, 2)? } else { call.axis("axis", dims)? };
    let ([x, _], dtype) = call.floats(["data", "beta"])?;
    let vector = |name| call.vector(name, dims[axis], axis, dtype);
    let (gamma, beta) = (vector("gamma")?, vector("beta")?);
    let uses_batch = is_training() && !call.flag("use_global_stats")?;
    let others: Dims = (0..dims.len()).filter(|&k| k != axis).collect();
    let [mean, deviations, variance] = match uses_batch {
        true => moments(&x, &others),
        false => [vector("moving_mean")?, &x - vector("moving_mean")?, vector("moving_var")?],
    };
    for (name, value) in [("moving_mean", &mean), ("moving_var", &variance)] {
        if uses_batch && call.has(name) {
            call.expect_dims(name, &[dims[axis]])?;
            call.update_moving(name, value)?;
        }
    }
    let inverse = 1.0 / (&variance + call.number("eps")?).map(Sqrt);
    let scale = if call.flag("fix_gamma")? { inverse.clone() } else { gamma * &inverse };
    outputs(
        call,
        deviations * scale + beta,
        [mean.flat(), if is_v1 { variance } else { inverse }.flat()],
    )
}

/// `x` standardised over `axes`, its means, and its standard deviations.
fn standardised(call: &Call, x: &Term, axes: &[usize]) -> Result<[Term; 3]> {
    let [mean, deviations, variance] = moments(x, axes);
    let spread = (variance + call.number("eps")?).map(Sqrt);
    Ok([deviations / &spread, mean, spread])
}

fn layer_norm(call: &Call, axis: usize, axes: &[usize]) -> Result<Vec<Term>> {
    let ([x, _], dtype) = call.floats(["data", "gamma"])?;
    let vector = |name| call.vector(name, call.dims("data")?[axis], axis, dtype);
    let (gamma, beta) = (vector("gamma")?, vector("beta")?);
    let [scores, mean, spread] = standardised(call, &x, axes)?;
    outputs(call, scores * gamma + beta, [mean, spread])
}

fn group_norm(call: &Call) -> Result<Vec<Term>> {
    let (dims, axis, groups) =
        (call.dims("data")?, channel_axis(call, 2)?, call.count("num_groups", 1)?);
    let (channels, examples) = (dims[axis], dims[axis + 1]);
    if channels % groups != 0 {
        return Err(Error::about(
            Kind::Shape,
            "num_groups",
            format!("must divide {channels} channels, unlike {groups}."),
        ));
    }
    let ([x, _], dtype) = call.floats(["data", "gamma"])?;
    let each = if call.dims("gamma")? == [channels] { channels / groups } else { 1 };
    let vector = |name| {
        Ok::<_, Error>(call.fitting(name, &[each * groups], dtype)?.reshaped(&[1, each, groups]))
    };
    let (gamma, beta) = (vector("gamma")?, vector("beta")?);
    let x = x.reshaped(&[dims[..axis].iter().product(), channels / groups, groups, examples]);
    let [scores, mean, spread] = standardised(call, &x, &[0, 1])?;
    outputs(
        call,
        (scores * gamma + beta).reshaped(dims),
        [mean, spread].map(|own| own.reshaped(&[groups, examples])),
    )
}

fn l2_normalization(call: &Call) -> Result<Term> {
    let rank = call.dims("data")?.len();
    let axes: Dims = match call.choice("mode", &["channel", "instance", "spatial"])? {
        "instance" => (0..rank - 1).collect(),
        "channel" => [channel_axis(call, 2)?].into_iter().collect(),
        _ => (0..channel_axis(call, 3)?).collect(),
    };
    let ([x], _) = call.floats(["data"])?;
    call.label(0..rank);
    Ok(&x / (x.square().sum(&axes) + call.number("eps")?).map(Sqrt))
}

fn local_response(call: &Call) -> Result<Term> {
    let (dims, axis) = (call.dims("data")?, channel_axis(call, 2)?);
    let (size, power) = (call.whole("nsize", 1, i32::MAX.into())? as usize, call.number("beta")?);
    if size % 2 == 0 {
        return Err(refuse(Kind::Argument, "nsize", "odd", &size.to_string()));
    }
    let ([x], _) = call.floats(["data"])?;
    let side = (size / 2).min(dims[axis]);
    let squares = x.square().then(|own| framed(own, axis, &[[side; 2]], 0.0));
    let sums = totals(&squares, axis, [2 * side + 1, 1, dims[axis]], false);
    let base = sums * (call.number("alpha")? / size as f64) + call.number("knorm")?;
    call.label(0..dims.len());
    // The default power, 0.75, needs only two square roots.
    Ok(if power == 0.75 {
        x / (base.map(Sqrt) * base.map(Sqrt).map(Sqrt))
    } else {
        x * base.with(Pow, -power)
    })
}

operators! {
    name: "normalisers",
    title: "Normalisation layers",
    about: "The last two R dimensions of `data` are the channels and the examples. Variances divide by \
        the number of values. Under [mx.grad()], `BatchNorm` uses the statistics of the batch, and writes \
        `momentum * old + (1 - momentum) * new` into moving statistics that are NDArrays.",
    parameters: "gamma,beta A scale and a shift for each channel, or each position along `axis`. `GroupNorm` takes them for each group or for each channel. In `LRN`, `beta` is a power.
        moving_mean,moving_var The statistics to use outside training.
        eps What is added before a root is taken.
        momentum How much of the moving statistics a batch leaves.
        fix_gamma Whether the scale is 1, whatever `gamma` holds. This is on by default, as in MXNet.
        use_global_stats Whether to use the moving statistics in training too.
        output_mean_var Whether to give a list that also has the means and the spreads. Those are standard deviations, except that `BatchNorm` gives their reciprocals and `BatchNorm.v1` the variances.
        cudnn_off,min_calib_range,max_calib_range Ignored.
        num_groups The number of groups of channels.
        mode What has length 1: each example (`\"instance\"`), the channels at each place (`\"channel\"`), or each channel of an example (`\"spatial\"`).
        alpha,knorm,nsize `LRN` divides by `(knorm + alpha * m)^beta`, where `m` is the mean square of `nsize` channels around each.",
    returns: "An [MXNDArray] with the dims and dimnames of `data`.",
    setup: "x <- mx.nd.array(array(1:12, c(3, 2, 2)))\nones <- c(1, 1)\nzeros <- c(0, 0)",
    {
        /// Standardises each channel over the whole batch.
        "BatchNorm" ("&data, &gamma, &beta, &moving_mean, &moving_var, eps = 0.001, momentum = 0.9, fix_gamma = TRUE, \
            use_global_stats = FALSE, output_mean_var = FALSE, axis = 1, cudnn_off = FALSE, min_calib_range, max_calib_range; along")
            "x, ones, zeros, c(5, 8), c(9, 9)" => |c| batch_norm(c, false);
        /// Its form in old checkpoints.
        "BatchNorm.v1" ("&data, &gamma, &beta, eps = 0.001, momentum = 0.9, fix_gamma = TRUE, use_global_stats = FALSE, \
            output_mean_var = FALSE; &moving_mean, &moving_var")
            "x, ones, zeros, moving_mean = zeros, moving_var = ones" => |c| batch_norm(c, true);
        /// Standardises each line along `axis`.
        "LayerNorm" ("&data, &gamma, &beta, axis = -1, eps = 1e-05, output_mean_var = FALSE; along")
            "x, rep(1, 3), rep(0, 3)" => |c| c.axis("axis", c.dims("data")?).and_then(|axis| layer_norm(c, axis, &[axis]));
        /// Standardises each channel of each example.
        "InstanceNorm" ("&data, &gamma, &beta, eps = 0.001") "x, ones, zeros"
            => |c| channel_axis(c, 3).and_then(|axis| layer_norm(c, axis, &Dims::from_iter(0..axis)));
        /// Standardises each group of channels of each example.
        "GroupNorm" ("&data, &gamma, &beta, num_groups = 1, eps = 1e-05, output_mean_var = FALSE") "x, 1, 0" => group_norm;
        /// Scales to a Euclidean length of 1.
        "L2Normalization" ("&data, eps = 1e-10, mode = 'instance'") "x" => l2_normalization;
        /// Local response normalisation, across neighbouring channels.
        "LRN" ("&data, alpha = 0.0001, beta = 0.75, knorm = 2, nsize") "x, nsize = 3" => local_response;
    }
}
