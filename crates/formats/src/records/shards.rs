//! Writing TFRecords to one file, or to shards that appear together.

use std::num::NonZeroUsize;

use headrace_engine::runtime::pool;
use headrace_engine::{Result, limits};

use super::tfrecord::{UNFINISHED, write_record};
use crate::storage::{Compression, Staged, Writer};

/// Dropping it before [`TfRecordWriter::finish`] leaves nothing behind.
pub struct TfRecordWriter {
    paths: Vec<String>,
    shards: Vec<Writer>,
    written: usize,
}

impl TfRecordWriter {
    /// With `shards`, records are dealt in turn to files named as in `path-00000-of-00008`.
    pub fn create(
        path: &str,
        compression: Compression,
        shards: Option<NonZeroUsize>,
    ) -> Result<Self> {
        let paths = match shards.map(usize::from) {
            Some(count) => {
                (0..count).map(|shard| format!("{path}-{shard:05}-of-{count:05}")).collect()
            }
            None => vec![path.to_owned()],
        };
        let shards = paths.iter().map(|path| Writer::create(path, compression));
        Ok(Self { shards: shards.collect::<Result<_>>()?, paths, written: 0 })
    }

    pub fn paths(&self) -> &[String] {
        &self.paths
    }

    pub fn write(&mut self, record: &[u8]) -> Result<()> {
        limits::RECORD_BYTES.check(record.len() as u64)?;
        let shard = self.written % self.shards.len();
        self.written += 1;
        write_record(&mut self.shards[shard], record)
    }

    /// No shard appears until all are whole. They cannot all appear in one step, so until the last
    /// has, the first is a file that no reader accepts. A crash never leaves a set that can be read
    /// in part, or as a mixture with an older one.
    pub fn finish(self) -> Result<()> {
        let staged = pool::map(self.shards, Writer::stage);
        let mut others = staged.into_iter().collect::<Result<Vec<_>>>()?;
        let first = others.remove(0);
        if !others.is_empty() {
            let mut placeholder = Writer::create(&self.paths[0], Compression::None)?;
            placeholder.write(UNFINISHED)?;
            placeholder.stage()?.without_sync().publish()?;
            let published = pool::map(others, |shard: Staged| shard.without_sync().publish());
            published.into_iter().collect::<Result<()>>()?;
        }
        first.publish()
    }
}
