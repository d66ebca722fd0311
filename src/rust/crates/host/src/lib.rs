//! Work that a library does on the host, in float64 and on one thread: faer factorises matrices and
//! rustfft transforms signals.
//!
//! Both are generic and slow to compile. No function here is, so they are compiled once, beside the
//! crates that the operators have to wait for.

mod batch;
pub mod factors;
pub mod fourier;

pub use batch::factorise;
pub use faer::{Mat, MatMut, MatRef};
