//! Solving, determinants, and Cholesky and eigen decompositions, for non-empty square matrices.

use mxnd_host::MatRef;
use mxnd_host::factors::{self, DOUBTFUL, Lu, scaled, unit_scale};
use mxnd_runtime::{Array, Device};
use mxnd_tensor::{Factorisation, Order, Result};

use super::factored::{Factored, identity};
use super::{from_host, is_finite, on_host};
use crate::Term;

/// Up to this condition number, multiplying by the inverse loses no digits that matter.
const TAME: f64 = 1e4;
/// With this many right-hand sides, a product on their device beats solving on the host.
const MANY_SIDES: usize = 128;
/// A triangular system with more rows than this and many right-hand sides is solved in halves.
const SMALL_TRIANGLE: usize = 128;

/// Records the factorisation `kind` as a node of the graph, as a traced matrix or a GPU needs, and
/// returns its one result.
fn recorded(kind: Factorisation, a: &Array, b: Option<&Array>) -> Result<Option<Term>> {
    Ok(Factored::if_sound(kind, a, b)?.map(|mut results| results.remove(0)))
}

/// Whether `a` is on a GPU that should do this factorisation itself.
fn stays_on_gpu(kind: Factorisation, a: &Array) -> bool {
    kind.suits_gpu(a.dims()[0]) && a.device() != Device::Cpu
}

fn identity_like(a: &Array) -> Result<Array> {
    identity(a.dims()[0], 1, a.placement()).get()
}

/// The solution of `a x = b`, or with no `b` the inverse of `a`.
pub fn solve(a: &Array, b: Option<&Array>) -> Result<Option<Term>> {
    if a.is_traced() || b.is_some_and(Array::is_traced) {
        return recorded(
            Factorisation::Solve,
            a,
            Some(&b.cloned().map_or_else(|| identity_like(a), Ok)?),
        );
    }
    let placement = b.map_or(Ok(a.placement()), |b| b.placement().join(a.placement()))?;
    let factorised = on_host(a, |a| {
        let lu = Some(Lu::new(a)).filter(|lu| !lu.is_singular())?;
        let condition = factors::one_norm(a) * lu.inverse_norm();
        (condition < DOUBTFUL).then_some((lu, condition))
    })?;
    let Some((lu, condition)) = factorised else { return Ok(None) };
    let inverse = || from_host(lu.inverse().as_ref(), placement);
    match b {
        None => Ok(Some(inverse())),
        Some(b) if b.dims()[1] >= MANY_SIDES.max(a.dims()[0]) && condition < TAME => {
            Ok(Some(inverse().times(&b.into())))
        }
        Some(b) => {
            let solution = on_host(b, |b| {
                let mut sides = b.to_owned();
                lu.solve(sides.as_mut());
                Some(sides)
            })?;
            Ok(solution.map(|x| from_host(x.as_ref(), placement)))
        }
    }
}

/// The solution of `a x = b`, reading only the `lower` or upper triangle of `a`.
pub fn solve_triangular(a: &Array, lower: bool, b: &Array) -> Result<Option<Term>> {
    let kind = Factorisation::Triangular { lower };
    if a.is_traced() || b.is_traced() {
        return recorded(kind, a, Some(b));
    }
    if stays_on_gpu(kind, a) {
        // A singular triangle gives NaN, so checking that the solution is finite detects it too.
        let solution = Factored::new(kind, a, Some(b))?.results[0].reshaped(&b.dims()[..2]);
        return Ok(is_finite(&solution.get()?)?.then_some(solution));
    }
    if b.dims()[1] >= MANY_SIDES && !is_finite(b)? {
        return Ok(None);
    }
    by_halves(a, lower, b)
}

fn by_halves(a: &Array, lower: bool, b: &Array) -> Result<Option<Term>> {
    let (side, has_many) = (a.dims()[0], b.dims()[1] >= MANY_SIDES);
    if !has_many || side <= SMALL_TRIANGLE {
        return in_one_piece(a, lower, b, has_many);
    }
    // The rows that can be solved on their own, and the others, each as a start and a count.
    let halves = [(0, side / 2), (side / 2, side - side / 2)];
    let [first, second] = if lower { halves } else { [halves[1], halves[0]] };
    let rows = |x: &Array, (start, count)| Term::from(x).sliced(0, start, count);
    let block = |own, (start, count)| rows(a, own).sliced(1, start, count);
    let solve = |own, sides: Term| by_halves(&block(own, own).get()?, lower, &sides.get()?);
    let Some(known) = solve(first, rows(b, first))? else { return Ok(None) };
    let left = rows(b, second) - block(second, first).times(&known);
    let Some(rest) = solve(second, left)? else { return Ok(None) };
    Ok(Some(Term::joined(&if lower { [known, rest] } else { [rest, known] }, 0)))
}

fn in_one_piece(a: &Array, lower: bool, b: &Array, has_many: bool) -> Result<Option<Term>> {
    let placement = a.placement().join(b.placement())?;
    let tame_inverse = |a: MatRef<f64>| {
        let inverse = factors::invert_triangular(a, lower)?;
        let condition = factors::one_norm(a) * factors::one_norm(inverse.as_ref());
        (condition < TAME).then_some(inverse)
    };
    if has_many && let Some(inverse) = on_host(a, tame_inverse)? {
        return Ok(Some(from_host(inverse.as_ref(), placement).times(&b.into())));
    }
    let Some(mut sides) = on_host(b, |b| Some(b.to_owned()))? else { return Ok(None) };
    let solved = on_host(a, |a| factors::solve_triangular(a, lower, sides.as_mut()))?;
    Ok(solved.map(|()| from_host(sides.as_ref(), placement)))
}

/// The upper triangle `r` for which `r'r` is `a`, of which only the upper triangle is read.
pub fn cholesky(a: &Array) -> Result<Option<Term>> {
    if a.is_traced() || stays_on_gpu(Factorisation::Cholesky, a) {
        return recorded(Factorisation::Cholesky, a, None);
    }
    // faer works on lower triangles, and our kernels transpose several times as fast as it does.
    let (placement, mut factor) = (a.placement(), None);
    on_host(&a.permuted(&[1, 0])?.contiguous(Order::Column)?, |a| {
        factors::with_cholesky(a, &mut |lower| {
            factor = factors::has_clear_pivots(a, lower).then(|| from_host(lower, placement));
        })
    })?;
    Ok(factor.map(|lower| lower.transposed().then(|upper| upper.contiguous(Order::Column))))
}

/// The inverse of `r'r`, for the upper triangle `r`.
pub fn cholesky_inverse(r: &Array) -> Result<Option<Term>> {
    let inverse = match r.is_traced() || stays_on_gpu(Factorisation::Triangular { lower: false }, r)
    {
        true => solve_triangular(r, false, &identity_like(r)?)?,
        false => on_host(r, |r| factors::invert_triangular(r, false))?
            .map(|inverse| from_host(inverse.as_ref(), r.placement())),
    };
    Ok(inverse.map(|inverse| inverse.times(&inverse.transposed())))
}

/// The sign of the determinant and the log of its absolute value, as a column.
pub fn determinant(a: &Array) -> Result<Option<Term>> {
    if a.is_traced() {
        return Ok(recorded(Factorisation::Determinant, a, None)?.map(|own| own.sliced(0, 0, 2)));
    }
    on_host(a, |a| {
        let lu = Lu::new(a);
        let [sign, log, _] = lu.determinant();
        (sign != 0.0 && factors::one_norm(a) * lu.inverse_norm() < DOUBTFUL)
            .then(|| Term::column(&[sign, log]))
    })
}

/// Whether base R's `isSymmetric()` would surely return TRUE. Its tolerance is 100 times machine
/// epsilon, on average over the values that differ.
fn is_symmetric(a: MatRef<f64>) -> bool {
    let is_near = |i, j| (a[(i, j)] - a[(j, i)]).abs() <= 50.0 * f64::EPSILON * a[(i, j)].abs();
    (0..a.ncols()).all(|j| (j..a.nrows()).all(|i| is_near(i, j)))
}

/// The eigenvalues, greatest first, and then the eigenvectors if they are wanted. Unless `a` is
/// `known` to be symmetric, that is checked.
pub fn eigen(a: &Array, known: bool, with_vectors: bool) -> Result<Option<Vec<Term>>> {
    let spectrum = on_host(a, |a| {
        let scale = unit_scale(a).filter(|_| known || is_symmetric(a))?;
        let mut spectrum = factors::symmetric_eigen(scaled(a, scale).as_ref(), with_vectors)?;
        spectrum.values.iter_mut().for_each(|value| *value /= scale);
        Some(spectrum)
    })?;
    Ok(spectrum.map(|own| {
        let vectors = own.vectors.iter().map(|all| from_host(all.as_ref(), a.placement()));
        [Term::column(&own.values)].into_iter().chain(vectors).collect()
    }))
}
