//! XGBoost's Booster: training a round at a time, and predicting.

use std::ffi::c_int;
use std::ptr::{null, null_mut};

use mxnd_runtime::cuda::Gpu;
use mxnd_runtime::{Array, Device, Loan, LoanTerms, Placement, finish_live_reads};
use mxnd_tensor::{DType, Dims, Layout, Order, Result};
use serde_json::json;

use crate::input::{Input, config};
use crate::library::{Handle, copied, pointers, text};
use crate::{Library, Matrix, Source};

pub struct Booster {
    pub library: &'static Library,
    handle: Handle,
    owned: bool,
}

impl Drop for Booster {
    fn drop(&mut self) {
        if self.owned && !mxnd_runtime::cuda::forked() {
            // SAFETY: the handle is ours, and is freed once.
            unsafe { (self.library.XGBoosterFree)(self.handle) };
        }
    }
}

/// What to predict.
pub struct Request {
    /// XGBoost's type of prediction: 0 for values, 1 for margins, and so on up to 6 for leaves.
    pub kind: i64,
    /// The half-open range of boosting rounds to use, counted from 0. An end of 0 means all rounds.
    pub rounds: [i64; 2],
    pub strict_shape: bool,
    pub training: bool,
    /// Where the result goes.
    pub placement: Placement,
}

impl Booster {
    /// # Safety
    /// `handle` must be one of `library`'s, and outlive the result.
    pub unsafe fn borrowing(library: &'static Library, handle: Handle) -> Booster {
        Booster { library, handle, owned: false }
    }

    /// A booster that starts from a saved `model`, unless that is empty. It keeps predictions for
    /// the `cached` matrices between rounds.
    pub fn new(
        library: &'static Library,
        cached: &[&Matrix],
        model: &[u8],
        params: &[(String, String)],
    ) -> Result<Booster> {
        let (handles, mut handle) = (handles(library, cached), null_mut());
        // SAFETY: the handles are this library's, and XGBoost copies the model and the parameters.
        unsafe {
            library.check((library.XGBoosterCreate)(
                handles.as_ptr(),
                handles.len() as u64,
                &mut handle,
            ))?;
            let booster = Booster { library, handle, owned: true };
            if !model.is_empty() {
                library.check((library.XGBoosterLoadModelFromBuffer)(
                    handle,
                    model.as_ptr(),
                    model.len() as u64,
                ))?;
            }
            booster.set_params(params).map(|()| booster)
        }
    }

    /// From version 3.5, XGBoost checks its parameters after each call that sets any. Those that
    /// depend on each other, such as `objective` and `num_class`, must then be set together.
    fn set_params(&self, params: &[(String, String)]) -> Result<()> {
        let library = self.library;
        // SAFETY: the handle is live, and XGBoost copies the text.
        unsafe {
            if let Some(set_all) = library.XGBoosterSetParams {
                let config = text(json!({ "params": params }).to_string());
                return library.check(set_all(self.handle, config.as_ptr()));
            }
            params.iter().try_for_each(|(name, value)| {
                let (name, value) = (text(name.as_str()), text(value.as_str()));
                library.check((library.XGBoosterSetParam)(
                    self.handle,
                    name.as_ptr(),
                    value.as_ptr(),
                ))
            })
        }
    }

    /// Text that changes whenever a parameter or the number of rounds does.
    pub fn state(&self) -> Result<String> {
        let (library, mut rounds, mut config) = (self.library, 0, null());
        // SAFETY: the handle is live, and on success XGBoost gives a C string.
        unsafe {
            library.check((library.XGBoosterBoostedRounds)(self.handle, &mut rounds))?;
            library.check((library.XGBoosterSaveJsonConfig)(self.handle, &mut 0, &mut config))?;
            Ok(format!("{rounds} {}", copied(config)))
        }
    }

    /// `format` is `ubj` or `json`.
    pub fn save(&self, format: &str) -> Result<Vec<u8>> {
        let config = text(json!({"format": format}).to_string());
        let (library, mut len, mut bytes) = (self.library, 0, null());
        // SAFETY: the handle is live, and on success XGBoost gives that many bytes.
        unsafe {
            library.check((library.XGBoosterSaveModelToBuffer)(
                self.handle,
                config.as_ptr(),
                &mut len,
                &mut bytes,
            ))?;
            Ok(std::slice::from_raw_parts(bytes, len as usize).into())
        }
    }

    /// Trains one round. It uses the booster's own objective, unless `derivatives` gives a
    /// gradient, a hessian and the device on which XGBoost should read them.
    pub fn update(
        &self,
        round: c_int,
        matrix: &Matrix,
        derivatives: Option<([Array; 2], Device)>,
    ) -> Result<()> {
        let (library, matrix) = (self.library, handles(self.library, &[matrix])[0]);
        let Some(([gradient, hessian], device)) = derivatives else {
            // SAFETY: both handles are live.
            return library
                .check(unsafe { (library.XGBoosterUpdateOneIter)(self.handle, round, matrix) });
        };
        let (gradient, hessian) =
            (Input::floats(&gradient, device)?, Input::floats(&hessian, device)?);
        // SAFETY: as above, and the interfaces describe live memory.
        library.check(unsafe {
            (library.XGBoosterTrainOneIter)(
                self.handle,
                matrix,
                round,
                gradient.json.as_ptr(),
                hessian.json.as_ptr(),
            )
        })
    }

    /// XGBoost's line of metrics, in which each matrix is named by its position from 1.
    pub fn evaluate(&self, round: c_int, matrices: &[&Matrix]) -> Result<String> {
        let (library, mut line) = (self.library, null());
        let names: Vec<_> = (1..=matrices.len()).map(|k| text(k.to_string())).collect();
        let (handles, pointers) = (handles(library, matrices), pointers(&names));
        // SAFETY: there is a name for each handle, and on success XGBoost gives a C string.
        unsafe {
            let status = (library.XGBoosterEvalOneIter)(
                self.handle,
                round,
                handles.as_ptr(),
                pointers.as_ptr(),
                names.len() as u64,
                &mut line,
            );
            library.check(status).map(|()| copied(line))
        }
    }

    pub fn predict(&self, matrix: &Matrix, request: &Request) -> Result<Array> {
        let (library, matrix, config) =
            (self.library, handles(self.library, &[matrix])[0], request.config(f64::NAN));
        // SAFETY: both handles are live.
        self.collect(Device::Cpu, request, |shape, rank, values| unsafe {
            (library.XGBoosterPredictFromDMatrix)(
                self.handle,
                matrix,
                config.as_ptr(),
                shape,
                rank,
                values,
            )
        })
    }

    /// Predicts a tree model's values or margins directly from the features, without copying them
    /// into a DMatrix.
    pub fn predict_in_place(&self, source: &Source, request: &Request) -> Result<Array> {
        let library = self.library;
        let (proxy, features, missing) = Matrix::proxy(library, source)?;
        let config = request.config(missing);
        let predict = if source.device == Device::Cpu {
            library.XGBoosterPredictFromDense
        } else {
            library.XGBoosterPredictFromCudaArray
        };
        // SAFETY: both handles are live, and the interface describes live memory.
        self.collect(source.device, request, |shape, rank, values| unsafe {
            predict(
                self.handle,
                features.json.as_ptr(),
                config.as_ptr(),
                proxy.handle,
                shape,
                rank,
                values,
            )
        })
    }

    /// Calls `predict`, which leaves row-major floats on `device` in memory that the booster owns,
    /// and returns a copy of them.
    fn collect(
        &self,
        device: Device,
        request: &Request,
        predict: impl FnOnce(*mut *const u64, *mut u64, *mut usize) -> c_int,
    ) -> Result<Array> {
        let (mut shape, mut rank, mut address) = (null(), 0, 0);
        self.library.check(predict(&mut shape, &mut rank, &mut address))?;
        if let Device::Gpu(id) = device {
            Gpu::open(id)?.wait_for_all()?;
        }
        // SAFETY: XGBoost gave `rank` extents.
        let dims: Dims =
            (0..rank as usize).map(|axis| unsafe { *shape.add(axis) } as usize).collect();
        let layout = Layout::dense(&dims, &Order::Row.axes(dims.len()));
        if layout.is_empty() {
            return Array::filled(&dims, DType::F32, |_: &mut [f32]| Ok(()))?
                .placed(request.placement);
        }
        let terms = LoanTerms { live: true, read_only: true };
        let loan = Loan { device, address, bytes: 4 * layout.len(), terms, owner: Box::new(()) };
        // SAFETY: the floats last until the booster's next call, and the loan ends before that.
        let theirs = unsafe { Array::on_loan(loan, DType::F32, layout, Placement::Pinned(device)) };
        let ours = theirs.converted(DType::F32, request.placement, "x")?;
        finish_live_reads().map(|()| ours)
    }
}

fn handles(library: &Library, matrices: &[&Matrix]) -> Vec<Handle> {
    assert!(matrices.iter().all(|matrix| matrix.is_of(library)));
    matrices.iter().map(|matrix| matrix.handle).collect()
}

impl Request {
    fn config(&self, missing: f64) -> std::ffi::CString {
        let keys = json!({
            "type": self.kind,
            "iteration_begin": self.rounds[0],
            "iteration_end": self.rounds[1],
            "strict_shape": self.strict_shape,
            "training": self.training,
        });
        config(missing, keys)
    }
}
