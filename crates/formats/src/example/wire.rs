//! Finding the features of a message.

use std::collections::HashMap;

use headrace_engine::Keys;

use headrace_engine::protobuf::{Field, Malformed, next_bytes, next_field};

/// The fields of a message that hold its two maps.
pub const FEATURES: u64 = 1;
pub const FEATURE_LISTS: u64 = 2;

/// The kinds of list, by their field numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Bytes = 1,
    Floats = 2,
    Integers = 3,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Bytes => "bytes",
            Self::Floats => "float32",
            Self::Integers => "int64",
        }
    }
}

/// The values of one Feature.
#[derive(Clone, Copy)]
pub struct List<'a> {
    pub kind: Kind,
    first: &'a [u8],
    /// The rest of the Feature. Further lists in it are of the same kind, and add to the first.
    more: &'a [u8],
}

impl<'a> List<'a> {
    /// A Feature of no kind has no list.
    #[inline(always)]
    pub fn of(mut feature: &'a [u8]) -> Result<Option<Self>, Malformed> {
        let mut list: Option<Self> = None;
        while let Some((number, field)) = next_field(&mut feature)? {
            let (kind, first) = match (number, field) {
                (1, Field::Bytes(list)) => (Kind::Bytes, list),
                (2, Field::Bytes(list)) => (Kind::Floats, list),
                (3, Field::Bytes(list)) => (Kind::Integers, list),
                (1..=3, _) => return Err(Malformed),
                _ => continue,
            };
            if list.is_none_or(|list| list.kind != kind) {
                list = Some(Self { kind, first, more: feature });
            }
        }
        Ok(list)
    }

    /// Visits each value, or each run of packed values.
    #[inline(always)]
    pub fn for_each<E: From<Malformed>>(
        mut self,
        mut visit: impl FnMut(Field<'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        loop {
            while let Some((number, field)) = next_field(&mut self.first)? {
                if number == 1 {
                    visit(field)?;
                }
            }
            let Some(next) = next_bytes(&mut self.more, self.kind as u64)? else { return Ok(()) };
            self.first = next;
        }
    }
}

/// Visits the name and value of each entry of the map in field `number`.
#[inline(always)]
pub fn for_each_entry<'a>(
    mut message: &'a [u8],
    number: u64,
    mut visit: impl FnMut(&'a [u8], &'a [u8]),
) -> Result<(), Malformed> {
    while let Some(mut map) = next_bytes(&mut message, number)? {
        while let Some(mut entry) = next_bytes(&mut map, 1)? {
            let (mut name, mut value) = (&[][..], &[][..]);
            while let Some(field) = next_field(&mut entry)? {
                match field {
                    (1, Field::Bytes(bytes)) => name = bytes,
                    (2, Field::Bytes(bytes)) => value = bytes,
                    (1 | 2, _) => return Err(Malformed),
                    _ => {}
                }
            }
            visit(name, value);
        }
    }
    Ok(())
}

/// The place of each wanted name.
#[derive(Default)]
pub struct Slots(HashMap<Box<[u8]>, usize>);

impl Slots {
    pub fn new(names: &Keys) -> Self {
        Self(names.iter().enumerate().map(|(slot, name)| (name.as_bytes().into(), slot)).collect())
    }
}

/// Finds the wanted entries of one message after another. Writers mostly keep to one order, so it
/// expects the names of the last message, and looks a name up only when that fails.
pub struct Finder<'a> {
    slots: &'a Slots,
    expected: Vec<(&'a [u8], Option<usize>)>,
    found: Vec<Option<&'a [u8]>>,
}

impl<'a> Finder<'a> {
    pub fn new(slots: &'a Slots) -> Self {
        Self { slots, expected: Vec::new(), found: vec![None; slots.0.len()] }
    }

    /// The value for each slot. Of two entries with one name, the later counts.
    pub fn find(&mut self, message: &'a [u8], map: u64) -> Result<&[Option<&'a [u8]>], Malformed> {
        self.found.fill(None);
        let mut position = 0;
        for_each_entry(message, map, |name, value| {
            let slot = match self.expected.get_mut(position) {
                Some((expected, slot)) if is_same(expected, name) => *slot,
                known => {
                    let entry = (name, self.slots.0.get(name).copied());
                    match known {
                        Some(known) => *known = entry,
                        None => self.expected.push(entry),
                    }
                    entry.1
                }
            };
            if let Some(slot) = slot {
                self.found[slot] = Some(value);
            }
            position += 1;
        })?;
        Ok(&self.found)
    }
}

/// For short names, a call to `memcmp` costs more than the comparison.
#[inline(always)]
fn is_same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && if a.len() <= 8 { a.iter().zip(b).all(|(a, b)| a == b) } else { a == b }
}
