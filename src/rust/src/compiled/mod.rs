//! The signatures of a compiled function, and [`replay`], which finds the signature that matches a
//! call and runs its plan, all in one call from R.

mod held;
mod outside;
mod signature;
mod template;
mod writes;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use extendr_api::prelude::*;
use extendr_ffi::{R_ExternalPtrAddr, R_MakeExternalPtr, R_RegisterCFinalizerEx, Rboolean};
use mxnd_runtime::{Array, Compiled, Handle, Placement, effects, tape};
use mxnd_tensor::{Kind, Order, Result};

use self::held::Held;
use self::outside::Outside;
use self::signature::Pattern;
use self::template::{Survey, Template};
use self::writes::{Writes, handles_in, written_outside};
use crate::api::inspect::explanation;
use crate::call::guard;
use crate::options::PLACEMENT;
use crate::sexp::{self, Attr, Local, R_NilValue, SEXP, SEXPTYPE, Unowned, raw, type_of};
use crate::{altrep, export, trace};

#[allow(improper_ctypes, reason = "a SEXP is only ever an opaque pointer")]
unsafe extern "C" {
    fn R_MakeWeakRef(key: SEXP, value: SEXP, finalizer: SEXP, on_exit: Rboolean) -> SEXP;
    fn R_WeakRefValue(reference: SEXP) -> SEXP;
}

struct Signature {
    pattern: Pattern,
    /// The default context, in which the function makes new arrays.
    context: Placement,
    /// None if the function has to run uncompiled.
    replay: Option<Replay>,
}

struct Replay {
    compiled: Rc<Compiled>,
    template: Template,
    outside: Outside,
    writes: Writes,
    /// How many samples the function draws.
    draws: usize,
}

/// Why a call did not give a result. `replay_slowly()` in R knows these numbers.
enum Miss {
    /// No signature fits.
    Unknown,
    /// An outside variable has changed.
    Stale,
    /// The function has to run uncompiled, this time or always.
    Plain,
    /// The function draws samples, so R must call again with their random streams.
    Draws,
}

fn signature_in(pointer: &Robj) -> &Signature {
    // SAFETY: R only has such pointers from `into_r`, and they are never saved.
    unsafe { &*R_ExternalPtrAddr(raw(pointer)).cast() }
}

fn into_r(signature: Signature, held: Held) -> Robj {
    unsafe extern "C" fn finalize(pointer: SEXP) {
        // SAFETY: this is the box from below, and R runs a finalizer once.
        let signature = unsafe { Box::from_raw(R_ExternalPtrAddr(pointer).cast::<Signature>()) };
        let _ = catch_unwind(AssertUnwindSafe(|| drop(signature)));
    }
    let (held, address) =
        (Robj::from(List::from_values(held.0)), Box::into_raw(Box::new(signature)));
    // SAFETY: each object is protected before the next allocation.
    unsafe {
        let pointer = Robj::from_sexp(R_MakeExternalPtr(address.cast(), R_NilValue, raw(&held)));
        R_RegisterCFinalizerEx(raw(&pointer), Some(finalize), Rboolean::FALSE);
        pointer
    }
}

/// Tells R why there is no result, and which signature `place` was concerned. R counts that from 1.
fn missed(miss: Miss, place: usize, draws: usize) -> Result<Option<Local>> {
    let signal =
        Robj::from(list!(miss = miss as i32, place = place as i32 + 1, draws = draws as i32));
    Attr::Class.set(&signal, &"mxnd_miss".into());
    Ok(Some(Local::of(&signal)))
}

/// Replays the plan whose signature matches the list `args`, and returns its result or a [`Miss`].
/// `cache` is a weak reference to a list whose first element lists the signatures. If `streams` is
/// not NULL, the outside variables are assumed to be unchanged.
pub fn replay(cache: &Robj, args: &Robj, streams: &Robj) -> Result<Option<Local>> {
    if type_of(cache) != SEXPTYPE::WEAKREFSXP || tape::is_tracing() {
        return missed(Miss::Unknown, 0, 0);
    }
    // SAFETY: the type was just checked.
    let cache = unsafe { Local::new(R_WeakRefValue(raw(cache))) };
    let (pointers, mut found) = (sexp::elements(&cache).next(), Vec::new());
    for (place, pointer) in pointers.iter().flat_map(|all| sexp::elements(all)).enumerate() {
        let signature = signature_in(&pointer);
        found.clear();
        if signature.context != PLACEMENT.get() || !signature.pattern.matches(args, &mut found)? {
            continue;
        }
        let Some(replay) = &signature.replay else { return missed(Miss::Plain, place, 0) };
        if streams.is_null() && !replay.outside.is_unchanged() {
            return missed(Miss::Stale, place, 0);
        }
        let words = streams.as_real_slice().unwrap_or_default();
        if words.len() < 2 * replay.draws {
            return missed(Miss::Draws, place, replay.draws);
        }
        let Some(targets) = replay.writes.targets(&found, replay.outside.handles())? else {
            return missed(Miss::Plain, place, 0);
        };
        let mut arguments: Vec<Array> = found.iter().map(|own| own.0.clone()).collect();
        for state in &replay.writes.states {
            arguments.push(state.value()?.contiguous(Order::Column)?);
        }
        for own in words.chunks(2) {
            arguments.push(trace::stream_words(own)?);
        }
        return match replay.compiled.replay(&arguments) {
            Ok(Some(results)) => {
                let mut results = results.into_iter();
                let value = replay.template.fill(&found, &mut results)?;
                targets
                    .iter()
                    .zip(results)
                    .try_for_each(|(handle, new)| handle.assign_result(new))?;
                Ok(Some(value))
            }
            // Out of memory, run uncompiled: work can then leave a full GPU, and buffers are freed
            // sooner.
            Err(error) if error.kind != Kind::Memory => Err(error),
            _ => missed(Miss::Plain, place, 0),
        };
    }
    missed(Miss::Unknown, 0, 0)
}

/// A reference to `value` for as long as the environment `key` lives. R saves it as an empty one.
#[extendr]
fn ffi_weak_reference(key: Robj, value: Robj) -> Robj {
    // SAFETY: both are protected.
    unsafe { Robj::from_sexp(R_MakeWeakRef(raw(&key), raw(&value), R_NilValue, Rboolean::FALSE)) }
}

#[extendr]
fn ffi_weak_value(reference: Robj) -> Robj {
    if type_of(&reference) != SEXPTYPE::WEAKREFSXP {
        return ().into();
    }
    // SAFETY: it is protected, and of the right type.
    unsafe { Robj::from_sexp(R_WeakRefValue(raw(&reference))) }
}

/// Whether `a` and `b` are one object, and not merely equal.
#[extendr]
fn ffi_is_same_object(a: Robj, b: Robj) -> bool {
    raw(&a) == raw(&b)
}

/// Returns the list `args` with each numeric argument replaced by a parameter of the trace. The
/// outside NDArrays in the list `states` become parameters too, in place.
#[extendr]
fn ffi_parameters(args: Robj, states: Robj) -> Robj {
    guard(|| {
        let traced = signature::traced(&args, 0)?;
        handles_in(&states)?.iter().try_for_each(effects::adopt).map(|()| traced)
    })
}

/// Returns the outside NDArrays that the trace has written, including its `states`. The list
/// `arrays` has the outside NDArrays that R saw during the trace.
#[extendr]
fn ffi_written_states(arrays: Robj, states: Robj) -> Robj {
    guard(|| {
        let seen = [handles_in(&arrays)?, handles_in(&states)?].concat();
        let array = |handle: Handle| {
            let value = handle.value()?;
            export::of_handle(handle, Some(value.dims())).map(Robj::from)
        };
        let all = written_outside(&seen).into_iter().map(array).collect::<Result<Vec<_>>>()?;
        Ok(List::from_values(all))
    })
}

/// Adds to `all` each numeric argument in `args`, paired with the parameter in its place in
/// `traced`.
fn parameters(args: Unowned, traced: Unowned, all: &mut Vec<[Unowned; 2]>) {
    sexp::elements(&args).zip(sexp::elements(&traced)).for_each(|(a, b)| parameters(a, b, all));
    if raw(&args) != raw(&traced) && type_of(&args) != SEXPTYPE::VECSXP {
        all.push([args, traced]);
    }
}

/// Ends a trace and returns its signature. `traced` is what `ffi_parameters` made of `args`, and
/// `result` is what the function returned for it.
#[extendr]
fn ffi_compile(
    args: Robj,
    traced: Robj,
    result: Robj,
    outside: Robj,
    states: Robj,
    draws: i32,
) -> Robj {
    guard(|| {
        let (mut held, mut all, states) = (Held::default(), Vec::new(), handles_in(&states)?);
        sexp::elements(&args)
            .zip(sexp::elements(&traced))
            .for_each(|(a, b)| parameters(a, b, &mut all));
        let is_fixed = |[given, own]: &[Unowned; 2]| {
            Ok(altrep::handle(given)?.is_none()
                && altrep::value(own)?.is_some_and(|own| !own.is_compiled()))
        };
        let mut fixed = all.iter().map(is_fixed).collect::<Result<Vec<_>>>()?.into_iter();
        let pattern = Pattern::of(&args, 0, &mut held, &mut || fixed.next().expect("a parameter"))?;
        let outside = Outside::new(&outside, &states, &mut held)?;
        let parameters = all.iter().map(|own| raw(&own[1])).collect();
        let mut survey = Survey { held: &mut held, parameters, results: Vec::new() };
        let template = Template::of(&result, 0, &mut survey)?;
        let writes = Writes::new(&all, states, &mut survey.results)?;
        let compiled = Compiled::new(&survey.results)?.ok_or_else(|| trace::escape("vectors"))?;
        let replay = Some(Replay {
            compiled: compiled.into(),
            template,
            outside,
            writes,
            draws: draws as usize,
        });
        Ok(into_r(Signature { pattern, context: PLACEMENT.get(), replay }, held))
    })
}

/// A signature for `args` under which the function runs uncompiled.
#[extendr]
fn ffi_plain_signature(args: Robj) -> Robj {
    guard(|| {
        let mut held = Held::default();
        let pattern = Pattern::of(&args, 0, &mut held, &mut || false)?;
        Ok(into_r(Signature { pattern, context: PLACEMENT.get(), replay: None }, held))
    })
}

/// As `ffi_explain`, or NULL for a signature that has no plan.
#[extendr]
fn ffi_explain_signature(pointer: Robj) -> Robj {
    let replay = signature_in(&pointer).replay.as_ref();
    replay.map(|own| explanation(&own.compiled.explain()).into()).unwrap_or_default()
}

extendr_module! {
    mod compiled;
    fn ffi_weak_reference;
    fn ffi_weak_value;
    fn ffi_is_same_object;
    fn ffi_parameters;
    fn ffi_written_states;
    fn ffi_compile;
    fn ffi_plain_signature;
    fn ffi_explain_signature;
}
