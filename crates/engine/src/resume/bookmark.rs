//! What a saved state keeps of each stream: a tree of numbers, written as one string.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use crate::random::hash_bytes;
use crate::{Error, ErrorKind, Result};

/// Says how a bookmark's numbers are read. Saved states rely on these values never changing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Kind(u64);

impl Kind {
    pub const EMPTY: Self = Self(0);
    /// It holds its inputs, and numbers that its owner knows how to read.
    pub const GROUP: Self = Self(1);
    pub const ROUTE: Self = Self(2);
    pub const RESTARTS: Self = Self(3);
    pub const SPANS: Self = Self(4);
    /// Its inputs are the shares of ranks, of which one rank's state has only its own.
    pub const SHARES: Self = Self(5);
}

/// What one stream needs, beside [`Wanted`](super::Wanted), to find its place again.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bookmark {
    kind: Kind,
    numbers: Vec<u64>,
    inputs: BTreeMap<u64, Bookmark>,
}

static EMPTY: Bookmark =
    Bookmark { kind: Kind::EMPTY, numbers: Vec::new(), inputs: BTreeMap::new() };

impl Bookmark {
    pub fn new(kind: Kind) -> Self {
        Self { kind, ..Self::default() }
    }

    pub fn empty() -> &'static Self {
        &EMPTY
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn is_empty(&self) -> bool {
        self.kind == Kind::EMPTY
    }

    /// A bookmark of `kind` with these numbers.
    pub fn of(kind: Kind, numbers: impl IntoIterator<Item = u64>) -> Self {
        Self { kind, numbers: numbers.into_iter().collect(), inputs: BTreeMap::new() }
    }

    pub fn push(&mut self, number: u64) {
        self.numbers.push(number);
    }

    pub fn push_list(&mut self, numbers: &[u64]) {
        self.push(numbers.len() as u64);
        self.numbers.extend(numbers);
    }

    /// A list that never falls takes less room as differences.
    pub fn push_rising(&mut self, numbers: &[u64]) {
        let before = std::iter::once(&0).chain(numbers);
        self.push(numbers.len() as u64);
        self.numbers.extend(numbers.iter().zip(before).map(|(number, before)| number - before));
    }

    #[must_use]
    pub fn with_input(mut self, number: u64, input: Self) -> Self {
        if !input.is_empty() {
            self.inputs.insert(number, input);
        }
        self
    }

    pub fn input(&self, number: u64) -> &Self {
        self.inputs.get(&number).unwrap_or(&EMPTY)
    }

    pub fn numbers(&self) -> Numbers<'_> {
        Numbers(self.numbers.iter())
    }

    /// The numbers of a bookmark of `kind`, or `None` if it is empty.
    pub fn read(&self, kind: Kind) -> Result<Option<Numbers<'_>>> {
        match self.kind {
            Kind::EMPTY => Ok(None),
            found if found == kind => Ok(Some(self.numbers())),
            _ => Err(Error::new(ErrorKind::State, "the state was saved from another kind of step")
                .remedy("Build the pipeline as it was, or start a new pass")),
        }
    }

    /// Adds the shares that only `other` has, which is another rank's at the same position.
    pub(crate) fn merge(&mut self, other: &Self) {
        for (number, theirs) in &other.inputs {
            match self.inputs.get_mut(number) {
                Some(own) => own.merge(theirs),
                None if self.kind == Kind::SHARES => {
                    _ = self.inputs.insert(*number, theirs.clone())
                }
                None => {}
            }
        }
    }

    fn write(&self, bytes: &mut Vec<u8>) {
        let header = [self.kind.0, self.numbers.len() as u64, self.inputs.len() as u64];
        header.iter().chain(&self.numbers).for_each(|&number| write_number(number, bytes));
        for (&number, input) in &self.inputs {
            write_number(number, bytes);
            input.write(bytes);
        }
    }

    fn parse(bytes: &mut &[u8]) -> Option<Self> {
        let (kind, numbers, inputs) = (number(bytes)?, number(bytes)?, number(bytes)?);
        Some(Self {
            kind: Kind(kind),
            numbers: (0..numbers).map(|_| number(bytes)).collect::<Option<_>>()?,
            inputs: (0..inputs)
                .map(|_| Some((number(bytes)?, Self::parse(bytes)?)))
                .collect::<Option<_>>()?,
        })
    }

    /// The tree in LEB128, compressed with Zstandard and followed by a checksum, as Base64.
    pub(crate) fn to_text(&self) -> Result<String> {
        let mut bytes = Vec::new();
        self.write(&mut bytes);
        let mut packed = zstd::bulk::compress(&bytes, 1).map_err(Error::internal)?;
        packed.extend(hash_bytes(&packed).to_le_bytes());
        Ok(STANDARD_NO_PAD.encode(packed))
    }

    pub(crate) fn from_text(text: &str) -> Result<Self> {
        let read = || {
            let bytes = STANDARD_NO_PAD.decode(text).ok()?;
            let (packed, checksum) = bytes.split_last_chunk()?;
            (hash_bytes(packed) == u64::from_le_bytes(*checksum)).then_some(())?;
            Self::parse(&mut &zstd::decode_all(packed).ok()?[..])
        };
        read().ok_or_else(|| {
            Error::new(ErrorKind::State, "the state is damaged: its place fails its checksum")
                .in_step("load_state_dict")
                .remedy("Pass what state_dict returned")
        })
    }
}

fn write_number(mut number: u64, bytes: &mut Vec<u8>) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn number(bytes: &mut &[u8]) -> Option<u64> {
    let len = 1 + bytes.iter().take(10).position(|byte| *byte < 0x80)?;
    let digits = bytes.split_off(..len)?;
    Some(digits.iter().rfold(0, |number, digit| number << 7 | u64::from(digit & 0x7f)))
}

/// A bookmark's numbers, in the order in which they were pushed. The checksum vouches for them.
pub struct Numbers<'a>(std::slice::Iter<'a, u64>);

impl Numbers<'_> {
    pub fn one(&mut self) -> u64 {
        self.0.next().copied().unwrap_or(0)
    }

    pub fn rest(self) -> Vec<u64> {
        self.0.copied().collect()
    }

    pub fn list(&mut self) -> Vec<u64> {
        let len = self.one() as usize;
        self.0.by_ref().take(len).copied().collect()
    }

    pub fn rising(&mut self) -> Vec<u64> {
        let (mut list, mut sum) = (self.list(), 0);
        for number in &mut list {
            sum += *number;
            *number = sum;
        }
        list
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_gives_the_same_tree_and_any_damage_shows() {
        let mut leaf = Bookmark::new(Kind::ROUTE);
        leaf.push_rising(&[0, 127, 128, 1 << 40, u64::MAX]);
        let tree = Bookmark::new(Kind::GROUP).with_input(u64::MAX, leaf);
        let text = tree.to_text().unwrap();
        let read = Bookmark::from_text(&text).unwrap();
        assert_eq!(read, tree);
        assert_eq!(read.input(u64::MAX).numbers().rising(), [0, 127, 128, 1 << 40, u64::MAX]);
        for at in 0..text.len() {
            let other = if &text[at..=at] == "A" { "Q" } else { "A" };
            assert!(Bookmark::from_text(&text[..at]).is_err());
            assert!(Bookmark::from_text(&[&text[..at], other, &text[at + 1..]].concat()).is_err());
        }
    }
}
