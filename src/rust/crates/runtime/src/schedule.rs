//! Grouping the entries of a graph into kernels.
//!
//! Entries are visited from the results back to the inputs. So when one is reached, all its readers
//! have kernels, and each of those has left a request for the elements that it needs. The entry is
//! then either fused into the kernels that asked, or stored by a kernel that runs earlier.
//!
//! For example, in `sum(exp(x))` the reduction's kernel requests `exp(x)`. That is fused into the
//! kernel, which then requests `x` and reads it from memory.

use mxnd_graph::{Block, Item, Primitive, Tiling, push_view};
use mxnd_tensor::{Dims, Layout, Order, Space, flag};
use smallvec::SmallVec;

use crate::Device;
use crate::keep::{Keep, Note, READ_COST};

/// The limits of one kernel. They bound compile time, kernel parameters and scratch space; a longer
/// program would save next to no memory traffic.
const MAX_NODES: usize = 96;
const MAX_OPERANDS: usize = 20;
const MAX_COST: usize = 400;
/// A kernel that reads the parts of a concat in place is cut into pieces, each of which is one
/// launch. This is the most pieces that it may have.
const MAX_PIECES: usize = 27;
/// An entry is stored if computing it repeatedly would cost more than this many additions for each
/// value. The limit is higher for an array that does not fit the cache, which costs more to store.
const REPEAT_COST: usize = 8;
const LARGE_REPEAT_COST: usize = 16;
const LARGE_BYTES: usize = 16 << 20;
/// An entry with more requests than this is stored.
const MAX_REQUESTS: usize = 16;

/// Some elements of an entry: one for each position of a kernel.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    /// This is never a view.
    pub entry: usize,
    pub layout: Layout,
}

/// What a kernel does besides storing its outputs.
pub(crate) enum Role {
    Map,
    /// It feeds these values to its group's reduction or scan.
    Fold(Access),
    Scatter {
        values: Access,
        offsets: Access,
    },
}

pub(crate) struct Kernel {
    pub dims: Dims,
    /// The order in which it walks its axes, fastest first.
    pub order: Dims,
    pub role: Role,
    /// Each output, as the values to store and their destination. An output comes before those that
    /// it depends on.
    pub outputs: Vec<(Access, Access)>,
    /// The axis and position of each boundary between the kernel's pieces.
    pub cuts: Vec<(usize, usize)>,
    nodes: usize,
    operands: usize,
    cost: usize,
    suspects: usize,
}

/// The work that stores one entry, and any others that its kernel stores on the way.
pub(crate) struct Group {
    pub entry: usize,
    pub kernels: Vec<Kernel>,
    /// Whether the kernels, if there are any, are followed by a routine of the back end's.
    pub has_routine: bool,
    pub device: Option<Device>,
    pub pinned: bool,
    /// Each entry that is computed here, and how many of its elements.
    pub computed: Vec<(usize, usize)>,
}

/// A kernel's request for the values of an entry.
#[derive(Clone, PartialEq)]
struct Request {
    group: usize,
    kernel: usize,
    /// The elements, or None if the entry has to be in memory.
    layout: Option<Layout>,
}

pub(crate) struct Schedule<'a> {
    pub items: &'a [Item],
    pub notes: &'a [Note],
    /// The groups, in reverse order of running.
    pub groups: Vec<Group>,
    /// For each entry, the group that stores it, if any does.
    pub stored_by: Vec<Option<usize>>,
    requests: Vec<SmallVec<[Request; 1]>>,
    work: Vec<OwnWork>,
}

impl Kernel {
    fn new(dims: &[usize], order: Dims, role: Role) -> Kernel {
        let (outputs, cuts) = (Vec::new(), Vec::new());
        Kernel {
            dims: dims.into(),
            order,
            role,
            outputs,
            cuts,
            nodes: 0,
            operands: 0,
            cost: 0,
            suspects: 0,
        }
    }

    /// The boxes that the cuts divide the kernel into.
    pub fn pieces(&self) -> Vec<Block> {
        let mut pieces = vec![Block::whole(&self.dims)];
        for &(axis, at) in &self.cuts {
            for k in 0..pieces.len() {
                let (start, extent) = (pieces[k].start[axis], pieces[k].dims[axis]);
                if start < at && at < start + extent {
                    let mut rest = pieces[k].clone();
                    (rest.start[axis], rest.dims[axis]) = (at, start + extent - at);
                    pieces[k].dims[axis] = at - start;
                    pieces.push(rest);
                }
            }
        }
        pieces
    }

    /// The kernel's cuts if it also read a concat with `tiling`, or None if that makes too many
    /// pieces.
    fn cuts_with(&self, tiling: &Tiling) -> Option<Vec<(usize, usize)>> {
        let starts = tiling.blocks.iter().flat_map(|block| block.start.iter().copied().enumerate());
        let mut cuts: Vec<_> = starts.filter(|cut| cut.1 > 0).chain(self.cuts.clone()).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let count: usize = cuts.chunk_by(|a, b| a.0 == b.0).map(|along| along.len() + 1).product();
        (count <= MAX_PIECES).then_some(cuts)
    }
}

impl<'a> Schedule<'a> {
    pub fn new(items: &'a [Item], notes: &'a [Note]) -> Schedule<'a> {
        let (stored_by, requests) = (vec![None; items.len()], vec![SmallVec::new(); items.len()]);
        let work = own_work(items, notes);
        let mut schedule = Schedule { items, notes, groups: Vec::new(), stored_by, requests, work };
        for entry in (0..items.len()).rev().filter(|&k| items[k].primitive != Primitive::Input) {
            schedule.place(entry);
        }
        schedule
    }

    /// The elements of `input`, which may be a view, when it is broadcast to `dims`.
    fn access(&self, input: usize, dims: &[usize]) -> Access {
        Access {
            entry: Item::base(self.items, input),
            layout: self.items[input].layout.stretched(dims),
        }
    }

    /// Pushes `access` into the inputs of its elementwise entry, and returns the elements needed of
    /// each. A gather's table is left out. Returns None if strides cannot describe them.
    pub fn pushed(&self, Access { entry, layout }: &Access) -> Option<SmallVec<[Access; 3]>> {
        let item = &self.items[*entry];
        let push = |&input: &usize| {
            let layout = push_view(layout, &item.layout, &self.items[input].layout)?;
            Some(Access { entry: Item::base(self.items, input), layout })
        };
        item.inputs[usize::from(item.primitive == Primitive::Gather)..].iter().map(push).collect()
    }

    fn is_constant(&self, entry: usize) -> bool {
        matches!(self.items[entry].primitive, Primitive::Constant(_))
    }

    fn request(&mut self, group: usize, kernel: usize, entry: usize, layout: Option<Layout>) {
        let (is_free, request) =
            (self.is_constant(entry) && layout.is_some(), Request { group, kernel, layout });
        if self.requests[entry].iter().rev().take(MAX_REQUESTS).any(|other| *other == request) {
            return;
        }
        if let Some(kernel) = self.groups[group].kernels.get_mut(kernel) {
            *(if is_free { &mut kernel.nodes } else { &mut kernel.operands }) += 1;
        }
        if !is_free {
            self.requests[entry].push(request);
        }
    }

    fn place(&mut self, entry: usize) {
        let cost = self.work[entry].cost;
        let requests = std::mem::take(&mut self.requests[entry]);
        let (note, len) = (self.notes[entry], self.items[entry].layout.len());
        if requests.is_empty() && note.keep != Keep::Yes {
            return;
        }
        let needed: usize =
            requests.iter().map(|own| own.layout.as_ref().map_or(len, Layout::len)).sum();
        let is_kept = note.keep == Keep::Yes || (note.keep == Keep::IfNeeded && 2 * needed >= len);
        let allowed =
            if self.items[entry].bytes() < LARGE_BYTES { REPEAT_COST } else { LARGE_REPEAT_COST };
        let is_repeated =
            requests.len() > MAX_REQUESTS || needed.saturating_sub(len) * cost > allowed * len;
        let fuses = |request: &Request| {
            let same =
                |other: &&Request| (other.group, other.kernel) == (request.group, request.kernel);
            self.can_fuse(entry, request, requests.iter().take(MAX_REQUESTS).filter(same).count())
        };
        if is_kept || (is_repeated && !note.vast) || !requests.iter().all(fuses) {
            return self.store(entry, &requests);
        }
        for (k, request) in requests.iter().enumerate() {
            let layout = request.layout.clone().expect("elements");
            let count = if k == 0 { needed.min(len) } else { 0 };
            self.groups[request.group].kernels[request.kernel].operands -= 1;
            self.fuse(request.group, request.kernel, &Access { entry, layout }, count);
        }
    }

    /// Whether the kernel that made `request` could compute those elements of `entry` itself.
    /// `times` is the number of requests that this kernel has made for the entry.
    fn can_fuse(&self, entry: usize, request: &Request, times: usize) -> bool {
        let (item, note, group) =
            (&self.items[entry], self.notes[entry], &self.groups[request.group]);
        let Some(layout) = &request.layout else { return false };
        let kernel = &group.kernels[request.kernel];
        let is_whole = layout.len() == item.layout.len();
        if layout.repeats()
            || !(is_whole || note.divisible)
            || note.device.zip(group.device).is_some_and(|(own, other)| own != other)
        {
            return false;
        }
        // A kernel can be cut along the parts of a concat only if it is a map over the whole
        // concat. Otherwise it is better to store the work that reads concats than to store each
        // concat.
        let can_cut =
            matches!(kernel.role, Role::Map) && *layout == item.layout.stretched(&item.layout.dims);
        if let Primitive::Concat(tiling) = &item.primitive {
            return can_cut
                && is_join_of_views(self.items, entry)
                && kernel.cuts_with(tiling).is_some();
        }
        if self.work[entry].reads_join && !can_cut {
            return false;
        }
        // Fusing across a transpose would transpose every input, instead of only the one result.
        let transposes = is_whole && !layout.is_dense(&kernel.order) && !note.vast;
        let has_room = kernel.nodes + times * (1 + item.inputs.len()) <= MAX_NODES
            && kernel.operands + times * item.inputs.len() <= MAX_OPERANDS
            && (kernel.cost == 0 || kernel.cost + times * item.cost(self.items) <= MAX_COST)
            && (!note.warns || kernel.suspects + times <= flag::TAGS.len());
        match item.primitive {
            Primitive::Iota(_) => {
                has_room && layout.dims.iter().filter(|&&extent| extent > 1).count() <= 1
            }
            _ if !item.primitive.is_elementwise() || transposes || !has_room => false,
            _ => self.pushed(&Access { entry, layout: layout.clone() }).is_some(),
        }
    }

    /// Fuses `access` into a kernel, and requests the inputs that it needs. `count` is how many
    /// elements to record as computed.
    fn fuse(&mut self, group: usize, kernel: usize, access: &Access, count: usize) {
        let (items, note) = (self.items, self.notes[access.entry]);
        let (item, own) = (&items[access.entry], &mut self.groups[group]);
        (own.device, own.pinned) = (own.device.or(note.device), own.pinned || note.pinned);
        own.computed.push((access.entry, count));
        let totals = &mut own.kernels[kernel];
        totals.nodes += 1;
        totals.cost += item.cost(items);
        totals.suspects += usize::from(note.warns);
        if let Primitive::Concat(tiling) = &item.primitive {
            totals.cuts = totals.cuts_with(tiling).expect("few pieces");
            // Each piece reads just one of the parts.
            let operands = totals.operands + 1;
            for part in item.inputs.iter().map(|&part| Item::base(items, part)) {
                if !self.is_constant(part) {
                    self.request(group, kernel, part, None);
                }
            }
            self.groups[group].kernels[kernel].operands = operands;
            return;
        }
        if item.primitive == Primitive::Gather {
            self.request(group, kernel, Item::base(items, item.inputs[0]), None);
        }
        for Access { entry, layout } in self.pushed(access).expect("elements of each input") {
            self.request(group, kernel, entry, Some(layout));
        }
    }

    fn store(&mut self, entry: usize, requests: &[Request]) {
        let (item, note) = (&self.items[entry], self.notes[entry]);
        let shared = item.primitive.is_elementwise().then(|| self.kernel_to_share(entry, requests));
        let (group, layout) = shared.flatten().unwrap_or_else(|| {
            let Note { device, pinned, .. } = note;
            self.groups.push(Group {
                entry,
                kernels: Vec::new(),
                has_routine: false,
                device,
                pinned,
                computed: Vec::new(),
            });
            (self.groups.len() - 1, item.layout.stretched(&item.layout.dims))
        });
        self.stored_by[entry] = Some(group);
        if !item.primitive.is_elementwise() {
            self.groups[group].computed.push((entry, item.layout.len()));
            return self.open(group, entry);
        }
        let kernels = &mut self.groups[group].kernels;
        if kernels.is_empty() {
            kernels.push(Kernel::new(&layout.dims, item.layout.order(), Role::Map));
        }
        let access = Access { entry, layout };
        kernels[0].outputs.push((access.clone(), access.clone()));
        kernels[0].operands += 1;
        self.fuse(group, 0, &access, item.layout.len());
    }

    /// Finds a group whose kernel can store the elementwise `entry` as one more output, and the
    /// entry's layout in it. That is the first kernel to need the entry, or else an earlier one of
    /// the same shape.
    fn kernel_to_share(&self, entry: usize, requests: &[Request]) -> Option<(usize, Layout)> {
        let (item, note) = (&self.items[entry], self.notes[entry]);
        let fits = |group: usize, layout: Layout| {
            let own = &self.groups[group];
            let [kernel] = &own.kernels[..] else { return None };
            let primitive = &self.items[own.entry].primitive;
            let request = Request { group, kernel: 0, layout: Some(layout.clone()) };
            let fits = (primitive.is_elementwise()
                || matches!(primitive, Primitive::Copy | Primitive::Reduce(..)))
                && (layout.len(), &layout.dims) == (item.layout.len(), &kernel.dims)
                && layout.is_dense(&kernel.order)
                && kernel.operands + item.inputs.len() < MAX_OPERANDS
                && self.can_fuse(entry, &request, 1);
            fits.then_some((group, layout))
        };
        let first = requests.iter().map(|request| request.group).max();
        let mut firsts = requests.iter().filter(|request| Some(request.group) == first);
        if let (Some(request), None) = (firsts.next(), firsts.next())
            && let Some(found) =
                request.layout.clone().and_then(|layout| fits(request.group, layout))
        {
            return Some(found);
        }
        let earliest = self.groups.len().checked_sub(1).filter(|&group| Some(group) > first)?;
        let own = &self.groups[earliest];
        let is_alike = self.items[own.entry].primitive.is_elementwise()
            && (own.device, own.pinned) == (note.device, note.pinned);
        fits(earliest, item.layout.stretched(&item.layout.dims)).filter(|_| is_alike)
    }

    /// Makes the kernels for the group of an entry that is not elementwise, and requests their
    /// inputs.
    fn open(&mut self, group: usize, entry: usize) {
        let items = self.items;
        let (item, first) = (&items[entry], &items[items[entry].inputs[0]].layout);
        let columns = |dims: &[usize]| Order::Column.axes(dims.len());
        let copy = |schedule: &mut Self, input: usize, layout: Layout, order: Dims| {
            let mut kernel = Kernel::new(&layout.dims, order, Role::Map);
            let layout = layout.stretched(&layout.dims);
            kernel.outputs.push((schedule.access(input, &layout.dims), Access { entry, layout }));
            schedule.add_kernel(group, kernel);
        };
        let changes = item.primitive.changes_input();
        if changes {
            copy(self, item.inputs[0], Layout::column_major(&first.dims), columns(&first.dims));
        }
        match &item.primitive {
            Primitive::Copy => copy(self, item.inputs[0], item.layout.clone(), item.layout.order()),
            Primitive::Reduce(..) | Primitive::Scan(..) => {
                let order = match item.primitive {
                    Primitive::Scan(..) => columns(&first.dims),
                    _ => Space::best_order(&first.dims, &[first]),
                };
                let role = Role::Fold(self.access(item.inputs[0], &first.dims));
                self.add_kernel(group, Kernel::new(&first.dims, order, role));
            }
            Primitive::Concat(tiling) => {
                for (block, &part) in tiling.blocks.iter().zip(&item.inputs) {
                    copy(self, part, block.of(&item.layout), columns(&block.dims));
                }
            }
            Primitive::Update(region) => {
                copy(self, item.inputs[1], (**region).clone(), columns(&region.dims))
            }
            Primitive::Scatter => {
                let dims = &items[item.inputs[2]].layout.dims;
                let [values, offsets] = [1, 2].map(|k| self.access(item.inputs[k], dims));
                self.add_kernel(
                    group,
                    Kernel::new(dims, columns(dims), Role::Scatter { values, offsets }),
                );
            }
            // The back end has a routine for any other primitive, which reads from memory.
            _ => {
                self.groups[group].has_routine = true;
                for &input in &item.inputs[usize::from(changes)..] {
                    self.request(group, 0, Item::base(items, input), None);
                }
            }
        }
    }

    fn add_kernel(&mut self, group: usize, mut kernel: Kernel) {
        let mut needs: SmallVec<[Access; 2]> =
            kernel.outputs.iter().map(|own| own.0.clone()).collect();
        match &kernel.role {
            Role::Map => {}
            Role::Fold(values) => needs.push(values.clone()),
            Role::Scatter { values, offsets } => needs.extend([values.clone(), offsets.clone()]),
        }
        kernel.operands = 1;
        self.groups[group].kernels.push(kernel);
        for Access { entry, layout } in needs {
            self.request(group, self.groups[group].kernels.len() - 1, entry, Some(layout));
        }
    }
}

/// A summary of an entry's own work, together with the elementwise work that only this entry reads.
#[derive(Clone, Copy, Default)]
struct OwnWork {
    cost: usize,
    /// Whether the work reads a concat whose parts could be read in place.
    reads_join: bool,
}

fn is_join_of_views(items: &[Item], entry: usize) -> bool {
    matches!(items[entry].primitive, Primitive::Concat(_))
        && items[entry].inputs.iter().all(|&part| !items[part].is_work())
}

fn own_work(items: &[Item], notes: &[Note]) -> Vec<OwnWork> {
    let bases = |item: &'_ Item| {
        let mut bases: SmallVec<[_; 3]> =
            item.inputs.iter().map(|&k| Item::base(items, k)).collect();
        bases.dedup();
        bases
    };
    let mut readers = vec![0; items.len()];
    items.iter().filter(|item| item.is_work()).flat_map(bases).for_each(|base| readers[base] += 1);
    let mut all: Vec<OwnWork> = Vec::with_capacity(items.len());
    for item in items {
        let mut own = OwnWork::default();
        if item.primitive.is_elementwise() {
            own.cost = item.cost(items);
            for base in bases(item) {
                let is_kept = notes[base].keep != Keep::No;
                let input = match &items[base].primitive {
                    Primitive::Constant(_) => OwnWork::default(),
                    primitive if primitive.is_elementwise() && readers[base] == 1 && !is_kept => {
                        all[base]
                    }
                    _ => OwnWork {
                        cost: READ_COST,
                        reads_join: is_join_of_views(items, base) && !is_kept,
                    },
                };
                own = OwnWork {
                    cost: own.cost + input.cost,
                    reads_join: own.reads_join || input.reads_join,
                };
            }
        }
        all.push(own);
    }
    all
}
