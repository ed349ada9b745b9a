//! Elements that wait to be chosen by their size or by their age.

use std::collections::{BTreeMap, BTreeSet};

/// A size's bits, which sort as sizes do since none is negative, and a number of arrival.
type Key = (u64, u64);

/// Among items of one size, the oldest is chosen.
pub(super) struct Waiting<T> {
    by_age: BTreeMap<u64, (f64, T)>,
    by_size: BTreeSet<Key>,
    arrivals: u64,
}

impl<T> Default for Waiting<T> {
    fn default() -> Self {
        Self { by_age: BTreeMap::new(), by_size: BTreeSet::new(), arrivals: 0 }
    }
}

impl<T> Waiting<T> {
    pub fn len(&self) -> usize {
        self.by_age.len()
    }

    /// The oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.by_age.values().map(|(_, item)| item)
    }

    /// `size` is at least 0.
    pub fn push(&mut self, size: f64, item: T) {
        self.by_size.insert((size.abs().to_bits(), self.arrivals));
        self.by_age.insert(self.arrivals, (size.abs(), item));
        self.arrivals += 1;
    }

    fn take(&mut self, arrival: u64) -> Option<(f64, T)> {
        let (size, item) = self.by_age.remove(&arrival)?;
        self.by_size.remove(&(size.to_bits(), arrival));
        Some((size, item))
    }

    pub fn take_oldest(&mut self) -> Option<(f64, T)> {
        self.take(*self.by_age.first_key_value()?.0)
    }

    /// The items of at most `size`, the largest first.
    fn downwards(&self, size: f64) -> impl Iterator<Item = Key> {
        let below = |end: Key| self.by_size.range(..end).next_back().map(|key| key.0);
        std::iter::successors(below((size.to_bits(), u64::MAX)), move |&bits| below((bits, 0)))
            .flat_map(|bits| self.by_size.range((bits, 0)..(bits, u64::MAX)).copied())
    }

    /// The largest item of at most `size` that `fits`.
    pub fn take_largest(&mut self, size: f64, fits: impl Fn(&T) -> bool) -> Option<(f64, T)> {
        let (_, arrival) = self.downwards(size).find(|key| fits(&self.by_age[&key.1].1))?;
        self.take(arrival)
    }

    /// The item whose size is nearest to `size`. A larger one is taken only if its size `fits`.
    pub fn take_nearest(&mut self, size: f64, fits: impl Fn(f64) -> bool) -> Option<(f64, T)> {
        let above = self.by_size.range((size.to_bits(), u64::MAX)..).next().copied();
        let above = above.filter(|key| fits(f64::from_bits(key.0)));
        let distance = |key: &Key| (f64::from_bits(key.0) - size).abs();
        let both = self.downwards(size).next().into_iter().chain(above);
        let (_, arrival) = both.min_by(|a, b| distance(a).total_cmp(&distance(b)))?;
        self.take(arrival)
    }
}
