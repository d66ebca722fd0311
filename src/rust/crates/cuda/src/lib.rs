//! The primitives on NVIDIA GPUs, through cust, needing only the driver at run time.
//!
//! Work is queued on one stream for each device and returns at once. A [`Gpu`] belongs to the
//! thread that opened it.

mod backend;
pub mod codegen;
mod compatible;
mod contract;
mod cublas;
mod device;
mod driver;
mod factor;
mod graph;
mod launch;
mod libraries;
mod map;
mod matmul;
mod memory;
mod ptx;
mod reduce;
mod scan;
mod scatter;
mod select;
mod shared;
mod softmax;
mod sort;
mod transfer;
mod transpose;

pub use backend::Cuda;
pub use device::{Description, Gpu, REPORTS, count, describe};
pub use driver::{forked, note_process};
pub use graph::{Graph, Node};
pub use memory::{DeviceBuffer, Limits, set_limits};
pub use shared::{Allocation, locate};
