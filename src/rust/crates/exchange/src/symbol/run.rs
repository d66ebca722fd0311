//! Runs a graph on a batch of data, by calling the registry's operator for each node. Like any
//! other calls of operators, these record work to be computed later.

use mxnd_ops::Operand;
use mxnd_ops::registry::{Call, Role, Value};
use mxnd_runtime::Array;
use mxnd_tensor::{DType, Error, Kind, Result, interrupt};

use super::operators::Meaning;
use super::{Arrays, Node, Symbol};

#[derive(Clone)]
enum Outputs {
    Arrays(Vec<Array>),
    /// A constant array whose shape is decided where it is used. It holds the value, and the dims
    /// if the graph gives any. An extent of 0 in those stands for the size of the batch.
    Filled(f64, Option<Vec<usize>>),
}

/// The inputs that a prediction needs. Only training looks at the label of an output layer.
fn needed_inputs(node: &Node) -> impl Iterator<Item = (&'static str, [usize; 2])> {
    node.named_inputs().filter(|own| own.0 != "label" || !node.meaning.name().ends_with("Output"))
}

/// Infers the dims of an [`Outputs::Filled`] that `node` takes as its input `formal`. `given` has
/// any dims that the graph states for it, and `others` has the dims of the node's real arrays.
fn fitting(
    node: &Node,
    formal: &str,
    given: Option<&[usize]>,
    others: &[(&str, &[usize])],
    batch: usize,
) -> Option<Vec<usize>> {
    let of = |name| others.iter().find(|own| own.0 == name).map(|own| own.1);
    match (node.meaning.name(), formal, given) {
        ("RNN", "state" | "state_cell", _) => {
            let projected = node.count("projection_size").filter(|_| formal == "state");
            let passes = node
                .count("num_layers")?
                .saturating_mul(1 + usize::from(node.flag("bidirectional")));
            Some(vec![projected.or(node.count("state_size"))?, *of("data")?.get(1)?, passes])
        }
        (.., Some(dims)) => {
            Some(dims.iter().map(|&own| if own == 0 { batch } else { own }).collect())
        }
        ("FullyConnected", "data", _) => Some(vec![of("weight")?[0], batch]),
        (_, "lhs" | "rhs" | "args", _) => others.first().map(|own| own.1.to_vec()),
        _ => None,
    }
}

fn call(node: &Node, earlier: &[Option<Outputs>], data: &Array) -> Result<Outputs> {
    let (Meaning::Call((operator, formals)) | Meaning::WithScalar((operator, formals), _)) =
        node.meaning
    else {
        unreachable!("an operator")
    };
    let inputs: Vec<_> = needed_inputs(node)
        .map(|(formal, [k, output])| (formal, earlier[k].as_ref().expect("an input"), output))
        .collect();
    if let ("identity" | "stop.gradient" | "Dropout", [(_, own @ Outputs::Filled(..), _)]) =
        (node.meaning.name(), &inputs[..])
    {
        return Ok((*own).clone());
    }
    let known: Vec<_> = (inputs.iter())
        .filter_map(|&(formal, own, k)| {
            if let Outputs::Arrays(all) = own { Some((formal, all[k].dims())) } else { None }
        })
        .collect();
    let operand = |array| Operand { array, plain: false, shaped: true, number: None };
    let mut operands = Vec::new();
    for &(formal, own, output) in &inputs {
        operands.push((formal, operand(match own {
            Outputs::Arrays(all) => all[output].clone(),
            Outputs::Filled(value, given) => {
                let dims = fitting(node, formal, given.as_deref(), &known, *data.dims().last().expect("dims"));
                let dims = dims.filter(|own| own.len() <= mxnd_tensor::MAX_RANK);
                let problem = "has no array, and the shape of the zeros that would stand for it is not known.";
                Array::number(*value, data.dtype()).stretched(&dims.ok_or_else(|| Error::about(Kind::Format, formal, problem))?)?
            }
        })));
    }
    if let Meaning::WithScalar(_, place) = node.meaning {
        let number = node.attribute("scalar").and_then(|own| own.trim().parse().ok());
        let number =
            number.ok_or_else(|| Error::about(Kind::Format, "scalar", "must be a number."))?;
        let array = Array::number(number, DType::F64);
        operands.push((
            formals[place].name,
            Operand { array, plain: true, shaped: false, number: Some(number) },
        ));
    }
    let value = |formal: &mxnd_ops::registry::Formal| {
        let own: Vec<_> =
            operands.iter().filter(|own| own.0 == formal.name).map(|own| own.1.clone()).collect();
        match node.attributes.get(formal.name) {
            _ if !own.is_empty() => Value::Arrays(own),
            Some(text) if formal.role == Role::Parameter && formal.name != "ctx" => {
                Value::Text(text.clone())
            }
            _ => Value::Absent,
        }
    };
    let call = Call::new(formals, formals.iter().map(value).collect(), data.placement());
    let results = call.run(operator)?;
    if call.has_drawn() {
        return Err(Error::new(
            Kind::Format,
            "It draws random numbers, which a prediction may not.",
        ));
    }
    if results.len() < node.output_count() {
        return Err(Error::new(Kind::Format, "It has fewer outputs than its parameters say."));
    }
    Ok(Outputs::Arrays(results))
}

impl Symbol {
    /// Returns the graph's first output for the batch `data`. The work is done on the device of
    /// `data`.
    pub fn run(&self, arrays: &Arrays, data: &Array) -> Result<Array> {
        let (input, [head, output]) = (self.check(arrays)?, self.heads[0]);
        // Find the last node that reads each result, so that the result can be dropped after it.
        let mut last_reader = vec![None; self.nodes.len()];
        last_reader[head] = Some(usize::MAX);
        for (k, node) in self.nodes.iter().enumerate().rev() {
            for (_, [own, _]) in
                needed_inputs(node).filter(|_| last_reader[k].is_some()).collect::<Vec<_>>()
            {
                last_reader[own].get_or_insert(k);
            }
        }
        let mut all: Vec<Option<Outputs>> = vec![None; self.nodes.len()];
        for (k, node) in self.nodes.iter().enumerate().filter(|own| last_reader[own.0].is_some()) {
            interrupt::check()?;
            all[k] = Some(match (node.meaning, arrays.get(&node.name)) {
                _ if input == Some(k) => Outputs::Arrays(vec![data.clone()]),
                (Meaning::Variable, Some(own)) => {
                    Outputs::Arrays(vec![own.placed(data.placement())?])
                }
                (Meaning::Variable, None) => Outputs::Filled(0.0, node.dims("__shape__")),
                (Meaning::Filled(value), _) => Outputs::Filled(value, node.dims("shape")),
                _ => call(node, &all, data).map_err(|error| node.blamed(error))?,
            });
            for &[own, _] in node.inputs.iter().filter(|link| last_reader[link[0]] == Some(k)) {
                all[own] = None;
            }
        }
        match all[head].take() {
            Some(Outputs::Arrays(mut results)) => Ok(results.swap_remove(output)),
            _ => {
                Err(self.nodes[head]
                    .blamed(Error::new(Kind::Format, "It has no values to predict.")))
            }
        }
    }
}
