//! Where to cut a graph that has grown too large.

use crate::Graph;

impl<S> Graph<S> {
    /// Returns the entries to store so that only the newest work stays pending, or None if there is
    /// too little work to divide.
    ///
    /// The newest quarter always stays pending, since R may be about to use any of it again. The
    /// cut falls between the middle and that quarter, where newer work reads the fewest bytes of
    /// older work. In a loop that is the same place in every round, so each stretch of rounds has
    /// the same plan.
    pub fn cheapest_cut(&self) -> Option<Vec<usize>> {
        let mut work: Vec<usize> =
            (0..self.items.len()).filter(|&k| self.items[k].is_work()).collect();
        work.sort_unstable_by_key(|&entry| self.entries[entry].node.serial);
        let count = work.len();
        if count < 3 {
            return None;
        }
        // For each entry, the index in `work` of its last reader.
        let mut last_read = vec![0; self.items.len()];
        for (place, &entry) in work.iter().enumerate() {
            self.items[entry].inputs.iter().for_each(|&input| last_read[self.base(input)] = place);
        }
        // The bytes that would be live across a cut after each index, as a running sum of changes.
        let mut crossing = vec![0i128; count];
        for (place, &entry) in
            work.iter().enumerate().filter(|(at, entry)| last_read[**entry] > *at)
        {
            crossing[place] += self.items[entry].bytes() as i128;
            crossing[last_read[entry]] -= self.items[entry].bytes() as i128;
        }
        (1..count).for_each(|place| crossing[place] += crossing[place - 1]);
        let places = (count - 1) / 2..count - count.div_ceil(4);
        let cut = places.rev().min_by_key(|&place| crossing[place])?;
        Some(work[..=cut].iter().copied().filter(|&entry| last_read[entry] > cut).collect())
    }
}
