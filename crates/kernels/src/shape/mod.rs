//! Kernels that measure, make or rearrange arrays, whatever their items mean.

mod create;
mod gather;
mod index;
mod join;
mod measure;
mod pad;
mod repeat;
mod reshape;

use headrace_engine::Registry;

use crate::array::OnArrays;

pub use gather::check_mask;
pub use reshape::Transpose;

pub fn register(registry: &mut Registry) {
    registry.add_kernel::<measure::Measure<measure::WholeShape>>("shape");
    registry.add_kernel::<measure::Measure<measure::Dim>>("dim");
    registry.add_kernel::<measure::Measure<measure::Size>>("size");
    registry.add_kernel::<measure::Measure<measure::Positions>>("positions");
    registry.add_kernel::<measure::Measure<create::FullLike>>("full_like");
    registry.add_kernel::<OnArrays<create::Arange>>("arange");
    registry.add_kernel::<OnArrays<create::BroadcastTo>>("broadcast_to");
    registry.add_kernel::<OnArrays<index::Index>>("index");
    registry.add_kernel::<OnArrays<index::Assign>>("assign");
    registry.add_kernel::<OnArrays<gather::Gather>>("gather");
    registry.add_kernel::<OnArrays<gather::Compress>>("compress");
    registry.add_kernel::<OnArrays<gather::Put>>("put");
    registry.add_kernel::<OnArrays<join::Concatenate>>("concatenate");
    registry.add_kernel::<OnArrays<join::Stack>>("stack");
    registry.add_kernel::<OnArrays<pad::Pad>>("pad");
    registry.add_kernel::<OnArrays<repeat::Repeat>>("repeat");
    registry.add_kernel::<OnArrays<reshape::Reshape>>("reshape");
    registry.add_kernel::<OnArrays<reshape::Squeeze>>("squeeze");
    registry.add_kernel::<OnArrays<reshape::Transpose>>("transpose");
}
