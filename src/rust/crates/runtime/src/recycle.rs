//! What becomes of a plan's results, and how their buffers reach the next plan while still warm.
//!
//! R does not say when an array is dead, and its collector finds out long after the array has left
//! the cache. But a result that we can compute again need not keep its buffer. So recent results keep
//! their definitions, and one that has not been used lately gives its buffer to a new result and is
//! pending again. A wrong guess only costs the time to compute it, and makes us wait longer.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use mxnd_graph::{Definition, Primitive};
use mxnd_tensor::Result;
use smallvec::SmallVec;

use crate::array::{Node, State, Value};
use crate::bounds::Backlog;
use crate::execute::Run;
use crate::keep::{self, READ_COST, SMALL_BYTES};
use crate::storage::Storage;
use crate::{Device, settings, short};

/// How many results keep their definitions.
const CAPACITY: usize = 32;
/// A result gives up its buffer no sooner than to the second allocation after its last use.
const LEAST_PATIENCE: u64 = 2;
/// After this many allocations, a quarter of the patience that wrong guesses added is taken back.
const DECAY_EVERY: u64 = 64;
/// The most additions for each value that a wrong guess may cost. A result that nothing has read is
/// more likely to be wanted, so its limit is lower.
const MAX_COST: usize = 400;
const MAX_COST_UNREAD: usize = 40;
/// The cost that is charged for an input on its first use, since a definition would keep it alive.
const NEW_INPUT_COST: usize = 25;

/// A node's part in recycling.
#[derive(Default)]
pub(crate) struct History {
    /// That of a stored node, while it may still give up its buffer.
    definition: RefCell<Option<Definition<State>>>,
    /// The cost of computing it from arrays that keep their buffers.
    cost: Cell<usize>,
    /// The [`CLOCK`] when it was last stored or read.
    used: Cell<u64>,
    was_read: Cell<bool>,
    gave_up_buffer: Cell<bool>,
}

thread_local! {
    static RECENT: RefCell<VecDeque<Weak<Node>>> = const { RefCell::new(VecDeque::new()) };
    /// Counts the allocations that are worth recycling for.
    static CLOCK: Cell<u64> = const { Cell::new(0) };
    static PATIENCE: Cell<u64> = const { Cell::new(LEAST_PATIENCE) };
}

impl History {
    pub fn touch(&self) {
        self.used.set(CLOCK.get());
    }
}

/// Has a stored node keep its buffer for good.
pub(crate) fn make_permanent(node: &Node) {
    node.state.history.cost.set(0);
    node.state.suspect.take();
    node.state.history.definition.take();
}

/// Makes all recent results permanent, so that they keep nothing else alive. Call this when R
/// collects: the results that survive are in use, and their inputs may not be.
pub fn forget_definitions() {
    while let Some(node) = RECENT.with_borrow_mut(VecDeque::pop_front) {
        node.upgrade().filter(|node| node.is_leaf()).inspect(|node| make_permanent(node));
    }
}

/// Starts afresh, with no recent results and no memory of wrong guesses.
pub(crate) fn reset() {
    forget_definitions();
    PATIENCE.set(LEAST_PATIENCE);
}

/// The buffer of a leaf that a plan is about to read.
pub(crate) fn read(node: &Rc<Node>) -> Option<Rc<Storage>> {
    node.state.history.touch();
    node.state.storage()
}

/// Unfilled storage, taken from an earlier result if one seems to be dead.
pub(crate) fn allocate(device: Device, bytes: usize) -> Result<Rc<Storage>> {
    if bytes >= SMALL_BYTES {
        CLOCK.set(CLOCK.get() + 1);
        if CLOCK.get().is_multiple_of(DECAY_EVERY) {
            PATIENCE.set((PATIENCE.get() * 3 / 4).max(LEAST_PATIENCE));
        }
        let donor = RECENT.with_borrow_mut(|recent| {
            let seems_dead = |node: &Weak<Node>| {
                node.upgrade().is_some_and(|node| seems_dead(&node, device, bytes))
            };
            recent.remove(recent.iter().position(seems_dead)?)?.upgrade()
        });
        if let Some(node) = donor {
            let definition = node.state.history.definition.take().expect("a definition");
            node.state.history.gave_up_buffer.set(true);
            let storage = give_up_buffer(&node, definition);
            storage.unreported.take();
            return Ok(storage);
        }
    }
    Storage::allocate(device, bytes).map(|(storage, _)| storage)
}

fn seems_dead(node: &Node, device: Device, bytes: usize) -> bool {
    let History { definition, cost, used, was_read, .. } = &node.state.history;
    let fits = |value: &Value| value.storage.bytes == bytes && value.is_exclusive(device);
    node.readers() == 0
        && CLOCK.get().saturating_sub(used.get()) >= PATIENCE.get()
        && (was_read.get() || cost.get() <= MAX_COST_UNREAD)
        && definition.borrow().is_some()
        && node.state.value.borrow().as_ref().is_some_and(fits)
}

/// Takes the buffer of a leaf, which is pending from now on. This is the one way in which a stored
/// array loses its buffer; `definition` must give the values that it had.
pub(crate) fn give_up_buffer(node: &Node, definition: Definition<State>) -> Rc<Storage> {
    node.state
        .backlog
        .set(Backlog { depth: 0, ..Backlog::of_work(&definition, &node.layout, node.dtype) });
    node.define(definition);
    node.state.value.take().expect("a leaf").storage
}

fn store(node: &Rc<Node>, storage: Rc<Storage>, cost: Option<usize>) {
    let (history, definition) = (&node.state.history, node.take_definition());
    node.state.backlog.set(Backlog::of_buffer(&storage, node.dtype));
    node.state.set_value(storage);
    history.touch();
    let Some(cost) = cost else { return make_permanent(node) };
    history.definition.replace(definition);
    history.cost.set(cost);
    let oldest = RECENT.with_borrow_mut(|recent| {
        recent.push_back(Rc::downgrade(node));
        (recent.len() > CAPACITY).then(|| recent.pop_front())??.upgrade()
    });
    oldest.filter(|node| node.is_leaf()).inspect(|node| make_permanent(node));
}

impl Run {
    /// Gives the nodes the buffers that are worth keeping.
    pub fn keep_results(mut self) {
        let (items, entries) = (&self.plan.structure.items, &self.graph.entries);
        let mut is_kept: SmallVec<[bool; 16]> = SmallVec::from_elem(false, items.len());
        for output in self.plan.stages.iter().flat_map(|stage| &stage.outputs) {
            is_kept[output.entry] = output.is_kept;
        }
        for (node, entry) in &self.graph.merged {
            node.note_computed();
            node.state.device.set(entries[*entry].node.state.device.get());
            if let Some(storage) =
                self.buffers[*entry].clone().filter(|_| is_kept[*entry] && !node.is_leaf())
            {
                store(node, storage, None);
            }
        }
        // For each entry: the cost of computing it again, and the longest array that that needs.
        let mut needs: SmallVec<[(usize, usize); 16]> = SmallVec::with_capacity(items.len());
        for (k, (item, entry)) in items.iter().zip(entries).enumerate() {
            let node = &entry.node;
            if item.primitive == Primitive::Input {
                needs.push(node.with_base(|base| needs_of_input(base, self.buffers[k].as_ref())));
                continue;
            }
            let (cost, longest) =
                item.inputs.iter().fold((0, item.layout.len()), |(cost, longest), &input| {
                    (needs[input].0.max(cost), needs[input].1.max(longest))
                });
            needs.push((cost.saturating_add(item.cost(items)), longest));
            let history = &node.state.history;
            let is_regretted = history.gave_up_buffer.get();
            if is_regretted && (is_kept[k] || node.state.named.get() && self.buffers[k].is_some()) {
                let waited =
                    CLOCK.get().saturating_sub(history.used.get()).min(2 * CAPACITY as u64);
                PATIENCE.set(PATIENCE.get().max(waited + 1));
            }
            let Some(storage) = self.buffers[k].take().filter(|_| !node.is_leaf()) else {
                continue;
            };
            let recycles = settings().recycles
                && storage.bytes >= SMALL_BYTES
                && needs[k].0 <= MAX_COST
                && !is_regretted
                && !keep::is_costly(item, items)
                && !short::is_dwarfed(item.layout.len(), longest);
            // A value that only happens to be left in its slot stays there if that costs nothing.
            let is_free = recycles || storage.bytes < SMALL_BYTES;
            if is_kept[k] || (node.state.named.get() && is_free) {
                store(node, storage, recycles.then_some(needs[k].0));
                if !recycles {
                    needs[k] = (READ_COST, item.layout.len());
                }
            }
        }
    }
}

fn needs_of_input(node: &Node, storage: Option<&Rc<Storage>>) -> (usize, usize) {
    let (history, storage) = (&node.state.history, storage.expect("an input's buffer"));
    let is_new =
        !history.was_read.replace(true) && history.cost.get() == 0 && storage.bytes >= SMALL_BYTES;
    let cost = match storage.is_shareable() {
        true => READ_COST + history.cost.get() + if is_new { NEW_INPUT_COST } else { 0 },
        // The memory is only good for now, or is a file that may be written.
        false => usize::MAX,
    };
    (cost, storage.bytes / node.dtype.size())
}
