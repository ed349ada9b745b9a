//! Tokenized texts, and the padded arrays that are made of them.

use std::ops::Range;

use headrace_engine::{Error, Result, Tensor};
use serde::{Deserialize, Serialize};
use tokenizers::Token;
use tokenizers::pipeline::Template;

use super::places::Place;

/// Which text of a pair loses tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Truncation {
    LongestFirst,
    OnlyFirst,
    OnlySecond,
    DoNotTruncate,
}

impl Truncation {
    /// How many tokens each of two texts keeps, if there is `room` for so many in all.
    pub(super) fn keep(self, [first, second]: [usize; 2], room: usize) -> Result<[usize; 2]> {
        match self {
            _ if first + second <= room => Ok([first, second]),
            Self::DoNotTruncate => Ok([first, second]),
            Self::LongestFirst => {
                let shorter = first.min(second).min(room / 2);
                Ok(if first > second { [room - shorter, shorter] } else { [shorter, room - shorter] })
            }
            Self::OnlyFirst if second < room => Ok([room - second, second]),
            Self::OnlySecond if first < room => Ok([first, room - first]),
            _ => Err(Error::data(format!(
                "the texts have {first} and {second} tokens, and cutting only one cannot leave {room}"
            ))
            .remedy("Raise max_length, or pass truncation=\"longest_first\"")),
        }
    }
}

/// One of the arrays that there are for each token.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    Ids,
    Mask,
    TypeIds,
    SpecialMask,
    /// It has a further axis of two.
    Offsets,
    WordIds,
}

/// What rows are padded with, and where.
#[derive(Clone, Copy)]
pub(super) struct Filler {
    pub id: u32,
    pub type_id: u8,
    pub is_left: bool,
}

pub(super) struct Encoded<'a> {
    /// The tokens that go around the texts. It may have none.
    pub template: &'a Template,
    pub tokens: Vec<Token>,
    /// One for each token, if they were asked for.
    pub places: Vec<Place>,
    /// For each row, the tokens that its two texts keep. The second may have none.
    pub rows: Vec<[Range<usize>; 2]>,
}

/// As int32 it is -1.
const NO_WORD: u32 = u32::MAX;

impl Encoded<'_> {
    pub fn lengths(&self) -> impl Iterator<Item = usize> + Clone {
        self.rows
            .iter()
            .map(|[first, second]| self.template.n_special() + first.len() + second.len())
    }

    /// The rows end to end, each padded to the `width` for its length, as uint32 of this `shape`.
    pub fn array(
        &self,
        field: Field,
        filler: Filler,
        width: impl Fn(usize) -> usize,
        shape: &[usize],
    ) -> Result<Tensor> {
        let size = if field == Field::Offsets { 2 } else { 1 };
        let shape = [shape, &[2][..size - 1]].concat();
        // What a token that is not from the text has.
        let added = |id: u32, type_id: u8, is_padding: bool| match field {
            Field::Ids => id,
            Field::Mask => u32::from(!is_padding),
            Field::TypeIds => type_id.into(),
            Field::SpecialMask => 1,
            Field::Offsets => 0,
            Field::WordIds => NO_WORD,
        };
        let Template { prefix, infix, suffix, a_type_id, b_type_id } = self.template;
        Tensor::build(&shape, |mut out: &mut [u32]| {
            for ([first, second], length) in self.rows.iter().zip(self.lengths()) {
                let mut take =
                    |count: usize| out.split_off_mut(..count * size).expect("sized for all");
                let (padding, value) =
                    (width(length) - length, added(filler.id, filler.type_id, true));
                take(if filler.is_left { padding } else { 0 }).fill(value);
                for (before, text, type_id) in [
                    (prefix, first, *a_type_id),
                    (infix, second, b_type_id.unwrap_or(0)),
                    (suffix, &(0..0), 0),
                ] {
                    for &(token, type_id) in before.iter() {
                        take(1).fill(added(token.id(), type_id, false));
                    }
                    self.write(field, text.clone(), type_id, take(text.len()));
                }
                take(if filler.is_left { 0 } else { padding }).fill(value);
            }
            Ok(())
        })
    }

    fn write(&self, field: Field, text: Range<usize>, type_id: u8, out: &mut [u32]) {
        match field {
            Field::Ids => {
                out.iter_mut().zip(&self.tokens[text]).for_each(|(out, it)| *out = it.id())
            }
            Field::Mask => out.fill(1),
            Field::TypeIds => out.fill(type_id.into()),
            Field::SpecialMask => out.fill(0),
            Field::Offsets => (out.as_chunks_mut().0.iter_mut().zip(&self.places[text]))
                .for_each(|(out, place)| *out = [place.start as u32, place.end as u32]),
            Field::WordIds => {
                (out.iter_mut().zip(&self.places[text])).for_each(|(out, place)| *out = place.word)
            }
        }
    }
}
