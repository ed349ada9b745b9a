//! One version of one file.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use headrace_engine::random::{hash_bytes, mix};
use headrace_engine::{Error, Result};

use crate::entry::Entry;
use crate::path::{self, is_remote, redact};
use crate::stat::{Stat, changed};
use crate::whole::note_read;
use crate::{local, remote};

/// A file as it was when it was found. Reading it after a change is an error.
///
/// It holds no descriptor and is cheap to clone. It prints as its path, without credentials.
#[derive(Clone)]
pub struct File {
    path: Arc<str>,
    pub(crate) stat: Stat,
    pub(crate) begun: remote::Begun,
}

impl File {
    /// How much of each end of a file its fingerprint covers.
    const END_BYTES: u64 = 4096;

    pub(crate) fn new(path: &str, stat: Stat) -> Self {
        Self { path: path.into(), stat, begun: remote::Begun::default() }
    }

    /// The file at a literal path.
    pub fn stat(path: &str) -> Result<Self> {
        let stat = if is_remote(path) { remote::stat(path) } else { local::stat(path) };
        Ok(Self::new(path, stat.map_err(|error| error.in_file(redact(path)))?))
    }

    /// The file that a listing found. A bucket is not asked again.
    pub fn listed(entry: &Entry) -> Result<Self> {
        entry.stat.map_or_else(|| Self::stat(&entry.path), |stat| Ok(Self::new(&entry.path, stat)))
    }

    /// A local file as it is now. A remote one is taken to be as it was listed.
    pub fn refreshed(&self) -> Result<Self> {
        if self.is_remote() { Ok(self.clone()) } else { Self::stat(&self.path) }
    }

    /// Like [`File::refreshed`], for a pass that began at `start`. A file that has shrunk since then
    /// is an error, since what is left of it could pass for all of it.
    pub fn refreshed_since(&self, start: SystemTime) -> Result<Self> {
        let now = self.refreshed()?;
        let written = UNIX_EPOCH + Duration::from_nanos(now.stat.version);
        if now.size() < self.size() && written >= start {
            Err(changed().in_file(self))
        } else {
            Ok(now)
        }
    }

    /// The same file, with its download under way for the next [`Reader`](crate::Reader).
    pub fn prefetched(&self) -> Self {
        let begun =
            if self.is_remote() { remote::Begun::new(self.object()) } else { Default::default() };
        Self { begun, ..self.clone() }
    }

    /// The path as it was given, which may hold credentials.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The last part of the path.
    pub fn base_name(&self) -> String {
        path::base_name(&redact(&self.path)).into()
    }

    pub fn size(&self) -> u64 {
        self.stat.size
    }

    pub fn is_remote(&self) -> bool {
        is_remote(&self.path)
    }

    /// Whether a local file is in the page cache, if the system can tell. It goes by one byte, which
    /// is another each time, since asking about a byte brings it in.
    pub fn is_cached(&self) -> Option<bool> {
        let handle = (!self.is_remote()).then(|| self.open_local().ok())??;
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        handle.is_cached(mix(now, self.size()).checked_rem(self.size())?)
    }

    /// A hash of where the file is, whatever the working folder.
    pub fn address(&self) -> u64 {
        match std::path::absolute(local::os_path(&self.path)) {
            Ok(path) if !self.is_remote() => hash_bytes(path.as_os_str().as_encoded_bytes()),
            _ => hash_bytes(self.path.as_bytes()),
        }
    }

    /// A hash that changes whenever the file is written.
    pub fn stamp(&self) -> u64 {
        mix(mix(self.stat.size, self.stat.version), self.stat.touched)
    }

    /// The time of the last write, or a hash of the ETag.
    pub fn version(&self) -> u64 {
        self.stat.version
    }

    /// A hash that a local file keeps when it is written to or moved, and that no copy shares.
    pub fn inode(&self) -> Result<u64> {
        local::inode(&self.path).map_err(|error| error.in_file(self))
    }

    /// A hash of the size and of both ends, which a copy of the file shares.
    pub fn fingerprint(&self) -> Result<u64> {
        let (size, end) = (self.size(), Self::END_BYTES.min(self.size()));
        let ends = self.read_ranges(&[0..end, size - end..size])?;
        Ok(ends.iter().fold(size, |hash, bytes| mix(hash, hash_bytes(bytes))))
    }

    pub(crate) fn object(&self) -> remote::Object {
        remote::Object { path: self.path.clone(), stat: self.stat, is_zipped: Arc::default() }
    }

    pub(crate) fn open_local(&self) -> Result<local::Handle> {
        let handle = local::Handle::open(&self.path)?;
        handle.stat.check_same_as(self.stat).map(|()| handle)
    }

    pub fn read_range(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read_ranges(std::slice::from_ref(&range))?.remove(0))
    }

    /// The bytes of each range. Neighbours are read as one, in whatever order they are given,
    /// and remote reads are in flight together.
    pub fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        note_read(&self.path);
        if ranges.is_sorted_by_key(|range| range.start) {
            return self.read_merged(ranges).map_err(|error| error.in_file(self));
        }
        let mut order: Vec<_> = (0..ranges.len()).collect();
        order.sort_by_key(|&at| ranges[at].start);
        let sorted =
            self.read_ranges(&Vec::from_iter(order.iter().map(|&at| ranges[at].clone())))?;
        let mut parts = vec![Bytes::new(); ranges.len()];
        order.into_iter().zip(sorted).for_each(|(at, bytes)| parts[at] = bytes);
        Ok(parts)
    }

    fn read_merged(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        // A gap is worth reading while it costs less than a request. A slice pins its whole
        // block, so blocks stay small.
        let (gap, block) =
            if self.is_remote() { (64 << 10, 4 << 20) } else { (1 << 10, 128 << 10) };
        let mut merged: Vec<(Range<u64>, usize)> = Vec::new();
        for range in ranges {
            if range.start > range.end || range.end > self.size() {
                let (size, Range { start, end }) = (self.size(), range);
                return Err(Error::data(format!(
                    "bytes {start} to {end} are needed, but the file has only {size}"
                ))
                .remedy("The file is cut or damaged; copy it again"));
            }
            match merged.last_mut() {
                Some((last, count))
                    if (last.start..=last.end + gap).contains(&range.start)
                        && range.end - last.start <= block =>
                {
                    (last.end, *count) = (last.end.max(range.end), *count + 1);
                }
                _ => merged.push((range.clone(), 1)),
            }
        }
        let spans = merged.iter().map(|(span, _)| span.clone());
        let blocks = if self.is_remote() {
            remote::read_ranges(&self.object(), spans.collect())?
        } else {
            let handle = self.open_local()?;
            spans.map(|span| handle.read_range(span)).collect::<Result<_>>()?
        };
        if blocks.len() == ranges.len() {
            return Ok(blocks);
        }
        let (mut parts, mut ranges) = (Vec::with_capacity(ranges.len()), ranges.iter());
        for ((span, count), block) in merged.iter().zip(blocks) {
            let within = |offset| (offset - span.start) as usize;
            let cut = |range: &Range<u64>| block.slice(within(range.start)..within(range.end));
            parts.extend(ranges.by_ref().take(*count).map(cut));
        }
        Ok(parts)
    }
}

impl fmt::Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&redact(&self.path))
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
