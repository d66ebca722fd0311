//! What computing an array would do, in words.

use mxnd_graph::{Item, Primitive};
use mxnd_tensor::{DType, Scalar, show_bytes, show_dims};

use crate::context::Reason;
use crate::plan::{Plan, Slot, Stage};
use crate::route::Forecast;
use crate::{Array, Device, settings};

pub struct Explanation {
    /// Where the result would be made, or for a stored array, where work on it would run.
    pub device: Device,
    pub reason: String,
    /// One line for each stored array that would be read.
    pub inputs: Vec<String>,
    /// This is empty if the array is already stored.
    pub kernels: Vec<KernelReport>,
    /// The bytes of each buffer that the kernels would write.
    pub buffers: Vec<usize>,
}

pub struct KernelReport {
    pub kind: &'static str,
    pub device: Device,
    pub dims: String,
    /// One line for each operation that it fuses.
    pub steps: Vec<String>,
    /// Which value goes to which buffer.
    pub stores: String,
}

fn describe(reason: Reason, size: usize) -> String {
    let threshold = settings().gpu_threshold;
    match reason {
        Reason::Pinned => "an explicit context pins it".into(),
        Reason::Resident => "an input is already there".into(),
        Reason::Repeated => "part of the work has run there before".into(),
        Reason::Small if threshold == usize::MAX => "the GPU threshold is infinite".into(),
        Reason::Small if size == 1 => format!("1 value is below the GPU threshold of {threshold}"),
        Reason::Small => format!("{size} values are below the GPU threshold of {threshold}"),
        Reason::Large if size == 1 => format!("1 value reaches the GPU threshold of {threshold}"),
        Reason::Large => format!("{size} values reach the GPU threshold of {threshold}"),
        Reason::Busy => "the work on these values has come to outweigh moving them".into(),
        Reason::Mapped => "an input is a mapped file".into(),
        Reason::NoRoom => "the arrays would not fit the GPU".into(),
        Reason::NoGpu => "this process has no usable GPU".into(),
    }
}

fn input_line(number: usize, dtype: DType, dims: &[usize], device: Device) -> String {
    format!("x{number}: {}, {}, on {device}", dtype.name(), show_dims(dims))
}

fn holder(input: &Array) -> Device {
    input.if_stored().and_then(|own| own.storage.holder()).map_or(Device::Cpu, Device::Gpu)
}

/// The names of a plan's entries, and the numbers of their buffers.
struct Names<'a> {
    items: &'a [Item],
    names: Vec<String>,
    temporaries: usize,
    slots: Vec<usize>,
    buffers: Vec<usize>,
}

impl Names<'_> {
    fn of(&self, entry: usize) -> String {
        let item = &self.items[entry];
        match item.primitive {
            Primitive::View => {
                format!("{}[{}]", self.names[item.inputs[0]], show_dims(&item.layout.dims))
            }
            _ => self.names[entry].clone(),
        }
    }

    fn step(&mut self, entry: usize) -> String {
        let item = &self.items[entry];
        let mut args: Vec<_> = item.inputs.iter().take(9).map(|&input| self.of(input)).collect();
        args.extend((item.inputs.len() > 9).then(|| "...".into()));
        let name = match &item.primitive {
            Primitive::Map(op) => op.name().into(),
            Primitive::Cast => item.dtype.name().into(),
            Primitive::Reduce(reducer, _) | Primitive::Scan(reducer, _) => {
                format!("{}[{}]", item.primitive.name(), reducer.merge.name())
            }
            primitive => primitive.name().to_owned(),
        };
        if self.names[entry].is_empty() {
            self.temporaries += 1;
            self.names[entry] = format!("t{}", self.temporaries);
        }
        match &args[..] {
            [a, b] if !name.starts_with(char::is_alphabetic) => {
                format!("{} = {a} {name} {b}", self.names[entry])
            }
            _ => format!("{} = {name}({})", self.names[entry], args.join(", ")),
        }
    }

    fn kernel(&mut self, stage: &Stage, device: Device) -> KernelReport {
        let mut entries: Vec<_> = stage.computed.iter().map(|own| own.0).collect();
        entries.sort_unstable();
        entries.dedup();
        let steps = entries.into_iter().map(|entry| self.step(entry)).collect();
        let mut stores = Vec::new();
        for output in stage.outputs.iter().rev() {
            self.slots[output.entry] = match output.slot {
                Slot::Reused(other) | Slot::Donated(other) => self.slots[other],
                _ => {
                    self.buffers.push(output.bytes);
                    self.buffers.len()
                }
            };
            let (name, size) = (&self.names[output.entry], show_bytes(output.bytes));
            stores.push(format!("{name} in buffer {} ({size})", self.slots[output.entry]));
        }
        let item = &self.items[stage.outputs[0].entry];
        let (kind, walked) = match item.primitive {
            Primitive::Reduce(..) => (item.primitive.name(), &self.items[item.inputs[0]]),
            _ if item.primitive.is_elementwise() => ("map", item),
            _ => (item.primitive.name(), item),
        };
        KernelReport {
            kind,
            device,
            dims: show_dims(&walked.layout.dims),
            steps,
            stores: stores.join(", "),
        }
    }
}

/// Returns the inputs, kernels and buffers of an [`Explanation`]. `constants` has an element for
/// each entry, and `devices` one for each stage. `place` gives the device of an input's entry.
pub(crate) fn describe_plan(
    plan: &Plan,
    constants: &[Option<Scalar>],
    devices: impl Iterator<Item = Device>,
    place: impl Fn(usize) -> Device,
) -> (Vec<String>, Vec<KernelReport>, Vec<usize>) {
    let (items, mut inputs) = (&plan.structure.items, Vec::new());
    let name = |(entry, item): (usize, &Item)| match item.primitive {
        Primitive::Input => {
            inputs.push(input_line(inputs.len() + 1, item.dtype, &item.layout.dims, place(entry)));
            format!("x{}", inputs.len())
        }
        _ => constants[entry].map(|value| value.to_string()).unwrap_or_default(),
    };
    let names = items.iter().enumerate().map(name).collect();
    let mut names =
        Names { items, names, temporaries: 0, slots: vec![0; items.len()], buffers: Vec::new() };
    let kernels = plan
        .stages
        .iter()
        .zip(devices)
        .map(|(stage, device)| names.kernel(stage, device))
        .collect();
    (inputs, kernels, names.buffers)
}

impl Array {
    /// Describes the plan that would compute this array, without running it.
    pub fn explain(&self) -> Explanation {
        if !self.is_pending() {
            let route = self.route();
            let (reason, inputs) = (
                describe(route.reason, self.len()),
                vec![input_line(1, self.dtype(), self.dims(), holder(self))],
            );
            return Explanation {
                device: route.device,
                reason,
                inputs,
                kernels: Vec::new(),
                buffers: Vec::new(),
            };
        }
        let Forecast { graph, plan, routes } = self.forecast();
        let constants: Vec<_> = graph.entries.iter().map(|entry| entry.constant).collect();
        let devices = routes.iter().map(|route| route.device);
        let place = |entry: usize| holder(&Array(graph.entries[entry].node.clone()));
        let (inputs, kernels, buffers) = describe_plan(&plan, &constants, devices, place);
        let (last, route) = (&plan.stages[routes.len() - 1], &routes[routes.len() - 1]);
        let reason = describe(route.reason, last.demand.size);
        Explanation { device: route.device, reason, inputs, kernels, buffers }
    }
}
