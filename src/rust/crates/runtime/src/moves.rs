//! Copies that change the dtype or the device, and reading values on the host.

use std::ops::Range;
use std::rc::Rc;

use mxnd_cuda::Gpu;
use mxnd_tensor::scalar::Element;
use mxnd_tensor::{Builder, DType, Error, Kind, Layout, Order, Result, Space, checked_len, flag};

use crate::context::Home;
use crate::execute::{self, Destination};
use crate::profile::{Activity, timed};
use crate::storage::{Pin, Storage, Stored};
use crate::warnings::{self, raise, take_flags};
use crate::{Array, Device, Placement, recycle, spill};

/// Up to this many values are read by a plain copy.
const FEW: usize = 1024;

/// Dense column-major values on the host. While this lives, they are neither moved nor changed by
/// us.
pub struct HostView {
    pub address: usize,
    pin: Pin,
}

impl HostView {
    /// Whether no array reads the memory, so that it may be written.
    pub fn is_private(&self) -> bool {
        Rc::strong_count(&self.pin.0) == 1 && self.pin.0.is_own_host_buffer()
    }

    /// The values as an array that shares their memory.
    ///
    /// # Safety
    /// The view must be of these dims and this dtype, and must not be written while it is shared.
    pub unsafe fn array(&self, dims: &[usize], dtype: DType) -> Result<Array> {
        let storage = self.pin.0.clone();
        let offset = (self.address - storage.address(Device::Cpu)?) / dtype.size();
        let layout = Layout { offset, ..Layout::column_major(dims) };
        Ok(Array::of(Stored { storage, dtype, layout }, Placement::Auto))
    }
}

/// Converts the dense elements in one staging buffer of a transfer, with all threads.
struct Converter {
    from: DType,
    to: DType,
}

impl Converter {
    unsafe fn run(&self, from: usize, to: usize, len: usize) -> Result<()> {
        let mut builder = Builder::default();
        let value = builder.load(0, self.from);
        let result = builder.store(value, self.from.widened(), self.to);
        let mut job = builder.finish(result);
        job.inputs.push(from);
        // SAFETY: the caller vouches for `len` elements on each side.
        unsafe { Device::Cpu.map(&job, &Space::flat(len, 1), to) }
    }
}

fn elements(bytes: Range<usize>, dtype: DType) -> (usize, usize) {
    (bytes.start / dtype.size(), bytes.len() / dtype.size())
}

impl Array {
    /// Materialises the values as `dtype`, on the device that `placement` chooses. Storage that
    /// already suits is shared, unless it is on loan; nobody can tell, since it never changes.
    ///
    /// A type without NA refuses values that it cannot hold; `arg` names them in that error.
    pub fn converted(
        &self,
        dtype: DType,
        placement: Placement,
        arg: &'static str,
    ) -> Result<Array> {
        match dtype.bounds() {
            _ if !self.is_traced() => {}
            // Checking that the type can hold the values depends on them, so it counts as a read.
            Some(_) if dtype != self.dtype() => self.without_gradient()?.note_read(),
            _ => {
                let values = if dtype == dtype.widened() { &self.cast(dtype)? } else { self };
                return Ok(values.traced_copy(dtype, Some(Order::Column), placement));
            }
        }
        let gpu = match self.if_stored() {
            _ if self.placement() != Placement::Auto => None,
            Some(own) => own.storage.holder(),
            None => {
                if let Device::Gpu(id) = self.device() {
                    Some(id)
                } else {
                    None
                }
            }
        };
        let device = placement.route(self.len(), Home { gpu, mapped: false }).0;
        device.check()?;
        let copy = || {
            let copy = placement.run(device, |device| self.copy(dtype, device))?;
            // The work that made a plain or pinned array says nothing of what its copy is used for.
            if self.placement() != placement {
                copy.storage.effort.set(0);
            }
            Ok::<_, Error>(copy)
        };
        let Some((low, high)) = dtype.bounds().filter(|_| dtype != self.dtype()) else {
            let copy = copy()?;
            // A warning from a GPU would otherwise come from some later call.
            if warnings::of_cast(self.dtype(), dtype).is_some() {
                device.wait()?;
            }
            return Ok(Array::of(copy, placement));
        };
        self.wait()?;
        let earlier = take_flags();
        let copy = copy().and_then(|copy| device.wait().map(|()| copy));
        let faults = take_flags();
        raise(earlier)?;
        let problem = match faults {
            0 => return Ok(Array::of(copy?, placement)),
            flag::LOST_NA => format!("has NA or NaN, which {} cannot hold.", dtype.name()),
            _ => format!("has values outside {low} to {high}, the range of {}.", dtype.name()),
        };
        Err(Error::about(Kind::DType, arg, problem))
    }

    /// Whether the values are on `device`, or would be computed there.
    fn is_on(&self, device: Device) -> bool {
        self.if_stored().map_or_else(|| self.device() == device, |own| own.is_on(device))
    }

    /// Copies the values to a new, dense buffer on `device`, with their axes in `order` or else in
    /// their present order. The copy has no definition.
    pub(crate) fn copied(&self, device: Device, order: Option<Order>) -> Result<Array> {
        if self.is_traced() {
            return Ok(self.traced_copy(self.dtype(), order, self.placement()));
        }
        let copy = |device| self.stored_as(self.dtype(), device, order);
        Ok(Array::of(self.placement().run(device, copy)?, self.placement()))
    }

    fn stored_as(&self, dtype: DType, device: Device, order: Option<Order>) -> Result<Stored> {
        // Mark the source as in use, or it might be evicted to make room for its own copy.
        let _own = self.if_stored().inspect(|own| own.storage.used.set(spill::tick()));
        let storage = recycle::allocate(device, checked_len(self.dims())? * dtype.size())?;
        let address = storage.address_for_writing(device)?;
        if !self.is_empty() {
            let destination = Destination { device, address, in_parts: false };
            // SAFETY: the storage is new, and of our length.
            let route =
                unsafe { execute::compute_into(&self.copy_node(dtype, order), destination) }?;
            storage.effort.set(route.effort);
            storage.spilled.set(route.spilled && device == Device::Cpu);
        }
        Ok(Stored { storage, dtype, layout: self.dense_layout(order) })
    }

    fn copy(&self, dtype: DType, device: Device) -> Result<Stored> {
        if self.is_empty() || self.is_on(device) {
            if dtype == self.dtype()
                && self.len() == self.base().len()
                && self.is_laid_out(Order::Column)
            {
                let stored = self.stored()?;
                if stored.is_whole() && stored.storage.is_shareable() && stored.is_on(device) {
                    return Ok(stored);
                }
            }
            return self.stored_as(dtype, device, Some(Order::Column));
        }
        let (stored, out) = Stored::columns(device, dtype, self.dims())?;
        let Device::Gpu(id) = device else {
            // SAFETY: `out` is new, and of our length.
            unsafe { self.write_to_host(dtype, out) }?;
            return Ok(stored);
        };
        // The cast happens on the way into the pinned buffers, so doubles cross the bus as floats.
        let source = self.host_view(self.dtype())?;
        let converter = Converter { from: self.dtype(), to: dtype };
        // SAFETY: `source` and `out` have this array's length, and each staging buffer holds its
        // range.
        timed(Activity::Upload, self.len() * dtype.size(), || unsafe {
            Gpu::open(id)?.upload(out, self.len() * dtype.size(), |bytes, stage| {
                let (first, len) = elements(bytes, dtype);
                converter.run(source.address + first * self.dtype().size(), stage, len)
            })
        })?;
        Ok(stored)
    }

    /// Writes the values as `dtype`, in column-major order.
    ///
    /// # Safety
    /// `out` must be aligned host memory with room for them, which no array reads.
    pub unsafe fn write_to_host(&self, dtype: DType, out: usize) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        self.note_read();
        if self.len() <= FEW {
            // Keeping so few values costs nothing, and saves planning their copy.
            if self.base().len() <= FEW {
                self.stored()?;
            }
            if let Some(view) = self.host_view_in_place(dtype) {
                // SAFETY: the caller's duties, and the view has our values.
                unsafe {
                    (out as *mut u8)
                        .copy_from_nonoverlapping(view.address as _, self.len() * dtype.size())
                };
                return Ok(());
            }
        }
        if self.is_on(Device::Cpu) {
            let in_parts = self.len() < self.base().len() && self.len() > FEW;
            let destination = Destination { device: Device::Cpu, address: out, in_parts };
            let copy = self.copy_node(dtype, Some(Order::Column));
            // SAFETY: the caller's duties.
            return unsafe { execute::compute_into(&copy, destination) }.map(drop);
        }
        let is_part = self.is_pending() && self.len() < self.base().len();
        let dense = match is_part {
            true => self.copy_node(self.dtype(), Some(Order::Column)),
            false => self.contiguous(Order::Column)?,
        };
        let dense = dense.stored()?;
        let Some(id) = dense.storage.holder() else {
            // SAFETY: the caller's duties.
            return unsafe { Array::of(dense, Placement::Auto).write_to_host(dtype, out) };
        };
        let converter = Converter { from: self.dtype(), to: dtype };
        // SAFETY: `dense` and `out` have this array's length, and each staging buffer holds its
        // range.
        timed(Activity::Download, self.len() * self.dtype().size(), || unsafe {
            Gpu::open(id)?.download(
                dense.address(Device::Gpu(id))?,
                self.len() * self.dtype().size(),
                |bytes, stage| {
                    let (first, len) = elements(bytes, self.dtype());
                    converter.run(stage, out + first * dtype.size(), len)
                },
            )
        })
    }

    /// A view of the values without a copy, if they are stored on the host as dense column-major
    /// `dtype`.
    pub fn host_view_in_place(&self, dtype: DType) -> Option<HostView> {
        self.note_read();
        let stored =
            self.if_stored().filter(|stored| stored.dtype == dtype && stored.is_on(Device::Cpu))?;
        let address = stored.address(Device::Cpu).ok()?;
        let dense = stored.layout.is_dense(&Order::Column.axes(self.dims().len()));
        dense.then_some(HostView { address, pin: Pin::new(stored.storage) })
    }

    /// The values as `dtype` on the host, copied only if they must be.
    pub fn host_view(&self, dtype: DType) -> Result<HostView> {
        if dtype == self.dtype() && 2 * self.len() > self.base().len() {
            self.stored()?;
        }
        self.host_view_in_place(dtype).map_or_else(|| self.host_copy(dtype), Ok)
    }

    /// The values as `dtype` in new memory on the host.
    pub fn host_copy(&self, dtype: DType) -> Result<HostView> {
        let (storage, address) = Storage::allocate(Device::Cpu, self.len() * dtype.size())?;
        // SAFETY: the storage is new, and of our length.
        unsafe { self.write_to_host(dtype, address) }?;
        Ok(HostView { address, pin: Pin::new(storage) })
    }

    /// Calls `read` on the values as `dtype`, in column-major order. `T` is either a byte or the
    /// type in which `dtype` is stored. Unlike [`Array::host_view`], this does not keep pending
    /// values.
    pub fn read<T: Element, R>(
        &self,
        dtype: DType,
        read: impl FnOnce(&[T]) -> Result<R>,
    ) -> Result<R> {
        assert!(T::LANE == dtype.stored() || size_of::<T>() == 1);
        let len = self.len() * dtype.size() / size_of::<T>();
        let view = self.host_view_in_place(dtype).map_or_else(|| self.host_copy(dtype), Ok)?;
        // SAFETY: the view holds our values, aligned, and pins them while it lives.
        read(unsafe { std::slice::from_raw_parts(view.address as *const T, len) })
    }
}
