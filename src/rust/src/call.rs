//! The boundary that every call from R crosses.
//!
//! An R error jumps over Rust's destructors, and extendr treats the text of an error as a format
//! string. So errors and warnings are returned as a value, a *signal*, which `unwrap()` in R raises
//! as conditions.

use std::cell::{Cell, RefCell};
use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};

use extendr_api::prelude::*;
use extendr_ffi::{Rf_install, Rf_protect, Rf_unprotect};
use mxnd_runtime::memory::{Collector, set_collector};
use mxnd_runtime::{Call, Policy, tape};
use mxnd_tensor::{Error, Kind, Result};

use crate::collect::collect;
use crate::sexp::{self, Attr, Local, SEXP, raw};
use crate::warnings::{self, Warning};
use crate::{fallback, options, threads, trace};

thread_local! {
    /// The number of calls from R so far. Tests use it to find code that calls per element.
    pub static CALLS: Cell<u64> = const { Cell::new(0) };
    /// The number of calls in progress. Reading an ALTREP vector or running a finalizer nests them.
    pub static DEPTH: Cell<usize> = const { Cell::new(0) };
    /// The package's namespace, in which [`ask`] finds our R functions.
    pub static NAMESPACE: RefCell<Robj> = RefCell::default();
}

pub fn namespace() -> SEXP {
    NAMESPACE.with_borrow(raw)
}

/// Calls the package's R function `name`, with `argument` if given. Returns NULL if that fails.
pub fn ask(name: &CStr, argument: Option<&Robj>) -> Local {
    // SAFETY: each object is protected before the next allocation, and no jump leaves the closure.
    unsafe {
        let mut answer = sexp::R_NilValue;
        sexp::without_jumps(&mut || {
            let function = Rf_install(name.as_ptr());
            let call = argument
                .map_or_else(|| sexp::Rf_lang1(function), |x| sexp::Rf_lang2(function, raw(x)));
            answer = sexp::Rf_eval(Rf_protect(call), namespace());
            Rf_unprotect(1);
        });
        Local::new(answer)
    }
}

/// Runs `work` as one call from R, and turns a panic into an error. `collector` is None where R
/// code must not run, which is inside an ALTREP method.
fn attempt<T>(collector: Option<Collector>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = set_collector(collector);
    CALLS.set(CALLS.get() + 1);
    if collector.is_some() {
        fallback::forget_readings();
    }
    let (call, account) = (Call::begin(), trace::swap_account(None));
    // The outermost call accounts for reads of traced values, as reads by mxnd's own code. An
    // ALTREP method leaves that to R, which looks at its frames to find who was reading.
    let settles = DEPTH.replace(DEPTH.get() + 1) == 0 && collector.is_some();
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let outcome = work();
        if settles { trace::settle_reads(true).and(outcome) } else { outcome }
    }));
    let policy = || if collector.is_some() { warnings::policy() } else { Policy::Now };
    let ended = catch_unwind(AssertUnwindSafe(|| call.end(policy)));
    let outcome = outcome.and_then(|value| Ok(ended?.and(value)));
    DEPTH.set(DEPTH.get() - 1);
    trace::swap_account(account);
    set_collector(outer);
    threads::publish_devices();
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

/// Whether an ALTREP method has read traced values, and R can be told of it now.
fn has_traced_reads() -> bool {
    tape::has_reads() && DEPTH.get() == 0 && threads::is_r_thread()
}

fn signal(outcome: Result<Robj>, warnings: Vec<Warning>, read: Option<fallback::Reading>) -> Robj {
    let signal = Robj::from(match outcome {
        Ok(value) => list!(
            value = value,
            warnings = Vec::from_iter(warnings.iter().map(|warning| warning.message)),
            calls = List::from_values(warnings.iter().map(|warning| &warning.call)),
            read = Vec::from_iter(read.map(|own| own.bytes as f64)),
            is_conversion = read.is_some_and(|own| own.is_conversion),
            is_traced = has_traced_reads()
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
    match (
        attempt(Some(collect), || options::apply().and_then(|()| work()).map(Into::into)),
        warnings::take(),
        fallback::take_reading(),
    ) {
        (Ok(value), warnings, None) if warnings.is_empty() => value,
        (outcome, warnings, read) => signal(outcome, warnings, read),
    }
}

/// Like [`guard`], for a function of [`crate::usual`], whose `work` returns None to leave the call
/// to R. The result is not protected.
pub fn guard_usual(work: impl FnOnce() -> Result<Option<Local>>) -> SEXP {
    thread_local! {
        static UNUSUAL: Robj = signal(Ok(().into()), Vec::new(), None);
    }
    options::apply_on_use();
    let outcome = attempt(Some(collect), work);
    match (options::take_failure().and(outcome), warnings::take(), fallback::take_reading()) {
        (Ok(value), warnings, None) if warnings.is_empty() => {
            value.map_or_else(|| UNUSUAL.with(raw), |own| raw(&own))
        }
        (outcome, warnings, read) => {
            raw(&signal(outcome.map(|own| own.map(Robj::from).unwrap_or_default()), warnings, read))
        }
    }
}

/// Runs the body of an ALTREP method, during which R's collector cannot run, and raises any failure
/// as an R error. Warnings wait for a later call unless `may_warn` is set, since handlers allocate.
///
/// # Safety
/// R may jump from here, so the calling frames must own nothing that needs dropping.
pub unsafe fn callback<T: Copy>(may_warn: bool, work: impl FnOnce() -> Result<T>) -> T {
    let (outcome, warnings) = threads::in_turn(|| {
        let read_options = || if threads::is_r_thread() { options::apply() } else { Ok(()) };
        let outcome = attempt(None, || read_options().and_then(|()| work()));
        (outcome, if may_warn && threads::is_r_thread() { warnings::take() } else { Vec::new() })
    });
    if let Err(error) = &outcome {
        // Only R's thread can raise an R error, and an ALTREP method has no other way to fail.
        assert!(threads::is_r_thread(), "another package's thread cannot read an NDArray: {error}");
    }
    let (value, read) = (outcome.as_ref().ok().copied(), fallback::take_reading());
    if value.is_none() || !warnings.is_empty() || read.is_some() || has_traced_reads() {
        let signal = raw(&signal(outcome.map(|_| ().into()), warnings, read));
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
        sexp::Rf_eval(call, namespace());
        Rf_unprotect(2);
    }
}
