//! The factorisations that the graph can hold. They are in float64, and most run only on the host.

use smallvec::{SmallVec, smallvec};

/// Work on each matrix `a` of a batch. `Solve` and `Triangular` also take right-hand sides `b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Factorisation {
    /// The upper triangle `r` for which `r'r` is `a`, of which only the upper triangle is read.
    Cholesky,
    /// The `x` for which `a x = b`.
    Solve,
    /// Like `Solve`, but reads only one triangle of `a`.
    Triangular { lower: bool },
    /// Three values: the determinant's sign, the log of its absolute value, and the determinant.
    Determinant,
    /// The eigenvalues, greatest first, and the eigenvectors. Only the lower triangle is read.
    Eigen,
    /// The singular values, `u` and `v` of a matrix with no more columns than rows.
    Svd,
    /// The thin `q` and the square `r`, with LAPACK's signs, of a matrix with no more columns than
    /// rows.
    Qr,
}

/// The outcome of factorising one matrix. It is stored as a float after that matrix's results.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Sound,
    /// There are results, but the matrix is so nearly singular that base R might refuse it.
    Doubtful,
    /// The results are NaN.
    Failed,
}

impl Factorisation {
    /// Whether a GPU has kernels for this, and a matrix of so many `rows` is worth their launches.
    pub fn suits_gpu(self, rows: usize) -> bool {
        matches!(self, Self::Cholesky | Self::Triangular { .. }) && rows > 128
    }

    /// The rows and columns of each result, given those of `a` and the columns of `b`.
    pub fn results(self, [rows, columns, sides]: [usize; 3]) -> SmallVec<[[usize; 2]; 3]> {
        match self {
            Self::Cholesky => smallvec![[rows, rows]],
            Self::Solve | Self::Triangular { .. } => smallvec![[rows, sides]],
            Self::Determinant => smallvec![[3, 1]],
            Self::Eigen => smallvec![[rows, 1], [rows, rows]],
            Self::Svd => smallvec![[columns, 1], [rows, columns], [columns, columns]],
            Self::Qr => smallvec![[rows, columns], [columns, columns]],
        }
    }

    /// How many numbers one matrix gives: its results end to end, and then its [`Status`].
    pub fn width(self, sizes: [usize; 3]) -> usize {
        1 + self.results(sizes).iter().map(|[rows, columns]| rows * columns).sum::<usize>()
    }
}
