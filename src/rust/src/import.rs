//! R values as arrays.

use extendr_api::prelude::*;
use extendr_ffi::{ALTREP, DATAPTR_OR_NULL, R_altrep_data1, R_altrep_data2};
use mxnd_ops::Operand;
use mxnd_runtime::{Array, Borrowed, Device, Loan, LoanTerms, Placement, memory, tape};
use mxnd_tensor::{DType, Dims, Error, Kind, Layout, Result, checked_len};

use crate::altrep;
use crate::options::PLACEMENT;
use crate::sexp::{self, Attr, SEXPTYPE, describe, inherits, raw, type_of};

/// Shorter vectors are copied, which is as quick as borrowing them.
const BORROW_FROM: usize = 1024;

/// Who else may write to a vector that we read. R itself copies first, but C code such as
/// data.table's does not.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    /// The vector is internal to mxnd, and no other code has it.
    Nobody,
    /// The user, whose later writes must not show.
    User,
    /// The user, who has asked to share it.
    Sharer,
}

/// R's `dim`, or the length of a vector that has none.
pub fn dims(x: &Robj) -> Dims {
    sexp::dim(x).unwrap_or_else(|| Dims::from_elem(x.len(), 1))
}

/// The type of the elements as they lie in R's memory.
fn stored_type(x: &Robj, arg: &'static str) -> Result<DType> {
    let coded =
        [c"factor", c"Date", c"POSIXct", c"difftime"].iter().any(|class| inherits(x, class));
    match type_of(x) {
        SEXPTYPE::REALSXP if inherits(x, c"integer64") => Ok(DType::I64),
        SEXPTYPE::REALSXP if !coded => Ok(DType::F64),
        SEXPTYPE::INTSXP | SEXPTYPE::LGLSXP if !coded => Ok(DType::I32),
        SEXPTYPE::RAWSXP => Ok(DType::U8),
        _ => Err(Error::about(
            Kind::DType,
            arg,
            format!("must be numeric or logical, not {}.", describe(x)),
        )),
    }
}

/// Adds `x` to `all`, with every object that may hold its data. An ALTREP wrapper of R's swaps its
/// inner vector for a copy when asked for a writable pointer, so holding only the wrapper would not
/// keep the memory alive.
pub fn owners(x: Robj, all: &mut Vec<Robj>) {
    // SAFETY: `x` is protected, and it protects its two fields.
    unsafe {
        if ALTREP(raw(&x)) != 0 {
            for field in [R_altrep_data1(raw(&x)), R_altrep_data2(raw(&x))] {
                owners(Robj::from_sexp(field), all);
            }
        }
    }
    all.push(x);
}

/// The memory of the vector `x` as an array of `dims` and `dtype`, which must fill it.
pub fn memory_of(x: &Robj, dims: &[usize], dtype: DType, owner: Owner) -> Result<Array> {
    let (len, bytes) = (checked_len(dims)?, checked_len(dims)? * dtype.size());
    // SAFETY: `x` is a vector of `bytes` bytes, which we hold while we read them. Nothing writes to
    // it during a call, and after that only as `owner` says.
    unsafe {
        let data = DATAPTR_OR_NULL(raw(x)).cast::<u8>();
        if (len >= BORROW_FROM || (len > 0 && owner == Owner::Sharer)) && !data.is_null() {
            let mut held = Vec::new();
            owners(x.clone(), &mut held);
            let (address, held) = (data as usize, Box::new(held));
            return match owner {
                Owner::Nobody => Array::borrowing(Borrowed::new(address, bytes, held), dims, dtype),
                Owner::User => {
                    Array::for_this_call(Borrowed::new(address, bytes, held), dims, dtype)
                }
                Owner::Sharer => {
                    let terms = LoanTerms { live: true, read_only: false };
                    let loan = Loan { device: Device::Cpu, address, bytes, terms, owner: held };
                    Ok(Array::on_loan(loan, dtype, Layout::column_major(dims), Placement::Auto))
                }
            };
        }
        let buffer = memory::on_host(bytes)?;
        let (to, count) = (buffer.address() as *mut u8, x.len() as isize);
        match type_of(x) {
            _ if len == 0 => {}
            _ if !data.is_null() => to.copy_from_nonoverlapping(data, bytes),
            // A sequence such as `1:n` has no memory until it is asked for some.
            SEXPTYPE::REALSXP => _ = extendr_ffi::REAL_GET_REGION(raw(x), 0, count, to.cast()),
            SEXPTYPE::INTSXP => _ = extendr_ffi::INTEGER_GET_REGION(raw(x), 0, count, to.cast()),
            SEXPTYPE::LGLSXP => _ = extendr_ffi::LOGICAL_GET_REGION(raw(x), 0, count, to.cast()),
            _ => _ = extendr_ffi::RAW_GET_REGION(raw(x), 0, count, to),
        }
        Array::owning(buffer, dims, dtype)
    }
}

pub fn plain(x: &Robj, arg: &'static str, placement: Placement) -> Result<Array> {
    owned_by(Owner::User, x, arg, placement)
}

pub fn owned_by(owner: Owner, x: &Robj, arg: &'static str, placement: Placement) -> Result<Array> {
    let dtype = stored_type(x, arg)?;
    let backing = if owner == Owner::User { altrep::backing(x)? } else { None };
    let array = backing
        .map_or_else(|| memory_of(x, &dims(x), dtype, owner), |array| array.reinterpreted(dtype))
        .map_err(|error| Error { arg: Some(arg), ..error })?
        .placed(placement)?;
    if type_of(x) == SEXPTYPE::LGLSXP { array.cast(DType::Bool) } else { Ok(array) }
}

/// An NDArray's value, or a plain value in the default context.
pub fn array(x: &Robj, arg: &'static str) -> Result<Array> {
    altrep::value(x)?.map_or_else(|| plain(x, arg, PLACEMENT.get()), Ok)
}

/// An NDArray's value, or a plain value that stays on the CPU however large it is.
pub fn source(x: &Robj, arg: &'static str) -> Result<Array> {
    altrep::value(x)?.map_or_else(|| plain(x, arg, Placement::Pinned(Device::Cpu)), Ok)
}

/// [`all_operands`] for a fixed number of arguments. It does not allocate, since every arithmetic call
/// from R goes through it.
pub fn operands<const N: usize>(sides: [(&Robj, &'static str); N]) -> Result<[Operand; N]> {
    let mut known = [const { None }; N];
    for (value, (x, _)) in known.iter_mut().zip(sides) {
        *value = altrep::value(x)?;
    }
    let placement = known.iter().flatten().next().map_or(PLACEMENT.get(), Array::placement);
    let mut operands = [const { None }; N];
    for ((own, (x, arg)), known) in operands.iter_mut().zip(sides).zip(known) {
        *own = Some(operand(x, arg, known, placement)?);
    }
    Ok(operands.map(|own| own.expect("one for each side")))
}

/// Imports the arguments of one operation. Plain ones take the placement of the first NDArray.
pub fn all_operands(sides: &[(&Robj, &'static str)]) -> Result<Vec<Operand>> {
    let known = sides.iter().map(|(x, _)| altrep::value(x)).collect::<Result<Vec<_>>>()?;
    let placement = known.iter().flatten().next().map_or(PLACEMENT.get(), Array::placement);
    sides.iter().zip(known).map(|(&(x, arg), known)| operand(x, arg, known, placement)).collect()
}

/// Imports `x` as an operand. `known` is its value if it is an NDArray. Otherwise it gets
/// `placement`.
pub fn operand(
    x: &Robj,
    arg: &'static str,
    known: Option<Array>,
    placement: Placement,
) -> Result<Operand> {
    let shaped = Attr::Dim.is_on(x);
    if let Some(array) = known {
        let plain = tape::is_tracing() && altrep::is_proxy(x);
        return Ok(Operand { array, plain, shaped, number: None });
    }
    // R's operators take NULL for an empty vector.
    let x = if x.is_null() { &Robj::from(Logicals::new(0)) } else { x };
    Ok(match number(x, arg)?.filter(|_| !shaped) {
        Some((value, dtype)) => {
            Operand { array: Array::number(value, dtype), plain: true, shaped, number: Some(value) }
        }
        None => Operand { array: plain(x, arg, placement)?, plain: true, shaped, number: None },
    })
}

/// The value and type of a vector of length 1, if a double holds it exactly.
fn number(x: &Robj, arg: &'static str) -> Result<Option<(f64, DType)>> {
    let dtype = stored_type(x, arg)?;
    let integer = |value: i32| if value == i32::MIN { f64::na() } else { value.into() };
    // SAFETY: the element exists, and is read as its own type.
    Ok(unsafe {
        match (x.len(), type_of(x), dtype) {
            (1, _, DType::F64) => Some((extendr_ffi::REAL_ELT(raw(x), 0), dtype)),
            (1, SEXPTYPE::INTSXP, _) => Some((integer(extendr_ffi::INTEGER_ELT(raw(x), 0)), dtype)),
            (1, SEXPTYPE::LGLSXP, _) => {
                Some((integer(extendr_ffi::LOGICAL_ELT(raw(x), 0)), DType::Bool))
            }
            _ => None,
        }
    })
}
