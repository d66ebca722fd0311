//! Plain values while a function is traced.
//!
//! During a trace, a plain argument or a summary has to be an NDArray, or R's own arithmetic on it
//! would not be recorded on the tape. Such an NDArray is a *proxy*: it adapts to float32 as a plain
//! value does, and becomes plain again when the trace ends. The results of a call are proxies if
//! all of its NDArray arguments are.

use std::cell::Cell;

use mxnd_ops::create::Stream;
use mxnd_runtime::Array;
use mxnd_runtime::tape::{self, Escape};
use mxnd_tensor::{DType, Error, Kind, Result};

thread_local! {
    /// None until the present call has seen an NDArray, and then whether all were proxies.
    static ALL_PROXIES: Cell<Option<bool>> = const { Cell::new(None) };
}

/// Replaces the record of whether all operands were proxies, and returns the old one. A call passes
/// None as it starts, and restores the outer call's record as it ends.
pub fn swap_account(account: Option<bool>) -> Option<bool> {
    ALL_PROXIES.replace(account)
}

pub fn note_operand(is_proxy: bool) {
    ALL_PROXIES.set(Some(is_proxy && ALL_PROXIES.get() != Some(false)));
}

pub fn gives_proxies() -> bool {
    ALL_PROXIES.get() == Some(true) && tape::is_tracing()
}

/// The error that makes R's `unwrap()` abandon the trace. R turns the keyword `reason` into a
/// message.
pub fn escape(reason: &str) -> Error {
    Error::new(Kind::Trace, reason)
}

/// Fails if a value has been read that the trace cannot do without. See [`tape::settle_reads`].
pub fn settle_reads(ours: bool) -> Result<()> {
    match tape::has_reads().then(|| tape::settle_reads(ours)).transpose()?.flatten() {
        Some(Escape::Gradient) => Err(escape("gradient")),
        Some(Escape::Replay) => Err(escape("replay")),
        None => Ok(()),
    }
}

/// The random stream whose key and sample number are in `words`. While compiling, they become a
/// parameter of the plan, so that each replay can be given new ones.
pub fn stream(words: &[f64]) -> Result<Stream> {
    if !tape::is_compiling() {
        return Ok(Stream::Known { key: words[0] as i64, number: words[1] as i64 });
    }
    Stream::parameter(&stream_words(words)?)
}

pub fn stream_words(words: &[f64]) -> Result<Array> {
    Array::filled(&[2], DType::F64, |all: &mut [f64]| {
        all.copy_from_slice(words);
        Ok(())
    })
}
