//! Short-time Fourier transforms, and the mel bands that are made of them.

mod frames;
mod mel;
mod window;

pub use frames::{Conditioning, Edge, Frames};
pub use mel::{Bank, Filters, Levels, Strides};
pub use window::Window;
