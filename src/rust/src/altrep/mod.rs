//! The ALTREP classes: R vectors whose data mxnd holds.
//!
//! Each vector's first field is an external pointer to a [`Vector`]. There are two kinds, for each
//! of R's three types: NDArrays, and the large plain results of `as.array`.

mod moment;
mod ndarray;
mod plain;
mod state;

use std::cell::Cell;
use std::ffi::{CString, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

use extendr_api::prelude::*;
use extendr_ffi::*;
use mxnd_runtime::{Array, Device, Export, Handle, HostView, Lending};
use mxnd_tensor::{Dims, Result};

use self::ndarray::NdArray;
use self::plain::Plain;
use crate::call::callback;
use crate::export::RType;
use crate::sexp::{CLASS, Local, inherits, raw};
use crate::{fallback, import, options, trace};

/// What R's C code wants the data of a vector for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    /// To copy some elements out at once, without keeping the pointer.
    Region,
    Read,
    /// To write, or only to read: most code asks for this either way.
    Write,
}

/// What R needs of the data behind a vector. Addresses are of elements in R's own type, and stay
/// valid for as long as the vector lives.
trait Vector: 'static {
    /// Saved files name the classes, so this can never change.
    const NAME: &str;
    /// Its place in [`CLASSES`].
    const INDEX: usize;

    fn len(&self) -> usize;
    /// The address of the data, if it is ready for `access` without any work. Other packages'
    /// threads may call this.
    fn peek(&self, access: Access) -> Option<usize>;
    fn data(&self, access: Access) -> Result<usize>;

    /// Writes one element to `out`, for when [`Vector::peek`] has returned None. Returns false,
    /// without writing, if it is better to get all the data.
    ///
    /// # Safety
    /// `out` must be aligned room for the element.
    unsafe fn fetch(&self, _index: usize, _out: usize) -> Result<bool> {
        Ok(false)
    }
}

type Classes = [[R_altrep_class_t; 3]; 2];

thread_local! {
    static CLASSES: Cell<Option<Classes>> = const { Cell::new(None) };
    /// The classes of R's own wrappers.
    static WRAPPERS: [R_altrep_class_t; 3] = ["double", "integer", "logical"].map(wrapper_class);
}

/// The class of R's ALTREP wrapper for vectors of `mode`. R's API cannot make a wrapper, but
/// `unclass()` makes one when it is given a long vector that is still in use.
fn wrapper_class(mode: &str) -> R_altrep_class_t {
    let code = format!("(function(x) unclass(x))(structure(vector('{mode}', 100), class = 'a'))");
    let x = eval_string(&format!("base::local({code}, base::baseenv())")).expect("R code");
    // SAFETY: `x` is protected, and R never frees a class.
    let class = unsafe { if ALTREP(raw(&x)) != 0 { ALTREP_CLASS(raw(&x)) } else { R_NilValue } };
    R_altrep_class_t { ptr: class }
}

fn classes<V: Vector>() -> [R_altrep_class_t; 3] {
    CLASSES.get().expect("classes are registered at load")[V::INDEX]
}

/// # Safety
/// `x` must be of one of `V`'s classes, and stay protected while the result is used.
unsafe fn payload<'a, V: Vector>(x: SEXP) -> &'a V {
    // SAFETY: `new` put a `V` there, and only the finalizer takes it away.
    unsafe { &*R_ExternalPtrAddr(R_altrep_data1(x)).cast() }
}

/// An unprotected vector that R may write to.
fn new<V: Vector>(vector: V, rtype: RType) -> SEXP {
    unsafe extern "C" fn finalize<V>(pointer: SEXP) {
        // SAFETY: this is the box from below, and R runs a finalizer once.
        let vector = unsafe { Box::from_raw(R_ExternalPtrAddr(pointer).cast::<V>()) };
        let _ = catch_unwind(AssertUnwindSafe(|| {
            drop(vector);
            mxnd_runtime::forget_definitions();
        }));
    }
    // SAFETY: the pointer is protected until the vector holds it.
    unsafe {
        let pointer = Rf_protect(R_MakeExternalPtr(
            Box::into_raw(Box::new(vector)).cast(),
            R_NilValue,
            R_NilValue,
        ));
        R_RegisterCFinalizerEx(pointer, Some(finalize::<V>), Rboolean::FALSE);
        let x = R_new_altrep(classes::<V>()[rtype as usize], pointer, R_NilValue);
        Rf_unprotect(1);
        x
    }
}

/// Marks the new vector `x` as not mutable, so that R copies it before any write, and protects it.
fn sealed(x: SEXP) -> Local {
    // SAFETY: `x` is new, and nothing has allocated since.
    unsafe {
        MARK_NOT_MUTABLE(x);
        Local::new(x)
    }
}

/// An NDArray's vector, still without attributes.
pub fn new_ndarray(handle: Handle) -> Result<Local> {
    let vector = NdArray::new(handle)?;
    let rtype = vector.rtype;
    Ok(sealed(new(vector, rtype)))
}

pub fn new_plain(view: HostView, len: usize, rtype: RType) -> Robj {
    sealed(new(Plain::new(view, len, rtype), rtype)).into()
}

/// # Safety
/// `x` must be protected.
unsafe fn is_of(x: SEXP, classes: [R_altrep_class_t; 3]) -> bool {
    // SAFETY: the caller's duty.
    classes.into_iter().any(|class| unsafe { R_altrep_inherits(x, class) == Rboolean::TRUE })
}

pub fn is_ndarray(x: &Robj) -> bool {
    // SAFETY: `x` is protected.
    inherits(x, CLASS) && unsafe { is_of(raw(x), classes::<NdArray>()) }
}

/// The vector inside any ALTREP wrappers that R has put around `x`. It is protected by `x`.
fn unwrapped(x: &Robj) -> SEXP {
    let mut inner = raw(x);
    // SAFETY: `x` is protected, and a wrapper's first field is the vector that it wraps.
    unsafe {
        while is_of(inner, WRAPPERS.with(|wrappers| *wrappers)) {
            inner = R_altrep_data1(inner);
        }
    }
    inner
}

/// Whether the values of `x` lie in an ordinary vector of R's, and not in some package's memory.
pub fn is_ordinary(x: &Robj) -> bool {
    // SAFETY: `x` protects what it wraps.
    unsafe { ALTREP(unwrapped(x)) == 0 }
}

/// The value of `x` if it is an NDArray, or one in R's wrappers. R wraps a long vector rather than
/// copy it to change an attribute, even on the way into a replacement method of ours.
pub fn value(x: &Robj) -> Result<Option<Array>> {
    if let Some(handle) = handle(x)? {
        return handle.value().map(Some);
    }
    if inherits(x, CLASS) { value_under_any_class(x) } else { Ok(None) }
}

/// Like [`value`], but also for an NDArray's vector whose class R code has removed or replaced.
pub fn value_under_any_class(x: &Robj) -> Result<Option<Array>> {
    let inner = unwrapped(x);
    // SAFETY: `x` protects what it wraps, and the class is checked before use.
    unsafe {
        // Adopting writes may run R's collector, and so code that makes the wrapper release the
        // inner vector. So that is protected here.
        let inner = is_of(inner, classes::<NdArray>()).then(|| Robj::from_sexp(inner));
        inner.map(|inner| up_to_date(raw(&inner))?.value()?.reshaped(&import::dims(x))).transpose()
    }
}

/// Whether `x` is an NDArray that stands in for a plain vector, or did in a trace that has ended.
pub fn is_proxy(x: &Robj) -> bool {
    let inner = unwrapped(x);
    // SAFETY: `x` protects what it wraps, and the class is checked before use.
    unsafe { is_of(inner, classes::<NdArray>()) && payload::<NdArray>(inner).is_proxy.get() }
}

pub fn set_proxy(x: &Robj, on: bool) {
    assert!(is_ndarray(x));
    // SAFETY: the class was just checked, and `x` is protected.
    unsafe { payload::<NdArray>(raw(x)) }.is_proxy.set(on);
}

/// The handle of `x`, with the dims that R shows, if `x` is an NDArray.
pub fn handle(x: &Robj) -> Result<Option<Handle>> {
    // SAFETY: the class was just checked, and `x` is protected.
    is_ndarray(x).then(|| unsafe { up_to_date(raw(x)) }?.handle_with(&import::dims(x))).transpose()
}

/// The array behind `x`, if it is a plain result of ours that nobody has been able to write to.
pub fn backing(x: &Robj) -> Result<Option<Array>> {
    // SAFETY: the class is checked first, and `x` is protected.
    let plain = unsafe { is_of(raw(x), classes::<Plain>()).then(|| payload::<Plain>(raw(x))) };
    plain.map_or(Ok(None), |plain| plain.array(&import::dims(x)))
}

/// Lends the values of `x` on `device`. If `x` is an NDArray, the borrower's writes change it too.
pub fn lend(x: &Robj, device: Device) -> Result<Lending> {
    match handle(x)?.is_some() {
        // SAFETY: the class was just checked, and `x` is protected.
        true => unsafe { payload::<NdArray>(raw(x)) }.lend(device),
        false => Handle::new(import::source(x, "x")?).lend(device),
    }
}

/// Records the dims of the arguments of the `c()` that made the NDArray `x`.
pub fn remember_parts(x: &Robj, parts: Vec<Dims>) {
    assert!(is_ndarray(x));
    // SAFETY: the class was just checked, and `x` is protected.
    unsafe { payload::<NdArray>(raw(x)) }.parts.replace(parts);
}

/// Has the NDArray `x` keep the memory of `exports` for as long as it lives.
pub fn keep(x: &Robj, mut exports: Vec<Export>) {
    assert!(is_ndarray(x));
    // SAFETY: the class was just checked, and `x` is protected.
    let mut kept = unsafe { payload::<NdArray>(raw(x)) }.exported.borrow_mut();
    exports.retain(|new| kept.iter().all(|old| old.address != new.address));
    kept.extend(exports);
}

/// The dims that [`remember_parts`] recorded. Empty unless `x` came straight from `c()`.
pub fn parts(x: &Robj) -> Vec<Dims> {
    // SAFETY: the class is checked first, and `x` is protected.
    let parts = is_ndarray(x).then(|| unsafe { payload::<NdArray>(raw(x)) }.parts.borrow().clone());
    parts.unwrap_or_default()
}

/// # Safety
/// As for [`payload`].
unsafe fn up_to_date<'a>(x: SEXP) -> Result<&'a NdArray> {
    // SAFETY: the caller's duties.
    unsafe {
        let vector = payload::<NdArray>(x);
        MARK_NOT_MUTABLE(x);
        vector.adopt_writes()?;
        trace::note_operand(vector.is_proxy.get());
        Ok(vector)
    }
}

// R calls the methods below with a protected vector of the class that they were registered for,
// and none of them owns anything across `callback`.

unsafe extern "C" fn length<V: Vector>(x: SEXP) -> R_xlen_t {
    // SAFETY: see above.
    unsafe { payload::<V>(x) }.len() as R_xlen_t
}

/// # Safety
/// As for [`callback`].
unsafe fn address<V: Vector>(vector: &V, access: Access, may_warn: bool) -> usize {
    // SAFETY: the caller's duty.
    vector.peek(access).unwrap_or_else(|| unsafe { callback(may_warn, || vector.data(access)) })
}

/// Tells a profile, if there is one, that C code is reading `x`.
///
/// # Safety
/// As for [`payload`] and [`callback`].
#[inline(always)]
unsafe fn report<V: Vector>(x: SEXP) {
    if V::INDEX == NdArray::INDEX && fallback::is_watched() {
        // SAFETY: the caller's duties, and the class was just checked.
        unsafe {
            let vector = payload::<NdArray>(x);
            if fallback::is_new_reading(x as usize, vector.len() * vector.rtype.dtype().size()) {
                callback(false, || Ok(()));
            }
        }
    }
}

unsafe extern "C" fn data<V: Vector>(x: SEXP, writable: Rboolean) -> *mut c_void {
    let access = if writable == Rboolean::TRUE { Access::Write } else { Access::Read };
    // SAFETY: see above. R has switched its collector off, so warnings are safe.
    unsafe {
        report::<V>(x);
        let vector = payload::<V>(x);
        let fetch = || {
            // R itself may have set the dim, as `readRDS()` and `attr<-` do.
            crate::lone_dim::pad(x);
            address(vector, access, true)
        };
        vector.peek(access).unwrap_or_else(fetch) as _
    }
}

unsafe extern "C" fn peek<V: Vector>(x: SEXP) -> *const c_void {
    // SAFETY: see above.
    unsafe {
        report::<V>(x);
        payload::<V>(x).peek(Access::Read).unwrap_or(0) as _
    }
}

unsafe extern "C" fn element<V: Vector, T: Copy + Default>(x: SEXP, index: R_xlen_t) -> T {
    // SAFETY: see above. R keeps `index` in range, and `T` is the class's element.
    unsafe {
        report::<V>(x);
        let vector = payload::<V>(x);
        let at = |address: usize| *(address as *const T).offset(index);
        vector.peek(Access::Region).map(at).unwrap_or_else(|| {
            callback(false, || {
                let mut value = T::default();
                let fetched = vector.fetch(index as usize, &raw mut value as usize)?;
                if fetched { Ok(value) } else { vector.data(Access::Region).map(at) }
            })
        })
    }
}

unsafe extern "C" fn region<V: Vector, T>(
    x: SEXP,
    start: R_xlen_t,
    most: R_xlen_t,
    out: *mut T,
) -> R_xlen_t {
    // SAFETY: see above. `out` has room for `most`, and `T` is the class's element.
    unsafe {
        report::<V>(x);
        let vector = payload::<V>(x);
        let count = most.min(vector.len() as R_xlen_t - start).max(0);
        if count > 0 {
            let address = address(vector, Access::Region, false);
            out.copy_from_nonoverlapping((address as *const T).offset(start), count as usize);
        }
        count
    }
}

/// A new handle on the same values. R then copies the attributes, and may write to the data.
unsafe extern "C" fn duplicate(x: SEXP, _deep: Rboolean) -> SEXP {
    // SAFETY: see above.
    unsafe {
        callback(false, || {
            let vector = NdArray::new(Handle::new(up_to_date(x)?.value()?.detached()?))?;
            Ok(new(vector, payload::<NdArray>(x).rtype))
        })
    }
}

unsafe fn make<V: Vector>(rtype: RType, dll: *mut DllInfo) -> R_altrep_class_t {
    let name = CString::new(format!("{}_{rtype:?}", V::NAME).to_lowercase()).expect("no NUL");
    let (name, package) = (name.as_ptr(), c"mxnd".as_ptr());
    // When the package is unloaded, R takes the methods from its classes. Giving them back to the
    // same classes lets the arrays from before go on working.
    let earlier = CLASSES.get().map(|classes| classes[V::INDEX][rtype as usize]);
    // SAFETY: each method is registered for a class whose vectors hold a `V`, with its element type.
    unsafe {
        macro_rules! class {
            ($make:ident, $element:ident, $region:ident) => {{
                let class = earlier.unwrap_or_else(|| $make(name, package, dll));
                $element(class, Some(element::<V, _>));
                $region(class, Some(region::<V, _>));
                class
            }};
        }
        let class = match rtype {
            RType::Double => class!(
                R_make_altreal_class,
                R_set_altreal_Elt_method,
                R_set_altreal_Get_region_method
            ),
            RType::Integer => class!(
                R_make_altinteger_class,
                R_set_altinteger_Elt_method,
                R_set_altinteger_Get_region_method
            ),
            RType::Logical => class!(
                R_make_altlogical_class,
                R_set_altlogical_Elt_method,
                R_set_altlogical_Get_region_method
            ),
        };
        R_set_altrep_Length_method(class, Some(length::<V>));
        R_set_altvec_Dataptr_method(class, Some(data::<V>));
        R_set_altvec_Dataptr_or_null_method(class, Some(peek::<V>));
        class
    }
}

/// # Safety
/// `dll` must be the package's own, which lets `readRDS` find the classes.
pub unsafe fn register(dll: *mut DllInfo) {
    options::prepare();
    crate::class::prepare();
    crate::usual::choice::prepare();
    WRAPPERS.with(|_| ());
    // SAFETY: the caller's duty, and the methods suit these classes.
    unsafe {
        let ndarrays = RType::ALL.map(|rtype| make::<NdArray>(rtype, dll));
        for class in ndarrays {
            R_set_altrep_Duplicate_method(class, Some(duplicate));
            R_set_altrep_Serialized_state_method(class, Some(state::save));
            R_set_altrep_UnserializeEX_method(class, Some(state::restore));
        }
        // R copies and saves these as ordinary vectors.
        let plains = RType::ALL.map(|rtype| make::<Plain>(rtype, dll));
        CLASSES.set(Some([ndarrays, plains]));
    }
}
