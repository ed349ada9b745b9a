//! Many small reads close together, as of a table's small row groups, become one of their block.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use headrace_engine::Result;
use headrace_engine::runtime::PerProcess;
use headrace_engine::sync::Mutex;
use tokio::sync::OnceCell;

use super::places::Places;
use super::transfer::{Object, Transfer};

const BLOCK_BYTES: u64 = 1 << 20;
const SMALL_BYTES: u64 = BLOCK_BYTES / 8;
/// A block is fetched at this read. Few blocks are remembered, so reads that are scattered over
/// much data never get that far.
const WORTH_A_BLOCK: usize = 4;
const MOST_BLOCKS: usize = 32;
/// After this long a block is forgotten, so that a change to its file is noticed.
const KEPT: Duration = Duration::from_secs(30);

struct Block {
    path: Arc<str>,
    start: u64,
    reads: usize,
    since: Instant,
    bytes: Arc<OnceCell<Bytes>>,
}

/// Counts a read of the block at `start`, and gives its place once it is worth fetching.
fn visit(file: &Object, start: u64) -> Option<Arc<OnceCell<Bytes>>> {
    static RECENT: PerProcess<Mutex<VecDeque<Block>>> = PerProcess::new();
    let (now, mut recent) = (Instant::now(), RECENT.get().lock());
    recent.retain(|block| now - block.since < KEPT);
    // Only the clones of one file share blocks, so a dataset that is made anew reads anew.
    let is_it = |block: &Block| block.start == start && Arc::ptr_eq(&block.path, &file.path);
    let found = recent.iter().position(is_it).and_then(|at| recent.remove(at));
    let (path, bytes) = (file.path.clone(), Arc::default());
    let mut block = found.unwrap_or(Block { path, start, reads: 0, since: now, bytes });
    block.reads += 1;
    let place = (block.reads >= WORTH_A_BLOCK).then(|| block.bytes.clone());
    recent.truncate(MOST_BLOCKS - 1);
    recent.push_front(block);
    place
}

pub async fn read(places: Arc<Places>, file: Object, range: Range<u64>) -> Result<Bytes> {
    let fetch = |range| Transfer::part(&places, &file, range).collect_in_place();
    let start = range.start - range.start % BLOCK_BYTES;
    let is_small = range.end - range.start <= SMALL_BYTES && range.end <= start + BLOCK_BYTES;
    let Some(place) = is_small.then(|| visit(&file, start)).flatten() else {
        return fetch(range).await;
    };
    let block =
        place.get_or_try_init(|| fetch(start..file.stat.size.min(start + BLOCK_BYTES))).await?;
    // A copy, since a slice would pin the whole block.
    Ok(Bytes::copy_from_slice(&block[(range.start - start) as usize..(range.end - start) as usize]))
}
