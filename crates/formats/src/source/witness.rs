//! What a saved state keeps of local files, to notice a change that leaves their sizes and ends.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use headrace_engine::random::{hash_bytes, mix};
use headrace_engine::runtime::{check_cancelled, pool};
use headrace_engine::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use crate::storage::File;

const BLOCK_BYTES: u64 = 64 << 10;
/// The most that is read of one source.
const SOURCE_BYTES: u64 = 1 << 30;
/// Once a process has read this much, its further sources get only [`LEAST_BYTES`].
const PROCESS_BYTES: u64 = 4 << 30;
const LEAST_BYTES: u64 = 4 << 20;
/// The most that is read of each file, where not all can be read.
const SAMPLE_BLOCKS: u64 = 16;

/// Its hashes are hex, since JSON readers round large numbers.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Witness {
    /// Which files these are on their disk. Copies differ in it.
    inodes: String,
    written: String,
    /// How many blocks of each file `contents` covers, if not all.
    blocks: Option<u64>,
    contents: String,
}

fn hash_all(hashes: impl IntoIterator<Item = u64>) -> String {
    format!("{:x}", hashes.into_iter().fold(0, mix))
}

fn inodes(files: &[File]) -> Result<String> {
    Ok(hash_all(files.iter().map(File::inode).collect::<Result<Vec<_>>>()?))
}

fn written(files: &[File]) -> String {
    hash_all(files.iter().map(File::version))
}

/// A hash of evenly spaced blocks of each file.
fn contents(files: &[File], most_blocks: Option<u64>) -> Result<String> {
    let hash = |file: &File| {
        let all = file.size().div_ceil(BLOCK_BYTES);
        let blocks = most_blocks.map_or(all, |most| most.min(all));
        (0..blocks).try_fold(0, |hash, block| {
            check_cancelled()?;
            let start = (2 * block + 1) * all / (2 * blocks) * BLOCK_BYTES;
            let bytes = file.read_range(start..file.size().min(start + BLOCK_BYTES))?;
            Ok(mix(hash, hash_bytes(&bytes)))
        })
    };
    Ok(hash_all(pool::map(files.iter().collect(), hash).into_iter().collect::<Result<Vec<_>>>()?))
}

impl Witness {
    pub fn of(files: &[File]) -> Result<Self> {
        static READ: AtomicU64 = AtomicU64::new(0);
        let allowed = if READ.load(Relaxed) < PROCESS_BYTES { SOURCE_BYTES } else { LEAST_BYTES };
        let (bytes, count) = (files.iter().map(File::size).sum::<u64>(), files.len() as u64);
        let blocks = (bytes > allowed).then(|| (allowed / BLOCK_BYTES / count).min(SAMPLE_BLOCKS));
        READ.fetch_add(blocks.map_or(bytes, |blocks| blocks * count * BLOCK_BYTES), Relaxed);
        let contents = contents(files, blocks)?;
        Ok(Self { inodes: inodes(files)?, written: written(files), blocks, contents })
    }

    /// Whether nothing has written to the files since.
    pub fn is_current(&self, files: &[File]) -> bool {
        self.written == written(files)
    }

    pub fn check(&self, files: &[File]) -> Result<()> {
        let are_originals = self.inodes == inodes(files)?;
        let message = if are_originals && self.is_current(files) {
            return Ok(());
        } else if self.contents != contents(files, self.blocks)? {
            "their contents have changed since the state was saved"
        } else if are_originals && self.blocks.is_some() {
            "they have been written to since the state was saved"
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::State, format!("the state is of other files: {message}"))
            .in_step("load_state_dict")
            .remedy("Restore the data, or start a new pass"))
    }
}
