//! Pooled host memory.

use std::any::Any;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use memmap2::MmapMut;
use mxnd_tensor::{Error, Growth, Kind, Pool, Result, Usage, faults, show_bytes};

const HUGE_PAGE: usize = 2 << 20;

/// A cache line, the unit in which small buffers and scratch space are aligned.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(crate) struct Line(MaybeUninit<[u8; 64]>);

enum Block {
    Heap(Vec<Line>),
    Mapped(MmapMut),
}

impl Block {
    fn new(bytes: usize) -> Option<Block> {
        if bytes < HUGE_PAGE {
            let mut lines = Vec::new();
            lines.try_reserve_exact(bytes.div_ceil(size_of::<Line>())).ok()?;
            return Some(Block::Heap(lines));
        }
        // Map an extra huge page, so that the buffer can start on the boundary of one. The surplus
        // is never touched.
        let map = MmapMut::map_anon(bytes.checked_add(HUGE_PAGE)?).ok()?;
        // Faulting in 4 kB pages costs more than most kernels. This is only advice.
        #[cfg(target_os = "linux")]
        let _ = map.advise_range(
            memmap2::Advice::HugePage,
            map.as_ptr().align_offset(HUGE_PAGE),
            bytes,
        );
        Some(Block::Mapped(map))
    }

    fn address(&mut self) -> usize {
        match self {
            Block::Heap(lines) => lines.as_mut_ptr() as usize,
            Block::Mapped(map) => (map.as_mut_ptr() as usize).next_multiple_of(HUGE_PAGE),
        }
    }
}

fn pool() -> MutexGuard<'static, Pool<Block>> {
    static POOL: Mutex<Pool<Block>> = Mutex::new(Pool::new(576 << 20));
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn usage() -> Usage {
    pool().usage()
}

pub fn growth() -> Growth {
    pool().growth()
}

/// Gives idle buffers back to the system.
pub fn release_idle() {
    pool().trim(0);
    // Buffers below a huge page come from malloc, and glibc keeps what is freed below a live block.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: this only gives back pages that no allocation uses.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// The most bytes that host buffers may take. On Linux this is the machine's memory plus swap,
/// since the system would promise more and then kill the process. Elsewhere there is no limit.
pub fn capacity() -> usize {
    static CAPACITY: LazyLock<usize> = LazyLock::new(|| {
        #[cfg(target_os = "linux")]
        {
            let mut info = MaybeUninit::uninit();
            // SAFETY: `sysinfo` fills `info` whenever it returns 0.
            let info =
                unsafe { (libc::sysinfo(info.as_mut_ptr()) == 0).then(|| info.assume_init()) };
            if let Some(info) = info {
                return ((info.totalram + info.totalswap) as usize)
                    .saturating_mul(info.mem_unit as usize);
            }
        }
        usize::MAX
    });
    *CAPACITY
}

/// Uninitialised memory, aligned to a cache line, that returns to the pool when dropped.
pub struct HostBuffer {
    block: ManuallyDrop<Block>,
    size: usize,
    address: usize,
}

impl HostBuffer {
    pub fn new(bytes: usize) -> Result<HostBuffer> {
        let mut pool = pool();
        let live = pool.usage().live;
        let taken = (live.saturating_add(bytes) <= capacity() && !faults::strikes_host(bytes))
            .then(|| pool.take(bytes, |size| Block::new(size).ok_or(())).ok());
        let (mut block, size) = taken.flatten().ok_or_else(|| {
            let (wanted, held) = (show_bytes(bytes), show_bytes(live));
            Error::new(
                Kind::Memory,
                format!("Cannot allocate {wanted} of host memory; arrays hold {held}."),
            )
        })?;
        Ok(HostBuffer { address: block.address(), block: ManuallyDrop::new(block), size })
    }

    pub fn address(&self) -> usize {
        self.address
    }
}

impl Drop for HostBuffer {
    fn drop(&mut self) {
        // SAFETY: the block is taken once, and `self` is not used again.
        pool().give(unsafe { ManuallyDrop::take(&mut self.block) }, self.size);
    }
}

/// Memory that belongs to someone else, and is kept alive by holding its owner. It is only ever
/// read, and never enters the pool.
pub struct Borrowed {
    address: usize,
    bytes: usize,
    _owner: Box<dyn Any>,
}

impl Borrowed {
    /// # Safety
    /// The `bytes` bytes at `address` must stay readable and unchanged while `owner` lives.
    pub unsafe fn new(address: usize, bytes: usize, owner: Box<dyn Any>) -> Borrowed {
        pool().note_borrowed(bytes as isize);
        Borrowed { address, bytes, _owner: owner }
    }

    pub fn address(&self) -> usize {
        self.address
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        pool().note_borrowed(-(self.bytes as isize));
    }
}
