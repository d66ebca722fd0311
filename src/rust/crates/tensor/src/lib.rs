//! What both back ends share: element types, layouts, the scalar op table and fused programs.
//!
//! Axes are listed fastest first, as R lists them. Read backwards, the same list is the shape of
//! a row-major tensor over the same memory.

mod backend;
pub mod contraction;
mod convert;
mod dtype;
mod error;
mod factorisation;
pub mod faults;
pub mod interrupt;
mod layout;
pub mod panics;
mod pool;
mod program;
pub mod scalar;
mod shapes;
mod space;

pub use backend::{Backend, Selection};
pub use contraction::{Contraction, Window};
pub use dtype::{DType, Lane, Scalar};
pub use error::{Error, Kind, Result};
pub use factorisation::{Factorisation, Status};
pub use layout::{Dims, Layout, MAX_LEN, MAX_RANK, Order, broadcast, checked_len, show_dims};
pub use pool::{Growth, Pool, Usage, show_bytes};
pub use program::{Builder, Instr, Job, MemoryOp, Program, Reducer, Reg, Step};
pub use scalar::{Op, flag};
pub use shapes::{Matrix, Product, Scan, ScatterAdd, Select, Softmax, Sort};
pub use space::{Axis, Fold, Space};
