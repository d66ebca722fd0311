//! The graph's factorisations, on dense column-major values.

use faer::{MatMut, MatRef};
use mxnd_tensor::{Factorisation, Status};

use crate::factors::{self, DOUBTFUL, Lu};

/// Factorises the matrix `a`, with any right-hand sides `b`. `out` receives the results of `kind`
/// one after another, and then a [`Status`]. If the factorisation fails, the results are all NaN.
pub fn factorise(kind: Factorisation, sizes: [usize; 3], a: &[f64], b: &[f64], out: &mut [f64]) {
    let (status, values) = out.split_last_mut().expect("room for the status");
    let (mut results, mut rest) = (Vec::new(), &mut *values);
    for [rows, columns] in kind.results(sizes) {
        let own = rest.split_off_mut(..rows * columns).expect("room for the results");
        results.push(MatMut::from_column_major_slice_mut(own, rows, columns));
    }
    let [rows, columns, sides] = sizes;
    let a = MatRef::from_column_major_slice(a, rows, columns);
    let outcome = fill(kind, a, MatRef::from_column_major_slice(b, rows, sides), &mut results);
    if outcome.is_none() {
        values.fill(f64::NAN);
    }
    let sound = |is_sound| if is_sound { Status::Sound } else { Status::Doubtful };
    *status = f64::from(outcome.map_or(Status::Failed, sound) as u8);
}

/// Writes the results to `out`. Returns `Some(false)` if the matrix is so nearly singular that they
/// are doubtful, and `None` if there are no results.
fn fill(
    kind: Factorisation,
    a: MatRef<f64>,
    b: MatRef<f64>,
    out: &mut [MatMut<f64>],
) -> Option<bool> {
    match kind {
        Factorisation::Cholesky => {
            out[0].copy_from(factors::cholesky(a)?);
            return Some(factors::has_clear_pivots(a, out[0].as_ref()));
        }
        Factorisation::Solve => {
            let lu = Some(Lu::new(a)).filter(|lu| !lu.is_singular())?;
            out[0].copy_from(b);
            lu.solve(out[0].as_mut());
            return Some(factors::one_norm(a) * lu.inverse_norm() < DOUBTFUL);
        }
        Factorisation::Triangular { lower } => {
            out[0].copy_from(b);
            factors::solve_triangular(a, lower, out[0].as_mut())?;
        }
        Factorisation::Determinant => {
            out[0].copy_from(MatRef::from_column_major_slice(&Lu::new(a).determinant(), 3, 1));
        }
        Factorisation::Eigen | Factorisation::Svd => {
            let decompose =
                if kind == Factorisation::Svd { factors::svd } else { factors::symmetric_eigen };
            let scale = factors::is_finite(a).then(|| factors::unit_scale(a).unwrap_or(1.0))?;
            let spectrum = decompose(factors::scaled(a, scale).as_ref(), true)?;
            spectrum.values.iter().enumerate().for_each(|(k, own)| out[0][(k, 0)] = own / scale);
            out[1..].iter_mut().zip(spectrum.vectors).for_each(|(to, from)| to.copy_from(from));
        }
        Factorisation::Qr => {
            out.iter_mut().zip(factors::qr(a)).for_each(|(to, from)| to.copy_from(from));
        }
    }
    Some(true)
}
