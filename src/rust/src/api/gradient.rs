//! Starting and ending traces, and the gradients that they give.

use extendr_api::prelude::*;
use mxnd_ops::Term;
use mxnd_ops::gradient::Trace;
use mxnd_ops::statistics::real_type;
use mxnd_runtime::tape::{self, Purpose};
use mxnd_runtime::{Array, Placement};
use mxnd_tensor::{Result, interrupt};

use crate::call::guard;
use crate::sexp::{CLASS, inherits};
use crate::{altrep, export, import, labels, trace};

#[extendr]
fn ffi_trace_begin(compiles: bool, trains: bool) -> Robj {
    let purpose = match (compiles, trains) {
        (true, _) => Purpose::Compile,
        (_, true) => Purpose::Train,
        _ => Purpose::Differentiate,
    };
    guard(|| Ok(tape::begin(purpose)? as i32))
}

/// This does nothing if the trace has ended already.
#[extendr]
fn ffi_trace_end(depth: i32) {
    tape::end(depth as usize);
}

#[extendr]
fn ffi_set_unwatched(on: bool) -> bool {
    tape::set_unwatched(on)
}

#[extendr]
fn ffi_settle_reads(ours: bool) -> Robj {
    guard(|| trace::settle_reads(ours))
}

/// Tells the trace that `x` has been read: by mxnd's code if `ours` is set, and otherwise by the
/// user's.
#[extendr]
fn ffi_note_read(x: Robj, ours: bool) -> Robj {
    guard(|| {
        altrep::value(&x)?.inspect(Array::note_read);
        trace::settle_reads(ours)
    })
}

/// Whether `x` is traced, and whether it is a proxy.
#[extendr]
fn ffi_trace_state(x: Robj) -> Robj {
    guard(|| {
        Ok([
            altrep::value_under_any_class(&x)?.is_some_and(|own| own.is_traced()),
            altrep::is_proxy(&x),
        ])
    })
}

/// The values of an NDArray, or those of a plain vector that any device may work on.
pub fn argument(x: &Robj) -> Result<Array> {
    altrep::value_under_any_class(x)?.map_or_else(|| import::plain(x, "x", Placement::Auto), Ok)
}

/// `array` with the attributes of `x`. It is a proxy if `x` is one, or is plain.
pub fn in_place_of(x: &Robj, array: Array) -> Result<Robj> {
    let result = labels::copy_all(x, export::vector(array)?);
    altrep::set_proxy(&result, !inherits(x, CLASS) || altrep::is_proxy(x));
    Ok(result)
}

/// A proxy for what `as.array()` would give. With `keep`, it has the attributes of `x`.
#[extendr]
fn ffi_proxy(x: Robj, keep: bool) -> Robj {
    guard(|| {
        let array = argument(&x)?;
        let result = export::proxy(&array)?;
        Ok(if keep { labels::copy_all(&x, Robj::from(result)) } else { result.into() })
    })
}

#[extendr]
fn ffi_without_gradient(x: Robj) -> Robj {
    guard(|| in_place_of(&x, argument(&x)?.without_gradient()?))
}

/// `x` as an argument of the innermost gradient. Integers become doubles.
#[extendr]
fn ffi_watch(x: Robj) -> Robj {
    guard(|| {
        let array = argument(&x)?;
        let floats =
            if array.dtype().is_float() { array } else { array.cast(real_type(array.dtype()))? };
        let result = in_place_of(&x, floats.watched()?)?;
        if let Some((own, origin)) = altrep::handle(&result)?.zip(altrep::handle(&x)?) {
            own.stand_for(origin);
        }
        Ok(result)
    })
}

/// Ends the trace at `depth`, and returns the gradient of the single number `value` by each of
/// `arguments`, with that argument's attributes. With `jacobian`, each result is instead a matrix
/// with a row for each element of `value`.
#[extendr]
fn ffi_gradients(depth: i32, value: Robj, arguments: List, jacobian: bool) -> Robj {
    guard(|| {
        let arguments: Vec<Robj> = arguments.values().collect();
        let (output, trace) = (argument(&value)?, Trace::new(tape::end(depth as usize)));
        let inputs = arguments.iter().map(argument).collect::<Result<Vec<_>>>()?;
        let row =
            |index| interrupt::check().and_then(|()| trace.gradients(&output, index, &inputs));
        let rows = (0..output.len()).map(row).collect::<Result<Vec<_>>>()?;
        let result = |(k, x): (usize, &Robj)| {
            if !jacobian {
                return in_place_of(x, rows[0][k].clone());
            }
            let columns: Vec<_> =
                rows.iter().map(|row| Term::from(&row[k]).reshaped(&[x.len(), 1])).collect();
            let result = export::ndarray(Term::joined(&columns, 1).transposed().get()?)?;
            altrep::set_proxy(&result, altrep::is_proxy(x));
            Ok(result)
        };
        Ok(List::from_values(arguments.iter().enumerate().map(result).collect::<Result<Vec<_>>>()?))
    })
}

extendr_module! {
    mod gradient;
    fn ffi_trace_begin;
    fn ffi_trace_end;
    fn ffi_set_unwatched;
    fn ffi_settle_reads;
    fn ffi_note_read;
    fn ffi_trace_state;
    fn ffi_proxy;
    fn ffi_without_gradient;
    fn ffi_watch;
    fn ffi_gradients;
}
