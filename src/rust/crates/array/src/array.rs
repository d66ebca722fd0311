//! The array value: stored, or still a recipe.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use mxnd_cpu::{Borrowed, HostBuffer};
use mxnd_tensor::scalar::Element;
use mxnd_tensor::{DType, Dims, Layout, Op, Result, Scalar, broadcast, checked_len};
use smallvec::SmallVec;

use crate::context::Home;
use crate::graph::Graph;
use crate::spill::Anchor;
use crate::storage::{Memory, Storage, Stored};
use crate::warnings::Suspect;
use crate::{Device, Placement, call, memory, settings};

/// Shorter results are too many to a collection for its timing to matter.
const ANTICIPATE_FROM: usize = 1 << 18;

#[derive(Clone, Copy)]
pub(crate) enum Recipe {
    Constant(Scalar),
    /// Only for rank 1, where no order of axes can change it.
    Position,
    Cast,
    Apply(Op),
}

pub(crate) enum State {
    Stored(Stored),
    Pending(Recipe, SmallVec<[Use; 2]>),
}

/// An array as the argument of a pending one.
pub(crate) struct Use(pub Array);

impl Use {
    fn new(array: &Array) -> Use {
        array.0.uses.set(array.0.uses.get() + 1);
        Use(array.clone())
    }
}

impl Drop for Use {
    fn drop(&mut self) {
        self.0.0.uses.set(self.0.0.uses.get() - 1);
    }
}

pub(crate) struct Node {
    dims: Dims,
    dtype: DType,
    placement: Placement,
    /// Only ever goes from pending to stored.
    pub state: RefCell<State>,
    /// Pending arrays that have this one as an argument.
    pub uses: Cell<usize>,
    /// Times that this was computed on the way to something else, and not kept.
    pub passes: Cell<usize>,
    /// The warning that the pending work may raise.
    pub suspect: RefCell<Option<Suspect>>,
    anchor: OnceCell<Option<Anchor>>,
}

/// An immutable value. Clones are the same array.
#[derive(Clone)]
pub struct Array(pub(crate) Rc<Node>);

impl Array {
    fn new(dims: Dims, dtype: DType, placement: Placement, state: State) -> Array {
        Array(Rc::new(Node {
            dims,
            dtype,
            placement,
            state: state.into(),
            uses: 0.into(),
            passes: 0.into(),
            suspect: None.into(),
            anchor: OnceCell::new(),
        }))
    }

    pub(crate) fn of(stored: Stored, placement: Placement) -> Array {
        let stored = stored.narrowed();
        let (dims, dtype, storage) =
            (stored.layout.dims.clone(), stored.dtype, stored.storage.clone());
        if storage.dwarfs(stored.layout.len(), dtype) {
            call::note_burden();
        }
        let array = Array::new(dims, dtype, placement, State::Stored(stored));
        array.anchor(&storage);
        array
    }

    fn anchor(&self, storage: &Rc<Storage>) {
        if let Placement::Pinned(device) = self.placement() {
            self.0.anchor.get_or_init(|| Anchor::on(device, storage));
        }
    }

    pub(crate) fn is_anchored(&self) -> bool {
        self.0.anchor.get().is_some_and(Option::is_some)
    }

    fn on_host(host: Memory, dims: &[usize], dtype: DType) -> Result<Array> {
        let storage = Storage::of(host, checked_len(dims)? * dtype.size());
        Ok(Array::of(
            Stored { storage, dtype, layout: Layout::column_major(dims) },
            Placement::Auto,
        ))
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

    /// An array whose column-major values `fill` writes over zeros, as bytes or as their lane.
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

    /// A number of a type that computes natively. It takes no memory in a fused program.
    pub fn constant(value: Scalar, dtype: DType) -> Array {
        assert!(dtype == dtype.widened() && value.lane == dtype.lane());
        Array::new(
            Dims::new(),
            dtype,
            Placement::Auto,
            State::Pending(Recipe::Constant(value), SmallVec::new()),
        )
    }

    pub fn number(value: f64, dtype: DType) -> Array {
        Array::constant(Scalar::new(value, dtype.lane()), dtype)
    }

    /// The int64 vector 0, 1, 2, and so on. It takes no memory in a fused program.
    pub fn positions(len: usize, placement: Placement) -> Array {
        Array::new(
            Dims::from_elem(len, 1),
            DType::I64,
            placement,
            State::Pending(Recipe::Position, SmallVec::new()),
        )
    }

    /// Records `op` on arguments that broadcast together and whose lanes fit a row of it.
    pub fn apply(op: Op, dtype: DType, args: &[&Array]) -> Result<Array> {
        Array::record(Recipe::Apply(op), dtype, args)
    }

    /// Records a cast to a type that computes natively. An array that widens to it is left as is.
    pub fn cast(&self, dtype: DType) -> Result<Array> {
        // Widening an int32 loses nothing, so narrowing it again is no work.
        if let State::Pending(Recipe::Cast, args) = &*self.0.state.borrow()
            && (args[0].0.dtype(), self.dtype(), dtype) == (DType::I32, DType::I64, DType::I32)
        {
            return Ok(args[0].0.clone());
        }
        match self.dtype().widened() == dtype {
            true => Ok(self.clone()),
            false => Array::record(Recipe::Cast, dtype, &[self]),
        }
    }

    pub(crate) fn pending(recipe: Recipe, dtype: DType, args: &[&Array]) -> Result<Array> {
        let (mut dims, mut placement) = (Dims::new(), Placement::Auto);
        for arg in args {
            dims = broadcast(&dims, arg.dims()).expect("arguments that broadcast");
            placement = placement.join(arg.placement())?;
        }
        checked_len(&dims)?;
        let args = args.iter().map(|arg| Use::new(arg)).collect();
        Ok(Array::new(dims, dtype, placement, State::Pending(recipe, args)))
    }

    fn record(recipe: Recipe, dtype: DType, args: &[&Array]) -> Result<Array> {
        let array = Array::pending(recipe, dtype, args)?;
        if let Some(flag) = recipe.warning(args[0].dtype(), dtype) {
            array
                .0
                .suspect
                .replace(call::origin_for(&array).map(|origin| Suspect { origin, flag }));
        }
        let len = array.len();
        // Fused, an argument that is repeated would be computed again for each repeat.
        for arg in args.iter().filter(|arg| arg.len() < len && !arg.is_constant()) {
            arg.stored()?;
        }
        let mut graph = Graph::of(&array);
        while graph.is_too_large() {
            let Some(arg) = graph.costliest_argument() else { break };
            arg.stored()?;
            graph = Graph::of(&array);
        }
        let live = graph.inputs.iter().any(|input| input.storage.terms.live);
        if live || (len < settings().lazy_from && graph.route().0 == Device::Cpu) {
            array.store(graph)?;
        } else if len >= ANTICIPATE_FROM {
            memory::anticipate(graph.route().0, len * dtype.size())?;
        }
        Ok(array)
    }

    pub fn dims(&self) -> &[usize] {
        &self.0.dims
    }

    pub fn len(&self) -> usize {
        self.dims().iter().product()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    pub fn placement(&self) -> Placement {
        self.0.placement
    }

    /// Where work on this array alone would run. Nothing is computed.
    pub fn device(&self) -> Device {
        Graph::of(self).route().0
    }

    /// Where this array is, or its inputs are.
    pub(crate) fn home(&self) -> Home {
        self.if_stored().map_or_else(|| Graph::of(self).home(), |stored| stored.storage.home())
    }

    pub fn is(&self, other: &Array) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    pub fn is_constant(&self) -> bool {
        matches!(*self.0.state.borrow(), State::Pending(Recipe::Constant(_), _))
    }

    pub(crate) fn if_stored(&self) -> Option<Stored> {
        match &*self.0.state.borrow() {
            State::Stored(stored) => Some(stored.clone()),
            State::Pending(..) => None,
        }
    }

    /// The values, computed now if they were pending.
    pub(crate) fn stored(&self) -> Result<Stored> {
        self.if_stored().map_or_else(|| self.store(Graph::of(self)), Ok)
    }

    fn store(&self, graph: Graph) -> Result<Stored> {
        let stored = graph.settled()?.compute(self.dtype(), None)?;
        self.anchor(&stored.storage);
        self.0.state.replace(State::Stored(stored.clone()));
        self.0.suspect.take();
        Ok(stored)
    }
}
