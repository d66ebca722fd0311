//! The binding: the only Rust that knows R.
//!
//! `api` and `usual` hold the functions that R calls, and `altrep` holds the methods by which R
//! reads our vectors. The other modules convert values and errors between R and Rust. Everything
//! runs on R's main thread, except as `threads` describes.

mod altrep;
mod api;
mod args;
mod call;
mod class;
mod collect;
mod compiled;
mod export;
mod fallback;
mod import;
mod labels;
mod lone_dim;
mod options;
mod sexp;
mod threads;
mod trace;
mod usual;
mod warnings;

use api::{
    blocks, create, files, gradient, groups, inspect, linalg, model, operators, order, packer,
    read, reshape, sharing, signal, statistics, subset, xgboost,
};
use extendr_api::prelude::*;

extendr_module! {
    mod mxnd;
    use blocks;
    use compiled;
    use create;
    use files;
    use gradient;
    use groups;
    use inspect;
    use linalg;
    use model;
    use operators;
    use order;
    use packer;
    use read;
    use reshape;
    use sharing;
    use signal;
    use statistics;
    use subset;
    use usual;
    use xgboost;
}

/// Called by `entrypoint.c` as the package loads.
///
/// # Safety
/// `dll` must be the package's own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mxnd_start(dll: *mut extendr_ffi::DllInfo) {
    mxnd_tensor::panics::show_only_before_abort();
    threads::note_r_thread();
    mxnd_runtime::cuda::note_process();
    mxnd_tensor::interrupt::watch(sexp::interrupt_pending);
    // SAFETY: the caller's duty.
    unsafe { altrep::register(dll) };
}
