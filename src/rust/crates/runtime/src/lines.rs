//! Work along whole lines of an array: totals, running totals, sorting, selection, softmax and products.

use mxnd_graph::Primitive;
use mxnd_tensor::{DType, Factorisation, Order, Reducer, Result, Scalar, Selection, Space, Window};

use crate::{Array, Device, Placement};

impl Array {
    /// Reduces the marked axes to extent 1. `dtype` is the type of the reducer's totals.
    pub fn reduce(&self, reducer: Reducer, dtype: DType, marked: &[bool]) -> Result<Array> {
        let axes = marked.iter().rev().fold(0, |bits, &gone| bits << 1 | u32::from(gone));
        let primitive = self.checked_fold(Primitive::Reduce(reducer, axes), reducer, dtype);
        if self.is_empty() {
            let dims = primitive.layout(&[self.layout()]).dims;
            return Array::full(&dims, reducer.identity, dtype, self.placement());
        }
        Array::record(primitive, dtype, &[self])
    }

    /// Running totals of type `dtype` along `axis`.
    pub fn scan(&self, reducer: Reducer, dtype: DType, axis: usize) -> Result<Array> {
        Array::record(
            self.checked_fold(Primitive::Scan(reducer, axis), reducer, dtype),
            dtype,
            &[self],
        )
    }

    /// Asserts that the array's type and `dtype` match the reducer's row of the op table, and
    /// returns `primitive`. Kernels read values by the types of that row.
    fn checked_fold(&self, primitive: Primitive, reducer: Reducer, dtype: DType) -> Primitive {
        let takes = reducer.step.row(reducer.identity.lane).map(|row| row.args[1]);
        assert_eq!((takes, dtype.stored()), (Some(self.dtype().lane()), reducer.identity.lane));
        primitive
    }

    /// The positions from 0 that sort these keys along the first axis. Ties keep their order.
    pub fn order(&self) -> Result<Array> {
        let len = self.dims()[0];
        assert!(self.dtype() == DType::I64 || (self.dtype() == DType::I32 && len < 1 << 32));
        Array::record(Primitive::Sort, DType::I64, &[&self.contiguous(Order::Column)?])
    }

    /// Finds order statistics of this float64 vector without sorting. For each range
    /// `starts[k]..ends[k]`, the result has the values of the ranks in column `k` of `ranks`, or NA
    /// for a rank that the range lacks. Those three arrays are int64. Returns None if the caller
    /// should sort instead.
    pub fn select(&self, starts: &Array, ends: &Array, ranks: &Array) -> Result<Option<Array>> {
        let lines = ranks.dims()[1..].iter().product();
        assert!(self.dtype() == DType::F64 && [starts.len(), ends.len()] == [lines; 2]);
        assert!([starts, ends, ranks].iter().all(|list| list.dtype() == DType::I64));
        // Traced values are sorted, since a sort has a gradient and runs on any device that a
        // compiled function does.
        if [self, starts, ends, ranks].iter().any(|own| own.is_traced()) {
            return Ok(None);
        }
        let device = self.device();
        let suits = |own: &dyn Selection| own.suits(self.len(), lines, ranks.dims()[0]);
        if self.is_empty()
            || ranks.is_empty()
            || !device.backend(|it| it.selection().is_some_and(suits))?
        {
            return Ok(None);
        }
        let [values, starts, ends, ranks] =
            [self, starts, ends, ranks].map(|own| own.contiguous(Order::Column));
        let result =
            Array::node(Primitive::Select, DType::F64, &[&values?, &starts?, &ends?, &ranks?])?;
        if matches!(result.placement(), Placement::Pinned(other) if other != device) {
            return Ok(None);
        }
        result.0.state.device.set(Some(device));
        result.bounded().map(Some)
    }

    /// The softmax along `axis` of these floats divided by `temperature`, or its log, in one pass.
    /// Returns None unless the lines are dense and of a length that the device keeps on chip.
    /// `counts` has an int32 for each line, in memory order, which says how many of its leading
    /// values take part.
    pub fn softmax(
        &self,
        axis: usize,
        temperature: f64,
        log: bool,
        counts: Option<&Array>,
    ) -> Result<Option<Array>> {
        let (dims, len) = (self.dims(), self.dims()[axis]);
        let order = Space::best_order(dims, &[self.layout()]);
        let is_dense = !self.is_empty()
            && matches!(self.dtype(), DType::F32 | DType::F64)
            && order.iter().find(|&&axis| dims[axis] > 1) == Some(&axis)
            && self.layout().is_dense(&order);
        if !is_dense {
            return Ok(None);
        }
        let suits = |device: Device| device.backend(|it| it.suits_softmax(len, self.len() / len));
        let device = self.device();
        // Unpinned work falls back to the CPU when a GPU is full.
        if !suits(device)? || (self.placement() == Placement::Auto && !suits(Device::Cpu)?) {
            return Ok(None);
        }
        let primitive = Primitive::Softmax { axis, temperature: temperature.to_bits(), log };
        assert!(
            counts.is_none_or(|own| (own.dtype(), own.len()) == (DType::I32, self.len() / len))
        );
        let counts = counts.map(|own| own.contiguous(Order::Column)).transpose()?;
        let inputs: Vec<_> = [self].into_iter().chain(&counts).collect();
        let result = Array::node(primitive, self.dtype(), &inputs)?;
        result.0.state.device.set(Some(device));
        result.bounded().map(Some)
    }

    /// Factorises a batch of matrices, with results laid out as in [`Primitive::Factor`]. `sides`
    /// holds any right-hand sides. The inputs must have three dims, and not be empty.
    pub fn factorised(&self, kind: Factorisation, sides: Option<&Array>) -> Result<Array> {
        let dense = |x: &Array| x.cast(DType::F64)?.contiguous(Order::Column);
        let inputs = [self].into_iter().chain(sides).map(dense).collect::<Result<Vec<_>>>()?;
        assert!(inputs.iter().all(|own| own.dims().len() == 3 && own.dtype() == DType::F64));
        assert!(sides.is_none_or(|b| [0, 2].iter().all(|&k| b.dims()[k] == self.dims()[k])));
        Array::record(Primitive::Factor(kind), DType::F64, &Vec::from_iter(&inputs))
    }

    /// The product of two conformable matrices, both float32 or both float64. With a third
    /// dimension, it multiplies each pair of matrices along that.
    pub fn matmul(&self, other: &Array) -> Result<Array> {
        let dtype = self.dtype();
        assert!(dtype == other.dtype() && matches!(dtype, DType::F32 | DType::F64));
        if self.is_empty() || other.is_empty() {
            let dims = Primitive::Product.layout(&[self.layout(), other.layout()]).dims;
            let placement = self.placement().join(other.placement())?;
            return Array::full(&dims, Scalar::new(0.0, dtype.lane()), dtype, placement);
        }
        Array::record(Primitive::Product, dtype, &[self, other])
    }

    /// Convolves these floats with `weights` of the same type. See [`Primitive::Convolution`] for
    /// the axes.
    pub fn convolved(&self, weights: &Array, window: &Window) -> Result<Array> {
        let (dtype, primitive) = (self.dtype(), Primitive::Convolution(window.clone().into()));
        assert!(dtype == weights.dtype() && matches!(dtype, DType::F32 | DType::F64));
        if self.is_empty() || weights.is_empty() {
            let dims = primitive.layout(&[self.layout(), weights.layout()]).dims;
            let placement = self.placement().join(weights.placement())?;
            return Array::full(&dims, Scalar::new(0.0, dtype.lane()), dtype, placement);
        }
        Array::record(primitive, dtype, &[self, weights])
    }
}
