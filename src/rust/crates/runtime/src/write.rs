//! New arrays made by writing into parts: assignment and joining.

use std::sync::Arc;

use mxnd_graph::{Block, Definition, Primitive, Tiling};
use mxnd_tensor::{
    Builder, DType, Dims, Layout, Order, Result, Scalar, Space, broadcast, checked_len,
};

use crate::bounds::Backlog;
use crate::context::Home;
use crate::execute::{self, Destination};
use crate::select::{Index, Region};
use crate::storage::Stored;
use crate::{Array, Device, Placement, recycle, settings, warnings};

/// The bytes that the nodes which undo one assignment take, besides the overwritten values.
const UNDO_BYTES: usize = 1024;
/// With more parts than this, a join that only moves blocks of bytes is done at once by all threads.
const MANY_PARTS: usize = 16;

/// The block that `indices` describe, if each is a range with a step of 1.
fn as_block(indices: &[Index]) -> Option<Block> {
    let range = |index: &Index| match *index {
        Index::Range { start, count, step: 1 } => Some((start, count)),
        _ => None,
    };
    let (start, dims) = indices.iter().map(range).collect::<Option<_>>()?;
    Some(Block { start, dims })
}

impl Region {
    /// The primitive and inputs that write `values` into this region of `array`.
    fn change<'a>(&'a self, array: &'a Array, values: &'a Array) -> (Primitive, Vec<&'a Array>) {
        match self {
            Region::Strided(layout) => {
                (Primitive::Update(Arc::new(layout.clone())), vec![array, values])
            }
            Region::Scattered(offsets) => (Primitive::Scatter, vec![array, values, offsets]),
        }
    }
}

impl Array {
    /// A new column-major array that is filled with `value`, which has the type that `dtype` widens
    /// to.
    pub fn full(
        dims: &[usize],
        value: Scalar,
        dtype: DType,
        placement: Placement,
    ) -> Result<Array> {
        let (len, mut builder) = (checked_len(dims)?, Builder::default());
        let value = builder.scalar(value);
        let bits = builder.store(value, dtype.widened(), dtype);
        let job = builder.finish(bits);
        placement.run(placement.route(len, Home::default()).0, |device| {
            let (stored, out) = Stored::columns(device, dtype, dims)?;
            // SAFETY: `out` is new and has `len` elements.
            unsafe { device.map(&job, &Space::flat(len, 0), out) }?;
            Ok(Array::of(stored, placement))
        })
    }

    /// Records work that stores its first `parts` inputs as `dtype`. If converting one of them may
    /// warn, the work is done at once.
    fn assemble(
        primitive: Primitive,
        dtype: DType,
        inputs: &[&Array],
        parts: usize,
    ) -> Result<Array> {
        let may_warn = |part: &&Array| {
            part.dtype() != dtype
                && (dtype.bounds().is_some() || warnings::of_cast(part.dtype(), dtype).is_some())
        };
        let result = Array::record(primitive, dtype, inputs)?;
        if inputs[..parts].iter().any(may_warn) {
            result.stored()?;
            recycle::make_permanent(&result.0);
        }
        Ok(result)
    }

    fn tiled(dims: &[usize], parts: &[(Block, Array)], dtype: DType) -> Result<Array> {
        let parts = || parts.iter().filter(|part| !part.0.dims.contains(&0));
        let tiling =
            Tiling { dims: dims.into(), blocks: parts().map(|part| part.0.clone()).collect() };
        let inputs: Vec<_> = parts().map(|part| &part.1).collect();
        Array::assemble(Primitive::Concat(Arc::new(tiling)), dtype, &inputs, inputs.len())
    }

    /// This array as `dtype`, with `values` at every combination of `indices`. `values` must
    /// broadcast to their counts, and be equal wherever a position repeats.
    ///
    /// A small change takes time in proportion to its size, amortised, and not to the array's.
    pub fn put(&self, indices: &[Index], values: &Array, dtype: DType) -> Result<Array> {
        let region = Region::new(&Layout::column_major(self.dims()), indices, self.placement())?;
        let (count, bytes) = (region.dims().iter().product::<usize>(), self.len() * dtype.size());
        let fills = |both: Dims| both.iter().product::<usize>() == count;
        assert!(broadcast(values.dims(), region.dims()).is_some_and(fills));
        let placement = self.placement().join(values.placement())?;
        if count == 0 || self.is_empty() {
            return self.converted(dtype, placement, "x");
        }
        let each = dtype.size() + if matches!(region, Region::Scattered(_)) { 8 } else { 0 };
        let undo_bytes = UNDO_BYTES + count * each;
        let (primitive, inputs) = region.change(self, values);
        let is_small = undo_bytes <= bytes / 4 && !inputs.iter().any(|input| input.is_traced());
        if is_small && let Some(result) = self.put_in_place(&region, values, dtype, undo_bytes)? {
            return Ok(result);
        }
        if let Some(block) = as_block(indices).filter(|_| 4 * count >= self.len()) {
            return Array::tiled(self.dims(), &self.around(&block, values), dtype);
        }
        let result = Array::assemble(primitive, dtype, &inputs, 2)?;
        if is_small {
            // The next small change can then be made in place.
            result.stored()?.storage.undo_bytes.set(Some(0));
        }
        Ok(result)
    }

    /// These values, with `values` at the elements of their column-major order that `region` picks.
    pub fn updated(&self, region: &Layout, values: &Array) -> Result<Array> {
        assert!(region.span().0 + region.span().1 <= self.len() && values.dtype() == self.dtype());
        Array::record(Primitive::Update(Arc::new(region.clone())), self.dtype(), &[self, values])
    }

    /// These values, with `values` written at int64 `offsets`. One that is NA or out of range is
    /// skipped.
    pub fn scattered(&self, offsets: &Array, values: &Array) -> Result<Array> {
        assert!(offsets.dtype() == DType::I64 && values.dtype() == self.dtype());
        Array::record(Primitive::Scatter, self.dtype(), &[self, values, offsets])
    }

    /// Joins single values into one pending vector, without checking them or bounding the graph.
    pub(crate) fn concatenated(values: &[Array], dtype: DType) -> Array {
        let block =
            |at: usize| Block { start: Dims::from_elem(at, 1), dims: Dims::from_elem(1, 1) };
        let tiling = Tiling {
            dims: Dims::from_elem(values.len(), 1),
            blocks: (0..values.len()).map(block).collect(),
        };
        let (layout, inputs) = (Layout::column_major(&tiling.dims), Vec::from_iter(values));
        Array::pending(Primitive::Concat(Arc::new(tiling)), layout, dtype, Placement::Auto, &inputs)
    }

    /// These floats, with each of `values` added to the element at its int64 offset in column-major
    /// order. An offset may repeat, and one that is NA or out of range is passed over.
    pub fn add_at(&self, offsets: &Array, values: &Array) -> Result<Array> {
        assert!(matches!(self.dtype(), DType::F32 | DType::F64) && values.dtype() == self.dtype());
        assert!(offsets.dtype() == DType::I64 && offsets.dims() == values.dims());
        if values.is_empty() {
            return Ok(self.clone());
        }
        let [values, offsets] = [values, offsets].map(|list| list.contiguous(Order::Column));
        Array::record(Primitive::ScatterAdd, self.dtype(), &[self, &values?, &offsets?])
    }

    /// These values, with `values` in `block`. The result is a concat, whose parts a kernel can
    /// read in place.
    pub fn with_block(&self, block: &Block, values: &Array) -> Result<Array> {
        Array::tiled(self.dims(), &self.around(block, values), values.dtype())
    }

    /// The parts of a concat that has `values` in `block`, and views of this array around it.
    fn around(&self, block: &Block, values: &Array) -> Vec<(Block, Array)> {
        let (mut inner, mut parts) = (Block::whole(self.dims()), Vec::new());
        for (axis, (&start, &count)) in block.start.iter().zip(&block.dims).enumerate().rev() {
            for range in [0..start, start + count..self.dims()[axis]]
                .into_iter()
                .filter(|own| !own.is_empty())
            {
                let mut block = inner.clone();
                (block.start[axis], block.dims[axis]) = (range.start, range.len());
                parts.push((block.clone(), self.view(block.of(self.layout()))));
            }
            (inner.start[axis], inner.dims[axis]) = (start, count);
        }
        parts.push((inner, values.clone()));
        parts
    }

    /// Writes `values` into this array's own buffer, and donates the buffer to the result. Returns
    /// None if it cannot, as when something else can reach the buffer.
    ///
    /// R cannot tell us whether the old array is still in use. Usually it is not. In case it is,
    /// the old array becomes pending, and is defined as the new one with the overwritten values put
    /// back.
    fn put_in_place(
        &self,
        region: &Region,
        values: &Array,
        dtype: DType,
        undo_bytes: usize,
    ) -> Result<Option<Array>> {
        let (base, placement) = (self.base(), self.placement());
        let is_usable = |old: &Stored| {
            old.is_whole()
                && base.len() == self.len()
                && base.layout().is_dense(&base.layout().order())
        };
        let Some(old) = self.if_stored().filter(|old| old.dtype == dtype && is_usable(old)) else {
            return Ok(None);
        };
        let (device, earlier) = (old.storage.first_device(), old.storage.undo_bytes.get());
        // If an old version is still alive, its chain of undoing must never take more memory than a
        // copy.
        let undo_bytes = earlier.unwrap_or(0) + undo_bytes;
        let (primitive, inputs) = region.change(self, values);
        let moves =
            inputs.iter().any(|input| ![Placement::Auto, placement].contains(&input.placement()));
        let is_exclusive =
            || base.0.state.value.borrow().as_ref().is_some_and(|own| own.is_exclusive(device));
        let is_affordable = undo_bytes <= old.storage.bytes && self.device() == device && !moves;
        drop(old);
        if !is_affordable || !is_exclusive() {
            return Ok(None);
        }
        recycle::make_permanent(&base.0);
        // The values and offsets must not depend on the old array, which is about to lose its
        // buffer.
        let is_apart = match values.if_stored() {
            Some(_) => !values.base().is(&base),
            None => Backlog::of(&values.0).stored == 0,
        };
        let values = if is_apart { values.clone() } else { values.copied(device, None)? };
        let _held = values.if_stored();
        let region = match region {
            Region::Strided(layout) => Region::Strided(layout.clone()),
            Region::Scattered(offsets) => Region::Scattered(offsets.copied(device, None)?),
        };
        let overwritten = region.of(&self.reshaped(&[self.len()])?)?.copied(device, None)?;
        if !is_exclusive() {
            return Ok(None);
        }
        let result = Array::of(self.if_stored().expect("a leaf"), placement);
        let inputs =
            region.change(&result, &overwritten).1.iter().map(|input| input.0.clone()).collect();
        let storage = recycle::give_up_buffer(&base.0, Definition { primitive, inputs });
        storage.undo_bytes.set(Some(undo_bytes));
        // An update is written as a copy, so that its plan does not depend on where it starts.
        let (root, skipped) = match &region {
            Region::Strided(layout) => {
                let place = Layout { offset: 0, ..layout.clone() };
                (
                    Array::pending(Primitive::Copy, place, dtype, placement, &[&values]),
                    layout.offset,
                )
            }
            Region::Scattered(offsets) => {
                (Array::node(Primitive::Scatter, dtype, &[&result, &values, offsets])?, 0)
            }
        };
        Placement::Pinned(device).run(device, |device| {
            let address = storage.address(device)? + skipped * dtype.size();
            // SAFETY: the region is within the buffer, which the values and offsets do not overlap.
            unsafe {
                execute::compute_into(&root, Destination { device, address, in_parts: false })
            }
        })?;
        Ok(Some(result))
    }

    /// `parts` one after another along `axis` of a new array of `dims`. Each has as many positions
    /// there as its own dims say, and broadcasts along the other axes.
    pub fn joined(parts: &[Array], axis: usize, dims: &[usize], dtype: DType) -> Result<Array> {
        let extent = |part: &Array| part.dims().get(axis).copied().unwrap_or(1);
        assert_eq!(dims[axis], parts.iter().map(extent).sum());
        let placement =
            parts.iter().map(Array::placement).try_fold(Placement::Auto, Placement::join)?;
        if checked_len(dims)? == 0 {
            return Array::full(dims, Scalar::new(0.0, dtype.lane()), dtype, placement);
        }
        // Along the last axis, a dense part of the right type is one block of bytes.
        let bytes = |part: &Array| {
            let is_block = dims[axis + 1..].iter().all(|&extent| extent == 1)
                && part.len() == extent(part) * dims[..axis].iter().product::<usize>()
                && part.device() == Device::Cpu;
            let view =
                (!part.is_pending() && is_block).then(|| part.host_view_in_place(dtype))??;
            Some(((view.address, part.len() * dtype.size()), view))
        };
        let is_many = parts.len() > MANY_PARTS && !parts.iter().any(Array::is_traced);
        if let Some((blocks, _views)) =
            is_many.then(|| parts.iter().map(bytes).collect::<Option<(Vec<_>, Vec<_>)>>()).flatten()
        {
            let (stored, buffer) = Stored::columns(Device::Cpu, dtype, dims)?;
            // SAFETY: the views keep their blocks, which fill the new buffer.
            warnings::raise(unsafe { settings().cpu.concatenate(&blocks, buffer) })?;
            return Ok(Array::of(stored, placement));
        }
        let mut next = Block::whole(dims);
        let place = |part: &Array| {
            next.dims[axis] = extent(part);
            let block = next.clone();
            next.start[axis] += extent(part);
            (block, part.clone())
        };
        Array::tiled(dims, &parts.iter().map(place).collect::<Vec<_>>(), dtype)?.placed(placement)
    }
}
