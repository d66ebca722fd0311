//! The pending work behind some nodes, as a list in which equal nodes are merged.

use std::hash::{BuildHasher, Hash, Hasher};
use std::rc::Rc;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use mxnd_tensor::{DType, Layout, Scalar};
use smallvec::SmallVec;

use crate::node::next_serial;
use crate::{Node, Primitive};

/// What a graph needs to know of the runtime's part of a node.
pub trait Payload {
    /// Whether two nodes that have the same definition may be computed as one.
    fn merges_with(&self, other: &Self) -> bool;
}

/// The structure of one entry, which is part of the key to the cache of plans. It leaves out the
/// values of constants and the offsets of inputs, so that the rounds of a loop have equal items.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Item {
    pub primitive: Primitive,
    pub dtype: DType,
    /// For an input, positions count from its first element, and so may wrap below 0.
    pub layout: Layout,
    pub inputs: SmallVec<[usize; 3]>,
}

/// The part of an entry that is not in its [`Item`], and so may differ between runs of a plan.
pub struct Entry<S> {
    pub node: Rc<Node<S>>,
    pub constant: Option<Scalar>,
    /// Readers of the node, and of those merged with it, that are not in the graph.
    pub outside_readers: u32,
}

/// The nodes that some roots depend on, with each after its inputs. An *entry* is an index into
/// both `items` and `entries`. A leaf, or a view of one, is listed as a [`Primitive::Input`].
pub struct Graph<S> {
    pub items: Vec<Item>,
    pub entries: Vec<Entry<S>>,
    /// The entry of each node that the graph was made for.
    pub roots: SmallVec<[usize; 1]>,
    /// Pending nodes that were merged with an earlier entry.
    pub merged: Vec<(Rc<Node<S>>, usize)>,
}

/// Below this many entries, comparing with each is quicker than hashing.
const FEW: usize = 8;

struct Walk<S> {
    graph: Graph<S>,
    serial: u64,
    /// Entries by their hash. It is only filled once there are more than [`FEW`].
    known: HashMap<u64, usize>,
}

impl<S: Payload> Graph<S> {
    pub fn of<'a>(roots: impl IntoIterator<Item = &'a Rc<Node<S>>>) -> Graph<S>
    where
        S: 'a,
    {
        let (items, entries) = (Vec::with_capacity(FEW), Vec::with_capacity(FEW));
        let graph = Graph { items, entries, roots: SmallVec::new(), merged: Vec::new() };
        let mut walk = Walk { graph, serial: next_serial(), known: HashMap::default() };
        for root in roots {
            walk.reach(root);
            walk.graph.roots.push(root.visit.get().1);
        }
        walk.graph
    }
}

impl<S> Graph<S> {
    /// The entry whose buffer has the values of `entry`: the input of a view, or else itself.
    pub fn base(&self, entry: usize) -> usize {
        Item::base(&self.items, entry)
    }
}

impl Item {
    /// [`Graph::base`], for a list of items without its graph.
    pub fn base(items: &[Item], entry: usize) -> usize {
        if items[entry].primitive == Primitive::View { items[entry].inputs[0] } else { entry }
    }

    pub fn bytes(&self) -> usize {
        self.layout.len() * self.dtype.size()
    }

    /// Whether this is work, as opposed to an input, a constant or a view.
    pub fn is_work(&self) -> bool {
        !matches!(self.primitive, Primitive::Input | Primitive::Constant(_) | Primitive::View)
    }

    /// [`Primitive::cost`] for this item among `items`.
    pub fn cost(&self, items: &[Item]) -> usize {
        self.primitive.cost(self.layout.len(), self.inputs.first().map(|&k| &items[k].layout))
    }
}

impl<S: Payload> Walk<S> {
    /// Adds `root` and all that it needs, depth first. A chain can be too long for recursion.
    fn reach(&mut self, root: &Rc<Node<S>>) {
        let mut path: SmallVec<[(Rc<Node<S>>, usize); 8]> = SmallVec::new();
        if root.visit.get().0 != self.serial {
            path.push((root.clone(), 0));
        }
        while let Some((node, done)) = path.last_mut() {
            let is_input = node.with_base(|base| base.is_leaf());
            let next = node.definition().as_ref().filter(|_| !is_input).and_then(|own| {
                let skip =
                    own.inputs[*done..].iter().position(|x| x.visit.get().0 != self.serial)?;
                *done += skip + 1;
                Some(own.inputs[*done - 1].clone())
            });
            match next {
                Some(input) => path.push((input, 0)),
                None => self.add(path.pop().expect("a node").0, is_input),
            }
        }
    }

    fn add(&mut self, node: Rc<Node<S>>, is_input: bool) {
        let (dtype, mut layout, mut constant) = (node.dtype, node.layout.clone(), None);
        let (primitive, inputs) = match node.definition().as_ref().filter(|_| !is_input) {
            None => {
                layout.offset = 0;
                (Primitive::Input, SmallVec::new())
            }
            Some(own) => match own.primitive {
                Primitive::Constant(value) => {
                    constant = Some(value);
                    (Primitive::Constant(Scalar { bits: 0, ..value }), SmallVec::new())
                }
                _ => (own.primitive.clone(), own.inputs.iter().map(|x| x.visit.get().1).collect()),
            },
        };
        let item = Item { primitive, dtype, layout, inputs };
        for &input in item.inputs.iter().filter(|_| node.is_waiting()) {
            let base = self.graph.base(input);
            let readers = &mut self.graph.entries[base].outside_readers;
            *readers = readers.saturating_sub(1);
        }
        let (outside_readers, own) = (node.readers(), self.graph.items.len());
        self.graph.items.push(item);
        self.graph.entries.push(Entry { node, constant, outside_readers });
        let entry = self.find_equal(own).unwrap_or(own);
        self.graph.entries[own].node.visit.set((self.serial, entry));
        if entry != own {
            self.graph.items.pop();
            let node = self.graph.entries.pop().expect("an entry").node;
            self.graph.entries[entry].outside_readers += outside_readers;
            if !is_input && self.graph.items[entry].is_work() {
                self.graph.merged.push((node, entry));
            }
        }
    }

    /// Returns an earlier entry that is equal to `own`, the newest. Constants are compared by value
    /// but never merged, or a loop whose numbers happen to coincide would keep needing new plans.
    fn find_equal(&mut self, own: usize) -> Option<usize> {
        if own < FEW {
            return (0..own).find(|&other| self.are_equal(own, other));
        }
        let mut found = None;
        for entry in if self.known.is_empty() { 0 } else { own }..=own {
            let hash = self.hash(entry);
            let other = *self.known.entry(hash).or_insert(entry);
            found = (other != entry && self.are_equal(entry, other)).then_some(other);
        }
        found
    }

    /// The key by which operands are compared: the value of a constant, or else the entry.
    fn identity(&self, input: usize) -> Result<Scalar, usize> {
        self.graph.entries[input].constant.ok_or(input)
    }

    /// If `entry` is an input, the leaf that holds its buffer and its offset in that buffer.
    fn source(&self, entry: usize) -> Option<(*const Node<S>, usize)> {
        let node = &self.graph.entries[entry].node;
        (self.graph.items[entry].primitive == Primitive::Input)
            .then(|| (node.with_base(Rc::as_ptr), node.layout.offset))
    }

    fn hash(&self, entry: usize) -> u64 {
        let (item, mut hasher) = (&self.graph.items[entry], FixedState::default().build_hasher());
        (&item.primitive, item.dtype, self.source(entry)).hash(&mut hasher);
        if !item.is_work() {
            item.layout.hash(&mut hasher);
        }
        item.inputs.iter().for_each(|&input| self.identity(input).hash(&mut hasher));
        hasher.finish()
    }

    fn are_equal(&self, a: usize, b: usize) -> bool {
        let Graph { items, entries, .. } = &self.graph;
        let inputs = |entry: usize| items[entry].inputs.iter().map(|&input| self.identity(input));
        items[a].primitive == items[b].primitive
            && entries[a].constant.is_none()
            && inputs(a).eq(inputs(b))
            && self.source(a) == self.source(b)
            && (items[a].dtype, &items[a].layout) == (items[b].dtype, &items[b].layout)
            && entries[a].node.state.merges_with(&entries[b].node.state)
    }
}
