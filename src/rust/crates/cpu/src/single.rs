//! A program for one element, made ready once and run many times.
//!
//! Preparing a job for the tile interpreter takes far longer than computing one value, and a
//! compiled recursion consists of thousands of such jobs.

use mxnd_tensor::{Instr, Job, MemoryOp};
use smallvec::SmallVec;

use crate::Simd;
use crate::kernel::{self, Kernel};

/// One step of the program. Action `k` leaves its value in register `k`.
enum Action {
    Load { input: u8, size: u8 },
    Constant(u64),
    Call { kernel: Kernel, args: [u16; 3], tag: Option<u8> },
    Store { input: u8, size: u8, from: u16 },
}

pub struct Single {
    actions: Vec<Action>,
    /// The register and the size of the result, unless the program stores that itself.
    result: Option<(usize, u8)>,
}

/// # Safety
/// Both must be aligned for a value of `size` bytes, which is 1, 2, 4 or 8.
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, size: u8) {
    // SAFETY: the caller's duties.
    unsafe {
        match size {
            8 => *to.cast::<u64>() = *from.cast(),
            4 => *to.cast::<u32>() = *from.cast(),
            2 => *to.cast::<u16>() = *from.cast(),
            _ => *to = *from,
        }
    }
}

impl Single {
    /// None for a program that gathers or scatters.
    pub fn new(job: &Job, simd: Simd) -> Option<Single> {
        let (program, steps) = (&job.program, &job.program.steps);
        let action = |step: &mxnd_tensor::Step| {
            let (size, args) = (step.lane.size() as u8, step.instr.args());
            let regs = std::array::from_fn(|k| args.get(k).map_or(0, |&reg| reg as u16));
            Some(match step.instr {
                Instr::Input(input) => Action::Load { input: input.try_into().ok()?, size },
                // On a little-endian machine, a narrow value is in the first bytes of `bits`.
                Instr::Scalar(index) => Action::Constant(job.scalars[index].bits),
                Instr::Position => Action::Constant(0),
                Instr::Apply(op, _) => Action::Call {
                    kernel: kernel::mapping(op, steps[args[0]].lane, simd),
                    args: regs,
                    tag: step.tag,
                },
                Instr::Memory(MemoryOp::Store, input, _) => {
                    Action::Store { input: input.try_into().ok()?, size, from: regs[0] }
                }
                Instr::Memory(..) => return None,
            })
        };
        let result = (!program.writes()).then(|| (program.result, program.result().size() as u8));
        let actions = steps.iter().map(action).collect::<Option<_>>()?;
        (cfg!(target_endian = "little") && steps.len() <= u16::MAX.into())
            .then_some(Single { actions, result })
    }

    /// Runs the program and gives the flags raised. `address(k)` is the address of the element of
    /// input `k`.
    ///
    /// # Safety
    /// As for [`crate::Cpu::map`] over one position.
    pub unsafe fn run(&self, address: impl Fn(usize) -> usize, out: usize) -> u32 {
        let (mut room, mut flags) = (SmallVec::<[u64; 128]>::with_capacity(self.actions.len()), 0);
        let registers = room.as_mut_ptr();
        // SAFETY: there is a register for each action, which is written before a later one reads it.
        unsafe {
            let register = |number: usize| registers.add(number).cast::<u8>();
            for (own, action) in self.actions.iter().enumerate() {
                match *action {
                    Action::Load { input, size } => {
                        copy(address(input.into()) as _, register(own), size)
                    }
                    Action::Constant(bits) => registers.add(own).write(bits),
                    Action::Call { kernel, args, tag } => {
                        let raised = kernel(
                            &args.map(|arg| register(arg.into()).cast_const()),
                            register(own),
                            1,
                        );
                        flags |= tag.map_or(raised, |tag| u32::from(raised != 0) << tag);
                    }
                    Action::Store { input, size, from } => {
                        copy(register(from.into()), address(input.into()) as _, size);
                        copy(register(from.into()), register(own), size);
                    }
                }
            }
            self.result.inspect(|&(result, size)| copy(register(result), out as _, size));
        }
        flags
    }
}
