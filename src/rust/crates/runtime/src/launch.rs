//! Giving one stage of a plan its buffers, and handing its launches to a back end.

use std::rc::Rc;

use mxnd_tensor::{Contraction, Job, Matrix, Product, Result, ScatterAdd, Select, Softmax, Sort};
use smallvec::SmallVec;

use crate::lower::{Call, Frame, Fused, Launch, Operand};
use crate::plan::{Output, Slot, Stage};
use crate::profile::{Activity, timed};
use crate::storage::Storage;
use crate::warnings::raise_from;
use crate::{Compiled, Device, recycle};

pub(crate) type Addresses = SmallVec<[usize; 4]>;

/// The memory of one run of a plan. Its lists have an element for each entry of the graph.
pub(crate) struct Buffers {
    /// Each entry's storage. Holding an input's storage keeps it from being recycled or donated.
    pub storages: SmallVec<[Option<Rc<Storage>>; 8]>,
    /// The bytes before the first element of each input.
    pub skipped: SmallVec<[usize; 8]>,
    /// The caller's memory for the last entry.
    pub destination: Option<usize>,
    /// Whether a result may take the buffer of an entry that is dead.
    pub reuses: bool,
    /// Tiny entries share one buffer and have no storage. This is the offset of each such entry in
    /// that buffer, and the buffer's address.
    pub packed: Option<(Rc<[Option<u32>]>, usize)>,
    /// Each entry's address on the device of the present stage.
    addresses: SmallVec<[usize; 8]>,
}

impl Buffers {
    pub fn new(entries: usize) -> Buffers {
        let zeros = || SmallVec::from_elem(0, entries);
        let storages = SmallVec::from_elem(None, entries);
        Buffers {
            storages,
            skipped: zeros(),
            destination: None,
            reuses: true,
            packed: None,
            addresses: zeros(),
        }
    }

    pub fn storage(&self, entry: usize) -> &Rc<Storage> {
        self.storages[entry].as_ref().expect("a buffer for each entry that is read")
    }

    /// Runs `stage` on `device`. `job` makes the job of a fused launch from its inputs' addresses.
    pub fn run(
        &mut self,
        stage: &Stage,
        device: Device,
        job: impl Fn(&Fused, Addresses) -> Result<Job>,
    ) -> Result<()> {
        for &(entry, _) in &stage.reads {
            self.addresses[entry] = match self.packed_address(entry) {
                Some(address) => address,
                None => self.storage(entry).address(device)? + self.skipped[entry],
            };
        }
        for output in &stage.outputs {
            self.addresses[output.entry] = match self.packed_address(output.entry) {
                Some(address) => address,
                None => self.provide(output, device)?,
            };
        }
        for launch in &stage.launches {
            // SAFETY: every layout in the plan stays within its entry's buffer, and no entry that a
            // stage reads shares a buffer with one that it writes, except where its routine allows that.
            unsafe { self.launch(launch, device, &job) }?;
        }
        if let Slot::Donated(donor) = stage.outputs[0].slot {
            self.storages[donor] = None;
        }
        Ok(())
    }

    fn packed_address(&self, entry: usize) -> Option<usize> {
        let (offsets, start) = self.packed.as_ref()?;
        Some(start + offsets[entry]? as usize)
    }

    /// Finds a buffer on `device` for `output`, and gives its address.
    fn provide(&mut self, output: &Output, device: Device) -> Result<usize> {
        let storage = match output.slot {
            Slot::Destination => return Ok(self.destination.expect("a destination")),
            Slot::Donated(donor) => self.storage(donor).clone(),
            Slot::Reused(other)
                if self.reuses
                    && self.storages[other]
                        .as_ref()
                        .is_some_and(|own| own.bytes >= output.bytes && own.is_only_on(device)) =>
            {
                self.storages[other].take().expect("a buffer")
            }
            _ => recycle::allocate(device, output.bytes)?,
        };
        let address = storage.address_for_writing(device)?;
        self.storages[output.entry] = Some(storage);
        Ok(address)
    }

    /// # Safety
    /// `self.addresses` must hold the address on `device` of each entry that `launch` uses.
    unsafe fn launch(
        &self,
        launch: &Launch,
        device: Device,
        job: &impl Fn(&Fused, Addresses) -> Result<Job>,
    ) -> Result<()> {
        let address = |own: &Operand| self.addresses[own.entry].wrapping_add(own.offset);
        let (out, input) =
            (launch.out.as_ref().map_or(0, address), |k| address(&launch.operands[k]));
        // SAFETY: the caller's duty, and lowering made each call to suit its operands.
        unsafe {
            match &launch.call {
                Call::Fused(fused) => {
                    let job = job(fused, launch.operands.iter().map(address).collect())?;
                    match &fused.frame {
                        Frame::Map(space) => device.map(&job, space, out),
                        Frame::Reduce(fold, reducer) => {
                            device.run(job.report, |it| it.reduce(&job, fold, *reducer, out))
                        }
                        Frame::Scan(space, sizes, reducer) => {
                            device.scan(&job, space, *sizes, *reducer, out)
                        }
                    }
                }
                Call::Single(single) => raise_from(
                    0,
                    timed(Activity::Kernel(device), 0, || Ok(single.run(input, out)))?,
                ),
                Call::ScatterAdd(work) => device.run(0, |it| {
                    it.scatter_add(
                        &ScatterAdd { values: input(0), offsets: input(1), ..*work },
                        out,
                    )
                }),
                Call::Sort(sort) => {
                    device.run(0, |it| it.order(&Sort { keys: input(0), ..*sort }, out))
                }
                Call::Select(work) => device.run(0, |it| {
                    let [values, starts, ends, ranks] = [0, 1, 2, 3].map(input);
                    let work = Select { values, starts, ends, ranks, ..*work };
                    it.selection().expect("a device that selects").select(&work, out)
                }),
                Call::Softmax(work) => {
                    let counts = launch.operands.get(1).map(address);
                    device
                        .run(0, |it| it.softmax(&Softmax { from: input(0), counts, ..*work }, out))
                }
                Call::Contraction(work) => {
                    let work = Contraction { factors: [input(1), input(0)], ..**work };
                    device.run(0, |it| it.contract(&work, out))
                }
                &Call::Factor(kind, sizes, count) => {
                    let inputs = [input(0), input(launch.operands.len() - 1)];
                    device.factorise(kind, sizes, count, inputs, out)
                }
                Call::Replay(function, output) => {
                    let compiled: &Compiled =
                        function.0.downcast_ref().expect("a compiled function");
                    let place = |own: &Operand| {
                        (
                            self.storage(own.entry).clone(),
                            self.skipped[own.entry].wrapping_add(own.offset),
                            0,
                        )
                    };
                    let result = compiled.again(launch.operands.iter().map(place), *output)?;
                    result.copy_part(0, result.bytes, device, out)
                }
                Call::Product(product) => {
                    let left = Matrix { address: input(0), ..product.left };
                    let right = Matrix { address: input(1), ..product.right };
                    device.run(0, |it| it.matmul(&Product { left, right, ..*product }, out))
                }
            }
        }
    }
}
