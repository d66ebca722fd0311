//! Filters and Fourier transforms. R has checked the arguments, and adds the attributes.

use extendr_api::prelude::*;
use mxnd_host::fourier::Complex64;
use mxnd_ops::signal;
use mxnd_runtime::Array;
use mxnd_tensor::{DType, Result};

use crate::call::guard;
use crate::sexp::{SEXPTYPE, raw, type_of};
use crate::{export, import};

fn columns(x: &Robj) -> Result<Array> {
    let rows = import::dims(x)[0];
    import::array(x, "x")?.reshaped(&[rows, x.len() / rows])
}

#[extendr]
fn ffi_convolution(x: Robj, weights: &[f64], ahead: f64, circular: bool) -> Robj {
    guard(|| export::plain(&signal::convolution(&columns(&x)?, weights, ahead as usize, circular)?))
}

#[extendr]
fn ffi_recursion(x: Robj, weights: &[f64], earlier: &[f64]) -> Robj {
    guard(|| export::plain(&signal::recursion(&columns(&x)?, weights, earlier)?))
}

/// Fills the new complex vector `out` with the transform of `x` along its first `rank` dimensions.
/// If `x` is complex, `out` must start as a copy of it. Returns false if a value is not finite,
/// since which results that spoils depends on the algorithm.
#[extendr]
fn ffi_fourier(x: Robj, out: Robj, rank: i32, inverse: bool) -> Robj {
    guard(|| {
        assert!(type_of(&out) == SEXPTYPE::CPLXSXP && out.len() == x.len());
        // SAFETY: R's complex numbers are two doubles too, and nothing else has the vector yet.
        let values: &mut [Complex64] = unsafe {
            std::slice::from_raw_parts_mut(extendr_ffi::COMPLEX(raw(&out)).cast(), out.len())
        };
        if type_of(&x) != SEXPTYPE::CPLXSXP {
            import::array(&x, "z")?.read(DType::F64, |real: &[f64]| {
                values.iter_mut().zip(real).for_each(|(value, &real)| *value = real.into());
                Ok(())
            })?;
        }
        signal::fourier(values, &import::dims(&x), rank as usize, inverse)?;
        // The first result of each line is the sum of its values.
        let len = import::dims(&x)[..rank as usize].iter().product();
        Ok(values.iter().step_by(len).all(|sum| sum.is_finite()))
    })
}

extendr_module! {
    mod signal;
    fn ffi_convolution;
    fn ffi_recursion;
    fn ffi_fourier;
}
