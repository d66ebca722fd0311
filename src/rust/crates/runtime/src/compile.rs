//! Compiling: turning the tape of a traced function into one plan.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use mxnd_cpu::Single;
use mxnd_graph::Primitive;
use mxnd_tensor::{DType, Layout, Result, flag};

use crate::array::Graph;
use crate::context::Home;
use crate::keep::{Keep, Note};
use crate::lower::{Call, Frame};
use crate::plan::{Plan, Slot, Structure};
use crate::replay::{Compiled, FIRST_WARNING, HANDLED, Input, MUTED, Output, Packing, Source};
use crate::speculate::Assumptions;
use crate::storage::Stored;
use crate::tape::{self, Recording, Step};
use crate::warnings::Suspect;
use crate::{Array, Device, Placement, execute, settings};

/// The traced work, rebuilt as new pending nodes. The original nodes will not do, since they may
/// have been computed and so have forgotten their inputs.
#[derive(Default)]
struct Rebuilt {
    /// The new node for each old one.
    nodes: HashMap<usize, Array>,
    /// The argument or fixed storage that each new leaf stands for.
    sources: HashMap<usize, Source>,
}

impl Rebuilt {
    fn leaf(&mut self, old: &Array, stored: Stored, source: Source) -> Array {
        let leaf = Array::of(stored, old.placement());
        self.sources.insert(leaf.id(), source);
        self.nodes.insert(old.id(), leaf.clone());
        leaf
    }

    /// Returns the new node for `old`. If `old` does not depend on the arguments, it is computed
    /// now and becomes a fixed input of the plan.
    fn node(&mut self, old: &Array) -> Result<Array> {
        let base = old.base();
        Ok(match self.nodes.get(&old.id()) {
            Some(new) => new.clone(),
            None if is_free(&base) => old.clone(),
            None if !base.is(old) => self.node(&base)?.view(old.layout().clone()),
            None => {
                let stored = old.detached()?.stored()?;
                self.leaf(old, stored.clone(), Source::Fixed(stored.storage))
            }
        })
    }

    /// Rebuilds `step`. `chosen` is the index of an input that the step is known to return
    /// unchanged.
    fn add(&mut self, step: &Step, chosen: Option<usize>) -> Result<()> {
        let Step { output, primitive, inputs, suspect } = step;
        let inputs = inputs.iter().map(|input| self.node(input)).collect::<Result<Vec<_>>>()?;
        let (first, layout) = (&inputs[chosen.unwrap_or(0)], output.layout());
        let is_same = || {
            (first.dtype(), first.placement()) == (output.dtype(), output.placement())
                && (first.dims(), &first.layout().strides) == (output.dims(), &layout.strides)
        };
        let new = match primitive {
            _ if (chosen.is_some() || *primitive == Primitive::Copy) && is_same() => first.clone(),
            // If a copy was optimised away, the view's new base may start at another offset.
            Primitive::View => {
                let offset = layout.offset + first.layout().offset - output.base().layout().offset;
                first.view(Layout { offset, ..layout.clone() })
            }
            _ => {
                let (inputs, place) = (inputs.iter().collect::<Vec<_>>(), output.placement());
                let new = Array::pending(
                    primitive.clone(),
                    layout.clone(),
                    output.dtype(),
                    place,
                    &inputs,
                );
                new.0.state.suspect.replace(suspect.clone());
                if matches!(primitive, Primitive::Softmax { .. }) {
                    new.0.state.device.set(output.0.state.device.get());
                }
                new
            }
        };
        self.nodes.insert(output.id(), new);
        Ok(())
    }
}

/// Whether a kernel can make these values as quickly as it could read them.
fn is_free(array: &Array) -> bool {
    let definition = array.0.definition();
    definition
        .as_ref()
        .is_some_and(|own| matches!(own.primitive, Primitive::Constant(_) | Primitive::Iota(_)))
}

/// The steps that `wanted` depend on, in order.
fn needed<'a>(steps: &'a [Step], wanted: &[Array]) -> Vec<&'a Step> {
    let mut ids: HashSet<usize> = wanted.iter().map(Array::id).collect();
    let is_needed = |step: &&Step| {
        let is_needed = ids.contains(&step.output.id());
        ids.extend(step.inputs.iter().filter(|_| is_needed).map(Array::id));
        is_needed
    };
    let mut steps: Vec<_> = steps.iter().rev().filter(is_needed).collect();
    steps.reverse();
    steps
}

/// Computes the inputs of `steps` that do not depend on the arguments. One plan computes them all,
/// so that they share work.
fn compute_fixed(steps: &[&Step]) -> Result<()> {
    let mut seen: HashSet<usize> = steps.iter().map(|step| step.output.id()).collect();
    let bases = steps.iter().flat_map(|step| &step.inputs).map(Array::base);
    let fixed: Vec<_> = bases
        .filter(|base| base.is_pending() && !is_free(base) && seen.insert(base.id()))
        .collect();
    if fixed.is_empty() { Ok(()) } else { execute::compute(&fixed) }
}

impl Compiled {
    /// Ends the trace for compiling, and plans the work for `results`, none of which may be empty.
    /// Returns None if they need values that were [made outside the graph](Array::made_from).
    pub fn new(results: &[Array]) -> Result<Option<Compiled>> {
        let Recording { steps, parameters, mut checks } = tape::end_recording();
        let mut wanted: Vec<_> =
            results.iter().chain(checks.iter().map(|check| &check.0)).cloned().collect();
        let (steps, mut rebuilt) = (needed(&steps, &wanted), Rebuilt::default());
        let mut home = Home::default();
        for (k, array) in parameters.iter().enumerate() {
            let Some(array) = array else { continue };
            home.gpu = home.gpu.or(array.if_stored().and_then(|own| own.storage.holder()));
            let stand_in = Stored::empty(array.dtype(), array.layout().clone());
            rebuilt.leaf(array, stand_in, Source::Parameter(k));
        }
        compute_fixed(&steps)?;
        let assumptions = Assumptions::new(&steps)?;
        for check in assumptions.checks() {
            wanted.push(check.0.clone());
            checks.push(check);
        }
        for step in steps {
            match step.primitive {
                Primitive::Input if rebuilt.nodes.contains_key(&step.output.id()) => {}
                Primitive::Input => return Ok(None),
                _ => rebuilt.add(step, assumptions.chosen(step))?,
            }
        }
        let mut outputs = Vec::new();
        for array in &wanted {
            outputs.push(rebuilt.node(array)?);
        }
        let checked = outputs.split_off(results.len());
        if !checks.is_empty() {
            let parts = checked.iter().map(|own| own.reshaped(&[1])).collect::<Result<Vec<_>>>()?;
            outputs.push(Array::concatenated(&parts, DType::F64));
        }
        // Each result needs a buffer that the plan fills, and that is at most twice its size.
        for output in &mut outputs {
            if !output.is_pending()
                || is_free(&output.base())
                || 2 * output.len() < output.base().len()
            {
                *output = output.copy_node(output.dtype(), None);
            }
        }
        let checks = checks.into_iter().map(|check| check.1).collect();
        Ok(Some(plan(&outputs, &rebuilt.sources, home, checks)))
    }
}

fn plan(
    outputs: &[Array],
    leaves: &HashMap<usize, Source>,
    mut home: Home,
    checks: Vec<f64>,
) -> Compiled {
    let bases: Vec<_> = outputs.iter().map(Array::base).collect();
    let mut graph = Graph::of(bases.iter().map(|base| &base.0));
    let (mut inputs, mut sources, mut pinned) = (Vec::new(), Vec::new(), None);
    // Only the sources that are read have a place in the plan.
    let mut places = HashMap::default();
    for (entry, (item, own)) in graph.items.iter().zip(&graph.entries).enumerate() {
        let array = Array(own.node.clone());
        if let Placement::Pinned(device) = array.placement() {
            pinned = pinned.filter(|&other| other != Device::Cpu).or(Some(device));
        }
        if item.primitive == Primitive::Input {
            let source = *places.entry(array.base().id()).or_insert_with_key(|id| {
                sources.push(leaves[id].clone());
                sources.len() - 1
            });
            if let Source::Fixed(storage) = &sources[source] {
                home.gpu = home.gpu.or(storage.holder());
            }
            inputs.push(Input {
                entry,
                source,
                skipped: array.layout().offset * item.dtype.size(),
            });
        }
    }
    let longest = graph.items.iter().map(|item| item.layout.len()).max().unwrap_or(0);
    let device = pinned.unwrap_or_else(|| Placement::Auto.route(longest, home).0);
    let notes = notes(&graph, device);
    let structure =
        Structure { items: std::mem::take(&mut graph.items), notes, has_destination: false };
    let mut plan = Plan::new(Rc::new(structure));
    let (warnings, is_watched) = bind(&mut plan, &graph);
    let output = |(array, &entry): (&Array, &usize)| Output {
        entry,
        dtype: array.dtype(),
        layout: array.layout().clone(),
        placement: array.placement(),
    };
    let outputs = outputs.iter().zip(&graph.roots).map(output).collect();
    let constants = graph.entries.iter().map(|entry| entry.constant).collect();
    let items = &plan.structure.items;
    let is_on_cpu = plan.stages.iter().all(|stage| stage.demand.device == Some(Device::Cpu));
    let work =
        is_on_cpu.then(|| items.iter().map(|item| item.cost(items) * item.layout.len()).sum());
    let (packing, capture) = (is_on_cpu.then(|| packing(&plan)).flatten(), Default::default());
    Compiled {
        plan,
        packing,
        work,
        device,
        sources,
        inputs,
        outputs,
        constants,
        checks,
        warnings,
        is_watched,
        capture,
    }
}

/// The notes for a compiled plan: only the results are kept, and all work that is not tied to a
/// device runs on `device`.
fn notes(graph: &Graph, device: Device) -> Vec<Note> {
    let mut notes = Vec::new();
    for (item, entry) in graph.items.iter().zip(&graph.entries) {
        let state = &entry.node.state;
        let device = match state.placement {
            _ if matches!(item.primitive, Primitive::Factor(_)) => Device::Cpu,
            Placement::Pinned(own) => own,
            Placement::Auto => state.device.get().unwrap_or(device),
        };
        let (device, warns) = (item.is_work().then_some(device), state.suspect.borrow().is_some());
        notes.push(Note {
            keep: Keep::No,
            device,
            pinned: true,
            warns,
            divisible: !warns,
            vast: false,
        });
    }
    graph.roots.iter().for_each(|&root| notes[root].keep = Keep::Yes);
    notes
}

/// Writes the constants into the plan's programs, and renumbers their warning tags so that a tag
/// means the same in every program. Returns the warning that each tag stands for, and whether any
/// step can raise a warning that is not muted.
fn bind(plan: &mut Plan, graph: &Graph) -> (Vec<Suspect>, bool) {
    let (mut warnings, mut is_watched) = (Vec::<Suspect>::new(), false);
    let mut tag_of = |entry: usize| {
        let suspect = graph.entries[entry].node.state.suspect.borrow().clone().expect("a suspect");
        if suspect.origin.silent.get() == u32::MAX {
            return MUTED;
        }
        is_watched = true;
        let is_same =
            |own: &Suspect| Rc::ptr_eq(&own.origin, &suspect.origin) && own.flag == suspect.flag;
        let place = warnings.iter().position(is_same).unwrap_or(warnings.len());
        if suspect.origin.name.get().is_none()
            || place >= usize::from(flag::TAGS.end - FIRST_WARNING)
        {
            return HANDLED;
        }
        warnings.extend((place == warnings.len()).then_some(suspect));
        FIRST_WARNING + place as u8
    };
    let launches = plan.stages.iter_mut().flat_map(|stage| {
        let is_on_cpu = stage.demand.device == Some(Device::Cpu);
        stage.launches.iter_mut().map(move |launch| (launch, is_on_cpu))
    });
    for (launch, is_on_cpu) in launches {
        let Call::Fused(fused) = &mut launch.call else { continue };
        for &(scalar, entry) in &fused.constants {
            fused.job.scalars[scalar] = graph.entries[entry].constant.expect("a constant");
        }
        for step in &mut std::sync::Arc::make_mut(&mut fused.job.program).steps {
            step.tag =
                step.tag.map(|tag| tag_of(fused.suspects[usize::from(tag - flag::TAGS.start)]));
        }
        if is_on_cpu
            && matches!(&fused.frame, Frame::Map(space) if space.points() == 1)
            && let Some(single) = Single::new(&fused.job, settings().cpu.simd)
        {
            launch.call = Call::Single(single);
        }
    }
    (warnings, is_watched)
}

/// Gives the tiny temporaries of `plan` places in one shared buffer, since allocating a buffer for
/// each would cost more than computing it.
fn packing(plan: &Plan) -> Option<Packing> {
    const TINY_BYTES: usize = 256;
    let outputs = || plan.stages.iter().flat_map(|stage| &stage.outputs);
    let (mut offsets, mut bytes) = (vec![None; plan.structure.items.len()], 0);
    for output in outputs().filter(|own| own.bytes <= TINY_BYTES && !own.is_kept) {
        offsets[output.entry] = Some(u32::try_from(bytes).ok()?);
        bytes += output.bytes.next_multiple_of(8);
    }
    for output in outputs() {
        if let Slot::Donated(donor) = output.slot {
            (offsets[donor], offsets[output.entry]) = (None, None);
        }
    }
    (bytes > 0).then(|| Packing { offsets: offsets.into(), bytes })
}
