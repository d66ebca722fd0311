//! The boundary that every call from R crosses.
//!
//! R's errors jump over Rust destructors, and extendr reads the text of its own as a format. So
//! failures and warnings go back as a value, which `unwrap()` in R turns into conditions.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use extendr_api::prelude::*;
use extendr_ffi::{Rf_install, Rf_protect, Rf_unprotect};
use mxnd_array::memory::{Collector, set_collector};
use mxnd_tensor::{Error, Kind, Result, flag};

use crate::collect::collect;
use crate::sexp::{self, Attr, SEXP, raw};
use crate::{fallback, options};

thread_local! {
    static WARNINGS: RefCell<Vec<&'static str>> = const { RefCell::new(Vec::new()) };
}

const FLAG_WARNINGS: [(u32, &str); 4] = [
    (flag::OVERFLOW, "NAs produced by integer overflow"),
    (flag::NAN, "NaNs produced"),
    (flag::RANGE, "NAs introduced by coercion to integer range"),
    (
        flag::INEXACT,
        "64-bit integers lost precision as doubles; bit64::as.integer64() keeps int64 exact",
    ),
];

/// Has R warn when this call returns.
pub fn warn(message: &'static str) {
    WARNINGS.with_borrow_mut(|warnings| warnings.push(message));
}

fn attempt<T>(collector: Option<Collector>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = set_collector(collector);
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let value = options::apply().and_then(|()| work())?;
        mxnd_array::finish_live_reads().map(|()| value)
    }));
    set_collector(outer);
    outcome.unwrap_or_else(|panic| {
        let text = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        let message = format!(
            "mxnd hit a bug of its own; please report it ({}).",
            text.unwrap_or("no details")
        );
        Err(Error::new(Kind::Internal, message))
    })
}

fn take_warnings() -> Vec<&'static str> {
    let (flags, mut warnings) = (mxnd_array::take_flags(), WARNINGS.take());
    warnings.extend(
        FLAG_WARNINGS.iter().filter(|(flag, _)| flags & flag != 0).map(|(_, message)| message),
    );
    warnings
}

fn signal(outcome: Result<Robj>, warnings: Vec<&str>, trace: Option<usize>) -> Robj {
    let signal = Robj::from(match outcome {
        Ok(value) => list!(
            value = value,
            warnings = warnings,
            trace = Vec::from_iter(trace.map(|bytes| bytes as f64))
        ),
        Err(Error { kind, arg, message }) => {
            list!(
                kind = kind.name(),
                message = message,
                arg = arg.map_or(Robj::from(()), Robj::from)
            )
        }
    });
    Attr::Class.set(&signal, &"mxnd_signal".into());
    signal
}

/// Runs the body of a function that R calls.
pub fn guard<T: Into<Robj>>(work: impl FnOnce() -> Result<T>) -> Robj {
    match (attempt(Some(collect), work).map(Into::into), take_warnings(), fallback::take_trace()) {
        (Ok(value), warnings, None) if warnings.is_empty() => value,
        (outcome, warnings, trace) => signal(outcome, warnings, trace),
    }
}

/// Runs the body of an ALTREP method, in which R cannot collect, and raises its failure.
/// Warnings wait for a later call unless the method `may_warn`, since handlers allocate.
///
/// # Safety
/// R may jump from here, so the calling frames must own nothing that needs dropping.
pub unsafe fn callback<T: Copy>(may_warn: bool, work: impl FnOnce() -> Result<T>) -> T {
    let outcome = attempt(None, work);
    let warnings = if may_warn { take_warnings() } else { Vec::new() };
    let (value, trace) = (outcome.as_ref().ok().copied(), fallback::take_trace());
    if value.is_none() || !warnings.is_empty() || trace.is_some() {
        let signal = raw(&signal(outcome.map(|_| ().into()), warnings, trace));
        // SAFETY: nothing has allocated since the signal lost its protection, and all that this
        // frame owned has been moved and dropped.
        unsafe { unwrap_in_r(signal) };
    }
    value.expect("unwrap() does not return from a failure")
}

unsafe fn unwrap_in_r(signal: SEXP) {
    // SAFETY: each object is protected before the next allocation.
    unsafe {
        Rf_protect(signal);
        let call = Rf_protect(sexp::Rf_lang2(Rf_install(c"unwrap_callback".as_ptr()), signal));
        let name = Rf_protect(sexp::Rf_mkString(c"mxnd".as_ptr()));
        sexp::Rf_eval(call, sexp::R_FindNamespace(name));
        Rf_unprotect(3);
    }
}
