//! Asks the system whether a range of addresses is mapped. This catches most wrong addresses from
//! other libraries before they can crash the process.

use std::ops::Range;

/// Whether the process has pages at all of `range`.
#[cfg(unix)]
pub(crate) fn is_mapped(range: Range<usize>) -> bool {
    // SAFETY: these calls only look addresses up.
    unsafe {
        let start = range.start - range.start % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        range.end <= isize::MAX as usize
            && libc::msync(start as _, range.end - start, libc::MS_ASYNC) == 0
    }
}

/// Whether the process has pages at all of `range`.
#[cfg(windows)]
pub(crate) fn is_mapped(range: Range<usize>) -> bool {
    /// MEMORY_BASIC_INFORMATION: a run of pages that are all in one state.
    #[derive(Default)]
    #[repr(C)]
    struct Region {
        start: usize,
        _allocation: [usize; 2],
        bytes: usize,
        state: u32,
        _rest: [u32; 3],
    }
    const COMMITTED: u32 = 0x1000;
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn VirtualQuery(address: usize, region: &mut Region, size: usize) -> usize;
    }

    let (mut next, mut region) = (range.start, Region::default());
    while next < range.end {
        // SAFETY: this only looks the address up, and writes no more than that size.
        let written = unsafe { VirtualQuery(next, &mut region, size_of::<Region>()) };
        if written == 0 || region.state != COMMITTED {
            return false;
        }
        next = region.start + region.bytes;
    }
    true
}

#[cfg(test)]
mod tests {
    use super::is_mapped;

    #[test]
    fn memory_is_told_from_addresses_that_have_none() {
        let bytes = vec![1_u8; 1 << 20];
        let start = bytes.as_ptr() as usize;
        assert!(is_mapped(start + 1..start + bytes.len()));
        assert!(!is_mapped(8..16));
        assert!(!is_mapped(start..start + (1 << 40)));
        assert!(!is_mapped(usize::MAX - 8..usize::MAX));
    }
}
