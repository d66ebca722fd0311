//! What a panic prints.
//!
//! Most panics are caught and become R errors, so they should print nothing. One that leaves a C
//! callback, or that happens while another is unwinding, aborts the process. Rust then reports only
//! that it could not unwind, so the panics before that are kept to be shown.

use std::collections::VecDeque;
use std::io::{Write, stderr};
use std::panic::{PanicHookInfo, set_hook, take_hook};
use std::sync::{Mutex, Once, PoisonError};

/// A panic in a destructor aborts only because of an earlier one, and both are of interest.
const MOST_KEPT: usize = 2;

/// Silences every panic that can still be caught, unless `MXND_PANICS` is set. A second call does nothing.
pub fn show_only_before_abort() {
    static HOOKED: Once = Once::new();
    // Threads share these, since a worker's panic goes on unwinding in the thread that waits for it.
    static KEPT: Mutex<VecDeque<String>> = Mutex::new(VecDeque::new());
    HOOKED.call_once(|| {
        let usual = take_hook();
        set_hook(Box::new(move |panic| {
            if std::env::var_os("MXND_PANICS").is_some() {
                return usual(panic);
            }
            let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
            if aborts(panic) {
                let latest = kept.make_contiguous().join("\n");
                let _ = writeln!(stderr(), "mxnd must abort. Its latest panics were:\n{latest}");
                return usual(panic);
            }
            if kept.len() == MOST_KEPT {
                kept.pop_front();
            }
            kept.push_back(panic.to_string());
        }));
    });
}

/// Whether `panic` will abort. `PanicHookInfo::can_unwind` is not stable yet, but the field appears
/// in the `Debug` output.
fn aborts(panic: &PanicHookInfo) -> bool {
    format!("{panic:?}").contains("can_unwind: false")
}
