//! Copies that the compiler does not generate by itself: register transposes and streaming stores.

use std::arch::x86_64::*;

use crate::copy::Patch;

/// Copies a transposed patch, which is one whose source has a stride of 1 between runs. Returns
/// false, having copied nothing, if the patch is of another kind or is too small.
///
/// # Safety
/// As for [`crate::copy::copy`].
#[target_feature(enable = "avx2")]
pub unsafe fn transpose(patch: &Patch, size: usize) -> bool {
    let &Patch { from, strides: [step, jump], to, pitch, width, rows } = patch;
    let side = 32 / size;
    if size < 4 || jump != 1 || step.abs() <= 1 || width < side || rows < 4 {
        return false;
    }
    let (step, pitch) = (step * size as isize, pitch * size);
    // The last piece along each side overlaps the one before, so there are no edges to handle.
    for i in (0..width).step_by(side).map(|i| i.min(width - side)) {
        for row in (0..rows).step_by(side / 2).map(|row| row.min(rows - side / 2)) {
            // SAFETY: the piece, `side` wide and `side / 2` rows high, lies within the patch.
            unsafe {
                let from = from.offset(i as isize * step).add(row * size);
                let to = to.add(row * pitch + i * size);
                // Loading halves into both ends of a register does the cross-lane move for free.
                let pair = |k: usize| {
                    let low = from.offset(k as isize * step);
                    _mm256_loadu2_m128i(low.offset((side / 2) as isize * step).cast(), low.cast())
                };
                let store = |k: usize, value| _mm256_storeu_si256(to.add(k * pitch).cast(), value);
                let (a, b) = (pair(0), pair(1));
                if size == 8 {
                    store(0, _mm256_unpacklo_epi64(a, b));
                    store(1, _mm256_unpackhi_epi64(a, b));
                } else {
                    let (c, d) = (pair(2), pair(3));
                    let (ab, cd) = (_mm256_unpacklo_epi32(a, b), _mm256_unpacklo_epi32(c, d));
                    store(0, _mm256_unpacklo_epi64(ab, cd));
                    store(1, _mm256_unpackhi_epi64(ab, cd));
                    let (ab, cd) = (_mm256_unpackhi_epi32(a, b), _mm256_unpackhi_epi32(c, d));
                    store(2, _mm256_unpacklo_epi64(ab, cd));
                    store(3, _mm256_unpackhi_epi64(ab, cd));
                }
            }
        }
    }
    true
}

/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
#[target_feature(enable = "avx2")]
pub unsafe fn stream(from: *const u8, to: *mut u8, bytes: usize) {
    // Only whole lines are streamed: a partial one would have to be merged in memory.
    let head = to.align_offset(64).min(bytes);
    let end = head + (bytes - head) / 64 * 64;
    // SAFETY: the three parts make up `bytes`, and the middle one is aligned.
    unsafe {
        if head > 0 {
            to.copy_from_nonoverlapping(from, head);
        }
        for offset in (head..end).step_by(32) {
            _mm256_stream_si256(to.add(offset).cast(), _mm256_loadu_si256(from.add(offset).cast()));
        }
        if end < bytes {
            to.add(end).copy_from_nonoverlapping(from.add(end), bytes - end);
        }
    }
}
