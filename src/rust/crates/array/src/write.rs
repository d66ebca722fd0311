//! New arrays made by writing into parts: assignment and joining.

use std::rc::Rc;

use mxnd_tensor::{DType, Layout, Order, Reach, Result, Space, broadcast};

use crate::context::Home;
use crate::graph::Graph;
use crate::select::{Index, Region, company};
use crate::storage::Stored;
use crate::warnings::raise;
use crate::{Array, Device, Placement, settings};

/// What an undo record costs besides its values.
const RECORD_BYTES: usize = 512;

/// The values that an assignment overwrote.
pub(crate) struct Undo {
    region: Rc<Region>,
    values: Array,
    /// Elements in the whole buffer.
    len: usize,
}

impl Undo {
    /// # Safety
    /// `buffer` must be one like that which the record was made from, and not yet anyone's.
    pub unsafe fn apply(&self, device: Device, buffer: usize) -> Result<()> {
        // SAFETY: the caller's duties.
        unsafe { self.region.write(&self.values, self.values.dtype(), device, buffer, self.len) }
    }
}

impl Region {
    /// Writes `values`, which broadcast to the region, as `dtype`.
    ///
    /// # Safety
    /// `buffer` must be `len` elements on `device` that hold the region and that no input reads.
    unsafe fn write(
        &self,
        values: &Array,
        dtype: DType,
        device: Device,
        buffer: usize,
        len: usize,
    ) -> Result<()> {
        let dims = self.dims();
        assert!(
            broadcast(values.dims(), dims)
                .is_some_and(|both| both.iter().product::<usize>() == dims.iter().product())
        );
        if dims.contains(&0) {
            return Ok(());
        }
        let (still, from) = (Layout::column_major(&[]), values.dtype().widened());
        let (graph, target) = match self {
            Region::Strided(layout) => (Graph::of(values), layout),
            Region::Scattered(offsets) => (Graph::of_both(values, offsets), &still),
        };
        let job = graph.lower_all(|builder, regs| {
            let bits = builder.store(regs[graph.position(values)], from, dtype);
            match self {
                Region::Strided(_) => builder.reach(Reach::Store, graph.inputs.len(), &[bits]),
                Region::Scattered(offsets) => {
                    let args = [bits, regs[graph.position(offsets)], builder.scalar(len as i64)];
                    builder.reach(Reach::Scatter, graph.inputs.len(), &args)
                }
            }
        });
        let (mut job, mut layouts) = (graph.bind(job, device)?, graph.layouts());
        job.inputs.push(buffer + target.offset * dtype.size());
        layouts.push(target);
        // SAFETY: the caller's duties; the limit keeps a scatter within the buffer.
        unsafe { device.map(&job, &Space::new(dims, &Order::Column.axes(dims.len()), &layouts), 0) }
    }
}

impl Array {
    /// This array as `dtype`, with `values` at every combination of `indices`. `values` must
    /// broadcast to their counts, and be equal wherever a position repeats.
    ///
    /// A small change takes time in proportion to its size, amortised, and not to the array's.
    pub fn put(&self, indices: &[Index], values: &Array, dtype: DType) -> Result<Array> {
        let (placement, home) = company(self, indices)?;
        let placement = placement.join(values.placement())?;
        let device = placement.route(self.len(), home.and(values.home())).0;
        let region = Rc::new(Region::new(&Layout::column_major(self.dims()), indices, placement)?);
        let count: usize = region.dims().iter().product();
        if values.len() < count && !values.is_constant() {
            values.stored()?;
        }
        placement.run(device, |device| {
            let (stored, buffer, values) = match self.taken_over(&region, values, dtype, device)? {
                Some(taken) => taken,
                None => {
                    let copy = Graph::of(self).settled_with_root()?.compute_on(
                        device,
                        dtype,
                        Some(Order::Column),
                    )?;
                    copy.storage.debt.set(Some(0));
                    (copy.clone(), copy.address(device)?, values.clone())
                }
            };
            // SAFETY: the buffer is the new array's alone, and `values` no longer reads it.
            unsafe { region.write(&values, dtype, device, buffer, self.len()) }?;
            Ok(Array::of(stored, placement))
        })
    }

    /// Our buffer as new storage, its address, and `values` apart from it; if that beats a copy.
    fn taken_over(
        &self,
        region: &Rc<Region>,
        values: &Array,
        dtype: DType,
        device: Device,
    ) -> Result<Option<(Stored, usize, Array)>> {
        let Some(old) = self.if_stored().filter(|old| old.dtype == dtype && old.is_whole()) else {
            return Ok(None);
        };
        let each = dtype.size() + if matches!(**region, Region::Scattered(_)) { 8 } else { 0 };
        let cost = RECORD_BYTES + region.dims().iter().product::<usize>() * each;
        // The records that a live old version keeps alive never outweigh one copy.
        let debt = old.storage.debt.get().unwrap_or(0) + cost;
        if cost > old.storage.bytes / 4
            || debt > old.storage.bytes
            || !old.storage.can_bequeath(device)
        {
            return Ok(None);
        }
        // Nothing that outlasts the handover may still have to read the old version.
        let graph = Graph::of(values);
        let values = match graph.inputs.iter().any(|input| Rc::ptr_eq(&input.storage, &old.storage))
        {
            true => Array::of(graph.compute_on(device, values.dtype(), None)?, Placement::Auto),
            false => values.clone(),
        };
        if let Region::Scattered(offsets) = &**region {
            offsets.stored()?;
        }
        let undo = Undo {
            region: region.clone(),
            values: Array::of(region.read(&old, device)?, Placement::Auto),
            len: self.len(),
        };
        if !old.storage.can_bequeath(device) {
            return Ok(None);
        }
        let storage = old.storage.bequeath(device, undo);
        storage.debt.set(Some(debt));
        let buffer = storage.address(device)?;
        Ok(Some((Stored { storage, ..old }, buffer, values)))
    }

    /// `parts` one after another along `axis` of a new array of `dims`. Each has as many positions
    /// there as its own dims say, and broadcasts along the other axes.
    pub fn joined(parts: &[Array], axis: usize, dims: &[usize], dtype: DType) -> Result<Array> {
        let extent = |part: &Array| part.dims().get(axis).copied().unwrap_or(1);
        assert_eq!(dims[axis], parts.iter().map(extent).sum());
        let placement = parts
            .iter()
            .try_fold(Placement::Auto, |placement, part| placement.join(part.placement()))?;
        // Bringing parts together is not work that pays for a trip to the GPU.
        let home = parts.iter().map(Array::home).fold(Home::default(), Home::and);
        placement.run(placement.route(0, home).0, |device| {
            let (stored, buffer) = Stored::columns(device, dtype, dims)?;
            // Along the last axis, a dense part of the right type is one block of bytes.
            let block = |part: &Array| {
                let whole = dims[axis + 1..].iter().all(|&extent| extent == 1)
                    && part.len() == extent(part) * dims[..axis].iter().product::<usize>();
                let view =
                    (whole && device == Device::Cpu).then(|| part.host_view_in_place(dtype))??;
                Some((view.address, part.len() * dtype.size()))
            };
            if let Some(blocks) = parts
                .iter()
                .map(block)
                .collect::<Option<Vec<_>>>()
                .filter(|_| device == Device::Cpu)
            {
                // SAFETY: the parts keep their blocks, which fill the new buffer.
                raise(unsafe { settings().cpu.concatenate(&blocks, buffer) })?;
                return Ok(Array::of(stored, placement));
            }
            let mut start = 0;
            for part in parts {
                let region = Region::Strided(stored.layout.sliced(axis, start, extent(part), 1));
                // SAFETY: the buffer is new, and the region is part of it.
                unsafe { region.write(part, dtype, device, buffer, stored.layout.len()) }?;
                start += extent(part);
            }
            Ok(Array::of(stored, placement))
        })
    }
}
