//! Writes the R function, help and export of each operator in the registry, a file for each help
//! page. `tools/generate` runs this.
//!
//! Usage: `r_functions FOLDER`

use std::error::Error;

use mxnd_ops::registry::{Formal, Operator, PAGES, Page, Role};

/// The parameters that mean the same on every page, unless it says otherwise.
const COMMON: &str = "data An NDArray or a plain R value.
    axis A dimension, or several, in MXNet's numbering: 0 is the last R dimension and -1 the first.
    along In place of that, R's dimensions, by name or counted from 1.
    keepdims Whether reduced dimensions stay, with extent 1, so that the result broadcasts against `data`.
    ctx A [context][mx.cpu], or text such as `\"gpu(0)\"`. `NULL` means that of `out`, or the default.
    out An NDArray with the dims of the result to write to, or a list of them for several results. It keeps its type and context. See \"Who may write\" in [MXNDArray].
    ... Any argument above that has an underscore, spelled with a dot instead.";

fn is_exported(name: &str) -> bool {
    !name.starts_with("internal.")
}

fn has_dots(formals: &[Formal]) -> bool {
    formals.iter().any(|formal| formal.name.contains('_'))
}

/// Whether `along` can stand in for this formal. If so, its default is left out of the R function's
/// signature, so that a call which gives both can be detected.
fn gives_way(formal: &Formal, formals: &[Formal]) -> bool {
    matches!(formal.name, "axis" | "dim") && formals.iter().any(|other| other.name == "along")
}

fn function(page: &Page, operator: &Operator) -> String {
    let formals = operator.formals();
    let usage = formals.iter().map(|formal| {
        let default = formal.default.filter(|_| !gives_way(formal, &formals));
        format!("{} = {}", formal.name, default.unwrap_or("NULL").replace('\'', "\""))
    });
    let values = formals.iter().map(|&Formal { name, role, .. }| match role {
        Role::Input => format!("{name} = as_input({name}, \"{name}\")"),
        Role::Inputs => format!("{name} = as_inputs({name}, \"{name}\")"),
        Role::Parameter | Role::Out => format!("{name} = {name}"),
    });
    let (usage, mut values) = (
        usage.collect::<Vec<_>>().join(", "),
        format!("list({})", values.collect::<Vec<_>>().join(", ")),
    );
    let dots = if has_dots(&formals) { ", ..." } else { "" };
    if !dots.is_empty() {
        values = format!("respelled({values}, ...)");
    }
    let invoke = if page.name == "samplers" { "invoke_sampler" } else { "invoke" };
    format!("function({usage}{dots}) {{\n  {invoke}(\"{}\", {values})\n}}", operator.names[0])
}

fn comment(text: &str) -> String {
    text.lines().map(|line| format!("#' {line}").trim_end().to_owned() + "\n").collect()
}

fn help(page: &Page) -> Result<String, String> {
    let exported = page.operators.iter().filter(|operator| is_exported(operator.names[0]));
    let formals: Vec<_> = exported.clone().flat_map(Operator::formals).collect();
    let mut wanted: Vec<_> = formals
        .iter()
        .map(|formal| formal.name)
        .chain(has_dots(&formals).then_some("..."))
        .collect();
    let mut text = format!("{}\n\n@description\n{}\n\n", page.title, page.about);
    for line in page.parameters.lines().chain(COMMON.lines()) {
        let (names, about) = line.trim().split_once(' ').ok_or(line)?;
        if names.split(',').all(|name| wanted.contains(&name)) {
            text += &format!("@param {names} {about}\n");
            wanted.retain(|name| !names.split(',').any(|done| done == *name));
        }
    }
    if !wanted.is_empty() {
        return Err(format!("page {} does not describe {wanted:?}", page.name));
    }
    text += &format!("@returns {}\n", page.returns);
    text += &format!(
        "@seealso `vignette(\"mxnet\")` for MXNet's conventions.\n@examples\n{}\n",
        page.setup
    );
    for operator in exported {
        text += &format!("mx.nd.{}({})\n", operator.names[0], operator.example.replace('\'', "\""));
    }
    Ok(comment(&format!("{text}@name mx.nd-{}", page.name)) + "NULL\n")
}

fn definitions(page: &Page, operator: &Operator) -> String {
    let (first, formals) = (operator.names[0], operator.formals());
    let hidden =
        formals.iter().find(|formal| gives_way(formal, &formals) && formal.default.is_some());
    let note = hidden.map_or(String::new(), |formal| {
        format!(" The default is `{} = {}`.", formal.name, formal.default.unwrap_or_default())
    });
    let define = |&name: &&str| {
        let (about, value) = match name == first {
            true => (format!("{}{note}", operator.help.trim()), function(page, operator)),
            false => (format!("The same as `mx.nd.{first}()`."), format!("mx.nd.{first}")),
        };
        let tags = format!("@describeIn mx.nd-{} {about}\n@export", page.name);
        format!(
            "\n{}mx.nd.{name} <- {value}\n",
            if is_exported(name) { comment(&tags) } else { String::new() }
        )
    };
    operator.names.iter().map(define).collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = std::env::args().nth(1).ok_or("usage: r_functions FOLDER")?;
    for page in &PAGES {
        let functions: String =
            page.operators.iter().map(|operator| definitions(page, operator)).collect();
        let head = "# Generated by tools/generate from src/rust/crates/ops/src/registry: do not edit by hand.";
        let text = format!("{head}\n# nolint start\n\n{}{functions}\n# nolint end\n", help(page)?);
        std::fs::write(format!("{folder}/op-{}.R", page.name), text)?;
    }
    Ok(())
}
