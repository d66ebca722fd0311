//! Operators, composed once from the array layer's primitives, so that they run on both devices.

pub mod check;
pub mod create;
pub mod distributions;
pub mod elementwise;
pub mod extremes;
pub mod index;
pub mod lines;
mod operand;
mod packer;
mod recycle;
pub mod reduce;
pub mod registry;
pub mod statistics;
mod term;

pub use operand::{Operand, checked, holding, promote};
pub use packer::Packer;
pub use recycle::{Alignment, align};
pub use term::Term;
