//! The stable sort: a radix sort from the leading digit, which takes each digit from the range that
//! the keys really span. A long line is first dealt into buckets that fit the cache.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use mxnd_tensor::{Lane, Result, Sort, flag};

use crate::{Cpu, HostBuffer};

/// A line of more keys than this is shared among the threads.
const LONG: usize = 1 << 15;
/// Up to this many keys are sorted by insertion.
const SHORT: usize = 24;
const MOST_DIGIT_BITS: u32 = 13;
/// The work of sorting one key, in additions.
const COST: usize = 100;

#[derive(Clone, Copy, Default)]
struct Item {
    key: i64,
    position: i64,
}

fn insertion_sort(items: &mut [Item]) {
    for next in 1..items.len() {
        let (item, mut at) = (items[next], next);
        while at > 0 && items[at - 1].key > item.key {
            items[at] = items[at - 1];
            at -= 1;
        }
        items[at] = item;
    }
}

/// Writes `items` to `sorted`, which is as long, in order. It leaves `items` in any state.
fn sort_into(items: &mut [Item], sorted: &mut [Item]) {
    let range = |(low, high): (i64, i64), item: &Item| (low.min(item.key), high.max(item.key));
    let (low, high) = items.iter().fold((i64::MAX, i64::MIN), range);
    if items.len() <= SHORT || low == high {
        sorted.copy_from_slice(items);
        return insertion_sort(sorted);
    }
    let bits = (items.len().ilog2() + 2).min(MOST_DIGIT_BITS);
    let shift = (high.abs_diff(low).ilog2() + 1).saturating_sub(bits);
    let digit = |key: i64| (key.wrapping_sub(low).cast_unsigned() >> shift) as usize;
    let mut places = vec![0; digit(high) + 1];
    items.iter().for_each(|item| places[digit(item.key)] += 1);
    let (mut start, mut crowded) = (0, Vec::new());
    for place in &mut places {
        let count = std::mem::replace(place, start);
        if count > SHORT && shift > 0 {
            crowded.push(start..start + count);
        }
        start += count;
    }
    for item in &*items {
        let place = &mut places[digit(item.key)];
        sorted[*place] = *item;
        *place += 1;
    }
    // The few keys that share any other digit are put in order between these.
    let mut done = 0;
    for run in crowded {
        insertion_sort(&mut sorted[done..run.start]);
        sort_into(&mut sorted[run.clone()], &mut items[run.clone()]);
        sorted[run.clone()].copy_from_slice(&items[run.clone()]);
        done = run.end;
    }
    if shift > 0 {
        insertion_sort(&mut sorted[done..]);
    }
}

/// # Safety
/// `out` must have room for a position for each item.
unsafe fn write_order(items: &mut [Item], spare: &mut Vec<Item>, out: *mut i64) {
    if spare.len() < items.len() {
        spare.resize(items.len(), Item::default());
    }
    sort_into(items, &mut spare[..items.len()]);
    for (i, item) in spare[..items.len()].iter().enumerate() {
        // SAFETY: the caller's duty.
        unsafe { out.add(i).write(item.position) };
    }
}

/// Keys from a sample of a line, which cut it into buckets of about one size.
struct Splitters {
    /// A binary tree, in which the children of entry `k` are entries `2k` and `2k + 1`.
    tree: [i64; 256],
    depth: u32,
}

impl Splitters {
    fn new<K: Copy + Into<i64>>(keys: &[K]) -> Splitters {
        const PER_BUCKET: usize = 8;
        let depth = (keys.len() >> 12).ilog2().min(8);
        let mut sample: Vec<i64> =
            sample_positions(keys.len(), PER_BUCKET << depth).map(|at| keys[at].into()).collect();
        sample.sort_unstable();
        let mut tree = [0; 256];
        for (k, splitter) in tree.iter_mut().enumerate().take(1 << depth).skip(1) {
            let level = k.ilog2();
            *splitter = sample[((2 * (k - (1 << level)) + 1) * sample.len()) >> (level + 1)];
        }
        Splitters { tree, depth }
    }

    /// Walks the tree for several keys at once, so that their loads overlap.
    fn classify<K: Copy + Into<i64>>(&self, keys: &[K], buckets: &mut [u8]) {
        for (keys, buckets) in keys.chunks(8).zip(buckets.chunks_mut(8)) {
            let keys: [i64; 8] = std::array::from_fn(|i| keys[i.min(keys.len() - 1)].into());
            let mut nodes = [1; 8];
            for _ in 0..self.depth {
                for (node, key) in nodes.iter_mut().zip(keys) {
                    *node = 2 * *node + usize::from(key > self.tree[*node & 255]);
                }
            }
            for (bucket, node) in buckets.iter_mut().zip(nodes) {
                *bucket = (node - (1 << self.depth)) as u8;
            }
        }
    }
}

/// `count` positions below `len`. They step by the golden ratio, which no period of the data shares.
pub(crate) fn sample_positions(len: usize, count: usize) -> impl Iterator<Item = usize> {
    let fraction = |k: u64| u128::from(k.wrapping_mul(0x9E37_79B9_7F4A_7C15));
    (0..count as u64).map(move |k| ((fraction(k) * len as u128) >> 64) as usize)
}

impl Cpu {
    /// Writes, for each line of keys, the int64 positions from 0 that sort it.
    ///
    /// # Safety
    /// The keys and `out` must be aligned and apart, each with room for the lines.
    pub unsafe fn order(&self, work: &Sort, out: usize) -> Result<u32> {
        let order =
            if work.lane == Lane::I32 { Cpu::order_as::<i32> } else { Cpu::order_as::<i64> };
        // SAFETY: the caller's duties.
        unsafe { order(self, work, out) }
    }

    unsafe fn order_as<K: Copy + Into<i64> + Sync>(&self, work: &Sort, out: usize) -> Result<u32> {
        let &Sort { keys, len, lines, .. } = work;
        // SAFETY: the caller's duties.
        let keys = unsafe { from_raw_parts(keys as *const K, len * lines) };
        if len > LONG {
            for (k, line) in keys.chunks(len).enumerate() {
                // SAFETY: this is the line's own part of `out`.
                match unsafe { self.order_long(line, out + k * len * size_of::<i64>()) }? {
                    0 => {}
                    flags => return Ok(flags),
                }
            }
            return Ok(0);
        }
        Ok(self.share(lines, keys.len() * COST, &|queue| {
            let (mut items, mut spare) = (Vec::new(), Vec::new());
            for line in queue.flatten() {
                let own = keys[line * len..][..len].iter().zip(0..);
                items.clear();
                items.extend(own.map(|(&key, position)| Item { key: key.into(), position }));
                // SAFETY: each task writes only its own line.
                unsafe { write_order(&mut items, &mut spare, (out as *mut i64).add(line * len)) };
            }
            0
        }))
    }

    unsafe fn order_long<K: Copy + Into<i64> + Sync>(&self, keys: &[K], out: usize) -> Result<u32> {
        let (len, splitters) = (keys.len(), Splitters::new(keys));
        let piece = len.div_ceil(256).max(LONG / 2);
        let pieces = len.div_ceil(piece);
        let rooms = [HostBuffer::new(len)?, HostBuffer::new(len * size_of::<Item>())?];
        let [buckets, items] = rooms.each_ref().map(HostBuffer::address);
        let part = |k: usize| {
            let own = &keys[k * piece..len.min((k + 1) * piece)];
            // SAFETY: only the task of piece `k` uses its part of the buckets.
            (own, unsafe { from_raw_parts_mut((buckets as *mut u8).add(k * piece), own.len()) })
        };

        // For each piece, how many of its keys each bucket gets, and later where the first goes.
        let mut places = vec![[0usize; 256]; pieces];
        let table = places.as_mut_ptr() as usize;
        let mut flags = self.share(pieces, len * COST / 4, &|queue| {
            for k in queue.flatten() {
                let (keys, buckets) = part(k);
                splitters.classify(keys, buckets);
                // SAFETY: each task has its own row.
                let counts = unsafe { &mut *(table as *mut [usize; 256]).add(k) };
                buckets.iter().for_each(|&bucket| counts[usize::from(bucket)] += 1);
            }
            0
        });
        if flags & flag::INTERRUPTED != 0 {
            return Ok(flags);
        }
        let mut starts = [0; 257];
        for bucket in 0..256 {
            let next =
                |start, own: &mut [usize; 256]| start + std::mem::replace(&mut own[bucket], start);
            starts[bucket + 1] = places.iter_mut().fold(starts[bucket], next);
        }

        flags |= self.share(pieces, len * COST / 4, &|queue| {
            for k in queue.flatten() {
                let ((keys, buckets), mut places) = (part(k), places[k]);
                for (i, (&key, &bucket)) in keys.iter().zip(&*buckets).enumerate() {
                    let place = &mut places[usize::from(bucket)];
                    let item = Item { key: key.into(), position: (k * piece + i) as i64 };
                    // SAFETY: the counts gave each key a place of its own among the items.
                    unsafe { (items as *mut Item).add(*place).write(item) };
                    *place += 1;
                }
            }
            0
        });
        if flags & flag::INTERRUPTED != 0 {
            return Ok(flags);
        }

        Ok(self.share(1 << splitters.depth, len * COST, &|queue| {
            let mut spare = Vec::new();
            for bucket in queue.flatten() {
                let (start, count) = (starts[bucket], starts[bucket + 1] - starts[bucket]);
                // SAFETY: all items are written, and each task has its own of them and of `out`.
                unsafe {
                    let own = from_raw_parts_mut((items as *mut Item).add(start), count);
                    write_order(own, &mut spare, (out as *mut i64).add(start));
                }
            }
            0
        }))
    }
}
