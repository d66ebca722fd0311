//! Small jobs of a training loop: checking, measuring, clearing and casting many arrays.

use mxnd_runtime::Array;
use mxnd_tensor::Op::*;
use mxnd_tensor::{DType, Result};

use super::Call;
use super::call::missing;
use crate::Term;
use crate::reduce::Reduction::All;

fn arrays(call: &Call) -> Result<Vec<Array>> {
    call.operands("data")?.iter().map(|own| call.ranked(own.array.clone())).collect()
}

fn all_finite(call: &Call) -> Result<Term> {
    let earlier = match &call.target {
        Some(out) if !call.flag("init_output")? => Term::from(out).is(Ne, 0.0),
        _ => Term::number(1.0, DType::Bool),
    };
    let is_finite =
        |x: &Array| Term::from(x).cast(DType::F64).test(IsFinite).flat().reduce(All, &[0], false);
    Ok(arrays(call)?.iter().fold(earlier, |all, x| all.with(And, is_finite(x))).cast(DType::F32))
}

fn sums_of_squares(call: &Call) -> Result<Term> {
    let (all, _) = Call::computing(&Vec::from_iter(call.operands("data")?), true)?;
    Ok(Term::joined(&Vec::from_iter(all.iter().map(|x| x.square().flat().sum(&[0]))), 0))
}

fn reset(call: &Call) -> Result<Vec<Term>> {
    for (k, x) in arrays(call)?.iter().enumerate() {
        call.write("data", k, &Term::number(0.0, x.dtype().widened()).stretched(x.dims()))?;
    }
    Ok(Vec::new())
}

/// `x` as `dtype` if it holds floats.
fn recast(x: &Array, dtype: Option<DType>) -> Term {
    let dtype = dtype.filter(|_| x.dtype().is_float()).unwrap_or(x.dtype());
    Term::from(x).stored_as(dtype, "data").then(Array::detached)
}

fn multicast(call: &Call) -> Result<Vec<Term>> {
    let all = arrays(call)?;
    let floats = all.iter().map(Array::dtype).filter(|own| own.is_float());
    let dtype = match call.flag("cast_narrow")? {
        true => floats.min_by_key(|own| own.size()),
        // Neither 16-bit type holds the other.
        false => {
            floats.reduce(|a, b| if a == b { a } else { crate::promote(a.widened(), b.widened()) })
        }
    };
    Ok(all.iter().map(|x| recast(x, dtype)).collect())
}

operators! {
    name: "training",
    title: "Helpers for training loops",
    about: "These go with the [optimisers][mx.nd-optimisers], above all when training in mixed precision.",
    parameters: "data An array, or for `multi.*`, `reset.arrays` and `amp.multicast`, a list of them.
        init_output If `FALSE`, the result is also 0 if `out` is 0 now.
        num_arrays,num_outputs The number of arrays, which need not be given.
        dtype The type to cast to.
        cast_narrow Whether to cast to the narrowest type, and not the widest.
        stype `\"default\"`, `\"csr\"` or `\"row_sparse\"`.",
    returns: "An [MXNDArray], or a list of them. `reset.arrays` gives an empty list.",
    setup: "a <- mx.nd.array(c(1, 2))\nb <- mx.nd.array(c(3, Inf), dtype = \"float16\")",
    {
        /// 1 if all values are finite, and otherwise 0.
        "all.finite" ("&data, init_output = TRUE") "b" => all_finite;
        /// The same for several arrays together.
        "multi.all.finite" ("&&data, num_arrays = 1, init_output = TRUE") "list(a, b)" => all_finite;
        /// The sum of the squares in each array.
        "multi.sum.sq" ("&&data, num_arrays") "list(a, a)" => sums_of_squares;
        /// Writes zeros into each NDArray.
        "reset.arrays" ("&&data, num_arrays") "list(a)" => reset;
        /// Casts floats to `dtype`, and leaves other types as they are.
        "amp.cast" ("&data, dtype") "a, 'float16'"
            => |c| Ok(recast(&c.array("data")?, Some(c.dtype("dtype", |_| true)?.ok_or_else(|| missing("dtype"))?)));
        /// Casts the floats among several arrays to one type.
        "amp.multicast" ("&&data, num_outputs, cast_narrow = FALSE") "list(a, b)" => multicast;
        /// The same values, since all arrays are dense.
        "cast.storage" ("&data, stype") "a, 'default'"
            => |c| c.choice("stype", &["csr", "default", "row_sparse"]).and(c.array("data")?.detached());
    }
}
