//! Limits on pending work, so that a loop which never reads its result does not grow.

use std::rc::Rc;

use mxnd_cuda::Gpu;
use mxnd_graph::{Definition, Primitive};
use mxnd_tensor::{DType, Layout, Result};

use crate::array::{Graph, Node, State};
use crate::storage::Storage;
use crate::{Array, TINY, execute, keep};

/// The size of the graph behind a node is checked when its [`Backlog::depth`] reaches this.
const CHECK_DEPTH: usize = 48;
/// A node adds 1 to the depth, and 1 more for each block of this many bytes in its result.
const DEPTH_BYTES: usize = 2 << 20;
/// Work on tiny arrays is computed at this depth, since its nodes soon outweigh its values.
const TINY_DEPTH: usize = 12;

/// A graph with this many operations is cut.
const MAX_NODES: usize = 128;
/// A graph may always keep this many buffers alive. Beyond that, it is limited to [`MAX_BUFFERS`],
/// and to [`MAX_HOST_BYTES`] on the host or an eighth of our share of a GPU.
const FEW_BUFFERS: usize = 4;
const MAX_BUFFERS: usize = 16;
const MAX_HOST_BYTES: usize = 256 << 20;

/// A summary of the pending work behind a node. It is made from the summaries of the node's inputs,
/// so it needs no walk of the graph.
#[derive(Clone, Copy)]
pub(crate) struct Backlog {
    /// The longest chain of nodes that has been added since the graph's size was last checked.
    pub depth: usize,
    /// The most values in an array that the node keeps alive, whether that is stored or not.
    pub longest: usize,
    /// The bytes in the largest stored buffer that the work reads.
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
    /// Returns this new node, after computing whatever part of its graph may not stay pending.
    pub(crate) fn bounded(self) -> Result<Array> {
        // The node is being traced for compiling, so the function's plan will compute it.
        if self.is_compiled() {
            return Ok(self);
        }
        let backlog = self.0.state.backlog.get();
        let fuses = match &*self.0.definition() {
            Some(own) => matches!(own.primitive, Primitive::Map(_) | Primitive::Cast),
            None => return Ok(self.clone()),
        };
        // Live memory and files may be written later, so work on them is done at once. Elementwise
        // work on a file is the exception, since its result may not fit in memory.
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
            // Costly results are always kept, so a plan would hold all of them at once.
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
