//! The matrix product.

use mxnd_tensor::{Fold, Job, Product, Result};

use crate::Gpu;
use crate::cublas::Cublas;
use crate::ptx::Fixed;

/// The sides of a tile in `kernels/matmul.cu`. The larger is for products that fill a card with it.
const SIDES: [usize; 2] = [64, 128];
/// With fewer tiles than this, the depth is shared out too, in parts of at least `LEAST_DEPTH`.
const BLOCKS: usize = 1024;
const LEAST_DEPTH: usize = 512;

impl Gpu {
    /// Whether cuBLAS was found. The first call loads it.
    pub fn has_cublas(&self) -> Result<bool> {
        let _current = self.enter()?;
        Ok(self.cublas.get_or_init(|| Cublas::open(&self.stream)).is_some())
    }

    /// Queues work that writes the products to the column-major array at `out`, by cuBLAS if that
    /// is allowed, found and able to read these layouts.
    ///
    /// # Safety
    /// All three must be this device's memory, and `out` must overlap neither of the others.
    pub unsafe fn matmul(&'static self, product: &Product, out: usize, cublas: bool) -> Result<()> {
        let _current = self.enter()?;
        if cublas
            && self.has_cublas()?
            && let Some(Some(cublas)) = self.cublas.get()
            // SAFETY: the caller's duties, and the device is current.
            && unsafe { cublas.multiply(product, out) }?
        {
            return Ok(());
        }
        let &Product { lane, left, right, rows, depth, columns, batch } = product;
        let side = SIDES[usize::from(rows.min(columns) > SIDES[0] && product.results() >= 1 << 20)];
        let tiles = rows.div_ceil(side) * columns.div_ceil(side) * batch;
        let part_depth =
            depth.div_ceil((BLOCKS / tiles).max(1)).clamp(LEAST_DEPTH, i32::MAX as usize);
        let parts = depth.div_ceil(part_depth);
        let partial = (parts > 1)
            .then(|| self.allocate(product.results() * parts * lane.size()))
            .transpose()?;
        let to = partial.as_ref().map_or(out, |partial| partial.address());
        let [left, right] = [left, right]
            .map(|side| [&[side.address], &side.strides.map(|step| step as usize)[..]].concat());
        let params = [&left[..], &right, &[to, rows, depth, columns, batch, part_depth]].concat();
        // SAFETY: the caller's duties; `to` has room for each part.
        unsafe {
            self.launch_fixed(
                Fixed::Matmul,
                &format!("matmul{}_{side}", lane.size()),
                tiles * parts,
                &params,
            )?;
            match partial {
                Some(_) => self.reduce(
                    &Job::copy(lane, to),
                    &Fold::of_blocks(product.results(), parts),
                    product.adder(),
                    out,
                ),
                None => Ok(()),
            }
        }
    }
}
