//! The sources and transformations that need no file format.

pub(crate) mod batch;
mod calling;
mod filter;
mod map;
mod options;
mod range;
mod repeat;
mod shuffle;
mod skip;
mod slices;
mod take;
mod zip;

pub use calling::{Caller, each_chunk};
pub use slices::from_column;

use crate::{Options, Registry};

pub fn register(registry: &mut Registry) {
    registry.add_operator::<batch::Batch>("batch");
    registry.add_operator::<filter::Filter>("filter");
    registry.add_operator::<slices::Slices>("from_tensor_slices");
    registry.add_operator::<slices::Single>("from_tensors");
    registry.add_operator::<map::Map>("map");
    registry.add_operator::<options::Prefetch>("prefetch");
    registry.add_operator::<range::Range>("range");
    registry.add_operator::<repeat::Repeat>("repeat");
    registry.add_operator::<shuffle::Shuffle>("shuffle");
    registry.add_operator::<skip::Skip>("skip");
    registry.add_operator::<take::Take>("take");
    registry.add_operator::<Options>("with_options");
    registry.add_operator::<zip::Zip>("zip");
}
