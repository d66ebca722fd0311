//! New arrays over the same buffer, and dense copies where strides will not do.

use mxnd_graph::Primitive;
use mxnd_tensor::{DType, Layout, Order, Result, Space, checked_len};

use crate::storage::Stored;
use crate::{Array, LoanTerms, Placement};

impl Array {
    /// The elements that `layout` picks from the buffer that this array has, or will have.
    pub(crate) fn view(&self, layout: Layout) -> Array {
        let (base, dtype, placement) = (self.base(), self.dtype(), self.placement());
        if base.is_traced()
            && layout.len() == 1
            && let Some(value) = base.just_assigned(layout.offset)
        {
            return value.view(Layout { offset: value.layout().offset, ..layout });
        }
        match base.0.state.storage() {
            _ if layout == *base.layout() => base,
            // Memory on loan never moves, so the view can be a leaf. A view of a file then gets its
            // own storage.
            Some(storage) if storage.terms != LoanTerms::default() => {
                Array::of(Stored { storage, dtype, layout }, placement)
            }
            _ if layout.is_empty() => Array::of(Stored::empty(dtype, layout), placement),
            _ => Array::pending(Primitive::View, layout, dtype, placement, &[&base]),
        }
    }

    /// The elements that `layout` picks from these values in column-major order.
    ///
    /// # Panics
    /// If it reaches past them.
    pub fn picked(&self, layout: &Layout) -> Result<Array> {
        let ((first, len), dense) = (layout.span(), self.contiguous(Order::Column)?);
        assert!(first + len <= self.len());
        Ok(dense.view(Layout { offset: layout.offset + dense.layout().offset, ..layout.clone() }))
    }

    /// Axis `k` of the result is axis `axes[k]`.
    pub fn permuted(&self, axes: &[usize]) -> Result<Array> {
        assert!(
            axes.len() == self.dims().len() && (0..axes.len()).all(|axis| axes.contains(&axis))
        );
        Ok(self.view(self.layout().permuted(axes)))
    }

    /// Keeps `count` positions of `axis`, from `start` and `step` apart.
    pub fn sliced(&self, axis: usize, start: usize, count: usize, step: isize) -> Result<Array> {
        Ok(self.view(self.layout().sliced(axis, start, count, step)))
    }

    /// The sliding windows of `width` elements along `axis`, which must be at least that long. In
    /// the result, `axis` indexes the windows, and a new axis after it runs along each window.
    pub fn windows(&self, axis: usize, width: usize) -> Result<Array> {
        let mut layout = self.layout().sliced(axis, 0, self.dims()[axis] - width + 1, 1);
        layout.dims.insert(axis + 1, width);
        layout.strides.insert(axis + 1, self.layout().strides[axis]);
        layout.strides[axis] = self.layout().strides[axis];
        checked_len(&layout.dims)?;
        Ok(self.view(layout))
    }

    /// Repeats extents of 1, and the whole array along further axes, to fill `dims`.
    pub fn stretched(&self, dims: &[usize]) -> Result<Array> {
        assert!(mxnd_tensor::broadcast(self.dims(), dims).is_some_and(|both| both[..] == *dims));
        checked_len(dims)?;
        Ok(self.view(self.layout().stretched(dims)))
    }

    /// The same values in the same column-major order, under dims of the same product.
    pub fn reshaped(&self, dims: &[usize]) -> Result<Array> {
        if self.dims() == dims {
            return Ok(self.clone());
        }
        checked_len(dims)?;
        match self.layout().reshaped(dims) {
            Some(layout) => Ok(self.view(layout)),
            None => self.contiguous(Order::Column)?.reshaped(dims),
        }
    }

    /// Whether the values lie densely in `order`, or will once computed.
    pub fn is_laid_out(&self, order: Order) -> bool {
        self.layout().is_dense(&order.axes(self.dims().len()))
    }

    /// The same dims and values, dense in `order`.
    pub fn contiguous(&self, order: Order) -> Result<Array> {
        if !self.is_laid_out(order) {
            return self.copy_node(self.dtype(), Some(order)).bounded();
        }
        // Unit extents can have any stride, so give them the usual ones.
        let dense = Layout::dense(self.dims(), &order.axes(self.dims().len()));
        Ok(self.view(Layout { offset: self.layout().offset, ..dense }))
    }

    /// The layout of a dense copy, with its axes in `order` or else in their present order.
    pub(crate) fn dense_layout(&self, order: Option<Order>) -> Layout {
        let own = || Space::best_order(self.dims(), &[self.layout()]);
        Layout::dense(self.dims(), &order.map_or_else(own, |order| order.axes(self.dims().len())))
    }

    /// A pending dense copy of an array that is not empty.
    pub(crate) fn copy_node(&self, dtype: DType, order: Option<Order>) -> Array {
        Array::pending(Primitive::Copy, self.dense_layout(order), dtype, self.placement(), &[self])
    }

    /// The same bits, read as another type of the same size.
    pub fn reinterpreted(&self, dtype: DType) -> Result<Array> {
        assert_eq!(dtype.size(), self.dtype().size());
        self.note_read();
        Ok(Array::of(Stored { dtype, ..self.stored()? }, self.placement()))
    }

    /// The same storage under another placement. It moves when work needs it.
    pub fn placed(&self, placement: Placement) -> Result<Array> {
        match placement == self.placement() {
            true => Ok(self.clone()),
            false if self.is_traced() => Ok(self.traced_copy(self.dtype(), None, placement)),
            false => Ok(Array::of(self.stored()?, placement)),
        }
    }

    /// Records a copy of these floats as `dtype` under `placement`, unless they are that already
    /// and are not broadcast. The copy is left pending.
    pub fn converted_lazily(&self, dtype: DType, placement: Placement) -> Result<Array> {
        match (self.dtype(), self.placement()) == (dtype, placement) && !self.layout().repeats() {
            true => Ok(self.clone()),
            false => self.traced_copy(dtype, None, placement).bounded(),
        }
    }

    /// A pending copy. Unlike a copy that is stored at once, it goes on the tape.
    pub(crate) fn traced_copy(
        &self,
        dtype: DType,
        order: Option<Order>,
        placement: Placement,
    ) -> Array {
        if self.is_empty() {
            return Array::of(Stored::empty(dtype, self.dense_layout(order)), placement);
        }
        Array::pending(Primitive::Copy, self.dense_layout(order), dtype, placement, &[self])
    }

    /// The same values, computed, in storage that is not much larger than they are.
    pub fn compacted(&self) -> Result<Array> {
        if self.is_traced() {
            return Ok(self.clone());
        }
        let is_small = |bytes: usize| bytes <= 2 * self.len() * self.dtype().size();
        match is_small(self.base().len() * self.dtype().size())
            && is_small(self.stored()?.storage.bytes)
        {
            true => self.detached(),
            false => self.copied(self.device(), Some(Order::Column)),
        }
    }
}
