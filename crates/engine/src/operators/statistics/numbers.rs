//! The moments and quantiles of a stream of numbers. They depend on the numbers and their order,
//! never on how they were cut into chunks.

use crate::random::mix;

/// Moments are taken of this many numbers at a time, and then merged.
const BLOCK: usize = 256;

pub(super) struct Numbers {
    pending: Vec<f64>,
    count: u64,
    mean: f64,
    /// The sum of the squared distances from the mean.
    squares: f64,
    min: f64,
    max: f64,
    /// Each number draws a lot by its position, and those with the lowest lots are the sample.
    sample: Vec<(u64, f64)>,
    highest_lot: u64,
    sample_size: usize,
}

impl Numbers {
    /// Quantiles are exact for up to `sample_size` numbers.
    pub fn new(sample_size: usize) -> Self {
        Self {
            pending: Vec::new(),
            count: 0,
            mean: 0.0,
            squares: 0.0,
            min: f64::INFINITY,
            max: f64::NEG_INFINITY,
            sample: Vec::new(),
            highest_lot: u64::MAX,
            sample_size,
        }
    }

    /// Adds the numbers that are not NaN, and says how many are.
    pub fn add(&mut self, numbers: impl Iterator<Item = f64>) -> u64 {
        let mut nans = 0;
        for number in numbers {
            if number.is_nan() {
                nans += 1;
                continue;
            }
            self.pending.push(number);
            if self.pending.len() == BLOCK {
                self.merge_pending();
            }
        }
        nans
    }

    fn merge_pending(&mut self) {
        let (block, known) = (&self.pending[..], self.count as f64);
        let added = block.len() as f64;
        let mean = total(block, |number| number) / added;
        let (shift, all) = (mean - self.mean, known + added);
        self.squares +=
            total(block, |number| (number - mean).powi(2)) + shift * shift * (known * added / all);
        self.mean =
            if shift.is_finite() { self.mean + shift * (added / all) } else { self.mean + mean };
        for (position, &number) in (self.count..).zip(block) {
            (self.min, self.max) = (self.min.min(number), self.max.max(number));
            let lot = mix(0, position);
            if lot <= self.highest_lot && self.sample_size > 0 {
                self.sample.push((lot, number));
            }
        }
        self.count += block.len() as u64;
        self.pending.clear();
        if self.sample.len() >= 2 * self.sample_size {
            self.thin();
        }
    }

    fn thin(&mut self) {
        if self.sample.len() > self.sample_size {
            self.highest_lot =
                self.sample.select_nth_unstable_by_key(self.sample_size, |one| one.0).1.0;
            self.sample.truncate(self.sample_size);
        }
    }

    pub fn held_bytes(&self) -> usize {
        size_of_val(&self.sample[..]) + size_of_val(&self.pending[..])
    }

    /// The mean, the standard deviation, the least, the greatest, and then the `quantiles`.
    pub fn finish(mut self, quantiles: &[f64]) -> Vec<f64> {
        if !self.pending.is_empty() {
            self.merge_pending();
        }
        if self.count == 0 {
            return vec![f64::NAN; 4 + quantiles.len()];
        }
        self.thin();
        let mut sorted = Vec::from_iter(self.sample.iter().map(|one| one.1));
        sorted.sort_unstable_by(f64::total_cmp);
        let quantile = |&share: &f64| {
            let place = share * (sorted.len() - 1) as f64;
            let (below, above) = (sorted[place as usize], sorted[place.ceil() as usize]);
            match share {
                0.0 => self.min,
                1.0 => self.max,
                _ if below == above => below,
                _ => below + (above - below) * place.fract(),
            }
        };
        let deviation = (self.squares / self.count as f64).sqrt();
        [self.mean, deviation, self.min, self.max]
            .into_iter()
            .chain(quantiles.iter().map(quantile))
            .collect()
    }
}

/// The sum of `term` over the numbers, in lanes that vectorize.
fn total(numbers: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    let (blocks, rest) = numbers.as_chunks::<8>();
    let mut lanes = [0.0; 8];
    for block in blocks {
        lanes.iter_mut().zip(block).for_each(|(lane, &number)| *lane += term(number));
    }
    lanes.into_iter().chain(rest.iter().copied().map(term)).sum()
}
