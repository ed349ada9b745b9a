//! Image kernels.
//!
//! Most of them compute nothing. They add to an [`Image`](lazy::Image), a lazy array that pulls
//! only the pixels it needs from its [`Source`](sources::Source) when it is finally written.

mod batches;
mod channels;
mod codecs;
mod colour;
mod convert;
pub mod kernels;
mod lazy;
pub mod matching;
mod pixels;
mod sources;
mod steps;

pub use codecs::jpeg::share_seek_points;
pub use kernels::register;
