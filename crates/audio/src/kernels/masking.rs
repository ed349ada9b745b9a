//! SpecAugment: masking bands and stretches of time in a sound's features.

use std::ops::Range;

use headrace_engine::random::Rng;
use headrace_engine::{Call, DType, Kernel, Result, Spec, Tensor, Value, input, parameters};
use rand::RngExt;

use super::arguments::require;
use super::whisper;

parameters! {
    pub struct SpecAugment as "spec_augment" {
        freq_mask_param: usize = 27,
        time_mask_param: usize = 100,
        n_freq_masks: usize = 2,
        n_time_masks: usize = 2,
        p: f64 = 1.0,
        mask_value: Option<f64> = None,
        time_axis: Option<i64> = None,
        seed: Option<u64> = None,
    }
}

/// `count` stretches of an axis of `size`, none longer than `widest`.
fn draw(count: usize, widest: usize, size: usize, rng: &mut Rng) -> Vec<Range<usize>> {
    let one = |_| {
        let width = rng.random_range(0..=widest.min(size));
        let start = rng.random_range(0..=size - width);
        start..start + width
    };
    (0..count).map(one).collect()
}

impl SpecAugment {
    fn mask(&self, items: &mut [f32], (rows, columns): (usize, usize), rng: &mut Rng) {
        let is_whispers = matches!((rows, columns), (80 | 128, whisper::FRAMES));
        let is_time_last = self.time_axis.map_or(is_whispers, |axis| axis % 2 != 0);
        let (frames, bands) = if is_time_last { (columns, rows) } else { (rows, columns) };
        let longest = self.time_mask_param.min((frames as f64 * self.p) as usize);
        let in_time = draw(self.n_time_masks, longest, frames, rng);
        let in_bands = draw(self.n_freq_masks, self.freq_mask_param, bands, rng);
        let (of_rows, of_columns) =
            if is_time_last { (in_bands, in_time) } else { (in_time, in_bands) };
        let mean = || items.iter().map(|&item| f64::from(item)).sum::<f64>() / items.len() as f64;
        let value = self.mask_value.unwrap_or_else(mean) as f32;
        of_rows.iter().for_each(|rows| items[rows.start * columns..rows.end * columns].fill(value));
        for row in items.chunks_exact_mut(columns) {
            of_columns.iter().for_each(|columns| row[columns.clone()].fill(value));
        }
    }
}

impl Kernel for SpecAugment {
    fn prepare(&mut self) -> Result<()> {
        require("n_freq_masks", self.n_freq_masks, 0..=10_000)?;
        require("n_time_masks", self.n_time_masks, 0..=10_000)?;
        require("time_axis", self.time_axis, -2..=1)?;
        require("p", self.p, 0.0..=1.0)
    }

    fn call(&self, inputs: &[Value], call: &mut Call) -> Result<Value> {
        let value = input(inputs, 0)?;
        let features = value.to_tensor()?;
        let (DType::F32, &[.., rows, columns]) = (features.dtype(), features.shape()) else {
            return Err(value.is_not("float32 features with an axis of time and one of bands"));
        };
        let mut rng = call.rng("spec_augment", self.seed);
        let masked = Tensor::build(features.shape(), |out: &mut [f32]| {
            out.copy_from_slice(features.items()?);
            let each = out.chunks_exact_mut((rows * columns).max(1));
            each.for_each(|one| self.mask(one, (rows, columns), &mut rng));
            Ok(())
        });
        masked.map(Value::from)
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        inputs.first().cloned().unwrap_or(Spec::Unknown)
    }
}
