//! Flips and quarter turns.

use headrace_engine::random::Rng;
use headrace_engine::{Call, Result};
use rand::RngExt;
use serde::Deserialize;
use smallvec::smallvec;

use super::arguments::require;
use crate::pixels::Orientation;
use crate::steps::{Recipe, Size, Step, Steps};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flip<const LEFT_RIGHT: bool> {}

impl<const LEFT_RIGHT: bool> Recipe for Flip<LEFT_RIGHT> {
    fn steps(&self, _size: Size, _rng: &mut Rng) -> Result<Steps> {
        let flip = Orientation { transposed: false, up_down: !LEFT_RIGHT, left_right: LEFT_RIGHT };
        Ok(smallvec![Step::Orient(flip)])
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomFlip<const LEFT_RIGHT: bool> {
    p: f64,
    seed: Option<u64>,
}

impl<const LEFT_RIGHT: bool> Recipe for RandomFlip<LEFT_RIGHT> {
    fn check(&self) -> Result<()> {
        require("p", self.p, 0.0..=1.0)
    }

    fn rng(&self, call: &mut Call) -> Option<Rng> {
        let name = if LEFT_RIGHT { "random_flip_left_right" } else { "random_flip_up_down" };
        Some(call.rng(name, self.seed))
    }

    fn steps(&self, size: Size, rng: &mut Rng) -> Result<Steps> {
        if rng.random_bool(self.p) {
            Flip::<LEFT_RIGHT> {}.steps(size, rng)
        } else {
            Ok(Steps::new())
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rot90 {
    k: i64,
}

impl Recipe for Rot90 {
    fn steps(&self, _size: Size, _rng: &mut Rng) -> Result<Steps> {
        Ok(smallvec![Step::Orient(Orientation::turns(self.k))])
    }

    fn result_size(&self, [height, width]: [Option<usize>; 2]) -> [Option<usize>; 2] {
        Orientation::turns(self.k).swap((height, width)).into()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Transpose {}

impl Recipe for Transpose {
    fn steps(&self, _size: Size, _rng: &mut Rng) -> Result<Steps> {
        Ok(smallvec![Step::Orient(Orientation::TRANSPOSED)])
    }

    fn result_size(&self, [height, width]: [Option<usize>; 2]) -> [Option<usize>; 2] {
        [width, height]
    }
}
