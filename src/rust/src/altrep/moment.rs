//! Detects whether R is still inside the same call of C code. That span of time is a [`Moment`].
//!
//! R frees the blocks from `R_alloc` when such a call returns. So as long as a block that we
//! allocated is still the latest one, no R code has finished a call, and none can have run Python.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};

unsafe extern "C" {
    fn R_alloc(count: usize, size: c_int) -> *mut c_char;
    fn vmaxget() -> *mut c_void;
}

#[derive(Clone, Copy)]
pub struct Moment {
    mark: *mut c_void,
    block: *const u64,
    /// The number written to the block, which tells it from a later block at the same address.
    serial: u64,
}

impl Moment {
    pub fn now() -> Moment {
        thread_local! {
            static SERIAL: Cell<u64> = const { Cell::new(u64::from_le_bytes(*b"\0\0\0\0mxnd")) };
        }
        let serial = SERIAL.replace(SERIAL.get() + 1);
        // SAFETY: the block is new, and aligned for a double.
        unsafe {
            let block = R_alloc(1, 8).cast::<u64>();
            block.write(serial);
            Moment { mark: vmaxget(), block, serial }
        }
    }

    pub fn lasts(self) -> bool {
        // SAFETY: under the same mark, the block is that of an allocation that is still in use.
        unsafe { vmaxget() == self.mark && self.block.read() == self.serial }
    }
}
