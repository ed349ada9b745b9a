//! A pipeline as a graph of steps. Plans are immutable and share their inputs.

mod epochs;
mod explain;
mod hashing;
mod node;
mod numbering;
mod operator;
mod sample;
mod seeds;
mod skips;
mod state;

pub(crate) use epochs::Epochs;
pub use explain::Outline;
pub use hashing::{hash_values, key_values};
pub use node::{Kind, NestedDataset, Node, Plan, Step};
pub use operator::{Cardinality, Operator, Parts, Properties};
pub(crate) use seeds::Seeds;
pub use seeds::{StepMemory, branch_draws, in_callback, is_in_callback, set_seed, standalone_call};
pub(crate) use skips::{Anchor, Doubt, Log, Logs, Skips};
pub use state::State;
pub(crate) use state::Whereabouts;
