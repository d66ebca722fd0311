//! Keeping a plan's results, and passing their buffers to later plans while they are still in
//! cache.
//!
//! R does not say when an array is dead, and its collector finds out long after the array has left
//! the cache. But a result that we can compute again need not keep its buffer. So recent results
//! keep their definitions, and one that has not been used lately donates its buffer to a new result
//! and is pending again. A wrong guess only costs the time to compute it again. It also raises the
//! *patience*: the number of allocations for which a result must be unused before it donates.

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
use crate::{Array, Device, settings, short};

/// How many results keep their definitions.
const CAPACITY: usize = 32;
/// A result donates its buffer no sooner than the second allocation after its last use.
const LEAST_PATIENCE: u64 = 2;
/// Each time this many allocations pass, patience falls by a quarter, down to [`LEAST_PATIENCE`].
const DECAY_EVERY: u64 = 64;
/// The most that recomputing a recycled result may cost, in additions for each value. A result that
/// nothing has read yet is more likely to be wanted, so its [`Needs::own_cost`] has a lower limit.
const MAX_COST: usize = 400;
const MAX_COST_UNREAD: usize = 40;
/// The cost that is charged for an input on its first use, since a definition would keep it alive.
const NEW_INPUT_COST: usize = 25;

/// The least cost that is charged for a replay. Undoing a wrong guess stores the result of every
/// replay on the way, so a chain of replays must be short.
const LEAST_REPLAY_COST: usize = 23;

/// What recycling needs to know of a node.
#[derive(Default)]
pub(crate) struct History {
    /// The definition of a stored node, for as long as it may still donate its buffer.
    definition: RefCell<Option<Definition<State>>>,
    /// The cost of computing the node again from permanent arrays.
    cost: Cell<usize>,
    /// Whether the node may donate its buffer before it has been read.
    is_cheap: Cell<bool>,
    /// The [`CLOCK`] when it was last stored or read.
    used: Cell<u64>,
    was_read: Cell<bool>,
    gave_up_buffer: Cell<bool>,
}

thread_local! {
    static RECENT: RefCell<VecDeque<Weak<Node>>> = const { RefCell::new(VecDeque::new()) };
    /// Counts the allocations that are large enough to recycle a buffer for.
    static CLOCK: Cell<u64> = const { Cell::new(0) };
    static PATIENCE: Cell<u64> = const { Cell::new(LEAST_PATIENCE) };
}

impl History {
    pub fn touch(&self) {
        self.used.set(CLOCK.get());
    }
}

/// Drops a stored node's definition, so that the node keeps its buffer for good.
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

/// Returns the storage of a leaf that a plan is about to read, and marks the leaf as used.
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
    let History { definition, is_cheap, used, was_read, .. } = &node.state.history;
    let fits = |value: &Value| value.storage.bytes == bytes && value.is_exclusive(device);
    node.readers() == 0
        && CLOCK.get().saturating_sub(used.get()) >= PATIENCE.get()
        && (was_read.get() || is_cheap.get())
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

/// Makes a pending node a leaf over `storage`. With `needs` it can be recycled, and otherwise it is
/// permanent.
fn store(node: &Rc<Node>, storage: Rc<Storage>, needs: Option<Needs>) {
    let definition = node.take_definition();
    node.state.backlog.set(Backlog::of_buffer(&storage, node.dtype));
    node.state.set_value(storage);
    node.state.history.touch();
    match needs {
        Some(needs) => make_recent(node, definition, needs),
        None => make_permanent(node),
    }
}

/// Makes a new result of a compiled function recyclable, if it is cheap enough to compute again.
/// `definition` is only called in that case. `cost` is the whole function's, for each value of
/// `node`.
pub(crate) fn offer(
    node: &Rc<Node>,
    arguments: &[Array],
    cost: usize,
    definition: impl FnOnce() -> Definition<State>,
) {
    let len = node.layout.len();
    if len * node.dtype.size() < SMALL_BYTES || !settings().recycles || arguments.is_empty() {
        return;
    }
    let needs = |own: &Array| {
        own.0.with_base(|base| {
            base.state.storage().map_or(Needs::TOO_MUCH, |own| Needs::of_input(base, &own))
        })
    };
    let needs = Needs::of_work(cost.max(LEAST_REPLAY_COST), len, arguments.iter().map(needs));
    if needs.cost <= MAX_COST && !short::is_dwarfed(len, needs.longest) {
        node.state.history.touch();
        make_recent(node, Some(definition()), needs);
    }
}

fn make_recent(node: &Rc<Node>, definition: Option<Definition<State>>, needs: Needs) {
    let history = &node.state.history;
    history.definition.replace(definition);
    history.cost.set(needs.cost);
    history.is_cheap.set(needs.own_cost <= MAX_COST_UNREAD);
    let oldest = RECENT.with_borrow_mut(|recent| {
        recent.push_back(Rc::downgrade(node));
        (recent.len() > CAPACITY).then(|| recent.pop_front())??.upgrade()
    });
    oldest.filter(|node| node.is_leaf()).inspect(|node| make_permanent(node));
}

impl Run {
    /// After the run, stores the results that are worth keeping in their nodes.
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
                self.buffers.storages[*entry].clone().filter(|_| is_kept[*entry] && !node.is_leaf())
            {
                store(node, storage, None);
            }
        }
        let mut needs: SmallVec<[Needs; 16]> = SmallVec::with_capacity(items.len());
        for (k, (item, entry)) in items.iter().zip(entries).enumerate() {
            let node = &entry.node;
            if item.primitive == Primitive::Input {
                let storage = self.buffers.storages[k].as_ref().expect("an input's buffer");
                needs.push(node.with_base(|base| Needs::of_input(base, storage)));
                continue;
            }
            let inputs = item.inputs.iter().map(|&input| needs[input]);
            needs.push(Needs::of_work(item.cost(items), item.layout.len(), inputs));
            let Some(storage) = self.buffers.storages[k].take().filter(|_| !node.is_leaf()) else {
                continue;
            };
            let (history, is_named) = (&node.state.history, node.state.named.get());
            let was_wrong_guess = history.gave_up_buffer.get();
            if was_wrong_guess && (is_kept[k] || is_named) {
                let waited =
                    CLOCK.get().saturating_sub(history.used.get()).min(2 * CAPACITY as u64);
                PATIENCE.set(PATIENCE.get().max(waited + 1));
            }
            let recycles = storage.bytes >= SMALL_BYTES
                && settings().recycles
                && needs[k].cost <= MAX_COST
                && !was_wrong_guess
                && !keep::is_costly(item, items)
                && !short::is_dwarfed(item.layout.len(), needs[k].longest);
            // A temporary that R holds, and that still has its buffer, is kept if that costs
            // nothing.
            let is_free = recycles || storage.bytes < SMALL_BYTES;
            if is_kept[k] || (is_named && is_free) {
                store(node, storage, recycles.then_some(needs[k]));
                if !recycles {
                    needs[k] =
                        Needs { cost: READ_COST, own_cost: READ_COST, longest: item.layout.len() };
                }
            }
        }
    }
}

/// What computing an entry again would take, along its costliest chain of inputs.
#[derive(Clone, Copy)]
struct Needs {
    /// Additions for each value: `cost` starts from permanent arrays, and `own_cost` from this
    /// plan's inputs.
    cost: usize,
    own_cost: usize,
    /// The length of the longest array involved.
    longest: usize,
}

impl Needs {
    const TOO_MUCH: Needs = Needs { cost: usize::MAX, own_cost: 0, longest: 0 };

    fn of_input(node: &Node, storage: &Storage) -> Needs {
        let history = &node.state.history;
        let is_new = !history.was_read.replace(true)
            && history.cost.get() == 0
            && storage.bytes >= SMALL_BYTES;
        let cost = match storage.is_shareable() {
            true => READ_COST + history.cost.get() + if is_new { NEW_INPUT_COST } else { 0 },
            // The memory is on loan, or is a file that may be written, so it cannot be read again
            // later.
            false => usize::MAX,
        };
        Needs { cost, own_cost: READ_COST, longest: storage.bytes / node.dtype.size() }
    }

    fn of_work(cost: usize, len: usize, inputs: impl Iterator<Item = Needs>) -> Needs {
        inputs.fold(Needs { cost, own_cost: cost, longest: len }, |most, input| Needs {
            cost: most.cost.max(input.cost.saturating_add(cost)),
            own_cost: most.own_cost.max(input.own_cost + cost),
            longest: most.longest.max(input.longest),
        })
    }
}
