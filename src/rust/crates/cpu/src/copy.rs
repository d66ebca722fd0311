//! Moving a small rectangle of elements between a strided array and a dense tile.

use ndarray::{ArrayView2, ArrayViewMut2, Axis, ShapeBuilder};

use crate::simd::Simd;
#[cfg(target_arch = "x86_64")]
use crate::{simd::Level, x86};

/// A rectangle to copy, made of `rows` runs of `width` elements. In the destination, each run is
/// contiguous and the runs start `pitch` elements apart.
#[derive(Clone, Copy)]
pub struct Patch {
    pub from: *const u8,
    /// The source's strides within a run and between runs, in elements.
    pub strides: [isize; 2],
    pub to: *mut u8,
    pub pitch: usize,
    pub width: usize,
    pub rows: usize,
}

/// # Safety
/// The patch must not be empty, and both sides must be in bounds, aligned and apart.
pub unsafe fn copy(patch: &Patch, size: usize, simd: Simd) {
    // SAFETY: the caller's duties, with an element type of the right size. A `Simd` proves that
    // the machine has its instructions.
    unsafe {
        match simd.0 {
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 | Level::Avx512 => copy_avx2(patch, size),
            _ => copy_sized(patch, size),
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn copy_avx2(patch: &Patch, size: usize) {
    // SAFETY: as for `copy`.
    unsafe {
        if !x86::transpose(patch, size) {
            copy_sized(patch, size);
        }
    }
}

#[inline(always)]
unsafe fn copy_sized(patch: &Patch, size: usize) {
    // SAFETY: as for `copy`.
    unsafe {
        match size {
            1 => copy_as::<u8>(patch),
            2 => copy_as::<u16>(patch),
            4 => copy_as::<u32>(patch),
            _ => copy_as::<u64>(patch),
        }
    }
}

/// Picks a loop whose constants let the compiler use vector moves and shuffles.
#[inline(always)]
unsafe fn copy_as<T: Copy>(patch: &Patch) {
    let &Patch { strides: [step, jump], pitch, width, rows, .. } = patch;
    let (from, to) = (patch.from.cast::<T>(), patch.to.cast::<T>());
    // SAFETY: every arm visits the elements of the patch and no others.
    unsafe {
        let by_row = |step: isize, jump: isize, pitch: usize, width: usize| {
            for row in 0..rows {
                for i in 0..width {
                    *to.add(row * pitch + i) =
                        *from.offset(row as isize * jump + i as isize * step);
                }
            }
        };
        let by_column = |rows: usize| {
            for i in 0..width {
                for row in 0..rows {
                    *to.add(row * pitch + i) = *from.add(i * rows + row);
                }
            }
        };
        macro_rules! few {
            ($($count:literal)*) => {$(
                if width == $count && pitch == $count {
                    return match jump {
                        0 => by_row(step, 0, $count, $count),
                        1 => by_row(step, 1, $count, $count),
                        _ => by_row(step, jump, $count, $count),
                    };
                }
                if rows == $count && step == $count && jump == 1 {
                    return by_column($count);
                }
            )*};
        }
        few!(2 3 4 5 6 7);
        match step {
            0 => by_row(0, jump, pitch, width),
            1 => by_row(1, jump, pitch, width),
            -1 => by_row(-1, jump, pitch, width),
            _ => copy_strided::<T>(patch),
        }
    }
}

unsafe fn copy_strided<T: Copy>(patch: &Patch) {
    let shape = [patch.rows, patch.width];
    let strides = [patch.strides[1], patch.strides[0]];
    // ndarray builds views from their lowest address, with positive strides.
    let lowest: isize = shape.iter().zip(strides).map(|(&n, s)| (n as isize - 1) * s.min(0)).sum();
    // SAFETY: the views cover the two sides of the patch, which the caller vouches for.
    let (mut from, to) = unsafe {
        let start = patch.from.cast::<T>().offset(lowest);
        (
            ArrayView2::from_shape_ptr(shape.strides(strides.map(isize::unsigned_abs)), start),
            ArrayViewMut2::from_shape_ptr(shape.strides([patch.pitch, 1]), patch.to.cast()),
        )
    };
    for axis in (0..2).filter(|&axis| strides[axis] < 0) {
        from.invert_axis(Axis(axis));
    }
    from.assign_to::<ArrayViewMut2<std::mem::MaybeUninit<T>>>(to);
}

/// Copies `bytes` to memory that will not be read again soon, bypassing the cache where the
/// machine can. That saves reading each line before it is written. Follow with [`fence`].
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
pub unsafe fn stream(from: *const u8, to: *mut u8, bytes: usize, simd: Simd) {
    // SAFETY: the caller's duties; a `Simd` proves that the machine has its instructions.
    unsafe {
        match simd.0 {
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 | Level::Avx512 => x86::stream(from, to, bytes),
            _ => to.copy_from_nonoverlapping(from, bytes),
        }
    }
}

/// Prefetches `bytes` bytes into the L2 cache, where the machine can. The address need not be
/// valid.
#[inline(always)]
pub fn prefetch(from: *const u8, bytes: usize) {
    fetch::<false>(from, bytes);
}

/// Like [`prefetch`], but into the L1 cache.
#[inline(always)]
pub fn prefetch_near(from: *const u8, bytes: usize) {
    fetch::<true>(from, bytes);
}

#[inline(always)]
fn fetch<const NEAR: bool>(from: *const u8, bytes: usize) {
    for line in (0..bytes).step_by(64).map(|offset| from.wrapping_add(offset)) {
        // SAFETY: every x86-64 has SSE, and a prefetch never faults.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
            match NEAR {
                true => _mm_prefetch::<_MM_HINT_T0>(line.cast()),
                false => _mm_prefetch::<_MM_HINT_T1>(line.cast()),
            }
        }
        let _ = line;
    }
}

/// Makes this thread's streamed writes visible to others.
pub fn fence() {
    // SAFETY: every x86-64 has SSE.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}
