//! Work along whole lines of an array: running totals, sorting, softmax and the matrix product.

use mxnd_tensor::{
    DType, Job, Matrix, Order, Product, Reducer, Result, Scan, Softmax, Sort, Space,
};

use crate::graph::Graph;
use crate::storage::{Storage, Stored};
use crate::{Array, Device};

impl Device {
    /// Scans lines of any length: few long ones are cut into parts, whose totals are scanned first.
    ///
    /// # Safety
    /// As for [`mxnd_tensor::Backend::scan`].
    unsafe fn scan(
        self,
        job: &Job,
        space: &Space,
        [inner, len, outer]: [usize; 3],
        reducer: Reducer,
        out: usize,
    ) -> Result<()> {
        let chunk = self.backend(|backend| backend.scan_chunk(inner, outer))?;
        let chunk = chunk.filter(|&chunk| len > 2 * chunk).unwrap_or(len);
        let mut scan = Scan { inner, len, outer, chunk, seeds: None, totals: false };
        let run = |scan: &Scan, out| {
            // SAFETY: the caller's duties; each call below has room for what it asks for.
            self.run(job.report, |backend| unsafe { backend.scan(job, space, scan, reducer, out) })
        };
        if scan.parts() == 1 {
            return run(&scan, out);
        }
        let (count, lane) = (inner * scan.parts() * outer, reducer.identity.lane);
        let (_room, totals) = Storage::allocate(self, 2 * count * lane.size())?;
        let seeds = totals + count * lane.size();
        run(&Scan { totals: true, ..scan }, totals)?;
        let sizes = [inner, scan.parts(), outer];
        // SAFETY: the two halves of the room each hold `count` accumulators.
        unsafe {
            self.scan(
                &Job::copy(lane, totals),
                &Space::flat(count, 1),
                sizes,
                reducer.merging(),
                seeds,
            )
        }?;
        scan.seeds = Some(seeds);
        run(&scan, out)
    }
}

impl Array {
    /// Running totals of type `dtype` along `axis`, fusing whatever is pending.
    pub fn scan(&self, reducer: Reducer, dtype: DType, axis: usize) -> Result<Array> {
        let (dims, graph) = (self.dims(), Graph::of(self).settled_with_root()?);
        self.placement().run(graph.route().0, |device| {
            let (stored, out) = Stored::columns(device, dtype, dims)?;
            if !self.is_empty() {
                let job = graph.reducible(reducer, dtype, device)?;
                let space = Space::new(dims, &Order::Column.axes(dims.len()), &graph.layouts());
                let sizes =
                    [dims[..axis].iter().product(), dims[axis], dims[axis + 1..].iter().product()];
                // SAFETY: the sizes make up the array, and `out` is new and as long.
                unsafe { device.scan(&job, &space, sizes, reducer, out) }?;
            }
            Ok(Array::of(stored, self.placement()))
        })
    }

    /// The positions from 0 that sort these keys along the first axis. Ties keep their order.
    pub fn order(&self) -> Result<Array> {
        let len = self.dims()[0];
        assert!(self.dtype() == DType::I64 || (self.dtype() == DType::I32 && len < 1 << 32));
        let keys = self.contiguous(Order::Column)?;
        self.placement().run(keys.device(), |device| {
            let (stored, out) = Stored::columns(device, DType::I64, self.dims())?;
            if !self.is_empty() {
                let work = Sort {
                    lane: self.dtype().lane(),
                    keys: keys.stored()?.address(device)?,
                    len,
                    lines: self.len() / len,
                };
                // SAFETY: the keys are dense, and `out` is new and as long.
                device.run(0, |backend| unsafe { backend.order(&work, out) })?;
            }
            Ok(Array::of(stored, self.placement()))
        })
    }

    /// The softmax of these floats over `temperature` along `axis`, or its log, in one pass. None
    /// unless the lines are dense and of a length that the device keeps on chip.
    pub fn softmax(&self, axis: usize, temperature: f64, log: bool) -> Result<Option<Array>> {
        let (dims, dtype, graph) = (self.dims(), self.dtype(), Graph::of(self));
        let (order, len) = (Space::best_order(dims, &graph.layouts()), dims[axis]);
        self.placement().run(graph.route().0, |device| {
            let suits = !self.is_empty()
                && matches!(dtype, DType::F32 | DType::F64)
                && device.backend(|backend| backend.suits_softmax(len, self.len() / len))?
                && order.iter().find(|&&axis| dims[axis] > 1) == Some(&axis);
            if !suits || !self.layout()?.is_dense(&order) {
                return Ok(None);
            }
            let from = self.stored()?.address(device)?;
            let (stored, out) = Stored::allocate(device, dtype, dims, &order)?;
            let work = Softmax {
                lane: dtype.lane(),
                from,
                len,
                lines: self.len() / len,
                temperature,
                log,
            };
            // SAFETY: both arrays are dense in the same order, and `out` is new.
            device.run(0, |backend| unsafe { backend.softmax(&work, out) })?;
            Ok(Some(Array::of(stored, self.placement())))
        })
    }

    /// The product of two conformable matrices of the same float type that computes natively. With a
    /// third dimension, it is that of each pair.
    pub fn matmul(&self, other: &Array) -> Result<Array> {
        let (&[rows, depth, ref rest @ ..], &[same, columns, ref others @ ..]) =
            (self.dims(), other.dims())
        else {
            panic!("matrices")
        };
        let (dtype, batch, dims) =
            (self.dtype(), rest.iter().product(), [&[rows, columns], rest].concat());
        assert!(depth == same && rest == others && rest.len() <= 1);
        assert!(dtype == other.dtype() && matches!(dtype, DType::F32 | DType::F64));
        let placement = self.placement().join(other.placement())?;
        if self.is_empty() || other.is_empty() {
            let zero = mxnd_tensor::Scalar::new(0.0, dtype.lane());
            return Array::generate(&dims, dtype, placement, |builder| {
                (builder.scalar(zero), dtype)
            });
        }
        let sides = [self.stored()?, other.stored()?];
        // A device does some dozens of multiplications in the time that it takes to move a value.
        let (work, moved) = (self.len().saturating_mul(columns) / 64, self.len().max(other.len()));
        let mut home = self.home().and(other.home());
        home.mapped &= work <= moved;
        placement.run(placement.route(work.max(moved), home).0, |device| {
            let matrix = |side: &Stored| {
                Ok(Matrix {
                    address: side.address(device)?,
                    strides: [side.layout.strides[0], side.layout.strides[1], side.layout.step(2)],
                })
            };
            let product = Product {
                lane: dtype.lane(),
                left: matrix(&sides[0])?,
                right: matrix(&sides[1])?,
                rows,
                depth,
                columns,
                batch,
            };
            let (stored, out) = Stored::columns(device, dtype, &dims)?;
            // SAFETY: the layouts stay within their storage, and `out` is new.
            device.run(0, |backend| unsafe { backend.matmul(&product, out) })?;
            Ok(Array::of(stored, placement))
        })
    }
}
