//! Frames of videos, as lazy images. FFmpeg is loaded at run time, and sees only the bytes that
//! this crate hands it.
//!
//! A video is scanned once for an index of its packets. A read then feeds a decoder just the
//! packets that its frames need, each tagged with its number, so no frame is found by guessing
//! from a timestamp.

mod colour;
mod decoding;
mod ffmpeg;
mod frames;
mod index;
mod input;
pub mod kernels;
mod packets;
mod pool;
mod reading;
mod signatures;
mod video;

pub use ffmpeg::set_library_folders;
pub use kernels::register;
pub use signatures::{EXTENSIONS, container_of};
pub use video::{Info, Video};
