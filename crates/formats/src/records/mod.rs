//! Formats whose records are plain bytes or token ids.

pub mod array_record;
pub mod fixed_length;
pub mod lines;
pub mod riegeli;
pub mod shards;
pub mod tfrecord;
pub mod tokens;
