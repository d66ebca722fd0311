//! Limits on pending work, so that a loop which never reads its result does not grow.

use std::rc::Rc;

use mxnd_cuda::Gpu;
use mxnd_graph::{Definition, Primitive};
use mxnd_tensor::{DType, Layout, Result};

use crate::array::{Graph, Node, State};
use crate::storage::Storage;
use crate::{Array, TINY, execute, keep};

/// The graph behind a node is looked at when its [`Backlog::depth`] reaches this.
const CHECK_DEPTH: usize = 48;
/// A node counts once more towards that depth for each of these bytes in its result.
const DEPTH_BYTES: usize = 2 << 20;
/// Work on tiny arrays is computed at this depth, since its nodes soon outweigh its values.
const TINY_DEPTH: usize = 12;

/// A graph with this much work is cut.
const MAX_NODES: usize = 128;
/// A graph may hold any few buffers, but more only up to a number, and up to this many bytes on the
/// host or an eighth of our share of a card.
const FEW_BUFFERS: usize = 4;
const MAX_BUFFERS: usize = 16;
const MAX_HOST_BYTES: usize = 256 << 20;

/// A summary of the work behind a node, which is made from those of its inputs without a walk.
#[derive(Clone, Copy)]
pub(crate) struct Backlog {
    /// The longest chain of nodes since the graph was last looked at.
    pub depth: usize,
    /// The most values in an array that the node keeps alive, whether that is stored or not.
    pub longest: usize,
    /// The most bytes in a buffer that it reads.
    pub stored: usize,
    /// Whether every array behind it is [`TINY`].
    pub is_tiny: bool,
    pub reads_file: bool,
    /// Whether it reads memory that another library may write.
    pub reads_live: bool,
}

impl Backlog {
    pub fn of_buffer(storage: &Storage, dtype: DType) -> Backlog {
        let longest = storage.bytes / dtype.size();
        Backlog {
            depth: 0,
            longest,
            stored: storage.bytes,
            is_tiny: longest < TINY.get(),
            reads_file: storage.file().is_some(),
            reads_live: storage.terms.live,
        }
    }

    pub fn of_work(definition: &Definition<State>, layout: &Layout, dtype: DType) -> Backlog {
        let longest = layout.len();
        let is_tiny = longest < TINY.get();
        let mut all =
            Backlog { depth: 0, longest, stored: 0, is_tiny, reads_file: false, reads_live: false };
        for input in &definition.inputs {
            let other = Backlog::of(input);
            all.depth = all.depth.max(other.depth);
            all.longest = all.longest.max(other.longest);
            all.stored = all.stored.max(other.stored);
            all.is_tiny &= other.is_tiny;
            all.reads_file |= other.reads_file;
            all.reads_live |= other.reads_live;
        }
        all.depth += 1 + longest.saturating_mul(dtype.size()) / DEPTH_BYTES;
        all
    }

    pub fn of(node: &Rc<Node>) -> Backlog {
        node.with_base(|base| base.state.backlog.get())
    }
}

impl Array {
    /// Gives back this new node, after computing whatever part of its graph cannot wait.
    pub(crate) fn bounded(self) -> Result<Array> {
        // Its values will come from the plan of the whole function.
        if self.is_compiled() {
            return Ok(self);
        }
        let backlog = self.0.state.backlog.get();
        let fuses = match &*self.0.definition() {
            Some(own) => matches!(own.primitive, Primitive::Map(_) | Primitive::Cast),
            None => return Ok(self.clone()),
        };
        // A file may be written later. Only elementwise work waits, since its result may not fit.
        if backlog.reads_live || (backlog.reads_file && !fuses) {
            self.stored()?;
        } else if backlog.is_tiny && backlog.depth >= TINY_DEPTH {
            execute::compute_early(std::slice::from_ref(&self))?;
        } else if backlog.depth >= CHECK_DEPTH {
            self.trim_graph()?;
        }
        Ok(self)
    }

    /// Computes the older part of the graph for as long as the rest is too large.
    fn trim_graph(&self) -> Result<()> {
        while self.is_pending() {
            let graph = Graph::of([&self.0]);
            if !is_too_large(&graph) {
                for entry in &graph.entries {
                    entry.node.state.backlog.update(|backlog| Backlog { depth: 0, ..backlog });
                }
                break;
            }
            let array = |entry: usize| Array(graph.entries[entry].node.clone());
            let is_usable = |cut: &Vec<Array>| {
                !cut.is_empty()
                    && cut.iter().all(|part| !part.is_vast() || part.len() <= self.len())
            };
            let cut = graph.cheapest_cut().map(|cut| cut.into_iter().map(array).collect());
            drop(graph);
            execute::compute_early(&cut.filter(is_usable).unwrap_or_else(|| vec![self.clone()]))?;
        }
        Ok(())
    }
}

fn is_too_large(graph: &Graph) -> bool {
    let (mut buffers, mut gpu) = (Vec::new(), None);
    for (item, entry) in graph.items.iter().zip(&graph.entries) {
        match entry.node.with_base(|base| base.state.storage()) {
            Some(storage) if storage.file().is_none() => {
                gpu = gpu.or(storage.holder());
                buffers.push((storage.bytes, Rc::as_ptr(&storage).addr()));
            }
            // A plan would hold all such results at once.
            None if keep::is_costly(item, &graph.items) => {
                buffers.push((item.bytes(), Rc::as_ptr(&entry.node).addr()));
            }
            _ => {}
        }
    }
    buffers.retain(|&(bytes, _)| bytes >= keep::SMALL_BYTES);
    buffers.sort_unstable();
    buffers.dedup();
    let most =
        || gpu.and_then(|id| Gpu::open(id).ok()).map_or(MAX_HOST_BYTES, |gpu| gpu.share() / 8);
    graph.items.iter().filter(|item| item.is_work()).count() >= MAX_NODES
        || buffers.len() > MAX_BUFFERS
        || (buffers.len() > FEW_BUFFERS && buffers.iter().map(|own| own.0).sum::<usize>() > most())
}
