//! R's options, read at every call so that a change takes effect at once.

use std::cell::Cell;
use std::ffi::CStr;

use extendr_api::prelude::*;
use extendr_ffi::{CAR, CDR, R_BaseEnv, TAG};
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
    // SAFETY: as above.
    static LIST: SEXP = unsafe { extendr_ffi::Rf_install(c".Options".as_ptr()) };
    pub static TRACING: Cell<bool> = const { Cell::new(false) };
    /// What `mx.ctx.default()` last set.
    pub static PLACEMENT: Cell<Placement> = const { Cell::new(Placement::Auto) };
}

/// Does the allocating that [`apply`] must not do inside an ALTREP method.
pub fn prepare() {
    SYMBOLS.with(|_| ());
}

/// The values of [`NAMES`], from one walk through R's list. Asking for each would take five.
fn given() -> [Option<Robj>; 5] {
    let (symbols, mut values) = (SYMBOLS.with(|symbols| *symbols), [const { None }; 5]);
    // SAFETY: `.Options` is always a pairlist in base, and protects each value.
    unsafe {
        let mut cell = sexp::Rf_eval(LIST.with(|list| *list), R_BaseEnv);
        while cell != R_NilValue {
            let name = TAG(cell);
            if let Some(k) = symbols.iter().position(|&symbol| symbol == name) {
                values[k] = Some(Robj::from_sexp(CAR(cell)));
            }
            cell = CDR(cell);
        }
    }
    values
}

pub fn apply() -> Result<()> {
    let [threads, threshold, simd, cublas, trace] = given();
    let mut new = Settings { lazy_from: settings().lazy_from, ..DEFAULTS.with(Settings::clone) };
    if let Some(threads) = threads {
        new.cpu.threads =
            args::whole(&threads, "mxnd.threads", 1, MAX_THREADS as i64, Kind::Argument)? as usize;
    }
    if let Some(threshold) = threshold {
        new.adaptive = false;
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
