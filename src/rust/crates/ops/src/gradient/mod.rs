//! Reverse-mode gradients, recorded as more nodes of the graph.
//!
//! The steps of a trace are visited from last to first. Each has a cotangent, which is the gradient
//! with respect to its result. The step's rule turns that into a "share" for each input, and an
//! array's cotangent is the sum of its shares. The rules are ordinary operators, so their work
//! fuses, runs on either device, and can itself be traced.

mod cotangent;
mod factors;
mod lines;
mod scalar;

use foldhash::HashMap;
use mxnd_runtime::tape::Step;
use mxnd_runtime::{Array, Primitive};
use mxnd_tensor::{DType, Dims, Layout, Op, Result};

use crate::reduce::Reduction::Sum;
use crate::{Term, convolution};
use cotangent::Cotangent;
use scalar::chain;

/// The steps that were recorded while tracing one gradient.
pub struct Trace {
    steps: Vec<Step>,
    places: HashMap<usize, usize>,
}

fn zeros(like: &Array) -> Term {
    Term::number(0.0, like.dtype().widened()).then(|zero| zero.stretched(like.dims()))
}

/// Undoes the broadcast of `input` to `dims`, by summing `share` over the axes that were repeated.
/// `share` must broadcast to `dims`.
fn unbroadcast(share: Term, dims: &[usize], input: &Array) -> Term {
    let own = input.dims();
    let repeats = |axis: &usize| dims[*axis] > own.get(*axis).copied().unwrap_or(1);
    let axes: Dims = (0..dims.len()).filter(repeats).collect();
    let share = match axes.is_empty() {
        true => share,
        false => share.then(|share| share.stretched(dims)).reduce(Sum, &axes, false),
    };
    let fit = |share: &Array| share.reshaped(&share.dims()[..share.dims().len().min(own.len())]);
    share.then(fit).as_float(input.dtype().widened())
}

impl Trace {
    pub fn new(steps: Vec<Step>) -> Trace {
        let places = steps.iter().enumerate().map(|(k, step)| (step.output.id(), k)).collect();
        Trace { steps, places }
    }

    /// The gradient of element `index` of `output` with respect to each of the traced `arguments`.
    pub fn gradients(
        &self,
        output: &Array,
        index: usize,
        arguments: &[Array],
    ) -> Result<Vec<Array>> {
        let mut all: Vec<Cotangent> = self.steps.iter().map(|_| Cotangent::default()).collect();
        let base = output.base();
        if let Some(&last) = self.places.get(&base.id()) {
            let one = Term::number(1.0, base.dtype().widened());
            let place =
                Layout { offset: output.layout().position(index), ..Layout::column_major(&[]) };
            all[last].add_view(&place, one, &base)?;
            for place in (0..=last).rev() {
                let step = &self.steps[place];
                let targets: Vec<_> =
                    step.inputs.iter().map(|input| self.places.get(&input.id()).copied()).collect();
                // An argument has no input in the trace, and keeps its cotangent.
                if !all[place].is_zero() && targets.iter().any(Option::is_some) {
                    let own = std::mem::take(&mut all[place]);
                    pull_back(step, own, &targets, &mut all)?;
                }
            }
        }
        let gradient = |argument: &Array| {
            let own = self.places.get(&argument.id()).map(|&place| std::mem::take(&mut all[place]));
            let whole = own.unwrap_or_default().total(argument)?.stretched(argument.dims())?;
            whole.converted_lazily(argument.dtype(), argument.placement())
        };
        arguments.iter().map(gradient).collect()
    }
}

/// Applies the rule of `step` to its cotangent `own`, and adds each input's share to that input's
/// cotangent. `targets` has each input's index in `all`, or None if it is not in the trace.
fn pull_back(
    step: &Step,
    mut own: Cotangent,
    targets: &[Option<usize>],
    all: &mut [Cotangent],
) -> Result<()> {
    let Step { output, primitive, inputs, .. } = step;
    if let Primitive::Update(region) = primitive
        && region.len() == 1
        && inputs[0].base().is(&inputs[0])
        && (inputs[0].dtype(), inputs[0].layout()) == (output.dtype(), output.layout())
    {
        // A loop may fill a long vector one element at a time, so this rule must not make a pass
        // over the whole vector.
        let share = own.take_element(region.offset, output)?;
        if let Some((target, share)) = targets[1].zip(share) {
            all[target].add(unbroadcast(share, &[], &inputs[1]), &inputs[1])?;
        }
        return targets[0].map_or(Ok(()), |target| all[target].absorb(own, output));
    }
    let g = Term::from(own.total(output)?);
    if *primitive == Primitive::View {
        return all[targets[0].expect("a base")].add_view(output.layout(), g, &inputs[0]);
    }
    let mut factored = None;
    for (k, target) in targets.iter().enumerate() {
        let Some(target) = *target else { continue };
        let share = match *primitive {
            Primitive::Map(op) => {
                if let Some(share) = scalar::share(op, k, &g, step) {
                    all[target].add_spread(share, output.dims(), &inputs[k])?;
                }
                continue;
            }
            Primitive::Factor(kind) => factored
                .get_or_insert_with(|| factors::shares(kind, &whole(&g, output), step))[k]
                .clone(),
            _ => share(step, k, &g),
        };
        all[target].add(share.as_float(inputs[k].dtype().widened()), &inputs[k])?;
    }
    Ok(())
}

/// Broadcasts the cotangent `g` to the dims of `array`. Cotangents stay unexpanded until a rule
/// needs their full dims.
fn whole(g: &Term, array: &Array) -> Term {
    g.then(|g| g.stretched(array.dims()))
}

/// The share of input `k`, which is of a float type, for the primitives that have a short rule.
fn share(step: &Step, k: usize, g: &Term) -> Term {
    let Step { output, primitive, inputs, .. } = step;
    let (input, all) = (&inputs[k], || whole(g, output));
    let zero = || Array::number(0.0, output.dtype().widened());
    match (primitive, k) {
        (Primitive::Cast | Primitive::Copy, _) | (Primitive::ScatterAdd, 0) => g.clone(),
        (&Primitive::Reduce(reducer, axes), _) => lines::reduction(reducer.step, axes, g, step),
        (&Primitive::Scan(reducer, axis), _) => lines::scan(reducer.step, axis, &all(), step),
        (&Primitive::Softmax { axis, temperature, log }, _) => {
            let (y, g) = (Term::from(output), all());
            let total = |x: &Term| x.reduce(Sum, &[axis], false).as_float(output.dtype());
            let share = if log {
                &g - y.map(Op::Exp) * total(&g)
            } else {
                (&g - total(&chain(&g, &y))) * y
            };
            share / f64::from_bits(temperature)
        }
        (Primitive::Product, _) => {
            let other = &inputs[1 - k];
            let turned = Term::from(other.permuted(&[1, 0, 2][..other.dims().len()]));
            if k == 0 { all().times(&turned) } else { turned.times(&all()) }
        }
        (Primitive::Convolution(window), 0) => all().then(|g| {
            let extents = &input.dims()[2..][..window.kernel.len()];
            convolution::transpose(g, &inputs[1], window, [&vec![0; extents.len()], extents])
        }),
        (Primitive::Convolution(window), _) => {
            all().then(|g| convolution::by_weights(&inputs[0], g, window))
        }
        (Primitive::Gather, _) => all().then(|g| zeros(input).get()?.add_at(&inputs[1], g)),
        (Primitive::ScatterAdd, _) => read_at(&all(), &inputs[2]),
        (Primitive::Scatter, 0) => all().then(|g| g.scattered(&inputs[2], &zero())),
        (Primitive::Scatter, _) => {
            let offsets = &inputs[2];
            let share = is_last_write(offsets, output).choose(read_at(&all(), offsets), 0.0);
            unbroadcast(share, offsets.dims(), input)
        }
        (Primitive::Update(region), 0) => all().then(|g| g.updated(region, &zero())),
        (Primitive::Update(region), _) => {
            unbroadcast(all().then(|g| g.picked(region)), &region.dims, input)
        }
        (Primitive::Concat(tiling), _) => {
            let block = &tiling.blocks[k];
            let cut =
                |part: Term, axis: usize| part.sliced(axis, block.start[axis], block.dims[axis]);
            unbroadcast((0..block.dims.len()).fold(all(), cut), &block.dims, input)
        }
        _ => unreachable!("no gradient passes through {primitive:?}"),
    }
}

/// Whether each of `offsets` is within an array of `len`.
fn is_within(offsets: &Array, len: usize) -> Term {
    let offsets = Term::from(offsets).or(-1.0);
    offsets.is(Op::Lt, len).with(Op::And, offsets.is(Op::Lt, 0.0).test(Op::Not))
}

/// Gathers `g` at `offsets`, giving 0 where an offset is NA or out of range.
fn read_at(g: &Term, offsets: &Array) -> Term {
    g.then(|g| is_within(offsets, g.len()).choose(Term::from(g.gathered(offsets)), 0.0).get())
}

/// Whether each of `offsets` is the write that counts in a scatter into `array`. Equal values may
/// be written to one element several times, and only one of them may get the gradient.
fn is_last_write(offsets: &Array, array: &Array) -> Term {
    let numbers =
        Term::from(Array::positions(offsets.len(), offsets.placement())).reshaped(offsets.dims());
    let room = Term::number(0.0, DType::I64).then(|zero| zero.stretched(array.dims()));
    let winners = room.then(|room| room.scattered(offsets, &numbers.get()?)?.gathered(offsets));
    winners.is(Op::Eq, numbers).or(0.0)
}
