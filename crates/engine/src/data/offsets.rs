//! Where the rows of a column of lists or strings lie among its flat items.

use std::ops::Range;

use arrow_buffer::OffsetBuffer;

/// One more position than there are rows, in rising order. The first need not be zero.
#[derive(Clone, Debug)]
pub struct Offsets(OffsetBuffer<i64>);

impl Offsets {
    pub fn from_lengths(lengths: impl IntoIterator<Item = usize>) -> Self {
        Self(OffsetBuffer::from_lengths(lengths))
    }

    /// Rows that start at zero, and end at `ends`.
    pub fn from_ends(ends: &[usize]) -> Self {
        let ends = ends.iter().map(|&end| end as i64);
        Self(OffsetBuffer::new(std::iter::once(0).chain(ends).collect()))
    }

    pub fn buffer(&self) -> &OffsetBuffer<i64> {
        &self.0
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.0.len() - 1
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn range(&self, row: usize) -> Range<usize> {
        self.0[row] as usize..self.0[row + 1] as usize
    }

    pub fn ranges(&self) -> impl ExactSizeIterator<Item = Range<usize>> + Clone + '_ {
        self.0.windows(2).map(|pair| pair[0] as usize..pair[1] as usize)
    }

    pub fn lengths(&self) -> impl ExactSizeIterator<Item = usize> + Clone + '_ {
        self.0.windows(2).map(|pair| (pair[1] - pair[0]) as usize)
    }

    /// The items of all the rows.
    pub fn span(&self) -> Range<usize> {
        self.0[0] as usize..self.0[self.len()] as usize
    }

    /// The length that all rows have, if there are any and they agree.
    pub fn width(&self) -> Option<usize> {
        let first = self.lengths().next()?;
        self.lengths().all(|length| length == first).then_some(first)
    }

    /// Rows of the same lengths that start at zero.
    pub fn rebased(&self) -> Self {
        if self.0[0] == 0 { self.clone() } else { Self::from_lengths(self.lengths()) }
    }

    pub(super) fn slice(&self, rows: Range<usize>) -> Self {
        Self(self.0.slice(rows.start, rows.len()))
    }

    pub(super) fn held_bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }
}

impl From<OffsetBuffer<i64>> for Offsets {
    fn from(offsets: OffsetBuffer<i64>) -> Self {
        Self(offsets)
    }
}

impl From<OffsetBuffer<i32>> for Offsets {
    fn from(offsets: OffsetBuffer<i32>) -> Self {
        Self(OffsetBuffer::new(offsets.iter().map(|&at| i64::from(at)).collect()))
    }
}
