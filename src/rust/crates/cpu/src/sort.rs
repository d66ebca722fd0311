//! The stable sort: blocks that fit the cache are sorted, and then merged pairwise.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use mxnd_tensor::{Lane, Result, Sort, flag};

use crate::{Cpu, HostBuffer};

const BLOCK: usize = 1 << 16;

/// A key above its position, so that no two are equal and any sort is stable.
trait Item: Copy + Ord + Default {
    type Key: Copy;
    const LAST: Self;

    fn new(key: Self::Key, position: usize) -> Self;
    fn position(self) -> i64;
}

macro_rules! items {
    ($($item:ty, $key:ty, $position:ty;)*) => {$(
        impl Item for $item {
            type Key = $key;
            const LAST: $item = <$item>::MAX;

            fn new(key: $key, position: usize) -> $item {
                <$item>::from(key) << <$position>::BITS | position as $item
            }

            fn position(self) -> i64 {
                self as $position as i64
            }
        }
    )*};
}

items! {
    i64, i32, u32;
    i128, i64, u64;
}

/// How many of the first `count` merged items come from `a`.
fn split<T: Item>(a: &[T], b: &[T], count: usize) -> usize {
    let (mut low, mut high) = (count.saturating_sub(b.len()), count.min(a.len()));
    while low < high {
        let middle = low.midpoint(high);
        if a[middle] < b[count - middle - 1] { low = middle + 1 } else { high = middle }
    }
    low
}

/// Fills `out` with the merged items from number `skip` on.
fn merge<T: Item>(a: &[T], b: &[T], skip: usize, out: &mut [T]) {
    let mut i = split(a, b, skip);
    let mut j = skip - i;
    for slot in out {
        let [x, y] = [a.get(i), b.get(j)].map(|item| item.copied().unwrap_or(T::LAST));
        *slot = x.min(y);
        i += usize::from(x < y);
        j += usize::from(x >= y);
    }
}

impl Cpu {
    /// Writes, for each line of keys, the int64 positions from 0 that sort it. A line of int32 keys
    /// must be shorter than 2^32.
    ///
    /// # Safety
    /// The keys and `out` must be aligned and apart, each with room for the lines.
    pub unsafe fn order(&self, work: &Sort, out: usize) -> Result<u32> {
        // SAFETY: the caller's duties.
        unsafe {
            if work.lane == Lane::I32 {
                self.order_as::<i64>(work, out)
            } else {
                self.order_as::<i128>(work, out)
            }
        }
    }

    unsafe fn order_as<T: Item>(&self, work: &Sort, out: usize) -> Result<u32> {
        let &Sort { keys, len, lines, .. } = work;
        let room = || HostBuffer::new(if len > BLOCK { lines * len * size_of::<T>() } else { 0 });
        let (mut from, mut to) = (room()?, room()?);
        let blocks = len.div_ceil(BLOCK);
        // Each pass makes runs of `run` sorted items, a block a task. The last gives positions.
        let mut run = BLOCK;
        loop {
            let (source, target) = (from.address(), to.address());
            let flags = self.share(
                lines * blocks,
                lines * len * if run == BLOCK { 100 } else { 20 },
                &|queue| {
                    let mut items = Vec::new();
                    for task in queue.flatten() {
                        let (line, start) = (task / blocks * len, task % blocks * BLOCK);
                        let count = BLOCK.min(len - start);
                        items.resize(count, T::default());
                        // SAFETY: the ranges lie within the line, and each task writes only its block.
                        unsafe {
                            if run == BLOCK {
                                let keys = from_raw_parts(
                                    (keys as *const T::Key).add(line + start),
                                    count,
                                );
                                for (i, (item, &key)) in items.iter_mut().zip(keys).enumerate() {
                                    *item = T::new(key, start + i);
                                }
                                items.sort_unstable();
                            } else {
                                let first = start / run * run;
                                let pair = from_raw_parts(
                                    (source as *const T).add(line + first),
                                    run.min(len - first),
                                );
                                let (a, b) = pair.split_at(pair.len().min(run / 2));
                                merge(a, b, start - first, &mut items);
                            }
                            if run < len {
                                (target as *mut T)
                                    .add(line + start)
                                    .copy_from_nonoverlapping(items.as_ptr(), count);
                            } else {
                                let out = from_raw_parts_mut(
                                    (out as *mut std::mem::MaybeUninit<i64>).add(line + start),
                                    count,
                                );
                                out.iter_mut()
                                    .zip(&items)
                                    .for_each(|(slot, &item)| _ = slot.write(item.position()));
                            }
                        }
                    }
                    0
                },
            );
            if run >= len || flags & flag::INTERRUPTED != 0 {
                return Ok(flags);
            }
            (from, to, run) = (to, from, 2 * run);
        }
    }
}
