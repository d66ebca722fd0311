//! Base R's linear algebra, in float64.
//!
//! Work that grows with the rows of a tall matrix is composed of products, so it runs on the
//! matrix's device. Square matrices are factorised on the host: at once, or as nodes of the graph
//! if they are traced. Large Cholesky factors and triangular solves on a GPU are nodes too, and
//! stay there.
//!
//! Base R has its own errors and rules for matrices that are singular or not finite. For those, and
//! for nearly singular ones, a function here returns None, so that base R can take the call.

pub mod covariance;
pub mod distance;
pub mod factored;
pub mod square;
pub mod tall;

use mxnd_host::{MatRef, factors};
use mxnd_runtime::profile::{Activity, timed};
use mxnd_runtime::{Array, Placement};
use mxnd_tensor::{DType, Op, Order, Result};

use crate::Term;
use crate::reduce::Reduction;

/// Calls `work` on the matrix `x` on the host. Returns None if any value is not finite.
fn on_host<T>(x: &Array, work: impl FnOnce(MatRef<f64>) -> Option<T>) -> Result<Option<T>> {
    // faer takes either order, so a transposed matrix is read where it lies.
    let by_rows = !x.is_laid_out(Order::Column) && x.is_laid_out(Order::Row);
    let dense = if by_rows { x.permuted(&[1, 0])? } else { x.clone() };
    if dense.is_laid_out(Order::Column) {
        dense.wait()?;
    }
    dense.read(DType::F64, |values: &[f64]| {
        let matrix = MatRef::from_column_major_slice(values, dense.dims()[0], dense.dims()[1]);
        let matrix = if by_rows { matrix.transpose() } else { matrix };
        timed(Activity::Library, 0, || {
            Ok(factors::is_finite(matrix).then(|| work(matrix)).flatten())
        })
    })
}

fn from_host(matrix: MatRef<f64>, placement: Placement) -> Term {
    let fill = |values: &mut [f64]| {
        let (rows, columns) = matrix.shape();
        mxnd_host::MatMut::from_column_major_slice_mut(values, rows, columns).copy_from(matrix);
        Ok(())
    };
    Term::from(Array::filled(&[matrix.nrows(), matrix.ncols()], DType::F64, fill))
        .then(|array| array.placed(placement))
}

/// Whether the sum of `x` is finite. This is false if a value is not, but also if the sum
/// overflows.
fn is_finite(x: &Array) -> Result<bool> {
    let total = Term::from(x).reduce(Reduction::Sum, &Order::Column.axes(x.dims().len()), false);
    total.test(Op::IsFinite).anywhere()
}
