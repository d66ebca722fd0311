//! Runs graphs on a back end.

use mxnd_cuda::{Cuda, Gpu};
use mxnd_tensor::{
    Backend, Builder, DType, Dims, Fold, Job, Order, Reducer, Reg, Result, Space, checked_len,
};

use crate::context::Home;
use crate::graph::Graph;
use crate::storage::Stored;
use crate::warnings::raise_from;
use crate::{Array, Device, Placement, Settings, memory, settings, spill};

impl Device {
    /// Has `ask` put a question to this device's back end.
    pub(crate) fn backend<T>(self, ask: impl FnOnce(&dyn Backend) -> T) -> Result<T> {
        let Settings { cpu, cublas, .. } = settings();
        match self {
            Device::Cpu => Ok(ask(&cpu)),
            Device::Gpu(id) => Ok(ask(&Cuda { gpu: Gpu::open(id)?, cublas })),
        }
    }

    /// Runs one primitive and keeps its flags. `report` is that of its job, or 0 if it has none.
    pub(crate) fn run(
        self,
        report: usize,
        primitive: impl FnOnce(&dyn Backend) -> Result<u32>,
    ) -> Result<()> {
        raise_from(report, self.backend(primitive)??)
    }

    /// # Safety
    /// As for [`Backend::map`].
    pub(crate) unsafe fn map(self, job: &Job, space: &Space, out: usize) -> Result<()> {
        // SAFETY: the caller's duties.
        self.run(job.report, |backend| unsafe { backend.map(job, space, out) })
    }

    pub(crate) fn wait(self) -> Result<()> {
        match self {
            Device::Cpu => Ok(()),
            Device::Gpu(id) => Gpu::open(id)?.wait(),
        }
    }
}

impl Graph {
    /// The root as a new dense array of `dtype`, with its axes in `order` or else the best one.
    pub fn compute(&self, dtype: DType, order: Option<Order>) -> Result<Stored> {
        self.root().placement().run(self.route().0, |device| self.compute_on(device, dtype, order))
    }

    pub fn compute_on(&self, device: Device, dtype: DType, order: Option<Order>) -> Result<Stored> {
        let dims = self.root().dims();
        let axes = order.map_or_else(
            || Space::best_order(dims, &self.layouts()),
            |order| order.axes(dims.len()),
        );
        // Or the inputs would look idle, and might make way for their own result.
        self.inputs.iter().for_each(|input| input.storage.used.set(spill::tick()));
        let (stored, out) = Stored::allocate(device, dtype, dims, &axes)?;
        // SAFETY: `out` is new, and of the root's length.
        unsafe { self.write(device, dtype, &axes, out) }?;
        stored.storage.effort.set(self.effort());
        stored.storage.spilled.set(device == Device::Cpu && self.is_spilled());
        Ok(stored)
    }

    /// # Safety
    /// `out` must be aligned room on `device` for the root as `dtype`, apart from every input.
    pub unsafe fn write(
        &self,
        device: Device,
        dtype: DType,
        axes: &[usize],
        out: usize,
    ) -> Result<()> {
        if self.root().is_empty() {
            return Ok(());
        }
        let job = self
            .bind(self.lower(|builder, value, from| builder.store(value, from, dtype)), device)?;
        // SAFETY: each input broadcasts to the root's dims and stays within its storage.
        unsafe { device.map(&job, &Space::new(self.root().dims(), axes, &self.layouts()), out) }
    }
}

impl Array {
    /// Computes the array and waits for its device.
    pub fn wait(&self) -> Result<()> {
        let storage = self.stored()?.storage;
        match storage.holder() {
            Some(id) if !mxnd_cuda::forked() => {
                // A collection that the next such array would need costs less while the GPU is busy.
                memory::anticipate(Device::Gpu(id), storage.bytes)?;
                Device::Gpu(id).wait()
            }
            _ => Ok(()),
        }
    }

    /// A new column-major array of a program without inputs, which `build` gives with its type.
    /// The program's position is the element's index.
    pub fn generate(
        dims: &[usize],
        dtype: DType,
        placement: Placement,
        build: impl FnOnce(&mut Builder) -> (Reg, DType),
    ) -> Result<Array> {
        let len = checked_len(dims)?;
        let mut builder = Builder::default();
        let (value, from) = build(&mut builder);
        let result = builder.store(value, from, dtype);
        let job = builder.finish(result);
        placement.run(placement.route(len, Home::default()).0, |device| {
            let (stored, out) = Stored::columns(device, dtype, dims)?;
            // SAFETY: `out` is new and has `len` elements.
            unsafe { device.map(&job, &Space::flat(len, 0), out) }?;
            Ok(Array::of(stored, placement))
        })
    }

    /// Reduces the marked axes to extent 1, fusing whatever is pending. `dtype` is the type of
    /// the reducer's totals.
    pub fn reduce(&self, reducer: Reducer, dtype: DType, marked: &[bool]) -> Result<Array> {
        let dims: Dims = self
            .dims()
            .iter()
            .zip(marked)
            .map(|(&extent, &gone)| if gone { 1 } else { extent })
            .collect();
        if self.is_empty() {
            return Array::generate(&dims, dtype, self.placement(), |builder| {
                (builder.scalar(reducer.identity), dtype)
            });
        }
        let graph = Graph::of(self).settled_with_root()?;
        let (device, layouts) = (graph.route_reduction(), graph.layouts());
        let order = Space::best_order(self.dims(), &layouts);
        let (reduced, kept): (Dims, Dims) = order.iter().copied().partition(|&axis| marked[axis]);
        let fold = Fold {
            kept: Space::new(self.dims(), &kept, &layouts),
            reduced: Space::new(self.dims(), &reduced, &layouts),
            along_memory: order
                .iter()
                .find(|&&axis| self.dims()[axis] > 1)
                .is_none_or(|&axis| marked[axis]),
        };
        self.placement().run(device, |device| {
            let job = graph.reducible(reducer, dtype, device)?;
            let (stored, out) = Stored::allocate(device, dtype, &dims, &order)?;
            device.run(job.report, |backend| {
                // SAFETY: the two spaces make up the array, and `out` is new and dense over `kept`.
                unsafe { backend.reduce(&job, &fold, reducer, out) }
            })?;
            Ok(Array::of(stored, self.placement()))
        })
    }
}
