//! Linear algebra. R has checked the shapes, and adds the names. NULL leaves a call to base R.

use extendr_api::prelude::*;
use mxnd_host::MatRef;
use mxnd_host::factors::Spectrum;
use mxnd_ops::linalg::covariance::{self, Association};
use mxnd_ops::linalg::factored::Factored;
use mxnd_ops::linalg::tall::{self, Reflections};
use mxnd_ops::linalg::{distance, square};
use mxnd_ops::statistics::real_type;
use mxnd_ops::{Operand, Term};
use mxnd_runtime::Array;
use mxnd_tensor::{DType, Factorisation, Result};

use super::gradient::argument;
use crate::call::{ask, guard};
use crate::class::set_class;
use crate::{export, import};

/// A vector is one column.
fn as_matrix(x: &Array) -> Result<Array> {
    if x.dims().len() == 2 { Ok(x.clone()) } else { x.reshaped(&[x.len(), 1]) }
}

fn matrix(x: &Robj) -> Result<Array> {
    as_matrix(&import::array(x, "x")?)
}

/// Two matrices, of which the second may be NULL, and the float type of a result from them.
fn pair(a: &Robj, b: &Robj) -> Result<(Array, Option<Array>, DType)> {
    if b.is_null() {
        return matrix(a).map(|a| (a.clone(), None, real_type(a.dtype())));
    }
    let [a, b]: [Operand; 2] = import::operands([(a, "x"), (b, "y")])?;
    Ok((as_matrix(&a.array)?, Some(as_matrix(&b.array)?), real_type(a.common_type(&b)?)))
}

fn ndarray(result: Option<Term>, dtype: DType) -> Result<Robj> {
    result.map_or(Ok(().into()), |own| export::ndarray(own.cast(dtype).get()?))
}

/// A plain matrix, which is backed by our array if it is large, or a proxy for one.
fn plain(result: &Term) -> Result<Robj> {
    let array = result.get()?;
    let values = Robj::from(export::summary(&array)?);
    export::set_dims(&values, Some(array.dims()));
    if array.is_traced() {
        set_class(&values);
    }
    Ok(values)
}

fn plain_list(results: Option<impl AsRef<[Term]>>) -> Result<Robj> {
    let Some(results) = results else { return Ok(().into()) };
    Ok(List::from_values(results.as_ref().iter().map(plain).collect::<Result<Vec<_>>>()?).into())
}

#[extendr]
fn ffi_solve(a: Robj, b: Robj) -> Robj {
    guard(|| {
        let (a, b, dtype) = pair(&a, &b)?;
        ndarray(square::solve(&a, b.as_ref())?, dtype)
    })
}

/// Solves a triangular system, using the first `side` rows of `a` and `b` and as many columns of
/// `a`.
#[extendr]
fn ffi_solve_triangular(a: Robj, b: Robj, side: f64, lower: bool, transpose: bool) -> Robj {
    guard(|| {
        let ((a, b, dtype), side) = (pair(&a, &b)?, side as usize);
        let a = Term::from(a).sliced(0, 0, side).sliced(1, 0, side);
        let a = if transpose { a.transposed() } else { a };
        let b = b.expect("sides").sliced(0, 0, side, 1)?;
        ndarray(square::solve_triangular(&a.get()?, lower != transpose, &b)?, dtype)
    })
}

/// The Cholesky factor, or for `invert` the inverse of the matrix whose factor `x` is.
#[extendr]
fn ffi_cholesky(x: Robj, invert: bool) -> Robj {
    guard(|| {
        let (x, work) =
            (matrix(&x)?, if invert { square::cholesky_inverse } else { square::cholesky });
        ndarray(work(&x)?, real_type(x.dtype()))
    })
}

#[extendr]
fn ffi_determinant(x: Robj) -> Robj {
    guard(|| square::determinant(&matrix(&x)?)?.map_or(Ok(().into()), |own| plain(&own)))
}

#[extendr]
fn ffi_eigen(x: Robj, known: bool, with_vectors: bool) -> Robj {
    guard(|| plain_list(square::eigen(&matrix(&x)?, known, with_vectors)?))
}

/// The singular values and vectors by R's own LAPACK, which chooses the signs that base R gives.
fn svd_in_r(matrix: MatRef<f64>) -> Option<Spectrum> {
    let (rows, columns) = matrix.shape();
    let given = RMatrix::new_matrix(rows, columns, |i, j| matrix[(i, j)]);
    let parts = ask(c"lapack_svd", Some(&given.into()));
    let parts: Vec<Robj> = parts.as_list()?.values().collect();
    let vectors = |part: &Robj| {
        let dims = import::dims(part);
        Some(MatRef::from_column_major_slice(part.as_real_slice()?, dims[0], dims[1]).to_owned())
    };
    let values = parts[0].as_real_slice()?.to_vec();
    Some(Spectrum { values, vectors: vec![vectors(&parts[1])?, vectors(&parts[2])?] })
}

/// A list of the singular values, then `v` if `factors` is at least 1, and then `u` if it is 2.
#[extendr]
fn ffi_svd(x: Robj, factors: i32, by_lapack: bool) -> Robj {
    guard(|| {
        let decompose = |matrix: MatRef<f64>| match by_lapack {
            true => svd_in_r(matrix),
            false => tall::host_svd(matrix, factors > 0),
        };
        plain_list(tall::svd(&matrix(&x)?, decompose)?.map(|mut all| {
            all[1..].reverse();
            all.truncate(1 + factors as usize);
            all
        }))
    })
}

/// The results of "eigen", "svd" or "qr" as nodes of the graph, for a traced matrix. The last two need
/// one with no more columns than rows.
#[extendr]
fn ffi_factorise(x: Robj, name: &str) -> Robj {
    let kind = match name {
        "eigen" => Factorisation::Eigen,
        "svd" => Factorisation::Svd,
        _ => Factorisation::Qr,
    };
    guard(|| plain_list(Factored::if_sound(kind, &matrix(&x)?, None)?))
}

/// A proxy for the plain `values`, which base R has worked out from those of `x`.
#[extendr]
fn ffi_made_from(values: Robj, x: Robj) -> Robj {
    guard(|| export::proxy(&argument(&values)?.made_from(&import::array(&x, "x")?)?))
}

#[extendr]
fn ffi_qr(x: Robj) -> Robj {
    guard(|| plain_list(tall::qr(&matrix(&x)?)?))
}

/// What base R's `qr.<name>()` gives, for the fields of a decomposition of full rank.
#[extendr]
fn ffi_qr_apply(name: &str, qr: Robj, qraux: &[f64], y: Robj) -> Robj {
    guard(|| {
        let (y, qr, dtype) = pair(&y, &qr)?;
        let (qr, side) = (qr.expect("a decomposition"), qraux.len());
        let Some(reflections) = Reflections::new(&qr, qraux)? else { return Ok(().into()) };
        let result = match reflections.of(name, &y)? {
            Some(top) if name == "coef" => {
                square::solve_triangular(&qr.sliced(0, 0, side, 1)?, false, &top.get()?)?
            }
            result => result,
        };
        ndarray(result, dtype)
    })
}

/// The covariances of the columns of `x` in its own float type.
#[extendr]
fn ffi_covariances(x: Robj) -> Robj {
    guard(|| {
        let x = matrix(&x)?;
        export::ndarray(covariance::covariances(&x, None, real_type(x.dtype()))?)
    })
}

/// A plain matrix of covariances or correlations. `y` may be NULL.
#[extendr]
fn ffi_association(x: Robj, y: Robj, correlate: bool, pairwise: bool) -> Robj {
    guard(|| {
        let (x, y, _) = pair(&x, &y)?;
        let Association { values, is_doubtful } = match (pairwise, correlate) {
            (true, _) => covariance::pairwise(&x, y.as_ref(), correlate)?,
            (false, true) => covariance::correlations(&x, y.as_ref())?,
            _ => return plain(&covariance::covariances(&x, y.as_ref(), DType::F64).into()),
        };
        let values = plain(&values)?;
        Ok(if is_doubtful.anywhere()? { ().into() } else { values })
    })
}

#[extendr]
fn ffi_distances(x: Robj, power: f64) -> Robj {
    guard(|| export::summary(&distance::distances(&matrix(&x)?, power)?))
}

extendr_module! {
    mod linalg;
    fn ffi_solve;
    fn ffi_solve_triangular;
    fn ffi_cholesky;
    fn ffi_determinant;
    fn ffi_eigen;
    fn ffi_svd;
    fn ffi_factorise;
    fn ffi_made_from;
    fn ffi_qr;
    fn ffi_qr_apply;
    fn ffi_covariances;
    fn ffi_association;
    fn ffi_distances;
}
