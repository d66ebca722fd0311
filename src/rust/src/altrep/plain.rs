//! A plain R vector whose memory mxnd holds.
//!
//! It shares that memory with the array that it came from until C code asks for a writable pointer.
//! From then on it has memory of its own, and is a vector like any other.

use std::cell::{Cell, OnceCell};

use mxnd_runtime::{Array, HostView};
use mxnd_tensor::Result;

use super::{Access, Vector};
use crate::export::RType;

pub struct Plain {
    view: HostView,
    len: usize,
    rtype: RType,
    /// The copy that replaces `view`, if that was not this vector's alone.
    copy: OnceCell<HostView>,
    writable: Cell<bool>,
}

impl Plain {
    pub fn new(view: HostView, len: usize, rtype: RType) -> Plain {
        Plain { view, len, rtype, copy: OnceCell::new(), writable: false.into() }
    }

    /// The values under these dims, unless they may have been written to.
    pub fn array(&self, dims: &[usize]) -> Result<Option<Array>> {
        let usable = !self.writable.get() && dims.iter().product::<usize>() == self.len;
        // SAFETY: the view holds the values, and is copied for writing while an array reads it.
        usable.then(|| unsafe { self.view.array(dims, self.rtype.dtype()) }).transpose()
    }

    fn address(&self) -> usize {
        self.copy.get().unwrap_or(&self.view).address
    }
}

impl Vector for Plain {
    const NAME: &str = "mxnd_plain";
    const INDEX: usize = 1;

    fn len(&self) -> usize {
        self.len
    }

    fn peek(&self, access: Access) -> Option<usize> {
        (access != Access::Write || self.writable.get()).then(|| self.address())
    }

    fn data(&self, _: Access) -> Result<usize> {
        if !self.view.is_private()
            && let Some(values) = self.array(&[self.len])?
        {
            let copy = values.host_copy(self.rtype.dtype())?;
            self.copy.get_or_init(|| copy);
        }
        self.writable.set(true);
        Ok(self.address())
    }
}
