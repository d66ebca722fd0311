//! Assembles the PTX of a fused kernel, and lays out its operands.
//!
//! A fused kernel is a precompiled [`Frame`] with a program's loads and ops spliced in as text. The
//! driver does not inline calls, so the body of each op is copied in, once for each of a thread's
//! four elements. Addresses, scalars, extents and strides are passed at launch as operands, so the
//! text depends only on the [`Signature`].

use std::fmt::Write;
use std::sync::Arc;

use mxnd_tensor::{Instr, Job, Lane, MemoryOp, Op, Program, Reducer, Space};

use crate::ptx;

/// The kernel of `kernels/fused.cu` that a program is spliced into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    Map,
    Runs,
    Columns,
    Scan,
}

/// How an input's address follows from the position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Access {
    Dense,
    /// Contiguous along the first axis only.
    Runs,
    Strided,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    frame: Frame,
    program: Arc<Program>,
    inputs: Vec<Access>,
    scalars: usize,
    /// The number of axes that a position is split into indices along, or 0 if every input is
    /// dense.
    rank: usize,
    /// The step and merge ops of a reduction, and the lane of its totals.
    reducer: Option<(Op, Op, Lane)>,
}

macro_rules! emit {
    ($text:expr, $($format:tt)*) => {{
        let _ = writeln!($text, $($format)*);
    }};
}

/// The width of the register that holds a lane.
fn bits(lane: Lane) -> usize {
    8 * lane.size().max(4)
}

/// Appends one op, in a scope of its own so that its registers and labels can repeat.
fn splice(text: &mut String, op: Op, lane: Lane, args: &[String], result: &str) {
    let mut body = ptx::body(op, lane).replace("%result", result).replace("\tret;", "\tbra DONE;");
    for (k, arg) in args.iter().enumerate() {
        body = body.replace(&format!("%arg{k}"), arg);
    }
    emit!(text, "{{{body}\nDONE:\n}}");
}

/// Appends the code that `step` emits. If the step has a `tag`, then any flags that it raises are
/// replaced with the single bit of that number.
fn tagged(text: &mut String, tag: Option<u8>, step: impl FnOnce(&mut String)) {
    let Some(tag) = tag else { return step(text) };
    emit!(text, "{{ .reg .b32 %earlier; mov.b32 %earlier, %flags; mov.b32 %flags, 0;");
    step(text);
    emit!(text, "min.u32 %flags, %flags, 1; shl.b32 %flags, %flags, {tag};");
    emit!(text, "or.b32 %flags, %flags, %earlier; }}");
}

/// `(multiplier, shift)` such that `n / divisor` is `n * multiplier >> 64 + shift` for any `n`
/// below 2^63 (Granlund and Montgomery, 1994). The divisor is at least 2.
fn reciprocal(divisor: usize) -> (u64, u64) {
    let shift = (divisor - 1).ilog2();
    ((1u128 << (64 + shift)).div_ceil(divisor as u128) as u64, shift.into())
}

impl Signature {
    pub fn new(frame: Frame, job: &Job, space: &Space, reducer: Option<Reducer>) -> Signature {
        let access = |input| match space.along(0, input).1 {
            _ if space.is_dense(input)
                || job.program.walked().all(|(walked, _)| walked != input) =>
            {
                Access::Dense
            }
            1 => Access::Runs,
            _ => Access::Strided,
        };
        let inputs: Vec<_> = (0..job.inputs.len()).map(access).collect();
        let dense = inputs.iter().all(|&access| access == Access::Dense);
        Signature {
            frame,
            program: job.program.clone(),
            inputs,
            scalars: job.scalars.len(),
            rank: if dense { 0 } else { space.axes.len() },
            reducer: reducer.map(|reducer| (reducer.step, reducer.merge, reducer.identity.lane)),
        }
    }

    pub fn entry(&self) -> &'static str {
        match (self.frame, self.program.result().size()) {
            (Frame::Runs, _) => "reduce_runs",
            (Frame::Columns, _) => "reduce_columns",
            (Frame::Scan, _) => "scan",
            (Frame::Map, _) if self.program.writes() => "map0",
            (Frame::Map, 1) => "map1",
            (Frame::Map, 2) => "map2",
            (Frame::Map, 4) => "map4",
            (Frame::Map, _) => "map8",
        }
    }

    /// Whether the inputs can be read with vector loads, four positions at a time, starting from
    /// any position that is a multiple of four.
    pub(crate) fn aligned(&self, job: &Job, space: &Space) -> bool {
        let whole_quads = self.rank <= 1 || space.axes[0].extent.is_multiple_of(4);
        whole_quads
            && self.program.inputs().all(|(input, lane)| {
                let start = job.inputs[input].is_multiple_of((4 * lane.size()).min(16));
                match self.inputs[input] {
                    Access::Dense => start,
                    Access::Runs => {
                        start && space.axes[1..].iter().all(|axis| axis.strides[input] % 4 == 0)
                    }
                    Access::Strided => true,
                }
            })
    }

    /// The kernel's first parameter: addresses, scalars, and for each axis its extent, the
    /// reciprocal of that, and each input's stride in bytes.
    pub(crate) fn operands(&self, job: &Job, space: &Space) -> Vec<u64> {
        let mut words = vec![0; self.words()];
        for (index, scalar) in job.scalars.iter().enumerate() {
            words[self.inputs.len() + index] = scalar.bits;
        }
        for (k, axis) in space.axes[..self.rank].iter().enumerate() {
            let (multiplier, shift) = reciprocal(axis.extent);
            words[self.axis_word(k)..][..3].copy_from_slice(&[
                axis.extent as u64,
                multiplier,
                shift,
            ]);
        }
        words.iter_mut().zip(&job.inputs).for_each(|(word, &address)| *word = address as u64);
        for (input, lane) in self.program.walked() {
            for (k, axis) in space.axes[..self.rank].iter().enumerate() {
                words[self.stride_word(k, input)] =
                    (axis.strides[input] * lane.size() as isize) as u64;
            }
        }
        words
    }

    fn axis_word(&self, axis: usize) -> usize {
        self.inputs.len() + self.scalars + axis * (3 + self.inputs.len())
    }

    fn stride_word(&self, axis: usize, input: usize) -> usize {
        self.axis_word(axis) + 3 + input
    }

    fn words(&self) -> usize {
        self.axis_word(self.rank).max(1)
    }

    pub fn ptx(&self) -> String {
        let operands = format!("{}_param_0[8]", self.entry());
        let mut kernel = ptx::frame(self.entry())
            .replace(&operands, &format!("operands[{}]", 8 * self.words()))
            .replace("//#declare", &self.declarations())
            .replace("//#evaluate", &self.evaluation());
        if let Some((step, merge, lane)) = self.reducer {
            kernel = kernel
                .replace("//#step", &combination(step, lane, self.program.result()))
                .replace("//#merge", &combination(merge, lane, lane));
        }
        [ptx::header(), &ptx::support(&kernel), &kernel].concat()
    }

    /// Declares the spliced code's registers. `%v<reg>_<j>` is the value of step `reg` for element
    /// `j`.
    fn declarations(&self) -> String {
        let mut text = String::from(
            ".reg .b64 %at<4>, %value<4>, %total, %next, %rest, %quotient, %word;
            .reg .b32 %flags, %shift; .reg .pred %packed, %inside; mov.b32 %flags, 0;\n",
        );
        emit!(text, ".reg .b64 %address<{}>;", self.inputs.len().max(1));
        for (reg, step) in self.program.steps.iter().enumerate() {
            emit!(text, ".reg .b{} %v{reg}_<4>;", bits(step.lane));
        }
        text
    }

    /// Emits code that sets `%address<input>` to the address of each input's element `j`.
    fn locate(&self, text: &mut String, j: usize) {
        for (input, lane) in self.program.walked() {
            emit!(text, "ld.param.b64 %address{input}, [operands+{}];", 8 * input);
            if self.inputs[input] == Access::Dense {
                emit!(
                    text,
                    "mad.lo.s64 %address{input}, %at{j}, {}, %address{input};",
                    lane.size()
                );
            }
        }
        emit!(text, "mov.b64 %quotient, %at{j};");
        for axis in 0..self.rank {
            emit!(text, "mov.b64 %rest, %quotient;");
            if axis + 1 < self.rank {
                let offset = 8 * self.axis_word(axis);
                emit!(text, "ld.param.b64 %word, [operands+{}];", offset + 8);
                emit!(text, "ld.param.b32 %shift, [operands+{}];", offset + 16);
                emit!(
                    text,
                    "mul.hi.u64 %quotient, %rest, %word; shr.u64 %quotient, %quotient, %shift;"
                );
                emit!(text, "ld.param.b64 %word, [operands+{offset}];");
                emit!(text, "mul.lo.s64 %word, %word, %quotient; sub.s64 %rest, %rest, %word;");
            }
            for (input, _) in
                self.program.walked().filter(|&(input, _)| self.inputs[input] != Access::Dense)
            {
                emit!(
                    text,
                    "ld.param.b64 %word, [operands+{}];",
                    8 * self.stride_word(axis, input)
                );
                emit!(text, "mad.lo.s64 %address{input}, %rest, %word, %address{input};");
            }
        }
    }

    /// Loads all inputs before any op runs, so that the loads are in flight together.
    fn loads(&self, text: &mut String) {
        let loads =
            self.program.steps.iter().enumerate().filter_map(|(reg, step)| match step.instr {
                Instr::Input(input) => Some((format!("%v{reg}_"), input, 8 * step.lane.size())),
                _ => None,
            });
        emit!(text, "@!%packed bra SINGLY;");
        self.locate(text, 0);
        for (v, input, bits) in loads.clone() {
            let address = format!("%address{input}");
            if self.inputs[input] == Access::Strided {
                emit!(text, "ld.param.b64 %word, [operands+{}];", 8 * self.stride_word(0, input));
                for j in 0..4 {
                    emit!(
                        text,
                        "ld.global.nc.u{bits} {v}{j}, [{address}]; add.s64 {address}, {address}, %word;"
                    );
                }
            } else if bits == 64 {
                emit!(text, "ld.global.nc.v2.u64 {{{v}0, {v}1}}, [{address}];");
                emit!(text, "ld.global.nc.v2.u64 {{{v}2, {v}3}}, [{address}+16];");
            } else {
                emit!(text, "ld.global.nc.v4.u{bits} {{{v}0, {v}1, {v}2, {v}3}}, [{address}];");
            }
        }
        emit!(text, "bra LOADED;\nSINGLY:");
        for j in 0..4 {
            self.locate(text, j);
            for (v, input, bits) in loads.clone() {
                emit!(text, "ld.global.nc.u{bits} {v}{j}, [%address{input}];");
            }
        }
        emit!(text, "LOADED:");
    }

    /// Emits a gather, scatter or store of `value` for element `j`. `bounds` names the registers of
    /// the offset and its limit, and is empty for a store.
    fn memory_op(
        &self,
        text: &mut String,
        (op, input): (MemoryOp, usize),
        lane: Lane,
        j: usize,
        value: &str,
        bounds: &[String],
    ) {
        let (address, size) = (format!("%address{input}"), lane.size());
        if let [offset, limit] = bounds {
            emit!(text, "ld.param.b64 {address}, [operands+{}];", 8 * input);
            emit!(text, "mad.lo.s64 {address}, {offset}, {size}, {address};");
            emit!(text, "setp.lt.u64 %inside, {offset}, {limit};");
        } else {
            self.locate(text, j);
        }
        match op {
            MemoryOp::Gather => {
                emit!(text, "@%inside ld.global.nc.u{} {value}, [{address}];", 8 * size)
            }
            MemoryOp::Scatter => {
                emit!(text, "@%inside st.global.u{} [{address}], {value};", 8 * size)
            }
            MemoryOp::Store => emit!(text, "st.global.u{} [{address}], {value};", 8 * size),
        }
    }

    fn evaluation(&self) -> String {
        let mut text = String::new();
        self.loads(&mut text);
        let steps = &self.program.steps;
        for j in 0..4 {
            let name = |reg: usize| format!("%v{reg}_{j}");
            for (reg, step) in steps.iter().enumerate() {
                let own = name(reg);
                match &step.instr {
                    Instr::Input(_) => {}
                    Instr::Scalar(index) => {
                        let offset = 8 * (self.inputs.len() + index);
                        emit!(text, "ld.param.b{} {own}, [operands+{offset}];", bits(step.lane));
                    }
                    Instr::Memory(op, input, args) => {
                        let names: Vec<_> = args.iter().copied().map(name).collect();
                        emit!(text, "mov.b{} {own}, {};", bits(step.lane), names[0]);
                        self.memory_op(&mut text, (*op, *input), step.lane, j, &own, &names[1..]);
                    }
                    Instr::Position => emit!(text, "mov.b64 {own}, %at{j};"),
                    Instr::Apply(op, args) => {
                        let names: Vec<_> = args.iter().copied().map(name).collect();
                        tagged(&mut text, step.tag, |text| {
                            splice(text, *op, steps[args[0]].lane, &names, &own)
                        });
                    }
                }
            }
            emit!(
                text,
                "cvt.u64.u{} %value{j}, {};",
                bits(self.program.result()),
                name(self.program.result)
            );
        }
        text
    }
}

/// Returns the PTX for `%total = op(%total, %next)`.
fn combination(op: Op, total: Lane, next: Lane) -> String {
    let (wide, narrow) = (bits(total), bits(next));
    let mut text = format!("{{ .reg .b{wide} %left, %combined; .reg .b{narrow} %right;\n");
    emit!(text, "cvt.u{wide}.u64 %left, %total; cvt.u{narrow}.u64 %right, %next;");
    splice(&mut text, op, total, &["%left".into(), "%right".into()], "%combined");
    emit!(text, "cvt.u64.u{wide} %total, %combined; }}");
    text
}

#[cfg(test)]
mod tests {
    use super::reciprocal;

    #[test]
    fn reciprocals_divide_exactly() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..100_000 {
            let divisor = (rng.usize(..) >> rng.u32(12..64)).max(2);
            let (multiplier, shift) = reciprocal(divisor);
            let multiple = (rng.usize(..) >> rng.u32(1..64)) / divisor * divisor;
            for n in [multiple, multiple.saturating_sub(1)] {
                assert_eq!(
                    ((n as u128 * u128::from(multiplier)) >> (64 + shift)) as usize,
                    n / divisor
                );
            }
        }
    }
}
