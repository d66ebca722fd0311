//! Reading a graph from the JSON of any version of MXNet from 0.7 on.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use mxnd_tensor::{Error, Kind, Result};
use serde_json::Value;

use super::operators::Meaning;
use super::{Link, Node, Symbol};
use crate::draft::failed;

/// Limits on the size of a graph. The largest published networks have some ten thousand nodes, in a
/// few megabytes. serde_json itself limits nesting to 128 levels, and a graph needs only five.
const MOST_BYTES: usize = 64 << 20;
const MOST_NODES: usize = 250_000;
const MOST_OUTPUTS: usize = 4 * MOST_NODES;

/// The keys of notes for training. Files from before MXNet 1.0 list these among an operator's
/// parameters, either alone or after an input's name, as in `weight_lr_mult`.
const NOTES: [&str; 5] = ["ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage"];

fn malformed(problem: impl Into<String>) -> Error {
    Error::new(Kind::Format, problem)
}

/// Reads the list of links under `key` in the object `all`. Each must lead to one of `count` nodes.
fn links(all: &Value, key: &str, count: usize) -> Result<Vec<Link>> {
    let link = |own: &Value| {
        let [node, output] = [0, 1].map(|k| usize::try_from(own[k].as_u64()?).ok());
        Some([node.filter(|&node| node < count)?, output?])
    };
    let links = all[key].as_array().and_then(|own| own.iter().map(link).collect());
    links.ok_or_else(|| {
        malformed(format!("Its \"{key}\" must be a list of links to the {count} nodes."))
    })
}

fn attributes(node: &Value) -> Result<BTreeMap<String, String>> {
    let mut all = BTreeMap::new();
    for list in ["attr", "attrs", "param"].into_iter().filter(|list| !node[list].is_null()) {
        let wrong = || malformed(format!("Its \"{list}\" must give text for each key."));
        let has_only_notes = list != "param" && !node["param"].is_null();
        for (key, value) in node[list].as_object().ok_or_else(wrong)? {
            let is_note = has_only_notes || NOTES.iter().any(|note| key.ends_with(note));
            let key =
                if is_note && !key.starts_with("__") { format!("__{key}__") } else { key.clone() };
            all.insert(key, value.as_str().ok_or_else(wrong)?.to_owned());
        }
    }
    Ok(all)
}

fn node(place: usize, own: &Value, count: usize) -> Result<Node> {
    let (Some(op), Some(name)) = (own["op"].as_str(), own["name"].as_str()) else {
        return Err(malformed(format!(
            "Node {place} must have text for its \"op\" and its \"name\"."
        )));
    };
    let (op, name, (attributes, inputs)) = (op.to_owned(), name.to_owned(), Default::default());
    let mut node = Node { op, name, meaning: Meaning::Filled(0.0), attributes, inputs };
    let mut fill = || {
        if node.name.contains('\0') {
            return Err(malformed("Its name must not have the character 0."));
        }
        node.meaning = Meaning::of(&node.op)?;
        (node.attributes, node.inputs) = (self::attributes(own)?, links(own, "inputs", count)?);
        Ok(())
    };
    match fill() {
        Ok(()) => Ok(node),
        Err(error) => Err(node.blamed(error)),
    }
}

/// Brings the nodes of an old file up to date, where it left something out or meant something else
/// by it. `version` is that of the MXNet that wrote the file, with 905 for 0.9.5.
fn upgrade(nodes: &mut Vec<Node>, version: u64) {
    for k in 0..nodes.len() {
        let node = &mut nodes[k];
        let is_flat = node.attributes.get("axis").is_some_and(|axis| axis == "-1");
        if version < 905 && matches!(&node.op[..], "argmax" | "argmin") && is_flat {
            node.attributes.remove("axis");
        }
        // Old files do not list running statistics as inputs, so add a variable for each.
        let absent = node.input_names().into_iter().skip(node.inputs.len());
        for formal in absent.take_while(|formal| formal.starts_with("moving_")) {
            let (name, place) = (format!("{}_{formal}", nodes[k].name), nodes.len());
            let (attributes, inputs) = Default::default();
            nodes[k].inputs.push([place, 0]);
            nodes.push(Node {
                op: "null".into(),
                name,
                meaning: Meaning::Variable,
                attributes,
                inputs,
            });
        }
    }
}

impl Symbol {
    pub fn load(path: &Path) -> Result<Symbol> {
        if !std::fs::metadata(path).map_err(failed)?.is_file() {
            return Err(Error::new(Kind::File, "It is not an ordinary file."));
        }
        let (file, mut text) = (std::fs::File::open(path).map_err(failed)?, Vec::new());
        file.take(MOST_BYTES as u64 + 1).read_to_end(&mut text).map_err(failed)?;
        Symbol::from_json(&text)
    }

    pub fn from_json(text: &[u8]) -> Result<Symbol> {
        if text.len() > MOST_BYTES {
            return Err(malformed(format!("A graph may have at most {} MiB.", MOST_BYTES >> 20)));
        }
        // Editors on Windows put a byte order mark first.
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let whole: Value = serde_json::from_slice(text).map_err(|error| {
            malformed(format!(
                "Its JSON is {}: {error}.",
                if error.is_eof() { "cut off" } else { "not valid" }
            ))
        })?;
        let listed =
            whole["nodes"].as_array().ok_or_else(|| malformed("It has no list of \"nodes\"."))?;
        if listed.len() > MOST_NODES {
            return Err(malformed(format!("A graph may have at most {MOST_NODES} nodes.")));
        }
        let nodes = listed.iter().enumerate().map(|(place, own)| node(place, own, listed.len()));
        let mut nodes = nodes.collect::<Result<Vec<_>>>()?;
        upgrade(&mut nodes, whole["attrs"]["mxnet_version"][1].as_u64().unwrap_or(800));
        let heads = links(&whole, "heads", listed.len())?;
        if heads.is_empty() {
            return Err(malformed("It has no \"heads\", which are its outputs."));
        }
        let mut outputs = 0usize;
        for node in &nodes {
            node.check_call().map_err(|error| node.blamed(error))?;
            outputs = outputs.saturating_add(node.output_count());
            if outputs > MOST_OUTPUTS {
                return Err(node.blamed(malformed(format!(
                    "A graph may have at most {MOST_OUTPUTS} outputs."
                ))));
            }
        }
        let mut all = nodes.iter().flat_map(|node| &node.inputs).chain(&heads);
        if let Some(&[k, output]) = all.find(|&&[k, output]| output >= nodes[k].output_count()) {
            return Err(
                nodes[k].blamed(malformed(format!("It has no output {output}, counting from 0.")))
            );
        }
        Symbol::new(&nodes, &heads)
    }
}
