//! Caches and saved datasets.
//!
//! Both keep each element as one record, written by a [`Codec`]. A store finds records by position,
//! in blocks of memory or in segments: files that appear whole and never change.

mod codec;
mod compact;
pub mod disk;
pub mod draft;
mod filling;
mod in_use;
mod index;
mod key;
mod operator;
mod placement;
mod saved;
mod segment;
mod sources;
mod spec;
mod store;
mod wire;

pub use codec::Codec;
pub(crate) use in_use::on_behalf_of;
pub use in_use::{InUse, is_filling, is_listening, note, note_file, note_path, notes_of};
pub use key::RESULTS_AS_OF;
pub(crate) use key::live_steps;
pub use saved::{save, saving};
pub use segment::decode;
pub use sources::{Access, set_lister, set_stamper, stamp};
pub use wire::{Cursor, Put};

pub use crate::function::Identity;

pub fn register(registry: &mut crate::Registry) {
    registry.add_operator::<operator::Cache>("cache");
    registry.add_operator::<saved::Load>("load");
}
