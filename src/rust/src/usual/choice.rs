//! `ifelse()`, which evaluates a branch only if the test takes it somewhere.

use extendr_api::prelude::*;
use extendr_ffi::{CAR, CDR, LOGICAL, Rf_allocVector, Rf_install};
use mxnd_ops::{elementwise, index};
use mxnd_runtime::Device;

use super::{Reply, is_numbers};
use crate::sexp::{self, Local, R_NilValue, SEXPTYPE, Unowned, raw, type_of, word};
use crate::{export, import, labels};

/// On the CPU, a shorter test is computed sooner than its branches are tried.
const LEAST_UNSEEN: usize = 1 << 13;
/// The deepest expression that is looked into.
const MAX_DEPTH: usize = 32;

/// Whether evaluating `expr` does nothing but arithmetic on variables. With a `frame`, the same must
/// hold for the arguments that it names, since they may not have been evaluated yet.
fn is_arithmetic(expr: &Robj, frame: Option<&Robj>, depth: usize) -> bool {
    // SAFETY: `expr` protects its parts, and `substitute()` of a symbol cannot fail.
    unsafe {
        match (type_of(expr), frame) {
            (SEXPTYPE::SYMSXP, Some(frame)) => {
                let call = Local::new(sexp::Rf_lang2(raw(&SUBSTITUTE.with(Local::of)), raw(expr)));
                is_arithmetic(&Local::new(sexp::Rf_eval(raw(&call), raw(frame))), None, depth)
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
    static SUBSTITUTE: Robj = unsafe { Robj::from_sexp(sexp::Rf_eval(Rf_install(c"substitute".as_ptr()), extendr_ffi::R_BaseEnv)) };
}

/// Whether `test` is true anywhere and whether it is false anywhere. Both are NA if finding out would
/// take longer than evaluating the expressions `yes` and `no`, which a `caller` of NULL rules out.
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
    // A replay may take either branch. But one test may be what ends a recursion.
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
