//! Covariances and correlations of the columns of matrices that have at least two rows.

use mxnd_runtime::Array;
use mxnd_tensor::Op::*;
use mxnd_tensor::{DType, Result};

use crate::Term;
use crate::reduce::Reduction::Sum;
use crate::statistics::{centres, rescaling};

/// Columns minus their means, times a power of two that keeps their products within range.
#[derive(Clone)]
struct Centred {
    values: Term,
    scale: Term,
}

impl Centred {
    fn new(x: &Array, dtype: DType, na_rm: bool) -> Result<Centred> {
        let scale = rescaling(&Term::from(x).cast(dtype), &[0], dtype);
        let scaled = (Term::from(x).cast(dtype) * &scale).get()?;
        let values = Term::from(&scaled) - centres(&scaled, &[0], na_rm).cast(dtype);
        Ok(Centred { values, scale })
    }

    fn both(x: &Array, y: Option<&Array>, dtype: DType, na_rm: bool) -> Result<[Centred; 2]> {
        let x = Centred::new(x, dtype, na_rm)?;
        Ok([x.clone(), y.map_or(Ok(x), |y| Centred::new(y, dtype, na_rm))?])
    }
}

fn cross(a: &Term, b: &Term) -> Term {
    a.transposed().times(b)
}

/// The covariances of the columns of `x` with those of `y`, or with their own, in the float
/// `dtype`.
pub fn covariances(x: &Array, y: Option<&Array>, dtype: DType) -> Result<Array> {
    let [a, b] = Centred::both(x, y, dtype, false)?;
    (cross(&a.values, &b.values) / (x.dims()[0] - 1) / a.scale.transposed() / b.scale).get()
}

/// Float64 `values`, and a logical that is true somewhere if base R might answer differently.
pub struct Association {
    pub values: Term,
    pub is_doubtful: Term,
}

fn is_diagonal(x: &Array) -> Term {
    let [rows, columns] = [0, 1].map(|axis| Term::positions(axis, x.dims()[1], x.placement()));
    rows.is(Eq, columns)
}

/// The correlations of the columns of `x` with those of `y`, or with their own. A constant column
/// is doubtful, since base R warns of it.
pub fn correlations(x: &Array, y: Option<&Array>) -> Result<Association> {
    let [a, b] = Centred::both(x, y, DType::F64, false)?;
    let [first, second] =
        [&a, &b].map(|own| own.values.square().reduce(Sum, &[0], false).map(Sqrt));
    let is_flat = |lengths: &Term| lengths.is(Eq, 0.0).reduce(Sum, &[1], true);
    let values = (cross(&a.values, &b.values) / (first.transposed() * &second)).clamp(-1.0, 1.0);
    Ok(Association {
        values: if y.is_none() { is_diagonal(x).choose(1.0, values) } else { values },
        is_doubtful: is_flat(&first).exactly(Add, is_flat(&second)).is(Ne, 0.0),
    })
}

/// Covariances or correlations, each over the rows in which neither of its columns is missing.
///
/// The deviations are from the means of whole columns, and are corrected by their sums over those
/// rows. A pair is doubtful if that cancels many digits, as it does when a column is constant in
/// those rows.
pub fn pairwise(x: &Array, y: Option<&Array>, correlate: bool) -> Result<Association> {
    let [a, b] = Centred::both(x, y, DType::F64, true)?;
    let [(u, has_u), (v, has_v)] = [(&a, x), (&b, y.unwrap_or(x))].map(|(centred, own)| {
        let is_missing = Term::from(own).test(IsNa);
        (is_missing.choose(0.0, &centred.values), is_missing.choose(0.0, 1.0))
    });
    let counts = cross(&has_u, &has_v);
    let sums = [cross(&u, &has_v), cross(&has_u, &v)];
    let squares = [cross(&u.square(), &has_v), cross(&has_u, &v.square())];
    let spreads = [0, 1].map(|k| &squares[k] - sums[k].square() / &counts);
    let [first, second] = [0, 1].map(|k| spreads[k].is(Le, &squares[k] * 1e-4).or(1.0));
    let products = cross(&u, &v) - &sums[0] * &sums[1] / &counts;
    let values = match correlate {
        true => (products / (spreads[0].map(Sqrt) * spreads[1].map(Sqrt))).clamp(-1.0, 1.0),
        false => products / (&counts - 1.0) / a.scale.transposed() / b.scale,
    };
    let values = if correlate && y.is_none() { is_diagonal(x).choose(1.0, values) } else { values };
    Ok(Association { values, is_doubtful: first.with(Or, second) })
}
