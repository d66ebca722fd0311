//! What a node's `op` means in the registry, and what its inputs and outputs are called.

use mxnd_ops::check::quote;
use mxnd_ops::registry::{self, Formal, Operator, Role, Value};
use mxnd_tensor::{Error, Kind, Result};

use super::{Link, Node};

pub(super) type Entry = &'static (&'static Operator, Vec<Formal>);

#[derive(Clone, Copy)]
pub(super) enum Meaning {
    Variable,
    /// An array of one value, whose `shape` may have 0 for the size of the batch.
    Filled(f64),
    Call(Entry),
    /// A binary operator with the parameter `scalar` as one operand. The index says which one.
    WithScalar(Entry, usize),
}

/// MXNet's operators that have no public name, each with the registry's name for it. MXNet's names
/// are given in lower case and without underscores.
const PRIVATE: [(&str, &str); 18] = [
    ("copy", "identity"),
    ("crossdevicecopy", "identity"),
    ("rnnparamconcat", "concat"),
    ("plus", "elemwise.add"),
    ("add", "elemwise.add"),
    ("minus", "elemwise.sub"),
    ("sub", "elemwise.sub"),
    ("mul", "elemwise.mul"),
    ("div", "elemwise.div"),
    ("notequal", "broadcast.not.equal"),
    ("greaterequal", "broadcast.greater.equal"),
    ("lesserequal", "broadcast.lesser.equal"),
    ("logicaland", "broadcast.logical.and"),
    ("logicalor", "broadcast.logical.or"),
    ("logicalxor", "broadcast.logical.xor"),
    ("contribctcloss", "CTCLoss"),
    ("slice", "crop"),
    ("cudnnbatchnorm", "BatchNorm"),
];

/// Parameters that only tell MXNet how to do the work, and that are accepted on any node.
const HINTS: [&str; 6] = ["cudnn_off", "cudnn_tune", "workspace", "num_args", "is_int", "ctx"];

fn private(word: &str) -> Option<Entry> {
    let renamed = PRIVATE.iter().find(|own| own.0 == word).map(|own| own.1);
    renamed.map_or_else(|| registry::find(&format!("broadcast.{word}")), registry::find)
}

impl Meaning {
    pub fn of(op: &str) -> Result<Meaning> {
        let word = op.replace('_', "").to_lowercase();
        let with_scalar = |stem: &str| {
            let (stem, place) = stem.strip_prefix('r').map_or((stem, 1), |rest| (rest, 0));
            let entry = registry::find(&format!("broadcast.{stem}")).or_else(|| private(stem))?;
            Some(Meaning::WithScalar(entry, place))
        };
        let public = || registry::find(&op.trim_start_matches('_').replace('_', "."));
        let meaning = match op {
            "null" => Some(Meaning::Variable),
            "_zeros" => Some(Meaning::Filled(0.0)),
            "_ones" => Some(Meaning::Filled(1.0)),
            _ if op.starts_with('_') && word.ends_with("scalar") => {
                word.strip_suffix("scalar").and_then(with_scalar)
            }
            _ => public().or_else(|| private(&word)).map(Meaning::Call),
        };
        meaning.ok_or_else(|| Error::new(Kind::Format, "mxnd does not know this operator."))
    }

    fn formals(self) -> &'static [Formal] {
        match self {
            Meaning::Call(entry) | Meaning::WithScalar(entry, _) => &entry.1,
            _ => &[],
        }
    }

    /// The operator's first name in the registry.
    pub fn name(self) -> &'static str {
        if let Meaning::Call(entry) = self { entry.0.names[0] } else { "" }
    }
}

impl Node {
    pub(super) fn attribute(&self, key: &str) -> Option<&str> {
        self.attributes.get(key).map(String::as_str).filter(|&own| own != "None")
    }

    pub(super) fn flag(&self, key: &str) -> bool {
        self.attribute(key).is_some_and(|own| own == "1" || own.eq_ignore_ascii_case("true"))
    }

    /// A parameter as dims in R's order, with 0 for an extent that is not known.
    pub(super) fn dims(&self, key: &str) -> Option<Vec<usize>> {
        let all = Value::Text(self.attribute(key)?.into()).numbers()?;
        Some(all.into_iter().map(|own| own as usize).collect())
            .filter(|all: &Vec<_>| !all.is_empty())
    }

    pub(super) fn count(&self, key: &str) -> Option<usize> {
        self.dims(key).map(|all| all[0])
    }

    /// The name of the formal that each of the node's inputs goes to, followed by the names of any
    /// inputs that the operator takes but the node does not supply.
    pub(super) fn input_names(&self) -> Vec<&'static str> {
        let mut names = Vec::new();
        for formal in self.meaning.formals() {
            let count = match formal.role {
                _ if formal.name == "state_cell" && self.attribute("mode") != Some("lstm") => 0,
                Role::Input => 1,
                Role::Inputs => self.inputs.len(),
                _ => 0,
            };
            names.extend(std::iter::repeat_n(formal.name, count));
        }
        if let Meaning::WithScalar(_, place) = self.meaning {
            names.drain(place.min(names.len())..(place + 1).min(names.len()));
        }
        names
    }

    pub(super) fn named_inputs(&self) -> impl Iterator<Item = (&'static str, Link)> {
        self.input_names().into_iter().zip(self.inputs.iter().copied())
    }

    /// Fails if the node has an input or a parameter that its operator does not.
    pub(super) fn check_call(&self) -> Result<()> {
        let most = self.input_names().len();
        if self.inputs.len() > most {
            return Err(Error::new(
                Kind::Format,
                format!("It has {} inputs, but takes at most {most}.", self.inputs.len()),
            ));
        }
        let is_known = |key: &str| match self.meaning {
            _ if key.starts_with("__") || HINTS.contains(&key) => true,
            Meaning::Call(entry) => {
                entry.1.iter().any(|own| own.role == Role::Parameter && own.name == key)
            }
            Meaning::WithScalar(..) => key == "scalar",
            _ => true,
        };
        match self.attributes.keys().find(|key| !is_known(key)) {
            Some(key) => Err(Error::new(
                Kind::Format,
                format!("It has the unknown parameter {}.", quote(key)),
            )),
            None => Ok(()),
        }
    }

    /// The suffix that MXNet adds to the node's name for each output. It is empty if the outputs
    /// are numbered instead.
    fn suffixes(&self) -> &'static [&'static str] {
        let statistics = self.flag("output_mean_var");
        match self.meaning.name() {
            "BatchNorm" | "BatchNorm.v1" if statistics => &["output", "mean", "var"],
            "LayerNorm" | "GroupNorm" if statistics => &["output", "mean", "std"],
            "RNN" if self.flag("state_outputs") => &["output", "state_output", "statecell_output"]
                [..2 + usize::from(self.attribute("mode") == Some("lstm"))],
            "moments" | "linalg.gelqf" | "linalg.slogdet" => &["output0", "output1"],
            "topk" if self.attribute("ret_typ") == Some("both") => &["output0", "output1"],
            "split" | "amp.multicast" => &[],
            _ => &["output"],
        }
    }

    pub(super) fn output_count(&self) -> usize {
        match self.suffixes() {
            [] => self.count("num_outputs").unwrap_or(self.inputs.len()),
            all => all.len(),
        }
    }

    pub(super) fn output_name(&self, output: usize) -> String {
        match self.suffixes().get(output) {
            _ if self.is_variable() => self.name.clone(),
            Some(suffix) => format!("{}_{suffix}", self.name),
            None => format!("{}_output{output}", self.name),
        }
    }
}
