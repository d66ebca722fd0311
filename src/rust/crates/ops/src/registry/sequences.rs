//! Recurrent layers, and sequences of unequal lengths.

use mxnd_runtime::Array;
use mxnd_runtime::tape::is_training;
use mxnd_tensor::Op::*;
use mxnd_tensor::{DType, Error, Kind, Result};

use super::Call;
use super::activation::{relu, sigmoid};
use super::call::{times, wrong_dims};
use super::dense::dropout_share;
use crate::Term;

/// The `sequence_length` of each example as a row, if it is used. Each must be from `least` to
/// `steps`.
fn lengths(call: &Call, examples: usize, [least, steps]: [usize; 2]) -> Result<Option<Term>> {
    let read = || {
        call.counts("sequence_length", &[examples], [least, steps])
            .map(|own| own.reshaped(&[1, examples]))
    };
    call.uses("sequence_length", "use_sequence_length")?.then(read).transpose()
}

/// Gathers `x` (feature, example, time) at the int64 `steps`, which broadcast over the features.
fn at_steps(call: &Call, x: &Term, steps: &Term) -> Term {
    x.then(|own| {
        let (features, examples) = (own.dims()[0], own.dims()[1]);
        let columns =
            steps.exactly(Mul, examples).exactly(Add, Term::positions(1, examples, call.placement));
        x.at(&columns
            .exactly(Mul, features)
            .exactly(Add, Term::positions(0, features, call.placement)))
            .get()
    })
}

/// `x` (feature, example, time) with each sequence backwards, and its padding where it was.
fn backwards(call: &Call, x: &Term, lengths: Option<&Term>) -> Term {
    let Some(lengths) = lengths else { return x.reversed(2) };
    x.then(|own| {
        let steps = Term::positions(2, own.dims()[2], call.placement);
        at_steps(
            call,
            x,
            &steps.is(Lt, lengths).choose(lengths.exactly(Sub, 1.0).exactly(Sub, &steps), &steps),
        )
        .get()
    })
}

/// Calls `work` with `data` as (feature, example, time) and with the sequence lengths, which must
/// be at least `least`.
fn by_time(
    call: &Call,
    least: usize,
    work: impl FnOnce(&Array, Option<Term>) -> Result<Term>,
) -> Result<Term> {
    let data = call.array("data")?;
    let Some((features, &last)) = data.dims().split_last_chunk::<2>() else {
        return Err(wrong_dims(
            "data",
            data.dims(),
            "needs at least two, for the examples and the time",
        ));
    };
    let order = [[0, 1, 2], [0, 2, 1]][call.whole("axis", 0, 1)? as usize];
    let x = data.reshaped(&[features.iter().product(), last[0], last[1]])?.permuted(&order)?;
    if x.dims()[2] < least {
        return Err(wrong_dims("data", data.dims(), "needs at least one step in time"));
    }
    let result = work(&x, lengths(call, x.dims()[1], [least, x.dims()[2]])?)?.get()?;
    let result = if result.dims().len() == 3 { result.permuted(&order)? } else { result };
    Ok(result.reshaped(&[features, &result.dims()[1..]].concat()).into())
}

fn last(call: &Call) -> Result<Term> {
    by_time(call, 1, |x, lengths| {
        let (all, dims) = (Term::from(x), x.dims());
        let last = lengths.map_or_else(
            || all.sliced(2, dims[2] - 1, 1),
            |own| at_steps(call, &all, &own.exactly(Sub, 1.0)),
        );
        Ok(last.reshaped(&dims[..2]))
    })
}

fn mask(call: &Call) -> Result<Term> {
    let value = call.number_or_na("value")?;
    by_time(call, 0, |x, lengths| {
        let steps = Term::positions(2, x.dims()[2], call.placement);
        Ok(lengths.map_or_else(
            || x.detached().into(),
            |own| steps.is(Lt, own).choose(Term::from(x), value),
        ))
    })
}

/// The sizes and settings that all the layers of a recurrent network share.
struct Cell {
    mode: &'static str,
    units: usize,
    /// The bounds of an LSTM's cell, and whether a NaN there becomes the lower one.
    clip: Option<([f64; 2], bool)>,
}

impl Cell {
    fn gates(&self) -> usize {
        times(
            self.units,
            match self.mode {
                "lstm" => 4,
                "gru" => 3,
                _ => 1,
            },
        )
    }

    /// The next output and cell state. For all the gates, `input` has the weighted sums of the
    /// input, and `fed_back` those of the previous output.
    fn step(&self, input: &Term, fed_back: &Term, [output, cell]: &[Term; 2]) -> [Term; 2] {
        let part = |all: &Term, k: usize| all.sliced(0, k * self.units, self.units);
        let gate = |k: usize| part(input, k) + part(fed_back, k);
        let output = match self.mode {
            "rnn_relu" => relu(&gate(0)),
            "rnn_tanh" => gate(0).map(Tanh),
            "gru" => {
                let new = (part(input, 2) + sigmoid(&gate(0)) * part(fed_back, 2)).map(Tanh);
                sigmoid(&gate(1)) * (output - &new) + new
            }
            _ => {
                let mut cell = sigmoid(&gate(1)) * cell + sigmoid(&gate(0)) * gate(2).map(Tanh);
                if let Some(([low, high], mends)) = self.clip {
                    cell = if mends { cell.or(low) } else { cell }.clamp(low, high);
                }
                return [sigmoid(&gate(3)) * cell.map(Tanh), cell];
            }
        };
        [output, cell.clone()]
    }
}

/// One direction of one layer.
struct Pass {
    /// For the input and for the output that is fed back, with a row for each gate.
    weights: [Term; 2],
    biases: [Term; 2],
    projection: Option<Term>,
}

impl Pass {
    /// The outputs for `x` (feature, example, time), and the last state.
    fn run(
        &self,
        cell: &Cell,
        x: &Term,
        mut state: [Term; 2],
        lengths: Option<&Term>,
    ) -> Result<(Term, [Term; 2])> {
        let &[features, examples, steps] = x.get()?.dims() else { unreachable!("three axes") };
        let inputs =
            self.weights[0].times(&x.reshaped(&[features, examples * steps])) + &self.biases[0];
        let mut outputs = Vec::with_capacity(steps);
        for step in 0..steps {
            mxnd_tensor::interrupt::check()?;
            let fed_back = self.weights[1].times(&state[0]) + &self.biases[1];
            let [output, memory] =
                cell.step(&inputs.sliced(1, step * examples, examples), &fed_back, &state);
            let output = self.projection.iter().fold(output, |own, matrix| matrix.times(&own));
            let is_running = lengths.map(|own| Term::number(step as f64, DType::I64).is(Lt, own));
            let or_else = |new: &Term, old: &Term| {
                is_running.as_ref().map_or(new.clone(), |own| own.choose(new, old))
            };
            outputs.push(or_else(&output, &Term::number(0.0, output.get()?.dtype())));
            state = [or_else(&output, &state[0]), or_else(&memory, &state[1])];
        }
        let width = state[0].get()?.dims()[0];
        Ok((Term::joined(&outputs, 1).reshaped(&[width, examples, steps]), state))
    }
}

fn cell(call: &Call) -> Result<Cell> {
    let mode = call.choice("mode", &["gru", "lstm", "rnn_relu", "rnn_tanh"])?;
    let bounds @ [low, high] = ["lstm_state_clip_min", "lstm_state_clip_max"];
    let mut only_lstm = ["state_cell", "projection_size"].into_iter().chain(bounds);
    if let Some(name) = only_lstm.find(|name| mode != "lstm" && call.has(name)) {
        return Err(Error::about(Kind::Argument, name, "is only for `mode = \"lstm\"`."));
    }
    let clip = match call.has(low) || call.has(high) {
        true => Some(([call.number(low)?, call.number(high)?], call.flag("lstm_state_clip_nan")?)),
        false => None,
    };
    Ok(Cell { mode, units: call.count("state_size", 1)?, clip })
}

fn recurrent(call: &Call) -> Result<Vec<Term>> {
    let dims @ [features, examples, steps] =
        call.dims_as("data", ["feature", "example", "time"])?;
    if steps == 0 {
        return Err(wrong_dims("data", &dims, "needs at least one step in time"));
    }
    let (cell, layers, p) = (cell(call)?, call.count("num_layers", 1)?, dropout_share(call)?);
    let (ways, projects) =
        (1 + usize::from(call.flag("bidirectional")?), call.has("projection_size"));
    let width = if projects { call.count("projection_size", 1)? } else { cell.units };
    let ([mut x, parameters], dtype) = call.floats(["data", "parameters"])?;
    let (passes, gates, is_lstm) = (times(layers, ways), cell.gates(), cell.mode == "lstm");
    let outputs = call.fitting("state", &[width, examples, passes], dtype)?;
    let cells = if is_lstm {
        call.fitting("state_cell", &[cell.units, examples, passes], dtype)?
    } else {
        outputs.clone()
    };
    let each =
        times(gates, width + 2).saturating_add(if projects { times(cell.units, width) } else { 0 });
    let all_inputs = times(times(layers - 1, ways), width).saturating_add(features);
    let len = times(each, passes).saturating_add(times(times(gates, ways), all_inputs));
    call.expect_dims("parameters", &[len])?;
    let (lengths, mut next, mut ends) = (lengths(call, examples, [0, steps])?, 0, Vec::new());
    let mut matrix = |inputs: usize, units: usize| {
        next += inputs * units;
        parameters
            .sliced(0, next - inputs * units, inputs * units)
            .reshaped(&[inputs, units])
            .transposed()
    };
    for layer in 0..layers {
        if layer > 0 && p > 0.0 && is_training() {
            x = call.dropped(&x, p, &[ways * width, examples, steps], layer - 1)?;
        }
        let mut parts = Vec::new();
        for pass in layer * ways..(layer + 1) * ways {
            let weights = [matrix(x.get()?.dims()[0], gates), matrix(width, gates)];
            let biases = [0, 1]
                .map(|k| parameters.sliced(0, len - (2 * (passes - pass) - k) * gates, gates));
            let own =
                Pass { weights, biases, projection: projects.then(|| matrix(cell.units, width)) };
            let first = [&outputs, &cells]
                .map(|all| all.sliced(2, pass, 1).then(|own| own.reshaped(&own.dims()[..2])));
            let turned = |x: &Term| {
                if pass % ways == 1 { backwards(call, x, lengths.as_ref()) } else { x.clone() }
            };
            let (part, end) = own.run(&cell, &turned(&x), first, lengths.as_ref())?;
            parts.push(turned(&part));
            ends.push(end);
        }
        x = Term::joined(&parts, 0);
    }
    let stacked = |(k, rows): (usize, usize)| {
        Term::joined(&Vec::from_iter(ends.iter().map(|own| own[k].clone())), 1)
            .reshaped(&[rows, examples, passes])
    };
    let states = usize::from(call.flag("state_outputs")?) * (1 + usize::from(is_lstm));
    Ok([x]
        .into_iter()
        .chain([width, cell.units].into_iter().enumerate().take(states).map(stacked))
        .collect())
}

operators! {
    name: "sequences",
    title: "Recurrent layers and sequences",
    about: "The last two R dimensions of `data` are the examples and the time.\n\n\
        The `parameters` of `RNN` are one vector. For each layer, and within it each direction, it holds the \
        input weights (a column for each gate of each unit), the recurrent weights, and any projection. Then \
        come the biases in the same order, each input bias before its recurrent one. The gates of an LSTM \
        are input, forget, cell and output. Those of a GRU are reset, update and new.",
    parameters: "parameters The weights and biases, as described above.
        state,state_cell The first output and, for an LSTM, the first cell. Their dims are unit, example, and direction within layer.
        sequence_length For each example, how many leading steps count. `RNN` gives 0 after them.
        use_sequence_length Whether to use `sequence_length`.
        state_size,num_layers The number of units in a layer, and of layers.
        bidirectional Whether each layer also runs backwards. The outputs of the two directions are joined.
        mode `\"lstm\"`, `\"gru\"`, `\"rnn_tanh\"` or `\"rnn_relu\"`.
        p The dropout between layers, under [mx.grad()].
        state_outputs Whether to give a list that also has the last states.
        projection_size The size that an LSTM's output is projected to.
        lstm_state_clip_min,lstm_state_clip_max Bounds on an LSTM's cell.
        lstm_state_clip_nan Whether a NaN in the cell becomes the lower bound.
        value What the steps after the end of a sequence become.
        axis 1 if the time comes before the examples in R.",
    returns: "An [MXNDArray], or a list of them.",
    setup: "x <- mx.nd.array(array(1:12, c(2, 2, 3)))",
    {
        /// A recurrent network over `data` of the dims feature, example and time.
        "RNN" ("&data, &parameters, &state, &state_cell, &sequence_length, state_size, num_layers, bidirectional = FALSE, \
            mode, p = 0, state_outputs = FALSE, projection_size, lstm_state_clip_min, lstm_state_clip_max, \
            lstm_state_clip_nan = FALSE, use_sequence_length = FALSE")
            "x, rep(0.1, 5), array(0, c(1, 2, 1)), state_size = 1, num_layers = 1, mode = 'rnn_tanh'" => recurrent;
        /// The last step of each sequence.
        "SequenceLast" ("&data, &sequence_length, use_sequence_length = FALSE, axis = 0") "x, c(1, 3), TRUE" => last;
        /// Replaces the steps after the end of each sequence.
        "SequenceMask" ("&data, &sequence_length, use_sequence_length = FALSE, value = 0, axis = 0") "x, c(1, 3), TRUE" => mask;
        /// Reverses each sequence, and leaves the steps after its end.
        "SequenceReverse" ("&data, &sequence_length, use_sequence_length = FALSE, axis = 0") "x, c(2, 3), TRUE"
            => |c| by_time(c, 0, |x, lengths| Ok(backwards(c, &x.into(), lengths.as_ref())));
    }
}
