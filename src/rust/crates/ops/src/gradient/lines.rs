//! The gradient rules for reductions and scans. None divides by an input value, since that may be
//! 0.

use mxnd_runtime::Array;
use mxnd_runtime::tape::Step;
use mxnd_tensor::{DType, Dims, Op, Result};

use super::scalar::chain;
use super::zeros;
use crate::Term;
use crate::reduce::Reduction::{Max, Prod, Sum};
use crate::statistics::as_lines;
use crate::windows::inverse;

/// Shifts `x` to later positions along `axis` by `by`, with `filler` in the vacated positions.
fn shifted(x: &Term, axis: usize, by: usize, filler: f64) -> Term {
    x.then(|own| x.sliced(axis, 0, own.dims()[axis] - by).padded(axis, [by, 0], filler).get())
}

/// For each element, the product of the values before it along `axis`.
fn products_before(x: &Term, axis: usize) -> Term {
    shifted(x, axis, 1, 1.0).running(Prod, axis)
}

/// For each element, the product of all the other values along `axes`.
fn other_products(x: &Array, axes: &[usize]) -> Result<Array> {
    let lines = Term::from(as_lines(x, axes));
    let others = products_before(&lines, 0) * products_before(&lines.reversed(0), 0).reversed(0);
    let rest = (0..x.dims().len()).filter(|axis| !axes.contains(axis));
    let order: Dims = axes.iter().copied().chain(rest).collect();
    let dims: Dims = order.iter().map(|&axis| x.dims()[axis]).collect();
    others.get()?.reshaped(&dims)?.permuted(&inverse(&order))
}

/// The input's share for a reduction that combines values with `op`, over the axes whose `bits` are
/// set.
pub fn reduction(op: Op, bits: u32, g: &Term, step: &Step) -> Term {
    let input = &step.inputs[0];
    let axes: Dims = (0..input.dims().len()).filter(|axis| bits >> axis & 1 == 1).collect();
    let (x, g) = (Term::from(input), g.as_float(input.dtype().widened()));
    match op {
        Op::Add | Op::AddWide => g,
        Op::AddPresent => x.test(Op::IsNa).choose(0.0, g),
        Op::Mul => chain(&g, &other_products(input, &axes).into()),
        // Values that tie for an extreme share it equally.
        _ => {
            let is_extreme = x.is(Op::Eq, Term::from(&step.output)).or(0.0);
            let count = is_extreme.reduce(Sum, &axes, true).cast_exact(input.dtype().widened());
            is_extreme.choose(g / count, 0.0)
        }
    }
}

/// The input's share for a scan with `op` along `axis`. `g` must have the scan's full dims.
pub fn scan(op: Op, axis: usize, g: &Term, step: &Step) -> Term {
    let (input, x) = (&step.inputs[0], Term::from(&step.inputs[0]));
    let len = input.dims()[axis];
    match op {
        Op::Add | Op::AddWide => g.reversed(axis).running(Sum, axis).reversed(axis),
        // The share of `x[i]` is the product of the values before it times `r[i]`, where
        // `r[i] = g[i] + x[i + 1] * r[i + 1]`. Each round doubles how many terms of that recurrence
        // have been summed.
        Op::Mul => {
            let (mut totals, mut factors) =
                (g.reversed(axis), shifted(&x.reversed(axis), axis, 1, 0.0));
            for by in (0..).map(|power| 1 << power).take_while(|&by| by < len) {
                totals = &totals + chain(&factors, &shifted(&totals, axis, by, 0.0));
                factors = chain(&factors, &shifted(&factors, axis, by, 0.0));
            }
            chain(&totals.reversed(axis), &products_before(&x, axis))
        }
        // Each running extreme sends its gradient to the latest value that equalled the running
        // extreme at its own position.
        _ => {
            let offsets =
                Term::from(Array::positions(input.len(), input.placement())).reshaped(input.dims());
            let is_new = x.is(Op::Eq, Term::from(&step.output)).or(0.0);
            let sources = is_new.choose(offsets, Term::number(-1.0, DType::I64)).running(Max, axis);
            zeros(input).then(|zeros| zeros.add_at(&sources.get()?, &g.get()?))
        }
    }
}
