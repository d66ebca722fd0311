//! Which of the values that a plan computes are worth storing for later.

use mxnd_graph::{Item, Primitive};
use smallvec::SmallVec;

use crate::array::Graph;
use crate::{Device, Placement, vast};

/// The cost in additions of reading a value, and of storing one to read it again later.
pub(crate) const READ_COST: usize = 2;
const KEEP_COST: usize = 12;
/// Work that cannot be fused, and costs more additions than this for each value, is never done
/// twice.
const COSTLY: usize = 64;
/// A buffer of fewer bytes than this costs next to nothing to fill or to keep.
pub(crate) const SMALL_BYTES: usize = 1 << 15;
/// Values that are kept only in case they are needed may take this many bytes in all, or three
/// times the largest of them if that is more.
const OPTIONAL_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Keep {
    No,
    /// Keep the value only if the plan needs at least half of its elements in any case.
    IfNeeded,
    Yes,
}

/// What a plan needs to know of an entry besides its [`Item`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Note {
    pub keep: Keep,
    /// The device that the work must run on. With `pinned`, it may not even leave a GPU that is
    /// full.
    pub device: Option<Device>,
    pub pinned: bool,
    pub warns: bool,
    /// Whether some elements may be computed without the rest, which could miss a warning.
    pub divisible: bool,
    /// Whether the value is so large that it should be stored only if it must be.
    pub vast: bool,
}

/// Whether the result of `item` must never be computed twice, and so is kept for good.
pub(crate) fn is_costly(item: &Item, items: &[Item]) -> bool {
    // If several axes are reduced or several are kept, the order of the additions depends on the
    // inputs' layouts, so a second run could round differently.
    let unrepeatable =
        matches!(item.primitive, Primitive::Reduce(..)) && item.layout.dims.len() > 2;
    !item.primitive.is_elementwise() && (unrepeatable || item.cost(items) > COSTLY)
}

/// Whether `item` is a factorisation that has to run on the CPU.
fn needs_host(item: &Item, items: &[Item]) -> bool {
    matches!(item.primitive, Primitive::Factor(kind) if !kind.suits_gpu(items[item.inputs[0]].layout.dims[0]))
}

/// Returns a note for each entry of `graph`. `in_parts` says that the root is one part of an array,
/// and that the caller will ask for the other parts too.
pub(crate) fn notes(graph: &Graph, in_parts: bool) -> Vec<Note> {
    let Graph { items, entries, .. } = graph;
    let passes = |k: usize| entries[k].node.state.computed.get() / items[k].layout.len().max(1);
    // A value that has been computed more often than one of its readers is one that R is still
    // using.
    let mut is_reused: SmallVec<[bool; 16]> = SmallVec::from_elem(false, items.len());
    for (k, item) in items.iter().enumerate().filter(|(_, item)| item.is_work()) {
        for base in item.inputs.iter().map(|&input| graph.base(input)) {
            is_reused[base] |= passes(k) < passes(base);
        }
    }
    // The cost of computing each entry again, and whether a reader has already included that cost.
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

/// Stops keeping the oldest optional values if they would pass the limit of [`OPTIONAL_BYTES`].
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
