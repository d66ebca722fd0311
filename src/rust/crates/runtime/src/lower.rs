//! Turning the groups of a schedule into calls of a back end.

use foldhash::HashMap;
use mxnd_cpu::Single;
use mxnd_graph::{Block, Function, Item, Primitive, Tiling, coordinates, matrix_sizes};
use mxnd_tensor::{
    Builder, Contraction, DType, Dims, Factorisation, Fold, Job, Layout, Matrix, MemoryOp, Op,
    Product, Reducer, Reg, Scalar, ScatterAdd, Select, Softmax, Sort, Space, flag,
};
use smallvec::SmallVec;

use crate::schedule::{Access, Kernel, Role, Schedule};

/// A position in the buffer of an entry. For an input, it counts from the input's first element.
#[derive(Clone, Copy)]
pub(crate) struct Operand {
    pub entry: usize,
    /// In bytes, which may wrap below 0.
    pub offset: usize,
}

/// One call of a back end. Its addresses are filled in when it runs.
pub(crate) struct Launch {
    pub call: Call,
    pub operands: SmallVec<[Operand; 4]>,
    /// Where the result goes. This is None for a program that stores all its values itself.
    pub out: Option<Operand>,
}

pub(crate) enum Call {
    Fused(Box<Fused>),
    /// A map over one position, on the CPU. Only compiled plans have these.
    Single(Single),
    ScatterAdd(ScatterAdd),
    Sort(Sort),
    Select(Select),
    Softmax(Softmax),
    Product(Product),
    Contraction(Box<Contraction>),
    /// A factorisation, its [`matrix_sizes`], and the number of matrices.
    Factor(Factorisation, [usize; 3], usize),
    Replay(Function, usize),
}

pub(crate) struct Fused {
    pub job: Job,
    pub frame: Frame,
    /// The job's scalars that hold constants of the graph, as (index of the scalar, entry).
    pub constants: SmallVec<[(usize, usize); 4]>,
    /// For each of the program's warning tags, the entry whose work raises it.
    pub suspects: Vec<usize>,
}

/// The loop around a fused program.
pub(crate) enum Frame {
    Map(Space),
    Reduce(Fold, Reducer),
    /// The sizes are the numbers of positions before, along and after the scanned axis.
    Scan(Space, [usize; 3], Reducer),
}

impl Schedule<'_> {
    /// The launches of `group`, leaving out its first `skipped` kernels.
    pub fn launches(&self, group: usize, skipped: usize) -> Vec<Launch> {
        let own = &self.groups[group];
        let pieces = |kernel| {
            let lower = move |piece: Block| Lowering::new(self, group).launch(kernel, &piece);
            Kernel::pieces(kernel).into_iter().map(lower)
        };
        let routine = own.has_routine.then(|| self.routine(own.entry));
        own.kernels[skipped..].iter().flat_map(pieces).chain(routine).collect()
    }

    fn operand(&self, entry: usize, layout: &Layout) -> Operand {
        Operand { entry, offset: layout.offset.wrapping_mul(self.items[entry].dtype.size()) }
    }

    /// The launch of a primitive that is not fused, but has a routine in the back end that reads
    /// its inputs from memory.
    fn routine(&self, entry: usize) -> Launch {
        let item = &self.items[entry];
        let inputs = &item.inputs[usize::from(item.primitive.changes_input())..];
        let input = |k: usize| &self.items[inputs[k]];
        let (lane, dims, len) = (input(0).dtype.lane(), &item.layout.dims, item.layout.len());
        let call = match item.primitive {
            Primitive::Sort => {
                Call::Sort(Sort { lane, keys: 0, len: dims[0], lines: len / dims[0] })
            }
            Primitive::Select => Call::Select(Select {
                values: 0,
                starts: 0,
                ends: 0,
                ranks: 0,
                len: input(0).layout.len(),
                lines: len / dims[0],
                count: dims[0],
            }),
            Primitive::ScatterAdd => Call::ScatterAdd(ScatterAdd {
                lane,
                values: 0,
                offsets: 0,
                count: input(0).layout.len(),
                limit: len,
            }),
            Primitive::Softmax { axis, temperature, log } => {
                let (len, lines, temperature) =
                    (dims[axis], len / dims[axis], f64::from_bits(temperature));
                Call::Softmax(Softmax { lane, from: 0, counts: None, len, lines, temperature, log })
            }
            Primitive::Product => {
                let [left, right] = [0, 1].map(|k| &input(k).layout).map(|side| Matrix {
                    address: 0,
                    strides: [side.strides[0], side.strides[1], side.step(2)],
                });
                let (depth, batch) = (input(0).layout.dims[1], dims[2..].iter().product());
                Call::Product(Product {
                    lane,
                    left,
                    right,
                    rows: dims[0],
                    depth,
                    columns: dims[1],
                    batch,
                })
            }
            Primitive::Convolution(ref window) => {
                let layouts = [&input(1).layout, &input(0).layout, &item.layout];
                Call::Contraction(Contraction::of_convolution(lane, window, layouts).into())
            }
            Primitive::Factor(kind) => {
                let layouts: Vec<_> = (0..inputs.len()).map(|k| &input(k).layout).collect();
                Call::Factor(kind, matrix_sizes(&layouts), dims[1])
            }
            Primitive::Replay(ref function, output) => Call::Replay(function.clone(), output),
            _ => unreachable!("every other primitive has kernels"),
        };
        let operand = |&k: &usize| self.operand(Item::base(self.items, k), &self.items[k].layout);
        Launch {
            call,
            operands: inputs.iter().map(operand).collect(),
            out: Some(Operand { entry, offset: 0 }),
        }
    }
}

/// The state of building the program for one piece of a kernel.
struct Lowering<'a> {
    schedule: &'a Schedule<'a>,
    group: usize,
    builder: Builder,
    values: HashMap<Access, Reg>,
    /// The job's inputs, and how the kernel walks each.
    operands: Vec<(Operand, Layout)>,
    constants: SmallVec<[(usize, usize); 4]>,
    suspects: Vec<usize>,
}

impl<'a> Lowering<'a> {
    fn new(schedule: &'a Schedule<'a>, group: usize) -> Self {
        Lowering {
            schedule,
            group,
            builder: Builder::default(),
            values: HashMap::default(),
            operands: Vec::new(),
            constants: SmallVec::new(),
            suspects: Vec::new(),
        }
    }

    fn launch(mut self, kernel: &Kernel, piece: &Block) -> Launch {
        let (schedule, own) = (self.schedule, self.schedule.groups[self.group].entry);
        let part =
            |access: &Access| Access { entry: access.entry, layout: piece.of(&access.layout) };
        let (mut result, mut out) = (0, None);
        for (k, (values, place)) in kernel.outputs.iter().enumerate().rev() {
            let Access { entry, layout } = part(place);
            result = self.bits(&part(values), schedule.items[entry].dtype);
            if k == 0 && matches!(kernel.role, Role::Map) && layout.is_dense(&kernel.order) {
                out = Some(schedule.operand(entry, &layout));
            } else {
                let target = self.operand(entry, layout);
                result = self.builder.memory_op(MemoryOp::Store, target, &[result]);
            }
        }
        match &kernel.role {
            Role::Map => {}
            Role::Fold(values) => {
                (result, out) = (self.value(values), Some(Operand { entry: own, offset: 0 }))
            }
            Role::Scatter { values, offsets } => {
                let item = &schedule.items[own];
                let args = [
                    self.bits(values, item.dtype),
                    self.value(offsets),
                    self.builder.scalar(item.layout.len() as i64),
                ];
                let target = self.operand(own, Layout::column_major(&[]));
                result = self.builder.memory_op(MemoryOp::Scatter, target, &args);
            }
        }
        let Lowering { builder, operands, constants, suspects, .. } = self;
        let layouts: SmallVec<[_; 4]> = operands.iter().map(|operand| &operand.1).collect();
        let frame = frame(&schedule.items[own].primitive, &piece.dims, &kernel.order, &layouts);
        let fused = Fused { job: builder.finish(result), frame, constants, suspects };
        Launch {
            call: Call::Fused(Box::new(fused)),
            operands: operands.iter().map(|own| own.0).collect(),
            out,
        }
    }

    fn operand(&mut self, entry: usize, layout: Layout) -> usize {
        self.operands.push((self.schedule.operand(entry, &layout), layout));
        self.operands.len() - 1
    }

    /// Emits the steps that compute `access` and encode it for storing as `dtype`.
    fn bits(&mut self, access: &Access, dtype: DType) -> Reg {
        let value = self.value(access);
        self.builder.store(value, self.schedule.items[access.entry].dtype.widened(), dtype)
    }

    /// Emits the steps that load or compute `access`, in the type that its dtype widens to.
    fn value(&mut self, access: &Access) -> Reg {
        let (schedule, entry) = (self.schedule, access.entry);
        let item = &schedule.items[entry];
        if let Some(&known) = self.values.get(access) {
            return known;
        }
        let is_elsewhere = schedule.stored_by[entry].is_some_and(|group| group != self.group);
        let value = match &item.primitive {
            &Primitive::Constant(placeholder) => {
                self.constants.push((self.builder.next_scalar(), entry));
                self.builder.scalar(placeholder)
            }
            primitive if is_elsewhere || *primitive == Primitive::Input => {
                let input = self.operand(entry, access.layout.clone());
                self.builder.load(input, item.dtype)
            }
            Primitive::Iota(_) => self.position(&access.layout),
            Primitive::Concat(tiling) => self.joined(item, tiling, &access.layout),
            _ => {
                let inputs = schedule.pushed(access).expect("elements of each input");
                let args: SmallVec<[Reg; 3]> =
                    inputs.iter().map(|input| self.value(input)).collect();
                self.builder.tag = schedule.notes[entry].warns.then(|| self.tag(entry));
                let value = self.apply(item, &args);
                self.builder.tag = None;
                value
            }
        };
        self.values.insert(access.clone(), value);
        value
    }

    fn tag(&mut self, entry: usize) -> u8 {
        self.suspects.push(entry);
        flag::TAGS.start + self.suspects.len() as u8 - 1
    }

    fn apply(&mut self, item: &Item, args: &[Reg]) -> Reg {
        let (items, dtype) = (self.schedule.items, item.dtype);
        let first = &items[item.inputs[0]];
        match item.primitive {
            Primitive::Map(op) => self.builder.apply(op, args),
            Primitive::Cast => self.builder.cast(args[0], first.dtype.widened(), dtype),
            Primitive::Gather => {
                let still = Layout { offset: first.layout.offset, ..Layout::column_major(&[]) };
                let table = self.operand(Item::base(items, item.inputs[0]), still);
                let builder = &mut self.builder;
                let absent = if dtype.bounds().is_some() {
                    Scalar::new(0.0, dtype.lane())
                } else {
                    Scalar::na(dtype.lane())
                };
                let absent = builder.scalar(absent);
                let args = [
                    builder.store(absent, dtype.widened(), dtype),
                    args[0],
                    builder.scalar(first.layout.len() as i64),
                ];
                let bits = builder.memory_op(MemoryOp::Gather, table, &args);
                builder.decode(bits, dtype)
            }
            _ => unreachable!("only elementwise work is fused"),
        }
    }

    /// Emits the elements of an iota that `layout` picks. At most one axis may be longer than 1.
    fn position(&mut self, layout: &Layout) -> Reg {
        let (builder, step) = (&mut self.builder, layout.strides.iter().sum::<isize>());
        let mut value = builder.position();
        for (op, number, neutral) in [(Op::Mul, step as i64, 1), (Op::Add, layout.offset as i64, 0)]
        {
            if number != neutral {
                let number = builder.scalar(number);
                value = builder.apply(op, &[value, number]);
            }
        }
        value
    }

    /// Emits the elements of a concat that `layout` picks. They must all lie in one block.
    fn joined(&mut self, item: &Item, tiling: &Tiling, layout: &Layout) -> Reg {
        let (items, corner) = (self.schedule.items, coordinates(&item.layout, layout.offset));
        let found =
            tiling.blocks.iter().zip(&item.inputs).find(|(block, _)| block.contains(&corner));
        let (block, &part) = found.expect("blocks that fill the array");
        let start = corner.iter().zip(&block.start).map(|(at, first)| at - first).collect();
        let layout = Block { start, dims: layout.dims.clone() }
            .of(&items[part].layout.stretched(&block.dims));
        let access = Access { entry: Item::base(items, part), layout };
        if items[part].dtype == item.dtype {
            return self.value(&access);
        }
        let bits = self.bits(&access, item.dtype);
        self.builder.decode(bits, item.dtype)
    }
}

/// The loop for a kernel of `primitive` over `dims`, which it walks in `order`.
fn frame(primitive: &Primitive, dims: &[usize], order: &[usize], layouts: &[&Layout]) -> Frame {
    match *primitive {
        Primitive::Reduce(reducer, axes) => {
            let is_reduced = |axis: &usize| axes >> axis & 1 == 1;
            let (reduced, kept): (Dims, Dims) = order.iter().copied().partition(is_reduced);
            let along_memory = order.iter().find(|&&axis| dims[axis] > 1).is_none_or(is_reduced);
            let [kept, reduced] = [kept, reduced].map(|axes| Space::new(dims, &axes, layouts));
            Frame::Reduce(Fold { kept, reduced, along_memory }, reducer)
        }
        Primitive::Scan(reducer, axis) => {
            let sizes =
                [dims[..axis].iter().product(), dims[axis], dims[axis + 1..].iter().product()];
            Frame::Scan(Space::new(dims, order, layouts), sizes, reducer)
        }
        _ => Frame::Map(Space::new(dims, order, layouts)),
    }
}
