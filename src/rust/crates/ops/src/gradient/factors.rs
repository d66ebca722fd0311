//! The gradient rules for factorisations. Every array here is a float64 batch of matrices.

use mxnd_runtime::tape::Step;
use mxnd_tensor::{Factorisation, Op};

use super::scalar::chain;
use crate::Term;
use crate::linalg::factored::{Factored, identity, results};

fn turned(x: &Term) -> Term {
    x.then(|x| x.permuted(&[1, 0, 2]))
}

/// `x` on and below the diagonal, with the diagonal times `weight`, and 0 above it.
fn lower(x: &Term, weight: f64) -> Term {
    x.then(|own| {
        let [row, column] =
            [0, 1].map(|axis| Term::positions(axis, own.dims()[axis], own.placement()));
        column.is(Op::Lt, &row).choose(x, column.is(Op::Eq, &row).choose(x * weight, 0.0)).get()
    })
}

/// The gradient with respect to the lower triangle of a symmetric matrix, given the gradient `x`
/// with respect to all its elements.
fn folded(x: &Term) -> Term {
    lower(&(x + turned(x)), 0.5)
}

fn solve(kind: Factorisation, a: &Term, b: &Term) -> Term {
    a.then(|a| Factored::new(kind, a, Some(&b.get()?))?.results[0].get())
}

fn solve_upper(a: &Term, b: &Term) -> Term {
    solve(Factorisation::Triangular { lower: false }, a, b)
}

/// `x[i, j] / (values[j] - values[i])`, and 0 on the diagonal and wherever `x` is.
fn over_gaps(x: &Term, values: &Term, eye: &Term) -> Term {
    chain(x, &eye.is(Op::Eq, 1.0).choose(0.0, 1.0 / (turned(values) - values)))
}

/// The share of each input, from the cotangent `g` of all the results together.
pub fn shares(kind: Factorisation, g: &Term, step: &Step) -> Vec<Term> {
    let (input, a) = (&step.inputs[0], Term::from(&step.inputs[0]));
    let sides = step.inputs.get(1);
    let (y, g) =
        (results(kind, &Term::from(&step.output), input, sides), results(kind, g, input, sides));
    let eye = || identity(input.dims()[1], input.dims()[2], input.placement());
    match kind {
        Factorisation::Solve => {
            let by_sides = solve(kind, &turned(&a), &g[0]);
            vec![-&by_sides.times(&turned(&y[0])), by_sides]
        }
        Factorisation::Triangular { lower: is_lower } => {
            let by_sides =
                solve(Factorisation::Triangular { lower: !is_lower }, &turned(&a), &g[0]);
            let all = -&by_sides.times(&turned(&y[0]));
            vec![
                if is_lower { lower(&all, 1.0) } else { turned(&lower(&turned(&all), 1.0)) },
                by_sides,
            ]
        }
        Factorisation::Cholesky => {
            let inner = lower(&y[0].times(&lower(&turned(&g[0]), 1.0)), 0.5);
            vec![turned(&folded(&solve_upper(&y[0], &turned(&solve_upper(&y[0], &inner)))))]
        }
        Factorisation::Determinant => {
            let row = |x: &Term, k: usize| x.sliced(0, k, 1);
            let weight = row(&g[0], 1) + chain(&row(&g[0], 2), &row(&y[0], 2));
            vec![solve(Factorisation::Solve, &turned(&a), &eye()) * weight]
        }
        Factorisation::Eigen => {
            let inner = over_gaps(&turned(&y[1]).times(&g[1]), &y[0], &eye()) + eye() * &g[0];
            vec![folded(&y[1].times(&inner).times(&turned(&y[1])))]
        }
        Factorisation::Svd => {
            let (values, u, v) = (&y[0], &y[1], &y[2]);
            let (by_u, by_v) = (turned(u).times(&g[1]), turned(v).times(&g[2]));
            let spin = |x: &Term| over_gaps(&(x - turned(x)), &values.square(), &eye());
            let inner = spin(&by_u) * turned(values) + eye() * &g[0] + spin(&by_v) * values;
            let outside = chain(&(&g[1] - u.times(&by_u)), &(1.0 / turned(values)));
            vec![(u.times(&inner) + outside).times(&turned(v))]
        }
        Factorisation::Qr => {
            let (q, r) = (&y[0], &y[1]);
            let half = lower(&(r.times(&lower(&turned(&g[1]), 1.0)) - turned(&g[0]).times(q)), 0.5);
            vec![turned(&solve_upper(r, &turned(&(&g[0] + q.times(&(&half + turned(&half)))))))]
        }
    }
}
