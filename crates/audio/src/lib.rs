//! Sound: decoding, resampling, augmenting and spectral features.
//!
//! The kernels compute nothing. They give lazy arrays, whose lengths come from a file's headers,
//! and which decode only the samples that they need when they are finally written.

mod codecs;
mod computed;
mod contents;
mod cursor;
mod errors;
mod formats;
pub mod kernels;
mod resampling;
mod sound;
mod spectrum;

pub use formats::{EXTENSIONS, Format};
pub use kernels::register;
