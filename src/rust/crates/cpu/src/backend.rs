//! The CPU as a [`Backend`]. Each call finishes its work before it returns, so it returns the flags
//! that the work raised.

use mxnd_tensor::{
    Backend, Contraction, Fold, Job, Lane, Op, Product, Reducer, Result, Scan, ScatterAdd,
    Selection, Softmax, Sort, Space,
};

use crate::Cpu;
use crate::indexed::add_at;

impl Backend for Cpu {
    unsafe fn map(&self, job: &Job, space: &Space, out: usize) -> Result<u32> {
        // SAFETY: the caller's duties.
        Ok(unsafe { Cpu::map(self, job, space, out) })
    }

    unsafe fn reduce(&self, job: &Job, fold: &Fold, reducer: Reducer, out: usize) -> Result<u32> {
        // SAFETY: the caller's duties.
        unsafe { Cpu::reduce(self, job, fold, reducer, out) }
    }

    unsafe fn scan(
        &self,
        job: &Job,
        space: &Space,
        scan: &Scan,
        reducer: Reducer,
        out: usize,
    ) -> Result<u32> {
        // SAFETY: the caller's duties.
        Ok(unsafe { Cpu::scan(self, job, space, scan, reducer, out) })
    }

    /// One task scans up to 1024 adjacent lines. The lines are cut into parts if that would give
    /// fewer than 64 tasks. A product is never cut, since the product of one part may overflow where
    /// the running product of the whole line does not.
    fn scan_chunk(&self, inner: usize, outer: usize, reducer: Reducer) -> Option<usize> {
        (reducer.step != Op::Mul && inner.div_ceil(1024) * outer < 64)
            .then(|| (1 << 16) / inner.min(1024))
    }

    unsafe fn order(&self, work: &Sort, out: usize) -> Result<u32> {
        // SAFETY: the caller's duties.
        unsafe { Cpu::order(self, work, out) }
    }

    fn selection(&self) -> Option<&dyn Selection> {
        Some(self)
    }

    unsafe fn scatter_add(&self, work: &ScatterAdd, out: usize) -> Result<u32> {
        let add = if work.lane == Lane::F32 { add_at::<f32> } else { add_at::<f64> };
        // SAFETY: the caller's duties.
        Ok(unsafe { add(work, out) })
    }

    unsafe fn softmax(&self, work: &Softmax, out: usize) -> Result<u32> {
        // SAFETY: the caller's duties.
        Ok(unsafe { Cpu::softmax(self, work, out) })
    }

    fn suits_softmax(&self, len: usize, lines: usize) -> bool {
        Cpu::suits_softmax(len, lines)
    }

    unsafe fn matmul(&self, product: &Product, out: usize) -> Result<u32> {
        // SAFETY: the caller's duties.
        unsafe { Cpu::matmul(self, product, out) }
    }

    unsafe fn contract(&self, work: &Contraction, out: usize) -> Result<u32> {
        // SAFETY: the caller's duties.
        unsafe { Cpu::contract(self, work, out) }
    }
}
