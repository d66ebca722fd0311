//! QR and singular value decompositions, for which a tall matrix stays on its device.
//!
//! The Cholesky factor of `x'x` is the `r` of `x = qr`, and so `q` takes one more product. That
//! squares the condition number, but a second round on the approximate `q` restores the accuracy
//! (CholeskyQR2, Fukaya and others, 2014).

use mxnd_host::factors::{self, Spectrum, product};
use mxnd_host::{Mat, MatRef};
use mxnd_runtime::Array;
use mxnd_tensor::{DType, Result};

use super::{from_host, is_finite, on_host};
use crate::Term;

/// The largest condition numbers, with columns scaled to length 1, for which one round and two
/// rounds are accurate enough.
const ONE_ROUND: f64 = 30.0;
const TWO_ROUNDS: f64 = 1e4;

/// A factorisation `x = qr`, where `q` is `basis` times the small matrix `mixing`. `q` is not
/// formed, so that `mixing` can be merged into the next product.
struct Orthogonal {
    basis: Term,
    mixing: Mat<f64>,
    r: Mat<f64>,
}

impl Orthogonal {
    /// Does one round of Cholesky QR on `basis`, and also returns a bound on its condition number.
    fn rough(basis: Term) -> Result<Option<(Orthogonal, f64)>> {
        let gram = basis.transposed().times(&basis).get()?;
        on_host(&gram, |gram| {
            let lengths = || (0..gram.nrows()).map(|i| gram[(i, i)]);
            // Squares that are near the least double have lost digits.
            let r = lengths().all(|own| own > 1e-250).then(|| factors::cholesky(gram))??;
            let mixing = factors::invert_triangular(r.as_ref(), false)?;
            let rows = lengths().enumerate().map(|(i, own)| own * mixing.row(i).squared_norm_l2());
            let condition = rows.sum::<f64>().sqrt();
            Some((Orthogonal { basis, mixing, r }, condition))
        })
    }

    fn new(x: &Array) -> Result<Option<Orthogonal>> {
        let first = match Orthogonal::rough(Term::from(x).cast(DType::F64))? {
            Some((first, condition)) if condition <= ONE_ROUND => return Ok(Some(first)),
            Some((first, condition)) if condition <= TWO_ROUNDS => first,
            _ => return Ok(None),
        };
        let rough = first.basis.times(&from_host(first.mixing.as_ref(), x.placement()));
        Ok(Orthogonal::rough(rough)?.map(|(second, _)| Orthogonal {
            r: product(second.r.as_ref(), first.r.as_ref()),
            ..second
        }))
    }

    /// The `count` rows of `q` from `start` on, times `right`.
    fn times(&self, [start, count]: [usize; 2], right: MatRef<f64>) -> Term {
        let right = product(self.mixing.as_ref(), right);
        let rows = self.basis.sliced(0, start, count);
        rows.then(|own| rows.times(&from_host(right.as_ref(), own.placement())).get())
    }
}

/// The singular values of a matrix on the host, with its thin `u` and `v` if they are wanted.
pub fn host_svd(matrix: MatRef<f64>, with_vectors: bool) -> Option<Spectrum> {
    let scale = factors::unit_scale(matrix)?;
    let mut spectrum = factors::svd(factors::scaled(matrix, scale).as_ref(), with_vectors)?;
    spectrum.values.iter_mut().for_each(|value| *value /= scale);
    Some(spectrum)
}

/// The singular values of a matrix that is not empty, and then the thin `u` and `v` if `decompose`
/// gives those. `decompose` computes an SVD on the host, as [`host_svd`] does.
///
/// A matrix that is far from square is first reduced to the triangle that LAPACK would make of it.
/// So if `decompose` is LAPACK's, the vectors have the signs that LAPACK would give for the whole
/// matrix.
pub fn svd(
    x: &Array,
    decompose: impl Fn(MatRef<f64>) -> Option<Spectrum>,
) -> Result<Option<Vec<Term>>> {
    let is_wide = x.dims()[1] > x.dims()[0];
    let tall = if is_wide { x.permuted(&[1, 0])? } else { x.clone() };
    let (rows, side) = (tall.dims()[0], tall.dims()[1]);
    let reduced = if rows >= 2 * side { Householder::new(&tall)? } else { None };
    let spectrum = match &reduced {
        Some(own) if is_wide => decompose(own.r.transpose()),
        Some(own) => decompose(own.r.as_ref()),
        None => on_host(x, decompose)?,
    };
    Ok(spectrum.map(|Spectrum { values, vectors }| {
        let factor = |(k, vectors): (usize, &Mat<f64>)| match &reduced {
            Some(own) if k == usize::from(is_wide) => {
                let signed = Mat::from_fn(side, side, |i, j| -own.flips[i] * vectors[(i, j)]);
                own.factors.times([0, rows], signed.as_ref())
            }
            _ => from_host(vectors.as_ref(), x.placement()),
        };
        [Term::column(&values)].into_iter().chain(vectors.iter().enumerate().map(factor)).collect()
    }))
}

/// What Householder QR would have given, rebuilt from Cholesky QR. The Householder vectors are the
/// lower LU factor of `I + q`, once each column of `q` has the sign that makes its pivot the larger
/// (Ballard and others, 2014).
struct Householder {
    factors: Orthogonal,
    flips: Vec<f64>,
    /// The LU factors of the top square of `I + q`. The lower one is not yet divided by the pivots.
    eliminated: Mat<f64>,
    /// The triangular factor, with the signs that Householder QR gives it.
    r: Mat<f64>,
}

impl Householder {
    fn new(x: &Array) -> Result<Option<Householder>> {
        /// A pivot of zero counts as positive, and rounding can leave it about this far from zero.
        const NOISE: f64 = 1e-14;
        let side = x.dims()[1];
        let Some(factors) = Orthogonal::new(x)? else { return Ok(None) };
        let top = factors.times([0, side], Mat::identity(side, side).as_ref()).get()?;
        let Some(mut work) = on_host(&top, |top| Some(top.to_owned()))? else { return Ok(None) };
        let mut flips = vec![1.0; side];
        for j in 0..side {
            flips[j] = if work[(j, j)] < -NOISE { -1.0 } else { 1.0 };
            work.col_as_slice_mut(j).iter_mut().for_each(|value| *value *= flips[j]);
            work[(j, j)] += 1.0;
            let column = work.col_as_slice(j)[j..].to_vec();
            for k in j + 1..side {
                let other = &mut work.col_as_slice_mut(k)[j..];
                let factor = other[0] / column[0];
                other.iter_mut().zip(&column).skip(1).for_each(|(own, by)| *own -= factor * by);
            }
        }
        let r = Mat::from_fn(side, side, |i, j| -flips[i] * factors.r[(i, j)]);
        Ok(Some(Householder { factors, flips, eliminated: work, r }))
    }
}

/// The `qr` and `qraux` of base R's `qr()`, for more rows than columns. A result is returned only
/// if the columns are so far from dependent that base R would pivot none of them.
pub fn qr(x: &Array) -> Result<Option<[Term; 2]>> {
    let (rows, side) = (x.dims()[0], x.dims()[1]);
    let Some(Householder { factors, flips, eliminated, r }) = Householder::new(x)? else {
        return Ok(None);
    };
    let pivots: Vec<f64> = (0..side).map(|j| eliminated[(j, j)]).collect();
    let inverse =
        factors::invert_triangular(eliminated.as_ref(), false).expect("pivots from 1 to 2");
    let to_vectors = Mat::from_fn(side, side, |i, j| flips[i] * inverse[(i, j)] * pivots[j]);
    let packed =
        Mat::from_fn(side, side, |i, j| if i > j { eliminated[(i, j)] } else { r[(i, j)] });
    let parts = [
        from_host(packed.as_ref(), x.placement()),
        factors.times([side, rows - side], to_vectors.as_ref()),
    ];
    Ok(Some([Term::joined(&parts, 0), Term::column(&pivots)]))
}

/// The Householder reflections of a `qr` with more rows than columns, as `q = I - v t v'`.
pub struct Reflections {
    /// The square top of `v`, and its other rows.
    vectors: [Term; 2],
    t: Term,
    side: usize,
}

impl Reflections {
    pub fn new(qr: &Array, qraux: &[f64]) -> Result<Option<Reflections>> {
        let (rows, side, packed) = (qr.dims()[0], qr.dims()[1], Term::from(qr));
        let unpack = |top: MatRef<f64>| {
            let value = |i: usize, j: usize| if i == j { qraux[j] } else { top[(i, j)] };
            Some(Mat::from_fn(side, side, |i, j| if i < j { 0.0 } else { value(i, j) }))
        };
        let Some(top) = on_host(&packed.sliced(0, 0, side).get()?, unpack)? else {
            return Ok(None);
        };
        let vectors =
            [from_host(top.as_ref(), qr.placement()), packed.sliced(0, side, rows - side)];
        let [above, below] = vectors.each_ref().map(|own| own.transposed().times(own));
        let t = on_host(&(above + below).get()?, |gram| {
            let inverse = |i: usize, j: usize| if i == j { qraux[j] } else { gram[(i, j)] };
            factors::invert_triangular(Mat::from_fn(side, side, inverse).as_ref(), false)
        })?;
        Ok(t.map(|t| Reflections { vectors, t: from_host(t.as_ref(), qr.placement()), side }))
    }

    /// `q y`, or `q'y` if `transposed`. `y` is split into top and other rows, as `vectors` is.
    fn apply(&self, y: &[Term; 2], transposed: bool) -> [Term; 2] {
        let [above, below] = [0, 1].map(|k| self.vectors[k].transposed().times(&y[k]));
        let t = if transposed { self.t.transposed() } else { self.t.clone() };
        let weights = t.times(&(above + below));
        [0, 1].map(|k| &y[k] - self.vectors[k].times(&weights))
    }

    /// What base R's `qr.<name>()` gives for the matrix `y`: "qy", "qty", "fitted" or "resid". For
    /// "coef" it is the first rows of `q'y`, which are still to be solved for.
    pub fn of(&self, name: &str, y: &Array) -> Result<Option<Term>> {
        if !is_finite(y)? {
            return Ok(None);
        }
        let (all, rest) = (Term::from(y).cast(DType::F64), y.dims()[0] - self.side);
        let parts = [all.sliced(0, 0, self.side), all.sliced(0, self.side, rest)];
        let [above, below] = self.apply(&parts, name != "qy");
        Ok(Some(match name {
            "coef" => above,
            "resid" => Term::joined(&self.apply(&[above * 0.0, below], false), 0),
            "fitted" => Term::joined(&self.apply(&[above, &parts[1] * 0.0], false), 0),
            _ => Term::joined(&[above, below], 0),
        }))
    }
}
