//! Matrix products. MXNet sees each matrix transposed, so its `A B` is R's `B %*% A`.

use mxnd_runtime::Array;
use mxnd_tensor::{Dims, Result, checked_len, show_dims};

use super::Call;
use super::call::{dims_of, times, wrong_dims};
use super::shapes::swapping;
use super::triangles::{side, triangle};
use crate::Term;
use crate::reduce::Reduction;

/// A batch of products that each take up to this many multiplications is faster as one fused sum.
const SMALL: usize = 1 << 13;

pub(super) fn transposed(x: &Array, wanted: bool) -> Result<Array> {
    if wanted { x.permuted(&swapping(x.dims().len(), 0, 1)) } else { Ok(x.clone()) }
}

/// R's product of each pair of matrices in two batches of the same float type.
pub(super) fn batched(left: &Array, right: &Array) -> Result<Array> {
    let (&[rows, depth], batch) = left.dims().split_first_chunk().expect("matrices");
    let (columns, count, dtype) = (right.dims()[1], batch.iter().product(), left.dtype().widened());
    let dims = [&[rows, columns], batch].concat();
    checked_len(&dims)?;
    let [left, right] = [left, right].map(|side| Term::from(side).stored_as(dtype, "A"));
    if count != 1 && times(rows * columns, depth).min(times(count, SMALL + 1)) <= SMALL {
        let terms =
            left.reshaped(&[rows, depth, 1, count]) * right.reshaped(&[1, depth, columns, count]);
        return terms.reduce(Reduction::Sum, &[1], false).cast(dtype).reshaped(&dims).get();
    }
    let (left, right) = (
        left.reshaped(&[rows, depth, count]).get()?,
        right.reshaped(&[depth, columns, count]).get()?,
    );
    left.matmul(&right)?.reshaped(&dims)
}

fn mismatch(call: &Call, [first, second]: [&'static str; 2]) -> Result<mxnd_tensor::Error> {
    let wanted = format!(
        "they do not conform to `{first}`, of dims {}, in MXNet's order of factors",
        show_dims(call.dims(first)?)
    );
    Ok(wrong_dims(second, call.dims(second)?, &wanted))
}

/// MXNet's product of two batches, which are the arguments `names`, each transposed if asked.
fn product(
    call: &Call,
    names: [&'static str; 2],
    sides: [&Array; 2],
    flips: [bool; 2],
) -> Result<Term> {
    for (name, side) in names.iter().zip(sides) {
        if side.dims().len() < 2 {
            return Err(wrong_dims(name, side.dims(), "needs at least two"));
        }
    }
    let (a, b) = (transposed(sides[0], flips[0])?, transposed(sides[1], flips[1])?);
    if a.dims()[0] != b.dims()[1] || a.dims()[2..] != b.dims()[2..] {
        return Err(mismatch(call, names)?);
    }
    Ok(batched(&b, &a).into())
}

fn flips(call: &Call) -> Result<[bool; 2]> {
    if call.has("forward_stype") {
        call.choice("forward_stype", &["csr", "default", "row_sparse"])?;
    }
    Ok([call.flag("transpose_a")?, call.flag("transpose_b")?])
}

pub(super) fn scaled(call: &Call, name: &'static str, x: Term) -> Result<Term> {
    call.number(name).map(|factor| if factor == 1.0 { x } else { x * factor })
}

fn dot(call: &Call) -> Result<Term> {
    let (([a, b], _), flips) = (call.typed(["lhs", "rhs"], true)?, flips(call)?);
    // Each side becomes a matrix of the dimension that is summed over and all its others.
    let matrix = |x: Term, first: bool| -> Result<(Array, Dims)> {
        let x = x.get()?;
        let (&depth, rest) =
            if first { x.dims().split_first() } else { x.dims().split_last() }.expect("dims");
        let dims =
            if first { [depth, rest.iter().product()] } else { [rest.iter().product(), depth] };
        Ok((x.reshaped(&dims)?, rest.into()))
    };
    let ((a, columns), (b, rows)) = (matrix(a, !flips[0])?, matrix(b, flips[1])?);
    Ok(product(call, ["lhs", "rhs"], [&a, &b], flips)?.reshaped(&[&rows[..], &columns].concat()))
}

fn batch_dot(call: &Call) -> Result<Term> {
    let ([a, b], _) = call.typed(["lhs", "rhs"], true)?;
    product(call, ["lhs", "rhs"], [&a.get()?, &b.get()?], flips(call)?)
}

/// MXNet's `alpha A B`, where the parameter `axis` is the axis of MXNet's rows.
fn gemm2(call: &Call, a: &Term, b: &Term) -> Result<Term> {
    let dims = call.dims("A")?;
    let axis = call.axis("axis", dims)?;
    if axis == 0 {
        return Err(wrong_dims(
            "A",
            dims,
            "`axis` must not name the first, which holds MXNet's columns",
        ));
    }
    if call.dims("B")?.len() != dims.len() {
        return Err(mismatch(call, ["A", "B"])?);
    }
    let moved = |x: &Term| x.then(|x| x.permuted(&swapping(dims.len(), 1, axis)));
    let product = product(call, ["A", "B"], [&moved(a).get()?, &moved(b).get()?], flips(call)?)?;
    scaled(call, "alpha", moved(&product))
}

fn gemm(call: &Call) -> Result<Term> {
    let ([a, b, c], _) = call.typed(["A", "B", "C"], true)?;
    let product = gemm2(call, &a, &b)?;
    call.expect_dims("C", product.get()?.dims())?;
    // As in BLAS, `C` is ignored when `beta` is 0, even if it has NaN.
    Ok(if call.number("beta")? == 0.0 { product } else { product + scaled(call, "beta", c)? })
}

fn syrk(call: &Call) -> Result<Term> {
    let (([a], _), flip) = (call.typed(["A"], true)?, call.flag("transpose")?);
    scaled(call, "alpha", product(call, ["A", "A"], [&a.get()?; 2], [flip, !flip])?)
}

fn trmm(call: &Call) -> Result<Term> {
    let ([a, b], _) = call.typed(["A", "B"], true)?;
    let a =
        triangle(side(call, "A")?, 0, !call.flag("lower")?, call.placement).choose(a, 0.0).get()?;
    let (b, flip) = (b.get()?, call.flag("transpose")?);
    let product = match call.flag("rightside")? {
        true => product(call, ["B", "A"], [&b, &a], [false, flip]),
        false => product(call, ["A", "B"], [&a, &b], [flip, false]),
    };
    scaled(call, "alpha", product?)
}

fn khatri_rao(call: &Call) -> Result<Term> {
    let all: Vec<_> = call.operands("args")?.iter().collect();
    let rows = dims_of(all[0])[0];
    if let Some(odd) = all.iter().find(|part| !matches!(*dims_of(part), [own, _] if own == rows)) {
        return Err(wrong_dims(
            "args",
            dims_of(odd),
            &format!("must be matrices that all have {rows} rows"),
        ));
    }
    let (terms, _) = Call::computing(&all, false)?;
    terms[1..].iter().try_fold(terms[0].clone(), |so_far, next| {
        let (slow, fast) = (so_far.get()?.dims()[1], next.get()?.dims()[1]);
        Ok((so_far.reshaped(&[rows, 1, slow]) * next).reshaped(&[rows, times(fast, slow)]))
    })
}

const DOT: &str = "&lhs, &rhs, transpose_a = FALSE, transpose_b = FALSE, forward_stype";

operators! {
    name: "products",
    title: "Matrix products, as MXNet writes them",
    about: "MXNet sees each matrix transposed, so its product of `A` and `B` is R's `B %*% A`, and its \
        lower triangle is R's upper one. Except in `dot`, dimensions after the first two hold a batch \
        of matrices.",
    parameters: "lhs,rhs,A,B,C NDArrays or plain R values.
        args A list of matrices with equal numbers of rows, or `c(x, y, ...)` of them.
        transpose_a,transpose_b,transpose Whether to transpose the first or the second factor, or `A`.
        forward_stype Ignored, since all arrays are dense.
        alpha,beta The factors of the product and of `C`.
        axis MXNet's axis that holds its rows.
        rightside Whether `A` is MXNet's second factor.
        lower Whether to use MXNet's lower triangle of `A`.",
    returns: "An [MXNDArray]: float32 if the inputs compute as that, and otherwise float64.",
    setup: "m <- mx.nd.array(matrix(1:4, 2))",
    {
        /// Sums products over the first R dimension of `lhs` and the last of `rhs`.
        "dot" (DOT) "m, m" => dot;
        /// The product of each pair of matrices.
        "batch.dot" (DOT) "array(1:8, c(2, 2, 2)), array(8:1, c(2, 2, 2))" => batch_dot;
        /// `alpha * B %*% A`.
        "linalg.gemm2" ("&A, &B, transpose_a = FALSE, transpose_b = FALSE, alpha = 1, axis = -2") "m, m, alpha = 2" => |c| {
            let ([a, b], _) = c.typed(["A", "B"], true)?;
            gemm2(c, &a, &b)
        };
        /// `alpha * B %*% A + beta * C`.
        "linalg.gemm" ("&A, &B, &C, transpose_a = FALSE, transpose_b = FALSE, alpha = 1, beta = 1, axis = -2") "m, m, m" => gemm;
        /// `alpha * crossprod(A)`, or `tcrossprod` with `transpose`.
        "linalg.syrk" ("&A, transpose = FALSE, alpha = 1") "m" => syrk;
        /// `alpha * B %*% A` with a triangle of `A`.
        "linalg.trmm" ("&A, &B, transpose = FALSE, rightside = FALSE, lower = TRUE, alpha = 1") "m, m" => trmm;
        /// For each R row, the Kronecker product of that row of all the matrices.
        "khatri.rao" ("&&args") "list(m, m)" => khatri_rao;
    }
}
