//! Lets long work notice Ctrl-C from any thread, without calling R.

use std::sync::OnceLock;

use crate::{Error, Kind, Result};

static PENDING: OnceLock<fn() -> bool> = OnceLock::new();

/// Installs `pending`, which says whether an interrupt is waiting. Once it returns true, it must
/// keep doing so until the work returns.
pub fn watch(pending: fn() -> bool) {
    PENDING.get_or_init(|| pending);
}

pub fn pending() -> bool {
    PENDING.get().is_some_and(|pending| pending())
}

pub fn error() -> Error {
    Error::new(Kind::Interrupt, "The work was interrupted.")
}

pub fn check() -> Result<()> {
    if pending() { Err(error()) } else { Ok(()) }
}
