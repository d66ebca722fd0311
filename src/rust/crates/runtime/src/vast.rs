//! *Vast* arrays: pending arrays that may be too large to compute whole.
//!
//! The scheduler can compute a view of such an array without the rest. This file does the same for
//! a gather, and for reading the whole array a block at a time.

use std::rc::Rc;

use foldhash::HashMap;
use mxnd_graph::{Primitive, push_view};
use mxnd_tensor::{Layout, Order, Result, interrupt};

use crate::array::Node;
use crate::bounds::Backlog;
use crate::{Array, Index};

/// The most values that [`Array::stream`] computes at a time.
const BLOCK: usize = 1 << 22;

/// A broadcast result is vast from this many values on.
const VAST: usize = 1 << 27;

/// Whether pending work on `len` values reads a file, or broadcasts a few values to very many.
pub(crate) fn is_vast(backlog: Backlog, len: usize) -> bool {
    backlog.reads_file || (len >= VAST && backlog.stored < len)
}

impl Array {
    pub(crate) fn is_vast(&self) -> bool {
        self.is_pending() && !self.is_traced() && is_vast(Backlog::of(&self.0), self.base().len())
    }

    /// Whether this reads a mapped file.
    pub fn is_on_file(&self) -> bool {
        Backlog::of(&self.0).reads_file
    }

    /// Whether reshaping this to a vector needs no copy, and makes its parts no costlier to
    /// compute.
    pub fn flattens(&self) -> bool {
        match self.is_vast() {
            true => self.dims().len() <= 1,
            false => self.layout().reshaped(&[self.len()]).is_some(),
        }
    }

    /// Does [`Array::take`] by pushing it into the inputs of elementwise work, so that `(a + b)[i]`
    /// becomes `a[i] + b[i]`. `done` caches the answers for the nodes that have been visited.
    pub(crate) fn take_from_inputs(
        &self,
        indices: &[Index],
        done: &mut HashMap<(usize, Layout), Array>,
    ) -> Result<Array> {
        let base = self.base();
        let key = (Rc::as_ptr(&base.0).addr(), self.layout().clone());
        if let Some(known) = done.get(&key) {
            return Ok(known.clone());
        }
        let pushed = base.0.definition().as_ref().and_then(|own| {
            let push = |input: &Rc<Node>| {
                Some(Array(input.clone()).view(push_view(
                    self.layout(),
                    base.layout(),
                    &input.layout,
                )?))
            };
            let inputs: Option<Vec<_>> = own.inputs.iter().map(push).collect();
            matches!(own.primitive, Primitive::Map(_) | Primitive::Cast)
                .then_some((own.primitive.clone(), inputs?))
        });
        let part = match pushed {
            None => self.gather(indices)?,
            Some((primitive, inputs)) => {
                let parts = inputs.iter().map(|input| input.take_from_inputs(indices, done));
                let parts = parts.collect::<Result<Vec<_>>>()?;
                let part = Array::node(primitive, self.dtype(), &parts.iter().collect::<Vec<_>>())?;
                part.0.state.suspect.replace(base.0.state.suspect.borrow().clone());
                part
            }
        };
        done.insert(key, part.clone());
        Ok(part)
    }

    /// Passes the bytes of the values to `sink` in `order`, a block at a time. Pending values are
    /// not kept.
    pub fn stream(&self, order: Order, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        interrupt::check()?;
        if order == Order::Row {
            return self.permuted(&order.axes(self.dims().len()))?.stream(Order::Column, sink);
        }
        if self.len() <= BLOCK {
            return self.read(self.dtype(), sink);
        }
        let axis = self.dims().iter().rposition(|&extent| extent > 1).expect("many values");
        let extent = self.dims()[axis];
        let step = (BLOCK / (self.len() / extent)).max(1);
        (0..extent).step_by(step).try_for_each(|start| {
            self.sliced(axis, start, step.min(extent - start), 1)?.stream(order, sink)
        })
    }
}
