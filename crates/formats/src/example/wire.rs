//! How features and their maps are spelled.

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

/// Whether `feature` is four bytes of framing and then one short string, or one run of packed
/// numbers, of this kind. That is how writers spell a single value.
#[inline(always)]
pub fn is_short_run(feature: &[u8], kind: Kind) -> bool {
    let Some((framing, run)) = feature.split_first_chunk() else { return false };
    let length = run.len() as u32;
    let expected = u32::from_le_bytes([(kind as u8) << 3 | 2, 2, FIELD_1, 0]);
    run.len() < 126 && u32::from_le_bytes(*framing) == expected + (length << 8) + (length << 24)
}

/// The tags of fields that hold bytes or a message.
pub const FIELD_1: u8 = 1 << 3 | 2;
pub const FIELD_2: u8 = 2 << 3 | 2;

/// An entry of a map.
pub struct Entry<'a> {
    /// The name and perhaps more, so that it can be loaded as a whole word.
    pub from_name: &'a [u8],
    pub name_length: usize,
    pub value: &'a [u8],
}

impl<'a> Entry<'a> {
    pub fn name(&self) -> &'a [u8] {
        &self.from_name[..self.name_length]
    }

    /// Takes the first entry off a map, if it is a name and then a value, and all its lengths take
    /// one byte.
    #[inline(always)]
    fn take_short(map: &mut &'a [u8]) -> Option<Self> {
        let (&[FIELD_1, length @ ..0x80, FIELD_1, name_length], from_name) =
            map.split_first_chunk()?
        else {
            return None;
        };
        let (entry, rest) = map.split_at_checked(2 + usize::from(length))?;
        let name_length = usize::from(name_length);
        match entry.get(4 + name_length..)? {
            [FIELD_2, length, value @ ..] if usize::from(*length) == value.len() => {
                *map = rest;
                Some(Self { from_name, name_length, value })
            }
            _ => None,
        }
    }

    /// The first entry of a map however it is spelled, and the rest of the map.
    #[inline(never)]
    fn split_off(mut map: &'a [u8]) -> Result<Option<(Self, &'a [u8])>, Malformed> {
        let Some(mut entry) = next_bytes(&mut map, 1)? else { return Ok(None) };
        let (mut name, mut value) = (&[][..], &[][..]);
        while let Some(field) = next_field(&mut entry)? {
            match field {
                (1, Field::Bytes(bytes)) => name = bytes,
                (2, Field::Bytes(bytes)) => value = bytes,
                (1 | 2, _) => return Err(Malformed),
                _ => {}
            }
        }
        Ok(Some((Self { from_name: name, name_length: name.len(), value }, map)))
    }
}

/// Takes the next entry off a map.
#[inline(always)]
pub fn next_entry<'a>(map: &mut &'a [u8]) -> Result<Option<Entry<'a>>, Malformed> {
    if map.is_empty() {
        return Ok(None);
    }
    if let Some(entry) = Entry::take_short(map) {
        return Ok(Some(entry));
    }
    Ok(Entry::split_off(map)?.map(|(entry, rest)| {
        *map = rest;
        entry
    }))
}

/// Visits each entry of the map in field `number`.
#[inline(always)]
pub fn for_each_entry<'a>(
    mut message: &'a [u8],
    number: u64,
    mut visit: impl FnMut(Entry<'a>),
) -> Result<(), Malformed> {
    while let Some(mut map) = next_bytes(&mut message, number)? {
        while let Some(entry) = next_entry(&mut map)? {
            visit(entry);
        }
    }
    Ok(())
}
