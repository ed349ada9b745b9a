//! Stacking only one rank's rows of each batch.

use super::local::Local;
use super::share::Share;
use super::sizes::Batching;
use crate::data::stack::stack_as;
use crate::operators::batch::Batch;
use crate::resume::spans::{Spanner, Spans};
use crate::resume::{Bookmark, History, Wanted, count_to};
use crate::runtime::{pool, take_tasks};
use crate::{Chunk, Element, Id, Pass, Plan, Result, Stream, Task, Value};

/// Makes the rank's rows of the batch at `position` of an indexed input, and no others.
pub fn own_rows(batching: Batching, share: Share, position: u64, pass: &Pass) -> Result<Element> {
    let (step, size) = (batching.step, batching.size as u64);
    let (input, start) = (&step.inputs[0], position.saturating_mul(size));
    pass.check_fits(batching.size.saturating_mul(size_of::<u64>()), "a batch")?;
    let rows = match share.rows(batching.rows_at(position)?) {
        Ok(rows) => rows,
        Err(error) => return Ok(Element { id: Id::at(start), value: Value::Failed(error) }),
    };
    let positions = rows.numbers.iter().map(|&row| start + row as u64).collect();
    let pieces = Batch::pieces(input, positions, step, pass)?;
    let Element { id, value } = stack_as(pieces, &|| input.spec(), &step.step.input_pace, pass)?;
    Ok(Element { id, value: share.deliver(value, rows.numbers.len(), rows.real).into() })
}

/// The batches of a stream. All rows are read, so that a bad one stops every rank at the same
/// step, but lazy work such as decoding is done only for the rank's own.
pub struct Stacked {
    rows: Box<dyn Stream>,
    /// The `batch` step.
    step: Plan,
    pass: Pass,
    size: usize,
    /// A last batch with fewer rows is left out.
    fewest: usize,
    share: Share,
    /// Absent for a plain `batch`.
    local: Option<Local>,
    read: u64,
    spanner: Spanner,
}

impl Stacked {
    pub fn open(
        batching: Batching,
        share: Share,
        local: Option<Local>,
        pass: &Pass,
    ) -> Result<Box<dyn Stream>> {
        let Batching { step, size, drops_remainder } = batching;
        Ok(Box::new(Self {
            rows: step.inputs[0].open(pass)?,
            step: step.clone(),
            pass: pass.clone(),
            fewest: if drops_remainder { size } else { 1 },
            size,
            share,
            local,
            read: 0,
            spanner: Spanner::default(),
        }))
    }

    fn keeps(&self, rows: usize) -> bool {
        rows >= self.fewest && !self.share.vanishes(rows)
    }
}

fn stack_own(
    pieces: Vec<Task>,
    share: Share,
    step: &Plan,
    local: Option<Local>,
    pass: &Pass,
) -> Result<Element> {
    let chunk = Chunk::concat(pool::map(pieces, Task::run).into_iter().collect::<Result<_>>()?)?;
    let failure =
        chunk.column.failures().min_by_key(|(_, error)| (error.is_of_element(), !error.is_gap()));
    let rows =
        match failure.map_or_else(|| share.rows(chunk.len()), |(_, error)| Err(error.clone())) {
            Ok(rows) => rows,
            Err(error) => return Ok(Element { id: chunk.ids[0], value: Value::Failed(error) }),
        };
    if let Some(local) = local {
        return local.batch_of(chunk, &rows, pass);
    }
    let pace = &step.step.input_pace;
    let pieces = rows.numbers.chunks(pace.piece_of(rows.numbers.len()));
    let pieces = pieces.map(|piece| chunk.gather(piece).map(Task::Ready)).collect::<Result<_>>()?;
    let Element { id, value } = stack_as(pieces, &|| step.inputs[0].spec(), pace, pass)?;
    Ok(Element { id, value: share.deliver(value, rows.numbers.len(), rows.real).into() })
}

impl Stream for Stacked {
    fn next(&mut self, _want: usize) -> Result<Option<Task>> {
        let mut pieces = Vec::new();
        let piece = self.step.step.input_pace.piece_of(self.size);
        take_tasks(&mut *self.rows, self.size, piece, &mut pieces)?;
        let rows: usize = pieces.iter().map(Task::rows).sum();
        self.spanner.count(&mut self.read, rows as u64, self.size as u64);
        if !self.keeps(rows) {
            // The rows are left out, but not an error that says why they are so few.
            let chunk = Task::join(pieces).run()?;
            let gap = chunk.column.failures().find(|(_, error)| error.is_gap());
            return Ok(gap.map(|(row, _)| Task::Ready(chunk.slice(row..row + 1))));
        }
        let (share, step, pass) = (self.share, self.step.clone(), self.pass.clone());
        let (local, is_serial) =
            (self.local.clone(), self.local.as_ref().is_some_and(Local::is_serial));
        let task = Task::new(1, move || {
            Ok(Chunk::from_iter([stack_own(pieces, share, &step, local, &pass)?]))
        });
        Ok(Some(if is_serial { Task::Ready(task.run()?) } else { task }))
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        let size = self.size as u64;
        let rows = self.rows.skip(count.saturating_mul(size))?;
        self.spanner.count(&mut self.read, rows, count.saturating_mul(size));
        Ok(rows / size + u64::from(self.keeps((rows % size) as usize)))
    }

    fn history(&mut self) -> History {
        self.spanner.history(Spans::new(self.size as u64, self.size as u64), self.rows.history())
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        let Some(rows) = self.spanner.seek(&mut *self.rows, bookmark, wanted)? else {
            return count_to(self, 0, wanted);
        };
        self.read = rows.wanted.next;
        let Self { share, step, local, pass, .. } = &*self;
        rows.each(&wanted.earlier, |rows| {
            stack_own(vec![Task::Ready(rows)], *share, step, local.clone(), pass)
        })
    }
}
