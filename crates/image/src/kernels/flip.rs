//! Flips and quarter turns.

use headrace_engine::random::Rng;
use headrace_engine::{Result, parameters};
use rand::RngExt;
use smallvec::smallvec;

use super::arguments::require;
use crate::pixels::Orientation;
use crate::steps::{Recipe, Size, Step, Steps, draws};

/// A flip, and the function that makes it with some probability.
macro_rules! flips {
    ($always:ident $name:literal, $random:ident $random_name:literal, left_right: $left_right:literal) => {
        parameters! {
            pub struct $always as $name {}
        }

        impl Recipe for $always {
            fn steps(&self, _size: Size, _rng: &mut Rng) -> Result<Steps> {
                let flip = Orientation {
                    transposed: false,
                    up_down: !$left_right,
                    left_right: $left_right,
                };
                Ok(smallvec![Step::Orient(flip)])
            }
        }

        parameters! {
            pub struct $random as $random_name {
                p: f64 = 0.5,
                seed: Option<u64> = None,
                per_image: bool = true,
            }
        }

        impl Recipe for $random {
            fn check(&self) -> Result<()> {
                require("p", self.p, 0.0..=1.0)
            }

            draws!();

            fn steps(&self, size: Size, rng: &mut Rng) -> Result<Steps> {
                if rng.random_bool(self.p) { $always {}.steps(size, rng) } else { Ok(Steps::new()) }
            }
        }
    };
}

flips!(FlipLeftRight "flip_left_right", RandomFlipLeftRight "random_flip_left_right", left_right: true);
flips!(FlipUpDown "flip_up_down", RandomFlipUpDown "random_flip_up_down", left_right: false);

parameters! {
    pub struct Rot90 as "rot90" {
        k: i64 = 1,
    }
}

impl Recipe for Rot90 {
    fn steps(&self, _size: Size, _rng: &mut Rng) -> Result<Steps> {
        Ok(smallvec![Step::Orient(Orientation::turns(self.k))])
    }

    fn result_size(&self, [height, width]: [Option<usize>; 2]) -> [Option<usize>; 2] {
        Orientation::turns(self.k).swap((height, width)).into()
    }
}

parameters! {
    pub struct Transpose as "transpose_image" {}
}

impl Recipe for Transpose {
    fn steps(&self, _size: Size, _rng: &mut Rng) -> Result<Steps> {
        Ok(smallvec![Step::Orient(Orientation::TRANSPOSED)])
    }

    fn result_size(&self, [height, width]: [Option<usize>; 2]) -> [Option<usize>; 2] {
        [width, height]
    }
}
