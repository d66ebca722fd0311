//! XGBoost's handles as external pointers. R checks the arguments, and passes text as UTF-8.

use std::cell::RefCell;
use std::rc::Rc;

use extendr_api::prelude::*;
use mxnd_runtime::{Device, Placement};
use mxnd_tensor::{Error, Kind, Result};
use mxnd_xgboost::{Booster, Library, Matrix, Quantiles, Request, Source, feature_map};

use super::files::path;
use crate::call::guard;
use crate::options::PLACEMENT;
use crate::sexp::{address_in, freed, inherits, raw};
use crate::{altrep, export, import};

/// An XGBoost handle that mxnd holds. It is None once it has been freed.
type Held<T> = ExternalPtr<RefCell<Option<Rc<T>>>>;

fn hold<T: 'static>(value: T) -> Robj {
    Held::new(Some(Rc::new(value)).into()).into()
}

fn held<T: 'static>(x: &Robj, arg: &'static str) -> Result<Rc<T>> {
    address_in(x, arg)?;
    Held::<T>::try_from(x).ok().and_then(|held| held.borrow().clone()).ok_or_else(|| freed(arg))
}

fn library(file: &[u8]) -> Result<&'static Library> {
    // SAFETY: this is the loaded package's library, or the one that the user named.
    unsafe { Library::open(path(file)) }
}

/// The matrix in `x`, which mxnd made or is an `xgb.DMatrix` of the R package. In the second case,
/// `library` must be the R package's.
fn matrix(library: &'static Library, x: &Robj, arg: &'static str) -> Result<Rc<Matrix>> {
    if inherits(x, c"xgb.DMatrix") {
        // SAFETY: R holds `x` during the call.
        return Ok(Rc::new(unsafe { Matrix::borrowing(library, address_in(x, arg)?) }));
    }
    let other = || Error::about(Kind::Xgboost, arg, "was made with another build of XGBoost.");
    Some(held::<Matrix>(x, arg)?).filter(|matrix| matrix.is_of(library)).ok_or_else(other)
}

fn matrices(library: &'static Library, all: &List) -> Result<Vec<Rc<Matrix>>> {
    all.values().map(|x| matrix(library, &x, "x")).collect()
}

fn field(list: &List, name: &str) -> Robj {
    list.iter().find(|(key, _)| *key == name).map(|(_, value)| value).unwrap_or_default()
}

fn number(list: &List, name: &str) -> f64 {
    field(list, name).as_real_slice().expect("a double")[0]
}

fn strings(x: &Robj) -> Vec<String> {
    x.as_str_iter().expect("text").map(String::from).collect()
}

fn device(gpu: f64) -> Device {
    if gpu < 0.0 { Device::Cpu } else { Device::Gpu(gpu as u32) }
}

fn source(given: &List) -> Result<Source> {
    let entries = |name| field(given, name).as_list().expect("a list").iter();
    let array = |(name, x): (&str, Robj)| Ok((name.into(), import::source(&x, "label")?));
    Ok(Source {
        features: import::source(&field(given, "x"), "x")?,
        device: device(number(given, "gpu")),
        missing: number(given, "missing"),
        fields: entries("fields").map(array).collect::<Result<_>>()?,
        texts: entries("texts").map(|(name, all)| (name.into(), strings(&all))).collect(),
        threads: number(given, "threads") as i64,
    })
}

#[extendr]
fn ffi_xgb_has_cuda(file: &[u8]) -> Robj {
    guard(|| library(file)?.has_cuda())
}

#[extendr]
fn ffi_xgb_is_live(handle: Robj) -> bool {
    address_in(&handle, "x").is_ok()
}

/// Makes a DMatrix. `max_bin` is 0 for one that keeps its values and not their quantile bins.
#[extendr]
fn ffi_xgb_matrix(file: &[u8], given: List, max_bin: i32, reference: Robj) -> Robj {
    guard(|| {
        let library = library(file)?;
        let reference =
            (!reference.is_null()).then(|| matrix(library, &reference, "ref")).transpose()?;
        let quantiles = (max_bin > 0)
            .then_some(Quantiles { max_bin: max_bin.into(), reference: reference.as_deref() });
        Matrix::new(library, &source(&given)?, quantiles).map(hold)
    })
}

/// An external pointer to the bare handle of the matrix `ours`, in the form that the R package
/// uses. It keeps `ours` alive.
#[extendr]
fn ffi_xgb_bare(ours: Robj) -> Robj {
    guard(|| {
        let handle = held::<Matrix>(&ours, "x")?.handle;
        // SAFETY: `ours` is protected.
        Ok(unsafe {
            Robj::from_sexp(extendr_ffi::R_MakeExternalPtr(
                handle,
                extendr_ffi::R_NilValue,
                raw(&ours),
            ))
        })
    })
}

/// Frees a handle without waiting for R's collector, which cannot see how large it is.
#[extendr]
fn ffi_xgb_free(x: Robj) {
    drop(Held::<Matrix>::try_from(&x).map(|held| held.take()));
    drop(Held::<Booster>::try_from(&x).map(|held| held.take()));
}

/// `params` is a named character vector.
#[extendr]
fn ffi_xgb_booster(file: &[u8], cached: List, model: &[u8], params: Robj) -> Robj {
    guard(|| {
        let library = library(file)?;
        let cached = matrices(library, &cached)?;
        let params: Vec<_> =
            params.names().expect("names").map(String::from).zip(strings(&params)).collect();
        Booster::new(library, &cached.iter().map(Rc::as_ref).collect::<Vec<_>>(), model, &params)
            .map(hold)
    })
}

/// The booster behind `model$ptr` of the R package. R must hold that while it uses the result.
#[extendr]
fn ffi_xgb_borrow(file: &[u8], pointer: Robj) -> Robj {
    guard(|| {
        let (library, handle) = (library(file)?, address_in(&pointer, "model")?);
        // SAFETY: see above.
        Ok(hold(unsafe { Booster::borrowing(library, handle) }))
    })
}

#[extendr]
fn ffi_xgb_state(booster: Robj) -> Robj {
    guard(|| held::<Booster>(&booster, "model")?.state())
}

#[extendr]
fn ffi_xgb_save(booster: Robj, format: &str) -> Robj {
    guard(|| Ok(Raw::from_bytes(&held::<Booster>(&booster, "model")?.save(format)?)))
}

/// `derivatives` is the gradient and the hessian, or empty.
#[extendr]
fn ffi_xgb_update(booster: Robj, round: i32, data: Robj, derivatives: List, gpu: f64) -> Robj {
    guard(|| {
        let booster = held::<Booster>(&booster, "model")?;
        let arrays = derivatives
            .values()
            .map(|x| import::source(&x, "objective"))
            .collect::<Result<Vec<_>>>()?;
        let derivatives = arrays.try_into().ok().map(|both| (both, device(gpu)));
        booster.update(round, &*matrix(booster.library, &data, "x")?, derivatives)
    })
}

#[extendr]
fn ffi_xgb_evaluate(booster: Robj, round: i32, evals: List) -> Robj {
    guard(|| {
        let booster = held::<Booster>(&booster, "model")?;
        let evals = matrices(booster.library, &evals)?;
        booster.evaluate(round, &evals.iter().map(Rc::as_ref).collect::<Vec<_>>())
    })
}

/// `data` is a matrix of XGBoost's, or the list that describes a source. The result goes where
/// `asked$like` is, or else to GPU `asked$gpu`.
#[extendr]
fn ffi_xgb_predict(booster: Robj, data: Robj, asked: List) -> Robj {
    guard(|| {
        let booster = held::<Booster>(&booster, "model")?;
        let whole = |name| number(&asked, name) as i64;
        let placement =
            match (altrep::value(&field(&asked, "like"))?, device(number(&asked, "gpu"))) {
                (Some(like), _) => like.placement(),
                (None, Device::Cpu) => PLACEMENT.get(),
                (None, gpu) => Placement::Pinned(gpu),
            };
        let request = Request {
            kind: whole("kind"),
            rounds: [whole("begin"), whole("end")],
            strict_shape: whole("strict") != 0,
            training: whole("training") != 0,
            placement,
        };
        export::ndarray(match data.as_list() {
            Some(given) => booster.predict_in_place(&source(&given)?, &request),
            None => booster.predict(&*matrix(booster.library, &data, "x")?, &request),
        }?)
    })
}

#[extendr]
fn ffi_xgb_feature_map(text: &[u8]) -> Robj {
    guard(|| {
        let (names, kinds): (Vec<_>, Vec<_>) = feature_map::parse(text)?.into_iter().unzip();
        Ok(list!(feature_name = names, feature_type = kinds))
    })
}

#[extendr]
fn ffi_xgb_feature_kinds() -> Vec<&'static str> {
    feature_map::KINDS.to_vec()
}

extendr_module! {
    mod xgboost;
    fn ffi_xgb_feature_kinds;
    fn ffi_xgb_feature_map;
    fn ffi_xgb_has_cuda;
    fn ffi_xgb_is_live;
    fn ffi_xgb_matrix;
    fn ffi_xgb_bare;
    fn ffi_xgb_free;
    fn ffi_xgb_booster;
    fn ffi_xgb_borrow;
    fn ffi_xgb_state;
    fn ffi_xgb_save;
    fn ffi_xgb_update;
    fn ffi_xgb_evaluate;
    fn ffi_xgb_predict;
}
