//! The sources and transformations that need no file format.

pub(crate) mod batch;
mod batch_by_size;
mod calling;
mod concatenate;
mod enumerate;
mod filter;
mod flat_map;
mod grouping;
mod ignore_errors;
mod interleave;
mod leaks;
mod map;
mod mixer;
mod mixing;
mod options;
mod pack;
mod padded_batch;
mod padding;
mod pairing;
mod ragged_batch;
mod random;
mod range;
mod rebatch;
mod repeat;
mod resample;
pub(crate) mod reservoir;
mod scan;
mod shard;
mod shuffle;
mod skip;
mod slices;
mod split;
mod staged;
mod statistics;
mod take;
mod take_while;
mod unbatch;
mod unique;
mod waiting;
mod weave;
mod weighted;
mod window;
mod zip;

pub use batch::Batch;
pub use batch_by_size::BatchBySize;
pub(crate) use calling::each_chunk_at;
pub use calling::{Caller, each_chunk};
pub(crate) use concatenate::Concatenate;
pub use enumerate::Enumerate;
pub(crate) use filter::Thinned;
pub use grouping::{BucketByLength, GroupByWindow};
pub use ignore_errors::IgnoreErrors;
pub use interleave::Interleave;
pub use mixing::{Choose, Sample};
pub use pack::{Length, Pack, Strategy};
pub use padded_batch::PaddedBatch;
pub use padding::Side;
pub use random::Random;
pub use range::Range;
pub use rebatch::Rebatch;
pub use repeat::Repeat;
pub use resample::Resample;
pub use shard::Shard;
pub use shuffle::Shuffle;
pub use skip::Skip;
pub use slices::{Foreign, ForeignRows, from_column};
pub use split::Split;
pub use statistics::Summarize;
pub use take::Take;
pub use weighted::WeightedShuffle;
pub use window::{SlidingWindow, Window};
pub use zip::Zip;

use crate::random::mix;
use crate::{Chunk, Options, Pass, Plan, Registry, Result, Spec};

pub fn register(registry: &mut Registry) {
    registry.declare_operator::<Batch>();
    registry.declare_operator::<BatchBySize>();
    registry.declare_operator::<BucketByLength>();
    registry.declare_operator::<Choose>();
    registry.add_operator::<Concatenate>("concatenate");
    registry.declare_operator::<Enumerate>();
    registry.add_operator::<filter::Filter>("filter");
    registry.add_operator::<flat_map::FlatMap>("flat_map");
    registry.add_operator::<slices::Slices>("from_tensor_slices");
    registry.add_operator::<slices::Single>("from_tensors");
    registry.declare_operator::<GroupByWindow>();
    registry.declare_operator::<IgnoreErrors>();
    registry.declare_operator::<Interleave>();
    registry.add_operator::<map::Map>("map");
    registry.declare_operator::<Pack>();
    registry.declare_operator::<PaddedBatch>();
    registry.add_operator::<options::Prefetch>("prefetch");
    registry.declare_operator::<Random>();
    registry.declare_operator::<Range>();
    registry.declare_operator::<Rebatch>();
    registry.declare_operator::<Resample>();
    registry.declare_operator::<Repeat>();
    registry.declare_operator::<Sample>();
    registry.add_operator::<scan::Scan>("scan");
    registry.declare_operator::<Shard>();
    registry.declare_operator::<Shuffle>();
    registry.declare_operator::<Skip>();
    registry.declare_operator::<window::Windows<true>>();
    registry.declare_operator::<Split>();
    registry.declare_operator::<Summarize>();
    registry.declare_operator::<Take>();
    registry.add_operator::<take_while::TakeWhile>("take_while");
    registry.add_operator::<unbatch::Unbatch>("unbatch");
    registry.add_operator::<unique::Unique>("unique");
    registry.declare_operator::<WeightedShuffle>();
    registry.declare_operator::<window::Windows<false>>();
    registry.add_operator::<Options>("with_options");
    registry.declare_operator::<Zip>();
}

/// The key from which a step draws: anew in each epoch if it is random, and else always the same.
fn key_of(plan: &Plan, pass: &Pass) -> u64 {
    let key = if plan.properties.random { pass.key(plan) } else { mix(pass.seed(plan), 0) };
    plan.lane().map_or(key, |lane| mix(key, lane))
}

/// The identity of a step whose values are arguments too.
fn arguments_and_values(plan: &Plan) -> String {
    format!("{} {:x}", plan.arguments(), crate::plan::hash_values(&plan.values))
}

/// The spec, if output may depend on it. What is known of a function's results grows with its calls.
fn settled_spec(plan: &Plan) -> Option<Spec> {
    plan.steps().iter().all(|step| step.functions.is_empty()).then(|| plan.spec())
}

/// Fails if elements that are about to be dropped include a gap.
fn refuse_gap(dropped: &Chunk) -> Result<()> {
    dropped
        .column
        .failures()
        .find(|(_, error)| error.is_gap())
        .map_or(Ok(()), |(_, gap)| Err(gap.clone()))
}
