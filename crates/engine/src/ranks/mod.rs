//! Sharing a dataset among ranks, and its work among machines.

mod by_file;
mod distribute;
mod lockstep;
mod remote;
mod served;
mod share;
mod sizes;

pub(crate) use lockstep::{keep_in_step, step_counting};

pub fn register(registry: &mut crate::Registry) {
    registry.add_operator::<distribute::Distribute>("distribute");
    registry.add_operator::<remote::Remote>("on_ray");
    registry.add_operator::<served::Served>("serve");
}
