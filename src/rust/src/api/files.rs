//! Saving and loading files. R names the file in errors.

use std::ffi::OsStr;
use std::path::Path;

use extendr_api::prelude::*;
use mxnd_exchange::files::{self, Contents};

use crate::call::guard;
use crate::options::PLACEMENT;
use crate::{export, import};

pub fn path(bytes: &[u8]) -> &Path {
    // SAFETY: these are a path in R's native encoding. Unix takes any bytes, and on Windows that
    // encoding is UTF-8.
    Path::new(unsafe { OsStr::from_encoded_bytes_unchecked(bytes) })
}

/// R cannot tell an ordinary file from a device or a pipe.
#[extendr]
fn ffi_is_file(file: &[u8]) -> bool {
    path(file).is_file()
}

/// `names` is a list of raw vectors, or empty.
#[extendr]
fn ffi_save(file: &[u8], arrays: List, names: List) -> Robj {
    guard(|| {
        let arrays = arrays
            .values()
            .map(|x| import::array(&x, "ndarray"))
            .collect::<mxnd_tensor::Result<Vec<_>>>()?;
        let names: Vec<_> =
            names.values().map(|name| name.as_raw_slice().expect("raw").to_vec()).collect();
        files::save(path(file), &arrays, &names)
    })
}

#[extendr]
fn ffi_load(file: &[u8], mmap: bool) -> Robj {
    guard(|| {
        let Contents { arrays, names, skipped } = files::load(path(file), PLACEMENT.get(), mmap)?;
        let arrays = arrays.into_iter().map(|array| array.map_or(Ok(().into()), export::ndarray));
        Ok(list!(
            arrays = List::from_values(arrays.collect::<mxnd_tensor::Result<Vec<_>>>()?),
            names = List::from_values(names.iter().map(|name| Raw::from_bytes(name))),
            skipped = skipped
        ))
    })
}

extendr_module! {
    mod files;
    fn ffi_is_file;
    fn ffi_save;
    fn ffi_load;
}
