//! Safe handles on FFmpeg's libraries. All of the crate's `unsafe` is here.

mod api;
mod decoder;
mod demuxer;
mod frame;
mod layout;
mod loading;
mod packet;
mod scaler;

pub use decoder::{Decoder, Parameters};
pub use demuxer::{Demuxer, Stream};
pub use frame::{Frame, Plane};
pub use loading::set_library_folders;
pub use packet::Packet;
pub use scaler::{coefficients, to_rgb};
