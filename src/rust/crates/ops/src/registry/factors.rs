//! Factorisations, which faer does on the host in float64.

use faer::linalg::solvers::DenseSolveCore;
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{MatMut, MatRef, Par, Side};
use mxnd_runtime::Array;
use mxnd_tensor::{DType, Error, Kind, Result, interrupt, show_dims};

use super::Call;
use super::call::wrong_dims;
use super::products::{batched, scaled, transposed};
use super::triangles::side;
use crate::Term;

/// For each matrix of `A`, `work` fills one of `rows` by `columns` or says what is wrong with it.
/// That starts as the matching one of `start`, if there is any. The results are in float64.
fn each(
    call: &Call,
    [rows, columns]: [usize; 2],
    start: Option<&Array>,
    work: impl Fn(MatRef<f64>, MatMut<f64>) -> std::result::Result<(), &'static str>,
) -> Result<Term> {
    let a = call.array("A")?;
    let (&[height, width], batch) = a.dims().split_first_chunk().expect("matrices");
    let fill = |out: &mut [f64]| {
        if let Some(start) = start {
            start.read(DType::F64, |values: &[f64]| {
                out.copy_from_slice(values);
                Ok(())
            })?;
        }
        a.read(DType::F64, |values: &[f64]| {
            out.chunks_mut((rows * columns).max(1)).enumerate().try_for_each(|(k, out)| {
                interrupt::check()?;
                let matrix = MatRef::from_column_major_slice(
                    &values[k * height * width..][..height * width],
                    height,
                    width,
                );
                work(matrix, MatMut::from_column_major_slice_mut(out, rows, columns)).map_err(
                    |problem| {
                        let which = if batch.is_empty() {
                            String::new()
                        } else {
                            format!(" in matrix {}", k + 1)
                        };
                        Error::about(
                            Kind::Argument,
                            "A",
                            format!("is {problem}{which}. The dims are {}.", show_dims(a.dims())),
                        )
                    },
                )
            })
        })
    };
    let placement = a.placement().join(start.unwrap_or(&a).placement())?;
    Ok(Array::filled(&[&[rows, columns], batch].concat(), DType::F64, fill)?
        .placed(placement)
        .into())
}

/// `x` in the type that the named arrays compute in.
fn typed_like<const N: usize>(call: &Call, names: [&'static str; N], x: Term) -> Result<Term> {
    Ok(x.cast(call.typed(names, true)?.1))
}

/// The sign of each determinant, the log of its size, and the determinant itself.
fn determinants(call: &Call) -> Result<[Term; 3]> {
    side(call, "A")?;
    let all = each(call, [3, 1], None, |matrix, mut out| {
        let lu = matrix.partial_piv_lu();
        let mut order = lu.P().arrays().0.to_vec();
        let (mut sign, mut log, mut size) = (1.0, 0.0, 1.0);
        for i in 0..order.len() {
            while order[i] != i {
                let other = order[i];
                order.swap(i, other);
                sign = -sign;
            }
            let pivot = lu.U()[(i, i)];
            // What follows a pivot of zero was divided by it.
            if pivot == 0.0 {
                (sign, log, size) = (0.0, f64::NEG_INFINITY, 0.0);
                break;
            }
            (sign, log, size) = (sign * pivot.signum(), log + pivot.abs().ln(), size * pivot.abs());
        }
        // The product is the more exact, unless it left the range of doubles on the way.
        let size = if f64::is_normal(size) { size } else { f64::exp(log) };
        (out[(0, 0)], out[(1, 0)], out[(2, 0)]) = (sign, log, sign * size);
        Ok(())
    })?;
    let (all, batch) = (typed_like(call, ["A"], all)?, &call.dims("A")?[2..]);
    Ok([0, 1, 2].map(|row| all.then(|all| all.sliced(0, row, 1, 1)).reshaped(batch)))
}

fn has_zero_on_diagonal(matrix: MatRef<f64>) -> bool {
    matrix.diagonal().column_vector().iter().any(|&value| value == 0.0)
}

fn inverse(call: &Call) -> Result<Term> {
    let inverse = each(call, [side(call, "A")?; 2], None, |matrix, mut out| {
        let lu = matrix.partial_piv_lu();
        (!has_zero_on_diagonal(lu.U())).then(|| out.copy_from(lu.inverse())).ok_or("singular")
    })?;
    typed_like(call, ["A"], inverse)
}

fn cholesky(call: &Call) -> Result<Term> {
    let factor = each(call, [side(call, "A")?; 2], None, |matrix, out| {
        let factors = matrix.transpose().llt(Side::Lower).map_err(|_| "not positive definite")?;
        out.transpose_mut().copy_from_triangular_lower(factors.L());
        Ok(())
    })?;
    typed_like(call, ["A"], factor)
}

/// Overwrites `sides` with the solution of a triangular system.
fn solve(
    matrix: MatRef<f64>,
    lower: bool,
    sides: MatMut<f64>,
) -> std::result::Result<(), &'static str> {
    let solve =
        if lower { solve_lower_triangular_in_place } else { solve_upper_triangular_in_place };
    (!has_zero_on_diagonal(matrix)).then(|| solve(matrix, sides, Par::Seq)).ok_or("singular")
}

fn cholesky_inverse(call: &Call) -> Result<Term> {
    let inverse = each(call, [side(call, "A")?; 2], None, |matrix, mut out| {
        out.as_mut().diagonal_mut().fill(1.0);
        solve(matrix, false, out)
    })?;
    typed_like(call, ["A"], inverse.then(|inverse| batched(inverse, &transposed(inverse, true)?)))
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
    // On MXNet's right, R's view of both is already the usual system. On its left, both turn.
    let solution = each(call, [dims[0], dims[1]], Some(&b), |matrix, out| {
        let turned = flip == right;
        solve(
            if turned { matrix.transpose() } else { matrix },
            lower == turned,
            if right { out } else { out.transpose_mut() },
        )
    })?;
    typed_like(call, ["A", "B"], scaled(call, "alpha", solution)?)
}

fn lq(call: &Call) -> Result<Vec<Term>> {
    let (rows, columns) = match *call.dims("A")? {
        [rows, columns, ..] if rows >= columns => (rows, columns),
        _ => {
            return Err(wrong_dims(
                "A",
                call.dims("A")?,
                "needs two, the first no less than the second",
            ));
        }
    };
    let both = each(call, [rows + columns, columns], None, |matrix, out| {
        let (factors, (mut q, mut r)) = (matrix.qr(), out.split_at_row_mut(rows));
        q.copy_from(factors.compute_thin_Q());
        r.copy_from_triangular_upper(factors.thin_R());
        Ok(())
    })?;
    let part =
        |start, count| typed_like(call, ["A"], both.then(|both| both.sliced(0, start, count, 1)));
    Ok(vec![part(0, rows)?, part(rows, columns)?])
}

operators! {
    name: "factorisations",
    title: "Determinants, inverses and factorisations",
    about: "These are the only operators that visit the host. They run there in float64, on one thread, \
        and Ctrl-C stops them only between matrices. MXNet sees each matrix transposed, so its lower \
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
