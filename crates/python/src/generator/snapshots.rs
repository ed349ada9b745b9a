//! The history of a generator that has a `state_dict` of its own.

use std::collections::VecDeque;

use headrace_engine::resume::{Bookmark, Kind, Log, Wanted};

/// A position, and the text with which Python can start the generator there.
pub type Snapshot = (u64, String);

#[derive(Default)]
pub struct Snapshots(pub VecDeque<Snapshot>);

impl Snapshots {
    /// The number of the last one from which all that is `wanted` can be reached.
    fn before(&self, wanted: &Wanted) -> Option<usize> {
        let first = wanted.earlier.first().copied().unwrap_or(wanted.next);
        self.0.partition_point(|(position, _)| *position <= first).checked_sub(1)
    }
}

impl Log for Snapshots {
    fn bookmark(&mut self, wanted: &Wanted) -> Bookmark {
        let Some((position, text)) = self.before(wanted).map(|number| &self.0[number]) else {
            return Bookmark::default();
        };
        Bookmark::of(Kind::GROUP, std::iter::once(*position).chain(text.bytes().map(u64::from)))
    }

    fn keep(&mut self, wanted: &Wanted) {
        let earlier = self.before(wanted).unwrap_or(0);
        self.0.drain(..earlier);
    }
}

pub fn snapshot_in(bookmark: &Bookmark) -> Option<Snapshot> {
    let mut numbers = bookmark.read(Kind::GROUP).ok()??;
    let position = numbers.one();
    let bytes = numbers.rest().into_iter().map(|byte| byte as u8).collect();
    Some((position, String::from_utf8(bytes).ok()?))
}
