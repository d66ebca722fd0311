//! The node of the graph: an array that either has its values or knows how to compute them.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use mxnd_tensor::{DType, Layout};
use smallvec::SmallVec;

use crate::Primitive;

pub type Inputs<S> = SmallVec<[Rc<Node<S>>; 3]>;

/// How to compute a node.
pub struct Definition<S> {
    pub primitive: Primitive,
    pub inputs: Inputs<S>,
}

/// An array. It is *pending* while it has a definition, and otherwise a *leaf*, which has values.
/// `S` is whatever the runtime keeps with it, such as those values.
///
/// A view always keeps its definition. Its input is never a view, and its layout picks from the
/// buffer that the input has, or will have.
pub struct Node<S> {
    pub layout: Layout,
    pub dtype: DType,
    pub state: S,
    definition: RefCell<Option<Definition<S>>>,
    /// Later nodes have higher numbers.
    pub(crate) serial: u64,
    /// Nodes that read this one, directly or through a view, and have never been computed.
    readers: Cell<u32>,
    /// Whether this node counts among the readers of its inputs.
    waiting: Cell<bool>,
    /// The serial number of the last graph walk that reached this node, and its entry in that
    /// graph.
    pub(crate) visit: Cell<(u64, usize)>,
}

/// A number that no node or walk has had before.
pub(crate) fn next_serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    // Only one thread uses nodes at a time, so the increment need not be atomic.
    let serial = NEXT.load(Relaxed);
    NEXT.store(serial + 1, Relaxed);
    serial
}

impl<S> Node<S> {
    /// A node that has values, and no definition.
    pub fn leaf(layout: Layout, dtype: DType, state: S) -> Rc<Node<S>> {
        Node::with(layout, dtype, state, None)
    }

    /// A pending node. `layout` must come from [`Primitive::layout`], unless it is a view or a copy.
    pub fn new(definition: Definition<S>, layout: Layout, dtype: DType, state: S) -> Rc<Node<S>> {
        Node::with(layout, dtype, state, Some(definition))
    }

    fn with(layout: Layout, dtype: DType, state: S, definition: Option<Definition<S>>) -> Rc<Self> {
        let reads = definition.as_ref().filter(|own| own.primitive != Primitive::View);
        for input in reads.iter().flat_map(|own| &own.inputs) {
            input.with_base(|base| base.readers.update(|count| count + 1));
        }
        Rc::new(Node {
            layout,
            dtype,
            state,
            serial: next_serial(),
            readers: 0.into(),
            waiting: reads.is_some().into(),
            definition: definition.into(),
            visit: Cell::default(),
        })
    }

    /// Calls `look` on the node whose buffer has these values: the input of a view, or else this
    /// one.
    pub fn with_base<T>(self: &Rc<Self>, look: impl FnOnce(&Rc<Self>) -> T) -> T {
        let definition = self.definition.borrow();
        match &*definition {
            Some(Definition { primitive: Primitive::View, inputs }) => look(&inputs[0]),
            _ => {
                drop(definition);
                look(self)
            }
        }
    }

    pub fn definition(&self) -> Ref<'_, Option<Definition<S>>> {
        self.definition.borrow()
    }

    /// Whether this has no definition, and so has values of its own.
    pub fn is_leaf(&self) -> bool {
        self.definition.borrow().is_none()
    }

    /// How many nodes that have never been computed read this one.
    pub fn readers(&self) -> u32 {
        self.readers.get()
    }

    /// Whether this has yet to be computed for the first time.
    pub fn is_waiting(&self) -> bool {
        self.waiting.get()
    }

    /// Notes that this node has been computed, so that it stops counting as a reader of its inputs.
    /// Its values need not have been kept.
    pub fn note_computed(&self) {
        if self.waiting.replace(false) {
            for input in self.definition.borrow().iter().flat_map(|own| &own.inputs) {
                input.with_base(|base| base.readers.update(|count| count - 1));
            }
        }
    }

    /// Makes this a leaf, and gives the definition that it had.
    pub fn take_definition(&self) -> Option<Definition<S>> {
        self.note_computed();
        self.definition.take()
    }

    /// Makes a leaf pending again. `definition` must compute the values that the leaf had.
    pub fn define(&self, definition: Definition<S>) {
        assert!(self.definition.replace(Some(definition)).is_none());
    }
}

impl<S> Drop for Node<S> {
    /// Drops the inputs in a loop, since a chain of nodes can be too long for recursion.
    fn drop(&mut self) {
        let Some(Definition { inputs: mut orphans, .. }) = self.take_definition() else { return };
        while let Some(input) = orphans.pop() {
            if Rc::strong_count(&input) == 1 {
                orphans.extend(input.take_definition().into_iter().flat_map(|own| own.inputs));
            }
        }
    }
}
