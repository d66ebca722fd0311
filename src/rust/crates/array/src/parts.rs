//! Parts of a pending array, computed without the rest of it.

use mxnd_tensor::{Layout, Order, Result, Space, interrupt};

use crate::Array;
use crate::array::Recipe;
use crate::graph::{Graph, Work};

/// The most values that [`Array::stream`] computes at a time.
const BLOCK: usize = 1 << 22;

/// From this many values on, a part of a broadcast result is computed without the rest.
const VAST: usize = 1 << 27;

type Select<'a> = &'a dyn Fn(&Array) -> Result<Option<Array>>;

impl Array {
    /// [`Array::pushed`] for pending work that may be too large to compute whole.
    pub(crate) fn selected_if_vast(&self, select: Select) -> Result<Option<Array>> {
        if self.is_vast() { self.pushed(select) } else { Ok(None) }
    }

    /// Whether this is pending work on a file, or on a few values that are broadcast to very many.
    pub(crate) fn is_vast(&self) -> bool {
        if self.if_stored().is_some() {
            return false;
        }
        let graph = Graph::of(self);
        let held: usize = graph.inputs.iter().map(|input| input.storage.bytes).sum();
        graph.home().mapped || (self.len() >= VAST && held < self.len())
    }

    /// Whether this reads a mapped file.
    pub fn is_on_file(&self) -> bool {
        self.home().mapped
    }

    /// Whether seeing this as one vector takes no copy, beyond computing it. Vast pending work
    /// is not computed to find out.
    pub fn flattens(&self) -> Result<bool> {
        match self.is_vast() {
            true => Ok(self.dims().len() <= 1),
            false => Ok(self.layout()?.reshaped(&[self.len()]).is_some()),
        }
    }

    /// The same pending work on a selection of each input, where `select` would give that selection
    /// of the result. None if it gives none for any input.
    pub(crate) fn pushed(&self, select: Select) -> Result<Option<Array>> {
        let mut made: Vec<Array> = Vec::new();
        for entry in &Graph::of(self).entries {
            made.push(match &entry.work {
                Work::Make(Recipe::Constant(_), _) => entry.array.clone(),
                Work::Read(_) | Work::Make(Recipe::Position, _) => {
                    let Some(part) = select(&entry.array.stretched(self.dims())?)? else {
                        return Ok(None);
                    };
                    part
                }
                Work::Make(recipe, args) => {
                    let args: Vec<_> = args.iter().map(|&arg| &made[arg]).collect();
                    let part = Array::pending(*recipe, entry.array.dtype(), &args)?;
                    part.0.suspect.replace(entry.suspect.clone());
                    part
                }
            });
        }
        Ok(made.pop())
    }

    fn part(&self, select: impl Fn(&Array) -> Result<Array>) -> Result<Array> {
        if self.if_stored().is_some() || self.len() <= 1 {
            return select(self);
        }
        Ok(self.pushed(&|input| select(input).map(Some))?.expect("a part of each input"))
    }

    /// Whether the values lie densely in `order`, or would once computed.
    pub fn is_laid_out(&self, order: Order) -> bool {
        let natural = || {
            Layout::dense(self.dims(), &Space::best_order(self.dims(), &Graph::of(self).layouts()))
        };
        let layout = self.if_stored().map_or_else(natural, |stored| stored.layout);
        layout.is_dense(&order.axes(self.dims().len()))
    }

    /// Shows `sink` the bytes of the values in `order`, a block at a time. Pending ones are not kept.
    pub fn stream(&self, order: Order, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        interrupt::check()?;
        if order == Order::Row {
            let axes = order.axes(self.dims().len());
            return self.part(|x| x.permuted(&axes))?.stream(Order::Column, sink);
        }
        if self.len() <= BLOCK {
            return self.read(self.dtype(), sink);
        }
        let axis = self.dims().iter().rposition(|&extent| extent > 1).expect("many values");
        let extent = self.dims()[axis];
        let step = (BLOCK / (self.len() / extent)).max(1);
        (0..extent).step_by(step).try_for_each(|start| {
            self.part(|x| x.sliced(axis, start, step.min(extent - start), 1))?.stream(order, sink)
        })
    }
}
