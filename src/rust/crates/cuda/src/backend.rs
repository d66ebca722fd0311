//! A GPU as a [`Backend`]. Each call only queues its work, so it returns no flags. They are read
//! later, with [`Gpu::take_flags`].

use mxnd_tensor::{
    Backend, Contraction, Fold, Job, Product, Reducer, Result, Scan, ScatterAdd, Select, Selection,
    Softmax, Sort, Space,
};

use crate::Gpu;

#[derive(Clone, Copy)]
pub struct Cuda {
    pub gpu: &'static Gpu,
    /// Whether matrix products may use cuBLAS.
    pub cublas: bool,
}

impl Selection for Cuda {
    fn suits(&self, len: usize, lines: usize, count: usize) -> bool {
        Gpu::suits_selection(len, lines, count)
    }

    unsafe fn select(&self, work: &Select, out: usize) -> Result<u32> {
        // SAFETY: the caller's duties.
        unsafe { self.gpu.select(work, out) }.map(|()| 0)
    }
}

impl Backend for Cuda {
    unsafe fn map(&self, job: &Job, space: &Space, out: usize) -> Result<u32> {
        // SAFETY: the caller's duties.
        unsafe { self.gpu.map(job, space, out) }.map(|()| 0)
    }

    unsafe fn reduce(&self, job: &Job, fold: &Fold, reducer: Reducer, out: usize) -> Result<u32> {
        // SAFETY: the caller's duties.
        unsafe { self.gpu.reduce(job, fold, reducer, out) }.map(|()| 0)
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
        unsafe { self.gpu.scan(job, space, scan, reducer, out) }.map(|()| 0)
    }

    /// One GPU thread scans one line, so the lines are cut into parts if there are too few of them.
    fn scan_chunk(&self, inner: usize, outer: usize, _reducer: Reducer) -> Option<usize> {
        (inner * outer < 1 << 15).then_some(64)
    }

    unsafe fn order(&self, work: &Sort, out: usize) -> Result<u32> {
        // SAFETY: the caller's duties.
        unsafe { self.gpu.order(work, out) }.map(|()| 0)
    }

    fn selection(&self) -> Option<&dyn Selection> {
        Some(self)
    }

    unsafe fn scatter_add(&self, work: &ScatterAdd, out: usize) -> Result<u32> {
        // SAFETY: the caller's duties.
        unsafe { self.gpu.scatter_add(work, out) }.map(|()| 0)
    }

    unsafe fn softmax(&self, work: &Softmax, out: usize) -> Result<u32> {
        // SAFETY: the caller's duties.
        unsafe { self.gpu.softmax(work, out) }.map(|()| 0)
    }

    fn suits_softmax(&self, len: usize, _lines: usize) -> bool {
        Gpu::SOFTMAX_LENGTHS.contains(&len)
    }

    unsafe fn matmul(&self, product: &Product, out: usize) -> Result<u32> {
        // SAFETY: the caller's duties.
        unsafe { self.gpu.matmul(product, out, self.cublas) }.map(|()| 0)
    }

    unsafe fn contract(&self, work: &Contraction, out: usize) -> Result<u32> {
        // SAFETY: the caller's duties.
        unsafe { self.gpu.contract(work, out) }.map(|()| 0)
    }
}
