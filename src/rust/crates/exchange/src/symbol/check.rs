//! Whether a checkpoint's arrays suit its graph, as far as that can be told without data.

use std::collections::HashMap;

use mxnd_runtime::Array;
use mxnd_tensor::{Error, Kind, Result, show_dims};

use super::{Node, Symbol};

/// The values of variables, by name.
pub type Arrays = HashMap<String, Array>;

/// The names of the operator inputs (formals) that take learned parameters. MXNet uses them as the
/// suffixes of such variables' names, as in `conv1_weight`.
const LEARNED: [&str; 7] =
    ["weight", "bias", "gamma", "beta", "parameters", "moving_mean", "moving_var"];

/// Whether `dims` match `wanted`, in which 0 stands for any extent.
fn fit(dims: &[usize], wanted: &[usize]) -> bool {
    dims.len() == wanted.len()
        && dims.iter().zip(wanted).all(|(own, want)| *want == 0 || own == want)
}

fn misfit(variable: &Node, dims: &[usize], wanted: &[usize]) -> Error {
    let any = |extent: &usize| if *extent == 0 { "any".into() } else { extent.to_string() };
    let wanted = Vec::from_iter(wanted.iter().map(any)).join(", ");
    let name = serde_json::Value::from(&variable.name[..]);
    Error::new(
        Kind::Shape,
        format!("The array {name} has dims {}, but must have ({wanted}).", show_dims(dims)),
    )
}

impl Node {
    /// The dims that the node's parameters call for in the input `formal`.
    fn wanted(&self, formal: &str) -> Option<Vec<usize>> {
        let is_usual = self.attribute("layout").is_none_or(|own| own.starts_with("NC"));
        let with_kernel =
            |last| Some([self.dims("kernel").filter(|_| is_usual)?, vec![0, last]].concat());
        match (self.meaning.name(), formal) {
            ("Convolution" | "Convolution.v1", "weight") => with_kernel(self.count("num_filter")?),
            ("Deconvolution", "weight") => with_kernel(0),
            ("FullyConnected", "weight") => Some(vec![0, self.count("num_hidden")?]),
            ("Embedding", "weight") => {
                Some(vec![self.count("output_dim")?, self.count("input_dim")?])
            }
            (_, "bias") => Some(vec![self.count("num_filter").or(self.count("num_hidden"))?]),
            _ => None,
        }
    }
}

impl Symbol {
    /// For each node, whether it is a learned parameter or an input, direct or not, of one.
    fn learned(&self) -> Vec<bool> {
        let is_named_so = |node: &Node| {
            let ends_so = |end: &&str| {
                node.name.strip_suffix(end).is_some_and(|rest| rest.ends_with(['_', '.']))
            };
            node.is_variable() && LEARNED.iter().any(ends_so)
        };
        let mut all: Vec<_> = self.nodes.iter().map(is_named_so).collect();
        for (k, node) in self.nodes.iter().enumerate().rev() {
            for (formal, [input, _]) in node.named_inputs() {
                all[input] |= all[k] || LEARNED.contains(&formal);
            }
        }
        all
    }

    /// Checks that `arrays` has every learned parameter, with dims that suit its node. Returns the
    /// index of the variable that takes the input data, if there is one.
    pub fn check(&self, arrays: &Arrays) -> Result<Option<usize>> {
        let (learned, variables) =
            (self.learned(), self.nodes.iter().enumerate().filter(|own| own.1.is_variable()));
        let mut named = variables.clone().filter(|(_, node)| node.name == "data");
        let mut free =
            variables.clone().filter(|&(k, node)| !learned[k] && !arrays.contains_key(&node.name));
        let data = named.next().or_else(|| free.next()).map(|own| own.0);
        let dims_at = |k: usize| {
            arrays.get(&self.nodes[k].name).filter(|_| self.nodes[k].is_variable()).map(Array::dims)
        };
        let lacks = |k: usize| {
            self.nodes[k].is_variable() && learned[k] && dims_at(k).is_none() && data != Some(k)
        };
        for node in &self.nodes {
            // All the parameter vectors of a normalisation layer must be as long as its first.
            let mut vector = None;
            for (formal, [k, _]) in node.named_inputs() {
                let variable = &self.nodes[k];
                if lacks(k) {
                    let problem = format!(
                        "The array {} is missing.",
                        serde_json::Value::from(&variable.name[..])
                    );
                    return Err(node.blamed(Error::new(Kind::Format, problem)));
                }
                let Some(dims) = dims_at(k).filter(|_| data != Some(k)) else { continue };
                let is_vector = node.meaning.name().contains("Norm") && formal != "data";
                let alike = is_vector
                    .then(|| vector.get_or_insert(vec![dims[..].iter().product()]).clone());
                let mut wanted =
                    [node.wanted(formal), alike, variable.dims("__shape__")].into_iter().flatten();
                if let Some(wanted) = wanted.find(|own| !fit(dims, own)) {
                    return Err(node.blamed(misfit(variable, dims, &wanted)));
                }
            }
        }
        Ok(data)
    }
}
