//! Work that a library does on the host, in float64 and on one thread: faer factorises matrices and
//! rustfft transforms signals.
//!
//! Both libraries are generic and slow to compile. No function in this crate is generic, so they
//! are compiled only once, in parallel with the other crates that the operators depend on.

mod batch;
pub mod factors;
pub mod fourier;

pub use batch::factorise;
pub use faer::{Mat, MatMut, MatRef};
