//! Replaying a compiled plan as a CUDA graph.
//!
//! A graph's addresses are fixed, but arguments and results are new in each replay. So an input
//! whose address has changed between replays is copied to a staging buffer, and each result is
//! copied out of the graph's buffers. A plan of a few large kernels gains less than those copies
//! cost, and is launched kernel by kernel.

use std::rc::Rc;

use mxnd_cuda::{Gpu, Graph, Node};
use mxnd_tensor::Result;

use crate::launch::Buffers;
use crate::lower::Call;
use crate::plan::Slot;
use crate::profile::{Activity, timed};
use crate::replay::{Compiled, Source};
use crate::spill::Anchor;
use crate::storage::Storage;
use crate::{Device, Placement, memory, recycle};

/// A card copies about this many bytes in the time that it takes us to launch a kernel.
const BYTES_PER_LAUNCH: usize = 4 << 20;
/// A graph keeps all its buffers between replays, so they may take only this much.
const MOST_BYTES: usize = 256 << 20;

/// Where a [`Source`] lies: its storage, the byte offset of its values, and their size in bytes.
pub(crate) type Place = (Rc<Storage>, usize, usize);

#[derive(Default)]
pub(crate) struct Capture {
    /// The address of each source in the last replay, or None if it changes and so must be staged.
    addresses: Vec<Option<usize>>,
    replays: usize,
    graph: Option<Captured>,
    /// Whether a graph is not worth making, or could not be made.
    is_ruled_out: bool,
}

struct Captured {
    graph: Graph,
    /// The staging buffer of each source whose address changes.
    staged: Vec<Option<Rc<Storage>>>,
    /// Each entry that is an output of the plan, with the buffer that the graph writes it to.
    results: Vec<(usize, Rc<Storage>)>,
    _buffers: Buffers,
    _anchors: Vec<Anchor>,
}

impl Capture {
    pub fn has_graph(&self) -> bool {
        self.graph.is_some()
    }

    /// Replays `compiled` as a CUDA graph, and returns buffers that hold its outputs. Returns None
    /// if the caller should launch the plan kernel by kernel.
    pub fn replay(&mut self, compiled: &Compiled, places: &[Place]) -> Result<Option<Buffers>> {
        let (device @ Device::Gpu(id), false) = (compiled.device, self.is_ruled_out) else {
            return Ok(None);
        };
        Placement::Pinned(device).run(device, |_| {
            self.note_addresses(compiled, places)?;
            // The first two replays load the kernels, and show which arguments move.
            if self.graph.is_none() && self.replays > 2 {
                let graph = self
                    .is_worthwhile(compiled, places)
                    .then(|| self.record(compiled, places, Gpu::open(id)?));
                self.graph = graph.and_then(Result::ok);
                self.is_ruled_out = self.graph.is_none();
            }
            self.graph.as_ref().map(|own| own.launch(compiled, places)).transpose()
        })
    }

    fn note_addresses(&mut self, compiled: &Compiled, places: &[Place]) -> Result<()> {
        self.replays += 1;
        self.addresses.resize(places.len(), Some(0));
        self.graph.take_if(|own| !own.graph.is_usable());
        for ((known, (storage, start, _)), source) in
            self.addresses.iter_mut().zip(places).zip(&compiled.sources)
        {
            let Some(earlier) = *known else { continue };
            // Fixed values only move when they have been evicted from a full GPU.
            let is_fixed = matches!(source, Source::Fixed(_));
            let address = (is_fixed || storage.is_on(compiled.device))
                .then(|| storage.address(compiled.device));
            let address = address.transpose()?.map(|own| own + start);
            if address != Some(earlier) {
                (*known, self.graph) = (address.filter(|_| is_fixed || earlier == 0), None);
            }
        }
        Ok(())
    }

    fn is_worthwhile(&self, compiled: &Compiled, places: &[Place]) -> bool {
        let (stages, items) = (&compiled.plan.stages, &compiled.plan.structure.items);
        let moving =
            || places.iter().zip(&self.addresses).filter(|own| own.1.is_none()).map(|own| own.0);
        // An argument on the host has to be sent in any case.
        let copies = moving().filter(|place| place.0.is_on(compiled.device)).map(|place| place.2);
        let copies = copies.chain(compiled.outputs.iter().map(|own| items[own.entry].bytes()));
        let cost: usize = copies.map(|bytes| 1 + bytes / BYTES_PER_LAUNCH).sum();
        let outputs = stages.iter().flat_map(|stage| &stage.outputs);
        let held = outputs.filter(|own| !matches!(own.slot, Slot::Donated(_))).map(|own| own.bytes);
        stages.iter().all(|stage| stage.demand.device.is_none_or(|own| own == compiled.device))
            && stages.iter().map(|stage| stage.launches.len()).sum::<usize>() > cost + 1
            && held.chain(moving().map(|place| place.2)).sum::<usize>() <= MOST_BYTES
    }

    fn record(&self, compiled: &Compiled, places: &[Place], gpu: &'static Gpu) -> Result<Captured> {
        let (device, mut places, mut staged) = (compiled.device, places.to_vec(), Vec::new());
        for (place, address) in places.iter_mut().zip(&self.addresses) {
            staged.push(
                address
                    .is_none()
                    .then(|| Storage::allocate(device, place.2))
                    .transpose()?
                    .map(|own| own.0),
            );
            if let Some(Some(storage)) = staged.last() {
                *place = (storage.clone(), 0, place.2);
            }
        }
        let mut buffers = compiled.buffers(&places);
        // R must not collect during capture, since freeing memory waits for the stream.
        let collector = memory::set_collector(None);
        let graph = gpu.capture(|| in_branches(compiled, &mut buffers, gpu));
        memory::set_collector(collector);
        let (graph, mut results) =
            (graph?, Vec::from_iter(compiled.outputs.iter().map(|own| own.entry)));
        results.sort_unstable();
        results.dedup();
        let results =
            results.into_iter().map(|entry| (entry, buffers.storage(entry).clone())).collect();
        // Do not keep the arguments alive. Their addresses are checked at each replay.
        compiled.inputs.iter().for_each(|input| buffers.storages[input.entry] = None);
        let held = buffers.storages.iter().chain(&staged).flatten();
        let _anchors = held.filter_map(|storage| Anchor::on(device, storage)).collect();
        Ok(Captured { graph, staged, results, _buffers: buffers, _anchors })
    }
}

/// Launches each stage as a branch of the graph, which waits only for the stages that it depends
/// on. Dead buffers are not reused, since a stage that took one over would wait for all its
/// readers.
fn in_branches(compiled: &Compiled, buffers: &mut Buffers, gpu: &Gpu) -> Result<()> {
    let entries = compiled.plan.structure.items.len();
    let (mut writers, mut readers) =
        (vec![Vec::<Node>::new(); entries], vec![Vec::<Node>::new(); entries]);
    // cuBLAS has one workspace, so products take turns.
    let mut last_product = Vec::new();
    buffers.reuses = false;
    for stage in &compiled.plan.stages {
        let mut after: Vec<_> =
            stage.reads.iter().flat_map(|read| writers[read.0].clone()).collect();
        if let Slot::Donated(donor) = stage.outputs[0].slot {
            after.extend(&readers[donor]);
        }
        let is_product = matches!(stage.launches[0].call, Call::Product(_));
        after.extend(last_product.iter().filter(|_| is_product));
        let ends = gpu.branch(after, || compiled.run_stage(stage, buffers))?;
        stage.reads.iter().for_each(|read| readers[read.0].extend(&ends));
        stage.outputs.iter().for_each(|output| writers[output.entry].clone_from(&ends));
        if is_product {
            last_product = ends;
        }
    }
    Ok(())
}

impl Captured {
    fn launch(&self, compiled: &Compiled, places: &[Place]) -> Result<Buffers> {
        let device = compiled.device;
        for ((storage, start, bytes), staged) in places.iter().zip(&self.staged) {
            if let Some(staged) = staged {
                // SAFETY: the staging buffer is the graph's own, and as long as the argument.
                unsafe { storage.copy_part(*start, *bytes, device, staged.address(device)?) }?;
            }
        }
        // SAFETY: the graph's own buffers cannot be evicted, and its other addresses were just
        // checked.
        timed(Activity::Kernel(device), 0, || unsafe { self.graph.launch() })?;
        let mut buffers = Buffers::new(compiled.plan.structure.items.len());
        for (entry, from) in &self.results {
            let result = recycle::allocate(device, from.bytes)?;
            // SAFETY: `result` is new, and as long as `from`.
            unsafe { from.copy_part(0, from.bytes, device, result.address_for_writing(device)?) }?;
            buffers.storages[*entry] = Some(result);
        }
        Ok(buffers)
    }
}
