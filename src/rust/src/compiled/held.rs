//! The R objects that a compiled function's signature keeps, to compare with arguments and to copy
//! into results.

use std::ffi::c_int;

use extendr_api::prelude::*;
use extendr_ffi::Rf_allocVector;

use crate::sexp::{Attr, SEXP, SEXPTYPE, Unowned, raw};

#[allow(improper_ctypes, reason = "a SEXP is only ever an opaque pointer")]
unsafe extern "C" {
    fn SHALLOW_DUPLICATE_ATTRIB(to: SEXP, from: SEXP);
    fn R_compute_identical(a: SEXP, b: SEXP, flags: c_int) -> c_int;
}

/// Objects that the signature's external pointer will protect. If Rust protected them itself, R
/// could never collect one that refers back to the compiled function, as the function's environment
/// does.
#[derive(Default)]
pub struct Held(pub Vec<Robj>);

impl Held {
    pub fn keep(&mut self, x: &Robj) -> Unowned {
        self.0.push(x.clone());
        // SAFETY: the list, and later the external pointer, protects it for as long as its users live.
        unsafe { Unowned::new(raw(x)) }
    }

    pub fn attributes_of(&mut self, x: &Robj) -> Attributes {
        let holder = empty_vector();
        // SAFETY: both are protected.
        unsafe { SHALLOW_DUPLICATE_ATTRIB(raw(&holder), raw(x)) };
        Attributes(self.keep(&holder))
    }
}

fn empty_vector() -> Robj {
    // SAFETY: the vector is new.
    unsafe { Robj::from_sexp(Rf_allocVector(SEXPTYPE::RAWSXP, 0)) }
}

/// As R's `identical()` with the strictest rules for numbers, so that 0 is not -0.
pub fn is_identical(a: &Robj, b: &Robj) -> bool {
    // Numbers and NA by their bits, and closures with their environments.
    const FLAGS: c_int = 1 | 2 | 16;
    // SAFETY: both are protected.
    raw(a) == raw(b) || unsafe { R_compute_identical(raw(a), raw(b), FLAGS) != 0 }
}

/// A copy of all the attributes of some vector, stored on an empty vector that R code never sees.
pub struct Attributes(Unowned);

impl Attributes {
    pub fn are_on(&self, x: &Robj) -> bool {
        thread_local! {
            static SCRATCH: Robj = empty_vector();
        }
        SCRATCH.with(|scratch| {
            // SAFETY: both are protected.
            unsafe { SHALLOW_DUPLICATE_ATTRIB(raw(scratch), raw(x)) };
            is_identical(scratch, &self.0)
        })
    }

    /// Puts the attributes on `x`, which must be new, and as long as the vector that they came
    /// from.
    pub fn give_to(&self, x: &Robj) {
        // SAFETY: both are protected.
        unsafe { SHALLOW_DUPLICATE_ATTRIB(raw(x), raw(&self.0)) };
    }

    /// The same attributes without our classes.
    pub fn unclassed(self) -> Attributes {
        let classes =
            Attr::Class.of(&self.0).and_then(|own| Strings::try_from(own).ok()).unwrap_or_default();
        let theirs: Strings =
            classes.iter().filter(|own| !crate::class::is_ours(own)).cloned().collect();
        Attr::Class.set(&self.0, &theirs.into());
        self
    }
}
