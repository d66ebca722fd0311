//! Loads XGBoost's shared library, resolves its functions, and converts its errors.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};

use mxnd_tensor::{Error, Kind, Result};

pub(crate) type Handle = *mut c_void;
pub(crate) type Text = *const c_char;

macro_rules! api {
    ($($name:ident($($type:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub struct Library {
            last_error: unsafe extern "C" fn() -> Text,
            /// XGBoost has this from version 3.5.
            pub(crate) XGBoosterSetParams: Option<unsafe extern "C" fn(Handle, Text) -> c_int>,
            $(pub(crate) $name: unsafe extern "C" fn($($type),*) -> c_int,)*
        }

        impl Library {
            /// # Safety
            /// Any symbols of these names must be XGBoost's, and `library` must stay loaded.
            unsafe fn resolve(library: &libloading::Library) -> std::result::Result<Library, libloading::Error> {
                // SAFETY: the caller's duties.
                unsafe {
                    Ok(Library {
                        last_error: *library.get(b"XGBGetLastError")?,
                        XGBoosterSetParams: library.get(b"XGBoosterSetParams").ok().map(|own| *own),
                        $($name: *library.get(stringify!($name).as_bytes())?,)*
                    })
                }
            }
        }
    };
}

api! {
    XGBuildInfo(*mut Text);
    XGBoosterBoostedRounds(Handle, *mut c_int);
    XGBoosterCreate(*const Handle, u64, *mut Handle);
    XGBoosterEvalOneIter(Handle, c_int, *const Handle, *const Text, u64, *mut Text);
    XGBoosterFree(Handle);
    XGBoosterLoadModelFromBuffer(Handle, *const u8, u64);
    XGBoosterPredictFromCudaArray(Handle, Text, Text, Handle, *mut *const u64, *mut u64, *mut usize);
    XGBoosterPredictFromDMatrix(Handle, Handle, Text, *mut *const u64, *mut u64, *mut usize);
    XGBoosterPredictFromDense(Handle, Text, Text, Handle, *mut *const u64, *mut u64, *mut usize);
    XGBoosterSaveJsonConfig(Handle, *mut u64, *mut Text);
    XGBoosterSaveModelToBuffer(Handle, Text, *mut u64, *mut *const u8);
    XGBoosterSetParam(Handle, Text, Text);
    XGBoosterTrainOneIter(Handle, Handle, c_int, Text, Text);
    XGBoosterUpdateOneIter(Handle, c_int, Handle);
    XGDMatrixCreateFromCudaArrayInterface(Text, Text, *mut Handle);
    XGDMatrixCreateFromDense(Text, Text, *mut Handle);
    XGDMatrixFree(Handle);
    XGDMatrixSetInfoFromInterface(Handle, Text, Text);
    XGDMatrixSetStrFeatureInfo(Handle, Text, *const Text, u64);
    XGProxyDMatrixCreate(*mut Handle);
    XGProxyDMatrixSetDataCudaArrayInterface(Handle, Text);
    XGProxyDMatrixSetDataDense(Handle, Text);
    XGQuantileDMatrixCreateFromCallback(
        Handle, Handle, Handle, unsafe extern "C" fn(Handle), unsafe extern "C" fn(Handle) -> c_int, Text, *mut Handle
    );
}

thread_local! {
    static LOADED: RefCell<HashMap<PathBuf, &'static Library>> = RefCell::default();
}

/// Converts text to a C string. The text comes from R, so it has no NUL.
pub(crate) fn text(text: impl Into<Vec<u8>>) -> CString {
    CString::new(text).expect("no NUL")
}

pub(crate) fn pointers(texts: &[CString]) -> Vec<Text> {
    texts.iter().map(|text| text.as_ptr()).collect()
}

/// # Safety
/// `text` must be a C string.
pub(crate) unsafe fn copied(text: Text) -> String {
    // SAFETY: the caller's duty.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

/// # Safety
/// Loading runs the library's code.
unsafe fn load(path: &Path) -> std::result::Result<libloading::Library, libloading::Error> {
    // Windows only searches a library's own folder for its dependencies if told to. It then needs
    // an absolute path, without the forward slashes that R writes.
    #[cfg(windows)]
    if let Some(path) = std::path::absolute(path).ok().filter(|path| path.is_file()) {
        use libloading::os::windows::{LOAD_WITH_ALTERED_SEARCH_PATH, Library};
        // SAFETY: the caller's duty.
        return unsafe { Library::load_with_flags(path, LOAD_WITH_ALTERED_SEARCH_PATH) }
            .map(Into::into);
    }
    // SAFETY: the caller's duty.
    unsafe { libloading::Library::new(path) }
}

impl Library {
    /// Loads the shared library at `path`. It is never unloaded.
    ///
    /// # Safety
    /// Loading runs its code, so it must be trusted.
    pub unsafe fn open(path: &Path) -> Result<&'static Library> {
        if let Some(library) = LOADED.with_borrow(|loaded| loaded.get(path).copied()) {
            return Ok(library);
        }
        // SAFETY: the caller's duty, and the library is leaked.
        let library = unsafe {
            load(path).and_then(|library| Library::resolve(Box::leak(Box::new(library))))
        };
        let failed = |error: libloading::Error| {
            // Unix describes the failure in full. Windows gives only a code, as the error's source.
            let cause = std::error::Error::source(&error)
                .map_or_else(|| error.to_string(), |code| format!("{}: {code}", path.display()));
            Error::new(Kind::Xgboost, format!("Cannot load XGBoost's library: {cause}."))
        };
        let library = &*Box::leak(Box::new(library.map_err(failed)?));
        LOADED.with_borrow_mut(|loaded| loaded.insert(path.into(), library));
        Ok(library)
    }

    pub fn has_cuda(&self) -> Result<bool> {
        let mut info = std::ptr::null();
        // SAFETY: on success, XGBoost gives a C string.
        let info = unsafe { self.check((self.XGBuildInfo)(&mut info)).map(|()| copied(info)) }?;
        Ok(serde_json::from_str::<serde_json::Value>(&info)
            .is_ok_and(|info| info["USE_CUDA"] == true))
    }

    /// Converts the `status` of a call to a `Result`, with XGBoost's message if the call failed.
    pub(crate) fn check(&self, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: XGBoost keeps a C string for each thread.
        let message = unsafe { copied((self.last_error)()) };
        let message = message.split("\nStack trace:").next().unwrap_or_default();
        // Drop the message's prefix, which has the time and a location in XGBoost's source.
        let cause = message
            .split_once(": ")
            .filter(|_| message.starts_with('['))
            .map_or(message, |(_, cause)| cause);
        Err(Error::new(Kind::Xgboost, format!("XGBoost failed: {}", cause.trim())))
    }
}
