//! Counts what C code and base R read from NDArrays, for `mx.memory()` and `mx.profile()`. A
//! *fallback* is work that they do on the values in place of mxnd.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use mxnd_runtime::Array;

use crate::export::RType;
use crate::threads;

/// Whether `mx.profile()` wants to hear of each reading. Other packages' threads read this too.
static IS_WATCHED: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub struct Reading {
    pub bytes: usize,
    /// Whether R code asked for a conversion to plain values. That counts as a fallback only if the
    /// code was another package's.
    pub is_conversion: bool,
}

thread_local! {
    static COPIED: Cell<usize> = const { Cell::new(0) };
    static UNREPORTED: Cell<Option<Reading>> = const { Cell::new(None) };
    /// The vectors whose reading has been noted since R last called a function of ours.
    static NOTED: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

/// The bytes copied so far.
pub fn total() -> usize {
    COPIED.get()
}

pub fn set_watched(on: bool) {
    IS_WATCHED.store(on, Relaxed);
}

pub fn is_watched() -> bool {
    IS_WATCHED.load(Relaxed)
}

/// Counts one reading of all of `array`, which is a copy unless R could read it where it lies.
pub fn note(array: &Array, is_conversion: bool) {
    let dtype = RType::of(array.dtype()).dtype();
    if !is_conversion && array.host_view_in_place(dtype).is_none() {
        note_copy(array.len() * dtype.size());
    }
    note_reading(array.len() * dtype.size(), is_conversion);
}

pub fn note_copy(bytes: usize) {
    COPIED.set(total() + bytes);
}

fn note_reading(bytes: usize, is_conversion: bool) {
    if is_watched() {
        UNREPORTED.set(Some(Reading { bytes, is_conversion }));
    }
}

/// Notes that C code is reading the vector at `address`, of size `bytes`. Returns false if that was
/// noted already, since such code may ask for the data once for each element.
pub fn is_new_reading(address: usize, bytes: usize) -> bool {
    let is_new = threads::is_r_thread() && NOTED.with_borrow(|noted| !noted.contains(&address));
    if is_new {
        NOTED.with_borrow_mut(|noted| noted.push(address));
        note_reading(bytes, false);
    }
    is_new
}

pub fn forget_readings() {
    if is_watched() {
        NOTED.take();
    }
}

/// Takes the latest reading, if it has not yet been reported to R.
pub fn take_reading() -> Option<Reading> {
    UNREPORTED.take()
}
