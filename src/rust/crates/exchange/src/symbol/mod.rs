//! The graph of a network, as MXNet's checkpoints have it in `NAME-symbol.json`.
//!
//! The file lists `nodes`, each with an `op`, a `name`, its parameters as text, and `inputs`, which are
//! links of the form `[node, output, version]`. `heads` links to the results. The op `"null"` is a variable.
//! `read` brings older forms up to that of MXNet 1.9, which is the one that we write.

mod check;
mod operators;
mod read;
mod run;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use mxnd_ops::check::quote;
use mxnd_tensor::{Error, Kind, Result};
use serde_json::{Value, json};

pub use self::check::Arrays;
use self::operators::Meaning;
use crate::draft::{Draft, failed};

/// A reference to one output of a node: the node's index in the list, and the output's index.
type Link = [usize; 2];

#[derive(Clone)]
struct Node {
    op: String,
    name: String,
    meaning: Meaning,
    /// The operator's parameters, and also notes for training, whose keys look like `__lr_mult__`.
    attributes: BTreeMap<String, String>,
    inputs: Vec<Link>,
}

/// A network's graph. `heads` are its outputs. Every node comes after its inputs, and is needed by
/// some head.
#[derive(Clone)]
pub struct Symbol {
    nodes: Vec<Node>,
    heads: Vec<Link>,
}

/// A node that is not a variable, and the variables that it reads.
pub struct Layer<'a> {
    pub name: &'a str,
    pub op: &'a str,
    pub variables: Vec<&'a str>,
}

impl Node {
    fn is_variable(&self) -> bool {
        matches!(self.meaning, Meaning::Variable)
    }

    /// Returns `error` with this node's name and operator added to its message.
    fn blamed(&self, error: Error) -> Error {
        if error.kind == Kind::Interrupt {
            return error;
        }
        let what = if self.is_variable() { "a variable".into() } else { quote(&self.op) };
        let name = Value::from(self.name.chars().take(200).collect::<String>());
        Error::new(error.kind, format!("Node {name} ({what}): {}", error.message))
    }
}

impl Symbol {
    /// Builds a graph from the nodes that `heads` depend on, in the order in which MXNet lists them
    /// (depth first, with inputs before their readers). It fails if there is a cycle.
    fn new(nodes: &[Node], heads: &[Link]) -> Result<Symbol> {
        let (mut places, mut is_open) = (vec![None; nodes.len()], vec![false; nodes.len()]);
        let (mut kept, mut path) =
            (Vec::new(), Vec::from_iter(heads.iter().rev().map(|own| (own[0], 0))));
        let moved = |links: &[Link], places: &[Option<usize>]| {
            links
                .iter()
                .map(|&[node, output]| [places[node].expect("an earlier node"), output])
                .collect()
        };
        // A chain of nodes can be too long to follow by recursion.
        while let Some((k, next)) = path.pop() {
            match nodes[k].inputs.get(next) {
                _ if places[k].is_some() => {}
                _ if next == 0 && std::mem::replace(&mut is_open[k], true) => {
                    let problem = "It depends on itself, so the graph has a cycle.";
                    return Err(nodes[k].blamed(Error::new(Kind::Format, problem)));
                }
                Some(input) => path.extend([(k, next + 1), (input[0], 0)]),
                None => {
                    places[k] = Some(kept.len());
                    kept.push(Node {
                        inputs: moved(&nodes[k].inputs, &places),
                        ..nodes[k].clone()
                    });
                }
            }
        }
        Ok(Symbol { nodes: kept, heads: moved(heads, &places) })
    }

    /// The names of the variables that are running statistics if `auxiliary` is set, and otherwise
    /// of all the other variables.
    pub fn variables(&self, auxiliary: bool) -> Vec<&str> {
        let mut is_auxiliary = vec![false; self.nodes.len()];
        for (formal, link) in self.nodes.iter().flat_map(Node::named_inputs) {
            is_auxiliary[link[0]] |= formal.starts_with("moving_");
        }
        let all = self.nodes.iter().zip(is_auxiliary);
        all.filter(|own| own.0.is_variable() && own.1 == auxiliary)
            .map(|own| &own.0.name[..])
            .collect()
    }

    pub fn outputs(&self) -> Vec<String> {
        self.heads.iter().map(|&[node, output]| self.nodes[node].output_name(output)).collect()
    }

    pub fn layers(&self) -> Vec<Layer<'_>> {
        let variables = |node: &Node| {
            let inputs = node.inputs.iter().map(|link| &self.nodes[link[0]]);
            inputs.filter(|own| own.is_variable()).map(|own| &own.name[..]).collect()
        };
        let layers = self.nodes.iter().filter(|node| !node.is_variable());
        layers
            .map(|node| Layer { name: &node.name, op: &node.op, variables: variables(node) })
            .collect()
    }

    /// Returns this graph with every output of every node as a head.
    pub fn internals(self) -> Symbol {
        let outputs = |(k, node): (usize, &Node)| (0..node.output_count()).map(move |own| [k, own]);
        Symbol { heads: self.nodes.iter().enumerate().flat_map(outputs).collect(), ..self }
    }

    /// The subgraph that computes head number `place`, counted from 0.
    pub fn output(&self, place: usize) -> Result<Symbol> {
        Symbol::new(&self.nodes, &self.heads[place..=place])
    }

    pub fn to_json(&self) -> String {
        let links =
            |all: &[Link]| Vec::from_iter(all.iter().map(|&[node, output]| [node, output, 0]));
        let line = |own: &Node| {
            json!({"op": own.op, "name": own.name, "attrs": own.attributes, "inputs": links(&own.inputs)}).to_string()
        };
        let variables =
            Vec::from_iter((0..self.nodes.len()).filter(|&k| self.nodes[k].is_variable()));
        format!(
            "{{\n  \"nodes\": [\n    {}\n  ],\n  \"arg_nodes\": {},\n  \"heads\": {},\n  \"attrs\": {}\n}}\n",
            Vec::from_iter(self.nodes.iter().map(line)).join(",\n    "),
            json!(variables),
            json!(links(&self.heads)),
            json!({"mxnet_version": ["int", 10901]})
        )
    }

    /// Replaces the file at `path` in one step.
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut draft = Draft::new(path)?;
        draft.file.write_all(self.to_json().as_bytes()).map_err(failed)?;
        draft.publish()
    }
}
