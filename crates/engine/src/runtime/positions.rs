//! An indexed plan read in order. Its whole state is one position.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::resume::{Bookmark, Wanted, ends_early, join};
use crate::sync::{Condvar, Mutex};

use super::{ReadAhead, check_cancelled, pool};
use crate::{Chunk, Pass, Plan, Result, Stream, Task};

pub struct Positions {
    plan: Plan,
    pass: Pass,
    next: u64,
    end: u64,
    turns: Option<Arc<Turns>>,
}

impl Positions {
    pub fn open(plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let end = plan.cardinality()?.known().unwrap_or(u64::MAX);
        let turns = plan.is_serial().then(Arc::default);
        let positions =
            Box::new(Self { plan: plan.clone(), pass: pass.clone(), next: 0, end, turns });
        if plan.limits_parallelism() {
            // Later steps may hold tasks back or run them in any order; these must not be.
            return Ok(Box::new(ReadAhead::new(positions, plan.step.output_pace.clone(), pass)));
        }
        Ok(positions)
    }
}

impl Stream for Positions {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        let start = self.next;
        let rows = self.skip(want as u64)?;
        if rows == 0 {
            return Ok(None);
        }
        let (plan, mut pass) = (self.plan.clone(), self.pass.clone());
        pass.turn = self.turns.as_ref().map(|turns| Arc::new(turns.issue()));
        Ok(Some(Task::new(rows as usize, move || {
            plan.fetch(&Vec::from_iter(start..start + rows), &pass)
        })))
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        let skipped = count.min(self.end - self.next);
        self.next += skipped;
        Ok(skipped)
    }

    fn seek(&mut self, _bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        if self.skip(wanted.next)? < wanted.next {
            return Err(ends_early());
        }
        let size = if self.plan.limits_parallelism() { usize::MAX } else { 256 };
        let fetch = |piece| check_cancelled().and_then(|()| self.plan.fetch(piece, &self.pass));
        join(
            pool::map(wanted.earlier.chunks(size).collect(), fetch)
                .into_iter()
                .collect::<Result<_>>()?,
        )
    }
}

/// Keeps users' stateful code in order, while the steps before it run ahead.
#[derive(Default)]
struct Turns {
    /// The next number to issue, and those issued but unfinished, each with its own bell.
    open: Mutex<(u64, BTreeMap<u64, Arc<Condvar>>)>,
}

impl Turns {
    fn issue(self: &Arc<Self>) -> Turn {
        let ((next, unfinished), bell) = (&mut *self.open.lock(), Arc::<Condvar>::default());
        *next += 1;
        unfinished.insert(*next, bell.clone());
        Turn { turns: self.clone(), number: *next, bell }
    }
}

pub(super) struct Turn {
    turns: Arc<Turns>,
    number: u64,
    bell: Arc<Condvar>,
}

impl Turn {
    pub(super) fn wait(&self) -> Result<()> {
        let is_early =
            |open: &mut (u64, BTreeMap<_, _>)| open.1.keys().next() != Some(&self.number);
        while is_early(&mut self.turns.open.lock()) {
            check_cancelled()?;
            let slice = Duration::from_millis(50);
            pool::waiting(|| {
                self.bell.wait_while_for(&mut self.turns.open.lock(), is_early, slice)
            });
        }
        Ok(())
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let (_, unfinished) = &mut *self.turns.open.lock();
        unfinished.remove(&self.number);
        unfinished.values().take(1).for_each(|bell| bell.notify_all());
    }
}
