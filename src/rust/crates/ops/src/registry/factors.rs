//! Factorisations, which faer does on the host in float64.

use mxnd_host::factors::{self, Lu};
use mxnd_host::{MatMut, MatRef};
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
        [out[(0, 0)], out[(1, 0)], out[(2, 0)]] = Lu::new(matrix).determinant();
        Ok(())
    })?;
    let (all, batch) = (typed_like(call, ["A"], all)?, &call.dims("A")?[2..]);
    Ok([0, 1, 2].map(|row| all.then(|all| all.sliced(0, row, 1, 1)).reshaped(batch)))
}

fn inverse(call: &Call) -> Result<Term> {
    let inverse = each(call, [side(call, "A")?; 2], None, |matrix, mut out| {
        let lu = Lu::new(matrix);
        (!lu.is_singular()).then(|| out.copy_from(lu.inverse())).ok_or("singular")
    })?;
    typed_like(call, ["A"], inverse)
}

fn cholesky(call: &Call) -> Result<Term> {
    let factor = each(call, [side(call, "A")?; 2], None, |matrix, mut out| {
        out.copy_from(factors::cholesky(matrix).ok_or("not positive definite")?);
        Ok(())
    })?;
    typed_like(call, ["A"], factor)
}

fn cholesky_inverse(call: &Call) -> Result<Term> {
    let inverse = each(call, [side(call, "A")?; 2], None, |matrix, mut out| {
        out.copy_from(factors::invert_triangular(matrix, false).ok_or("singular")?);
        Ok(())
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
        factors::solve_triangular(
            if turned { matrix.transpose() } else { matrix },
            lower == turned,
            if right { out } else { out.transpose_mut() },
        )
        .ok_or("singular")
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
        let ([q, r], (mut above, mut below)) = (factors::qr(matrix), out.split_at_row_mut(rows));
        above.copy_from(q);
        below.copy_from(r);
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
