//! Runs R's garbage collector. It has three generations, but `gc()` can only ask for the youngest
//! or for all. To reach the middle one, we first fill the heap with a large vector, the *ballast*.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null_mut;

use extendr_api::prelude::*;
use extendr_ffi::{R_BaseEnv, R_tryEvalSilent, REAL_ELT, Rf_allocVector, Rf_protect, Rf_unprotect};
use mxnd_runtime::memory::Collection;

use crate::sexp::{self, R_NilValue, SEXP, SEXPTYPE, raw};

/// The ballast fills the vector heap to this fraction. If a collection leaves over four fifths in
/// use, R takes in one more generation next time ("The write barrier and the garbage collector" in
/// R Internals).
const CROWDED: f64 = 0.82;

unsafe extern "C" {
    #[allow(improper_ctypes, reason = "a SEXP is only ever an opaque pointer")]
    fn R_tryCatchError(
        work: unsafe extern "C" fn(*mut c_void) -> SEXP,
        data: *mut c_void,
        handler: extern "C" fn(SEXP, *mut c_void) -> SEXP,
        handler_data: *mut c_void,
    ) -> SEXP;
}

thread_local! {
    static CALLS: [Robj; 2] = [false, true].map(|full| lang!("gc", false, false, full));
    /// The bytes that would have filled the vector heap to [`CROWDED`] after our last collection.
    static BALLAST: Cell<isize> = const { Cell::new(0) };
}

/// Allocates the ballast. R leaves it uninitialised, so it takes no pages, but the allocation can
/// still fail for lack of address space.
unsafe extern "C" fn ballast(_: *mut c_void) -> SEXP {
    // SAFETY: R may jump from here, and this frame has nothing to drop.
    unsafe { Rf_allocVector(SEXPTYPE::RAWSXP, BALLAST.get()) }
}

extern "C" fn ignore(condition: SEXP, _: *mut c_void) -> SEXP {
    condition
}

/// # Safety
/// R may jump from here.
unsafe fn run(kind: Collection) {
    // SAFETY: the caller's duty, and this frame has nothing to drop. The call is protected, and
    // gives a matrix of doubles whose second row is the vector heap, in cells of 8 bytes.
    unsafe {
        Rf_protect(match kind {
            Collection::Deepening => R_tryCatchError(ballast, null_mut(), ignore, null_mut()),
            _ => R_NilValue,
        });
        let call = CALLS.with(|calls| raw(&calls[usize::from(kind == Collection::Full)]));
        let mut failed = 0;
        let report = R_tryEvalSilent(call, R_BaseEnv, &mut failed);
        if failed == 0 {
            let (used, size) = (REAL_ELT(report, 1), REAL_ELT(report, 5));
            BALLAST.set((8.0 * (CROWDED * size - used)).max(0.0) as isize);
        }
        Rf_unprotect(1);
    }
}

pub fn collect(kind: Collection) {
    // SAFETY: `run` has nothing to drop.
    unsafe { sexp::without_jumps(&mut || run(kind)) };
    mxnd_exchange::arrow::free_released();
}
