//! Bytes that never change once written, and the devices that have a copy of them.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use mxnd_cpu::{Borrowed, HostBuffer};
use mxnd_cuda::{DeviceBuffer, Gpu};
use mxnd_tensor::{DType, Job, Lane, Layout, Result, Space};

use crate::{Device, memory, settings};

pub(crate) enum Host {
    Owned(HostBuffer),
    Borrowed(Borrowed),
}

/// A copy is added when a device needs one, and stays at its address until the storage dies.
pub(crate) struct Storage {
    pub bytes: usize,
    host: OnceCell<Host>,
    gpus: RefCell<Vec<DeviceBuffer>>,
}

impl Storage {
    pub fn on_host(host: Host, bytes: usize) -> Rc<Storage> {
        Rc::new(Storage { bytes, host: host.into(), gpus: RefCell::default() })
    }

    /// Unfilled storage and its address. It must be filled before anyone else sees it.
    pub fn allocate(device: Device, bytes: usize) -> Result<(Rc<Storage>, usize)> {
        Ok(match device {
            Device::Cpu => {
                let buffer = memory::on_host(bytes)?;
                let address = buffer.address();
                (Storage::on_host(Host::Owned(buffer), bytes), address)
            }
            Device::Gpu(id) => {
                let buffer = memory::on_gpu(Gpu::open(id)?, bytes)?;
                let address = buffer.address();
                (
                    Rc::new(Storage { bytes, host: OnceCell::new(), gpus: vec![buffer].into() }),
                    address,
                )
            }
        })
    }

    /// The address of the copy on `device`, if there is one.
    pub fn find(&self, device: Device) -> Option<usize> {
        match device {
            Device::Cpu => self.host.get().map(|host| match host {
                Host::Owned(buffer) => buffer.address(),
                Host::Borrowed(memory) => memory.address(),
            }),
            Device::Gpu(id) => self
                .gpus
                .borrow()
                .iter()
                .find(|copy| copy.gpu().id == id)
                .map(DeviceBuffer::address),
        }
    }

    /// A GPU that has a copy, and its address there.
    pub fn holder(&self) -> Option<(&'static Gpu, usize)> {
        self.gpus.borrow().first().map(|copy| (copy.gpu(), copy.address()))
    }

    /// The address of the copy on `device`, which is made if need be.
    pub fn address(&self, device: Device) -> Result<usize> {
        if let Some(address) = self.find(device) {
            return Ok(address);
        }
        match device {
            Device::Cpu => {
                let (gpu, from) = self.holder().expect("storage has a copy somewhere");
                let buffer = memory::on_host(self.bytes)?;
                let to = buffer.address();
                // SAFETY: both copies hold `self.bytes`.
                unsafe {
                    gpu.download(from, self.bytes, |range, stage| {
                        copy_bytes(stage, to + range.start, range)
                    })
                }?;
                self.host.get_or_init(|| Host::Owned(buffer));
            }
            Device::Gpu(id) => {
                let (gpu, from) = (Gpu::open(id)?, self.address(Device::Cpu)?);
                let buffer = memory::on_gpu(gpu, self.bytes)?;
                // SAFETY: both copies hold `self.bytes`.
                unsafe {
                    gpu.upload(buffer.address(), self.bytes, |range, stage| {
                        copy_bytes(from + range.start, stage, range)
                    })
                }?;
                self.gpus.borrow_mut().push(buffer);
            }
        }
        self.address(device)
    }
}

/// Copies as many bytes as `range` has, with all threads.
unsafe fn copy_bytes(from: usize, to: usize, range: Range<usize>) {
    let lane = if (from | to | range.len()).is_multiple_of(4) { Lane::I32 } else { Lane::B8 };
    // SAFETY: the caller vouches for both ranges, and they are aligned for `lane`.
    unsafe {
        settings().cpu.map(&Job::copy(lane, from), &Space::flat(range.len() / lane.size(), 1), to)
    };
}

/// A typed view of storage. Its layout always stays within the storage.
#[derive(Clone)]
pub(crate) struct Stored {
    pub storage: Rc<Storage>,
    pub dtype: DType,
    pub layout: Layout,
}

impl Stored {
    /// An unfilled dense array whose axes run from fastest to slowest as in `axes`, and its address.
    pub fn allocate(
        device: Device,
        dtype: DType,
        dims: &[usize],
        axes: &[usize],
    ) -> Result<(Stored, usize)> {
        let len = mxnd_tensor::checked_len(dims)?;
        let (storage, address) = Storage::allocate(device, len * dtype.size())?;
        Ok((Stored { storage, dtype, layout: Layout::dense(dims, axes) }, address))
    }

    /// The address of the first element on `device`.
    pub fn address(&self, device: Device) -> Result<usize> {
        Ok(self.storage.address(device)? + self.layout.offset * self.dtype.size())
    }

    pub fn is_on(&self, device: Device) -> bool {
        self.storage.find(device).is_some()
    }
}
