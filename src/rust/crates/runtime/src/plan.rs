//! Plans: the launches for a graph in order, and the buffer that each result goes to.
//!
//! A plan depends only on the structure of its graph, so the rounds of a loop share one.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;
use mxnd_graph::{Item, Primitive};
use mxnd_tensor::Order;

use crate::Placement;
use crate::keep::{Keep, Note, READ_COST};
use crate::lower::{Call, Launch};
use crate::route::Demand;
use crate::schedule::Schedule;

/// The cache is emptied once its graphs have this many entries in all.
const CACHED_ENTRIES: usize = 1 << 15;

/// A temporary of at least this many bytes may reuse a buffer that is larger than it needs.
const LARGE_BYTES: usize = 1 << 20;

/// All that a plan depends on, which is its key in the cache.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Structure {
    pub items: Vec<Item>,
    pub notes: Vec<Note>,
    /// Whether the caller supplies the memory for the last entry. For an update or a scatter, that
    /// memory already holds the values of the first input.
    pub has_destination: bool,
}

/// Where the buffer for a result comes from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Slot {
    New,
    /// The buffer of this entry, which nothing reads any more.
    Reused(usize),
    /// The buffer of this input of the stage. The stage changes some of the values in place, or
    /// overwrites each line after reading it.
    Donated(usize),
    Destination,
}

pub(crate) struct Output {
    pub entry: usize,
    pub bytes: usize,
    pub slot: Slot,
    /// Whether the values are wanted after the plan has run.
    pub is_kept: bool,
}

/// Launches that run on one device, and store the same entries.
pub(crate) struct Stage {
    pub launches: Vec<Launch>,
    /// Each entry that is read from memory, and whether its length is over half of
    /// [`Demand::size`].
    pub reads: Vec<(usize, bool)>,
    /// The first is the entry that the stage's group was made for.
    pub outputs: Vec<Output>,
    /// Each entry that is computed here, and how many of its elements.
    pub computed: Vec<(usize, usize)>,
    /// Entries whose buffers go back to the pool before this stage.
    pub frees: Vec<usize>,
    pub demand: Demand,
}

pub(crate) struct Plan {
    pub structure: Rc<Structure>,
    pub stages: Vec<Stage>,
}

thread_local! {
    static CACHE: RefCell<HashMap<Rc<Structure>, Rc<Plan>>> = RefCell::default();
    static ENTRIES: Cell<usize> = const { Cell::new(0) };
    static MADE: Cell<u64> = const { Cell::new(0) };
}

/// How many plans have been made, as opposed to found in the cache.
pub fn plans_made() -> u64 {
    MADE.get()
}

impl Plan {
    pub fn new(structure: Rc<Structure>) -> Plan {
        MADE.set(MADE.get() + 1);
        Plan { stages: stages(&structure), structure }
    }

    /// Returns the plan for `structure`, from the cache if it is there.
    pub fn of(structure: Structure) -> Rc<Plan> {
        if let Some(plan) = CACHE.with_borrow(|cache| cache.get(&structure).cloned()) {
            return plan;
        }
        let (size, structure) = (structure.items.len(), Rc::new(structure));
        let plan = Rc::new(Plan::new(structure.clone()));
        // A plan with a replay is not cached, since it would keep the compiled function's data
        // alive.
        let replays =
            structure.items.iter().any(|item| matches!(item.primitive, Primitive::Replay(..)));
        if size <= CACHED_ENTRIES / 8 && !replays {
            CACHE.with_borrow_mut(|cache| {
                if ENTRIES.replace(ENTRIES.get() + size) + size > CACHED_ENTRIES {
                    cache.clear();
                    ENTRIES.set(size);
                }
                cache.insert(structure, plan.clone());
            });
        }
        plan
    }
}

fn stages(structure: &Structure) -> Vec<Stage> {
    let Structure { items, notes, .. } = structure;
    let schedule = Schedule::new(items, notes);
    let mut stages: Vec<_> =
        (0..schedule.groups.len()).rev().map(|k| stage(&schedule, k)).collect();
    let mut last_read = vec![0; items.len()];
    for (k, stage) in stages.iter().enumerate() {
        stage.reads.iter().for_each(|read| last_read[read.0] = k);
        stage.outputs.iter().for_each(|output| last_read[output.entry] = k);
    }
    let is_temporary =
        |entry: usize| schedule.stored_by[entry].is_some() && notes[entry].keep == Keep::No;
    let mut capacity: Vec<_> = items.iter().map(Item::bytes).collect();
    let most = |stage: &Stage| stage.outputs.iter().map(|own| own.bytes).max().unwrap_or(0);
    let (largest, mut may_donate) =
        (Vec::from_iter(stages.iter().map(most)), vec![false; items.len()]);
    for item in items.iter().filter(|own| own.primitive.changes_input() || is_softmax(own)) {
        may_donate[Item::base(items, item.inputs[0])] = true;
    }
    let (count, mut idle) = (stages.len(), Vec::<usize>::new());
    for (k, stage) in stages.iter_mut().enumerate() {
        let (group, own) = (count - 1 - k, stage.outputs[0].entry);
        let is_dead = |entry: usize| is_temporary(entry) && last_read[entry] == k;
        let changes_only =
            items[own].primitive.changes_input().then(|| schedule.launches(group, 1));
        if structure.has_destination && own == items.len() - 1 {
            stage.outputs[0].slot = Slot::Destination;
        } else if let Some(launches) = &changes_only {
            let donor = donor(items, own, launches).filter(|&donor| is_dead(donor));
            stage.outputs[0].slot = donor.map_or(Slot::New, Slot::Donated);
        } else if is_softmax(&items[own]) {
            let scores = Item::base(items, items[own].inputs[0]);
            if is_dead(scores) && items[scores].bytes() == items[own].bytes() {
                stage.outputs[0].slot = Slot::Donated(scores);
            }
        }
        if let Some(launches) = changes_only.filter(|_| stage.outputs[0].slot != Slot::New) {
            stage.launches = launches;
        }
        for output in stage.outputs.iter_mut().filter(|output| output.slot == Slot::New) {
            let (entry, bytes) = (output.entry, output.bytes);
            let exact = idle.iter().rposition(|&other| capacity[other] == bytes);
            // A network's arrays shrink from layer to layer, and faulting in new pages for each
            // size would take as long as its elementwise work. So take a larger idle buffer, unless
            // a later result suits it better.
            let larger = || {
                let next = largest[k + 1..=last_read[entry]].iter().copied().max().unwrap_or(0);
                let is_spare =
                    |room: usize| room > bytes && next <= (room / 2).max(bytes + bytes / 8);
                (0..idle.len())
                    .filter(|&at| is_spare(capacity[idle[at]]))
                    .min_by_key(|&at| capacity[idle[at]])
            };
            let may_grow = bytes >= LARGE_BYTES && is_temporary(entry) && !may_donate[entry];
            match exact.or_else(|| may_grow.then(larger)?) {
                Some(place) => {
                    capacity[entry] = capacity[idle[place]];
                    output.slot = Slot::Reused(idle.remove(place));
                }
                // The pool may still be able to use a buffer of nearly this size.
                None => {
                    stage.frees.extend(idle.extract_if(.., |other| capacity[*other] <= 2 * bytes))
                }
            }
        }
        let entries =
            stage.reads.iter().map(|read| read.0).chain(stage.outputs.iter().map(|own| own.entry));
        idle.extend(
            entries
                .filter(|&entry| is_dead(entry) && stage.outputs[0].slot != Slot::Donated(entry)),
        );
    }
    stages
}

fn is_softmax(item: &Item) -> bool {
    matches!(item.primitive, Primitive::Softmax { .. })
}

/// Returns the entry whose buffer can be donated to the update or scatter `entry`. That is its
/// first input, if the buffer has the right form and `launches` do not read it.
fn donor(items: &[Item], entry: usize, launches: &[Launch]) -> Option<usize> {
    let (array, base) = (&items[items[entry].inputs[0]], Item::base(items, items[entry].inputs[0]));
    let fits = array.dtype == items[entry].dtype
        && array.layout.len() == items[base].layout.len()
        && array.layout.is_dense(&Order::Column.axes(array.layout.dims.len()));
    let is_read = launches.iter().flat_map(|launch| &launch.operands).any(|own| own.entry == base);
    (fits && !is_read).then_some(base)
}

fn stage(schedule: &Schedule, group: usize) -> Stage {
    let (items, own) = (schedule.items, &schedule.groups[group]);
    let (item, launches) = (&items[own.entry], schedule.launches(group, 0));
    let is_output = |&entry: &usize| schedule.stored_by[entry] == Some(group);
    let output = |entry: usize| Output {
        entry,
        bytes: items[entry].bytes(),
        slot: Slot::New,
        is_kept: schedule.notes[entry].keep != Keep::No,
    };
    let outputs: Vec<_> =
        own.computed.iter().map(|own| own.0).filter(is_output).map(output).collect();
    let longest = item.inputs.iter().map(|&input| items[input].layout.len()).max().unwrap_or(0);
    // A device does some dozens of multiplications in the time that it takes to move a value.
    let multiplying = |count: usize| ((count / 64).max(longest), count / 64 <= longest);
    let (size, streams) = match &launches[0].call {
        Call::Product(product) => multiplying(product.results().saturating_mul(product.depth)),
        Call::Contraction(work) => multiplying(work.multiplications()),
        // A plain concat only copies, which does not pay for a trip to the GPU.
        _ if matches!(item.primitive, Primitive::Concat(_)) && own.computed.len() == 1 => (0, true),
        _ if matches!(item.primitive, Primitive::Reduce(..) | Primitive::ScatterAdd) => {
            (longest, true)
        }
        _ => (item.layout.len(), true),
    };
    let mut reads: Vec<_> =
        launches.iter().flat_map(|launch| &launch.operands).map(|own| own.entry).collect();
    reads.sort_unstable();
    reads.dedup();
    reads.retain(|entry| !is_output(entry));
    let cost = |launch: &Launch| match &launch.call {
        Call::Fused(fused) => {
            fused.job.program.cost() - 1 + READ_COST * fused.job.program.inputs().count()
        }
        _ => 0,
    };
    let demand = Demand {
        placement: own.device.filter(|_| own.pinned).map_or(Placement::Auto, Placement::Pinned),
        device: own.device,
        size,
        cost: launches.iter().map(cost).max().unwrap_or(0),
        bytes: outputs.iter().map(|output| output.bytes).sum(),
        streams,
    };
    let reads =
        reads.into_iter().map(|entry| (entry, 2 * items[entry].layout.len() > size)).collect();
    Stage { launches, reads, outputs, computed: own.computed.clone(), frees: Vec::new(), demand }
}
