//! The history of a whole pass, which its feeder keeps short and its consumer asks for bookmarks.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::{Bookmark, History, Wanted};
use crate::runtime::generation;
use crate::sync::Mutex;

/// A bookmark with its position. The default is the start of a pass.
#[derive(Clone, Default)]
pub struct Mark {
    pub position: u64,
    pub bookmark: Bookmark,
}

pub struct Tracker {
    /// Where the pass was sought.
    pub origin: Mark,
    /// See [`course`](super::course).
    pub course: Bookmark,
    /// The consumer's position.
    pub received: AtomicU64,
    kept: Mutex<Kept>,
    generation: u32,
}

struct Kept {
    history: History,
    /// The first position that it can give a bookmark for.
    first: u64,
    /// When it is next shortened.
    due: Instant,
}

impl Tracker {
    /// Adapters read ahead of their own consumers, and so ask for positions this far back.
    const LAG: u64 = 64;
    const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
    const LONGEST_PAUSE: Duration = Duration::from_secs(2);

    pub fn new(origin: Mark, course: Bookmark, position: u64) -> Self {
        let kept = Kept { history: History::default(), first: position, due: Instant::now() };
        let (received, kept) = (position.into(), Mutex::new(kept));
        Self { origin, course, received, kept, generation: generation() }
    }

    /// The pass has come to its first position.
    pub fn begin(&self, history: History) {
        self.kept.lock().history = history;
    }

    /// Now and then forgets what the consumer is well past.
    pub fn shorten(&self) {
        let (mut kept, first) =
            (self.kept.lock(), self.received.load(Relaxed).saturating_sub(Self::LAG));
        if first <= kept.first || !kept.history.is_kept() {
            return;
        }
        let start = Instant::now();
        if start >= kept.due {
            kept.history.keep(&Wanted::at(first));
            let pause = (100 * start.elapsed()).clamp(Self::SHORTEST_PAUSE, Self::LONGEST_PAUSE);
            (kept.first, kept.due) = (first, start + pause);
        }
    }

    /// The nearest mark at or before `position` that it knows.
    pub fn mark(&self, position: u64) -> Mark {
        // In the child of a fork, the locks may be held by threads that do not exist.
        if self.generation == generation() && position <= self.received.load(Relaxed) {
            let kept = self.kept.lock();
            let bookmark =
                (position >= kept.first).then(|| kept.history.bookmark(&Wanted::at(position)));
            if let Some(bookmark) = bookmark.filter(|bookmark| !bookmark.is_empty()) {
                return Mark { position, bookmark };
            }
        }
        if self.origin.position <= position { self.origin.clone() } else { Mark::default() }
    }
}
