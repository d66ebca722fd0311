//! The parts of R's C API that extendr lacks, or wraps too slowly for a call on a tiny array.

use std::borrow::Borrow;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::ops::Deref;

use extendr_api::prelude::*;
pub use extendr_ffi::{R_NilValue, SEXP, SEXPTYPE};
use extendr_ffi::{Rf_getAttrib, Rf_setAttrib};
use mxnd_tensor::{Dims, Error, Kind};

#[allow(improper_ctypes, reason = "a SEXP is only ever an opaque pointer")]
unsafe extern "C" {
    static mut R_interrupts_suspended: c_int;
    #[cfg_attr(windows, link_name = "UserBreak")]
    static mut R_interrupts_pending: c_int;
    static R_ClassSymbol: SEXP;
    static R_DimSymbol: SEXP;
    static R_DimNamesSymbol: SEXP;
    static R_NamesSymbol: SEXP;

    pub fn Rf_eval(call: SEXP, env: SEXP) -> SEXP;
    pub fn Rf_lang1(function: SEXP) -> SEXP;
    pub fn Rf_lang2(function: SEXP, arg: SEXP) -> SEXP;
    fn R_ToplevelExec(work: unsafe extern "C" fn(*mut c_void), data: *mut c_void) -> c_int;
    pub fn Rf_ScalarLogical(value: c_int) -> SEXP;
    pub fn Rf_ScalarReal(value: f64) -> SEXP;
    pub fn Rf_topenv(target: SEXP, env: SEXP) -> SEXP;
    fn Rf_unprotect_ptr(x: SEXP);
    fn Rf_copyMostAttrib(from: SEXP, to: SEXP);
    fn Rf_inherits(x: SEXP, class: *const c_char) -> c_int;
}

/// Whether Ctrl-C is waiting for R to act on it. Any thread may ask.
pub fn interrupt_pending() -> bool {
    // SAFETY: R's signal handler writes these words just as asynchronously as we read them.
    unsafe {
        (&raw const R_interrupts_pending).read_volatile() != 0
            && (&raw const R_interrupts_suspended).read_volatile() == 0
    }
}

/// An object that something else protects, such as an argument or an element of one.
///
/// Making a [`Robj`] enters the object in a hash table, which takes as long as the rest of a small
/// call. This type and [`Local`] dereference to a `Robj` without that cost.
pub struct Unowned(ManuallyDrop<Robj>);

impl Unowned {
    /// # Safety
    /// `x` must stay protected for as long as this is used.
    pub unsafe fn new(x: SEXP) -> Unowned {
        // SAFETY: a `Robj` is only its pointer, and this one is never dropped.
        Unowned(ManuallyDrop::new(unsafe { std::mem::transmute::<SEXP, Robj>(x) }))
    }
}

impl Deref for Unowned {
    type Target = Robj;

    fn deref(&self) -> &Robj {
        &self.0
    }
}

/// An object that is on R's protection stack while this lives. The stack has room for only some
/// thousands of objects.
pub struct Local(Unowned);

impl Local {
    /// # Safety
    /// Nothing may have allocated since `x` was last protected.
    pub unsafe fn new(x: SEXP) -> Local {
        // SAFETY: the caller's duty, and it is protected from here on.
        unsafe { Local(Unowned::new(extendr_ffi::Rf_protect(x))) }
    }

    pub fn of(x: &Robj) -> Local {
        // SAFETY: `x` is protected.
        unsafe { Local::new(raw(x)) }
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        // SAFETY: `new` protected it.
        unsafe { Rf_unprotect_ptr(raw(self)) }
    }
}

impl Deref for Local {
    type Target = Robj;

    fn deref(&self) -> &Robj {
        &self.0
    }
}

impl Borrow<Robj> for Local {
    fn borrow(&self) -> &Robj {
        self
    }
}

impl From<Local> for Robj {
    fn from(x: Local) -> Robj {
        Robj::clone(&x)
    }
}

/// The elements of the list `x`, which protects them.
pub fn elements(x: &Robj) -> impl ExactSizeIterator<Item = Unowned> + Clone {
    let len = if type_of(x) == SEXPTYPE::VECSXP { x.len() } else { 0 };
    // SAFETY: each is within the list.
    (0..len).map(|k| unsafe { Unowned::new(extendr_ffi::VECTOR_ELT(raw(x), k as isize)) })
}

/// Element 0 of a character vector of length 1, or the name of a symbol. Anything else gives "".
pub fn word(x: &Robj) -> &str {
    // SAFETY: `x` protects the string, which ends in NUL.
    unsafe {
        let text = match type_of(x) {
            SEXPTYPE::STRSXP if x.len() == 1 => extendr_ffi::STRING_ELT(raw(x), 0),
            SEXPTYPE::SYMSXP => extendr_ffi::PRINTNAME(raw(x)),
            _ => return "",
        };
        CStr::from_ptr(extendr_ffi::R_CHAR(text)).to_str().unwrap_or("")
    }
}

pub const CLASS: &CStr = c"MXNDArray";

#[derive(Clone, Copy)]
pub enum Attr {
    Class,
    Dim,
    Dimnames,
    Names,
}

impl Attr {
    pub fn symbol(self) -> SEXP {
        // SAFETY: R sets these before any package loads.
        unsafe {
            match self {
                Attr::Class => R_ClassSymbol,
                Attr::Dim => R_DimSymbol,
                Attr::Dimnames => R_DimNamesSymbol,
                Attr::Names => R_NamesSymbol,
            }
        }
    }

    pub fn of(self, x: &Robj) -> Option<Robj> {
        // SAFETY: `x` is protected, and getting these attributes cannot fail.
        unsafe {
            let value = Rf_getAttrib(raw(x), self.symbol());
            (value != R_NilValue).then(|| Robj::from_sexp(value))
        }
    }

    /// Like [`Attr::of`], but does not protect the value. Use it only while `x` keeps the
    /// attribute.
    pub fn peek(self, x: &Robj) -> Option<Unowned> {
        // SAFETY: `x` protects its attributes.
        unsafe {
            let value = Rf_getAttrib(raw(x), self.symbol());
            (value != R_NilValue).then(|| Unowned::new(value))
        }
    }

    /// Whether `x` has the attribute. This is far quicker than [`Attr::of`], which protects the
    /// value.
    pub fn is_on(self, x: &Robj) -> bool {
        // SAFETY: `x` is protected, and getting these attributes cannot fail.
        unsafe { Rf_getAttrib(raw(x), self.symbol()) != R_NilValue }
    }

    /// Sets the attribute. `value` must be valid for `x`, or R raises an error that jumps over our
    /// frames and leaks what they own.
    pub fn set(self, x: &Robj, value: &Robj) {
        // SAFETY: both are protected.
        unsafe { Rf_setAttrib(raw(x), self.symbol(), raw(value)) };
        if let Attr::Dim = self {
            // SAFETY: `x` is protected.
            unsafe { crate::lone_dim::pad(raw(x)) };
        }
    }
}

/// The pointer, which is valid while `x` lives.
pub fn raw(x: &Robj) -> SEXP {
    // SAFETY: only using the pointer is unsafe.
    unsafe { x.get() }
}

pub fn type_of(x: &Robj) -> SEXPTYPE {
    // SAFETY: `x` is protected.
    unsafe { extendr_ffi::TYPEOF(raw(x)) }
}

pub fn inherits(x: &Robj, class: &CStr) -> bool {
    // SAFETY: `x` is protected.
    unsafe { Rf_inherits(raw(x), class.as_ptr()) != 0 }
}

/// Runs `work`, which may evaluate R code, so that neither an error nor an interrupt jumps over our
/// frames. Catching an interrupt would lose it, so interrupts are suspended, and R acts on one at
/// its next check.
///
/// # Safety
/// R may jump out of `work`, so that must own nothing that needs dropping.
pub unsafe fn without_jumps(mut work: &mut dyn FnMut()) {
    unsafe extern "C" fn run(work: *mut c_void) {
        // SAFETY: this is the reference from below.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() }
    }
    // SAFETY: R_ToplevelExec stops any jump.
    unsafe {
        let suspended = R_interrupts_suspended;
        R_interrupts_suspended = 1;
        R_ToplevelExec(run, (&raw mut work).cast());
        R_interrupts_suspended = suspended;
    }
}

/// R's `dim`, if there is one.
pub fn dim(x: &Robj) -> Option<Dims> {
    // SAFETY: `x` protects its `dim`, which R keeps as integers.
    unsafe {
        let dim = Rf_getAttrib(raw(x), R_DimSymbol);
        let extents = || {
            (0..extendr_ffi::Rf_xlength(dim))
                .map(|axis| extendr_ffi::INTEGER_ELT(dim, axis) as usize)
        };
        (dim != R_NilValue).then(|| extents().collect())
    }
}

pub fn has_named_dims(x: &Robj) -> bool {
    // SAFETY: `x` protects its `dim`.
    unsafe {
        let dim = Rf_getAttrib(raw(x), R_DimSymbol);
        dim != R_NilValue && Rf_getAttrib(dim, R_NamesSymbol) != R_NilValue
    }
}

/// Sets the `dim` of `to`. `dims` must match its length, and each extent must fit an R integer.
pub fn set_dim(to: &Robj, dims: &[usize]) {
    // SAFETY: the vector is new, as long, and protected.
    unsafe {
        let dim = extendr_ffi::Rf_protect(extendr_ffi::Rf_allocVector(
            SEXPTYPE::INTSXP,
            dims.len() as isize,
        ));
        dims.iter()
            .enumerate()
            .for_each(|(axis, &extent)| *extendr_ffi::INTEGER(dim).add(axis) = extent as i32);
        Rf_setAttrib(raw(to), R_DimSymbol, dim);
        crate::lone_dim::pad(raw(to));
        extendr_ffi::Rf_unprotect(1);
    }
}

/// Copies every attribute but the names, dims and dimnames.
pub fn copy_most_attributes(from: &Robj, to: &Robj) {
    // SAFETY: both are protected.
    unsafe { Rf_copyMostAttrib(raw(from), raw(to)) }
}

/// Like [`copy_most_attributes`], but `to` keeps its class.
pub fn copy_extra_attributes(from: &Robj, to: &Robj) {
    // SAFETY: all three are protected.
    unsafe {
        let class = extendr_ffi::Rf_protect(Rf_getAttrib(raw(to), R_ClassSymbol));
        Rf_copyMostAttrib(raw(from), raw(to));
        Rf_setAttrib(raw(to), R_ClassSymbol, class);
        extendr_ffi::Rf_unprotect(1);
    }
}

/// A short account of a value, for an error message.
pub fn describe(x: &Robj) -> String {
    let class = Attr::Class.of(x).and_then(|class| Some(class.as_str_iter()?.next()?.to_owned()));
    let what = match (class, type_of(x)) {
        (Some(class), _) => return format!("an object of class {class}"),
        (_, SEXPTYPE::NILSXP) => return "NULL".into(),
        (_, SEXPTYPE::VECSXP) => return "a list".into(),
        (_, SEXPTYPE::CLOSXP | SEXPTYPE::BUILTINSXP | SEXPTYPE::SPECIALSXP) => {
            return "a function".into();
        }
        (_, SEXPTYPE::ENVSXP) => return "an environment".into(),
        (_, SEXPTYPE::STRSXP) => "character",
        (_, SEXPTYPE::CPLXSXP) => "complex",
        (_, SEXPTYPE::RAWSXP) => "raw",
        (_, SEXPTYPE::LGLSXP)
            if x.as_logical_slice().is_some_and(|all| all.len() == 1 && all[0].is_na()) =>
        {
            return "NA".into();
        }
        (_, SEXPTYPE::LGLSXP) => "logical",
        (_, SEXPTYPE::INTSXP | SEXPTYPE::REALSXP) => "numeric",
        _ => return "a language object".into(),
    };
    format!("a {what} vector of length {}", x.len())
}

/// Element 0 of a character vector of length 1, with anything that is not UTF-8 replaced.
pub fn text(x: &Robj) -> Option<String> {
    (type_of(x) == SEXPTYPE::STRSXP && x.len() == 1).then(|| {
        // SAFETY: the element exists, and R's strings end in NUL.
        unsafe { CStr::from_ptr(extendr_ffi::R_CHAR(extendr_ffi::STRING_ELT(raw(x), 0))) }
            .to_string_lossy()
            .into()
    })
}

pub fn freed(arg: &'static str) -> Error {
    Error::about(
        Kind::Argument,
        arg,
        "is a handle that was freed, or saved and read back. Make it again.",
    )
}

/// What the external pointer `x` points to.
pub fn address_in(x: &Robj, arg: &'static str) -> mxnd_tensor::Result<*mut c_void> {
    // SAFETY: `x` is protected, and its type is checked first.
    let address = (type_of(x) == SEXPTYPE::EXTPTRSXP)
        .then(|| unsafe { extendr_ffi::R_ExternalPtrAddr(raw(x)) });
    address.filter(|address| !address.is_null()).ok_or_else(|| freed(arg))
}
