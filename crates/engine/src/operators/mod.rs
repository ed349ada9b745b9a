//! The sources and transformations that need no file format.

pub(crate) mod batch;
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
mod reservoir;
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
mod weave;
mod weighted;
mod window;
mod zip;

pub use calling::{Caller, each_chunk};
pub(crate) use filter::Thinned;
pub use slices::{Foreign, ForeignRows, from_column};
pub use statistics::Summarize;

use crate::{Chunk, Options, Pass, Plan, Registry, Result, Spec};

pub fn register(registry: &mut Registry) {
    registry.add_operator::<batch::Batch>("batch");
    registry.add_operator::<grouping::BucketByLength>("bucket_by_sequence_length");
    registry.add_operator::<mixing::Choose>("choose_from_datasets");
    registry.add_operator::<concatenate::Concatenate>("concatenate");
    registry.add_operator::<enumerate::Enumerate>("enumerate");
    registry.add_operator::<filter::Filter>("filter");
    registry.add_operator::<flat_map::FlatMap>("flat_map");
    registry.add_operator::<slices::Slices>("from_tensor_slices");
    registry.add_operator::<slices::Single>("from_tensors");
    registry.add_operator::<grouping::GroupByWindow>("group_by_window");
    registry.add_operator::<ignore_errors::IgnoreErrors>("ignore_errors");
    registry.add_operator::<interleave::Interleave>("interleave");
    registry.add_operator::<map::Map>("map");
    registry.add_operator::<pack::Pack>("pack");
    registry.add_operator::<padded_batch::PaddedBatch>("padded_batch");
    registry.add_operator::<options::Prefetch>("prefetch");
    registry.add_operator::<random::Random>("random");
    registry.add_operator::<range::Range>("range");
    registry.add_operator::<rebatch::Rebatch>("rebatch");
    registry.add_operator::<resample::Resample>("rejection_resample");
    registry.add_operator::<repeat::Repeat>("repeat");
    registry.add_operator::<mixing::Sample>("sample_from_datasets");
    registry.add_operator::<scan::Scan>("scan");
    registry.add_operator::<shard::Shard>("shard");
    registry.add_operator::<shuffle::Shuffle>("shuffle");
    registry.add_operator::<skip::Skip>("skip");
    registry.add_operator::<window::SlidingWindow>("sliding_window");
    registry.add_operator::<split::Split>("split");
    registry.declare_operator::<Summarize>();
    registry.add_operator::<take::Take>("take");
    registry.add_operator::<take_while::TakeWhile>("take_while");
    registry.add_operator::<unbatch::Unbatch>("unbatch");
    registry.add_operator::<unique::Unique>("unique");
    registry.declare_operator::<weighted::WeightedShuffle>();
    registry.add_operator::<window::Window>("window");
    registry.add_operator::<Options>("with_options");
    registry.add_operator::<zip::Zip>("zip");
}

/// The key from which a step draws: anew in each epoch if it is random, and else always the same.
fn key_of(plan: &Plan, pass: &Pass) -> u64 {
    if plan.properties.random { pass.key(plan) } else { crate::random::mix(pass.seed(plan), 0) }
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
