//! The matrix product.

use mxnd_tensor::{Contraction, Product, Result};

use crate::Gpu;
use crate::cublas::Cublas;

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
        // SAFETY: the caller's duties.
        unsafe { self.contract(&Contraction::of_product(product), out) }
    }
}
