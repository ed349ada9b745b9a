//! Samples whose members are not neighbours, as `tar` leaves them when it is given a folder.
//!
//! A key that comes again with other extensions is the rest of its sample. One that comes again
//! with an extension that it had is another sample, as in archives that were joined.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use headrace_engine::random::{hash_bytes, mix};
use headrace_engine::{Column, Error, Result, limits};

use super::members::{Next, member_at};
use super::sample::WebDataset;
use crate::source::Index;
use crate::storage::{File, Reader, Window};
use crate::tables::fields::quoted;

/// An archive whose first samples, this many, all have several members is taken to be in order.
const FIRST_SAMPLES: usize = 32;

fn hash_member(key: u64, extension: &[u8]) -> u64 {
    extension.iter().fold(mix(key, 0), |hash, byte| mix(hash, byte.to_ascii_lowercase().into()))
}

/// The hashes of the keys and members that a reader in order has met.
#[derive(Default)]
pub(super) struct Met {
    all: HashSet<u64>,
    /// Those of the sample that is being cut.
    members: Vec<u64>,
}

impl Met {
    /// Like [`WebDataset::sample_end`]. It fails, and notes nothing, if the sample is the rest of
    /// an earlier one. Half of that is already out, so this is no error to skip.
    pub fn sample_end(
        &mut self,
        format: &WebDataset,
        data: &[u8],
        is_last: bool,
    ) -> Result<Option<usize>> {
        self.members.clear();
        let mut ours = 0;
        let found = format.sample_end(data, is_last, |key, extension| {
            ours = hash_bytes(key);
            self.members.push(hash_member(ours, extension));
        })?;
        limits::RECORD_BYTES.check(found.as_ref().map_or(data.len(), |(_, end)| *end) as u64)?;
        let Some((first, end)) = found else { return Ok(None) };
        if !self.all.insert(ours) && !self.members.iter().any(|it| self.all.contains(it)) {
            let path = quoted(&first.path);
            return Err(Error::plan(format!("{path} lies apart from the rest of its sample"))
                .remedy("Make the archive again with tar --sort=name"));
        }
        self.all.extend(&self.members);
        Ok(Some(end))
    }
}

/// Members with one key.
struct Group {
    key: u64,
    members: Vec<u64>,
    spans: Vec<Range<u64>>,
}

/// The groups of neighbours, from their headers alone. None if the archive begins in order.
fn neighbours(format: &WebDataset, mut window: Window) -> Result<Option<Vec<Group>>> {
    let mut groups: Vec<Group> = Vec::new();
    loop {
        let (start, next) = (window.position(), member_at(window.data(), 0)?);
        let Next::Member(member) = next else {
            let is_whole = matches!(next, Next::End);
            limits::RECORD_BYTES.check(window.data().len() as u64)?;
            if window.grow()? {
                continue;
            }
            return Ok(is_whole.then_some(groups));
        };
        let end = start.saturating_add(member.end as u64);
        if let Some((key, extension)) = format.split(&member) {
            let key = hash_bytes(key);
            if groups.last().is_none_or(|group| group.key != key) {
                if groups.len() == FIRST_SAMPLES && groups.iter().all(|it| it.members.len() > 1) {
                    return Ok(None);
                }
                groups.push(Group { key, members: Vec::new(), spans: Vec::new() });
            }
            let group = groups.last_mut().expect("one was pushed");
            group.members.push(hash_member(key, extension));
            group.spans.push(start..end);
        }
        window.skip(end - start)?;
    }
}

/// An archive's samples, in the order of their first members.
pub(super) struct Scattered {
    format: Arc<WebDataset>,
    file: File,
    samples: Vec<Group>,
}

impl Scattered {
    /// None if every sample lies together, or the file can only be read in order. Damage is left
    /// for the reader in order to report.
    pub fn find(format: &Arc<WebDataset>, reader: Reader) -> Result<Option<Self>> {
        if !reader.can_seek() {
            return Ok(None);
        }
        let file = reader.file().clone();
        let groups = match neighbours(format, Window::new(reader)) {
            Err(error) if !error.is_of_element() => return Err(error),
            groups => groups.ok().flatten().unwrap_or_default(),
        };
        let (count, mut samples) = (groups.len(), Vec::<Group>::new());
        let (mut latest, mut holders) = (HashMap::new(), HashMap::new());
        for group in groups {
            let lacks_all = |at: &usize| group.members.iter().all(|it| holders.get(it) != Some(at));
            let at = latest.get(&group.key).copied().filter(lacks_all).unwrap_or(samples.len());
            latest.insert(group.key, at);
            holders.extend(group.members.iter().map(|&member| (member, at)));
            match samples.get_mut(at) {
                Some(sample) => sample.spans.extend(group.spans),
                None => samples.push(group),
            }
        }
        Ok((samples.len() < count).then(|| Self { format: format.clone(), file, samples }))
    }
}

impl Index for Scattered {
    fn count(&self) -> u64 {
        self.samples.len() as u64
    }

    fn fetch(&self, records: &[u64]) -> Result<Column> {
        let gather = |&record: &u64| {
            let spans = &self.samples[record as usize].spans;
            limits::RECORD_BYTES.check(spans.iter().map(|span| span.end - span.start).sum())?;
            Ok(Bytes::from(self.file.read_ranges(spans)?.concat()))
        };
        let spans = records.iter().map(gather).collect::<Result<Vec<_>>>()?;
        Ok(self.format.samples(&self.file.to_string().into(), &spans))
    }
}
