//! Random arrays. Each distribution is a formula over two uniforms and its parameters, which are
//! numbers in `random.*` and arrays in `sample.*`.

use mxnd_runtime::{Array, Index};
use mxnd_tensor::Op::*;
use mxnd_tensor::{DType, Dims, Error, Kind, Result, checked_len};

use super::Call;
use super::call::wrong_dims;
use super::ordering::as_indices;
use crate::check::{refuse, show};
use crate::reduce::{Reduction, accumulate};
use crate::{Term, create, lines};

/// The values that a parameter may take: a description for errors, the least and the greatest.
type Domain = (&'static str, f64, f64);

const FINITE: Domain = ("finite", f64::MIN, f64::MAX);
const NOT_NEGATIVE: Domain = ("finite and not negative", 0.0, f64::MAX);
const POSITIVE: Domain = ("finite and above 0", f64::MIN_POSITIVE, f64::MAX);
const CHANCE: Domain = ("above 0 and at most 1", f64::MIN_POSITIVE, 1.0);

struct Distribution<const N: usize> {
    parameters: [(&'static str, Domain); N],
    draw: fn([Term; 2], [Term; N]) -> Term,
}

const UNIFORM: Distribution<2> = Distribution {
    parameters: [("low", FINITE), ("high", FINITE)],
    draw: |[unit, _], [low, high]| unit * (high - &low) + low,
};
const NORMAL: Distribution<2> = Distribution {
    parameters: [("mu", FINITE), ("sigma", NOT_NEGATIVE)],
    draw: |uniforms, [mean, sd]| create::box_muller(uniforms) * sd + mean,
};
const GAMMA: Distribution<2> = Distribution {
    parameters: [("alpha", NOT_NEGATIVE), ("beta", NOT_NEGATIVE)],
    draw: |[seed, _], [shape, scale]| shape.with(GammaDraw, seed) * scale,
};
const EXPONENTIAL: Distribution<1> = Distribution {
    parameters: [("lam", POSITIVE)],
    draw: |[unit, _], [rate]| -&unit.map(Log) / rate,
};
const POISSON: Distribution<1> = Distribution {
    parameters: [("lam", NOT_NEGATIVE)],
    draw: |[seed, _], [mean]| mean.with(PoissonDraw, seed),
};
const NEGATIVE_BINOMIAL: Distribution<2> = Distribution {
    parameters: [("k", NOT_NEGATIVE), ("p", CHANCE)],
    draw: |[first, second], [k, p]| {
        (k.with(GammaDraw, first) * ((1.0 - &p) / p)).with(PoissonDraw, second)
    },
};
const GENERALISED: Distribution<2> = Distribution {
    parameters: [("mu", NOT_NEGATIVE), ("alpha", NOT_NEGATIVE)],
    draw: |[first, second], [mean, alpha]| {
        let spread = alpha.is(Eq, 0.0).choose(1.0, (1.0 / &alpha).with(GammaDraw, first) * &alpha);
        (spread * mean).with(PoissonDraw, second)
    },
};

/// The dims of a sample from one distribution: `shape`, or else those of `out`.
fn sample_dims(call: &Call) -> Result<Dims> {
    let fallback = || call.target.as_ref().map_or(Dims::from_elem(1, 1), |out| out.dims().into());
    Ok(call.shape("shape")?.filter(|dims| !dims.is_empty()).unwrap_or_else(fallback))
}

/// `dtype`, or else the type of `out` if that would suit, or else `default`.
fn sample_type(call: &Call, suit: fn(DType) -> bool, default: DType) -> Result<DType> {
    let of_target = call.target.as_ref().map(Array::dtype).filter(|&dtype| suit(dtype));
    Ok(call.dtype("dtype", suit)?.or(of_target).unwrap_or(default))
}

fn float_type(call: &Call) -> Result<DType> {
    sample_type(call, DType::is_float, DType::F32)
}

fn random<const N: usize>(call: &Call, distribution: &Distribution<N>) -> Result<Array> {
    let mut parameters = distribution.parameters.map(|_| Term::number(0.0, DType::F64));
    for (term, (name, (wanted, low, high))) in parameters.iter_mut().zip(distribution.parameters) {
        match call.number(name)? {
            value if (low..=high).contains(&value) => *term = Term::number(value, DType::F64),
            value => return Err(refuse(Kind::Argument, name, wanted, &show(value))),
        }
    }
    let (dims, dtype) = (sample_dims(call)?, float_type(call)?);
    let uniforms = call.stream().uniforms(checked_len(&dims)?, call.context()?);
    create::sample((distribution.draw)(uniforms, parameters).stored_as(dtype, "dtype"), &dims)
}

/// For `shape` draws from each of an array of distributions, returns the dims of the result and the
/// uniforms, which have a column for each distribution.
fn draws_for_each(call: &Call, distributions: &[usize]) -> Result<(Vec<usize>, [Term; 2])> {
    let shape = call.shape("shape")?.unwrap_or_default();
    let dims = [&shape[..], distributions].concat();
    let uniforms = call.stream().uniforms(checked_len(&dims)?, call.placement);
    Ok((
        dims,
        uniforms
            .map(|unit| unit.reshaped(&[shape.iter().product(), distributions.iter().product()])),
    ))
}

/// The array `name` as float64. The call fails unless it lies in its domain or is NA.
fn checked(call: &Call, name: &'static str, (wanted, low, high): Domain) -> Result<Term> {
    let values = Term::from(call.array(name)?).cast(DType::F64);
    let (usable, problem) = (values.clamp(low, high), format!("must all be {wanted}."));
    call.refuse_where(values.is(Ne, &usable), Error::about(Kind::Argument, name, problem));
    Ok(usable)
}

fn sample<const N: usize>(call: &Call, distribution: &Distribution<N>) -> Result<Array> {
    let names = distribution.parameters.map(|(name, _)| name);
    let each = call.broadcast(&names)?;
    let dtype = sample_type(call, DType::is_float, call.typed(names, true)?.1)?;
    let parameters = distribution.parameters.map(|(name, domain)| {
        let values = checked(call, name, domain).and_then(|values| values.get()?.stretched(&each));
        Term::from(values).reshaped(&[1, each.iter().product()])
    });
    let (dims, uniforms) = draws_for_each(call, &each)?;
    create::sample((distribution.draw)(uniforms, parameters).stored_as(dtype, "dtype"), &dims)
}

fn uniform(call: &Call) -> Result<Term> {
    let (ends, dtype) = ([call.finite("low")?, call.finite("high")?], float_type(call)?);
    let draws = create::uniform(
        &sample_dims(call)?,
        ends,
        ["low", "high"],
        call.stream(),
        dtype.widened(),
        call.context()?,
    );
    Ok(Term::from(draws).stored_as(dtype, "dtype"))
}

fn normal(call: &Call) -> Result<Term> {
    let (parameters, dtype) = ([call.finite("loc")?, call.finite("scale")?], float_type(call)?);
    let draws = create::normal(
        &sample_dims(call)?,
        parameters,
        "scale",
        call.stream(),
        dtype.widened(),
        call.context()?,
    );
    Ok(Term::from(draws).stored_as(dtype, "dtype"))
}

fn randint(call: &Call) -> Result<Array> {
    let dtype = sample_type(call, |dtype| matches!(dtype, DType::I32 | DType::I64), DType::I32)?;
    let most = if dtype == DType::I32 { i32::MAX.into() } else { 1 << 53 };
    let low = call.whole("low", -most, most)?;
    let (span, dims) = (call.whole("high", low + 1, most + 1)? - low, sample_dims(call)?);
    // With 63 random bits, the remainder has no bias that a sample could show.
    let [upper, lower] = call.stream().uniforms(checked_len(&dims)?, call.context()?);
    let bits = (upper * 2f64.powi(31)).cast(DType::I64) * 2f64.powi(32)
        + (lower * 2f64.powi(32)).cast(DType::I64);
    let span = Term::from(Array::constant(span.into(), DType::I64));
    create::sample((bits.with(Mod, span) + low as f64).cast(dtype), &dims)
}

fn multinomial(call: &Call) -> Result<Vec<Term>> {
    let (&classes, each) = call.dims("data")?.split_first().expect("dims");
    let count = each.iter().product();
    let weights = checked(call, "data", NOT_NEGATIVE)?.reshaped(&[classes, count]);
    let total = weights.reduce(Reduction::Sum, &[0], false);
    let error =
        wrong_dims("data", call.dims("data")?, "each line along the first needs a positive sum");
    call.refuse_where(total.is(Le, 0.0).or(1.0), error);
    let running = weights.then(|weights| accumulate(weights, Reduction::Sum, 0));
    let (dims, [unit, _]) = draws_for_each(call, each)?;
    let starts = Term::positions(1, count, call.placement) * classes;
    let goal = unit * running.at(&(&starts + (classes as f64 - 1.0)));
    // A binary search, for all draws at once, for how many running sums are below the goal.
    let mut class = goal.test(IsNa).cast(DType::I64);
    for bit in (0..classes.next_power_of_two().ilog2()).rev() {
        let further = (&class + (1usize << bit)).with(Min, classes - 1);
        class = running
            .at(&(&further - 1.0 + &starts))
            .is(Lt, &goal)
            .choose(further, class)
            .then(Array::compacted);
    }
    let dtype = call.dtype("dtype", |dtype| dtype != DType::Bool)?.unwrap_or(DType::I32);
    let mut outputs = vec![as_indices(call, &class, classes, dtype)?.reshaped(&dims)];
    if call.flag("get_prob")? {
        let chances = weights.at(&(class + starts)) / total;
        outputs.push(chances.map(Log).cast(call.typed(["data"], true)?.1).reshaped(&dims));
    }
    Ok(outputs)
}

fn shuffle(call: &Call) -> Result<Array> {
    let x = call.array("data")?;
    let mut indices: Vec<_> = x.dims().iter().map(|&extent| Index::all(extent)).collect();
    let [keys, _] = call.stream().uniforms(x.dims()[indices.len() - 1], x.placement());
    indices[x.dims().len() - 1] = Index::List(lines::order(&keys.get()?, false)?);
    x.take(&indices)
}

operators! {
    name: "samplers",
    title: "Random arrays from MXNet's distributions",
    about: "`mx.nd.random.*` draws from one distribution, whose parameters are numbers. `mx.nd.sample.*` \
        takes arrays of parameters, and gives `shape` draws for each. [set.seed()] makes them \
        repeatable, until [mx.set.seed()] is called. A draw does not depend on the number of threads, \
        and between devices it differs only by rounding.",
    parameters: "low,high,loc,scale,mu,sigma,alpha,beta,lam,k,p Parameters, as listed below. An `NA` in an array of them gives `NA`.
        shape The dims of the draws from one distribution. In `random.*`, the default is those of `out`, or 1.
        dtype The type of the result. The default is that of `out` or of the parameter arrays, or else float32; int32 for `randint`.
        get_prob Whether to give a list of the draws and the logs of their probabilities.",
    returns: "An [MXNDArray], whose dims are `shape` and then those of any parameter arrays.",
    setup: "set.seed(1)",
    {
        /// Uniform from `low` to below `high`.
        "random.uniform" | "uniform" | "internal.random.uniform" ("low = 0, high = 1, shape, ctx, dtype") "0, 1, 3" => uniform;
        /// Normal, with mean `loc` and standard deviation `scale`.
        "random.normal" | "normal" | "internal.random.normal" ("loc = 0, scale = 1, shape, ctx, dtype") "0, 1, 3" => normal;
        /// Gamma, with shape `alpha` and scale `beta`.
        "random.gamma" ("alpha = 1, beta = 1, shape, ctx, dtype") "2, 1, 3" => |c| random(c, &GAMMA);
        /// Exponential, with rate `lam`.
        "random.exponential" ("lam = 1, shape, ctx, dtype") "2, 3" => |c| random(c, &EXPONENTIAL);
        /// Poisson, with mean `lam`.
        "random.poisson" ("lam = 1, shape, ctx, dtype") "2, 3" => |c| random(c, &POISSON);
        /// R's `rnbinom(n, k, p)`.
        "random.negative.binomial" ("k = 1, p = 1, shape, ctx, dtype") "2, 0.5, 3" => |c| random(c, &NEGATIVE_BINOMIAL);
        /// R's `rnbinom(n, 1 / alpha, mu = mu)`.
        "random.generalized.negative.binomial" ("mu = 1, alpha = 1, shape, ctx, dtype") "2, 0.5, 3" => |c| random(c, &GENERALISED);
        /// Whole numbers from `low` to below `high`, of size up to 2^53.
        "random.randint" ("low, high, shape, ctx, dtype") "1, 7, 3" => randint;
        /// Uniform, for arrays of parameters.
        "sample.uniform" ("&low, shape, dtype, &high") "c(0, 10), 3, high = c(1, 20)" => |c| sample(c, &UNIFORM);
        /// Normal, with means `mu` and standard deviations `sigma`.
        "sample.normal" ("&mu, shape, dtype, &sigma") "c(0, 10), 3, sigma = 1" => |c| sample(c, &NORMAL);
        /// Gamma, for arrays of parameters.
        "sample.gamma" ("&alpha, shape, dtype, &beta") "c(1, 10), 3, beta = 1" => |c| sample(c, &GAMMA);
        /// Exponential, for arrays of parameters.
        "sample.exponential" ("&lam, shape, dtype") "c(1, 10), 3" => |c| sample(c, &EXPONENTIAL);
        /// Poisson, for arrays of parameters.
        "sample.poisson" ("&lam, shape, dtype") "c(1, 10), 3" => |c| sample(c, &POISSON);
        /// Negative binomial, for arrays of `k` and `p`.
        "sample.negative.binomial" ("&k, shape, dtype, &p") "c(1, 10), 3, p = 0.5" => |c| sample(c, &NEGATIVE_BINOMIAL);
        /// Negative binomial, for arrays of `mu` and `alpha`.
        "sample.generalized.negative.binomial" ("&mu, shape, dtype, &alpha") "c(1, 10), 3, alpha = 0.5" => |c| sample(c, &GENERALISED);
        /// Classes from 0, with chances in proportion to the first dimension of `data`.
        "sample.multinomial" ("&data, shape, get_prob = FALSE, dtype = 'int32'") "c(0.1, 0.6, 0.3), 5" => multinomial;
        /// `data` with its last R dimension in random order.
        "shuffle" ("&data") "1:5" => shuffle;
    }
}
