//! Which of the values that a plan computes are worth storing for later.

use mxnd_graph::{Item, Primitive};
use smallvec::SmallVec;

use crate::array::Graph;
use crate::{Device, Placement, vast};

/// Reading an input, and storing a value to read it again later, in additions.
pub(crate) const READ_COST: usize = 2;
const KEEP_COST: usize = 12;
/// Work that takes more additions for each value, and cannot be fused, is never done twice.
const COSTLY: usize = 64;
/// Buffers of fewer bytes take no time to fill and no room to keep.
pub(crate) const SMALL_BYTES: usize = 1 << 15;
/// Values that are only kept in case they are needed may take this much, or three of the largest.
const OPTIONAL_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Keep {
    No,
    /// Only if the plan needs at least half of it in any case.
    IfNeeded,
    Yes,
}

/// What a plan needs to know of an entry besides its [`Item`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Note {
    pub keep: Keep,
    /// Where the work must run, and whether it may not even leave a GPU that is full.
    pub device: Option<Device>,
    pub pinned: bool,
    pub warns: bool,
    /// Whether a part may be computed without the rest. A warning could be missed that way.
    pub divisible: bool,
    /// Whether it is too large to store if that can be avoided.
    pub vast: bool,
}

/// Whether the result of `item` is kept for good, once it has been computed.
pub(crate) fn is_costly(item: &Item, items: &[Item]) -> bool {
    // With several axes on one side, the order of adding depends on how the inputs lie.
    let unrepeatable =
        matches!(item.primitive, Primitive::Reduce(..)) && item.layout.dims.len() > 2;
    !item.primitive.is_elementwise() && (unrepeatable || item.cost(items) > COSTLY)
}

/// Whether `item` is a factorisation that no GPU is given.
fn needs_host(item: &Item, items: &[Item]) -> bool {
    matches!(item.primitive, Primitive::Factor(kind) if !kind.suits_gpu(items[item.inputs[0]].layout.dims[0]))
}

/// A note for each entry of `graph`. `in_parts` says that the caller will ask for all the parts.
pub(crate) fn notes(graph: &Graph, in_parts: bool) -> Vec<Note> {
    let Graph { items, entries, .. } = graph;
    let passes = |k: usize| entries[k].node.state.computed.get() / items[k].layout.len().max(1);
    // Work that was done before, and that newer work reads, is what R is still using.
    let mut is_reused: SmallVec<[bool; 16]> = SmallVec::from_elem(false, items.len());
    for (k, item) in items.iter().enumerate().filter(|(_, item)| item.is_work()) {
        for base in item.inputs.iter().map(|&input| graph.base(input)) {
            is_reused[base] |= passes(k) < passes(base);
        }
    }
    // What computing each entry again would cost, and whether a later entry has counted that.
    let mut costs: SmallVec<[(usize, bool); 16]> = SmallVec::with_capacity(items.len());
    let mut notes = Vec::with_capacity(items.len());
    for (k, (item, entry)) in items.iter().zip(entries).enumerate() {
        let state = &entry.node.state;
        let (mut sum, mut most) = (0, 0);
        for &input in item.inputs.iter().filter(|_| item.is_work()) {
            let (cost, counted) = &mut costs[graph.base(input)];
            sum += if std::mem::replace(counted, true) { 0 } else { *cost };
            most = most.max(*cost);
        }
        let cost = item.cost(items) + sum.max(most);
        let vast = item.is_work() && vast::is_vast(state.backlog.get(), item.layout.len());
        let has_readers = entry.outside_readers > 0;
        let keep = match passes(k) {
            _ if !item.is_work() => Keep::No,
            _ if is_costly(item, items) => Keep::Yes,
            _ if vast && (item.bytes() > OPTIONAL_BYTES || cost <= COSTLY) => Keep::No,
            _ if !item.primitive.is_elementwise() && item.bytes() < SMALL_BYTES => Keep::Yes,
            times if (is_reused[k] || times > 1) && times * cost >= KEEP_COST => Keep::Yes,
            _ if in_parts => Keep::No,
            _ if has_readers && !item.primitive.is_elementwise() => Keep::IfNeeded,
            _ if entry.outside_readers as usize * cost >= KEEP_COST => Keep::IfNeeded,
            _ => Keep::No,
        };
        let is_read = keep != Keep::No || item.primitive == Primitive::Input;
        costs.push((if is_read { READ_COST } else { cost }, false));
        let (device, pinned) = match state.placement {
            _ if !item.is_work() => (None, false),
            _ if needs_host(item, items) => (Some(Device::Cpu), true),
            Placement::Pinned(device) => (Some(device), true),
            Placement::Auto => (state.device.get().filter(|_| !mxnd_cuda::forked()), false),
        };
        let warns = item.is_work() && state.suspect.borrow().is_some();
        let divisible = !warns || vast || in_parts || passes(k) > 0;
        notes.push(Note { keep, device, pinned, warns, divisible, vast });
    }
    limit_bytes(items, &mut notes);
    graph.roots.iter().for_each(|&root| notes[root].keep = Keep::Yes);
    notes
}

/// Gives up the oldest of the optional values if there are too many.
fn limit_bytes(items: &[Item], notes: &mut [Note]) {
    let is_optional =
        |(item, note): &(&Item, &mut Note)| note.keep != Keep::No && !is_costly(item, items);
    let (mut total, mut largest) = (0, 0);
    for (item, note) in items.iter().zip(notes).rev().filter(is_optional) {
        (total, largest) = (total + item.bytes(), largest.max(item.bytes()));
        if total > OPTIONAL_BYTES.max(3 * largest) {
            note.keep = Keep::No;
        }
    }
}
