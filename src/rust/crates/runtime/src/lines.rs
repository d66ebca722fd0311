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

    /// Kernels read values by the types of the reducer's row, so those must be ours.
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

    /// For each stretch of this float64 vector from one of `starts` up to one of `ends`, the values that
    /// have the `ranks` in its column, or NA. Those three are int64. None if the device should sort.
    pub fn select(&self, starts: &Array, ends: &Array, ranks: &Array) -> Result<Option<Array>> {
        let lines = ranks.dims()[1..].iter().product();
        assert!(self.dtype() == DType::F64 && [starts.len(), ends.len()] == [lines; 2]);
        assert!([starts, ends, ranks].iter().all(|list| list.dtype() == DType::I64));
        // A sort has a gradient, and runs on whichever device a compiled function does.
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

    /// The softmax of these floats over `temperature` along `axis`, or its log, in one pass. None
    /// unless the lines are dense and of a length that the device keeps on chip. `counts` has an
    /// int32 for each line in the order of memory, which says how many of its leading values take part.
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

    /// The results of `kind` as [`Primitive::Factor`] has them. The inputs have three dims, and are not empty.
    pub fn factorised(&self, kind: Factorisation, sides: Option<&Array>) -> Result<Array> {
        let dense = |x: &Array| x.cast(DType::F64)?.contiguous(Order::Column);
        let inputs = [self].into_iter().chain(sides).map(dense).collect::<Result<Vec<_>>>()?;
        assert!(inputs.iter().all(|own| own.dims().len() == 3 && own.dtype() == DType::F64));
        assert!(sides.is_none_or(|b| [0, 2].iter().all(|&k| b.dims()[k] == self.dims()[k])));
        Array::record(Primitive::Factor(kind), DType::F64, &Vec::from_iter(&inputs))
    }

    /// The product of two conformable matrices of the same float type that computes natively. With a
    /// third dimension, it is that of each pair.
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

    /// These floats convolved with `weights` of the same type, as [`Primitive::Convolution`] has them.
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
