//! The loss of connectionist temporal classification (Graves and others, 2006).

use mxnd_tensor::Op::*;
use mxnd_tensor::{DType, Error, Kind, Result, interrupt};

use super::Call;
use super::call::wrong_dims;
use crate::Term;
use crate::attention::softmax;
use crate::reduce::Reduction::{Prod, Sum};

/// Stands in for the log of a probability of 0. It is finite, so that `NEVER - NEVER` is not NaN.
const NEVER: f64 = -1e300;

/// `log(sum(exp(terms)))`.
fn log_sum(terms: &[Term]) -> Term {
    let peak = terms[1..].iter().fold(terms[0].clone(), |own, next| own.with(Max, next));
    let peak = peak.then(|own| own.without_gradient());
    let powers = terms.iter().map(|own| (own - &peak).map(Exp));
    powers.reduce(|sum, own| sum + own).expect("a term").map(Log) + peak
}

/// Each example's labels with a blank before, between and after them, and how many labels it has.
fn states(call: &Call, classes: usize, examples: usize) -> Result<[Term; 2]> {
    let [most, _] = call.dims_as("label", ["position", "example"])?;
    let labels = call.fitting("label", &[most, examples], DType::F64)?.map(Trunc);
    let is_first = call.choice("blank_label", &["first", "last"])? == "first";
    let (blank, low, padding) =
        if is_first { (0.0, 1.0, 0.0) } else { (classes as f64 - 1.0, 0.0, -1.0) };
    let count = match call.uses("label_lengths", "use_label_lengths")? {
        true => call.counts("label_lengths", &[examples], [0, most])?.reshaped(&[1, examples]),
        false => labels.is(Ne, padding).or(1.0).cast(DType::F64).running(Prod, 0).reduce(
            Sum,
            &[0],
            false,
        ),
    }
    .cast_exact(DType::I64);
    let (is_used, high) =
        (Term::positions(0, most, call.placement).is(Lt, &count), low + classes as f64 - 2.0);
    let safe = labels.or(low).clamp(low, high);
    let error = Error::about(Kind::Index, "label", format!("has a value outside {low} to {high}."));
    call.refuse_where(is_used.with(And, labels.is(Ne, &safe).or(1.0)), error);
    let pairs = is_used.choose(safe, blank).reshaped(&[1, most, examples]).padded(0, [1, 0], blank);
    Ok([
        pairs.reshaped(&[2 * most, examples]).padded(0, [0, 1], blank).cast_exact(DType::I64),
        count,
    ])
}

pub(super) fn loss(call: &Call) -> Result<Term> {
    let dims @ [classes, examples, steps] = call.dims_as("data", ["class", "example", "time"])?;
    if classes < 2 {
        return Err(wrong_dims(
            "data",
            &dims,
            "needs at least two classes, of which one is the blank",
        ));
    }
    let (([x], dtype), [states, count]) =
        (call.floats(["data"])?, states(call, classes, examples)?);
    let read = || call.counts("data_lengths", &[examples], [0, steps]);
    let lengths = call.uses("data_lengths", "use_data_lengths")?.then(read).transpose()?;
    let (width, places) =
        (states.get()?.dims()[0], |axis, len| Term::positions(axis, len, call.placement));
    let columns = places(0, examples * steps).reshaped(&[1, examples, steps]);
    let emissions = softmax(&x.cast(DType::F64), 0, 1.0, true)
        .with(Max, NEVER)
        .at(&columns.exactly(Mul, classes).exactly(Add, &states));
    let earlier = |x: &Term, by: usize, filler| x.padded(0, [by, 0], filler).sliced(0, 0, width);
    // A path may jump over the blank between two labels that differ.
    let may_jump = states.is(Ne, earlier(&states, 2, -1.0));
    let mut paths = places(0, width).is(Eq, 0.0).choose(0.0, NEVER).stretched(&[width, examples]);
    for step in 0..steps {
        interrupt::check()?;
        let ways = [
            paths.clone(),
            earlier(&paths, 1, NEVER),
            may_jump.choose(earlier(&paths, 2, NEVER), NEVER),
        ];
        let next = (log_sum(&ways) + emissions.sliced(2, step, 1).reshaped(&[width, examples]))
            .with(Max, NEVER);
        paths = match &lengths {
            Some(own) => Term::number(step as f64, DType::I64)
                .is(Lt, own.reshaped(&[1, examples]))
                .choose(next, paths),
            None => next,
        };
        paths.get()?;
    }
    // A path ends on the last label, or on the blank after it.
    let ends = count.exactly(Mul, 2.0).exactly(Add, places(1, examples).exactly(Mul, width));
    let total = log_sum(&[paths.at(&ends), earlier(&paths, 1, NEVER).at(&ends)]);
    Ok(total.is(Le, NEVER / 2.0).or(0.0).choose(0.0, -&total).as_float(dtype).flat())
}
