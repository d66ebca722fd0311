//! Calls into the registry of operators.

use extendr_api::prelude::*;
use mxnd_ops::Operand;
use mxnd_ops::registry::{self, Call, Formal, Names, Role, Value};
use mxnd_runtime::{Array, Handle, Placement, tape};
use mxnd_tensor::{Error, Kind, MAX_RANK, Result};

use crate::labels::Label;
use crate::options::PLACEMENT;
use crate::sexp::{self, Local, SEXPTYPE, Unowned, describe, inherits, text, type_of};
use crate::{altrep, args, export, import, labels, trace};

/// Reshape's codes can take three numbers for one dimension.
const MOST_NUMBERS: usize = 4 * MAX_RANK;

fn parameter(x: &Robj, arg: &'static str) -> Result<Value> {
    Ok(if let Some(numbers) = args::numbers(x, MOST_NUMBERS) {
        Value::Numbers(numbers)
    } else if let Some(flag) = x.as_bool() {
        Value::Flag(flag)
    } else if let Some(text) = text(x) {
        Value::Text(text)
    } else if inherits(x, c"MXContext") {
        Value::Context(args::placement(x, arg)?)
    } else {
        Value::Other(describe(x))
    })
}

/// The elements of `x` if it is a list, and otherwise `x` itself.
fn elements(x: &Robj) -> Vec<Unowned> {
    match type_of(x) {
        SEXPTYPE::VECSXP => sexp::elements(x).collect(),
        // SAFETY: the callers' arguments are protected.
        _ => vec![unsafe { Unowned::new(sexp::raw(x)) }],
    }
}

fn operand(x: &Robj, arg: &'static str, placement: Placement) -> Result<Operand> {
    if x.is_null() {
        return Err(Error::about(Kind::DType, arg, "must hold only arrays, but has NULL."));
    }
    import::operand(x, arg, altrep::value(x)?, placement)
}

/// The arrays of a list, or the arguments that `c()` joined.
fn operands(x: &Robj, arg: &'static str, placement: Placement) -> Result<Vec<Operand>> {
    let parts = altrep::parts(x);
    if parts.is_empty() {
        return elements(x).iter().map(|x| operand(x, arg, placement)).collect();
    }
    let (whole, mut start) = (operand(x, arg, placement)?, 0);
    let flat = whole.array.reshaped(&[x.len()])?;
    let cut = |dims: &[usize]| {
        let len = dims.iter().product();
        start += len;
        Ok(Operand { array: flat.sliced(0, start - len, len, 1)?.reshaped(dims)?, ..whole.clone() })
    };
    parts.iter().map(|dims| &dims[..]).map(cut).collect()
}

/// The handles that `out` names.
fn targets(out: &Robj) -> Result<Vec<Handle>> {
    let handle = |x: &Robj| {
        let problem = || format!("must pass is.mx.ndarray(), unlike {}.", describe(x));
        altrep::handle(x)?.ok_or_else(|| Error::about(Kind::Argument, "out", problem()))
    };
    if out.is_null() { Ok(Vec::new()) } else { elements(out).iter().map(|x| handle(x)).collect() }
}

/// The state that `call` updates in place, as each handle, its new value and the name of its
/// argument. An argument that a gradient is taken by stands in for the user's array, so that is
/// written too.
fn states(call: &Call, given: &[Unowned]) -> Result<Vec<(Handle, Array, &'static str)>> {
    let mut all = Vec::new();
    for (name, k, value) in call.writes.take() {
        let place = call.formals.iter().position(|formal| formal.name == name).expect("a formal");
        let x =
            elements(&given[place]).into_iter().nth(k).filter(|own| altrep::parts(own).is_empty());
        let problem = "is updated in place, so its arrays must be NDArrays in a list.";
        let handle = x
            .map_or(Ok(None), |own| altrep::handle(&own))?
            .ok_or_else(|| Error::about(Kind::Argument, name, problem))?;
        if all.iter().any(|own: &(Handle, _, _)| own.0.overlaps(&handle)) {
            let problem =
                "is the same NDArray as other state of this call. Make each by a call of its own.";
            return Err(Error::about(Kind::Argument, name, problem));
        }
        all.extend(
            std::iter::successors(Some(handle), Handle::origin)
                .map(|own| (own, value.clone(), name)),
        );
    }
    Ok(all)
}

fn is_traced_number(x: &Robj) -> Result<bool> {
    Ok(tape::is_tracing() && altrep::value(x)?.is_some_and(|own| own.is_traced() && own.len() == 1))
}

/// Where the NDArrays among the inputs are, if there are any.
fn shared_placement(formals: &[Formal], given: &[Unowned]) -> Result<Option<Placement>> {
    let mut placement = None;
    for (_, x) in formals
        .iter()
        .zip(given)
        .filter(|(formal, _)| matches!(formal.role, Role::Input | Role::Inputs))
    {
        for x in elements(x) {
            if let Some(array) = altrep::value(&x)? {
                placement = Some(array.placement().join(placement.unwrap_or(Placement::Auto))?);
            }
        }
    }
    Ok(placement)
}

/// Result `k` as an NDArray with the names that `axes` picks from `input`, where they fit.
fn labelled(array: Array, k: usize, axes: &[Names], input: &Robj) -> Result<Local> {
    let result = export::local(array.clone(), true)?;
    if axes.is_empty() || !(labels::has_any(input) || type_of(input) == SEXPTYPE::VECSXP) {
        return Ok(result);
    }
    let parts: Vec<_> = elements(input).iter().map(|x| (labels::of(x), import::dims(x))).collect();
    let along = |axis: usize| {
        parts.iter().filter_map(move |(all, dims)| Some((all.get(axis)?, *dims.get(axis)?)))
    };
    // The names of a vector from `c()` are not those of its parts, whose dims the operator saw.
    let usable = altrep::parts(input).is_empty();
    let label = |(names, &extent): (&Names, &usize)| {
        let whole = |axis| along(axis).filter(move |own| own.1 == extent).map(|own| own.0);
        let first = |axis| along(axis).next().map(|own| own.0.clone()).unwrap_or_default();
        match *names {
            Names::Joined(axis) => Label::joined(&along(axis).collect::<Vec<_>>(), extent),
            _ if !usable => Label::default(),
            Names::Same(axis) => Label::first_of(whole(axis)),
            Names::Title(axis) => first(axis).without_names(),
            Names::Reversed(axis) => first(axis).picked((0..extent).rev()),
            Names::Cut(axis) => first(axis).picked(k * extent..(k + 1) * extent),
            Names::OfList if type_of(input) == SEXPTYPE::VECSXP => labels::of(input).remove(0),
            Names::OfList | Names::None => Label::default(),
        }
    };
    let mut all: Vec<_> = axes.iter().zip(array.dims()).map(label).collect();
    all.resize(array.dims().len(), Label::default());
    Ok(labels::set(result, &all))
}

/// Calls the operator `name`. `given` has a value for each of its formals, and `stream` is as for
/// `ffi_random`, or NULL. Returns None if a layer turns out to need a stream and was given none.
pub fn invoke(name: &Robj, given: &Robj, stream: &Robj) -> Result<Option<Local>> {
    let (operator, formals) = registry::find(sexp::word(name)).expect("an operator");
    let given: Vec<_> = sexp::elements(given).collect();
    let stream = stream.as_real_slice().map(trace::stream).transpose()?;
    // Operators return real NDArrays and not proxies, even for plain arguments.
    trace::note_operand(false);
    let out = &given[formals.iter().position(|formal| formal.role == Role::Out).expect("`out`")];
    let targets = targets(out)?;
    let target = targets.first().map(Handle::value).transpose()?;
    let placement = shared_placement(formals, &given)?
        .or(target.as_ref().map(Array::placement))
        .unwrap_or(PLACEMENT.get());
    let value = |(formal, x): (&Formal, &Unowned)| match formal.role {
        Role::Input if formal.name == "weights" && !x.is_null() => {
            let weights = operand(x, formal.name, placement)?;
            let array = labels::lined_up(&weights.array, x, &given[0], formal.name)?;
            Ok(Value::Arrays(vec![Operand { array, ..weights }]))
        }
        Role::Input if !x.is_null() => Ok(Value::Arrays(vec![operand(x, formal.name, placement)?])),
        Role::Inputs if !x.is_null() => operands(x, formal.name, placement).map(Value::Arrays),
        Role::Parameter if formal.name == "along" && type_of(x) == SEXPTYPE::STRSXP => {
            let first = elements(&given[0]).first().map(|x| Robj::clone(x)).unwrap_or_default();
            labels::numbers_of(x, &first).map(Value::Numbers)
        }
        Role::Parameter if formal.is_traceable && is_traced_number(x)? => {
            Ok(Value::Arrays(vec![operand(x, formal.name, placement)?]))
        }
        Role::Parameter if !x.is_null() => parameter(x, formal.name),
        _ => Ok(Value::Absent),
    };
    let values = formals.iter().zip(&given).map(value).collect::<Result<_>>()?;
    let (mut call, has_stream) = (Call::new(formals, values, placement), stream.is_some());
    call.target = target;
    call.stream = stream.unwrap_or(call.stream);
    let results = call.run(operator)?;
    if call.has_drawn() && !has_stream {
        return Ok(None);
    }
    if !out.is_null() && targets.len() != results.len() {
        let (wanted, count) = (results.len(), targets.len());
        let problem = format!("must have an array for each of {wanted} results, not {count}.");
        return Err(Error::about(Kind::Argument, "out", problem));
    }
    let mut writes = states(&call, &given)?;
    writes
        .extend(targets.into_iter().zip(results.iter().cloned()).map(|own| (own.0, own.1, "out")));
    Handle::assign(&writes)?;
    let label = |(k, array)| labelled(array, k, &call.labels.borrow(), &given[0]);
    let mut results = if out.is_null() {
        if let [only] = &results[..] {
            return label((0, only.clone())).map(Some);
        }
        results
            .into_iter()
            .enumerate()
            .map(|own| label(own).map(Robj::from))
            .collect::<Result<Vec<_>>>()?
    } else {
        elements(out).iter().map(|x| Robj::clone(x)).collect()
    };
    let result =
        if results.len() == 1 { results.remove(0) } else { List::from_values(results).into() };
    Ok(Some(Local::of(&result)))
}

/// Has the NDArray `x` remember that `c()` joined `parts`, and gives it back.
#[extendr]
fn ffi_remember_parts(x: Robj, parts: List) -> Robj {
    altrep::remember_parts(&x, parts.values().map(|part| import::dims(&part)).collect());
    x
}

extendr_module! {
    mod operators;
    fn ffi_remember_parts;
}
