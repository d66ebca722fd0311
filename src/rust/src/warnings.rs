//! The text of warnings, and the policy for warnings from work that a call leaves pending.

use std::cell::RefCell;
use std::rc::Rc;

use extendr_api::prelude::*;
use mxnd_runtime::Policy;
use mxnd_tensor::flag;

use crate::call::ask;
use crate::sexp;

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
        flag::FRACTION => "non-integer x",
        flag::ROUNDED => "'k' must be integer, rounded",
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
    let answer = ask(c"warning_policy", None);
    match sexp::word(&answer) {
        "mute" => Policy::Mute,
        "now" => Policy::Now,
        _ => Policy::Later(Rc::new(Robj::from(answer))),
    }
}
