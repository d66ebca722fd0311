//! Running the plan of a compiled function on new arguments.

use std::rc::Rc;

use mxnd_tensor::{DType, Job, Layout, Result, Scalar, flag};
use smallvec::SmallVec;

use crate::explain::{self, Explanation};
use crate::launch::Buffers;
use crate::plan::Plan;
use crate::storage::{Storage, Stored};
use crate::warnings::{self, Origin, Suspect};
use crate::{Array, Device, Placement};

/// The tags of a compiled plan. A step under `suppressWarnings()` has the first. One that had a handler
/// waiting has the second, since only R can tell what that handler would do.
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
    pub source: Source,
    /// The bytes before the entry's first element, from the start of a parameter or of fixed storage.
    pub skipped: usize,
}

pub(crate) struct Output {
    pub entry: usize,
    pub dtype: DType,
    pub layout: Layout,
    pub placement: Placement,
}

pub struct Compiled {
    pub(crate) plan: Plan,
    /// Where the work runs, unless it is tied to another device.
    pub(crate) device: Device,
    pub(crate) inputs: Vec<Input>,
    /// If there are checks, the last has their values.
    pub(crate) outputs: Vec<Output>,
    pub(crate) constants: Vec<Option<Scalar>>,
    /// What those values must be.
    pub(crate) checks: Vec<f64>,
    pub(crate) warnings: Vec<Suspect>,
    /// Whether a replay must wait for its flags.
    pub(crate) is_watched: bool,
}

impl Compiled {
    /// The results for these arguments, which have the dtypes and layouts of those that were traced, but
    /// may start anywhere. None if the function would have taken another path, or run a warning's handler.
    pub fn replay(&self, arguments: &[Array]) -> Result<Option<Vec<Array>>> {
        let mut buffers = Buffers::new(self.plan.structure.items.len());
        for Input { entry, source, skipped } in &self.inputs {
            let (storage, start) = match source {
                Source::Fixed(storage) => (storage.clone(), 0),
                &Source::Parameter(k) => {
                    let Stored { storage, dtype, layout } = arguments[k].stored()?;
                    (storage, layout.offset * dtype.size())
                }
            };
            buffers.storages[*entry] = Some(storage);
            buffers.skipped[*entry] = start + skipped;
        }
        // An earlier replay may have failed before it took its tags.
        warnings::take_tags(self.device)?;
        self.run(&mut buffers)?;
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
        Ok(self.report_warnings()?.then_some(results))
    }

    fn run(&self, buffers: &mut Buffers) -> Result<()> {
        for stage in &self.plan.stages {
            let device = stage.demand.device.unwrap_or(self.device);
            let job = |job: &Job, inputs: SmallVec<_>| Ok(Job { inputs, ..job.clone() });
            stage.frees.iter().for_each(|&entry| buffers.storages[entry] = None);
            Placement::Pinned(device).run(device, |device| {
                buffers.run(stage, device, |fused, inputs| job(&fused.job, inputs))
            })?;
        }
        Ok(())
    }

    /// False if there is a warning that a handler inside the function would have taken.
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
        // An origin reports each flag once, so each replay has its own.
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
        Explanation { device: self.device, reason: String::new(), inputs, kernels, buffers }
    }
}
