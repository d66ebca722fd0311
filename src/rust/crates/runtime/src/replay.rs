//! Running the plan of a compiled function on new arguments.

use std::cell::RefCell;
use std::rc::Rc;

use mxnd_graph::{Definition, Function, Primitive};
use mxnd_tensor::{DType, Job, Layout, Result, Scalar, flag};
use smallvec::SmallVec;

use crate::capture::{Capture, Place};
use crate::explain::{self, Explanation};
use crate::launch::Buffers;
use crate::lower::Fused;
use crate::plan::{Plan, Stage};
use crate::storage::{Storage, Stored};
use crate::warnings::{self, Origin, Suspect};
use crate::{Array, Device, Placement, memory, recycle};

/// The warning tags of a compiled plan. A step that was traced under `suppressWarnings()` raises
/// `MUTED`. One that had a handler waiting raises `HANDLED`, which abandons the replay, since only
/// R can tell what that handler would do. Other warnings are numbered from `FIRST_WARNING`.
pub(crate) const MUTED: u8 = flag::TAGS.start;
pub(crate) const HANDLED: u8 = MUTED + 1;
pub(crate) const FIRST_WARNING: u8 = MUTED + 2;

#[derive(Clone)]
pub(crate) enum Source {
    Parameter(usize),
    /// Values that do not depend on the arguments.
    Fixed(Rc<Storage>),
}

pub(crate) struct Input {
    pub entry: usize,
    /// An index into [`Compiled::sources`].
    pub source: usize,
    /// The bytes before the entry's first element, from the start of a parameter or of fixed storage.
    pub skipped: usize,
}

pub(crate) struct Output {
    pub entry: usize,
    pub dtype: DType,
    pub layout: Layout,
    pub placement: Placement,
}

/// The layout of the one buffer that the tiny temporaries of a plan on the CPU share.
pub(crate) struct Packing {
    pub offsets: Rc<[Option<u32>]>,
    pub bytes: usize,
}

pub struct Compiled {
    pub(crate) plan: Plan,
    /// Where the work runs, unless it is tied to another device.
    pub(crate) device: Device,
    pub(crate) packing: Option<Packing>,
    /// The cost of one replay in additions, if it runs on the CPU alone.
    pub(crate) work: Option<usize>,
    pub(crate) sources: Vec<Source>,
    pub(crate) inputs: Vec<Input>,
    /// If there are checks, the last output holds the values to check.
    pub(crate) outputs: Vec<Output>,
    pub(crate) constants: Vec<Option<Scalar>>,
    /// The values that the checks had in the trace, which a replay must find again.
    pub(crate) checks: Vec<f64>,
    pub(crate) warnings: Vec<Suspect>,
    /// Whether a step can warn, so that a replay must wait for the device and read its flags.
    pub(crate) is_watched: bool,
    pub(crate) capture: RefCell<Capture>,
}

impl Compiled {
    /// Runs the plan on `arguments`, which have the dtypes and layouts of those that were traced,
    /// but may start at any offset. Returns None if the function would have taken another path, or
    /// run a warning's handler.
    pub fn replay(self: &Rc<Self>, arguments: &[Array]) -> Result<Option<Vec<Array>>> {
        let place = |source: &Source| match source {
            Source::Fixed(storage) => Ok((storage.clone(), 0, storage.bytes)),
            &Source::Parameter(k) => {
                let Stored { storage, dtype, layout } = arguments[k].stored()?;
                Ok((storage, layout.offset * dtype.size(), layout.len() * dtype.size()))
            }
        };
        let places = self.sources.iter().map(place).collect::<Result<SmallVec<[_; 8]>>>()?;
        // Discard any tags that an earlier replay left behind when it failed.
        warnings::take_tags(self.device)?;
        // A finalizer may call the function while it is running.
        let captured =
            self.capture.try_borrow_mut().map_or(Ok(None), |mut own| own.replay(self, &places))?;
        let buffers = match captured {
            Some(buffers) => buffers,
            None => {
                let mut buffers = self.buffers(&places);
                self.run(&mut buffers).map(|()| buffers)?
            }
        };
        let result = |Output { entry, dtype, layout, placement }: &Output| {
            let storage = buffers.storage(*entry).clone();
            Array::of(Stored { storage, dtype: *dtype, layout: layout.clone() }, *placement)
        };
        let mut results: Vec<_> = self.outputs.iter().map(result).collect();
        let is_same = |(a, b): (&f64, &f64)| a == b || (a.is_nan() && b.is_nan());
        if let Some(checked) = results.pop_if(|_| !self.checks.is_empty())
            && !checked
                .read(DType::F64, |all: &[f64]| Ok(all.iter().zip(&self.checks).all(is_same)))?
        {
            return Ok(None);
        }
        self.offer_buffers(arguments, &results);
        Ok(self.report_warnings()?.then_some(results))
    }

    /// Makes `results` recyclable, with another replay as their definition. A later call can then
    /// take over their buffers while those are still in the cache.
    fn offer_buffers(self: &Rc<Self>, arguments: &[Array], results: &[Array]) {
        let Some(work) = self.work else { return };
        let read = |source: &Source| match *source {
            Source::Parameter(k) => Some(arguments[k].clone()),
            Source::Fixed(_) => None,
        };
        let read: SmallVec<[_; 8]> = self.sources.iter().filter_map(read).collect();
        for (k, (result, output)) in results.iter().zip(&self.outputs).enumerate() {
            let (layout, whole) =
                (result.layout(), &self.plan.structure.items[output.entry].layout);
            if layout.len() == whole.len() && layout.offset == 0 && layout.is_dense(&layout.order())
            {
                result.0.state.device.set(Some(Device::Cpu));
                recycle::offer(&result.0, &read, work / layout.len(), || Definition {
                    primitive: Primitive::Replay(Function(self.clone()), k),
                    inputs: read.iter().map(|own| own.0.clone()).collect(),
                });
            }
        }
    }

    /// Recomputes `output` after its buffer was recycled. The checks are skipped, since these
    /// arguments have already passed them.
    pub(crate) fn again(
        &self,
        mut arguments: impl Iterator<Item = Place>,
        output: usize,
    ) -> Result<Rc<Storage>> {
        let place = |source: &Source| match source {
            Source::Fixed(storage) => (storage.clone(), 0, storage.bytes),
            Source::Parameter(_) => arguments.next().expect("an argument"),
        };
        let mut buffers = self.buffers(&self.sources.iter().map(place).collect::<Vec<_>>());
        self.run(&mut buffers)?;
        Ok(buffers.storage(self.outputs[output].entry).clone())
    }

    /// The memory for a run that reads its sources from `places`.
    pub(crate) fn buffers(&self, places: &[Place]) -> Buffers {
        let mut buffers = Buffers::new(self.plan.structure.items.len());
        for &Input { entry, source, skipped } in &self.inputs {
            let (storage, start, _) = &places[source];
            (buffers.storages[entry], buffers.skipped[entry]) =
                (Some(storage.clone()), start + skipped);
        }
        buffers
    }

    fn run(&self, buffers: &mut Buffers) -> Result<()> {
        let packed =
            self.packing.as_ref().map(|own| Ok((own, memory::on_host(own.bytes)?))).transpose()?;
        buffers.packed =
            packed.as_ref().map(|(packing, room)| (packing.offsets.clone(), room.address()));
        self.plan.stages.iter().try_for_each(|stage| {
            stage.frees.iter().for_each(|&entry| buffers.storages[entry] = None);
            self.run_stage(stage, buffers)
        })
    }

    pub(crate) fn run_stage(&self, stage: &Stage, buffers: &mut Buffers) -> Result<()> {
        let device = stage.demand.device.unwrap_or(self.device);
        let job = |fused: &Fused, inputs| Ok(Job { inputs, ..fused.job.clone() });
        Placement::Pinned(device).run(device, |device| buffers.run(stage, device, job))
    }

    /// Reports the replay's warnings. Returns false if a handler inside the function would have
    /// taken one.
    fn report_warnings(&self) -> Result<bool> {
        if !self.is_watched {
            return Ok(true);
        }
        self.device.wait()?;
        let tags = warnings::take_tags(self.device)?;
        if tags >> HANDLED & 1 == 1 {
            return Ok(false);
        }
        let raised = (FIRST_WARNING..).zip(&self.warnings).filter(|(tag, _)| tags >> tag & 1 == 1);
        // An origin reports each flag only once, so each replay needs new origins.
        warnings::found(raised.map(|(_, Suspect { origin, flag })| {
            let origin = Origin { name: origin.name.clone(), ..Origin::default() };
            Suspect { origin: origin.into(), flag: *flag }
        }));
        Ok(true)
    }

    pub fn explain(&self) -> Explanation {
        let devices = self.plan.stages.iter().map(|own| own.demand.device.unwrap_or(self.device));
        let (inputs, kernels, buffers) =
            explain::describe_plan(&self.plan, &self.constants, devices, |_| self.device);
        let reason = match self.capture.borrow().has_graph() {
            true => "replayed as one CUDA graph",
            false => "replayed kernel by kernel",
        };
        Explanation { device: self.device, reason: reason.into(), inputs, kernels, buffers }
    }
}
