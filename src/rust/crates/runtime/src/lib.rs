//! Runs graphs of array work: plans, devices and memory.
//!
//! An [`Array`] is a value and never changes. A [`Handle`] is a mutable slot that holds an array,
//! and `out =` puts a new array in it. Everything here lives on R's thread, and only the back ends
//! use other threads. Costs are estimates, in units of one addition.
//!
//! Work goes through the modules in this order. `views`, `select`, `write` and `lines` record
//! nodes, and `bounds` limits how many stay pending. `keep` chooses the values to store, `schedule`
//! groups nodes into kernels, `lower` turns those into programs, and `plan` gives them buffers.
//! `execute` then runs each stage on the device that `route` picks, in buffers that `recycle` may
//! supply.
//!
//! While a function is traced, its nodes also go on the `tape`. `compile` turns the tape into one
//! plan, which `replay` runs on new arguments. On a GPU, `capture` makes a CUDA graph of that plan.

mod array;
mod bounds;
mod call;
mod capture;
mod compile;
mod context;
mod device;
pub mod effects;
mod execute;
mod explain;
mod handle;
mod keep;
mod launch;
mod lending;
mod lines;
mod lower;
mod mapped;
pub mod memory;
mod moves;
mod plan;
pub mod profile;
mod recycle;
mod replay;
mod route;
mod schedule;
mod select;
mod shared;
mod short;
mod speculate;
mod spill;
mod storage;
pub mod tape;
mod vast;
mod views;
mod warnings;
mod write;

pub use array::Array;
pub use call::{Call, Policy, Warning, take_warnings};
pub use context::{Device, Placement, Settings, Share, TINY, configure, refresh_on_use, settings};
pub use explain::{Explanation, KernelReport};
pub use handle::Handle;
pub use lending::Lending;
pub use mapped::MappedFile;
pub use moves::HostView;
pub use mxnd_cpu::{Borrowed, Cpu, HostBuffer, Simd, default_threads};
pub use mxnd_cuda as cuda;
pub use mxnd_graph::{Block, Primitive};
pub use plan::plans_made;
pub use recycle::forget_definitions;
pub use replay::Compiled;
pub use select::{Index, Ranges};
pub use shared::{Export, Loan, LoanTerms, finish_live_reads};
pub use short::compute_short_results;
pub use warnings::{take_flags, warn, without_flags};
