//! Running a plan.

use std::rc::Rc;

use mxnd_graph::{Entry, Primitive};
use mxnd_tensor::{Job, Result};

use crate::array::{Graph, State};
use crate::launch::{Addresses, Buffers};
use crate::lower::Fused;
use crate::plan::{Plan, Stage, Structure};
use crate::route::{Route, Site};
use crate::storage::Storage;
use crate::warnings::{self, Suspect};
use crate::{Array, Device, keep, recycle};

/// Memory that the caller supplies for the root of a plan.
#[derive(Clone, Copy)]
pub(crate) struct Destination {
    pub device: Device,
    pub address: usize,
    /// Whether the root is one part of an array whose other parts will all be asked for too.
    pub in_parts: bool,
}

/// Materialises these pending arrays, none of which may be a view.
pub(crate) fn compute(roots: &[Array]) -> Result<()> {
    Run::new(roots, None).run()?.keep_results();
    Ok(())
}

/// Like [`compute`], for values that nobody has asked for yet. Their warnings wait until the values
/// are read, so that they do not reach a handler that was meant for other work.
pub(crate) fn compute_early(roots: &[Array]) -> Result<()> {
    let earlier = warnings::take_found();
    let outcome = Run::new(roots, None).run().map(|run| {
        warnings::postpone(run.results());
        run.keep_results();
    });
    warnings::found(earlier);
    outcome
}

/// Computes `root`, which is a new copy, update or scatter node, into `destination`. Returns the
/// route of its last stage.
///
/// # Safety
/// The destination must be aligned room for the root's layout, which nothing else in its graph reads.
pub(crate) unsafe fn compute_into(root: &Array, destination: Destination) -> Result<Route> {
    let mut run = Run::new(std::slice::from_ref(root), Some(destination)).run()?;
    let route = run.route.take().expect("a stage");
    run.keep_results();
    Ok(route)
}

/// One run of a plan.
pub(crate) struct Run {
    pub graph: Graph,
    pub plan: Rc<Plan>,
    pub buffers: Buffers,
    /// The route of the last stage that has run.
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
        let mut buffers = Buffers::new(graph.entries.len());
        buffers.destination = destination.map(|own| own.address);
        for (k, (item, entry)) in plan.structure.items.iter().zip(&graph.entries).enumerate() {
            if item.primitive == Primitive::Input {
                buffers.storages[k] = entry.node.with_base(recycle::read);
                buffers.skipped[k] = entry.node.layout.offset * item.dtype.size();
            }
        }
        Run { graph, plan, buffers, route: None }
    }

    /// The buffers that the plan has filled and not given up.
    fn results(&self) -> impl Iterator<Item = &Rc<Storage>> {
        let outputs = self.plan.stages.iter().flat_map(|stage| &stage.outputs);
        outputs.filter_map(|output| self.buffers.storages[output.entry].as_ref())
    }

    fn run(mut self) -> Result<Run> {
        for stage in &self.plan.clone().stages {
            stage.frees.iter().for_each(|&entry| self.buffers.storages[entry] = None);
            let mut route = stage.route(|entry| Site::of(self.buffers.storage(entry)));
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
        let entries = &self.graph.entries;
        self.buffers.run(stage, device, |fused, inputs| job(fused, inputs, entries, device))
    }

    /// Notes the work of a finished stage, for later decisions on routing and storing.
    fn account(&self, stage: &Stage, route: &Route) {
        for storage in
            stage.outputs.iter().filter_map(|output| self.buffers.storages[output.entry].as_ref())
        {
            storage.effort.set(route.effort);
            storage.spilled.set(route.spilled && route.device == Device::Cpu);
        }
        // A reduction has no long result to record its effort on, so its inputs record it.
        if matches!(
            self.plan.structure.items[stage.outputs[0].entry].primitive,
            Primitive::Reduce(..)
        ) {
            for &(entry, _) in stage.reads.iter().filter(|read| read.1) {
                self.buffers.storage(entry).effort.update(|effort| effort + stage.demand.cost);
            }
        }
        for &(entry, count) in &stage.computed {
            /// Even a small pass over pending work takes as long as this many elements, so it
            /// counts as that many.
            const LEAST: usize = 4096;
            let node = &self.graph.entries[entry].node;
            let count = if count == 0 { 0 } else { count.max(LEAST.min(node.layout.len())) };
            node.state.computed.update(|total| total + count);
            node.state.device.set(Some(route.device));
            node.note_computed();
        }
    }
}

/// The job of `fused`, completed with this run's addresses, constants and warnings.
fn job(fused: &Fused, inputs: Addresses, entries: &[Entry<State>], device: Device) -> Result<Job> {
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
