//! New arrays over the same storage, and dense copies where strides will not do.

use mxnd_tensor::{DType, Layout, Order, Result, checked_len};

use crate::graph::Graph;
use crate::storage::Stored;
use crate::{Array, Placement};

impl Array {
    fn view(&self, change: impl FnOnce(&Layout) -> Layout) -> Result<Array> {
        let stored = self.stored()?;
        Ok(Array::of(Stored { layout: change(&stored.layout), ..stored }, self.placement()))
    }

    /// A view that repeats no value, so that vast pending work can stay pending.
    fn selection(&self, change: impl Fn(&Layout) -> Layout) -> Result<Array> {
        let pending = self.selected_if_vast(&|input| input.view(&change).map(Some))?;
        pending.map_or_else(|| self.view(&change), Ok)
    }

    pub fn layout(&self) -> Result<Layout> {
        Ok(self.stored()?.layout)
    }

    /// Axis `k` of the result is axis `axes[k]`.
    pub fn permuted(&self, axes: &[usize]) -> Result<Array> {
        assert!(
            axes.len() == self.dims().len() && (0..axes.len()).all(|axis| axes.contains(&axis))
        );
        self.selection(|layout| layout.permuted(axes))
    }

    /// Keeps `count` positions of `axis`, from `start` and `step` apart.
    pub fn sliced(&self, axis: usize, start: usize, count: usize, step: isize) -> Result<Array> {
        self.selection(|layout| layout.sliced(axis, start, count, step))
    }

    /// Repeats extents of 1, and the whole array along further axes, to fill `dims`.
    pub fn stretched(&self, dims: &[usize]) -> Result<Array> {
        assert!(mxnd_tensor::broadcast(self.dims(), dims).is_some_and(|both| both[..] == *dims));
        checked_len(dims)?;
        self.view(|layout| Layout {
            dims: dims.into(),
            strides: (0..dims.len()).map(|axis| layout.step(axis)).collect(),
            offset: layout.offset,
        })
    }

    /// The same values in the same column-major order, under dims of the same product.
    pub fn reshaped(&self, dims: &[usize]) -> Result<Array> {
        if self.dims() == dims {
            return Ok(self.clone());
        }
        checked_len(dims)?;
        let view =
            |x: &Array| x.layout()?.reshaped(dims).map(|layout| x.view(|_| layout)).transpose();
        if let Some(pending) = self.selected_if_vast(&view)? {
            return Ok(pending);
        }
        view(self)?.map_or_else(|| self.contiguous(Order::Column)?.reshaped(dims), Ok)
    }

    /// The same dims and values, dense in `order`. Pending work is fused into the conversion.
    pub fn contiguous(&self, order: Order) -> Result<Array> {
        let axes = order.axes(self.dims().len());
        if self.is_laid_out(order) && self.layout()?.is_dense(&axes) {
            // Unit extents can have any stride, so give them the usual ones.
            return self.view(|layout| Layout {
                offset: layout.offset,
                ..Layout::dense(self.dims(), &axes)
            });
        }
        Ok(Array::of(
            Graph::of(self).settled_with_root()?.compute(self.dtype(), Some(order))?,
            self.placement(),
        ))
    }

    /// The same bits, read as another type of the same size.
    pub fn reinterpreted(&self, dtype: DType) -> Result<Array> {
        assert_eq!(dtype.size(), self.dtype().size());
        Ok(Array::of(Stored { dtype, ..self.stored()? }, self.placement()))
    }

    /// The same storage under another placement. It moves when work needs it.
    pub fn placed(&self, placement: Placement) -> Result<Array> {
        match placement == self.placement() {
            true => Ok(self.clone()),
            false => Ok(Array::of(self.stored()?, placement)),
        }
    }

    /// The same values, computed, in storage that is not much larger than they are.
    pub fn compacted(&self) -> Result<Array> {
        if self.stored()?.storage.bytes <= 2 * self.len() * self.dtype().size() {
            return self.detached();
        }
        Ok(Array::of(Graph::of(self).compute(self.dtype(), Some(Order::Column))?, self.placement()))
    }
}
