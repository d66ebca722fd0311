//! The stable sort: blocks that fit the cache are sorted, and then merged pairwise.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use mxnd_tensor::{Result, flag};

use crate::{Cpu, HostBuffer};

const BLOCK: usize = 1 << 16;

/// A key above its position, so that no two are equal and any sort is stable.
type Item = i128;

/// How many of the first `count` merged items come from `a`.
fn split(a: &[Item], b: &[Item], count: usize) -> usize {
    let (mut low, mut high) = (count.saturating_sub(b.len()), count.min(a.len()));
    while low < high {
        let middle = low.midpoint(high);
        if a[middle] < b[count - middle - 1] { low = middle + 1 } else { high = middle }
    }
    low
}

/// Fills `out` with the merged items from number `skip` on.
fn merge(a: &[Item], b: &[Item], skip: usize, out: &mut [Item]) {
    let mut i = split(a, b, skip);
    let mut j = skip - i;
    for slot in out {
        let [x, y] = [a.get(i), b.get(j)].map(|item| item.copied().unwrap_or(Item::MAX));
        *slot = x.min(y);
        i += usize::from(x < y);
        j += usize::from(x >= y);
    }
}

impl Cpu {
    /// For each of `lines` runs of `len` int64 keys, writes the positions from 0 that sort it.
    ///
    /// # Safety
    /// `keys` and `out` must be apart, each with `lines * len` aligned elements.
    pub unsafe fn order(&self, keys: usize, len: usize, lines: usize, out: usize) -> Result<u32> {
        let room =
            || HostBuffer::new(if len > BLOCK { lines * len * size_of::<Item>() } else { 0 });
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
                        items.resize(count, 0);
                        // SAFETY: the ranges lie within the line, and each task writes only its block.
                        unsafe {
                            if run == BLOCK {
                                let keys =
                                    from_raw_parts((keys as *const i64).add(line + start), count);
                                for (i, (item, &key)) in items.iter_mut().zip(keys).enumerate() {
                                    *item = Item::from(key) << 64 | (start + i) as Item;
                                }
                                items.sort_unstable();
                            } else {
                                let first = start / run * run;
                                let pair = from_raw_parts(
                                    (source as *const Item).add(line + first),
                                    run.min(len - first),
                                );
                                let (a, b) = pair.split_at(pair.len().min(run / 2));
                                merge(a, b, start - first, &mut items);
                            }
                            if run < len {
                                (target as *mut Item)
                                    .add(line + start)
                                    .copy_from_nonoverlapping(items.as_ptr(), count);
                            } else {
                                let out = from_raw_parts_mut(
                                    (out as *mut std::mem::MaybeUninit<i64>).add(line + start),
                                    count,
                                );
                                out.iter_mut()
                                    .zip(&items)
                                    .for_each(|(slot, &item)| _ = slot.write(item as i64));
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
