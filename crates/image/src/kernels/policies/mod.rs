//! The functions that pick their operations from a list.

mod auto_augment;
mod operations;
mod rand_augment;
mod timm;
mod trivial_augment;

pub use auto_augment::*;
pub use rand_augment::*;
pub use timm::Config;
pub use trivial_augment::*;
