//! Formats whose records are plain bytes.

pub mod array_record;
pub mod fixed_length;
pub mod lines;
pub mod riegeli;
pub mod shards;
pub mod tfrecord;

use crate::source::Access;
use crate::storage::Reader;

/// Records have byte offsets only in a file that is read as it is stored.
fn access_if_raw(reader: &Reader, access: Access) -> Access {
    if reader.is_raw() { access } else { Access::InOrder("it is compressed or re-encoded".into()) }
}
