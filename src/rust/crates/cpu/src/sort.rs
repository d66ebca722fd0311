//! The stable sort. It is a radix sort that starts with the most significant digit, and takes each
//! digit from the range that the keys really span. A long line is first distributed into buckets
//! that fit the cache.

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

trait Key: Copy + Ord + Into<i64> + Sync {
    const LEAST: Self;
    /// The key of NA and NaN.
    const MISSING: Self;
}

impl Key for i32 {
    const LEAST: i32 = i32::MIN;
    const MISSING: i32 = i32::MAX;
}

impl Key for i64 {
    const LEAST: i64 = i64::MIN;
    const MISSING: i64 = i64::MAX;
}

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

/// Writes `items` in order to `sorted`, which has the same length. It uses `items` as a workspace,
/// so their contents are lost.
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
    // Sort each crowded digit's keys recursively. The other digits have few keys each, so insertion
    // sort finishes the ranges in between.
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

/// How the keys of a long line are distributed into up to 256 buckets. Each bucket's keys are
/// greater than those of the bucket before it.
enum Buckets {
    /// Each distinct key has its own bucket, numbered from the least key, which this holds. The
    /// last bucket is for missing keys.
    ByKey(i64),
    /// A binary search tree of splitters, which are sampled keys that cut the line into buckets of
    /// about equal size. The children of entry `k` are entries `2k` and `2k + 1`.
    BySplitters { tree: Box<[i64; 256]>, depth: u32 },
}

impl Buckets {
    fn new<K: Key>(keys: &[K]) -> Buckets {
        const PER_BUCKET: usize = 8;
        let depth = (keys.len() >> 12).ilog2().min(8);
        let mut sample: Vec<K> =
            sample_positions(keys.len(), PER_BUCKET << depth).map(|at| keys[at]).collect();
        let narrow_from = |keys: &[K]| {
            let present = |&key: &K| if key == K::MISSING { K::LEAST } else { key };
            let (low, high) = (*keys.iter().min()?, keys.iter().map(present).max()?);
            (low <= high && high.into().abs_diff(low.into()) < 255).then_some(low.into())
        };
        if let Some(low) = narrow_from(&sample).and_then(|_| narrow_from(keys)) {
            return Buckets::ByKey(low);
        }
        sample.sort_unstable();
        let mut tree = Box::new([0; 256]);
        for (k, splitter) in tree.iter_mut().enumerate().take(1 << depth).skip(1) {
            let level = k.ilog2();
            *splitter = sample[((2 * (k - (1 << level)) + 1) * sample.len()) >> (level + 1)].into();
        }
        Buckets::BySplitters { tree, depth }
    }

    fn classify<K: Key>(&self, keys: &[K], buckets: &mut [u8]) {
        let (tree, depth) = match self {
            Buckets::BySplitters { tree, depth } => (tree, *depth),
            Buckets::ByKey(low) => {
                let own = |key: K| if key == K::MISSING { 255 } else { (key.into() - low) as u8 };
                return buckets.iter_mut().zip(keys).for_each(|(bucket, &key)| *bucket = own(key));
            }
        };
        // Several keys walk the tree at once, so that their loads overlap.
        for (keys, buckets) in keys.chunks(8).zip(buckets.chunks_mut(8)) {
            let keys: [i64; 8] = std::array::from_fn(|i| keys[i.min(keys.len() - 1)].into());
            let mut nodes = [1; 8];
            for _ in 0..depth {
                for (node, key) in nodes.iter_mut().zip(keys) {
                    *node = 2 * *node + usize::from(key > tree[*node & 255]);
                }
            }
            for (bucket, node) in buckets.iter_mut().zip(nodes) {
                *bucket = (node - (1 << depth)) as u8;
            }
        }
    }
}

/// Gives `count` positions below `len` at which to sample. They advance by the golden ratio of
/// `len`, wrapping round, so that they do not fall in step with any period in the data.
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

    unsafe fn order_as<K: Key>(&self, work: &Sort, out: usize) -> Result<u32> {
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

    unsafe fn order_long<K: Key>(&self, keys: &[K], out: usize) -> Result<u32> {
        let (len, dealer) = (keys.len(), Buckets::new(keys));
        // With a bucket for each distinct key, distributing the keys completes the sort.
        let is_final = matches!(dealer, Buckets::ByKey(_));
        let piece = len.div_ceil(256).max(LONG / 2);
        let pieces = len.div_ceil(piece);
        let rooms = [
            HostBuffer::new(len)?,
            HostBuffer::new(if is_final { 0 } else { len * size_of::<Item>() })?,
        ];
        let [buckets, items] = rooms.each_ref().map(HostBuffer::address);
        let part = |k: usize| {
            let own = &keys[k * piece..len.min((k + 1) * piece)];
            // SAFETY: only the task of piece `k` uses its part of the buckets.
            (own, unsafe { from_raw_parts_mut((buckets as *mut u8).add(k * piece), own.len()) })
        };

        // `places[k][b]` first counts the keys of piece `k` that go to bucket `b`. It then becomes
        // the destination of the first of those keys.
        let mut places = vec![[0usize; 256]; pieces];
        let table = places.as_mut_ptr() as usize;
        let mut flags = self.share(pieces, len * COST / 4, &|queue| {
            for k in queue.flatten() {
                let (keys, buckets) = part(k);
                dealer.classify(keys, buckets);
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
                    // SAFETY: the counts gave each key a place of its own among the items or in `out`.
                    unsafe {
                        match is_final {
                            true => (out as *mut i64).add(*place).write(item.position),
                            false => (items as *mut Item).add(*place).write(item),
                        }
                    }
                    *place += 1;
                }
            }
            0
        });
        if is_final || flags & flag::INTERRUPTED != 0 {
            return Ok(flags);
        }

        let used = starts.partition_point(|&start| start < len);
        Ok(self.share(used, len * COST, &|queue| {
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
