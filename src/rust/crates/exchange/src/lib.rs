//! Exchanging arrays with other programs, either through their file formats or by sharing memory.

mod access;
pub mod arrow;
pub mod columns;
pub mod dimnames;
pub mod dlpack;
mod draft;
mod element;
pub mod files;
pub mod interface;
mod masks;
mod numpy;
mod pages;
mod params;
mod safetensors;
mod source;
pub mod state;
mod strided;
pub mod symbol;

pub use strided::Lender;
