//! Linear filters and the Fourier transform.

use mxnd_host::fourier::{self, Complex64};
use mxnd_runtime::Array;
use mxnd_runtime::profile::{Activity, timed};
use mxnd_tensor::scalar::Real;
use mxnd_tensor::{DType, Result};

use crate::Term;
use crate::reduce::Reduction;

/// A filter with up to this many weights is one elementwise kernel, with the weights as constants.
const FEW_WEIGHTS: usize = 16;

/// The float64 sums of `weights[j] * x[i + ahead - j]` down each column of a matrix, which has at
/// least as many rows as there are weights. A window that passes an end of the column wraps round
/// if `circular`, and otherwise gives NA.
pub fn convolution(x: &Array, weights: &[f64], ahead: usize, circular: bool) -> Result<Array> {
    let ([rows, columns], width) = ([x.dims()[0], x.dims()[1]], weights.len());
    let (mut values, behind) = (Term::from(x).cast(DType::F64), width - 1 - ahead);
    if circular {
        let ends = [values.sliced(0, rows - behind, behind), values.sliced(0, 0, ahead)];
        values = Term::joined(&[ends[0].clone(), values, ends[1].clone()], 0);
    }
    let count = if circular { rows } else { rows - width + 1 };
    let sums = if width <= FEW_WEIGHTS {
        let term = |(j, &weight): (usize, &f64)| values.sliced(0, width - 1 - j, count) * weight;
        weights.iter().enumerate().map(term).reduce(|sum, term| sum + term).expect("a weight")
    } else {
        let weights = Term::column(weights).reversed(0).reshaped(&[1, width]);
        let products = values.then(|all| all.windows(0, width)) * weights;
        products.reduce(Reduction::Sum, &[1], false).reshaped(&[count, columns])
    };
    let sums = sums.or(Term::na(DType::F64));
    if circular { sums.get() } else { sums.padded(0, [behind, ahead], f64::NAN).get() }
}

/// The float64 `y[i] = x[i] + sum(weights[j] * y[i - 1 - j])` down each column of a matrix that is
/// not empty. `earlier` has the values before each column, the latest first. Each value needs the
/// one before it, so this is a loop on the host.
pub fn recursion(x: &Array, weights: &[f64], earlier: &[f64]) -> Result<Array> {
    let (rows, order) = (x.dims()[0], weights.len());
    let column = |((x, y), earlier): ((&[f64], &mut [f64]), &[f64])| {
        for i in 0..rows {
            let past = y[..i].iter().rev().chain(earlier);
            let sum = weights.iter().zip(past).fold(x[i], |sum, (weight, own)| sum + own * weight);
            if sum.is_nan() {
                return y[i..].fill(f64::NA);
            }
            y[i] = sum;
        }
    };
    let fill = |out: &mut [f64]| {
        x.read(DType::F64, |values: &[f64]| {
            let columns = values.chunks(rows).zip(out.chunks_mut(rows)).zip(earlier.chunks(order));
            timed(Activity::Library, 0, || {
                columns.for_each(column);
                Ok(())
            })
        })
    };
    Array::filled(x.dims(), DType::F64, fill)?.placed(x.placement())
}

/// Transforms `values`, an array of `dims` that is not empty, along its first `rank` axes.
pub fn fourier(values: &mut [Complex64], dims: &[usize], rank: usize, inverse: bool) -> Result<()> {
    timed(Activity::Library, 0, || {
        fourier::transform(values, dims, rank, inverse);
        Ok(())
    })
}
