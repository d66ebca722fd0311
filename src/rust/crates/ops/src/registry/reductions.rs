//! Reductions and running sums.

use mxnd_tensor::Op::*;
use mxnd_tensor::{DType, Dims, Reducer, Result, show_dims};

use super::Call;
use super::call::wrong_dims;
use crate::reduce::{Reduction, accumulate};
use crate::{Term, statistics};

/// The axes to reduce: those that `name` gives, or with `exclude` the others, or all if it gives
/// none.
fn reduced(call: &Call, name: &'static str) -> Result<Dims> {
    let (dims, exclude) = (call.dims("data")?, call.flag("exclude")?);
    let named = call.axes(name, dims)?;
    Ok((0..dims.len())
        .filter(|axis| named.as_ref().is_none_or(|named| named.contains(axis) != exclude))
        .collect())
}

/// Fails if there is nothing to compare along `axes`.
pub(super) fn expect_values(dims: &[usize], axes: &[usize]) -> Result<()> {
    match axes.iter().any(|&axis| dims[axis] == 0) {
        true => Err(wrong_dims("data", dims, "an extreme needs at least one value")),
        false => Ok(()),
    }
}

/// The argument `name` and the type for its sums over `axes`. Logicals count as float32, but only
/// as long as that can hold every count.
fn summable(call: &Call, name: &'static str, axes: &[usize]) -> Result<(Term, DType)> {
    let array = call.array(name)?;
    let span: usize = axes.iter().map(|&axis| array.dims()[axis]).product();
    if array.dtype() == DType::Bool && span > 1 << f32::MANTISSA_DIGITS {
        return Ok((array.cast(DType::F64).into(), DType::F64));
    }
    call.typed([name], false).map(|([x], dtype)| (x, dtype))
}

fn reduce(call: &Call, reduction: Reduction, skip_nan: bool) -> Result<Term> {
    let (axes, na_rm) = (reduced(call, "axis")?, call.flag("na.rm")? || skip_nan);
    if call.given("weights").is_some() {
        return weighted(call, reduction, &axes, na_rm);
    }
    let (x, dtype) = summable(call, "data", if reduction == Reduction::Sum { &axes } else { &[] })?;
    let extreme = matches!(reduction, Reduction::Min | Reduction::Max);
    if extreme {
        expect_values(call.dims("data")?, &axes)?;
    }
    let total = match reduction {
        Reduction::Mean if !dtype.is_float() => x.reduce(reduction, &axes, na_rm),
        // A product in float64 would round.
        Reduction::Prod if dtype == DType::I64 => if na_rm { x.or(1.0) } else { x }.then(|x| {
            let marked: Vec<_> = (0..x.dims().len()).map(|axis| axes.contains(&axis)).collect();
            x.reduce(Reducer::new(Mul, 1i64.into()), dtype, &marked)
        }),
        // Integers have no infinity to give for a line of NA.
        _ if extreme && na_rm && !dtype.is_float() => {
            let empty = x.reduce(Reduction::Count, &axes, false).is(Eq, 0.0);
            empty.choose(f64::NAN, x.reduce(reduction, &axes, true))
        }
        _ => x.reduce(reduction, &axes, na_rm).cast(dtype),
    };
    call.dropping(&total, &axes)
}

/// The dims to reshape `weights` to, so that they broadcast to `data` for a reduction along `axes`.
fn weight_dims(call: &Call, axes: &[usize]) -> Result<Dims> {
    let (dims, own) = (call.dims("data")?, call.dims("weights")?);
    let spread = |along: &[usize]| -> Dims {
        (0..dims.len()).map(|axis| if along.contains(&axis) { dims[axis] } else { 1 }).collect()
    };
    let reduced: Dims = axes.iter().map(|&axis| dims[axis]).collect();
    let as_long: Dims = axes.iter().copied().filter(|&axis| own == [dims[axis]]).collect();
    let fits = |(own, extent): (&usize, &usize)| own == extent || *own == 1;
    if own == [1] || (own.len() == dims.len() && own.iter().zip(dims).all(fits)) {
        Ok(own.into())
    } else if own == &reduced[..] || own == [reduced.iter().product()] {
        Ok(spread(axes))
    } else if as_long.len() == 1 {
        Ok(spread(&as_long))
    } else {
        let wanted = format!(
            "they must fit the dims {} of `data`, or the reduced dims {}, or be as long as just one of those",
            show_dims(dims),
            show_dims(&reduced)
        );
        Err(wrong_dims("weights", own, &wanted))
    }
}

fn weighted(call: &Call, reduction: Reduction, axes: &[usize], na_rm: bool) -> Result<Term> {
    let (_, dtype) = call.typed(["data", "weights"], true)?;
    let [x, weights] = ["data", "weights"].map(|name| Term::from(call.array(name)));
    let weights = weights.reshaped(&weight_dims(call, axes)?);
    let total = statistics::weighted(&x, &weights, axes, na_rm, reduction == Reduction::Mean);
    call.dropping(&total.cast(dtype), axes)
}

/// Sums without NaN. As with MXNet's compensated sum, the result is NaN if any value follows an
/// infinite one.
fn nansum(call: &Call) -> Result<Term> {
    let total = reduce(call, Reduction::Sum, true)?;
    let (axes, x) = (reduced(call, "axis")?, call.array("data")?);
    if !x.dtype().is_float() {
        return Ok(total);
    }
    // Each value's place in its own line.
    let (mut at, mut stride) = (Term::number(0.0, DType::F64), 1);
    for &axis in &axes {
        at = at + Term::positions(axis, x.dims()[axis], x.placement()).cast(DType::F64) * stride;
        stride *= x.dims()[axis];
    }
    let size = Term::from(x).map(Abs);
    let edge = |limit: Term, end| limit.choose(&at, f64::NAN).reduce(end, &axes, true);
    let first = edge(size.is(Eq, f64::INFINITY), Reduction::Min);
    let last = edge(size.is(Le, f64::INFINITY), Reduction::Max);
    Ok(call.dropping(&first.is(Lt, last), &axes)?.or(0.0).choose(f64::NAN, total))
}

fn norm(call: &Call) -> Result<Term> {
    let (axes, na_rm) = (reduced(call, "axis")?, call.flag("na.rm")?);
    let ([x], dtype) = call.typed(["data"], true)?;
    let sum = |values: Term| values.reduce(Reduction::Sum, &axes, na_rm);
    let norm = match (call.whole("ord", 1, 2)?, dtype) {
        (1, _) => sum(x.map(Abs)),
        (_, DType::F32) => sum(x.cast(DType::F64).square()).map(Sqrt),
        // With no wider type to square in, a power of two keeps the squares in range exactly.
        _ => {
            let largest = x.map(Abs).reduce(Reduction::Max, &axes, true);
            let shrink = Term::number(2f64.powi(-600), dtype);
            let scale = largest
                .is(Lt, 1e-100)
                .choose(2f64.powi(600), largest.is(Lt, 1e100).choose(1.0, shrink));
            sum((&x * &scale).square()).map(Sqrt) / scale
        }
    };
    let dtype = call.dtype("out_dtype", |_| true)?.unwrap_or(dtype);
    call.dropping(&norm.stored_as(dtype, "data"), &axes)
}

fn moments(call: &Call) -> Result<Vec<Term>> {
    let (axes, na_rm) = (reduced(call, "axes")?, call.flag("na.rm")?);
    let ([x], dtype) = call.typed(["data"], true)?;
    let mean = x.then(|x| statistics::centres(x, &axes, na_rm).get());
    let variance = (&x - &mean).square().reduce(Reduction::Mean, &axes, na_rm);
    [mean, variance].iter().map(|moment| call.dropping(&moment.cast(dtype), &axes)).collect()
}

fn cumsum(call: &Call) -> Result<Term> {
    let dims = call.dims("a")?;
    let along = call.axis_or_none("axis", dims)?;
    let axes: Dims = along.map_or((0..dims.len()).collect(), |axis| Dims::from_elem(axis, 1));
    let (x, own) = summable(call, "a", &axes)?;
    let dtype = call.dtype("dtype", |dtype| dtype != DType::Bool)?.unwrap_or(own);
    let (x, axis) = match along {
        Some(axis) => (x, axis),
        None => (x.flat(), 0),
    };
    call.label(0..dims.len());
    Ok(x.cast(dtype.widened()).then(|x| accumulate(x, Reduction::Sum, axis)).stored_as(dtype, "a"))
}

const REDUCTION: &str = "&data, axis, keepdims = FALSE, exclude = FALSE; along, na.rm = FALSE";

const WEIGHTED: &str =
    "&data, axis, keepdims = FALSE, exclude = FALSE; along, na.rm = FALSE, &weights";

operators! {
    name: "reductions",
    title: "Reduce along dimensions",
    about: "With neither `axis` nor `along`, these take all values: `mx.nd.sum(m, along = 1)` is \
        `colSums(m)`. Pending elementwise work is fused into them. Floats are added as float64, so a \
        float32 sum does not drift with length, and integers are added exactly. The bits of a result \
        do not depend on the number of threads.",
    parameters: "a An NDArray or a plain R value.
        axes The same as `axis`.
        exclude Whether to reduce all dimensions but the ones named.
        na.rm Whether to leave out `NA` and `NaN`. An extreme of nothing is then infinite, or `NA` for integers.
        weights An array to multiply `data` by. A mean is divided by the sum of the weights that it used, and a value whose weight is 0 never counts. Dimensions that have names pair up by those. Otherwise the weights have the dims of `data`, with 1 where they do not vary, or just the dims that are reduced, or the length of exactly one of those. Integers then give float64.
        ord 1 for the sum of absolute values, or 2 for the root of the sum of squares.
        dtype,out_dtype The type of the result.",
    returns: "An [MXNDArray] with the other dims and their names, or `dim` 1 if there are none. Its \
        type is the one that `data` computes as. Logicals count as float32, except that a sum of \
        more than 2^24 is float64, and so exact. The mean, norm and moments of integers are float64. An integer that does not fit is `NA`, with a warning.",
    setup: "m <- mx.nd.array(matrix(1:6, 2))",
    {
        /// The sum.
        "sum" | "sum.axis" (WEIGHTED) "m, along = 1" => |c| reduce(c, Reduction::Sum, false);
        /// The mean.
        "mean" (WEIGHTED) "m, along = 2, keepdims = TRUE" => |c| reduce(c, Reduction::Mean, false);
        /// The product.
        "prod" (REDUCTION) "m" => |c| reduce(c, Reduction::Prod, false);
        /// The sum with `na.rm = TRUE`, but as in MXNet `NaN` if any value follows an infinite one.
        "nansum" (REDUCTION) "c(1, NaN, 2)" => nansum;
        /// The product, with `na.rm = TRUE`.
        "nanprod" (REDUCTION) "c(3, NaN, 2)" => |c| reduce(c, Reduction::Prod, true);
        /// The maximum.
        "max" | "max.axis" (REDUCTION) "m, axis = 0" => |c| reduce(c, Reduction::Max, false);
        /// The minimum.
        "min" | "min.axis" (REDUCTION) "m, axis = -1" => |c| reduce(c, Reduction::Min, false);
        /// The norm, of all the reduced values as one vector.
        "norm" ("&data, ord = 2, axis, out_dtype, keepdims = FALSE; along, na.rm = FALSE") "m" => norm;
        /// A list of the mean and the variance, which divides by `n`.
        "moments" ("&data, axes, keepdims = FALSE; along, na.rm = FALSE") "m, along = 1" => moments;
        /// Running sums along one dimension, or through all values as a vector.
        "cumsum" ("&a, axis, dtype; along") "m, along = 2" => cumsum;
    }
}
