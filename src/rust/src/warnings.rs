//! The text of warnings, and what R's handlers want done with those of pending work.

use std::cell::RefCell;
use std::rc::Rc;

use extendr_api::prelude::*;
use extendr_ffi::{R_tryEvalSilent, Rf_install, Rf_protect, Rf_unprotect};
use mxnd_runtime::Policy;
use mxnd_tensor::flag;

use crate::sexp::{self, R_NilValue};

pub struct Warning {
    pub message: &'static str,
    /// The call that it belongs to, or NULL for the present one.
    pub call: Robj,
}

thread_local! {
    static DIRECT: RefCell<Vec<&'static str>> = const { RefCell::new(Vec::new()) };
}

/// Has R warn when this call returns.
pub fn warn(message: &'static str) {
    DIRECT.with_borrow_mut(|messages| messages.push(message));
}

fn message(raised: u32) -> Option<&'static str> {
    Some(match raised {
        flag::OVERFLOW => "NAs produced by integer overflow",
        flag::NAN => "NaNs produced",
        flag::RANGE => "NAs introduced by coercion to integer range",
        flag::INFINITE => "Inf introduced by coercion to a narrower float type",
        flag::INEXACT => {
            "64-bit integers lost precision as doubles; bit64::as.integer64() keeps int64 exact"
        }
        _ => return None,
    })
}

/// The warnings that are due.
pub fn take() -> Vec<Warning> {
    let direct = DIRECT.take().into_iter().map(|message| Warning { message, call: ().into() });
    let raised = mxnd_runtime::take_warnings().into_iter().filter_map(|warning| {
        let call = warning.call.and_then(|call| call.downcast_ref::<Robj>().cloned());
        Some(Warning { message: message(warning.flag)?, call: call.unwrap_or_default() })
    });
    direct.chain(raised).collect()
}

/// Asks `warning_policy()` in R.
pub fn policy() -> Policy {
    // SAFETY: each object is protected before the next allocation, and R does not jump out of
    // `R_tryEvalSilent`.
    let answer = unsafe {
        let mut answer = R_NilValue;
        sexp::without_jumps(&mut || {
            let namespace = sexp::R_FindNamespace(Rf_protect(sexp::Rf_mkString(c"mxnd".as_ptr())));
            let call = Rf_protect(sexp::Rf_lang1(Rf_install(c"warning_policy".as_ptr())));
            let mut failed = 0;
            let value = R_tryEvalSilent(call, namespace, &mut failed);
            Rf_unprotect(2);
            answer = if failed == 0 { value } else { R_NilValue };
        });
        Robj::from_sexp(answer)
    };
    match sexp::text(&answer).as_deref() {
        Some("mute") => Policy::Mute,
        Some("now") => Policy::Now,
        _ => Policy::Later(Rc::new(answer)),
    }
}
