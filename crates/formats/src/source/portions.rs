//! Dividing files into equal portions, however many files there are.

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use headrace_engine::Result;
use headrace_engine::ranks::Portion;
use headrace_engine::runtime::pool;

use super::Format;
use super::cursor::Cursor;
use super::files::{Files, Shard};

/// Files up to this size in all are divided by their records, and larger ones by their bytes. It
/// is fixed, since the order depends on it.
const MOST_COUNTED_BYTES: u64 = 64 << 20;

fn count<F: Format>(format: &Arc<F>, files: &Files<F>, shard: &Arc<Shard>) -> Result<u64> {
    if let Some(part) = &shard.part {
        return Ok(part.end - part.start);
    } else if files.why_not_indexed()?.is_none() {
        let index = files.index_of(shard)?;
        return Ok(index.count() + u64::from(index.damage().is_some()));
    }
    let read = || Cursor::new(format.clone(), shard.clone(), SystemTime::now()).count();
    let count = shard.count.get().copied().map_or_else(read, Ok)?;
    Ok(*shard.count.get_or_init(|| count))
}

/// The files that `portion` has records of. Only those that it shares with others are counted,
/// unless counting all costs little.
pub(super) fn of<F: Format>(
    format: &Arc<F>,
    files: &Files<F>,
    portion: Portion,
) -> Result<Files<F>> {
    let count = |shard| count(format, files, shard);
    let sizes: Vec<_> = match files.are_counted() || files.bytes() <= MOST_COUNTED_BYTES {
        true => {
            pool::map(files.shards.iter().collect(), count).into_iter().collect::<Result<_>>()?
        }
        false => files.shards.iter().map(|shard| shard.file.size()).collect(),
    };
    let narrow = |(number, part): (usize, Range<u64>)| {
        let (shard, size) = (&files.shards[number], sizes[number]);
        if part == (0..size) {
            return Ok(shard.clone());
        }
        let records = u128::from(count(shard)?);
        let record = |at: u64| (u128::from(at) * records / u128::from(size)) as u64;
        Ok(shard.narrowed(record(part.start)..record(part.end)))
    };
    files.with_shards(pool::map(portion.among(&sizes), narrow).into_iter().collect::<Result<_>>()?)
}
