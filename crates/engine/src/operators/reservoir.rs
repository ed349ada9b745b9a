//! The elements that a shuffle holds. Small rows stay in their columns, and only their places move.

use std::collections::HashMap;
use std::sync::Arc;

use crate::{Chunk, Column, Element, Result, Task};

/// A block's number and a row of it, or [`LOOSE`] and a position among the loose elements.
type Place = (u32, u32);

const LOOSE: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct Reservoir {
    /// Where each element is, in the order that draws refer to.
    places: Vec<Place>,
    /// Chunks as they came, with the rows that have left since.
    blocks: Vec<Arc<Chunk>>,
    block_rows: usize,
    block_bytes: usize,
    /// The next row of the last block that has not been admitted.
    waiting: usize,
    /// Elements that are large, lazy or failed, or that came as plain rows.
    loose: Vec<Option<Element>>,
    free: Vec<u32>,
    loose_bytes: usize,
    waiting_loose: std::vec::IntoIter<Element>,
    /// The elements that have been drawn and not yet handed on.
    drawn: Vec<Place>,
}

/// Whether the chunk is better held whole than element by element.
fn stays_whole(chunk: &Chunk) -> bool {
    const FEWEST_ROWS: usize = 4;
    const LARGEST_ROW: usize = 4 << 10;
    fn has_columns(column: &Column) -> bool {
        match column {
            Column::Nest(_, columns) => columns.iter().any(has_columns),
            other => !matches!(other, Column::Rows(_)),
        }
    }
    chunk.len() >= FEWEST_ROWS
        && has_columns(&chunk.column)
        && !chunk.column.has_lazy()
        && chunk.held_bytes() < LARGEST_ROW * chunk.len()
}

/// The chunk ready for a long stay: values that are held alone no longer pin what they were cut from.
pub(crate) fn prepare(chunk: Chunk) -> Chunk {
    fn detach(column: Column) -> Column {
        let len = column.len();
        match column {
            Column::Nest(layout, columns) => {
                Column::zip(layout, columns.into_iter().map(detach).collect(), len)
            }
            Column::Rows(rows) => {
                Column::Rows(rows.into_iter().map(|row| row.detach().into()).collect())
            }
            other => other,
        }
    }
    let column = match stays_whole(&chunk) {
        true => chunk.column,
        false => Column::Rows(chunk.column.into_rows()),
    };
    Chunk { ids: chunk.ids, column: detach(column) }
}

impl Reservoir {
    pub fn len(&self) -> usize {
        self.places.len()
    }

    pub fn drawn(&self) -> usize {
        self.drawn.len()
    }

    /// Roughly the memory that the admitted elements take.
    pub fn held_bytes(&self) -> usize {
        let in_blocks = self.len().saturating_sub(self.loose.len() - self.free.len());
        self.loose_bytes + self.block_bytes / self.block_rows.max(1) * in_blocks
    }

    /// Whether a chunk's elements are still to be admitted.
    pub fn has_waiting(&self) -> bool {
        self.waiting_loose.len() > 0
            || self.blocks.last().is_some_and(|last| self.waiting < last.len())
    }

    /// Queues a [prepared](prepare) chunk, when none is waiting.
    pub fn offer(&mut self, chunk: Chunk) {
        if let Column::Rows(_) = chunk.column {
            self.waiting_loose = Vec::from_iter(chunk.into_elements()).into_iter();
            return;
        }
        self.block_rows += chunk.len();
        self.block_bytes += chunk.held_bytes();
        self.blocks.push(Arc::new(chunk));
        self.waiting = 0;
    }

    /// Adds the next waiting element, at the end.
    #[inline]
    pub fn admit(&mut self) {
        let Some(element) = self.waiting_loose.next() else {
            self.places.push((self.blocks.len() as u32 - 1, self.waiting as u32));
            self.waiting += 1;
            return;
        };
        self.loose_bytes += element.value.held_bytes();
        let slot = self.free.pop().unwrap_or_else(|| {
            self.loose.push(None);
            self.loose.len() as u32 - 1
        });
        self.loose[slot as usize] = Some(element);
        self.places.push((LOOSE, slot));
    }

    /// Draws element number `index`, and moves the last one into its place.
    #[inline]
    pub fn draw(&mut self, index: usize) {
        let place = self.places.swap_remove(index);
        if place.0 == LOOSE {
            let bytes = self.loose[place.1 as usize].as_ref().map(|held| held.value.held_bytes());
            self.loose_bytes = self.loose_bytes.saturating_sub(bytes.unwrap_or(0));
        }
        self.drawn.push(place);
    }

    /// Up to `most` times, admits a waiting row of a block and then draws the element that `index`
    /// gives. The reads of many draws overlap, where those of `admit` and `draw` would wait in turn.
    pub fn exchange(&mut self, most: usize, mut index: impl FnMut() -> usize) {
        let Some(last) = self.blocks.last().filter(|_| self.loose.len() == self.free.len()) else {
            return;
        };
        let rows = self.waiting..last.len().min(self.waiting.saturating_add(most));
        let indices = Vec::from_iter(rows.clone().map(|_| index()));
        let (block, places) = (self.blocks.len() as u32 - 1, &mut self.places);
        self.waiting = rows.end;
        self.drawn.extend(rows.zip(indices).map(|(row, index)| {
            let new = (block, row as u32);
            places.get_mut(index).map_or(new, |place| std::mem::replace(place, new))
        }));
    }

    /// A task for the drawn elements. It is ready if any of them may have failed, so that a skip
    /// sees that.
    pub fn hand_on(&mut self) -> Result<Task> {
        let (mut loose, mut sources) = (Vec::new(), Vec::new());
        let mut numbers = Numbers::new(self.blocks.len(), self.drawn.len());
        let mut places = Vec::with_capacity(self.drawn.len());
        for (block, row) in self.drawn.drain(..) {
            places.push(if block == LOOSE {
                loose.extend(self.loose[row as usize].take());
                self.free.push(row);
                (usize::MAX, loose.len() - 1)
            } else {
                let number = numbers.of(block, sources.len());
                if number == sources.len() {
                    sources.push(self.blocks[block as usize].clone());
                }
                (number, row as usize)
            });
        }
        if sources.is_empty() {
            return Ok(Task::Ready(Chunk::from_iter(loose)));
        }
        if loose.is_empty() {
            return Ok(Task::new(places.len(), move || interleave(&sources, &places)));
        }
        places.iter_mut().for_each(|place| place.0 = place.0.min(sources.len()));
        sources.push(Arc::new(Chunk::from_iter(loose)));
        interleave(&sources, &places).map(Task::Ready)
    }

    /// Copies the rows that remain into one block, once most of the blocks' rows have left. Nothing
    /// may be drawn and not handed on.
    pub fn compact(&mut self) -> Result<()> {
        /// Few rows are not worth the copy, whatever their share.
        const SLACK: usize = 8 << 20;
        let arriving = self.blocks.last().filter(|last| self.waiting < last.len()).cloned();
        let settled = self.blocks.len() - usize::from(arriving.is_some());
        let (rows, bytes) =
            arriving.as_ref().map_or((0, 0), |last| (last.len(), last.held_bytes()));
        if self.block_rows - rows <= 2 * self.len() || self.block_bytes - bytes <= SLACK {
            return Ok(());
        }
        // Rows keep the order in which they came, so that they are read in one sweep.
        let starts = self.blocks[..settled].iter().scan(0, |end, block| {
            *end += block.len();
            Some(*end - block.len())
        });
        let starts = Vec::from_iter(starts);
        let position = |(block, row): Place| Some(starts.get(block as usize)? + row as usize);
        let mut moved = vec![0u32; self.block_rows - rows];
        self.places.iter().filter_map(|&place| position(place)).for_each(|at| moved[at] = 1);
        let (mut kept, mut count) = (vec![(0, 0); self.len() + 1], 0);
        for (number, (block, &start)) in self.blocks.iter().zip(&starts).enumerate() {
            for (row, moved) in moved[start..][..block.len()].iter_mut().enumerate() {
                kept[count] = (number, row);
                count += std::mem::replace(moved, count as u32) as usize;
            }
        }
        let block = interleave(&self.blocks[..settled], &kept[..count])?;
        for place in self.places.iter_mut().filter(|place| place.0 != LOOSE) {
            *place = position(*place).map_or((1, place.1), |at| (0, moved[at]));
        }
        (self.block_rows, self.block_bytes) = (block.len() + rows, block.held_bytes() + bytes);
        if arriving.is_none() {
            self.waiting = block.len();
        }
        self.blocks = [Arc::new(block)].into_iter().chain(arriving).collect();
        Ok(())
    }
}

/// Numbers the blocks that a task draws from, in time that follows from its rows alone.
enum Numbers {
    Few(Vec<usize>),
    Many(HashMap<u32, usize>),
}

impl Numbers {
    fn new(blocks: usize, rows: usize) -> Self {
        if blocks <= 16 * rows {
            Self::Few(vec![usize::MAX; blocks])
        } else {
            Self::Many(HashMap::new())
        }
    }

    /// The block's number, which is `next` if it has none yet.
    #[inline]
    fn of(&mut self, block: u32, next: usize) -> usize {
        let number = match self {
            Self::Few(numbers) => &mut numbers[block as usize],
            Self::Many(numbers) => numbers.entry(block).or_insert(next),
        };
        *number = next.min(*number);
        *number
    }
}

fn interleave(chunks: &[Arc<Chunk>], places: &[(usize, usize)]) -> Result<Chunk> {
    let ids = Vec::from_iter(chunks.iter().map(|chunk| &chunk.ids[..]));
    let columns = Vec::from_iter(chunks.iter().map(|chunk| &chunk.column));
    Ok(Chunk {
        ids: places.iter().map(|&(chunk, row)| ids[chunk][row]).collect(),
        column: Column::interleave(&columns, places)?,
    })
}
