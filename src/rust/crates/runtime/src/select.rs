//! Picking elements: by ranges, which is a view, or by lists of positions, which is a gather.

use std::sync::Arc;

use mxnd_graph::{Block, Primitive, Tiling};
use mxnd_tensor::{DType, Dims, Layout, Op, Order, Result};
use smallvec::SmallVec;

use crate::{Array, Placement};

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

/// A few [`Index::Range`]s, one after another, as in a subscript that wraps around.
pub type Ranges = SmallVec<[Index; 1]>;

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
        // The offsets are a sum of one short vector for each axis, which is broadcast inside the
        // kernel.
        let apply = |op, a: &Array, b: &Array| Array::apply_exact(op, DType::I64, &[a, b]);
        let number = |value: isize| Array::constant((value as i64).into(), DType::I64);
        let mut offsets = (view.offset > 0).then(|| number(view.offset as isize));
        for (axis, index) in indices.iter().enumerate() {
            let mut term = match index {
                Index::List(list) => list.clone(),
                Index::Range { count, .. } => Array::positions(*count, placement),
            };
            if view.strides[axis] != 1 {
                term = apply(Op::Mul, &term, &number(view.strides[axis]))?;
            }
            let mut dims = Dims::from_elem(1, axis);
            dims.push(term.len());
            let term = term.reshaped(&dims)?;
            offsets = Some(offsets.map_or(Ok(term.clone()), |sum| apply(Op::Add, &sum, &term))?);
        }
        Ok(Region::Scattered(offsets.expect("an index")))
    }

    pub fn dims(&self) -> &[usize] {
        match self {
            Region::Strided(layout) => &layout.dims,
            Region::Scattered(offsets) => offsets.dims(),
        }
    }

    /// These elements of the buffer of `table`, which is dense.
    pub fn of(&self, table: &Array) -> Result<Array> {
        match self {
            Region::Strided(layout) => Ok(table
                .view(Layout { offset: layout.offset + table.layout().offset, ..layout.clone() })),
            Region::Scattered(offsets) => {
                Array::record(Primitive::Gather, table.dtype(), &[table, offsets])
            }
        }
    }
}

impl Array {
    /// The element at `index` in column-major order, as an array of rank 0.
    pub fn element(&self, index: usize) -> Result<Array> {
        assert!(index < self.len());
        Ok(self.view(Layout { offset: self.layout().position(index), ..Layout::column_major(&[]) }))
    }

    /// The elements at int64 offsets in column-major order. One that is NA or out of range gives NA.
    pub fn gathered(&self, offsets: &Array) -> Result<Array> {
        assert_eq!(offsets.dtype(), DType::I64);
        Region::Scattered(offsets.clone()).of(&self.picked(&Layout::column_major(&[self.len()]))?)
    }

    /// The elements at a few `positions` in column-major order, without touching the others.
    pub fn elements(&self, positions: &[usize]) -> Result<Array> {
        let elements = positions.iter().map(|&at| self.element(at)).collect::<Result<Vec<_>>>()?;
        Array::joined(&elements, 0, &[elements.len()], self.dtype())
    }

    /// The elements at every combination of `indices`, one for each axis.
    pub fn take(&self, indices: &[Index]) -> Result<Array> {
        let is_view = indices.iter().all(|index| matches!(index, Index::Range { .. }));
        // An NA position must give NA. Gathering from the inputs would not ensure that, since the
        // pending work could turn NA into something else.
        if !is_view
            && self.is_vast()
            && !indices.iter().try_fold(false, |any, index| Ok(any || index.has_na()?))?
        {
            return self.take_from_inputs(indices, &mut Default::default());
        }
        let part = self.gather(indices)?;
        let Some(storage) = self.base().0.state.storage() else { return Ok(part) };
        // In a loop that assigns to an array, a view would later refer to an old version, which
        // would have to be rebuilt. So a small part is copied.
        let is_changing = storage.undo_bytes.get().is_some() && part.len() <= self.len() / 8;
        // As in NumPy, a single element of shared memory is a copy and not a view.
        let is_lone = storage.terms.live && part.len() == 1;
        if is_changing || is_lone {
            part.copied(part.device(), Some(Order::Column))
        } else {
            Ok(part)
        }
    }

    pub(crate) fn gather(&self, indices: &[Index]) -> Result<Array> {
        let (first, len) = self.layout().span();
        let layout =
            Layout { offset: self.layout().offset.saturating_sub(first), ..self.layout().clone() };
        match Region::new(&layout, indices, self.placement())? {
            Region::Strided(part) => Ok(self.view(Layout { offset: part.offset + first, ..part })),
            region => {
                region.of(&self.view(Layout { offset: first, ..Layout::column_major(&[len]) }))
            }
        }
    }

    /// Like [`Array::take`], with a few ranges along each axis. The result is a concat of views,
    /// which a kernel can read in place.
    pub fn take_ranges(&self, axes: &[Ranges]) -> Result<Array> {
        if axes.iter().all(|ranges| ranges.len() == 1) {
            return self.take(&axes.iter().flatten().cloned().collect::<SmallVec<[_; 4]>>());
        }
        let mut parts = vec![(Block::whole(&[]), SmallVec::<[Index; 4]>::new())];
        let mut dims = Dims::new();
        for ranges in axes {
            let (earlier, mut start) = (std::mem::take(&mut parts), 0);
            for range in ranges {
                for (mut block, mut indices) in earlier.iter().cloned() {
                    block.start.push(start);
                    block.dims.push(range.count());
                    indices.push(range.clone());
                    parts.push((block, indices));
                }
                start += range.count();
            }
            dims.push(start);
        }
        let views =
            parts.iter().map(|(_, indices)| self.take(indices)).collect::<Result<Vec<_>>>()?;
        let tiling = Tiling { dims, blocks: parts.into_iter().map(|part| part.0).collect() };
        Array::record(
            Primitive::Concat(Arc::new(tiling)),
            self.dtype(),
            &views.iter().collect::<Vec<_>>(),
        )
    }
}
