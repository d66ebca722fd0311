//! The array value: a node of the graph, with what the runtime knows about it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use mxnd_cpu::{Borrowed, HostBuffer};
use mxnd_graph::{Definition, Payload, Primitive};
use mxnd_tensor::scalar::Element;
use mxnd_tensor::{DType, Lane, Layout, Op, Result, Scalar, checked_len};
use smallvec::SmallVec;

use crate::bounds::Backlog;
use crate::recycle::History;
use crate::spill::Anchor;
use crate::storage::{Memory, Storage, Stored};
use crate::tape::{self, Marks};
use crate::warnings::{self, Suspect};
use crate::{Device, Placement, TINY, call, execute, memory};

pub(crate) type Node = mxnd_graph::Node<State>;
pub(crate) type Graph = mxnd_graph::Graph<State>;

/// The buffer of a leaf.
pub(crate) struct Value {
    pub storage: Rc<Storage>,
    anchor: Option<Anchor>,
}

impl Value {
    /// Whether nothing else refers to the storage, and its only copy is our own buffer on `device`.
    pub fn is_exclusive(&self, device: Device) -> bool {
        Rc::strong_count(&self.storage) == 1 + usize::from(self.anchor.is_some())
            && self.storage.is_only_on(device)
    }
}

pub(crate) struct State {
    pub placement: Placement,
    /// This is set exactly when the node has no definition.
    pub value: RefCell<Option<Value>>,
    /// The warning that the node's work may raise.
    pub suspect: RefCell<Option<Suspect>>,
    pub backlog: Cell<Backlog>,
    /// Whether R has been given the node or a view of it, and so may ask for it at any time.
    pub named: Cell<bool>,
    /// How many of the node's elements plans have computed so far, whether or not they kept them.
    pub computed: Cell<usize>,
    /// The device that computed them. Devices round some functions differently, so any
    /// recomputation stays on that device.
    pub device: Cell<Option<Device>>,
    pub history: History,
    pub marks: Marks,
}

impl State {
    fn new(placement: Placement, backlog: Backlog) -> State {
        State {
            placement,
            value: None.into(),
            suspect: None.into(),
            backlog: backlog.into(),
            named: false.into(),
            computed: 0.into(),
            device: None.into(),
            history: History::default(),
            marks: Marks::default(),
        }
    }

    pub fn storage(&self) -> Option<Rc<Storage>> {
        self.value.borrow().as_ref().map(|value| value.storage.clone())
    }

    pub fn set_value(&self, storage: Rc<Storage>) {
        let anchor = match self.placement {
            Placement::Pinned(device) => Anchor::on(device, &storage),
            Placement::Auto => None,
        };
        self.value.replace(Some(Value { storage, anchor }));
    }
}

impl Payload for State {
    /// Each warning belongs to its own call, so work that may warn is not merged.
    fn merges_with(&self, other: &State) -> bool {
        (self.placement, self.device.get()) == (other.placement, other.device.get())
            && self.suspect.borrow().is_none()
            && other.suspect.borrow().is_none()
    }
}

/// An immutable value. Clones are the same array.
#[derive(Clone)]
pub struct Array(pub(crate) Rc<Node>);

impl Array {
    pub(crate) fn of(stored: Stored, placement: Placement) -> Array {
        let Stored { storage, dtype, layout } = stored.narrowed();
        let state = State::new(placement, Backlog::of_buffer(&storage, dtype));
        state.set_value(storage);
        Array(Node::leaf(layout, dtype, state))
    }

    fn on_host(host: Memory, dims: &[usize], dtype: DType) -> Result<Array> {
        let storage = Storage::of(host, checked_len(dims)? * dtype.size());
        let layout = Layout::column_major(dims);
        Ok(Array::of(Stored { storage, dtype, layout }, Placement::Auto))
    }

    /// An array over memory that never changes.
    ///
    /// # Safety
    /// `memory` must hold an aligned, dense, column-major array of these dims and this dtype.
    pub unsafe fn borrowing(memory: Borrowed, dims: &[usize], dtype: DType) -> Result<Array> {
        Array::on_host(Memory::Borrowed(memory), dims, dtype)
    }

    /// # Safety
    /// As for [`Array::borrowing`], and nothing may write to `buffer` any more.
    pub unsafe fn owning(buffer: HostBuffer, dims: &[usize], dtype: DType) -> Result<Array> {
        Array::on_host(Memory::Host(buffer), dims, dtype)
    }

    /// A new column-major array, which starts as zeros and is then written by `fill`. `T` is either
    /// a byte or the type in which `dtype` is stored.
    pub fn filled<T: Element>(
        dims: &[usize],
        dtype: DType,
        fill: impl FnOnce(&mut [T]) -> Result<()>,
    ) -> Result<Array> {
        assert!(T::LANE == dtype.stored() || size_of::<T>() == 1);
        let bytes = checked_len(dims)? * dtype.size();
        let (buffer, len) = (memory::on_host(bytes)?, bytes / size_of::<T>());
        // SAFETY: the buffer is new and aligned, with room for `len`, and zero bits are a `T`.
        unsafe {
            let start = buffer.address() as *mut T;
            start.write_bytes(0, len);
            fill(std::slice::from_raw_parts_mut(start, len))?;
            Array::owning(buffer, dims, dtype)
        }
    }

    /// Makes a pending node, without checking its inputs or bounding its graph. The node goes on
    /// the tape if an input is traced. `layout` must not be empty.
    pub(crate) fn pending(
        primitive: Primitive,
        layout: Layout,
        dtype: DType,
        placement: Placement,
        inputs: &[&Array],
    ) -> Array {
        let traced = inputs.iter().any(|input| input.is_traced()).then(|| primitive.clone());
        let array = Array::unnoted(primitive, layout, dtype, placement, inputs);
        traced.inspect(|primitive| tape::note(&array, primitive, inputs));
        array
    }

    /// Like [`Array::pending`], but the node never goes on the tape.
    pub(crate) fn unnoted(
        primitive: Primitive,
        layout: Layout,
        dtype: DType,
        placement: Placement,
        inputs: &[&Array],
    ) -> Array {
        let inputs = inputs.iter().map(|input| input.0.clone()).collect();
        let definition = Definition { primitive, inputs };
        let state = State::new(placement, Backlog::of_work(&definition, &layout, dtype));
        Array(Node::new(definition, layout, dtype, state))
    }

    /// A number of a type that computes natively. It takes no memory in a fused program.
    pub fn constant(value: Scalar, dtype: DType) -> Array {
        assert!(dtype == dtype.widened() && value.lane == dtype.lane());
        let layout = Layout::column_major(&[]);
        Array::pending(Primitive::Constant(value), layout, dtype, Placement::Auto, &[])
    }

    pub fn number(value: f64, dtype: DType) -> Array {
        Array::constant(Scalar::new(value, dtype.lane()), dtype)
    }

    /// The value of this array, if it is a float constant or a view that repeats one.
    pub fn as_number(&self) -> Option<f64> {
        self.0.with_base(|base| match base.definition().as_ref()?.primitive {
            Primitive::Constant(Scalar { lane: Lane::F64, bits }) => Some(f64::from_bits(bits)),
            Primitive::Constant(Scalar { lane: Lane::F32, bits }) => {
                Some(f32::from_bits(bits as u32).into())
            }
            _ => None,
        })
    }

    /// The int64 vector 0, 1, 2, and so on. It takes no memory in a fused program.
    pub fn positions(len: usize, placement: Placement) -> Array {
        let iota = Primitive::Iota(len.max(1));
        let all = Array::pending(iota.clone(), iota.layout(&[]), DType::I64, placement, &[]);
        if len > 0 { all } else { all.view(Layout::column_major(&[0])) }
    }

    /// Records `op` on `args`, which must broadcast together and match a row of the op table.
    pub fn apply(op: Op, dtype: DType, args: &[&Array]) -> Result<Array> {
        Array::record_watched(Primitive::Map(op), dtype, args)
    }

    /// Like [`Array::apply`], for work that the caller knows cannot warn, such as computing
    /// offsets.
    pub fn apply_exact(op: Op, dtype: DType, args: &[&Array]) -> Result<Array> {
        Array::record(Primitive::Map(op), dtype, args)
    }

    /// Records a cast to a type that computes natively. An array that widens to it is left as is.
    pub fn cast(&self, dtype: DType) -> Result<Array> {
        // Widening an int32 loses nothing, so casting it back gives the original array.
        if let Some(Definition { primitive: Primitive::Cast, inputs }) = &*self.0.definition()
            && (inputs[0].dtype, self.dtype(), dtype) == (DType::I32, DType::I64, DType::I32)
        {
            return Ok(Array(inputs[0].clone()));
        }
        match self.dtype().widened() == dtype {
            true => Ok(self.clone()),
            false => Array::record_watched(Primitive::Cast, dtype, &[self]),
        }
    }

    /// Like [`Array::cast`], but never warns. The caller knows that `dtype` can hold the values.
    pub fn cast_exact(&self, dtype: DType) -> Result<Array> {
        match self.dtype().widened() == dtype {
            true => Ok(self.clone()),
            false => Array::record(Primitive::Cast, dtype, &[self]),
        }
    }

    /// The node for `primitive`, with the layout that its shape rule gives.
    pub(crate) fn node(primitive: Primitive, dtype: DType, inputs: &[&Array]) -> Result<Array> {
        let mut placements = inputs.iter().map(|input| input.placement());
        let placement = placements.try_fold(Placement::Auto, Placement::join)?;
        let layouts: SmallVec<[_; 3]> = inputs.iter().map(|input| &input.0.layout).collect();
        let layout = primitive.layout(&layouts);
        if checked_len(&layout.dims)? == 0 {
            return Array::full(&layout.dims, Scalar::new(0.0, dtype.lane()), dtype, placement);
        }
        Ok(Array::pending(primitive, layout, dtype, placement, inputs))
    }

    /// Adds a node to the graph. It is computed now only if it cannot wait.
    pub(crate) fn record(primitive: Primitive, dtype: DType, inputs: &[&Array]) -> Result<Array> {
        Array::node(primitive, dtype, inputs)?.bounded()
    }

    /// Like [`Array::record`], but links any warning that the work may raise to the present call.
    fn record_watched(primitive: Primitive, dtype: DType, inputs: &[&Array]) -> Result<Array> {
        let flag = warnings::of(&primitive, inputs[0].dtype(), dtype);
        let array = Array::node(primitive, dtype, inputs)?;
        let Some(flag) = flag.filter(|_| !array.is_empty()) else { return array.bounded() };
        let suspect = call::origin_for(&array).map(|origin| Suspect { origin, flag });
        if array.is_compiled() {
            tape::keep_suspect(&array, suspect);
            array.0.state.suspect.replace(Some(Suspect::silent()));
            return Ok(array);
        }
        array.0.state.suspect.replace(suspect);
        if array.len() < TINY.get() && array.device() == Device::Cpu {
            array.stored()?;
        }
        array.bounded()
    }

    pub fn dims(&self) -> &[usize] {
        &self.0.layout.dims
    }

    /// How the values lie in memory, or will once they are computed.
    pub fn layout(&self) -> &Layout {
        &self.0.layout
    }

    pub fn len(&self) -> usize {
        self.0.layout.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    pub fn placement(&self) -> Placement {
        self.0.state.placement
    }

    pub fn is(&self, other: &Array) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    /// The array whose buffer has these values: the one that this is a view of, or else itself.
    pub fn base(&self) -> Array {
        Array(self.0.with_base(Rc::clone))
    }

    pub fn is_pending(&self) -> bool {
        !self.0.with_base(|base| base.is_leaf())
    }

    pub(crate) fn if_stored(&self) -> Option<Stored> {
        let storage = self.0.with_base(|base| base.state.storage())?;
        Some(Stored { storage, dtype: self.dtype(), layout: self.0.layout.clone() })
    }

    /// Returns the stored values, and first computes them if they are pending. Their buffer cannot
    /// be recycled while the result is held.
    pub(crate) fn stored(&self) -> Result<Stored> {
        if self.is_pending() {
            execute::compute(&[self.base()])?;
        }
        self.0.with_base(|base| base.state.history.touch());
        Ok(self.if_stored().expect("values that were just computed"))
    }

    /// Computes the array and waits for its device.
    pub fn wait(&self) -> Result<()> {
        match self.stored()?.storage.holder() {
            Some(id) if !mxnd_cuda::forked() => Device::Gpu(id).wait(),
            _ => Ok(()),
        }
    }
}
