//! What computing an array would do, in words.

use mxnd_tensor::show_dims;

use crate::array::Recipe;
use crate::context::Reason;
use crate::graph::{Graph, Work};
use crate::{Array, Device, settings};

pub struct Explanation {
    pub device: Device,
    pub reason: String,
    /// One line for each stored array that would be read.
    pub inputs: Vec<String>,
    /// One line for each pending op; none if the array is stored.
    pub steps: Vec<String>,
}

impl Array {
    /// Computes nothing.
    pub fn explain(&self) -> Explanation {
        let graph = Graph::of(self);
        let (device, reason) = graph.route();
        let (len, threshold) = (self.len(), settings().gpu_threshold);
        let reason = match reason {
            Reason::Pinned => "an explicit context pins it".into(),
            Reason::Resident => "an input is already there".into(),
            Reason::Small => format!("{len} values are below the GPU threshold of {threshold}"),
            Reason::Large => format!("{len} values reach the GPU threshold of {threshold}"),
            Reason::Busy => "the work on these values has come to outweigh moving them".into(),
            Reason::Mapped => "an input is a mapped file".into(),
            Reason::NoRoom => "the arrays would not fit the GPU".into(),
            Reason::NoGpu => "this process has no usable GPU".into(),
        };
        let (mut names, mut inputs, mut steps) = (Vec::<String>::new(), Vec::new(), Vec::new());
        for entry in &graph.entries {
            let dtype = entry.array.dtype().name();
            let name = match &entry.work {
                Work::Read(input) => {
                    let held =
                        graph.inputs[*input].storage.holder().map_or(Device::Cpu, Device::Gpu);
                    inputs.push(format!(
                        "x{}: {dtype}, {}, on {held}",
                        input + 1,
                        show_dims(entry.array.dims())
                    ));
                    format!("x{}", input + 1)
                }
                Work::Make(Recipe::Constant(value), _) => value.to_string(),
                Work::Make(Recipe::Position, _) => "position".into(),
                Work::Make(recipe, args) => {
                    let args: Vec<&str> = args.iter().map(|&arg| names[arg].as_str()).collect();
                    let op = if let Recipe::Apply(op) = recipe { op.name() } else { dtype };
                    let call = match args[..] {
                        [a, b] if !op.starts_with(char::is_alphabetic) => format!("{a} {op} {b}"),
                        _ => format!("{op}({})", args.join(", ")),
                    };
                    steps.push(format!("t{} = {call}", steps.len() + 1));
                    format!("t{}", steps.len())
                }
            };
            names.push(name);
        }
        Explanation { device, reason, inputs, steps }
    }
}
