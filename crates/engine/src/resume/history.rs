//! What a running stream remembers, so that it can say where it stood a little while ago.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::{Bookmark, Kind, Wanted};
use crate::sync::Mutex;
use crate::{Plan, Properties, Result, Stream};

/// One stream's recent decisions. It holds no elements.
pub trait Log: Send + 'static {
    /// The stream has given all that is `wanted`, which is within what was last sought or kept.
    fn bookmark(&mut self, wanted: &Wanted) -> Bookmark;

    /// From now on only these earlier elements, and those from `wanted.next` on, can be wanted.
    /// It forgets the rest, and tells its inputs the like.
    fn keep(&mut self, wanted: &Wanted);
}

trait SharedLog: Send + Sync {
    fn with(&self, work: &mut dyn FnMut(&mut dyn Log));
}

impl<L: Log> SharedLog for Mutex<L> {
    fn with(&self, work: &mut dyn FnMut(&mut dyn Log)) {
        work(&mut *self.lock());
    }
}

/// A stream's [`Log`], as the step after it holds it. By default there is none.
#[derive(Clone, Default)]
pub struct History(Option<Arc<dyn SharedLog>>);

impl History {
    /// For a log that its stream never writes to.
    pub fn of(log: impl Log) -> Self {
        Self(Some(Arc::new(Mutex::new(log))))
    }

    pub fn is_kept(&self) -> bool {
        self.0.is_some()
    }

    pub fn bookmark(&self, wanted: &Wanted) -> Bookmark {
        let mut bookmark = Bookmark::default();
        if let Some(log) = self.0.as_ref().filter(|_| wanted.next > 0) {
            log.with(&mut |log| bookmark = log.bookmark(wanted));
        }
        bookmark
    }

    pub fn keep(&self, wanted: &Wanted) {
        if let Some(log) = self.0.as_ref().filter(|_| wanted.next > 0) {
            log.with(&mut |log| log.keep(wanted));
        }
    }

    /// The history of a step whose positions in this input follow from its own by arithmetic.
    #[must_use]
    pub fn through(self, to_input: impl Fn(&Wanted) -> Wanted + Send + 'static) -> Self {
        if self.is_kept() { Self::of(Through(self, to_input)) } else { self }
    }

    /// The history of numbered streams that all stand at one position.
    pub fn abreast(kind: Kind, inputs: Vec<(u64, Self)>) -> Self {
        let is_kept = inputs.iter().any(|(_, input)| input.is_kept());
        if is_kept { Self::of(Abreast(kind, inputs)) } else { Self::default() }
    }
}

struct Through<F>(History, F);

impl<F: Fn(&Wanted) -> Wanted + Send + 'static> Log for Through<F> {
    fn bookmark(&mut self, wanted: &Wanted) -> Bookmark {
        self.0.bookmark(&self.1(wanted))
    }

    fn keep(&mut self, wanted: &Wanted) {
        self.0.keep(&self.1(wanted));
    }
}

struct Abreast(Kind, Vec<(u64, History)>);

impl Log for Abreast {
    fn bookmark(&mut self, wanted: &Wanted) -> Bookmark {
        self.1.iter().fold(Bookmark::new(self.0), |all, (number, input)| {
            all.with_input(*number, input.bookmark(wanted))
        })
    }

    fn keep(&mut self, wanted: &Wanted) {
        self.1.iter().for_each(|(_, input)| input.keep(wanted));
    }
}

/// A stream's own end of its log, which copies share. Until a history is asked for, writing to it
/// does nothing.
pub struct Journal<L>(Arc<OnceLock<Arc<Mutex<L>>>>);

impl<L> Default for Journal<L> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<L> Clone for Journal<L> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<L: Log> Journal<L> {
    pub fn begin(&self, log: L) -> History {
        History(Some(self.0.get_or_init(|| Arc::new(Mutex::new(log))).clone()))
    }

    #[inline]
    pub fn is_kept(&self) -> bool {
        self.0.get().is_some()
    }

    /// `entry` must not call into any stream.
    #[inline]
    pub fn write(&self, entry: impl FnOnce(&mut L)) {
        if let Some(log) = self.0.get() {
            entry(&mut log.lock());
        }
    }
}

impl Plan {
    /// Its `history` if skipping may add to that for each element. Other streams may skip at once
    /// only if they are asked once.
    pub(crate) fn if_growing(&self, history: &History) -> Result<History> {
        let logs = |step: Properties| step.drops || step.permutes || step.divisible;
        let is_growing = history.is_kept() && self.any_step(logs) && !self.is_indexed()?;
        Ok(if is_growing { history.clone() } else { History::default() })
    }
}

/// Like [`Stream::skip`] from `position`, when none of the elements so far will be wanted. It
/// keeps the stream's `history` short on the way.
pub fn skip_far(
    stream: &mut dyn Stream,
    history: &History,
    position: u64,
    count: u64,
) -> Result<u64> {
    let (mut skipped, mut stride) = (0, if history.is_kept() { 1 << 16 } else { count });
    while skipped < count {
        let (start, asked) = (Instant::now(), stride.min(count - skipped));
        let found = stream.skip(asked)?;
        skipped += found;
        if found < asked || skipped == count {
            break;
        }
        history.keep(&Wanted::at(position + skipped));
        if start.elapsed() < Duration::from_millis(100) {
            stride = stride.saturating_mul(4);
        }
    }
    Ok(skipped)
}
