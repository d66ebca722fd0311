//! Fused programs: straight-line code that computes one element. Both back ends run the same one.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::{Lane, Op, Scalar};

/// The index of an earlier step, which stands for its value.
pub type Reg = usize;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Instr {
    /// The current element of this input.
    Input(usize),
    /// This entry of the job's scalars. They stay out of the program so that a loop which only
    /// changes numbers reuses its GPU kernel.
    Scalar(usize),
    /// The current position in the space.
    Position,
    Apply(Op, SmallVec<[Reg; 3]>),
    /// Uses the memory of this input in some other way than reading its current element.
    Memory(MemoryOp, usize, SmallVec<[Reg; 3]>),
}

/// An access to the memory of an input. Offsets are `i64`, and count elements from the input's
/// address. An offset that is negative, NA or not below the limit touches nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemoryOp {
    /// `(value, offset, limit)`: the element at the offset, or `value` if the offset is out of
    /// range.
    Gather,
    /// `(value, offset, limit)`: writes the value at the offset. Which of several writes to one
    /// offset lasts is not defined.
    Scatter,
    /// `(value)`: writes the value to the input's current element.
    Store,
}

impl Instr {
    pub fn args(&self) -> &[Reg] {
        match self {
            Instr::Apply(_, args) | Instr::Memory(_, _, args) => args,
            _ => &[],
        }
    }

    pub fn writes(&self) -> bool {
        matches!(self, Instr::Memory(MemoryOp::Scatter | MemoryOp::Store, ..))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub instr: Instr,
    pub lane: Lane,
    /// A bit of [`crate::flag::TAGS`] that the step raises in place of any flags of its own, so that
    /// a warning can be traced to one step of a fused program.
    pub tag: Option<u8>,
}

/// A program has one result, and can store any number of other values on the way.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Program {
    pub steps: Vec<Step>,
    pub result: Reg,
}

impl Program {
    pub fn result(&self) -> Lane {
        self.steps[self.result].lane
    }

    /// Whether the program only copies its one input.
    pub fn is_copy(&self) -> bool {
        matches!(self.steps[..], [Step { instr: Instr::Input(_), .. }])
    }

    /// Whether the program writes its result itself, so that a map has none to store.
    pub fn writes(&self) -> bool {
        self.steps[self.result].instr.writes()
    }

    /// Each input whose current element is read or written, with its lane.
    pub fn walked(&self) -> impl Iterator<Item = (usize, Lane)> {
        self.steps.iter().filter_map(|step| match step.instr {
            Instr::Input(input) | Instr::Memory(MemoryOp::Store, input, _) => {
                Some((input, step.lane))
            }
            _ => None,
        })
    }

    /// The ops in order, each with the lane that selects its row of the table.
    pub fn ops(&self) -> impl Iterator<Item = (Op, Lane)> {
        self.steps.iter().filter_map(|step| match &step.instr {
            Instr::Apply(op, args) => Some((*op, self.steps[args[0]].lane)),
            _ => None,
        })
    }

    /// Each input that is read, with its lane.
    pub fn inputs(&self) -> impl Iterator<Item = (usize, Lane)> {
        self.steps.iter().filter_map(|step| match step.instr {
            Instr::Input(input) => Some((input, step.lane)),
            _ => None,
        })
    }

    /// Rough work for one element, where an addition is 1.
    pub fn cost(&self) -> usize {
        let accesses = self.steps.iter().filter(|step| matches!(step.instr, Instr::Memory(..)));
        1 + 4 * accesses.count() + self.ops().map(|(op, _)| op.cost()).sum::<usize>()
    }
}

/// A program with what it reads.
#[derive(Clone, Debug)]
pub struct Job {
    pub program: Arc<Program>,
    pub scalars: SmallVec<[Scalar; 4]>,
    /// The address of each input's element at position 0, in the memory of the back end.
    pub inputs: SmallVec<[usize; 4]>,
    /// The slot in which the back end reports this job's flags. Jobs without tags share slot 0.
    pub report: usize,
}

impl Job {
    pub fn copy(lane: Lane, address: usize) -> Job {
        let mut builder = Builder::default();
        let value = builder.input(0, lane);
        let mut job = builder.finish(value);
        job.inputs.push(address);
        job
    }
}

/// How a reduction combines values: two ops, and the accumulator's starting value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reducer {
    /// Takes an accumulator and a result of the program.
    pub step: Op,
    /// Takes two accumulators.
    pub merge: Op,
    pub identity: Scalar,
}

impl Reducer {
    pub fn new(step: Op, identity: Scalar) -> Reducer {
        let merge =
            if matches!(step, Op::AddWide | Op::AddTrue | Op::AddPresent) { Op::Add } else { step };
        Reducer { step, merge, identity }
    }

    /// The reducer for partial results of this one.
    pub fn merging(self) -> Reducer {
        Reducer { step: self.merge, ..self }
    }
}

#[derive(Default)]
pub struct Builder {
    pub(crate) steps: Vec<Step>,
    scalars: SmallVec<[Scalar; 4]>,
    /// The tag of the steps that are added from now on.
    pub tag: Option<u8>,
}

impl Builder {
    pub fn input(&mut self, input: usize, lane: Lane) -> Reg {
        self.push(Instr::Input(input), lane)
    }

    pub fn scalar(&mut self, value: impl Into<Scalar>) -> Reg {
        let value = value.into();
        self.scalars.push(value);
        self.push(Instr::Scalar(self.scalars.len() - 1), value.lane)
    }

    /// Which of the job's scalars the next one will be.
    pub fn next_scalar(&self) -> usize {
        self.scalars.len()
    }

    pub fn position(&mut self) -> Reg {
        self.push(Instr::Position, Lane::I64)
    }

    /// # Panics
    /// If the table has no such row: kernels read their arguments by the row's types.
    pub fn apply(&mut self, op: Op, args: &[Reg]) -> Reg {
        let lanes = args.iter().map(|&arg| self.steps[arg].lane);
        let row = op.row(self.steps[args[0]].lane);
        match row.filter(|row| lanes.clone().eq(row.args.iter().copied())) {
            Some(row) => self.push(Instr::Apply(op, args.into()), row.result),
            None => panic!("no row for {op:?} on {:?}", lanes.collect::<Vec<_>>()),
        }
    }

    pub fn memory_op(&mut self, op: MemoryOp, input: usize, args: &[Reg]) -> Reg {
        assert_eq!(args.len(), if op == MemoryOp::Store { 1 } else { 3 });
        assert!(args[1..].iter().all(|&arg| self.steps[arg].lane == Lane::I64));
        self.push(Instr::Memory(op, input, args.into()), self.steps[args[0]].lane)
    }

    /// Makes a job, which has no inputs yet. It keeps only the steps that write, and those that
    /// they or `result` depend on.
    pub fn finish(mut self, result: Reg) -> Job {
        let mut renamed: SmallVec<[Option<Reg>; 16]> =
            self.steps.iter().map(|step| step.instr.writes().then_some(0)).collect();
        renamed[result] = Some(0);
        for reg in (0..self.steps.len()).rev() {
            if renamed[reg].is_some() {
                self.steps[reg].instr.args().iter().for_each(|&arg| renamed[arg] = Some(0));
            }
        }
        renamed.iter_mut().flatten().enumerate().for_each(|(new, name)| *name = new);
        let mut names = renamed.iter();
        self.steps.retain_mut(|step| {
            if let Instr::Apply(_, args) | Instr::Memory(_, _, args) = &mut step.instr {
                args.iter_mut().for_each(|arg| *arg = renamed[*arg].unwrap_or_default());
            }
            names.next().is_some_and(Option::is_some)
        });
        let result = renamed[result].unwrap_or_default();
        Job {
            program: Arc::new(Program { steps: self.steps, result }),
            scalars: self.scalars,
            inputs: SmallVec::new(),
            report: 0,
        }
    }

    fn push(&mut self, instr: Instr, lane: Lane) -> Reg {
        self.steps.push(Step { instr, lane, tag: self.tag });
        self.steps.len() - 1
    }
}
