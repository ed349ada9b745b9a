//! What a listing finds.

use crate::path;
use crate::stat::Stat;

/// Something that a listing found.
#[derive(Clone, Debug)]
pub struct Entry {
    pub path: String,
    pub is_folder: bool,
    /// A bucket's listing gives this for free.
    pub(crate) stat: Option<Stat>,
}

impl Entry {
    /// The last part of the path.
    pub fn name(&self) -> &str {
        path::base_name(&self.path)
    }

    pub fn is_hidden(&self) -> bool {
        self.name().starts_with('.')
    }
}
