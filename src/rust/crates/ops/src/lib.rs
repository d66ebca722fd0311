//! Operators, composed once from the array layer's primitives, so that they run on both devices.

mod attention;
pub mod check;
mod convolution;
pub mod create;
pub mod distributions;
pub mod elementwise;
pub mod extremes;
pub mod gradient;
pub mod groups;
pub mod index;
pub mod linalg;
pub mod lines;
mod operand;
pub mod order;
mod packer;
mod recycle;
pub mod reduce;
pub mod registry;
pub mod rolling;
pub mod search;
pub mod signal;
pub mod statistics;
pub mod summary;
mod term;
mod windows;

pub use operand::{Operand, checked, holding, promote};
pub use packer::Packer;
pub use recycle::{Alignment, align, recycled};
pub use term::Term;
