//! Makes arrays over another library's memory, for the array interface, DLPack and Arrow. Addresses
//! are checked as far as possible, and the values are copied only if they must be.

use std::any::Any;
use std::ops::Range;
use std::rc::Rc;

use mxnd_ops::{Term, create};
use mxnd_runtime::cuda::{Gpu, locate};
use mxnd_runtime::{Array, Device, Loan, LoanTerms, Placement};
use mxnd_tensor::{DType, Dims, Error, Kind, Layout, Op, Result, show_dims};

use crate::element::Element;
use crate::files::count;
use crate::pages::is_mapped;

/// The source of borrowed memory: the owner that keeps it alive, and how to interpret its
/// addresses.
#[derive(Clone)]
pub struct Lender {
    owner: Option<Rc<dyn Any>>,
    /// If this is set, addresses are offsets into this range of host memory.
    buffer: Option<Range<usize>>,
    /// The placement of arrays from a [`Lender::fixed`]. Arrays from any other lender are pinned to
    /// the device that their memory is on.
    fixed: Option<Placement>,
}

impl Lender {
    /// A lender of memory that its owner may change between our calls.
    ///
    /// # Safety
    /// All memory that is described with this lender must stay allocated while `owner` lives, and
    /// any stream that is named must be live. Without an owner, only empty arrays are accepted.
    pub unsafe fn live(owner: Option<Rc<dyn Any>>) -> Lender {
        Lender { owner, buffer: None, fixed: None }
    }

    /// A lender of host memory that never changes. If there is a `buffer`, addresses are instead
    /// offsets into that memory of R's, which C code may change between our calls.
    ///
    /// # Safety
    /// As for [`Lender::live`], and memory outside a buffer must not change.
    pub unsafe fn fixed(
        owner: Rc<dyn Any>,
        buffer: Option<Range<usize>>,
        placement: Placement,
    ) -> Lender {
        Lender { owner: Some(owner), buffer, fixed: Some(placement) }
    }

    /// Checks that the bytes `span` exist, and returns their device and address. If they are CUDA's
    /// memory, this first waits for the work on `stream`.
    fn find(&self, span: Range<i128>, stream: Option<usize>) -> Result<(Device, usize)> {
        let refuse = |kind, problem: &str| {
            Err(Error::new(
                kind,
                format!("The array spans bytes {} to {}, {problem}.", span.start, span.end),
            ))
        };
        let within = |range: &Range<usize>| {
            range.start as i128 <= span.start && span.end <= range.end as i128
        };
        if let Some(buffer) = &self.buffer {
            return match within(&(0..buffer.len())) {
                true => Ok((Device::Cpu, buffer.start + span.start as usize)),
                false => refuse(
                    Kind::Index,
                    &format!("which is out of bounds for a `buffer` of {}", buffer.len()),
                ),
            };
        }
        if !within(&(1..isize::MAX as usize)) {
            return refuse(Kind::Index, "which are not addresses");
        }
        let start = span.start as usize;
        let Some(allocation) = locate(start).filter(|_| self.fixed.is_none()) else {
            return match is_mapped(start..span.end as usize) {
                true => Ok((Device::Cpu, start)),
                false => refuse(Kind::Index, "which is neither host memory nor a GPU's"),
            };
        };
        if !within(&allocation.range) {
            return refuse(Kind::Index, "which is out of bounds for its CUDA allocation");
        }
        let gpu = Gpu::open(allocation.gpu)?;
        match stream {
            Some(handle @ 3..) if !is_mapped(handle..handle.saturating_add(1)) => {
                return Err(Error::new(
                    Kind::Device,
                    format!("The stream {handle} is no handle of CUDA's."),
                ));
            }
            // SAFETY: a duty of whoever made `self`.
            Some(stream) => unsafe { gpu.wait_for_stream(stream) }?,
            None => {}
        }
        Ok((if allocation.on_host { Device::Cpu } else { Device::Gpu(gpu.id) }, start))
    }
}

/// An array as other libraries describe it.
pub struct Strided {
    /// The address of the first element.
    pub address: u64,
    pub element: Element,
    pub dims: Dims,
    /// In bytes; none for row-major.
    pub strides: Option<Vec<i64>>,
    pub read_only: bool,
    pub stream: Option<usize>,
}

impl Strided {
    pub fn vector(address: u64, dtype: DType, len: usize) -> Strided {
        Strided {
            address,
            element: dtype.into(),
            dims: Dims::from_elem(len, 1),
            strides: None,
            read_only: false,
            stream: None,
        }
    }

    /// The stride of each axis in bytes. It is 0 for an axis of extent 1, whose stride is never
    /// used.
    fn steps(&self) -> Vec<i128> {
        let dense = |axis: usize| {
            self.dims[axis + 1..].iter().product::<usize>() as i128 * self.element.size as i128
        };
        let given =
            |axis: usize| self.strides.as_ref().map_or_else(|| dense(axis), |all| all[axis].into());
        (0..self.dims.len()).map(|axis| if self.dims[axis] > 1 { given(axis) } else { 0 }).collect()
    }

    pub fn array(&self, lender: &Lender) -> Result<Array> {
        let (dims, Element { dtype, size, big_endian }) = (&self.dims, self.element);
        let len = count(dims).ok_or_else(|| {
            Error::new(
                Kind::Shape,
                format!("The shape {} overflows what an R array can have.", show_dims(dims)),
            )
        })?;
        if len == 0 {
            let gpu = locate(self.address as usize)
                .filter(|found| !found.on_host)
                .map(|found| Device::Gpu(found.gpu));
            return create::full(
                dims,
                0.0,
                dtype,
                lender.fixed.or(gpu.map(Placement::Pinned)).unwrap_or(Placement::Auto),
            );
        }
        if self.address == 0 && lender.buffer.is_none() {
            return Err(Error::new(
                Kind::Format,
                "The data is a null pointer, which only an empty array may have.",
            ));
        }
        let owner = lender.owner.clone().ok_or_else(|| {
            Error::about(
                Kind::Argument,
                "owner",
                "must be given with a bare address: the object that keeps the memory alive.",
            )
        })?;
        let steps = self.steps();
        let reach = || steps.iter().zip(dims).map(|(step, &extent)| step * (extent as i128 - 1));
        let (before, after) = (
            reach().map(|far| -far.min(0)).sum::<i128>(),
            reach().map(|far| far.max(0)).sum::<i128>(),
        );
        let first = i128::from(self.address);
        let (device, address) =
            lender.find(first - before..first + after + size as i128, self.stream)?;
        let terms = LoanTerms {
            live: lender.fixed.is_none() || lender.buffer.is_some(),
            read_only: self.read_only,
        };
        let loan = Loan {
            device,
            address,
            bytes: (before + after) as usize + size,
            terms,
            owner: Box::new(owner),
        };
        let placement = lender.fixed.unwrap_or(Placement::Pinned(device));
        let aligned =
            address.is_multiple_of(size) && steps.iter().all(|step| step % size as i128 == 0);
        if aligned && !big_endian && !self.element.is_long_double() {
            let strides = steps.iter().map(|&step| step as isize / size as isize).collect();
            let layout = Layout { dims: dims.clone(), strides, offset: before as usize / size };
            // SAFETY: the lender vouches for the span, which is aligned and is just what `layout` reaches.
            return truths(unsafe { Array::on_loan(loan, dtype, layout, placement) });
        }
        // Otherwise, view the memory as bytes, with an extra first axis over the bytes of each
        // element. Reversing that axis converts big-endian data.
        let mut layout = Layout::column_major(&[size]);
        layout.offset = before as usize;
        for (&extent, &step) in dims.iter().zip(&steps).filter(|(extent, _)| **extent > 1) {
            layout.dims.push(extent);
            layout.strides.push(step as isize);
        }
        mxnd_tensor::checked_len(&layout.dims)?;
        let layout = if big_endian { layout.sliced(0, size - 1, size, -1) } else { layout };
        // SAFETY: as above, and bytes need no alignment.
        self.element.decode(&unsafe { Array::on_loan(loan, DType::U8, layout, placement) }, dims)
    }
}

/// Normalises a bool array so that every non-zero byte is true, since one of the bytes above 1
/// would otherwise be read as NA. Arrays of other dtypes are returned unchanged.
fn truths(x: Array) -> Result<Array> {
    if x.dtype() != DType::Bool {
        return Ok(x);
    }
    let bytes = Term::from(x.reinterpreted(DType::U8));
    if bytes.is(Op::Le, 1.0).test(Op::Not).anywhere()? {
        bytes.is(Op::Ne, 0.0).get()
    } else {
        Ok(x)
    }
}
