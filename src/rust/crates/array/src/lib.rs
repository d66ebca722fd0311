//! Lazy values, fusion, routing and memory accounting.
//!
//! An [`Array`] is a value and never changes; a [`Handle`] is what `out =` points at a new one.
//! Everything here lives on R's thread, and only the back ends use others.

mod array;
mod call;
mod context;
mod execute;
mod explain;
mod graph;
mod handle;
mod lending;
mod lines;
mod mapped;
pub mod memory;
mod moves;
mod parts;
mod select;
mod shared;
mod spill;
mod storage;
mod views;
mod warnings;
mod write;

pub use array::Array;
pub use call::{Call, Policy, Warning, take_warnings};
pub use context::{Device, Placement, Settings, Share, configure, settings};
pub use explain::Explanation;
pub use handle::Handle;
pub use lending::Lending;
pub use mapped::MappedFile;
pub use moves::HostView;
pub use mxnd_cpu::{Borrowed, Cpu, HostBuffer, Simd, default_threads};
pub use mxnd_cuda as cuda;
pub use select::Index;
pub use shared::{Export, Loan, Terms, finish_live_reads};
pub use warnings::{take_flags, warn, without_flags};
