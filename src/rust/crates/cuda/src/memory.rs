//! Pooled device memory, and pinned host memory.

use std::cell::Cell;
use std::mem::ManuallyDrop;

use cust::memory::{DevicePointer, cuda_free, cuda_free_locked, cuda_malloc, cuda_malloc_locked};
use mxnd_tensor::{Error, Growth, Kind, Result, Usage, show_bytes};

use crate::Gpu;
use crate::driver::Checked;

pub(crate) struct Block {
    gpu: &'static Gpu,
    pointer: DevicePointer<u8>,
}

impl Drop for Block {
    fn drop(&mut self) {
        // Without a context, as in a forked child, the memory is not ours to free.
        if let Ok(_current) = self.gpu.enter() {
            let _ = self.gpu.stream.synchronize();
            // SAFETY: the pointer came from `cuda_malloc`, and no queued work is left to use it.
            let _ = unsafe { cuda_free(self.pointer) };
        }
    }
}

/// Uninitialised device memory that returns to the pool when dropped. It may be dropped while
/// queued work still uses it, because the work of its next user is queued later on the same stream.
pub struct DeviceBuffer {
    block: ManuallyDrop<Block>,
    size: usize,
}

impl DeviceBuffer {
    pub fn address(&self) -> usize {
        self.block.pointer.as_raw() as usize
    }

    pub fn gpu(&self) -> &'static Gpu {
        self.block.gpu
    }
}

impl Drop for DeviceBuffer {
    fn drop(&mut self) {
        // SAFETY: the block is taken once, and `self` is not used again.
        let block = unsafe { ManuallyDrop::take(&mut self.block) };
        let gpu = block.gpu;
        match &mut *gpu.captured.borrow_mut() {
            Some(kept) => {
                kept.push(DeviceBuffer { block: ManuallyDrop::new(block), size: self.size })
            }
            None => gpu.pool.borrow_mut().give(block, self.size),
        }
    }
}

/// How much of each card we may use, and what to do when that runs out.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Returns how many bytes we may use on a card that has `capacity` bytes.
    pub share: fn(capacity: usize) -> usize,
    /// Tries to free `bytes` after an allocation has failed, and returns whether to retry it.
    /// `round` counts the earlier attempts for the same allocation.
    pub relieve: fn(gpu: &Gpu, bytes: usize, round: usize) -> Result<bool>,
}

thread_local! {
    static LIMITS: Cell<Limits> =
        Cell::new(Limits { share: |capacity| capacity, relieve: |_, _, _| Ok(false) });
}

pub fn set_limits(limits: Limits) {
    LIMITS.set(limits);
}

impl Gpu {
    /// The bytes that our buffers may take, idle ones included.
    pub fn share(&self) -> usize {
        (LIMITS.get().share)(self.capacity)
    }

    pub fn allocate(&'static self, bytes: usize) -> Result<DeviceBuffer> {
        let mut round = 0;
        loop {
            match self.take(bytes) {
                Err(error)
                    if error.kind == Kind::Memory
                        && bytes <= self.share()
                        && self.captured.borrow().is_none()
                        && (LIMITS.get().relieve)(self, bytes, round)? =>
                {
                    round += 1
                }
                outcome => return outcome,
            }
        }
    }

    fn take(&'static self, bytes: usize) -> Result<DeviceBuffer> {
        let (share, mut pool) = (self.share(), self.pool.borrow_mut());
        let doing = || format!("allocate {} on GPU {}", show_bytes(bytes), self.id);
        if share < self.capacity && !pool.fit(bytes, share) {
            let (held, share) = (show_bytes(pool.usage().live), show_bytes(share));
            let cause = format!("arrays hold {held} of the {share} that `mxnd.gpu.memory` allows");
            return Err(Error::new(Kind::Memory, format!("Cannot {}: {cause}.", doing())));
        }
        let (block, size) = pool.take(bytes, |size| {
            let _current = self.enter()?;
            // SAFETY: the memory is only ever handled as raw bytes.
            let pointer = unsafe { cuda_malloc(size) };
            pointer.or_cannot(&doing()).map(|pointer| Block { gpu: self, pointer })
        })?;
        Ok(DeviceBuffer { block: ManuallyDrop::new(block), size })
    }

    pub fn usage(&self) -> Usage {
        self.pool.borrow().usage()
    }

    pub fn growth(&self) -> Growth {
        self.pool.borrow().growth()
    }

    /// Gives idle buffers back to the driver.
    pub fn release_idle(&self) {
        self.pool.borrow_mut().trim(0);
    }
}

/// Page-locked host memory, which kernels and the copy engines reach at the same address.
pub(crate) struct Pinned(pub *mut u8);

impl Pinned {
    pub fn new(bytes: usize) -> Result<Pinned> {
        // SAFETY: the memory is only ever handled as raw bytes.
        unsafe { cuda_malloc_locked(bytes) }.or_cannot("allocate pinned memory").map(Pinned)
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the pointer came from `cuda_malloc_locked`.
        let _ = unsafe { cuda_free_locked(self.0) };
    }
}
