//! Sharing a dataset among ranks, and its work among machines.

mod agreement;
mod by_file;
mod dealing;
mod distribute;
mod local;
mod lockstep;
mod remote;
mod served;
mod share;
mod sizes;

pub use distribute::{By, Collate, Distribute};
pub(crate) use lockstep::{dealing, keep_in_step, share_of, step_counting};
pub use share::Remainder;
pub(crate) use share::Share;

pub fn register(registry: &mut crate::Registry) {
    registry.declare_operator::<Distribute>();
    registry.add_operator::<remote::Remote>("on_ray");
    registry.add_operator::<served::Served>("serve");
}
