//! Writes to handles while a function is being compiled.
//!
//! A trace must leave the user's arrays as they were, since the replay that follows it does the
//! work. So the first write to each handle is noted, and undone when the trace ends. The binding
//! makes each handle's final value a result of the plan, and writes it to the handle after each
//! replay.

use std::cell::{Cell, RefCell};

use mxnd_tensor::{Order, Result};

use crate::{Array, Handle, tape};

thread_local! {
    /// How many traces for compiling have begun.
    static TRACES: Cell<u64> = const { Cell::new(0) };
    /// Each handle that has been written, with its value before the trace. None of them is a slice.
    static WRITTEN: RefCell<Vec<(Handle, Array)>> = RefCell::default();
}

pub(crate) fn begin() {
    TRACES.set(TRACES.get() + 1);
}

/// The serial number of the trace for compiling that is running, if there is one.
pub(crate) fn present_trace() -> Option<u64> {
    tape::is_compiling().then(|| TRACES.get())
}

/// Notes the first write to `handle` in this trace. `old` is the value to restore.
pub(crate) fn note(handle: Handle, old: Array) {
    WRITTEN.with_borrow_mut(|all| all.push((handle, old)));
}

pub(crate) fn undo() {
    for (handle, old) in WRITTEN.take() {
        handle.restore(old);
    }
}

/// The handles that have been written in this trace so far.
pub fn written() -> Vec<Handle> {
    WRITTEN.with_borrow(|all| all.iter().map(|own| own.0.clone()).collect())
}

/// Makes the value of an outside handle the next argument of the trace, so that the function may write it.
pub fn adopt(handle: &Handle) -> Result<()> {
    handle.replace(handle.value()?.contiguous(Order::Column)?.parameter(false)?);
    Ok(())
}
