//! Sharing a dataset among ranks, and its work among machines.

mod agreement;
mod by_file;
mod dealing;
mod distribute;
mod dividing;
mod lanes;
mod local;
mod lockstep;
mod lookahead;
mod own_batches;
mod quota;
mod remote;
mod served;
mod share;
mod sizes;
mod stacking;

pub use distribute::{By, Collate, Distribute};
pub use dividing::Portion;
pub(crate) use dividing::divides_inputs;
pub(crate) use lockstep::{dealing, keep_in_step, share_of, step_counting};
pub use share::Remainder;
pub(crate) use share::Share;
pub(crate) use sizes::Batching;

pub fn register(registry: &mut crate::Registry) {
    registry.declare_operator::<Distribute>();
    registry.add_operator::<remote::Remote>("on_ray");
    registry.add_operator::<served::Served>("serve");
}
