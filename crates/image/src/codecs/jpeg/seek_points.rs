//! Places in a JPEG's coded data from which reading can go on.
//!
//! A block's position is known only by reading all the blocks before it. So each crop notes a few
//! positions as it passes them, and a later crop of the same file starts from the nearest.
//!
//! Files are known by a hash of their bytes. The notes are in memory that forked workers share, and
//! take no lock: a point is one word, and whoever writes it writes the same.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use headrace_engine::runtime::memory_limit;
use xxhash_rust::xxh3::xxh3_128;

/// About this much coded data lies between two points.
const SPACING_BYTES: usize = 2560;
const MOST_IN_A_ROW: usize = 16;
/// A smaller file is read through about as soon as it is looked up.
const SMALLEST_FILE: usize = 16 << 10;
/// Enough for ImageNet. Files that come once it is full get no points.
const MOST_BYTES: usize = 512 << 20;
const SHARE_OF_MEMORY: usize = 32;

/// The bits of a DC coefficient of 8-bit samples.
const DC_BITS: u32 = 11;

/// What the reader holds at the start of an MCU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    /// In bits from the start of the coded data, without stuffed zeros.
    pub position: usize,
    pub last_dc: [i16; 4],
}

impl Point {
    /// Zero, which stands for no point, if it does not fit in a word.
    fn pack(self) -> u64 {
        let fields = self.last_dc[..3].iter().map(|&dc| dc as u64 % (1 << DC_BITS));
        let word = fields.fold(self.position as u64, |word, field| word << DC_BITS | field);
        if Self::unpack(word) == self { word } else { 0 }
    }

    fn unpack(word: u64) -> Self {
        let dc =
            |place: u32| ((word >> (place * DC_BITS)) as i16) << (16 - DC_BITS) >> (16 - DC_BITS);
        Self { position: (word >> (3 * DC_BITS)) as usize, last_dc: [dc(2), dc(1), dc(0), 0] }
    }
}

/// One file's points. Each row of MCUs has the same number, and the first is at its start.
#[derive(Clone, Copy)]
pub struct SeekPoints {
    words: &'static [AtomicU64],
    mcus_across: usize,
    in_a_row: usize,
    spacing: usize,
}

impl SeekPoints {
    pub fn of(file: &[u8], mcus_down: usize, mcus_across: usize) -> Option<Self> {
        if file.len() < SMALLEST_FILE {
            return None;
        }
        let wished = (file.len() + SPACING_BYTES * mcus_down / 2) / SPACING_BYTES / mcus_down;
        let spacing = mcus_across.div_ceil(wished.clamp(1, MOST_IN_A_ROW));
        let in_a_row = mcus_across.div_ceil(spacing);
        let words = table()?.entry(xxh3_128(file), mcus_down * in_a_row)?;
        Some(Self { words, mcus_across, in_a_row, spacing })
    }

    /// The last point that is not past `mcu`.
    fn index(&self, mcu: usize) -> usize {
        mcu / self.mcus_across * self.in_a_row + mcu % self.mcus_across / self.spacing
    }

    fn mcu(&self, index: usize) -> usize {
        index / self.in_a_row * self.mcus_across + index % self.in_a_row * self.spacing
    }

    /// The last known point from MCU `from` up to MCU `to`, with its MCU.
    pub fn last_between(&self, from: usize, to: usize) -> Option<(usize, Point)> {
        let first = from.checked_sub(1).map_or(0, |before| self.index(before) + 1);
        (first..=self.index(to)).rev().find_map(|index| {
            let word = self.words.get(index)?.load(Relaxed);
            (word != 0).then(|| (self.mcu(index), Point::unpack(word)))
        })
    }

    /// The first MCU after `mcu` that has a place for a point.
    pub fn next(&self, mcu: usize) -> usize {
        self.mcu(self.index(mcu) + 1)
    }

    /// Notes the point of an MCU that [`Self::next`] has given.
    pub fn note(&self, mcu: usize, point: Point) {
        if let Some(word) = self.words.get(self.index(mcu)).filter(|word| word.load(Relaxed) == 0) {
            word.store(point.pack(), Relaxed);
        }
    }
}

/// A hash table with chains, to which entries are only added. An entry is the place of the next in
/// its chain, the two halves of its key, and its points.
struct Table {
    used: &'static AtomicU64,
    chains: &'static [AtomicU64],
    entries: &'static [AtomicU64],
}

impl Table {
    const HEADING: usize = 3;

    fn new(zeros: &'static [AtomicU64]) -> Self {
        let (chains, entries) = zeros.split_at(zeros.len() / 256);
        // Place zero ends a chain, so it is free to hold the count.
        entries[0].store(1, Relaxed);
        Self { used: &entries[0], chains, entries }
    }

    /// The `len` words under `key`, which are zeros if it is new. Nothing, if there is no room.
    fn entry(&self, key: u128, len: usize) -> Option<&'static [AtomicU64]> {
        let halves = [key as u64, (key >> 64) as u64];
        let chain = &self.chains[halves[0] as usize % self.chains.len()];
        let mut place = chain.load(Acquire) as usize;
        while place != 0 {
            let (heading, words) = self.entries[place..].split_at(Self::HEADING);
            if [heading[1].load(Relaxed), heading[2].load(Relaxed)] == halves {
                return words.get(..len);
            }
            place = heading[0].load(Relaxed) as usize;
        }
        let place = self.used.fetch_add((Self::HEADING + len) as u64, Relaxed);
        let entry = self.entries.get(place as usize..)?.get(..Self::HEADING + len)?;
        entry[1].store(halves[0], Relaxed);
        entry[2].store(halves[1], Relaxed);
        chain.update(Release, Relaxed, |next| {
            entry[0].store(next, Relaxed);
            place
        });
        Some(&entry[Self::HEADING..])
    }
}

fn table() -> Option<&'static Table> {
    static TABLE: OnceLock<Option<Table>> = OnceLock::new();
    let new = || {
        let chosen = std::env::var("HEADRACE_JPEG_INDEX_MIB").ok().and_then(|it| it.parse().ok());
        let usual = MOST_BYTES.min(memory_limit() / SHARE_OF_MEMORY);
        let bytes = chosen.map_or(usual, |mib: usize| mib.saturating_mul(1 << 20));
        shared_zeros(bytes / size_of::<AtomicU64>()).map(Table::new)
    };
    TABLE.get_or_init(new).as_ref()
}

/// Lets the processes that are forked from now on keep their seek points in one table.
pub fn share_seek_points() {
    table();
}

/// Only the pages that get written take memory.
#[cfg(unix)]
fn shared_zeros(len: usize) -> Option<&'static [AtomicU64]> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_SHARED | libc::MAP_ANON | libc::MAP_NORESERVE;
    // SAFETY: a new mapping touches nothing else. It is aligned, starts as zeros and is never
    // unmapped, and every process reaches it only through these atomics.
    unsafe {
        let start = libc::mmap(std::ptr::null_mut(), len * size_of::<u64>(), access, flags, -1, 0);
        (start != libc::MAP_FAILED).then(|| std::slice::from_raw_parts(start.cast(), len))
    }
}

#[cfg(not(unix))]
fn shared_zeros(_: usize) -> Option<&'static [AtomicU64]> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_point_is_kept_exactly_or_not_at_all() {
        let point = |position, last_dc| Point { position, last_dc };
        for fits in [point(1, [0; 4]), point((1 << 31) - 1, [-1024, 1023, -1, 0])] {
            assert_eq!(Point::unpack(fits.pack()), fits);
        }
        for other in [point(1 << 31, [0; 4]), point(9, [1024, 0, 0, 0]), point(9, [0, 0, 0, 1])] {
            assert_eq!(other.pack(), 0);
        }
    }

    #[test]
    fn a_full_table_keeps_what_it_has() {
        let table = Table::new(shared_zeros(1024).unwrap());
        let kept = (1..)
            .map_while(|key| table.entry(key, 10).map(|words| words[9].store(key as u64, Relaxed)));
        let count = kept.count() as u128;
        assert_eq!(count, 1019 / 13);
        assert!(
            (1..=count).all(|key| table.entry(key, 10).unwrap()[9].load(Relaxed) == key as u64)
        );
        assert!(table.entry(count + 1, 10).is_none());
    }
}
