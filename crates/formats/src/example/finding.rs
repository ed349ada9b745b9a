//! Finding the wanted features in a few messages at once.
//!
//! Most writers keep to one order. So the messages are first walked side by side, each expected to
//! have the next name of the first. That needs no lookups, and the processor overlaps the walks.
//! A message that turns out to differ is then searched alone.

use headrace_engine::protobuf::{Malformed, next_bytes};

use super::names::{HEAD, MASKS, Slots, padded};
use super::wire::{FIELD_1, FIELD_2, for_each_entry, next_entry};

/// How many messages are searched together. They should stay in the fastest cache.
pub const GROUP: usize = 32;

/// One bit for each message of a group.
type Messages = u32;

/// The numbers of `messages`, in order.
fn rows_of(mut messages: Messages) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let row = messages.trailing_zeros() as usize;
        messages &= messages.checked_sub(1)?;
        Some(row)
    })
}

/// An entry that is known but for its value.
struct Expected<'a> {
    name: &'a [u8],
    /// Its first two words if all its lengths take one byte, and which of their bits are sure.
    head: [u64; 2],
    mask: [u64; 2],
}

impl<'a> Expected<'a> {
    /// The bytes before the name.
    const FRAMING: usize = 4;

    #[inline(always)]
    fn new(name: &'a [u8]) -> Self {
        const ENTRY_LENGTH: u128 = 0x7f00;
        let framing = u32::from_le_bytes([FIELD_1, 0, FIELD_1, name.len() as u8]);
        let head = padded(name) << (8 * Self::FRAMING) | u128::from(framing);
        let mask = MASKS[HEAD.min(Self::FRAMING + name.len())] & !ENTRY_LENGTH;
        let words = |both: u128| [both as u64, (both >> 64) as u64];
        Self { name, head: words(head), mask: words(mask) }
    }

    /// The value of the map's first entry and the rest of the map, if that is this entry and its
    /// lengths take one byte. `IS_LONG` says whether the name goes on past the head.
    #[inline(always)]
    fn split_short<'m, const IS_LONG: bool>(&self, map: &'m [u8]) -> Option<(&'m [u8], &'m [u8])> {
        let [low, high, ..] = map.as_chunks().0 else { return None };
        let (low, high) = (u64::from_le_bytes(*low), u64::from_le_bytes(*high));
        let (entry, rest) = map.split_at_checked(2 + usize::from((low >> 8) as u8))?;
        let end_of_name = Self::FRAMING + self.name.len();
        let (before, value) = entry.split_at_checked(end_of_name + 2)?;
        let is_it = low & self.mask[0] == self.head[0]
            && high & self.mask[1] == self.head[1]
            && before[end_of_name..] == [FIELD_2, value.len() as u8]
            && (!IS_LONG || self.ends_like(&before[Self::FRAMING..end_of_name]));
        is_it.then_some((value, rest))
    }

    /// Compares what lies past the head, with a name of the same length. A call to `memcmp` would
    /// cost more.
    #[inline(always)]
    fn ends_like(&self, name: &[u8]) -> bool {
        // The earliest of these words may overlap the head.
        const START: usize = HEAD - Expected::FRAMING - 7;
        let (own, theirs) = (self.name[START..].as_rchunks::<8>(), name[START..].as_rchunks::<8>());
        own.1.iter().zip(theirs.1).all(|(own, theirs)| own == theirs)
    }

    /// Like [`Expected::take_all`], as far as [`Expected::split_short`] goes.
    #[inline(never)]
    fn take_short<'m, const IS_LONG: bool>(
        &self,
        maps: &mut [&'m [u8]],
        values: &mut [Option<&'m [u8]>],
    ) -> Messages {
        let mut others = 0;
        for (row, (map, found)) in maps.iter_mut().zip(values).enumerate() {
            match self.split_short::<IS_LONG>(map) {
                Some((value, rest)) => (*found, *map) = (Some(value), rest),
                None => others |= 1 << row,
            }
        }
        others
    }

    /// Takes this entry off each map, and returns those that start with something else.
    fn take_all<'m>(&self, maps: &mut [&'m [u8]], values: &mut [Option<&'m [u8]>]) -> Messages {
        let mut others = match Self::FRAMING + self.name.len() {
            ..=HEAD => self.take_short::<false>(maps, values),
            _ => self.take_short::<true>(maps, values),
        };
        for row in rows_of(others) {
            let mut rest = maps[row];
            if let Ok(Some(entry)) = next_entry(&mut rest)
                && entry.name() == self.name
            {
                (values[row], maps[row]) = (Some(entry.value), rest);
                others ^= 1 << row;
            }
        }
        others
    }
}

/// Walks the messages side by side, and returns those for which `found` is still to be set.
fn find_in_order<'a>(
    slots: &Slots,
    messages: &[&'a [u8]],
    number: u64,
    found: &mut [Option<&'a [u8]>],
) -> Messages {
    const FEWEST: usize = 4;
    let (rows, mut maps, mut others) = (messages.len(), [&[][..]; GROUP], 0 as Messages);
    if rows < FEWEST {
        return Messages::MAX;
    }
    let maps = &mut maps[..rows];
    for (row, (map, mut message)) in maps.iter_mut().zip(messages.iter().copied()).enumerate() {
        match next_bytes(&mut message, number) {
            Ok(Some(only)) if message.is_empty() => *map = only,
            _ => others |= 1 << row,
        }
    }
    let (mut first, mut unwanted) = (maps[0], [None; GROUP]);
    while let Ok(Some(entry)) = next_entry(&mut first) {
        let slot = slots.find(entry.from_name, entry.name_length);
        let values = slot.map_or(&mut unwanted[..], |slot| &mut found[slot * rows..]);
        others |= Expected::new(entry.name()).take_all(maps, values);
        if others.count_ones() as usize > rows / 4 {
            return Messages::MAX;
        }
    }
    let unfinished = maps.iter().enumerate().filter(|(_, map)| !map.is_empty());
    unfinished.fold(others, |others, (row, _)| others | 1 << row)
}

/// Finds the values in the map in field `number` of up to [`GROUP`] messages. `found` gets one
/// value for each message in the first slot, then in the second, and so on. Of two entries with one
/// name, the later counts.
///
/// It fails with the number of the first bad message. The values of those before it are set.
#[inline(never)]
pub fn find_all<'a>(
    slots: &Slots,
    messages: &[&'a [u8]],
    number: u64,
    found: &mut [Option<&'a [u8]>],
) -> Result<(), (usize, Malformed)> {
    let rows = messages.len();
    found.fill(None);
    let others = find_in_order(slots, messages, number, found);
    for (row, message) in rows_of(others).map_while(|row| Some((row, messages.get(row)?))) {
        found.chunks_exact_mut(rows).for_each(|values| values[row] = None);
        let searched = for_each_entry(message, number, |entry| {
            if let Some(slot) = slots.find(entry.from_name, entry.name_length) {
                found[slot * rows + row] = Some(entry.value);
            }
        });
        searched.map_err(|malformed| (row, malformed))?;
    }
    Ok(())
}
