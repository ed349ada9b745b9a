//! Writing TFRecords to one file, or to shards that appear together.

use std::num::NonZeroUsize;

use headrace_engine::runtime::pool;
use headrace_engine::{Error, Result, limits};

use super::tfrecord::{UNFINISHED, write_record};
use crate::storage::{self, Compression, Staged, Writer};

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
            Some(count) => shard_paths(path, count).collect(),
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
    /// in part, or as a mixture with an older one. On a disk it loses nothing either, as that file
    /// lists the drafts for [`finish_shards`].
    pub fn finish(self) -> Result<()> {
        let staged = pool::map(self.shards, Writer::stage);
        let mut shards = staged.into_iter().collect::<Result<Vec<_>>>()?;
        if shards.len() > 1 {
            let drafts: Vec<_> = shards.iter().filter_map(Staged::draft_name).collect();
            let mut placeholder = Writer::create(&self.paths[0], Compression::None)?;
            placeholder.write(UNFINISHED)?;
            if drafts.len() == shards.len() {
                placeholder.write(format!("{DRAFTS}{}\n", drafts.join("\n")).as_bytes())?;
            }
            placeholder.stage()?.without_sync().publish()?;
            shards.iter_mut().for_each(Staged::keep_on_failure);
        }
        publish_first_last(shards)
    }
}

/// In the placeholder, it comes before the names of the shards' drafts, one to a line.
const DRAFTS: &str = "drafts, format 1:\n";

fn shard_paths(path: &str, count: usize) -> impl Iterator<Item = String> {
    (0..count).map(move |shard| format!("{path}-{shard:05}-of-{count:05}"))
}

fn publish_first_last(mut shards: Vec<Staged>) -> Result<()> {
    let published = pool::map(shards.split_off(1), |shard| shard.without_sync().publish());
    published.into_iter().collect::<Result<()>>()?;
    shards.into_iter().try_for_each(Staged::publish)
}

/// Puts in place the shards of a writer that stopped as it was doing so. `first` is the path of
/// the first shard.
pub fn finish_shards(first: &str) -> Result<()> {
    let refuse = |message: &str, remedy: &str| {
        Error::data(message)
            .remedy(remedy)
            .in_step("finish_shards")
            .in_file(&*storage::redact(first))
    };
    let mut reader = storage::Reader::raw(&storage::File::stat(first)?)?;
    if !reader.peek(UNFINISHED.len())?.starts_with(UNFINISHED) {
        return Err(refuse(
            "this is no first shard of an unfinished set",
            "Name the file that the error named",
        ));
    }
    let note = storage::read(first)?;
    let drafts = str::from_utf8(&note).ok().and_then(|note| note.split_once(DRAFTS));
    let drafts = Vec::from_iter(drafts.into_iter().flat_map(|(_, names)| names.lines()));
    let lost =
        || refuse("the drafts of these shards are not known, or are gone", "Write them again");
    let path = first.strip_suffix(&format!("-00000-of-{:05}", drafts.len())).ok_or_else(lost)?;
    let mut waiting = Vec::new();
    for (number, (shard, draft)) in shard_paths(path, drafts.len()).zip(drafts).enumerate() {
        match Staged::reopen(&shard, draft)? {
            None if number == 0 => return Err(lost()),
            // A draft that is not there has been put in place.
            staged => waiting.extend(staged),
        }
    }
    publish_first_last(waiting)
}
