//! A plain R vector over memory of ours.

use mxnd_array::HostView;
use mxnd_tensor::Result;

use super::Vector;

pub struct Plain {
    pub view: HostView,
    pub len: usize,
}

impl Vector for Plain {
    const NAME: &str = "mxnd_plain";
    const INDEX: usize = 1;

    fn len(&self) -> usize {
        self.len
    }

    fn peek(&self) -> Option<usize> {
        Some(self.view.address)
    }

    fn data(&self, _writable: bool) -> Result<usize> {
        Ok(self.view.address)
    }
}
