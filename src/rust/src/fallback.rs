//! The account of what base R's own code reads.

use std::cell::Cell;

use mxnd_runtime::Array;

use crate::export::RType;
use crate::options::TRACING;

thread_local! {
    static BYTES: Cell<usize> = const { Cell::new(0) };
    static UNTRACED: Cell<Option<usize>> = const { Cell::new(None) };
}

/// The bytes copied so far.
pub fn total() -> usize {
    BYTES.get()
}

/// Counts one reading of all of `array`, which is a copy unless R could read it where it lies.
pub fn note(array: &Array) {
    let dtype = RType::of(array.dtype()).dtype();
    note_copy(if array.host_view_in_place(dtype).is_some() {
        0
    } else {
        array.len() * dtype.size()
    });
}

pub fn note_copy(bytes: usize) {
    BYTES.set(total() + bytes);
    if TRACING.get() {
        UNTRACED.set(Some(UNTRACED.get().unwrap_or(0) + bytes));
    }
}

/// The bytes of readings that R has yet to report under `options(mxnd.trace = TRUE)`.
pub fn take_trace() -> Option<usize> {
    UNTRACED.take()
}
