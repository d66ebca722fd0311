//! XGBoost's DMatrix.

use std::ffi::{CString, c_int};
use std::ptr::null_mut;

use mxnd_runtime::{Array, Device, Placement};
use mxnd_tensor::{DType, Result};
use serde_json::json;

use crate::Library;
use crate::input::{Input, config};
use crate::library::{Handle, pointers, text};

/// The data to build a DMatrix from: the features, and the information that goes with them.
pub struct Source {
    pub features: Array,
    /// Where XGBoost reads the features.
    pub device: Device,
    pub missing: f64,
    /// Named numeric fields, such as `label` or `weight`.
    pub fields: Vec<(String, Array)>,
    /// Named text fields, which are `feature_name` and `feature_type`.
    pub texts: Vec<(String, Vec<String>)>,
    /// The number of threads for XGBoost to use, or 0 for all.
    pub threads: i64,
}

pub struct Quantiles<'a> {
    pub max_bin: i64,
    /// A matrix whose bins to use.
    pub reference: Option<&'a Matrix>,
}

pub struct Matrix {
    library: &'static Library,
    pub handle: Handle,
    owned: bool,
}

impl Drop for Matrix {
    fn drop(&mut self) {
        if self.owned && !mxnd_runtime::cuda::forked() {
            // SAFETY: the handle is ours, and is freed once.
            unsafe { (self.library.XGDMatrixFree)(self.handle) };
        }
    }
}

/// A source with everything computed, so that XGBoost's callbacks have nothing left that can panic.
struct Ready {
    features: Input,
    missing: f64,
    on_gpu: bool,
    fields: Vec<(CString, Input)>,
    texts: Vec<(CString, Vec<CString>)>,
}

impl Source {
    fn ready(&self) -> Result<Ready> {
        let field = |(name, values): &(String, Array)| {
            let input = match name.as_str() {
                "group" | "qid" => Input::exactly(
                    &values.converted(DType::U32, Placement::Pinned(Device::Cpu), "group")?,
                    Device::Cpu,
                ),
                _ if values.device() == self.device => Input::floats(values, self.device),
                _ => Input::floats(values, Device::Cpu),
            };
            Ok((text(name.as_str()), input?))
        };
        let texts = |(name, all): &(String, Vec<String>)| {
            (text(name.as_str()), all.iter().map(|one| text(one.as_str())).collect())
        };
        let (features, missing) = Input::features(&self.features, self.missing, self.device)?;
        Ok(Ready {
            features,
            missing,
            on_gpu: self.device != Device::Cpu,
            fields: self.fields.iter().map(field).collect::<Result<_>>()?,
            texts: self.texts.iter().map(texts).collect(),
        })
    }
}

/// The state of the data iterator that XGBoost calls back to build a quantile DMatrix. It yields
/// all the data as a single batch, once after each rewind.
struct Batches<'a> {
    ready: &'a Ready,
    proxy: &'a Matrix,
    shown: bool,
    outcome: Result<()>,
}

unsafe extern "C" fn rewind(batches: Handle) {
    // SAFETY: XGBoost passes back the pointer that it was given.
    unsafe { &mut *batches.cast::<Batches>() }.shown = false;
}

unsafe extern "C" fn advance(batches: Handle) -> c_int {
    // SAFETY: as above.
    let batches = unsafe { &mut *batches.cast::<Batches>() };
    if std::mem::replace(&mut batches.shown, true) || batches.outcome.is_err() {
        return 0;
    }
    let Batches { ready, proxy, .. } = *batches;
    let library = proxy.library;
    let set = if ready.on_gpu {
        library.XGProxyDMatrixSetDataCudaArrayInterface
    } else {
        library.XGProxyDMatrixSetDataDense
    };
    // SAFETY: the proxy is live, and the features outlast it.
    let status = unsafe { set(proxy.handle, ready.features.json.as_ptr()) };
    batches.outcome = library.check(status).and_then(|()| proxy.annotate(ready));
    batches.outcome.is_ok().into()
}

impl Matrix {
    /// # Safety
    /// `handle` must be one of `library`'s, and outlive the result.
    pub unsafe fn borrowing(library: &'static Library, handle: Handle) -> Matrix {
        Matrix { library, handle, owned: false }
    }

    fn made(library: &'static Library, make: impl FnOnce(*mut Handle) -> c_int) -> Result<Matrix> {
        let mut handle = null_mut();
        library.check(make(&mut handle)).map(|()| Matrix { library, handle, owned: true })
    }

    pub fn is_of(&self, library: &Library) -> bool {
        std::ptr::eq(self.library, library)
    }

    /// Makes a proxy DMatrix, which has the fields of `source` but no features. Returns it with the
    /// features and the missing value to pass alongside it.
    pub(crate) fn proxy(
        library: &'static Library,
        source: &Source,
    ) -> Result<(Matrix, Input, f64)> {
        // SAFETY: XGBoost writes one handle.
        let proxy = Matrix::made(library, |out| unsafe { (library.XGProxyDMatrixCreate)(out) })?;
        let ready = source.ready()?;
        proxy.annotate(&ready).map(|()| (proxy, ready.features, ready.missing))
    }

    /// Builds a DMatrix, which is XGBoost's own copy of `source`. With `quantiles`, it builds a
    /// quantile DMatrix, which keeps only the bin of each value.
    pub fn new(
        library: &'static Library,
        source: &Source,
        quantiles: Option<Quantiles>,
    ) -> Result<Matrix> {
        let ready = source.ready()?;
        let Some(Quantiles { max_bin, reference }) = quantiles else {
            let make = if ready.on_gpu {
                library.XGDMatrixCreateFromCudaArrayInterface
            } else {
                library.XGDMatrixCreateFromDense
            };
            let config = config(ready.missing, json!({"nthread": source.threads}));
            // SAFETY: the interface describes live memory.
            let matrix = Matrix::made(library, |out| unsafe {
                make(ready.features.json.as_ptr(), config.as_ptr(), out)
            })?;
            return matrix.annotate(&ready).map(|()| matrix);
        };
        assert!(reference.is_none_or(|reference| reference.is_of(library)));
        // SAFETY: XGBoost writes one handle.
        let proxy = Matrix::made(library, |out| unsafe { (library.XGProxyDMatrixCreate)(out) })?;
        let mut batches = Batches { ready: &ready, proxy: &proxy, shown: false, outcome: Ok(()) };
        let config = config(ready.missing, json!({"nthread": source.threads, "max_bin": max_bin}));
        let (state, reference) =
            ((&raw mut batches).cast(), reference.map_or(null_mut(), |matrix| matrix.handle));
        // SAFETY: the handles are this library's, and XGBoost only calls back before it returns.
        let matrix = Matrix::made(library, |out| unsafe {
            (library.XGQuantileDMatrixCreateFromCallback)(
                state,
                proxy.handle,
                reference,
                rewind,
                advance,
                config.as_ptr(),
                out,
            )
        });
        batches.outcome.and(matrix)
    }

    fn annotate(&self, ready: &Ready) -> Result<()> {
        let library = self.library;
        // SAFETY: the handle is live, and XGBoost copies what it is shown.
        unsafe {
            for (name, input) in &ready.fields {
                library.check((library.XGDMatrixSetInfoFromInterface)(
                    self.handle,
                    name.as_ptr(),
                    input.json.as_ptr(),
                ))?;
            }
            for (name, all) in &ready.texts {
                library.check((library.XGDMatrixSetStrFeatureInfo)(
                    self.handle,
                    name.as_ptr(),
                    pointers(all).as_ptr(),
                    all.len() as u64,
                ))?;
            }
        }
        Ok(())
    }
}
