//! Fast paths for the operations that loops use most. Each is a single call from R.
//!
//! On a small array, extendr's wrappers or argument handling in R take many times as long as the
//! work itself. So these functions take R's arguments unconverted. For anything unusual, such as an
//! odd subscript or most errors, they return a signal whose value is NULL, and R code then handles
//! the call.

mod arithmetic;
pub mod choice;
mod distributions;
mod shapes;
mod subscripts;
mod totals;

use std::cell::RefCell;

use extendr_api::metadata::{Arg, Func, Metadata};
use extendr_api::prelude::*;
use mxnd_tensor::Result;

use crate::api::{operators, packer};
use crate::call::{ask, guard_usual};
use crate::sexp::{self, Attr, CLASS, Local, SEXP, SEXPTYPE, Unowned, inherits, raw, type_of};

/// The result of a call, or None to leave it to R.
type Reply = Result<Option<Local>>;

/// Registers functions with R as extendr does, but with entry points that convert nothing.
macro_rules! entry_points {
    ($($name:ident($($arg:ident),*) = $body:path;)*) => {
        pub fn get_usual_metadata() -> Metadata {
            let functions = vec![$({
                unsafe extern "C" fn entry($($arg: SEXP),*) -> SEXP {
                    // SAFETY: R protects the arguments of a call.
                    guard_usual(|| $body($(&*unsafe { Unowned::new($arg) }),*))
                }
                let args = vec![$(Arg { name: stringify!($arg), arg_type: "Robj", default: None }),*];
                describe(stringify!($name), concat!("wrap__", stringify!($name)), args, entry as *const u8)
            }),*];
            Metadata { name: "usual", functions, impls: Vec::new() }
        }
    };
}

fn describe(name: &'static str, c_name: &'static str, args: Vec<Arg>, func_ptr: *const u8) -> Func {
    let (rust_name, mod_name, r_name) = (name, name, name);
    Func {
        doc: "",
        rust_name,
        mod_name,
        r_name,
        c_name,
        args,
        return_type: "Robj",
        func_ptr,
        hidden: false,
        invisible: None,
    }
}

entry_points! {
    ffi_binary(name, e1, e2) = arithmetic::binary;
    ffi_unary(name, x) = arithmetic::unary;
    ffi_parallel_extreme(name, parts, na_rm) = arithmetic::parallel_extreme;
    ffi_distribution(name, args, lower, log) = distributions::evaluate;
    ffi_sweep(x, margin, stats, fun) = arithmetic::sweep;
    ffi_outer(x, y, fun) = arithmetic::outer;
    ffi_product(x, y, flip, caller) = arithmetic::product;
    ffi_wait(x) = arithmetic::wait;
    ffi_summary(name, x, na_rm) = totals::summary;
    ffi_variance_now(x, root) = totals::variance;
    ffi_quantiles_now(x, probs, na_rm) = totals::quantiles;
    ffi_totals(name, x, rows, dims, na_rm) = totals::margins;
    ffi_max_col(m, ties) = totals::max_col;
    ffi_outcomes(test, yes, no, caller) = choice::outcomes;
    ffi_select(test, yes, no) = choice::select;
    ffi_extract(x, subscripts, drop, caller) = subscripts::extract;
    ffi_extract_one(x, subscripts, caller) = subscripts::extract_one;
    ffi_assign(x, subscripts, value) = subscripts::assign;
    ffi_transpose(x) = shapes::transpose;
    ffi_drop(x) = shapes::drop;
    ffi_set_dim(x, value) = shapes::set_dim;
    ffi_bind(parts, exprs, axis) = shapes::bind;
    ffi_combine(parts) = shapes::combine;
    ffi_packer_push(to, x) = packer::push;
    ffi_invoke(name, given, stream) = operators::invoke;
    ffi_replay(cache, args, streams) = crate::compiled::replay;
}

/// Whether `x` is an NDArray or plain numbers, with no other class to honour.
fn is_numbers(x: &Robj) -> bool {
    matches!(type_of(x), SEXPTYPE::REALSXP | SEXPTYPE::INTSXP | SEXPTYPE::LGLSXP)
        && (!Attr::Class.is_on(x) || inherits(x, CLASS) || inherits(x, c"integer64"))
}

/// TRUE or FALSE.
fn flag(x: &Robj) -> Option<bool> {
    // SAFETY: the element exists.
    let value = || unsafe { extendr_ffi::LOGICAL_ELT(raw(x), 0) };
    (type_of(x) == SEXPTYPE::LGLSXP && x.len() == 1)
        .then(value)
        .filter(|&own| own != i32::MIN)
        .map(|own| own != 0)
}

/// A plain whole number from 1 to `most`.
fn count(x: &Robj, most: usize) -> Option<usize> {
    let is_number =
        matches!(type_of(x), SEXPTYPE::REALSXP | SEXPTYPE::INTSXP) && !Attr::Class.is_on(x);
    let value = *crate::args::numbers(x, 1).filter(|_| is_number)?.first()?;
    (value.fract() == 0.0 && (1.0..=most as f64).contains(&value)).then_some(value as usize)
}

/// Whether a call from the frame `caller` must be left to R, because it comes from a package whose
/// functions call us in long loops (see `leaving_loop()` in R). A NULL `caller` means that R has
/// checked already.
fn is_watched(caller: &Robj) -> bool {
    thread_local! {
        /// The last top-level environment, such as a namespace, that was found not to be watched.
        static CLEARED: RefCell<Robj> = RefCell::default();
    }
    if caller.is_null() {
        return false;
    }
    // SAFETY: the frame protects its parents.
    let home = unsafe { Unowned::new(sexp::Rf_topenv(sexp::R_NilValue, raw(caller))) };
    if CLEARED.with_borrow(raw) == raw(&home) {
        return false;
    }
    let is_watched = flag(&ask(c"has_loops", Some(&home))) != Some(false);
    if !is_watched {
        CLEARED.set(Robj::clone(&home));
    }
    is_watched
}
