//! Image kernels.
//!
//! Most of them compute nothing. They add to an [`Image`](lazy::Image), a lazy array that pulls
//! only the pixels it needs from its [`Source`](sources::Source) when it is finally written.

mod batches;
mod channels;
mod codecs;
mod colour;
mod convert;
mod geometry;
pub mod kernels;
mod lazy;
pub mod matching;
mod pixels;
mod sources;
mod steps;
pub mod volumes;

pub use codecs::header::size_in_header;
pub use codecs::jpeg::share_seek_points;
pub use kernels::register;

/// What another crate needs to supply the pixels of lazy images.
pub mod custom {
    pub use crate::lazy::Image;
    pub use crate::pixels::convolve::{convolve, convolve_rows};
    pub use crate::pixels::weights::{Axis, Filter, Method, Weights};
    pub use crate::pixels::{Orientation, Raster, Rect, Scratch};
    pub use crate::sources::{Source, stages};
}
