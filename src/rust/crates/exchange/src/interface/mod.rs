//! NumPy's and CUDA's array interface, up to version 3, as JSON text.

mod read;
mod write;

pub use self::read::read;
pub use self::write::{Description, describe, of_export};
