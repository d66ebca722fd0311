//! R's options, read by every call that needs them, so that a change takes effect at once.

use std::cell::{Cell, RefCell};
use std::ffi::CStr;

use extendr_api::prelude::*;
use extendr_ffi::{CAR, CDR, R_BaseEnv, TAG};
use mxnd_runtime::{Placement, Settings, Simd, configure, refresh_on_use, settings};
use mxnd_tensor::{Error, Kind, Result};

use crate::args;
use crate::sexp::{self, R_NilValue, SEXP, Unowned, raw};

const MAX_THREADS: usize = 1024;
const NAMES: [&CStr; 5] =
    [c"mxnd.threads", c"mxnd.gpu.threshold", c"mxnd.gpu.memory", c"mxnd.simd", c"mxnd.cublas"];

thread_local! {
    static DEFAULTS: Settings = defaults();
    // SAFETY: symbols are never collected.
    static SYMBOLS: [SEXP; 5] = NAMES.map(|name| unsafe { extendr_ffi::Rf_install(name.as_ptr()) });
    /// R edits this pairlist in place, and never removes its first cell. It is looked up only once,
    /// since any evaluation may run finalizers or jump, and settings are read in the midst of other work.
    // SAFETY: base R always has the variable.
    static LIST: Robj = unsafe {
        Robj::from_sexp(sexp::Rf_eval(extendr_ffi::Rf_install(c".Options".as_ptr()), R_BaseEnv))
    };
    static FAILURE: RefCell<Option<Error>> = const { RefCell::new(None) };
    /// What `mx.ctx.default()` last set.
    pub static PLACEMENT: Cell<Placement> = const { Cell::new(Placement::Auto) };
}

fn defaults() -> Settings {
    let mut defaults = Settings::default();
    // This is how R CMD check asks packages to keep to two cores.
    if std::env::var("_R_CHECK_LIMIT_CORES_")
        .is_ok_and(|limit| !limit.eq_ignore_ascii_case("false"))
    {
        defaults.cpu.threads = defaults.cpu.threads.min(2);
    }
    defaults
}

/// Initialises the thread-locals, since [`apply`] must neither allocate in R nor evaluate R code.
pub fn prepare() {
    SYMBOLS.with(|_| ());
    LIST.with(|_| ());
}

/// The values of the options in [`NAMES`], found in one pass over R's list instead of five lookups.
fn given() -> [Option<Unowned>; 5] {
    let (symbols, mut values) = (SYMBOLS.with(|symbols| *symbols), [const { None }; 5]);
    // SAFETY: `.Options` is always a pairlist in base, and protects each value.
    unsafe {
        let mut cell = LIST.with(raw);
        while cell != R_NilValue {
            let name = TAG(cell);
            if let Some(k) = symbols.iter().position(|&symbol| symbol == name) {
                values[k] = Some(Unowned::new(CAR(cell)));
            }
            cell = CDR(cell);
        }
    }
    values
}

fn size(x: &Robj, option: &'static str) -> Result<usize> {
    match args::number(x, option)? {
        size if size >= 0.0 => Ok(size.ceil() as usize),
        size => Err(Error::about(
            Kind::Argument,
            option,
            format!("must not be negative, but is {size}."),
        )),
    }
}

/// Defers [`apply`] until a setting is first needed. [`take_failure`] then returns any error from
/// it.
pub fn apply_on_use() {
    refresh_on_use(Some(|| FAILURE.set(apply().err())));
}

pub fn take_failure() -> Result<()> {
    refresh_on_use(None);
    FAILURE.take().map_or(Ok(()), Err)
}

pub fn apply() -> Result<()> {
    let [threads, threshold, memory, simd, cublas] = given();
    let share = settings().share;
    let mut new = Settings { share, ..DEFAULTS.with(Settings::clone) };
    new.cpu.threads = (new.cpu.threads / share.count as usize).max(1);
    if let Some(threads) = threads {
        new.cpu.threads =
            args::whole(&threads, "mxnd.threads", 1, MAX_THREADS as i64, Kind::Argument)? as usize;
    }
    if let Some(threshold) = threshold {
        new.adaptive = false;
        new.gpu_threshold = size(&threshold, "mxnd.gpu.threshold")?;
    }
    new.gpu_memory = memory.map(|memory| size(&memory, "mxnd.gpu.memory")).transpose()?;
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
    configure(new);
    crate::threads::publish_settings(new);
    Ok(())
}
