//! The pending work behind an array: its limits, what to keep, and its lowering to a program.

use std::rc::Rc;

use mxnd_cuda::Gpu;
use mxnd_tensor::{Builder, DType, Job, Layout, Reducer, Reg, Result, flag};
use smallvec::SmallVec;

use crate::array::{Recipe, State};
use crate::context::{Home, Reason, worth_moving};
use crate::storage::Stored;
use crate::warnings::{self, Suspect};
use crate::{Array, Device};

/// Past these, recording computes part of the graph. They bound compile time, kernel parameters
/// and scratch space; longer programs would save next to no memory traffic.
const MAX_NODES: usize = 96;
const MAX_INPUTS: usize = 16;
const MAX_COST: usize = 400;
/// A graph may keep any few buffers alive, but more only up to this many bytes on the host, or an
/// eighth of our share of a card. Work on a mapped file keeps no shared result past this size.
const FEW_BUFFERS: usize = 4;
const MAX_HOST_BYTES: usize = 256 << 20;

/// Reading an input, and storing a value to read it again later, in additions.
const READ_COST: usize = 2;
const KEEP_COST: usize = 20;
/// The additions on each value after which an array that had to leave a GPU may push others out.
const RETURN_EFFORT: usize = 256;

pub(crate) enum Work {
    /// This entry of [`Graph::inputs`].
    Read(usize),
    Make(Recipe, SmallVec<[usize; 3]>),
}

pub(crate) struct Entry {
    pub array: Array,
    pub work: Work,
    /// The warning that the work may raise.
    pub suspect: Option<Suspect>,
    /// Entries that have this one as an argument.
    uses: usize,
    /// The cost of this entry and all that it is made from.
    cost: usize,
}

/// Each array once, arguments first. The last entry is the root.
pub(crate) struct Graph {
    pub entries: Vec<Entry>,
    pub inputs: Vec<Stored>,
}

impl Graph {
    pub fn of(root: &Array) -> Graph {
        let mut graph = Graph { entries: Vec::new(), inputs: Vec::new() };
        graph.visit(root);
        graph
    }

    /// One graph for two arrays, of which neither need be its last entry.
    pub fn of_both(a: &Array, b: &Array) -> Graph {
        let mut graph = Graph::of(a);
        graph.visit(b);
        graph
    }

    pub fn position(&self, array: &Array) -> usize {
        self.entries.iter().rposition(|entry| entry.array.is(array)).expect("an entry")
    }

    fn visit(&mut self, array: &Array) -> usize {
        if let Some(seen) = self.entries.iter().rposition(|entry| entry.array.is(array)) {
            return seen;
        }
        let (work, cost) = match &*array.0.state.borrow() {
            State::Stored(stored) => {
                self.inputs.push(stored.clone());
                (Work::Read(self.inputs.len() - 1), READ_COST)
            }
            State::Pending(recipe, args) => {
                let args: SmallVec<[usize; 3]> =
                    args.iter().map(|arg| self.visit(&arg.0)).collect();
                let mut cost = recipe.cost();
                for &arg in &args {
                    let entry = &mut self.entries[arg];
                    entry.uses += 1;
                    cost += if entry.uses == 1 { entry.cost } else { 0 };
                }
                (Work::Make(*recipe, args), cost)
            }
        };
        let suspect = array.0.suspect.borrow().clone();
        self.entries.push(Entry { array: array.clone(), work, suspect, uses: 0, cost });
        self.entries.len() - 1
    }

    fn last(&self) -> &Entry {
        &self.entries[self.entries.len() - 1]
    }

    pub fn root(&self) -> &Array {
        &self.last().array
    }

    pub fn layouts(&self) -> SmallVec<[&Layout; 4]> {
        self.inputs.iter().map(|input| &input.layout).collect()
    }

    pub fn home(&self) -> Home {
        self.inputs.iter().map(|input| input.storage.home()).fold(Home::default(), Home::and)
    }

    /// The work on each value of the root, with all that went into its inputs of that size.
    pub fn effort(&self) -> usize {
        let whole = self.inputs.iter().filter(|input| input.layout.len() >= self.root().len());
        whole.map(|input| input.storage.effort.get()).max().unwrap_or(0) + self.last().cost
    }

    /// Where the root is computed. One that is stored already has no work to move it.
    pub fn route(&self) -> (Device, Reason) {
        match self.last().is_worked_out() {
            true => self.route_after(self.effort(), self.last().bytes()),
            false => self.route_after(0, 0),
        }
    }

    /// Where the root is reduced, which counts as work on its inputs.
    pub fn route_reduction(&self) -> Device {
        let device = self.route_after(self.effort(), 0).0;
        for input in self
            .inputs
            .iter()
            .filter(|input| input.layout.len() * input.dtype.size() >= input.storage.bytes)
        {
            input.storage.effort.update(|effort| effort + self.last().cost);
        }
        device
    }

    /// `result` is the bytes that the work will add.
    fn route_after(&self, effort: usize, result: usize) -> (Device, Reason) {
        let len = self.root().len();
        let route = match self.root().placement().route(len, self.home()) {
            small @ (_, Reason::Small) => {
                worth_moving(len, effort).map_or(small, |gpu| (gpu, Reason::Busy))
            }
            route => route,
        };
        let overflows = |gpu: &Gpu| {
            // Arrays that took turns to push each other out would spend all their time moving.
            let yields = route.1 != Reason::Resident && effort < RETURN_EFFORT && self.is_spilled();
            let others = if yields { gpu.usage().live } else { 0 };
            others + self.buffers().sum::<usize>() + result > gpu.share()
        };
        match route {
            (Device::Gpu(id), reason)
                if reason != Reason::Pinned && Gpu::open(id).is_ok_and(overflows) =>
            {
                (Device::Cpu, Reason::NoRoom)
            }
            route => route,
        }
    }

    pub fn is_spilled(&self) -> bool {
        self.inputs.iter().any(|input| input.storage.spilled.get())
    }

    /// The bytes of each input's storage, once, apart from files.
    fn buffers(&self) -> impl Iterator<Item = usize> {
        let counts = |(k, input): &(usize, &Stored)| {
            input.storage.file().is_none()
                && !self.inputs[..*k].iter().any(|other| Rc::ptr_eq(&other.storage, &input.storage))
        };
        self.inputs.iter().enumerate().filter(counts).map(|(_, input)| input.storage.bytes)
    }

    pub fn is_too_large(&self) -> bool {
        self.entries.len() > MAX_NODES
            || self.inputs.len() > MAX_INPUTS
            || self.last().cost > MAX_COST
            || self.suspects().count() > flag::TAGS.len()
            || self.pins_too_much()
    }

    fn suspects(&self) -> impl Iterator<Item = &Suspect> {
        self.entries.iter().filter_map(|entry| entry.suspect.as_ref())
    }

    fn pins_too_much(&self) -> bool {
        let gpu = || self.home().gpu.and_then(|id| Gpu::open(id).ok());
        self.inputs.len() > FEW_BUFFERS
            && self.buffers().count() > FEW_BUFFERS
            && self.buffers().sum::<usize>() > gpu().map_or(MAX_HOST_BYTES, |gpu| gpu.share() / 8)
    }

    /// The root's pending argument with the most work behind it.
    pub fn costliest_argument(&self) -> Option<Array> {
        let Work::Make(_, args) = &self.last().work else { return None };
        let pending =
            args.iter().map(|&arg| &self.entries[arg]).filter(|entry| entry.is_worked_out());
        pending.max_by_key(|entry| entry.cost).map(|entry| entry.array.clone())
    }

    /// Stores the arrays below the root that would otherwise be computed too often.
    pub fn settled(self) -> Result<Graph> {
        self.keep_shared(1)
    }

    /// The same for a root that is itself only passed through.
    pub fn settled_with_root(self) -> Result<Graph> {
        self.keep_shared(0)
    }

    fn keep_shared(mut self, skip: usize) -> Result<Graph> {
        let keeps = |entry: &&Entry| {
            entry.is_worth_keeping()
                && (entry.bytes() <= MAX_HOST_BYTES || !entry.array.is_on_file())
        };
        while let Some(entry) = self.entries.iter().rev().skip(skip).find(keeps) {
            entry.array.stored()?;
            self = Graph::of(self.root());
        }
        for Entry { array, .. } in &self.entries {
            array.0.passes.set(array.0.passes.get() + 1);
        }
        Ok(self)
    }

    /// The program that gives the root's value, still without inputs, and the builder's last word
    /// on it.
    pub fn lower(&self, finish: impl FnOnce(&mut Builder, Reg, DType) -> Reg) -> Job {
        self.lower_all(|builder, regs| {
            finish(builder, regs[regs.len() - 1], self.root().dtype().widened())
        })
    }

    /// The same, where the last word can use the value of any entry.
    pub fn lower_all(&self, finish: impl FnOnce(&mut Builder, &[Reg]) -> Reg) -> Job {
        let mut builder = Builder::default();
        let mut regs: SmallVec<[Reg; 16]> = SmallVec::new();
        let mut tags = flag::TAGS;
        for entry in &self.entries {
            let dtype = entry.array.dtype();
            builder.tag = entry.suspect.as_ref().and_then(|_| tags.next());
            regs.push(match &entry.work {
                Work::Read(input) => builder.load(*input, dtype),
                Work::Make(Recipe::Constant(value), _) => builder.scalar(*value),
                Work::Make(Recipe::Position, _) => builder.position(),
                Work::Make(Recipe::Cast, args) => builder.cast(
                    regs[args[0]],
                    self.entries[args[0]].array.dtype().widened(),
                    dtype,
                ),
                Work::Make(Recipe::Apply(op), args) => builder
                    .apply(*op, &args.iter().map(|&arg| regs[arg]).collect::<SmallVec<[_; 3]>>()),
            });
        }
        builder.tag = None;
        let result = finish(&mut builder, &regs);
        builder.finish(result)
    }

    /// The root's job on `device`, checked to suit a reducer whose totals are of `dtype`.
    pub fn reducible(&self, reducer: Reducer, dtype: DType, device: Device) -> Result<Job> {
        let job = self.lower(|_, value, _| value);
        let takes = reducer.step.row(reducer.identity.lane).map(|row| row.args[1]);
        assert_eq!((takes, dtype.stored()), (Some(job.program.result()), reducer.identity.lane));
        self.bind(job, device)
    }

    /// Points `job` at the inputs on `device`, copying there any that are elsewhere.
    pub fn bind(&self, mut job: Job, device: Device) -> Result<Job> {
        for input in &self.inputs {
            job.inputs.push(input.address(device)?);
        }
        warnings::watch(
            &mut job,
            device,
            self.suspects().take(flag::TAGS.len()).cloned().collect(),
        )?;
        Ok(job)
    }
}

impl Entry {
    fn bytes(&self) -> usize {
        self.array.len() * self.array.dtype().size()
    }

    fn is_worked_out(&self) -> bool {
        matches!(self.work, Work::Make(Recipe::Cast | Recipe::Apply(_), _))
    }

    /// Whether computing this for others, so far and still to come, costs more than storing it.
    fn is_worth_keeping(&self) -> bool {
        let node = &self.array.0;
        let others = node.passes.get().max(node.uses.get().saturating_sub(self.uses));
        self.is_worked_out() && others * self.cost >= KEEP_COST
    }
}

impl Recipe {
    fn cost(self) -> usize {
        match self {
            Recipe::Constant(_) => 0,
            Recipe::Position | Recipe::Cast => 1,
            Recipe::Apply(op) => op.cost(),
        }
    }
}
