//! Factorisations, in float64. Most are done by faer on the host.

use mxnd_runtime::Array;
use mxnd_tensor::{DType, Error, Factorisation, Kind, Result, Status, show_dims};

use super::Call;
use super::call::wrong_dims;
use super::products::{batched, scaled, transposed};
use super::triangles::side;
use crate::Term;
use crate::linalg::factored::{Factored, identity};

/// The float64 results of `kind` for each matrix of `a`, which is `A` or its transpose. If one
/// fails, the error says that `A` is `problem`. An empty `problem` skips that check.
fn each(kind: Factorisation, a: &Array, b: Option<&Array>, problem: &str) -> Result<Vec<Term>> {
    let batch = &a.dims()[2..];
    let shapes = kind.results([a.dims()[0], a.dims()[1], b.map_or(0, |b| b.dims()[1])]);
    let dims = shapes.iter().map(|shape| [shape, batch].concat());
    if a.is_empty() || b.is_some_and(Array::is_empty) {
        // With empty inputs only a determinant has values: sign 1, log 0 and determinant 1.
        let values = || {
            Term::column(&[1.0, 0.0, 1.0][..if kind == Factorisation::Determinant { 3 } else { 1 }])
        };
        return Ok(dims
            .map(|dims| values().then(|own| own.stretched(&dims)?.placed(a.placement())))
            .collect());
    }
    let factored = Factored::new(kind, a, b)?;
    let has_failed = factored.is_at_most(Status::Failed);
    if !problem.is_empty() && has_failed.anywhere()? {
        let first = has_failed
            .get()?
            .read(DType::Bool, |all: &[u8]| Ok(all.iter().position(|&own| own != 0)))?;
        let which = first.filter(|_| !batch.is_empty()).map(|k| format!(" in matrix {}", k + 1));
        let problem = format!(
            "is {problem}{}. The dims are {}.",
            which.unwrap_or_default(),
            show_dims(a.dims())
        );
        return Err(Error::about(Kind::Argument, "A", problem));
    }
    Ok(factored.results.iter().zip(dims).map(|(result, dims)| result.reshaped(&dims)).collect())
}

/// `x` in the type that the named arrays compute in.
fn typed_like<const N: usize>(call: &Call, names: [&'static str; N], x: &Term) -> Result<Term> {
    Ok(x.cast(call.typed(names, true)?.1))
}

/// The sign of each determinant, the log of its absolute value, and the determinant itself.
fn determinants(call: &Call) -> Result<[Term; 3]> {
    side(call, "A")?;
    let all = each(Factorisation::Determinant, &call.array("A")?, None, "")?;
    let (all, batch) = (typed_like(call, ["A"], &all[0])?, &call.dims("A")?[2..]);
    Ok([0, 1, 2].map(|row| all.then(|all| all.sliced(0, row, 1, 1)).reshaped(batch)))
}

/// The float64 inverses of `A`, found by solving for the identity with `kind`.
fn inverses(call: &Call, kind: Factorisation) -> Result<Term> {
    let (side, a) = (side(call, "A")?, call.array("A")?);
    let eye = identity(side, a.dims()[2..].iter().product(), a.placement()).reshaped(a.dims());
    Ok(each(kind, &a, Some(&eye.get()?), "singular")?.remove(0))
}

fn inverse(call: &Call) -> Result<Term> {
    typed_like(call, ["A"], &inverses(call, Factorisation::Solve)?)
}

fn cholesky(call: &Call) -> Result<Term> {
    side(call, "A")?;
    let factor = each(Factorisation::Cholesky, &call.array("A")?, None, "not positive definite")?;
    typed_like(call, ["A"], &factor[0])
}

fn cholesky_inverse(call: &Call) -> Result<Term> {
    let inverse = inverses(call, Factorisation::Triangular { lower: false })?;
    typed_like(call, ["A"], &inverse.then(|inverse| batched(inverse, &transposed(inverse, true)?)))
}

fn triangular_solve(call: &Call) -> Result<Term> {
    let (side, b) = (side(call, "A")?, call.array("B")?);
    let (flip, right, lower) =
        (call.flag("transpose")?, call.flag("rightside")?, call.flag("lower")?);
    let (dims, own) = (b.dims(), call.dims("A")?);
    if dims.len() != own.len() || dims[usize::from(!right)] != side || dims[2..] != own[2..] {
        return Err(wrong_dims(
            "B",
            dims,
            &format!("they do not conform to `A`, of dims {}", show_dims(own)),
        ));
    }
    // R sees MXNet's matrices transposed, so with `rightside` this is already the usual system
    // `a x = b`. Otherwise both matrices are transposed.
    let turned = flip == right;
    let (kind, a) = (
        Factorisation::Triangular { lower: lower == turned },
        transposed(&call.array("A")?, turned)?,
    );
    let solution = each(kind, &a, Some(&transposed(&b, !right)?), "singular")?[0]
        .then(|own| transposed(own, !right));
    typed_like(call, ["A", "B"], &scaled(call, "alpha", solution)?)
}

fn lq(call: &Call) -> Result<Vec<Term>> {
    let a = call.array("A")?;
    if !matches!(a.dims(), [rows, columns, ..] if rows >= columns) {
        return Err(wrong_dims("A", a.dims(), "needs two, the first no less than the second"));
    }
    each(Factorisation::Qr, &a, None, "")?
        .iter()
        .map(|part| typed_like(call, ["A"], part))
        .collect()
}

operators! {
    name: "factorisations",
    title: "Determinants, inverses and factorisations",
    about: "These work in float64. Most of them run on the CPU, on one thread, even for an array on a \
        GPU, and Ctrl-C stops them only between matrices. MXNet sees each matrix transposed, so its lower \
        triangle is R's upper one. Dimensions after the first two hold a batch of matrices.",
    parameters: "A,B NDArrays or plain R values.
        transpose Whether to transpose `A`.
        rightside Whether `A` is MXNet's second factor.
        lower Whether to use MXNet's lower triangle of `A`.
        alpha The factor of `B`.",
    returns: "An [MXNDArray] in the context of `A`: float32 if that computes as float32, and otherwise \
        float64. A matrix that is exactly singular has no inverse and is an error.",
    setup: "m <- mx.nd.array(matrix(c(4, 2, 2, 3), 2))",
    {
        /// The determinant.
        "linalg.det" ("&A") "m" => |c| determinants(c).map(|[_, _, value]| value);
        /// A list of the determinant's sign and the log of its size.
        "linalg.slogdet" ("&A") "m" => |c| determinants(c).map(|[sign, log, _]| vec![sign, log]);
        /// R's `solve(A)`.
        "linalg.inverse" ("&A") "m" => inverse;
        /// R's `chol(A)`.
        "linalg.potrf" ("&A") "m" => cholesky;
        /// R's `chol2inv(A)`.
        "linalg.potri" ("&A") "mx.nd.linalg.potrf(m)" => cholesky_inverse;
        /// The `X` for which `mx.nd.linalg.trmm(A, X)` is `alpha * B`.
        "linalg.trsm" ("&A, &B, transpose = FALSE, rightside = FALSE, lower = TRUE, alpha = 1") "m, m" => triangular_solve;
        /// A list of `Q` and `R` with `A = Q %*% R`, in LAPACK's signs.
        "linalg.gelqf" ("&A") "m" => lq;
    }
}
