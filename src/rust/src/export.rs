//! Arrays as R values.

use extendr_api::prelude::*;
use mxnd_ops::checked;
use mxnd_runtime::{Array, Handle};
use mxnd_tensor::{DType, Result};

use crate::class::set_class;
use crate::sexp::{Attr, Local, SEXPTYPE, raw, set_dim, type_of};
use crate::{altrep, args};

/// A plain result of at least this length is an ALTREP vector over our own memory. An ordinary R
/// vector would first have to fault in its pages, which takes several times as long as filling
/// them.
const SHARE_FROM: usize = 1 << 16;

/// The type of vector that R sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RType {
    Double,
    Integer,
    Logical,
}

impl RType {
    pub const ALL: [RType; 3] = [RType::Double, RType::Integer, RType::Logical];

    pub fn of(dtype: DType) -> RType {
        match dtype.widened() {
            DType::Bool => RType::Logical,
            DType::I32 => RType::Integer,
            _ => RType::Double,
        }
    }

    /// The type of its elements in memory.
    pub fn dtype(self) -> DType {
        if self == RType::Double { DType::F64 } else { DType::I32 }
    }

    pub fn sexptype(self) -> SEXPTYPE {
        match self {
            RType::Double => SEXPTYPE::REALSXP,
            RType::Integer => SEXPTYPE::INTSXP,
            RType::Logical => SEXPTYPE::LGLSXP,
        }
    }
}

/// Sets the `dim` of `x`. It stays a vector if there are no `dims`, or an extent is too large for
/// R.
pub fn set_dims(x: &Robj, dims: Option<&[usize]>) {
    let fit = |dims: &&[usize]| {
        !dims.is_empty() && dims.iter().all(|&extent| extent <= i32::MAX as usize)
    };
    dims.filter(fit).inspect(|dims| set_dim(x, dims));
}

/// An NDArray of `dims` without dimnames.
pub fn of_handle(handle: Handle, dims: Option<&[usize]>) -> Result<Local> {
    let x = altrep::new_ndarray(handle)?;
    set_dims(&x, dims);
    set_class(&x);
    Ok(x)
}

/// An NDArray with the array's dims if it is `shaped`, and otherwise without `dim`.
pub fn local(array: Array, shaped: bool) -> Result<Local> {
    let array = array.for_r()?;
    of_handle(Handle::new(array.clone()), shaped.then_some(array.dims()))
}

/// An NDArray with the array's dims.
pub fn ndarray(array: Array) -> Result<Robj> {
    local(array, true).map(Robj::from)
}

/// An NDArray without `dim`.
pub fn vector(array: Array) -> Result<Robj> {
    local(array, false).map(Robj::from)
}

/// An NDArray with the attribute `dim` and the dimnames `names`. If `dim` is NULL, it is a vector
/// and `names` are its names.
pub fn shaped(array: &Array, dim: &Robj, names: &Robj) -> Result<Robj> {
    let (x, attr) = match dim.is_null() {
        true => (vector(array.reshaped(&[array.len()])?)?, Attr::Names),
        false => (ndarray(array.reshaped(&args::shape(dim)?)?)?, Attr::Dimnames),
    };
    if type_of(dim) == SEXPTYPE::INTSXP && Attr::Names.is_on(dim) && Attr::Dim.is_on(&x) {
        Attr::Dim.set(&x, dim);
    }
    attr.set(&x, names);
    Ok(x)
}

/// A plain vector without attributes.
pub fn plain(array: &Array) -> Result<Robj> {
    let rtype = RType::of(array.dtype());
    plain_as(&checked(array)?, rtype.dtype(), rtype)
}

/// A plain vector of `rtype` whose memory holds the values as `dtype`, of the same size.
pub fn plain_as(array: &Array, dtype: DType, rtype: RType) -> Result<Robj> {
    assert_eq!(dtype.size(), rtype.dtype().size());
    if array.len() >= SHARE_FROM {
        let view = if array.dtype() == dtype { array.detached()?.for_r()? } else { array.clone() }
            .host_view(dtype)?;
        return Ok(altrep::new_plain(view, array.len(), rtype));
    }
    in_new_vector(array, dtype, rtype).map(Robj::from)
}

/// A proxy (see [`crate::trace`]) without `dim`, which stands in for the vector that [`plain`]
/// gives.
pub fn proxy(array: &Array) -> Result<Local> {
    let values = array.cast(if RType::of(array.dtype()) == RType::Double {
        DType::F64
    } else {
        array.dtype().widened()
    })?;
    let values = match values.dtype() == values.dtype().widened() {
        true => values,
        false => values.converted(values.dtype().widened(), values.placement(), "x")?,
    };
    let x = local(values.reshaped(&[values.len()])?, false)?;
    altrep::set_proxy(&x, true);
    Ok(x)
}

/// A summary without attributes: a plain vector, or a proxy for one if it is traced.
pub fn summary(array: &Array) -> Result<Local> {
    match array.len() {
        _ if array.is_traced() => proxy(array),
        1 => single(array),
        _ => plain(array).map(|own| Local::of(&own)),
    }
}

/// A plain vector of one value.
pub fn single(array: &Array) -> Result<Local> {
    let rtype = RType::of(array.dtype());
    in_new_vector(&checked(array)?, rtype.dtype(), rtype)
}

fn in_new_vector(array: &Array, dtype: DType, rtype: RType) -> Result<Local> {
    // SAFETY: the vector is new, with room for the values.
    unsafe {
        let x = Local::new(extendr_ffi::Rf_allocVector(rtype.sexptype(), array.len() as isize));
        array.write_to_host(dtype, extendr_ffi::DATAPTR_RO(raw(&x)) as usize)?;
        Ok(x)
    }
}
