//! What all geometric and colour functions share. Each only says which [`Step`]s it takes; they
//! are applied here to the image, its masks, its boxes and its keypoints alike.

mod boxes;
mod keypoints;
mod masks;
mod plans;
mod step;
mod targets;

use headrace_engine::random::Rng;
use headrace_engine::{Call, DType, Kernel, LeafType, Result, Spec, Value, input};
pub use masks::{has_layers_first, move_masks};
pub use plans::Plans;
use serde::Deserialize;
use smallvec::SmallVec;
pub use step::{Fill, Noise, Paint, Sampling, Step, pixel};
pub use targets::{Targets, result_spec};

use crate::batches::{self, array_dims};
pub use crate::geometry::{Matrix, Size};

pub type Steps = SmallVec<[Step; 2]>;

/// A function's parameters, and how they choose its steps.
pub trait Recipe: Send + Sync + 'static {
    /// Checks the parameters.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// The generator, if the function is random.
    fn rng(&self, _call: &mut Call) -> Option<Rng> {
        None
    }

    /// Whether each image of a plain array draws for itself. The frames of a clip never do.
    fn per_image(&self) -> bool {
        false
    }

    /// What to do to one image of this height and width.
    fn steps(&self, size: Size, rng: &mut Rng) -> Result<Steps>;

    /// What is sure of the result's height and width, given what is of the image's.
    fn result_size(&self, size: [Option<usize>; 2]) -> [Option<usize>; 2] {
        size
    }

    /// The image's new number of channels, if that changes.
    fn channels(&self) -> Option<usize> {
        None
    }

    /// The image's new dtype, if it changes.
    fn dtype(&self) -> Option<DType> {
        None
    }
}

/// The methods of a random [`Recipe`], from its parameters `seed` and `per_image`.
macro_rules! draws {
    () => {
        fn rng(&self, call: &mut headrace_engine::Call) -> Option<headrace_engine::random::Rng> {
            Some(call.rng(<Self as headrace_engine::Parameters>::NAME, self.seed))
        }

        fn per_image(&self) -> bool {
            self.per_image
        }
    };
}
pub(crate) use draws;

/// The kernel of a [`Recipe`]. Its inputs are the image and, optionally, masks, boxes, the boxes'
/// format, keypoints, a box's least side, area and visibility, and the pairs of keypoints that a
/// flip exchanges. It gives the image alone, or a tuple that goes on with whichever were given of
/// the masks, the boxes and which of them remain, and the keypoints.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Stepwise<G>(pub G);

impl<G: Recipe> Kernel for Stepwise<G> {
    fn prepare(&mut self) -> Result<()> {
        self.0.check()
    }

    fn call(&self, inputs: &[Value], call: &mut Call) -> Result<Value> {
        let mut rng = self.0.rng(call).unwrap_or_else(|| headrace_engine::random::rng(0));
        let images = batches::images(input(inputs, 0)?)?;
        let plans =
            Plans::draw(&images, self.0.per_image(), &mut |size| self.0.steps(size, &mut rng))?;
        Targets::of(inputs)?.follow(plans.apply(&images, call.exact)?, &plans)
    }

    fn accepts_lazy(&self) -> bool {
        true
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        let Some(image) = inputs.first() else { return Spec::Unknown };
        let dims = array_dims(image).filter(|dims| dims.len() >= 2).map(|mut dims| {
            let at = dims.len().saturating_sub(3);
            let size = self.0.result_size([dims[at], dims[at + 1]]);
            dims[at..at + 2].copy_from_slice(&size);
            if let Some(channels) = self.0.channels() {
                dims.truncate(at + 2);
                dims.push(Some(channels));
            }
            dims
        });
        result_spec(Spec::Leaf(self.0.dtype().or(image.dtype()).map(LeafType::Array), dims), inputs)
    }
}
