//! Running a plan.

use std::rc::Rc;

use mxnd_graph::{Entry, Item, Primitive};
use mxnd_tensor::{Job, Matrix, Product, Result, ScatterAdd, Select, Softmax, Sort};
use smallvec::SmallVec;

use crate::array::Graph;
use crate::lower::{Call, Frame, Fused, Launch, Operand};
use crate::plan::{Output, Plan, Slot, Stage, Structure};
use crate::route::{Route, Site};
use crate::storage::Storage;
use crate::warnings::{self, Suspect};
use crate::{Array, Device, keep, recycle};

/// Memory of the caller's for the root of a plan.
#[derive(Clone, Copy)]
pub(crate) struct Destination {
    pub device: Device,
    pub address: usize,
    /// Whether the root is one of the parts of an array, all of which will be asked for.
    pub in_parts: bool,
}

/// Stores these pending arrays, none of which is a view.
pub(crate) fn compute(roots: &[Array]) -> Result<()> {
    Run::new(roots, None).run()?.keep_results();
    Ok(())
}

/// The same when nobody has asked for the values. Their warnings wait until somebody does, so that
/// they do not reach a handler that was meant for other work.
pub(crate) fn compute_early(roots: &[Array]) -> Result<()> {
    let earlier = warnings::take_found();
    let outcome = Run::new(roots, None).run().map(|run| {
        warnings::postpone(run.results());
        run.keep_results();
    });
    warnings::found(earlier);
    outcome
}

/// Writes a new copy, update or scatter to `destination`. Gives the route that it took.
///
/// # Safety
/// The destination must be aligned room for the root's layout, which nothing else in its graph reads.
pub(crate) unsafe fn compute_into(root: &Array, destination: Destination) -> Result<Route> {
    let mut run = Run::new(std::slice::from_ref(root), Some(destination)).run()?;
    let route = run.route.take().expect("a stage");
    run.keep_results();
    Ok(route)
}

/// One run of a plan. Its lists have an element for each entry of the graph.
pub(crate) struct Run {
    pub graph: Graph,
    pub plan: Rc<Plan>,
    /// Holding those of the inputs keeps them from being recycled or donated.
    pub buffers: SmallVec<[Option<Rc<Storage>>; 8]>,
    /// Those on the device of the present stage.
    addresses: SmallVec<[usize; 8]>,
    destination: Option<Destination>,
    /// That of the last stage to have run.
    route: Option<Route>,
}

impl Run {
    fn new(roots: &[Array], destination: Option<Destination>) -> Run {
        let mut graph = Graph::of(roots.iter().map(|root| &root.0));
        let mut notes = keep::notes(&graph, destination.is_some_and(|own| own.in_parts));
        if let (Some(own), Some(note)) = (destination, notes.last_mut()) {
            (note.device, note.pinned) = (Some(own.device), true);
        }
        let items = std::mem::take(&mut graph.items);
        let plan = Plan::of(Structure { items, notes, has_destination: destination.is_some() });
        let input = |(item, entry): (&Item, &Entry<_>)| match item.primitive {
            Primitive::Input => entry.node.with_base(recycle::read),
            _ => None,
        };
        let buffers = plan.structure.items.iter().zip(&graph.entries).map(input).collect();
        let addresses = SmallVec::from_elem(0, graph.entries.len());
        Run { graph, plan, buffers, addresses, destination, route: None }
    }

    fn buffer(&self, entry: usize) -> &Rc<Storage> {
        self.buffers[entry].as_ref().expect("a buffer for each entry that is read")
    }

    /// The buffers that the plan has filled and not given up.
    fn results(&self) -> impl Iterator<Item = &Rc<Storage>> {
        let outputs = self.plan.stages.iter().flat_map(|stage| &stage.outputs);
        outputs.filter_map(|output| self.buffers[output.entry].as_ref())
    }

    fn run(mut self) -> Result<Run> {
        for stage in &self.plan.clone().stages {
            stage.frees.iter().for_each(|&entry| self.buffers[entry] = None);
            let mut route = stage.route(|entry| Site::of(self.buffer(entry)));
            route.device = stage
                .demand
                .placement
                .run(route.device, |device| self.run_stage(stage, device).map(|()| device))?;
            self.account(stage, &route);
            self.route = Some(route);
        }
        Ok(self)
    }

    fn run_stage(&mut self, stage: &Stage, device: Device) -> Result<()> {
        let items = &self.plan.structure.items;
        for &(entry, _) in &stage.reads {
            let is_input = items[entry].primitive == Primitive::Input;
            let skipped = if is_input { self.graph.entries[entry].node.layout.offset } else { 0 };
            self.addresses[entry] =
                self.buffer(entry).address(device)? + skipped * items[entry].dtype.size();
        }
        for output in &stage.outputs {
            self.addresses[output.entry] = self.provide(output, device)?;
        }
        // SAFETY: every layout in the plan stays within its entry's buffer, and no entry that a stage
        // reads shares a buffer with one that it writes.
        stage.launches.iter().try_for_each(|launch| unsafe { self.launch(launch, device) })?;
        if let Slot::Donated(donor) = stage.outputs[0].slot {
            self.buffers[donor] = None;
        }
        Ok(())
    }

    /// Finds a buffer on `device` for `output`, and gives its address.
    fn provide(&mut self, output: &Output, device: Device) -> Result<usize> {
        let storage = match output.slot {
            Slot::Destination => return Ok(self.destination.expect("a destination").address),
            Slot::Donated(donor) => self.buffer(donor).clone(),
            Slot::Reused(other)
                if self.buffers[other].as_ref().is_some_and(|own| own.is_only_on(device)) =>
            {
                self.buffers[other].take().expect("a buffer")
            }
            _ => recycle::allocate(device, output.bytes)?,
        };
        let address = storage.address_for_writing(device)?;
        self.buffers[output.entry] = Some(storage);
        Ok(address)
    }

    /// # Safety
    /// The addresses of the launch's entries must be those on `device`.
    unsafe fn launch(&self, launch: &Launch, device: Device) -> Result<()> {
        let address = |own: &Operand| self.addresses[own.entry].wrapping_add(own.offset);
        let (out, input) =
            (launch.out.as_ref().map_or(0, address), |k| address(&launch.operands[k]));
        // SAFETY: the caller's duty, and lowering made each call to suit its operands.
        unsafe {
            match &launch.call {
                Call::Fused(fused) => {
                    let job =
                        self.job(fused, launch.operands.iter().map(address).collect(), device)?;
                    match &fused.frame {
                        Frame::Map(space) => device.map(&job, space, out),
                        Frame::Reduce(fold, reducer) => {
                            device.run(job.report, |it| it.reduce(&job, fold, *reducer, out))
                        }
                        Frame::Scan(space, sizes, reducer) => {
                            device.scan(&job, space, *sizes, *reducer, out)
                        }
                    }
                }
                Call::ScatterAdd(work) => device.run(0, |it| {
                    it.scatter_add(
                        &ScatterAdd { values: input(0), offsets: input(1), ..*work },
                        out,
                    )
                }),
                Call::Sort(sort) => {
                    device.run(0, |it| it.order(&Sort { keys: input(0), ..*sort }, out))
                }
                Call::Select(work) => device.run(0, |it| {
                    let [values, starts, ends, ranks] = [0, 1, 2, 3].map(input);
                    let work = Select { values, starts, ends, ranks, ..*work };
                    Ok(it.selection().expect("a device that selects").select(&work, out))
                }),
                Call::Softmax(work) => {
                    device.run(0, |it| it.softmax(&Softmax { from: input(0), ..*work }, out))
                }
                Call::Product(product) => {
                    let left = Matrix { address: input(0), ..product.left };
                    let right = Matrix { address: input(1), ..product.right };
                    device.run(0, |it| it.matmul(&Product { left, right, ..*product }, out))
                }
            }
        }
    }

    /// The program of `fused` with this run's addresses, numbers and warnings.
    fn job(&self, fused: &Fused, inputs: SmallVec<[usize; 4]>, device: Device) -> Result<Job> {
        let entries = &self.graph.entries;
        let mut job = Job { inputs, ..fused.job.clone() };
        for &(scalar, entry) in &fused.constants {
            job.scalars[scalar] = entries[entry].constant.expect("a constant");
        }
        // A finalizer may have computed the node since the plan began, and given its warning.
        let suspect = |&entry: &usize| {
            entries[entry].node.state.suspect.borrow().clone().unwrap_or_else(Suspect::silent)
        };
        warnings::watch(&mut job, device, fused.suspects.iter().map(suspect).collect())?;
        Ok(job)
    }

    /// Notes the work of a finished stage, for later decisions on routing and storing.
    fn account(&self, stage: &Stage, route: &Route) {
        for storage in stage.outputs.iter().filter_map(|output| self.buffers[output.entry].as_ref())
        {
            storage.effort.set(route.effort);
            storage.spilled.set(route.spilled && route.device == Device::Cpu);
        }
        // A reduction has no long result to carry the work on its inputs.
        if matches!(
            self.plan.structure.items[stage.outputs[0].entry].primitive,
            Primitive::Reduce(..)
        ) {
            for &(entry, _) in stage.reads.iter().filter(|read| read.1) {
                self.buffer(entry).effort.update(|effort| effort + stage.demand.cost);
            }
        }
        for &(entry, count) in &stage.computed {
            /// Any pass over pending work takes as long as this many of its elements.
            const LEAST: usize = 4096;
            let node = &self.graph.entries[entry].node;
            let count = if count == 0 { 0 } else { count.max(LEAST.min(node.layout.len())) };
            node.state.computed.update(|total| total + count);
            node.state.device.set(Some(route.device));
            node.note_computed();
        }
    }
}
