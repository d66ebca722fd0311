//! The gradient rule for elementwise ops, from the derivatives ("slopes") in the op table.

use std::sync::Arc;

use mxnd_runtime::Array;
use mxnd_runtime::tape::Step;
use mxnd_tensor::scalar::Formula;
use mxnd_tensor::{DType, Lane, Op, Result};

use crate::Term;

/// Multiplies `g` by `slope` with [`Op::Chain`]. Factors of 1 and -1, which most gradients start
/// from, and products of two constants are simplified.
pub fn chain(g: &Term, slope: &Term) -> Term {
    let number = |side: &Term| side.get().ok()?.as_number();
    match (number(g), number(slope)) {
        (Some(a), Some(b)) if (a * b).is_finite() => {
            g.then(|g| Ok(Array::number(a * b, g.dtype())))
        }
        (_, Some(1.0)) => g.clone(),
        (_, Some(-1.0)) => -g,
        (Some(1.0), _) => slope.clone(),
        (Some(-1.0), _) => -slope,
        _ => g.with(Op::Chain, slope),
    }
}

/// The share of the cotangent `g` for argument `k` of a step of `op`. It broadcasts to the dims of
/// the step's result.
pub fn share(op: Op, k: usize, g: &Term, step: &Step) -> Option<Term> {
    let slope = op.slope(k)?;
    let dtype = step.inputs[0].dtype().widened();
    let mut evaluation = Evaluation { step, dtype, known: Vec::new() };
    let g = g.as_float(dtype);
    Some(match slope {
        _ if (op, k) == (Op::Impose, 1) => Term::from(&step.inputs[2]),
        // `g` is multiplied by one factor at a time, since a large `g` may keep their product from
        // underflowing.
        Formula::Apply(Op::Chain, parts) => {
            parts.iter().fold(g, |g, own| chain(&g, &evaluation.of(own).into()))
        }
        &Formula::Apply(mask @ (Op::WhereTrue | Op::WhereFalse), ref parts) => {
            g.then(|g| Array::apply(mask, dtype, &[g, &evaluation.of(&parts[1])?]))
        }
        _ => chain(&g, &evaluation.of(slope).into()),
    })
}

struct Evaluation<'a> {
    step: &'a Step,
    /// The type of the formula's constants.
    dtype: DType,
    /// The subformulas already recorded, keyed by the address of their argument lists.
    known: Vec<(*const Formula, Array)>,
}

impl Evaluation<'_> {
    fn of(&mut self, formula: &Formula) -> Result<Array> {
        match formula {
            &Formula::Argument(k) => Ok(self.step.inputs[k].clone()),
            Formula::Result => Ok(self.step.output.clone()),
            &Formula::Number(number) => Ok(Array::number(number, self.dtype)),
            Formula::Apply(op, parts) => self.apply(*op, parts),
        }
    }

    fn apply(&mut self, op: Op, parts: &Arc<[Formula]>) -> Result<Array> {
        if let Some((_, known)) = self.known.iter().find(|own| own.0 == parts.as_ptr()) {
            return Ok(known.clone());
        }
        let args = parts.iter().map(|part| self.of(part)).collect::<Result<Vec<_>>>()?;
        let is_logical = op.row(self.dtype.lane()).is_some_and(|row| row.result == Lane::I32);
        let numbers: Option<Vec<_>> = args.iter().map(Array::as_number).collect();
        let folded = numbers.filter(|_| !is_logical).and_then(|mut numbers| {
            numbers.resize(3, 0.0);
            op.evaluate([numbers[0], numbers[1], numbers[2]])
        });
        let array = match (folded, op, &args[..]) {
            (Some((number, _)), ..) => Array::number(number, self.dtype),
            (_, Op::Chain, [a, b]) => chain(&a.into(), &b.into()).get()?,
            _ => {
                let dtype = if is_logical { DType::Bool } else { self.dtype };
                Array::apply_exact(op, dtype, &Vec::from_iter(&args))?
            }
        };
        self.known.push((parts.as_ptr(), array.clone()));
        Ok(array)
    }
}
