//! `ifelse()`, which evaluates a branch only if the test takes it somewhere.

use extendr_api::prelude::*;
use extendr_ffi::{CAR, CDR, LOGICAL, Rf_allocVector, Rf_install};
use mxnd_ops::{elementwise, index};
use mxnd_runtime::Device;

use super::{Reply, is_numbers};
use crate::sexp::{self, Local, R_NilValue, SEXPTYPE, Unowned, raw, type_of, word};
use crate::{export, import, labels};

/// On the CPU, computing a test that is shorter than this costs less than evaluating both branches.
const LEAST_UNSEEN: usize = 1 << 13;
/// An expression that is nested more deeply than this does not count as arithmetic.
const MAX_DEPTH: usize = 32;

/// Whether `expr` is only arithmetic on variables, so that evaluating it has no side effect. A variable
/// may be an argument of `frame` that R has not evaluated yet, so its expression is checked too.
fn is_arithmetic(expr: &Robj, frame: Option<&Robj>, depth: usize) -> bool {
    // SAFETY: `expr` protects its parts, and the closure owns nothing.
    unsafe {
        match (type_of(expr), frame) {
            (SEXPTYPE::SYMSXP, Some(frame)) => {
                let call = Local::new(sexp::Rf_lang2(raw(&SUBSTITUTE.with(Local::of)), raw(expr)));
                // Any evaluation may be interrupted, or reach a time limit.
                let mut given = None;
                sexp::without_jumps(&mut || given = Some(sexp::Rf_eval(raw(&call), raw(frame))));
                given.is_some_and(|given| is_arithmetic(&Local::new(given), None, depth))
            }
            (SEXPTYPE::LANGSXP, _) => {
                let head = Unowned::new(CAR(raw(expr)));
                let name = if type_of(&head) == SEXPTYPE::SYMSXP { word(&head) } else { "" };
                let cells = std::iter::successors(Some(CDR(raw(expr))), |&cell| Some(CDR(cell)));
                let mut args = cells.take_while(|&cell| cell != R_NilValue).take(if name == "$" {
                    1
                } else {
                    usize::MAX
                });
                (elementwise::is_infix(name)
                    || matches!(name, "(" | "!" | "$" | "[[" | "abs" | "exp" | "tanh"))
                    && depth < MAX_DEPTH
                    && args.all(|cell| is_arithmetic(&Unowned::new(CAR(cell)), frame, depth + 1))
            }
            _ => true,
        }
    }
}

thread_local! {
    // SAFETY: base R always has the function.
    static SUBSTITUTE: Robj = unsafe {
        Robj::from_sexp(sexp::Rf_eval(Rf_install(c"substitute".as_ptr()), extendr_ffi::R_BaseEnv))
    };
}

/// Looks up `substitute()` when the package loads, since R may jump out of the lookup.
pub fn prepare() {
    SUBSTITUTE.with(|_| ());
}

/// Gives two logicals: whether `test` is true anywhere, and whether it is false anywhere. Both are NA if
/// evaluating the expressions `yes` and `no` is harmless and quicker than finding out. `caller` is the
/// frame in which they would be evaluated; if it is NULL, the test is always computed.
pub fn outcomes(test: &Robj, yes: &Robj, no: &Robj, caller: &Robj) -> Reply {
    if !is_numbers(test) {
        return Ok(None);
    }
    let mask = import::array(test, "test")?;
    let is_slow = || {
        mask.is_compiled()
            || (mask.is_pending() && mask.len() >= LEAST_UNSEEN)
            || (mask.len() >= 256 && mask.device() != Device::Cpu)
    };
    // A later call of a compiled function may take either branch, so both are recorded. That is not
    // done for a test of one value, which may be what ends a recursion.
    let takes_both = mask.is_compiled() && mask.len() > 1;
    let skips = !caller.is_null()
        && is_slow()
        && (takes_both || [yes, no].iter().all(|expr| is_arithmetic(expr, Some(caller), 0)));
    let outcomes = if skips { [i32::MIN; 2] } else { index::outcomes(&mask)?.map(i32::from) };
    // SAFETY: the vector is new, and has room for both.
    unsafe {
        let result = Local::new(Rf_allocVector(SEXPTYPE::LGLSXP, 2));
        LOGICAL(raw(&result)).copy_from(outcomes.as_ptr(), 2);
        Ok(Some(result))
    }
}

pub fn select(test: &Robj, yes: &Robj, no: &Robj) -> Reply {
    if [yes, no].iter().any(|branch| !is_numbers(branch) || branch.is_empty()) {
        return Ok(None);
    }
    let [mask, yes, no] = import::operands([(test, "test"), (yes, "yes"), (no, "no")])?;
    let result = index::select(&mask.array, &yes, &no)?.reshaped(&import::dims(test))?;
    Ok(Some(labels::copy_all(test, export::local(result, false)?)))
}
