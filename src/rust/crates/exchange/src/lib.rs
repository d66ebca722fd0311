//! Arrays to and from other programs: their files, and their memory.

pub mod arrow;
pub mod columns;
pub mod dlpack;
mod element;
pub mod files;
pub mod interface;
mod masks;
mod numpy;
mod params;
mod safetensors;
pub mod state;
mod strided;

pub use strided::Lender;
