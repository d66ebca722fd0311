//! Makes a 1-d array safe for C code that takes anything with a `dim` for a matrix.
//!
//! xgboost's R package reads two extents from the `dim` of a label, a weight or a margin, however
//! many it has. The second is then whatever lies behind the first, and xgboost reads that many
//! columns. 1-d arrays are rare in base R but common among NDArrays, so we put a 1 there.

use extendr_ffi::{ALTREP, INTEGER, R_DimSymbol, Rf_getAttrib, Rf_xlength, TYPEOF};

use crate::sexp::{SEXP, SEXPTYPE};

/// Does nothing unless `x` has one dim. This neither allocates nor fails.
///
/// # Safety
/// `x` must be protected.
pub unsafe fn pad(x: SEXP) {
    // SAFETY: R allocates a vector's data in units of eight bytes, so one integer has four more
    // bytes behind it, which R never reads.
    unsafe {
        let dim = Rf_getAttrib(x, R_DimSymbol);
        if TYPEOF(dim) == SEXPTYPE::INTSXP && ALTREP(dim) == 0 && Rf_xlength(dim) == 1 {
            INTEGER(dim).add(1).write(1);
        }
    }
}
