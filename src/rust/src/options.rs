//! R's options, read at every call so that a change takes effect at once.

use std::cell::Cell;
use std::ffi::CStr;

use extendr_api::prelude::*;
use mxnd_array::{Placement, Settings, Simd, configure, settings};
use mxnd_tensor::{Error, Kind, Result};

use crate::args;
use crate::sexp::{self, R_NilValue, SEXP};

const MAX_THREADS: usize = 1024;
const NAMES: [&CStr; 5] =
    [c"mxnd.threads", c"mxnd.gpu.threshold", c"mxnd.simd", c"mxnd.cublas", c"mxnd.trace"];

thread_local! {
    static DEFAULTS: Settings = Settings::default();
    // SAFETY: symbols are never collected.
    static SYMBOLS: [SEXP; 5] = NAMES.map(|name| unsafe { extendr_ffi::Rf_install(name.as_ptr()) });
    pub static TRACING: Cell<bool> = const { Cell::new(false) };
    /// What `mx.ctx.default()` last set.
    pub static PLACEMENT: Cell<Placement> = const { Cell::new(Placement::Auto) };
}

/// Does the allocating that [`apply`] must not do inside an ALTREP method.
pub fn prepare() {
    SYMBOLS.with(|_| ());
}

pub fn apply() -> Result<()> {
    // SAFETY: `.Options` protects each value.
    let option = |symbol| unsafe {
        let value = sexp::Rf_GetOption1(symbol);
        (value != R_NilValue).then(|| Robj::from_sexp(value))
    };
    let [threads, threshold, simd, cublas, trace] = SYMBOLS.with(|symbols| symbols.map(option));
    let mut new = Settings { lazy_from: settings().lazy_from, ..DEFAULTS.with(Settings::clone) };
    if let Some(threads) = threads {
        new.cpu.threads =
            args::whole(&threads, "mxnd.threads", 1, MAX_THREADS as i64, Kind::Argument)? as usize;
    }
    if let Some(threshold) = threshold {
        new.gpu_threshold = match args::number(&threshold, "mxnd.gpu.threshold")? {
            size if size >= 0.0 => size.ceil() as usize,
            size => {
                return Err(Error::about(
                    Kind::Argument,
                    "mxnd.gpu.threshold",
                    format!("must not be negative, but is {size}."),
                ));
            }
        };
    }
    if let Some(simd) = simd {
        new.cpu.simd = args::choice(
            &simd,
            "mxnd.simd",
            &Simd::available(),
            |simd| simd.name(),
            Kind::Argument,
        )?;
    }
    new.cublas = cublas.map_or(Ok(true), |cublas| args::flag(&cublas, "mxnd.cublas"))?;
    TRACING.set(trace.map_or(Ok(false), |trace| args::flag(&trace, "mxnd.trace"))?);
    configure(new);
    Ok(())
}
