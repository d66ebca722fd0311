//! The tile interpreter, which runs a fused program over one tile of elements at a time.
//!
//! The caller splits its loop nest into an inner space and an outer space. A row is the inner space
//! at one point of the outer space, and a [`Tile`] is a rectangle of positions and rows.
//! [`Prepared`] plans the job once, and each thread runs it with an [`Evaluator`] of its own.

use std::ptr::null;

use mxnd_tensor::{Dims, Instr, Job, MemoryOp, Scalar, Space};
use smallvec::SmallVec;

use crate::copy::{Patch, copy, prefetch};
use crate::indexed::{by_offset, copy_back};
use crate::kernel::{self, Kernel};
use crate::memory::Line;
use crate::simd::Simd;

/// Prefetching starts when the inputs total this many bytes. Smaller ones are likely to be in the
/// cache already, so prefetching them only costs time.
const PREFETCH_FROM: usize = 20 << 20;
/// The most inputs to prefetch.
const STREAMS: usize = 6;

/// Positions `start..start + width` of the inner space, at `rows` neighbouring points of the
/// outer space from `row` on. The rows never run past the end of the outer space's first axis.
#[derive(Clone, Copy, Debug)]
pub struct Tile {
    pub start: usize,
    pub width: usize,
    pub row: usize,
    pub rows: usize,
}

impl Tile {
    pub fn len(&self) -> usize {
        self.width * self.rows
    }
}

enum Action {
    Load {
        input: usize,
        size: usize,
        dense: bool,
    },
    Constant(Scalar),
    /// An input that is the same in every row, such as a bias. Each evaluator loads it only once.
    Repeated {
        input: usize,
        size: usize,
    },
    Position,
    /// Applies an op. If a later step stores the results, `stored` has the index of the input that
    /// they go to and the size of one element, so that the op can write them there directly.
    Call {
        kernel: Kernel,
        args: [usize; 3],
        tag: Option<u8>,
        stored: Option<(usize, usize)>,
    },
    Memory {
        op: MemoryOp,
        input: usize,
        size: usize,
        args: [usize; 3],
    },
}

/// A job made ready for tiles of at most `capacity` elements; threads share it.
pub struct Prepared<'a> {
    job: &'a Job,
    inner: &'a Space,
    outer: &'a Space,
    simd: Simd,
    capacity: usize,
    /// For each step of the program, its action and the scratch slot that holds its values.
    actions: Vec<(Action, usize)>,
    slots: usize,
    /// `streams` is the most inputs to prefetch. `share` is the fraction of a tile, in 65536ths,
    /// that is prefetched at a time: once before each op, and once after the last.
    streams: usize,
    share: usize,
    /// Whether to prefetch the same positions of the next rows, rather than the memory that follows
    /// the current tile.
    descends: bool,
}

impl Action {
    /// Whether this action's slot is filled once for all tiles, so that no other step may reuse it.
    fn is_lasting(&self) -> bool {
        matches!(self, Action::Constant(_) | Action::Repeated { .. })
    }
}

impl<'a> Prepared<'a> {
    pub fn new(
        job: &'a Job,
        inner: &'a Space,
        outer: &'a Space,
        capacity: usize,
        simd: Simd,
    ) -> Self {
        Prepared::with_rows(job, [inner, outer], capacity, false, simd)
    }

    /// Like [`Prepared::new`], but lets the caller promise with `has_whole_rows` that `capacity`
    /// and every tile consist of whole rows. An input that is the same in each row is then loaded
    /// once.
    pub fn with_rows(
        job: &'a Job,
        [inner, outer]: [&'a Space; 2],
        capacity: usize,
        has_whole_rows: bool,
        simd: Simd,
    ) -> Self {
        let repeats =
            |input: usize| has_whole_rows && outer.axes.iter().all(|axis| axis.strides[input] == 0);
        let steps = &job.program.steps;
        let mut last_use: SmallVec<[usize; 16]> = SmallVec::from_elem(usize::MAX, steps.len());
        for (reg, step) in steps.iter().enumerate() {
            step.instr.args().iter().for_each(|&arg| last_use[arg] = reg);
        }
        last_use[job.program.result] = usize::MAX;
        // A slot is reused as soon as its value is dead, which keeps a long program in the L1
        // cache.
        let mut actions: Vec<(Action, usize)> = Vec::with_capacity(steps.len());
        let (mut slots, mut free) = (0, Dims::new());
        for (reg, step) in steps.iter().enumerate() {
            let reused = match step.instr {
                // A constant is filled in once, so only an equal one can share its slot.
                Instr::Scalar(index) => actions.iter().find_map(|(action, slot)| {
                    matches!(action, Action::Constant(value) if *value == job.scalars[index])
                        .then_some(*slot)
                }),
                Instr::Input(input) if repeats(input) => None,
                Instr::Memory(MemoryOp::Store, ..) => Some(0),
                _ => free.pop(),
            };
            let slot = reused.unwrap_or(slots);
            slots = slots.max(slot + 1);
            let args = step.instr.args();
            let regs = std::array::from_fn(|k| args.get(k).copied().unwrap_or(0));
            let action = match &step.instr {
                &Instr::Input(input) if repeats(input) => {
                    Action::Repeated { input, size: step.lane.size() }
                }
                &Instr::Input(input) => {
                    Action::Load { input, size: step.lane.size(), dense: inner.is_dense(input) }
                }
                &Instr::Scalar(index) => Action::Constant(job.scalars[index]),
                Instr::Position => Action::Position,
                Instr::Apply(op, _) => {
                    let kernel = kernel::mapping(*op, steps[args[0]].lane, simd);
                    Action::Call { kernel, args: regs, tag: step.tag, stored: None }
                }
                &Instr::Memory(op, input, _) => {
                    if let (Action::Call { stored, .. }, _) = &mut actions[regs[0]]
                        && op == MemoryOp::Store
                        && inner.is_dense(input)
                        && steps[regs[0]].lane.size() == step.lane.size()
                    {
                        *stored = Some((input, step.lane.size()));
                    }
                    Action::Memory { op, input, size: step.lane.size(), args: regs }
                }
            };
            for &arg in args.iter().filter(|&&arg| last_use[arg] == reg) {
                let (action, slot) = &actions[arg];
                if !action.is_lasting() && !free.contains(slot) {
                    free.push(*slot);
                }
            }
            actions.push((action, slot));
        }
        let bytes: usize = job.program.inputs().map(|(_, lane)| lane.size()).sum();
        let streams =
            if inner.points() * outer.points() * bytes >= PREFETCH_FROM { STREAMS } else { 0 };
        Prepared {
            job,
            inner,
            outer,
            simd,
            capacity,
            actions,
            slots,
            streams,
            share: (1 << 16) / (job.program.ops().count() + 1),
            descends: false,
        }
    }

    /// Turns prefetching off if the program only copies, for a caller that reads each tile straight
    /// through. With no ops to spread them over, the prefetches would all be issued at once and
    /// then leave memory idle.
    pub fn for_streaming_reader(self) -> Self {
        Prepared { streams: if self.job.program.is_copy() { 0 } else { self.streams }, ..self }
    }

    /// Sets whether prefetching looks ahead to the next rows. That suits a caller that takes a few
    /// adjacent tiles, and then the same positions of the rows that follow.
    pub fn descending(self, descends: bool) -> Self {
        Prepared { descends, ..self }
    }

    /// Whether the inputs are too large for the cache.
    pub fn is_from_memory(&self) -> bool {
        self.streams > 0
    }

    /// The prefetch distance for `input`: how many elements lie between the start of `tile` and the
    /// start of a tile that will be needed soon.
    fn lead(&self, input: usize, tile: &Tile) -> isize {
        match self.descends {
            true => self.outer.along(0, input).1 * tile.rows as isize,
            false => 2 * tile.len() as isize,
        }
    }

    /// The address of the elements of `input` for `tile`, or `None` if they are not contiguous.
    /// `input` must be dense over the inner space.
    #[inline]
    fn dense_place(&self, input: usize, size: usize, tile: &Tile) -> Option<*const u8> {
        let offset = || tile.start as isize + self.outer.offset(input, tile.row);
        (tile.rows == 1 || self.outer.along(0, input).1 == tile.width as isize)
            .then(|| self.job.inputs[input].wrapping_add_signed(offset() * size as isize) as _)
    }

    /// Returns the address of a dense tile that corresponds to the elements of `input` for `tile`.
    ///
    /// If those elements are contiguous already, that is their own address. Otherwise it is `to`,
    /// and `each` is called with the patches that map the strided elements to the dense tile at
    /// `to`. A load copies each patch to the tile, and a store copies it back.
    #[inline(always)]
    fn locate(
        &self,
        input: usize,
        size: usize,
        dense: bool,
        tile: &Tile,
        to: *mut u8,
        mut each: impl FnMut(&Patch),
    ) -> *const u8 {
        if let Some(place) = dense.then(|| self.dense_place(input, size, tile)).flatten() {
            return place;
        }
        let at = |offset: isize| {
            self.job.inputs[input].wrapping_add_signed(offset * size as isize) as *const u8
        };
        let across = self.outer.along(0, input).1;
        let (extent, step) = if dense { (usize::MAX, 1) } else { self.inner.along(0, input) };
        let [(count, jump), (depth, leap)] = [1, 2].map(|axis| self.inner.along(axis, input));
        let mut walk = Walk::new(self.inner, input, tile.start, dense);
        walk.offset += self.outer.offset(input, tile.row);
        let one_run = walk.index[0] + tile.width <= extent;
        if one_run && step == 1 && (tile.rows == 1 || across == tile.width as isize) {
            return at(walk.offset);
        }
        let mut done = 0;
        loop {
            let left = tile.width - done;
            let mut patch = Patch {
                from: at(walk.offset),
                strides: [step, across],
                to: to.wrapping_add(done * size),
                pitch: tile.width,
                width: left.min(extent - walk.index[0]),
                rows: tile.rows,
            };
            let mut runs = 1;
            if tile.rows == 1 && patch.width == extent && left > extent {
                // Put whole runs of the first axis in one patch, so that short runs share a call.
                runs = (left / extent).min(count - walk.index[1]);
                patch = Patch { strides: [step, jump], pitch: extent, rows: runs, ..patch };
            }
            // Whole planes of the first two axes reuse one patch, with only its addresses changed.
            let area = patch.width * runs;
            let planes = match walk.index.get(2) {
                Some(index) if tile.rows == 1 && area == extent * count => {
                    (left / area).min(depth - index)
                }
                _ => 1,
            };
            for _ in 0..planes {
                each(&patch);
                patch.from = patch.from.wrapping_offset(leap * size as isize);
                patch.to = patch.to.wrapping_add(area * size);
            }
            done += area * planes;
            if done == tile.width {
                return to;
            }
            match planes {
                1 => walk.skip(self.inner, input, 1, runs),
                _ => walk.skip(self.inner, input, 2, planes),
            }
        }
    }
}

/// The index of a position in a space, and its offset in one input. It advances like an odometer,
/// so a position is split into indices by division only once for each tile.
struct Walk {
    index: Dims,
    offset: isize,
}

impl Walk {
    fn new(space: &Space, input: usize, mut position: usize, dense: bool) -> Walk {
        let mut walk = Walk { index: Dims::new(), offset: 0 };
        if dense {
            walk.index.push(position);
            walk.offset = position as isize;
            return walk;
        }
        for axis in &space.axes {
            walk.index.push(position % axis.extent);
            walk.offset += (position % axis.extent) as isize * axis.strides[input];
            position /= axis.extent;
        }
        walk
    }

    /// Moves to the start of the run that is `steps` further along axis `along`, which is not the
    /// first.
    fn skip(&mut self, space: &Space, input: usize, along: usize, mut steps: usize) {
        self.offset -= std::mem::take(&mut self.index[0]) as isize * space.axes[0].strides[input];
        for (axis, index) in space.axes.iter().zip(&mut self.index).skip(along) {
            *index += steps;
            self.offset += steps as isize * axis.strides[input];
            if *index < axis.extent {
                return;
            }
            self.offset -= std::mem::take(index) as isize * axis.strides[input];
            steps = 1;
        }
    }
}

/// One thread's uninitialised workspace, aligned to a cache line. It allocates extra bytes and
/// rounds the address up, because `malloc` is slow at aligned allocations.
pub struct Scratch(Vec<u8>);

impl Scratch {
    pub fn new(bytes: usize) -> Scratch {
        Scratch(Vec::with_capacity(bytes + align_of::<Line>()))
    }

    pub fn at(&mut self, offset: usize) -> *mut u8 {
        let start = self.0.as_mut_ptr();
        start.map_addr(|start| start.next_multiple_of(align_of::<Line>()) + offset)
    }
}

/// Writes `len` copies of `value` to `to`. The value's lane must be one that ops compute in, which
/// takes 4 or 8 bytes.
///
/// # Safety
/// `to` must be aligned and have room for them.
pub unsafe fn fill(to: *mut u8, len: usize, value: Scalar) {
    // SAFETY: the caller's duties.
    unsafe {
        match value.lane.size() {
            4 => (0..len).for_each(|i| to.cast::<u32>().add(i).write(value.bits as u32)),
            _ => (0..len).for_each(|i| to.cast::<u64>().add(i).write(value.bits)),
        }
    }
}

/// One thread's state for running a prepared job: its scratch slots, and the address of each step's
/// values for the current tile.
pub struct Evaluator<'a> {
    prepared: &'a Prepared<'a>,
    scratch: Scratch,
    slot_bytes: usize,
    values: SmallVec<[*const u8; 16]>,
    /// For each input that the previous tile read in place: the address at which a later tile
    /// probably starts, and how many bytes of it to prefetch at a time.
    streams: [(*const u8, usize); STREAMS],
    stream_count: usize,
    /// Whether the repeated inputs have been loaded.
    has_run: bool,
    pub flags: u32,
}

impl<'a> Evaluator<'a> {
    pub fn new(prepared: &'a Prepared<'a>) -> Self {
        // An extra cache line for each slot keeps the slots from mapping to the same cache sets.
        let slot_bytes = (prepared.capacity * 8).next_multiple_of(64) + 64;
        let mut scratch = Scratch::new(prepared.slots * slot_bytes);
        let mut filled = 0;
        for (action, slot) in &prepared.actions {
            if let Action::Constant(value) = action
                && *slot >= filled
            {
                filled = slot + 1;
                // SAFETY: a slot has room for `capacity` values of any lane.
                unsafe { fill(scratch.at(slot * slot_bytes), prepared.capacity, *value) };
            }
        }
        let values = SmallVec::from_elem(null(), prepared.actions.len());
        Evaluator {
            prepared,
            scratch,
            slot_bytes,
            values,
            streams: [(null(), 0); STREAMS],
            stream_count: 0,
            has_run: false,
            flags: 0,
        }
    }

    /// Runs the program over `tile`. Returns the address of the results, which are stored row after
    /// row and are valid until the next call.
    ///
    /// If there is a `target`, the step that produces the result writes there instead of to its
    /// slot. Some steps write nothing, such as an input that is read in place, so the address
    /// returned may still differ from `target`.
    ///
    /// # Safety
    /// The tile must lie in the prepared spaces, over which the job's inputs must be readable.
    /// `target` must have room for the results and overlap no input.
    pub unsafe fn run(&mut self, tile: &Tile, target: Option<*mut u8>) -> *const u8 {
        let prepared = self.prepared;
        assert!(tile.len() <= prepared.capacity);
        let last = prepared.job.program.result;
        let (mut streams, count) = (self.streams, std::mem::take(&mut self.stream_count));
        // Memory is idle while an op runs, and while the caller uses the results. So a share of a
        // later tile is prefetched before each of those. Prefetching more at once would only queue
        // up.
        let mut fetch = || {
            for (at, share) in &mut streams[..count] {
                prefetch(*at, *share);
                *at = at.wrapping_add(*share);
            }
        };
        for (reg, (action, slot)) in prepared.actions.iter().enumerate() {
            let own = self.scratch.at(slot * self.slot_bytes);
            let to = target.filter(|_| reg == last).unwrap_or(own);
            // SAFETY: `to` has room for the tile, and no live value is in its slot. The builder
            // checked each kernel's arguments against its row.
            self.values[reg] = unsafe {
                match *action {
                    Action::Constant(_) => own,
                    Action::Repeated { .. } if self.has_run => self.values[reg],
                    Action::Repeated { input, size } => {
                        let width = prepared.inner.points();
                        let all = Tile { start: 0, width, row: 0, rows: prepared.capacity / width };
                        prepared.locate(input, size, false, &all, own, |patch| {
                            copy(patch, size, prepared.simd)
                        })
                    }
                    Action::Load { input, size, dense } => {
                        let at = prepared.locate(input, size, dense, tile, to, |patch| {
                            copy(patch, size, prepared.simd)
                        });
                        if at != to && self.stream_count < prepared.streams {
                            let bytes = tile.len() * size;
                            let share = (bytes * prepared.share).div_ceil(64 << 16) * 64;
                            let next =
                                at.wrapping_offset(prepared.lead(input, tile) * size as isize);
                            self.streams[self.stream_count] = (next, share);
                            self.stream_count += 1;
                        }
                        at
                    }
                    Action::Memory { op: MemoryOp::Store, input, size, args } => {
                        let from = self.values[args[0]];
                        let place = prepared.locate(
                            input,
                            size,
                            prepared.inner.is_dense(input),
                            tile,
                            from.cast_mut(),
                            |patch| copy_back(patch, size),
                        );
                        if place != from {
                            place.cast_mut().copy_from_nonoverlapping(from, tile.len() * size);
                        }
                        from
                    }
                    Action::Memory { op, input, size, args } => {
                        let args = args.map(|arg| self.values[arg]);
                        by_offset(op == MemoryOp::Scatter, size)(
                            prepared.job.inputs[input],
                            args,
                            to,
                            tile.len(),
                        );
                        to
                    }
                    Action::Position => {
                        for row in 0..tile.rows {
                            let first = (tile.row + row) * prepared.inner.points() + tile.start;
                            let to = to.cast::<u64>().add(row * tile.width);
                            (0..tile.width).for_each(|i| to.add(i).write((first + i) as u64));
                        }
                        to
                    }
                    Action::Call { kernel, args, tag, stored } => {
                        // If the results will be stored contiguously, write them there directly.
                        let place = stored
                            .and_then(|(input, size)| prepared.dense_place(input, size, tile));
                        let to = place.map_or(to, <*const u8>::cast_mut);
                        fetch();
                        let flags = kernel(&args.map(|arg| self.values[arg]), to, tile.len());
                        self.flags |= tag.map_or(flags, |tag| u32::from(flags != 0) << tag);
                        to
                    }
                }
            };
        }
        fetch();
        self.has_run = true;
        self.values[last]
    }
}

/// Divides an outer space into bands, each of at most `rows` adjacent points along its first axis.
#[derive(Clone, Copy)]
pub struct Bands {
    extent: usize,
    rows: usize,
    per_run: usize,
    pub count: usize,
}

impl Bands {
    pub fn new(outer: &Space, rows: usize) -> Bands {
        let extent = outer.axes.first().map_or(1, |axis| axis.extent);
        let per_run = extent.div_ceil(rows);
        Bands { extent, rows, per_run, count: outer.points() / extent * per_run }
    }

    /// The first row of a band, and how many it has.
    pub fn get(&self, band: usize) -> (usize, usize) {
        let first = band % self.per_run * self.rows;
        (band / self.per_run * self.extent + first, self.rows.min(self.extent - first))
    }
}
