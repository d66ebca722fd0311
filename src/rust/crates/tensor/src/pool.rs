//! The free list that host and device buffers return to.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Bytes held by arrays, including arrays that R has yet to collect.
    pub live: usize,
    /// Bytes kept for reuse.
    pub pooled: usize,
    /// Bytes that arrays read in place from another owner, such as R.
    pub borrowed: usize,
}

/// All that a pool has ever taken from the system, and the time spent in those calls.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    pub bytes: usize,
    pub time: Duration,
}

/// The idle blocks of one size class, and the pool's clock when the last was added.
struct Class<B> {
    blocks: Vec<B>,
    used: u64,
}

/// Keeps freed blocks by size class. Dropping a `B` gives its memory back to the system.
pub struct Pool<B> {
    free: BTreeMap<usize, Class<B>>,
    clock: u64,
    usage: Usage,
    growth: Growth,
    /// Bytes that may lie idle when little is live.
    idle_limit: usize,
}

impl<B> Pool<B> {
    pub const fn new(idle_limit: usize) -> Self {
        Pool {
            free: BTreeMap::new(),
            clock: 0,
            usage: Usage { live: 0, pooled: 0, borrowed: 0 },
            growth: Growth { bytes: 0, time: Duration::ZERO },
            idle_limit,
        }
    }

    pub fn usage(&self) -> Usage {
        self.usage
    }

    pub fn growth(&self) -> Growth {
        self.growth
    }

    /// Frees idle blocks so that live and idle bytes together stay within `limit` after allocating
    /// `bytes`. Returns false if the live bytes alone would exceed it.
    pub fn fit(&mut self, bytes: usize, limit: usize) -> bool {
        let size = size_class(bytes);
        let Some(room) = limit.checked_sub(self.usage.live + size) else { return false };
        // Set aside an idle block that will serve the request, so that it is not counted twice.
        let spare = self.pop(size);
        self.trim(room);
        if let Some(block) = spare {
            self.push(block, size);
        }
        true
    }

    /// A block of at least `bytes`, and its size. `allocate` makes one if none is free.
    pub fn take<E>(
        &mut self,
        bytes: usize,
        allocate: impl Fn(usize) -> Result<B, E>,
    ) -> Result<(B, usize), E> {
        let size = size_class(bytes);
        let block = match self.pop(size) {
            Some(block) => block,
            None => {
                let start = Instant::now();
                // Free idle blocks of other sizes, so that the pool does not grow whenever sizes
                // change.
                let modest = self.idle_limit / 8;
                if size > modest / 16 {
                    self.trim(self.usage.pooled.saturating_sub(size).max(modest));
                }
                let block = allocate(size).or_else(|_| {
                    self.trim(0);
                    allocate(size)
                })?;
                self.growth.time += start.elapsed();
                self.growth.bytes += size;
                block
            }
        };
        self.usage.live += size;
        Ok((block, size))
    }

    pub fn give(&mut self, block: B, size: usize) {
        self.usage.live -= size;
        self.push(block, size);
        // A loop over large arrays needs a few spare ones, or each round would fault in pages.
        self.trim(self.idle_limit.max(2 * (self.usage.live + self.usage.borrowed)));
    }

    /// Counts memory as borrowed, or with a negative `bytes` as returned.
    pub fn note_borrowed(&mut self, bytes: isize) {
        self.usage.borrowed = self.usage.borrowed.wrapping_add_signed(bytes);
    }

    /// Frees idle blocks until at most `bytes` remain, from the size that has lain idle longest.
    pub fn trim(&mut self, bytes: usize) {
        while self.usage.pooled > bytes {
            let stalest = self.free.iter().min_by_key(|(_, class)| class.used);
            let Some((&size, _)) = stalest else { break };
            while self.usage.pooled > bytes && self.pop(size).is_some() {}
        }
    }

    fn push(&mut self, block: B, size: usize) {
        self.clock += 1;
        let class = self.free.entry(size).or_insert(Class { blocks: Vec::new(), used: 0 });
        class.blocks.push(block);
        class.used = self.clock;
        self.usage.pooled += size;
    }

    fn pop(&mut self, size: usize) -> Option<B> {
        let class = self.free.get_mut(&size)?;
        let block = class.blocks.pop();
        if class.blocks.is_empty() {
            self.free.remove(&size);
        }
        self.usage.pooled -= size;
        block
    }
}

/// Rounds up by at most a sixteenth, so that nearly equal sizes share blocks.
fn size_class(bytes: usize) -> usize {
    let bytes = bytes.max(1);
    bytes.next_multiple_of((bytes.next_power_of_two() / 32).max(64))
}

pub fn show_bytes(bytes: usize) -> String {
    const UNITS: [&str; 6] = ["bytes", "kB", "MB", "GB", "TB", "PB"];
    match (bytes.max(1).ilog10() as usize / 3).min(UNITS.len() - 1) {
        0 if bytes == 1 => "1 byte".into(),
        0 => format!("{bytes} bytes"),
        unit => format!("{:.1} {}", bytes as f64 / 1000f64.powi(unit as i32), UNITS[unit]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_freed_block_serves_a_request_of_nearly_its_size() {
        let mut pool = Pool::new(1 << 20);
        let (block, size) = pool.take(100_000, |_| Ok::<_, ()>("first")).unwrap();
        pool.give(block, size);
        assert_eq!(pool.usage(), Usage { live: 0, pooled: size, borrowed: 0 });
        assert_eq!(pool.take(99_990, |_| Err(())), Ok(("first", size)));
        assert_eq!(pool.usage(), Usage { live: size, pooled: 0, borrowed: 0 });
        assert_eq!(pool.growth().bytes, size);
    }

    #[test]
    fn idle_bytes_stay_under_the_limit() {
        let mut pool = Pool::new(4096);
        let blocks: Vec<_> = (0..9).map(|_| pool.take(1024, Ok::<_, ()>).unwrap()).collect();
        blocks.into_iter().for_each(|(block, size)| pool.give(block, size));
        assert_eq!(pool.usage(), Usage { live: 0, pooled: 4096, borrowed: 0 });
    }

    #[test]
    fn blocks_of_a_size_that_has_gone_out_of_use_are_freed_first() {
        for (old, new) in [(1024, 2048), (2048, 1024)] {
            let mut pool = Pool::new(1 << 20);
            for size in [old, new, new] {
                let take = |_| pool.take(size, Ok::<_, ()>).unwrap();
                let blocks: Vec<_> = (0..(1 << 20) / size).map(take).collect();
                blocks.into_iter().for_each(|(block, size)| pool.give(block, size));
            }
            assert_eq!(pool.growth().bytes, 2 << 20);
        }
    }

    #[test]
    fn live_and_idle_bytes_together_stay_under_a_limit() {
        let mut pool = Pool::new(1 << 20);
        let blocks: Vec<_> = [2048, 1024, 4096].map(|n| pool.take(n, Ok::<_, ()>).unwrap()).into();
        assert!(!pool.fit(1024, 8191));
        blocks.into_iter().for_each(|(block, size)| pool.give(block, size));
        assert!(pool.fit(4096, 6000));
        assert_eq!(pool.take(4096, |_| Err(())), Ok((4096, 4096)));
        assert_eq!(pool.usage(), Usage { live: 4096, pooled: 1024, borrowed: 0 });
    }

    #[test]
    fn a_failed_allocation_empties_the_pool() {
        let mut pool = Pool::new(1 << 20);
        let (block, size) = pool.take(64, Ok::<_, ()>).unwrap();
        pool.give(block, size);
        assert_eq!(pool.take(128, |_| Err("full")), Err("full"));
        assert_eq!(pool.usage(), Usage::default());
    }
}
