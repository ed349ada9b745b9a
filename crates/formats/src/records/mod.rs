//! Formats whose records are plain bytes.

pub mod array_record;
pub mod fixed_length;
pub mod lines;
pub mod riegeli;
pub mod shards;
pub mod tfrecord;
