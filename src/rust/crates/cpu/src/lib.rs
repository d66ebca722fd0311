//! The primitives on the CPU: fused map (which also copies, gathers and scatters), fused
//! map-reduce and scan, sort, selection, softmax, the matrix product and convolution.
//!
//! A program runs one op at a time over tiles that fit the L1 cache. So the whole program makes a
//! single pass over main memory, and each op is still a plain loop that the compiler vectorises.

mod backend;
mod contract;
mod copy;
mod eval;
mod indexed;
mod kernel;
mod map;
mod matmul;
mod matvec;
mod memory;
mod reduce;
mod runs;
mod scan;
mod select;
mod simd;
mod single;
mod softmax;
mod sort;
mod threads;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use memory::{Borrowed, HostBuffer, capacity, growth, release_idle, usage};
pub use simd::Simd;
pub use single::Single;
pub use threads::default_threads;

/// The CPU back end and its settings. Neither field changes the order in which a reduction combines
/// values.
#[derive(Clone, Copy, Debug)]
pub struct Cpu {
    pub threads: usize,
    pub simd: Simd,
}
