//! Saving and loading files. R names the file in errors.

use std::ffi::OsStr;
use std::path::Path;

use extendr_api::prelude::*;
use mxnd_exchange::dimnames::Dimnames;
use mxnd_exchange::files::{self, Contents};
use mxnd_tensor::{Error, Kind};

use crate::call::guard;
use crate::options::PLACEMENT;
use crate::sexp::{self, Unowned};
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

#[extendr]
fn ffi_keeps_dimnames(file: &[u8]) -> bool {
    files::keeps_dimnames(path(file))
}

fn texts(x: &Robj) -> mxnd_tensor::Result<Vec<Option<String>>> {
    let invalid =
        |_| Error::about(Kind::Argument, "ndarray", "has dimnames that are not valid text.");
    let text = |own: Unowned| {
        own.as_raw_slice().map(|bytes| String::from_utf8(bytes.to_vec()).map_err(invalid))
    };
    sexp::elements(x).map(|own| text(own).transpose()).collect()
}

/// From what `dimnames_as_bytes()` gives in R.
fn dimnames(x: &Robj) -> mxnd_tensor::Result<Dimnames> {
    let Some((titles, labels)) = sexp::elements(x).next().zip(sexp::elements(x).nth(1)) else {
        return Ok(Vec::new());
    };
    let each = |(title, own): (Option<String>, Unowned)| {
        Ok((title.unwrap_or_default(), (!own.is_null()).then(|| texts(&own)).transpose()?))
    };
    texts(&titles)?.into_iter().zip(sexp::elements(&labels)).map(each).collect()
}

/// `names` is a list of raw vectors, or empty. `labels` has each array's dimnames.
#[extendr]
fn ffi_save(file: &[u8], arrays: List, names: List, labels: Robj) -> Robj {
    guard(|| {
        let arrays = arrays
            .values()
            .map(|x| import::array(&x, "ndarray"))
            .collect::<mxnd_tensor::Result<Vec<_>>>()?;
        let names: Vec<_> =
            names.values().map(|name| name.as_raw_slice().expect("raw").to_vec()).collect();
        let labels = sexp::elements(&labels).map(|own| dimnames(&own));
        files::save(path(file), &arrays, &names, &labels.collect::<mxnd_tensor::Result<Vec<_>>>()?)
    })
}

#[extendr]
fn ffi_load(file: &[u8], mmap: bool) -> Robj {
    guard(|| {
        let Contents { arrays, names, dimnames, skipped } =
            files::load(path(file), PLACEMENT.get(), mmap)?;
        let arrays = arrays.into_iter().map(|array| array.map_or(Ok(().into()), export::ndarray));
        let strings = |all: Vec<Option<String>>| {
            Strings::from_values(all.iter().map(|own| own.as_deref().unwrap_or(<&str>::na())))
        };
        let as_list = |own: Dimnames| {
            let (titles, labels): (Vec<_>, Vec<_>) = own.into_iter().unzip();
            list!(
                titles,
                List::from_values(
                    labels
                        .into_iter()
                        .map(|all| all.map(strings).map_or(Robj::from(()), Robj::from))
                )
            )
        };
        Ok(list!(
            dimnames = List::from_values(dimnames.into_iter().map(as_list)),
            arrays = List::from_values(arrays.collect::<mxnd_tensor::Result<Vec<_>>>()?),
            names = List::from_values(names.iter().map(|name| Raw::from_bytes(name))),
            skipped = skipped
        ))
    })
}

extendr_module! {
    mod files;
    fn ffi_is_file;
    fn ffi_keeps_dimnames;
    fn ffi_save;
    fn ffi_load;
}
