//! Randomness as a pure function of seed, epoch and element, so that threads cannot change it.

use rand::SeedableRng;

use crate::simd::multiversion;

pub type Rng = rand_xoshiro::Xoshiro256PlusPlus;

/// The finalizer of SplitMix64: a bijection in which every bit affects every other.
#[inline]
fn scramble(mut x: u64) -> u64 {
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// Hashes two numbers into one. Saved states rely on this never changing.
#[inline]
pub fn mix(a: u64, b: u64) -> u64 {
    scramble(scramble(a.wrapping_add(0x9e37_79b9_7f4a_7c15)).rotate_left(23) ^ b)
}

pub fn hash_bytes(bytes: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(bytes)
}

pub fn rng(key: u64) -> Rng {
    Rng::seed_from_u64(key)
}

/// A keyed shuffle of `0..len` that gives any position in constant time and memory.
///
/// It is a Feistel network on the smallest power of two that covers `len`, applied again until
/// the result is in range.
#[derive(Clone, Debug)]
pub struct Permutation {
    len: u64,
    low_bits: u32,
    high_bits: u32,
    keys: [u64; Self::MOST_ROUNDS],
    rounds: usize,
}

impl Permutation {
    const MOST_ROUNDS: usize = 24;
    /// With fewer, a Feistel network's parity and small halves would show as bias.
    const FEWEST_BITS: u32 = 4;

    pub fn new(len: u64, key: u64) -> Self {
        let bits = (u64::BITS - len.saturating_sub(1).leading_zeros()).max(Self::FEWEST_BITS);
        Self {
            len,
            low_bits: bits / 2,
            high_bits: bits - bits / 2,
            keys: std::array::from_fn(|round| mix(key, round as u64)),
            rounds: if bits <= 10 { Self::MOST_ROUNDS } else { 8 },
        }
    }

    /// The item at `position`, which must be below the length.
    pub fn get(&self, position: u64) -> u64 {
        assert!(position < self.len);
        let mut item = [position];
        loop {
            self.encipher(&mut item);
            if item[0] < self.len {
                return item[0];
            }
        }
    }

    /// Like `get` for each position. They go through the rounds side by side, which is quicker.
    pub fn get_all(&self, positions: &[u64]) -> Vec<u64> {
        assert!(positions.iter().all(|&position| position < self.len));
        let mut items = positions.to_vec();
        items.chunks_mut(BLOCK).for_each(|block| walk_into_range(self, block));
        items
    }

    #[inline(always)]
    fn encipher(&self, items: &mut [u64]) {
        let (low_mask, high_mask) = ((1 << self.low_bits) - 1, (1 << self.high_bits) - 1);
        for keys in self.keys[..self.rounds].chunks_exact(2) {
            for item in &mut *items {
                let (low, high) = (*item & low_mask, *item >> self.low_bits);
                // Sums reach odd permutations, which exclusive-or alone never does.
                let high = high.wrapping_add(scramble(low ^ keys[0])) & high_mask;
                let low = low.wrapping_add(scramble(high ^ keys[1])) & low_mask;
                *item = high << self.low_bits | low;
            }
        }
    }
}

/// How many positions are permuted side by side.
const BLOCK: usize = 128;

/// Enciphers each of up to [`BLOCK`] items, and again for as long as it is out of range.
#[multiversion(Avx512)]
fn walk_into_range(permutation: &Permutation, items: &mut [u64]) {
    let (mut walking, mut places, mut count) = ([0; BLOCK], [0; BLOCK], items.len());
    for (place, &item) in items.iter().enumerate() {
        (walking[place], places[place]) = (item, place);
    }
    while count > 0 {
        permutation.encipher(&mut walking[..count]);
        for at in 0..std::mem::take(&mut count) {
            let (item, place) = (walking[at], places[at]);
            (items[place], walking[count], places[count]) = (item, item, place);
            count += usize::from(item >= permutation.len);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_appears_once() {
        for len in (1..70).chain([255, 256, 257, 1025, 4097]) {
            let permutation = Permutation::new(len, len);
            let mut items: Vec<_> = (0..len).map(|position| permutation.get(position)).collect();
            assert_eq!(permutation.get_all(&Vec::from_iter(0..len)), items);
            items.sort_unstable();
            assert!(items.into_iter().eq(0..len), "length {len}");
        }
        assert!(Permutation::new(u64::MAX, 1).get(u64::MAX - 1) < u64::MAX);
    }

    /// Whether the counts are within five standard deviations of uniform, by chi-squared.
    fn is_uniform(counts: &[u32]) -> bool {
        let mean = f64::from(counts.iter().sum::<u32>()) / counts.len() as f64;
        let chi2: f64 = counts.iter().map(|&count| (f64::from(count) - mean).powi(2) / mean).sum();
        let freedom = (counts.len() - 1) as f64;
        chi2 < freedom + 5.0 * (2.0 * freedom).sqrt()
    }

    #[test]
    fn first_items_and_gaps_are_uniform_at_awkward_lengths() {
        for len in [3, 5, 17, 33, 1025, 2049] {
            let (mut firsts, mut gaps) = (vec![0; len as usize], vec![0; len as usize - 1]);
            for key in 0..40_000 {
                let permutation = Permutation::new(len, key);
                let (first, second) = (permutation.get(0), permutation.get(1));
                firsts[first as usize] += 1;
                gaps[((second + len - first) % len - 1) as usize] += 1;
            }
            assert!(is_uniform(&firsts) && is_uniform(&gaps), "length {len}");
        }
    }

    #[test]
    fn all_orders_of_five_are_equally_likely() {
        let mut counts = std::collections::HashMap::new();
        for key in 0..24_000 {
            let permutation = Permutation::new(5, key);
            *counts
                .entry([0, 1, 2, 3, 4].map(|position| permutation.get(position)))
                .or_insert(0) += 1;
        }
        assert_eq!(counts.len(), 120);
        assert!(is_uniform(&counts.into_values().collect::<Vec<_>>()));
    }
}
