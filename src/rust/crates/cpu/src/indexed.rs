//! The loops that write to strided memory, and that read or write by offset.

use mxnd_tensor::scalar::Real;
use mxnd_tensor::{ScatterAdd, flag, interrupt};

use crate::copy::Patch;

/// Adds each value to the element of `out` at its offset, in order. It runs on one thread, since
/// any two values may have the same offset.
///
/// # Safety
/// As for [`mxnd_tensor::Backend::scatter_add`], with floats of type `T`.
pub unsafe fn add_at<T: Real>(work: &ScatterAdd, out: usize) -> u32 {
    const BATCH: usize = 1 << 22;
    // SAFETY: the caller's duties.
    let (values, offsets, totals) = unsafe {
        (
            std::slice::from_raw_parts(work.values as *const T, work.count),
            std::slice::from_raw_parts(work.offsets as *const usize, work.count),
            std::slice::from_raw_parts_mut(out as *mut T, work.limit),
        )
    };
    for (k, (values, offsets)) in values.chunks(BATCH).zip(offsets.chunks(BATCH)).enumerate() {
        if k > 0 && interrupt::pending() {
            return flag::INTERRUPTED;
        }
        for (&value, &offset) in values.iter().zip(offsets) {
            totals.get_mut(offset).into_iter().for_each(|total| *total = *total + value);
        }
    }
    0
}

/// Copies a patch the other way, from its dense side to its strided one.
///
/// # Safety
/// As for [`crate::copy::copy`], and the strided side must be writable.
pub unsafe fn copy_back(patch: &Patch, size: usize) {
    unsafe fn run<T: Copy>(&Patch { from, strides: [step, jump], to, pitch, width, rows }: &Patch) {
        for row in 0..rows {
            // SAFETY: these are the elements of the patch.
            unsafe {
                let (dense, strided) = (
                    to.cast::<T>().add(row * pitch),
                    from.cast_mut().cast::<T>().offset(row as isize * jump),
                );
                match step {
                    1 => strided.copy_from_nonoverlapping(dense, width),
                    _ => {
                        (0..width).for_each(|i| *strided.offset(i as isize * step) = *dense.add(i))
                    }
                }
            }
        }
    }
    // SAFETY: the caller's duties, with an element type of the right size.
    unsafe { [run::<u8>, run::<u16>, run::<u32>, run::<u64>][size.ilog2() as usize](patch) }
}

/// A gather or scatter over one tile. The arguments are the address of the indexed array (the
/// table), the tiles of values, offsets and limits, the output tile, and the length of the tiles.
/// Where an offset is not below its limit, a gather gives the value and a scatter leaves the table
/// alone.
///
/// # Safety
/// The tiles must be that long, and the table must reach to each limit.
type ByOffset = unsafe fn(usize, [*const u8; 3], *mut u8, usize);

pub fn by_offset(scatter: bool, size: usize) -> ByOffset {
    unsafe fn run<T: Copy, const SCATTER: bool>(
        table: usize,
        [values, offsets, limits]: [*const u8; 3],
        out: *mut u8,
        len: usize,
    ) {
        let table = table as *mut T;
        for i in 0..len {
            // SAFETY: the caller's duties; the offset is checked against its limit.
            unsafe {
                let (value, offset) = (values.cast::<T>().add(i), *offsets.cast::<usize>().add(i));
                let inside = offset < *limits.cast::<usize>().add(i);
                // Select an address instead of branching, which a random mask would mispredict.
                let (spare, element) = (out.cast::<T>().add(i), table.wrapping_add(offset));
                match SCATTER {
                    true => *std::hint::select_unpredictable(inside, element, spare) = *value,
                    false => {
                        *spare =
                            *std::hint::select_unpredictable(inside, element.cast_const(), value)
                    }
                }
            }
        }
    }
    fn sized<const SCATTER: bool>(size: usize) -> ByOffset {
        [run::<u8, SCATTER>, run::<u16, SCATTER>, run::<u32, SCATTER>, run::<u64, SCATTER>]
            [size.ilog2() as usize]
    }
    if scatter { sized::<true>(size) } else { sized::<false>(size) }
}
