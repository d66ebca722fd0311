//! MXNet's checkpoints. R holds a graph as its JSON, and names the file in errors.

use std::rc::Rc;

use extendr_api::prelude::*;
use mxnd_exchange::symbol::{Arrays, Symbol};
use mxnd_runtime::{Array, Compiled, tape};
use mxnd_tensor::{Error, Kind, Order, Result};

use super::files::path;
use crate::call::guard;
use crate::{export, import, sexp, trace};

/// What is needed to run a graph on batches of one shape.
struct Plan {
    symbol: Symbol,
    arrays: Arrays,
    /// None if the work depends on values, and so is recorded again for each batch.
    compiled: Option<Rc<Compiled>>,
}

fn symbol(json: &str) -> Result<Symbol> {
    Symbol::from_json(json.as_bytes())
}

fn arrays(names: Vec<String>, values: &Robj) -> Result<Arrays> {
    let array = |x: sexp::Unowned| import::array(&x, "model");
    names.into_iter().zip(sexp::elements(values)).map(|(name, x)| Ok((name, array(x)?))).collect()
}

#[extendr]
fn ffi_symbol_load(file: &[u8]) -> Robj {
    guard(|| Ok(Symbol::load(path(file))?.to_json()))
}

#[extendr]
fn ffi_symbol_save(file: &[u8], json: &str) -> Robj {
    guard(|| symbol(json)?.save(path(file)))
}

#[extendr]
fn ffi_symbol_contents(json: &str) -> Robj {
    guard(|| {
        let symbol = symbol(json)?;
        let layers = symbol.layers();
        Ok(list!(
            arguments = symbol.variables(false),
            states = symbol.variables(true),
            outputs = symbol.outputs(),
            layers = Vec::from_iter(layers.iter().map(|own| own.name)),
            operators = Vec::from_iter(layers.iter().map(|own| own.op)),
            variables = List::from_values(layers.iter().map(|own| own.variables.clone()))
        ))
    })
}

/// The graph of output number `place`, from 1. For 0, it is the graph with all its internal
/// outputs.
#[extendr]
fn ffi_symbol_part(json: &str, place: i32) -> Robj {
    guard(|| {
        let symbol = symbol(json)?;
        Ok(if place == 0 { symbol.internals() } else { symbol.output(place as usize - 1)? }
            .to_json())
    })
}

#[extendr]
fn ffi_model_check(json: &str, names: Vec<String>, values: Robj) -> Robj {
    guard(|| symbol(json)?.check(&arrays(names, &values)?).map(|_| ()))
}

/// Ends the trace when it is dropped, even after an error.
struct Tracing;

impl Drop for Tracing {
    fn drop(&mut self) {
        tape::end(0);
    }
}

fn compile(symbol: &Symbol, arrays: &Arrays, batch: &Array) -> Result<Option<Compiled>> {
    let _tracing = tape::begin(tape::Purpose::Compile).map(|_| Tracing)?;
    let result = symbol.run(arrays, &batch.parameter(false)?)?.contiguous(Order::Column)?;
    if result.is_empty() || trace::settle_reads(true).is_err() {
        return Ok(None);
    }
    Compiled::new(&[result])
}

/// A plan for batches like `batch`. Every node is checked, but nothing is computed. The plan `old`
/// is returned instead if it was made from the same arrays.
#[extendr]
fn ffi_model_plan(json: &str, names: Vec<String>, values: Robj, batch: Robj, old: Robj) -> Robj {
    guard(|| {
        if tape::is_tracing() {
            return Err(Error::new(
                Kind::Argument,
                "`predict()` cannot be part of a gradient or a compiled function.",
            ));
        }
        let arrays = arrays(names, &values)?;
        let is_same = |plan: &Plan| {
            plan.arrays.len() == arrays.len()
                && arrays
                    .iter()
                    .all(|(name, own)| plan.arrays.get(name).is_some_and(|old| old.is(own)))
        };
        if ExternalPtr::<Plan>::try_from(&old).is_ok_and(|own| own.try_addr().is_ok_and(is_same)) {
            return Ok(old.clone());
        }
        let symbol = symbol(json)?;
        let compiled = compile(&symbol, &arrays, &import::array(&batch, "X")?)?.map(Rc::new);
        Ok(ExternalPtr::new(Plan { symbol, arrays, compiled }).into())
    })
}

/// The result for a `batch` of the dims, type and context that `plan` was made for.
#[extendr]
fn ffi_model_run(plan: ExternalPtr<Plan>, batch: Robj) -> Robj {
    guard(|| {
        let batch = import::array(&batch, "X")?.contiguous(Order::Column)?;
        let result =
            match plan.compiled.as_ref().map(|own| own.replay(std::slice::from_ref(&batch))) {
                Some(Ok(Some(mut results))) => results.remove(0),
                Some(Err(error)) if error.kind != Kind::Memory => return Err(error),
                _ => plan.symbol.run(&plan.arrays, &batch)?,
            };
        export::ndarray(result)
    })
}

extendr_module! {
    mod model;
    fn ffi_symbol_load;
    fn ffi_symbol_save;
    fn ffi_symbol_contents;
    fn ffi_symbol_part;
    fn ffi_model_check;
    fn ffi_model_plan;
    fn ffi_model_run;
}
