//! Factorisations, and solving with them.

use faer::linalg::solvers::{DenseSolveCore, PartialPivLu, Solve};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Mat, MatMut, MatRef, Par, Side};

/// The estimated condition number from which a solution counts as doubtful. Base R refuses a matrix
/// above 4.5e15, and this is lower because an estimate may fall well short.
pub const DOUBTFUL: f64 = 1e13;

pub fn product(left: MatRef<f64>, right: MatRef<f64>) -> Mat<f64> {
    left * right
}

pub fn is_finite(matrix: MatRef<f64>) -> bool {
    let by_columns = if matrix.row_stride() == 1 { matrix } else { matrix.transpose() };
    // Looking at all of a column without stopping early lets the loop vectorise.
    by_columns.col_iter().all(|column| match column.try_as_col_major() {
        Some(dense) => dense.as_slice().iter().fold(true, |all, value| all & value.is_finite()),
        None => column.is_all_finite(),
    })
}

fn has_zero_on_diagonal(matrix: MatRef<f64>) -> bool {
    matrix.diagonal().column_vector().iter().any(|&value| value == 0.0)
}

/// The 1-norm, which is the greatest sum of the absolute values in a column.
pub fn one_norm(matrix: MatRef<f64>) -> f64 {
    let sums = matrix.col_iter().map(|column| column.norm_l1());
    sums.fold(0.0, |most, sum| if sum > most || sum.is_nan() { sum } else { most })
}

/// A power of two that brings the values near 1, so that iterations on them neither overflow nor stop
/// too soon. It is `None` if the 1-norm is so small or so large that this power is not a normal number.
pub fn unit_scale(matrix: MatRef<f64>) -> Option<f64> {
    Some((-one_norm(matrix).log2().round()).exp2()).filter(|scale| scale.is_normal())
}

pub fn scaled(matrix: MatRef<f64>, scale: f64) -> Mat<f64> {
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)] * scale)
}

/// Whether every pivot of the Cholesky `factor` of `matrix` is larger than rounding error. A pivot
/// that is only rounding error may come out with the other sign in base R.
pub fn has_clear_pivots(matrix: MatRef<f64>, factor: MatRef<f64>) -> bool {
    (0..matrix.nrows()).all(|i| factor[(i, i)].powi(2) > 16.0 * f64::EPSILON * matrix[(i, i)])
}

/// Calls `read` with the lower Cholesky factor `L`, for which `LL'` is `matrix`. Only the lower
/// triangle of `matrix` is read. Returns `None` unless it is positive definite.
pub fn with_cholesky(matrix: MatRef<f64>, read: &mut dyn FnMut(MatRef<f64>)) -> Option<()> {
    matrix.llt(Side::Lower).ok().map(|factors| read(factors.L()))
}

/// Returns the upper Cholesky factor, as R does, reading only the upper triangle of `matrix`.
/// Returns `None` unless it is positive definite.
pub fn cholesky(matrix: MatRef<f64>) -> Option<Mat<f64>> {
    let mut upper = Mat::new();
    with_cholesky(matrix.transpose(), &mut |lower| upper = lower.transpose().to_owned())?;
    Some(upper)
}

/// Overwrites `sides` with the solution of a triangular system, unless that is singular.
pub fn solve_triangular(matrix: MatRef<f64>, lower: bool, sides: MatMut<f64>) -> Option<()> {
    let solve =
        if lower { solve_lower_triangular_in_place } else { solve_upper_triangular_in_place };
    (!has_zero_on_diagonal(matrix)).then(|| solve(matrix, sides, Par::Seq))
}

pub fn invert_triangular(matrix: MatRef<f64>, lower: bool) -> Option<Mat<f64>> {
    let mut inverse = Mat::identity(matrix.nrows(), matrix.nrows());
    solve_triangular(matrix, lower, inverse.as_mut()).map(|()| inverse)
}

/// The thin `Q` and the square `R` of a matrix with no more columns than rows, in LAPACK's signs.
pub fn qr(matrix: MatRef<f64>) -> [Mat<f64>; 2] {
    let factors = matrix.qr();
    [factors.compute_thin_Q(), factors.thin_R().to_owned()]
}

/// A square matrix, factorised with row exchanges.
pub struct Lu(PartialPivLu<f64>);

impl Lu {
    pub fn new(matrix: MatRef<f64>) -> Lu {
        Lu(matrix.partial_piv_lu())
    }

    pub fn is_singular(&self) -> bool {
        has_zero_on_diagonal(self.0.U())
    }

    pub fn inverse(&self) -> Mat<f64> {
        self.0.inverse()
    }

    pub fn solve(&self, sides: MatMut<f64>) {
        self.0.solve_in_place(sides);
    }

    /// Hager's estimate of the [`one_norm`] of the inverse, which takes a few solves. It is seldom
    /// less than a third of the truth, and never more than it.
    pub fn inverse_norm(&self) -> f64 {
        let side = self.0.U().nrows();
        // Unequal weights, so that no symmetry of the matrix cancels the first guess.
        let total = (0..side).map(|i| (side + i) as f64).sum::<f64>();
        let (mut x, mut norm) = (Mat::from_fn(side, 1, |i, _| (side + i) as f64 / total), 0.0);
        for _ in 0..4 {
            self.solve(x.as_mut());
            let size = one_norm(x.as_ref());
            if size.is_nan() || size <= norm {
                return if size.is_nan() { size } else { norm };
            }
            norm = size;
            let mut slopes = Mat::from_fn(side, 1, |i, _| x[(i, 0)].signum());
            self.0.solve_transpose_in_place(slopes.as_mut());
            let steepest =
                (0..side).max_by(|&i, &j| slopes[(i, 0)].abs().total_cmp(&slopes[(j, 0)].abs()));
            x = Mat::from_fn(side, 1, |i, _| f64::from(Some(i) == steepest));
        }
        norm
    }

    /// The sign of the determinant, the log of its absolute value, and the determinant itself.
    pub fn determinant(&self) -> [f64; 3] {
        let mut order = self.0.P().arrays().0.to_vec();
        let (mut sign, mut log, mut size) = (1.0, 0.0, 1.0);
        for i in 0..order.len() {
            while order[i] != i {
                let other = order[i];
                order.swap(i, other);
                sign = -sign;
            }
            let pivot = self.0.U()[(i, i)];
            // Stop at a zero pivot, since the later ones were computed by dividing by it.
            if pivot == 0.0 {
                return [0.0, f64::NEG_INFINITY, 0.0];
            }
            (sign, log, size) = (sign * pivot.signum(), log + pivot.abs().ln(), size * pivot.abs());
        }
        // The product is more accurate than `exp(log)`, unless it overflowed or underflowed on the
        // way.
        [sign, log, sign * if f64::is_normal(size) { size } else { f64::exp(log) }]
    }
}

/// The values of a decomposition, greatest first, and the vectors that go with them, if any were
/// asked for.
pub struct Spectrum {
    pub values: Vec<f64>,
    pub vectors: Vec<Mat<f64>>,
}

/// The eigenvalues of a symmetric matrix, of which only the lower triangle is read. None if the
/// iteration fails.
pub fn symmetric_eigen(matrix: MatRef<f64>, with_vectors: bool) -> Option<Spectrum> {
    let (mut values, vectors) = if with_vectors {
        let eigen = matrix.self_adjoint_eigen(Side::Lower).ok()?;
        let values = eigen.S().column_vector().iter().copied().collect();
        (values, vec![eigen.U().reverse_cols().to_owned()])
    } else {
        (matrix.self_adjoint_eigenvalues(Side::Lower).ok()?, Vec::new())
    };
    values.reverse();
    Some(Spectrum { values, vectors })
}

/// The singular values, with the thin `U` and `V`. None if the iteration fails.
pub fn svd(matrix: MatRef<f64>, with_vectors: bool) -> Option<Spectrum> {
    if !with_vectors {
        return Some(Spectrum { values: matrix.singular_values().ok()?, vectors: Vec::new() });
    }
    let svd = matrix.thin_svd().ok()?;
    let values = svd.S().column_vector().iter().copied().collect();
    Some(Spectrum { values, vectors: vec![svd.U().to_owned(), svd.V().to_owned()] })
}
