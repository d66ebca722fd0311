//! Picking elements: by ranges, which is a view, or by lists of positions, which is a gather.

use mxnd_tensor::{DType, Dims, Layout, Op, Order, Reach, Result, Scalar, Space};

use crate::context::Home;
use crate::graph::Graph;
use crate::storage::Stored;
use crate::{Array, Device, Placement};

/// The positions to take along one axis, counted from 0.
#[derive(Clone)]
pub enum Index {
    Range {
        start: usize,
        count: usize,
        step: isize,
    },
    /// An int64 vector, each entry within the axis or NA.
    List(Array),
}

impl Index {
    pub fn all(extent: usize) -> Index {
        Index::Range { start: 0, count: extent, step: 1 }
    }

    fn has_na(&self) -> Result<bool> {
        match self {
            Index::Range { .. } => Ok(false),
            Index::List(list) => list.read(DType::I64, |all: &[i64]| Ok(all.contains(&i64::MIN))),
        }
    }

    pub fn count(&self) -> usize {
        match self {
            Index::Range { count, .. } => *count,
            Index::List(list) => list.len(),
        }
    }
}

/// Some elements of a buffer, arranged as an array.
pub(crate) enum Region {
    Strided(Layout),
    /// The int64 offset of each, or NA for none.
    Scattered(Array),
}

impl Region {
    /// The elements of `layout` at every combination of `indices`, one for each axis.
    pub fn new(layout: &Layout, indices: &[Index], placement: Placement) -> Result<Region> {
        assert_eq!(layout.dims.len(), indices.len());
        let mut view = layout.clone();
        for (axis, index) in indices.iter().enumerate() {
            if let &Index::Range { start, count, step } = index {
                view = view.sliced(axis, start, count, step);
            }
        }
        if indices.iter().all(|index| matches!(index, Index::Range { .. })) {
            return Ok(Region::Strided(view));
        }
        // One short vector for each axis, whose sum is only ever broadcast inside a kernel.
        let long = DType::I64;
        let number = |value: isize| Array::constant((value as i64).into(), long);
        let mut offsets = number(view.offset as isize);
        for (axis, index) in indices.iter().enumerate() {
            let positions = match index {
                Index::List(list) => list.clone(),
                Index::Range { count, .. } => Array::positions(*count, placement),
            };
            let mut dims = Dims::from_elem(1, axis);
            dims.push(positions.len());
            let term = Array::apply(Op::Mul, long, &[&positions, &number(view.strides[axis])])?;
            offsets = Array::apply(Op::Add, long, &[&offsets, &term.reshaped(&dims)?])?;
        }
        Ok(Region::Scattered(offsets))
    }

    pub fn dims(&self) -> &[usize] {
        match self {
            Region::Strided(layout) => &layout.dims,
            Region::Scattered(offsets) => offsets.dims(),
        }
    }

    /// These elements of `table` as a new dense array. One at no offset is NA, or 0 without that.
    pub fn read(&self, table: &Stored, device: Device) -> Result<Stored> {
        let offsets = match self {
            Region::Scattered(offsets) => offsets,
            Region::Strided(layout) => {
                let view =
                    Array::of(Stored { layout: layout.clone(), ..table.clone() }, Placement::Auto);
                return Graph::of(&view).compute_on(device, table.dtype, Some(Order::Column));
            }
        };
        let (dims, dtype) = (offsets.dims(), table.dtype);
        let graph = Graph::of(offsets).settled_with_root()?;
        let (stored, out) = Stored::columns(device, dtype, dims)?;
        let job = graph.lower(|builder, offset, _| {
            let lane = dtype.lane();
            let absent = builder.scalar(if dtype.bounds().is_some() {
                Scalar::new(0.0, lane)
            } else {
                Scalar::na(lane)
            });
            let args = [
                builder.store(absent, dtype.widened(), dtype),
                offset,
                builder.scalar((table.storage.bytes / dtype.size()) as i64),
            ];
            builder.reach(Reach::Gather, graph.inputs.len(), &args)
        });
        let (mut job, still, mut layouts) =
            (graph.bind(job, device)?, Layout::column_major(&[]), graph.layouts());
        job.inputs.push(table.storage.address(device)?);
        layouts.push(&still);
        // SAFETY: the limit keeps the gather within the table, and `out` is new.
        unsafe {
            device.map(&job, &Space::new(dims, &Order::Column.axes(dims.len()), &layouts), out)
        }?;
        Ok(stored)
    }
}

/// The placement of work on `x` with these indices, and where they are.
pub(crate) fn company(x: &Array, indices: &[Index]) -> Result<(Placement, Home)> {
    let (mut placement, mut home) = (x.placement(), x.home());
    for index in indices {
        if let Index::List(list) = index {
            placement = placement.join(list.placement())?;
            home = home.and(list.home());
        }
    }
    Ok((placement, home))
}

impl Array {
    /// The elements at a few `positions` in column-major order, without touching the others.
    pub fn elements(&self, positions: &[usize]) -> Result<Array> {
        let elements = positions.iter().map(|&at| self.element(at)).collect::<Result<Vec<_>>>()?;
        Array::joined(&elements, 0, &[elements.len()], self.dtype())
    }

    /// The elements at every combination of `indices`, one for each axis.
    pub fn take(&self, indices: &[Index]) -> Result<Array> {
        // An NA position must give NA, whatever the pending work would make of that.
        if self.is_vast()
            && !indices.iter().try_fold(false, |any, index| Ok(any || index.has_na()?))?
            && let Some(pending) = self.pushed(&|input| input.take(indices).map(Some))?
        {
            return Ok(pending);
        }
        let table = self.stored()?;
        let (placement, home) = company(self, indices)?;
        let region = Region::new(&table.layout, indices, placement)?;
        let len: usize = region.dims().iter().product();
        // In a loop that assigns to an array, a view of an earlier version would have it rebuilt.
        let in_flux = table.storage.debt.get().is_some() && len <= self.len() / 8;
        // As in NumPy, one value is no view.
        let lone = table.storage.terms.live && len == 1;
        match region {
            Region::Strided(layout) if !in_flux && !lone => {
                Ok(Array::of(Stored { layout, ..table }, placement))
            }
            region => placement.run(placement.route(len, home).0, |device| {
                Ok(Array::of(region.read(&table, device)?, placement))
            }),
        }
    }
}
