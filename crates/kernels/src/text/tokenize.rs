//! Token ids for texts, for pairs of them, and for lists of words.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use headrace_engine::operators::Side;
use headrace_engine::{
    Call, Column, DType, Error, Kernel, Layout, Offsets, Result, Spec, Tensor, Value, input,
    parameters, shape_text,
};
use tokenizers::pipeline::Template;
use tokenizers::{PaddingDirection, PaddingStrategy, TruncationDirection, TruncationStrategy};

use super::encoded::{Encoded, Field, Filler, Truncation};
use super::places::Place;
use super::tokenizer::{Encoder, Tokenizer, file_of};
use super::{contents, rows, strings, utf8};
use crate::array::dims;
use crate::math::cast;

parameters! {
    /// Its inputs are the text and, for pairs, the second text.
    pub struct Tokenize as "tokenize" {
        /// A `tokenizer.json`, a SentencePiece model, or the name of a
        /// [`HeldTokenizer`](super::HeldTokenizer).
        tokenizer: PathBuf,
        add_special_tokens: bool = true,
        /// The last axis of the input is then the words of one text.
        is_split_into_words: bool = false,
        split_special_tokens: bool = false,
        max_length: Option<usize> = None,
        truncation: Option<Truncation> = None,
        truncation_side: Option<Side> = None,
        pad: bool = false,
        pad_id: Option<u32> = None,
        /// What to pad with, if there is no `pad_id`.
        pad_token: Option<String> = None,
        pad_to_multiple_of: Option<usize> = None,
        padding_side: Option<Side> = None,
        /// Whether the truncation and padding that the file sets apply.
        uses_file_settings: bool = true,
        return_mask: bool = false,
        return_token_type_ids: bool = false,
        return_special_tokens_mask: bool = false,
        return_offsets_mapping: bool = false,
        return_word_ids: bool = false,
        dtype: DType = DType::I32,
    }
    state {
        prepared: Option<Prepared>,
    }
}

/// The arguments, with the file's settings for those that were left out.
struct Prepared {
    tokenizer: Arc<Tokenizer>,
    /// For one text, and for a pair.
    templates: [Template; 2],
    max_length: usize,
    truncation: Truncation,
    cuts_left: bool,
    /// The length to pad to, if not the longest.
    width: Option<usize>,
    multiple: usize,
    filler: Filler,
}

/// For each row, the strings of its first text and, in a pair, of its second.
type Texts<'a> = [Vec<&'a [&'a [u8]]>];

impl Tokenize {
    fn prepared(&self) -> &Prepared {
        self.prepared.as_ref().expect("a kernel is prepared before it is called")
    }

    fn fields(&self) -> impl Iterator<Item = Field> {
        let all = [
            (Field::Ids, true),
            (Field::Mask, self.return_mask),
            (Field::TypeIds, self.return_token_type_ids),
            (Field::SpecialMask, self.return_special_tokens_mask),
            (Field::Offsets, self.return_offsets_mapping),
            (Field::WordIds, self.return_word_ids),
        ];
        all.into_iter().filter(|(_, is_wanted)| *is_wanted).map(|(field, _)| field)
    }

    fn dtype_of(&self, field: Field) -> DType {
        if matches!(field, Field::Offsets | Field::WordIds) { DType::I32 } else { self.dtype }
    }

    /// The length of each row, given that of the longest.
    fn width(&self, longest: usize) -> usize {
        let Prepared { width, multiple, .. } = self.prepared();
        let padded = width.unwrap_or(longest).checked_next_multiple_of(*multiple);
        padded.unwrap_or(usize::MAX).max(longest)
    }

    /// Adds the tokens of one text, which is one string or its words.
    fn add(
        &self,
        strings: &[&[u8]],
        encoder: &mut Encoder,
        encoded: &mut Encoded,
    ) -> Result<Range<usize>> {
        let Encoded { tokens, places, .. } = encoded;
        let (start, is_words) = (tokens.len(), self.is_split_into_words);
        for (string, word) in strings.iter().zip(0..) {
            let text = utf8(string)?;
            if self.return_offsets_mapping || (self.return_word_ids && !is_words) {
                let mut own = encoder.encode_placed(text, tokens)?;
                self.prepared().tokenizer.placer.count_characters(text, &mut own);
                let numbered = |place| if is_words { Place { word, ..place } } else { place };
                places.extend(own.into_iter().map(numbered));
                continue;
            }
            encoder.encode(text, tokens)?;
            if self.return_word_ids {
                places.resize(tokens.len(), Place { word, ..Place::default() });
            }
        }
        Ok(start..tokens.len())
    }

    fn encode(&self, texts: &Texts) -> Result<Encoded<'_>> {
        let Prepared { templates, max_length, truncation, cuts_left, .. } = self.prepared();
        let template = &templates[usize::from(texts.len() > 1)];
        let room = self.room(*max_length, template)?;
        let bytes: usize = texts.iter().flatten().flat_map(|text| *text).map(|it| it.len()).sum();
        let tokens = Vec::with_capacity(bytes / 2);
        let mut encoded = Encoded { template, tokens, places: Vec::new(), rows: Vec::new() };
        let mut encoder = self.prepared().tokenizer.encoder(self.split_special_tokens);
        for row in 0..texts[0].len() {
            let mut both = [0..0, 0..0];
            for (own, texts) in both.iter_mut().zip(texts) {
                *own = self.add(texts[row], &mut encoder, &mut encoded)?;
            }
            let kept = truncation.keep([both[0].len(), both[1].len()], room)?;
            for (own, count) in both.iter_mut().zip(kept) {
                *own = if *cuts_left {
                    own.end - count..own.end
                } else {
                    own.start..own.start + count
                };
            }
            encoded.rows.push(both);
        }
        Ok(encoded)
    }

    /// How many tokens of text fit beside those of `template`.
    fn room(&self, length: usize, template: &Template) -> Result<usize> {
        match template.n_special() {
            specials if length <= specials && self.max_length.is_some() => Err(Error::plan(
                format!("max_length={length} leaves no room beside {specials} special tokens"),
            )),
            specials => Ok(length.saturating_sub(specials)),
        }
    }

    /// An array of `shape` for each field, in which each row has its `width`.
    fn lay_out(
        &self,
        encoded: &Encoded,
        width: impl Fn(usize) -> usize,
        shape: &[usize],
    ) -> Result<Vec<Tensor>> {
        if self.pad_id.is_none() && encoded.lengths().any(|length| length < width(length)) {
            return Err(Error::plan("the ids need padding, but the tokenizer has no token for it")
                .remedy("Pass pad_id="));
        }
        let array = |field| {
            let array = encoded.array(field, self.prepared().filler, &width, shape)?;
            match self.dtype_of(field) {
                DType::I32 => array.view_as(DType::I32, array.shape()),
                dtype => Ok(cast(&array.into(), dtype)?.tensor().clone()),
            }
        };
        self.fields().map(array).collect()
    }

    /// The axes of `text` that count rows.
    fn outer<'a>(&self, text: &'a Value) -> Result<&'a [usize]> {
        match (self.is_split_into_words, text.shape()) {
            (false, shape) | (true, [shape @ .., _]) => Ok(shape),
            (true, []) => {
                Err(text.is_not("a list of words").remedy("Leave out is_split_into_words"))
            }
        }
    }
}

/// Refuses a `dtype` that cannot hold ids up to `largest`.
pub(super) fn check_holds(dtype: DType, largest: u32) -> Result<()> {
    if dtype.is_integer() && cast(&Tensor::scalar(f64::from(largest)).into(), dtype).is_ok() {
        return Ok(());
    }
    Err(Error::plan(format!("ids go up to {largest}, which {dtype} cannot hold"))
        .remedy("Use a wider integer dtype"))
}

/// The one item, or a tuple of several.
fn one_or_tuple<T>(mut items: Vec<T>, nest: impl FnOnce(Layout, Vec<T>) -> T) -> T {
    if items.len() == 1 { items.remove(0) } else { nest(Layout::Tuple, items) }
}

impl Kernel for Tokenize {
    fn prepare(&mut self) -> Result<()> {
        if self.pad && self.max_length.is_none() {
            return Err(Error::plan("pad=True needs a max_length"));
        }
        let tokenizer = Tokenizer::open(&self.tokenizer)?;
        let model = &tokenizer.model;
        let named = self.pad_token.as_ref().and_then(|name| model.token_to_id(name));
        self.pad_id = self.pad_id.or(named).or(tokenizer.pad_id);
        check_holds(self.dtype, tokenizer.largest_id.max(self.pad_id.unwrap_or(0)))?;
        let cutting = model.get_truncation().filter(|_| self.uses_file_settings);
        let padding = model.get_padding().filter(|_| self.uses_file_settings);
        let sizing = padding.filter(|_| self.max_length.is_none());
        let fixed = match sizing.map(|padding| &padding.strategy) {
            Some(&PaddingStrategy::Fixed(width)) if width > 0 => Some(width),
            _ => None,
        };
        let processor = model.get_post_processor();
        let templates = [processor.single(), processor.pair()].map(|whole| {
            let (a_type_id, b_type_id) = (whole.a_type_id, whole.b_type_id);
            let bare = Template { a_type_id, b_type_id, ..Template::default() };
            if self.add_special_tokens { whole.clone() } else { bare }
        });
        let max_length = self.max_length.or(cutting.map(|it| it.max_length)).unwrap_or(usize::MAX);
        self.room(max_length, &templates[0])?;
        let is_left = |side: Option<Side>, by_file| side.map_or(by_file, |side| side == Side::Left);
        self.prepared = Some(Prepared {
            templates,
            max_length,
            truncation: self.truncation.unwrap_or(match cutting.map(|it| it.strategy) {
                Some(TruncationStrategy::OnlyFirst) => Truncation::OnlyFirst,
                Some(TruncationStrategy::OnlySecond) => Truncation::OnlySecond,
                _ => Truncation::LongestFirst,
            }),
            cuts_left: is_left(
                self.truncation_side,
                cutting.is_some_and(|it| it.direction == TruncationDirection::Left),
            ),
            width: self.max_length.filter(|_| self.pad).or(fixed),
            multiple: (self.pad_to_multiple_of.or(sizing.and_then(|it| it.pad_to_multiple_of)))
                .map_or(1, |multiple| multiple.max(1)),
            filler: Filler {
                id: self.pad_id.unwrap_or(0),
                type_id: padding.map_or(0, |it| it.pad_type_id),
                is_left: is_left(
                    self.padding_side,
                    padding.is_some_and(|it| it.direction == PaddingDirection::Left),
                ),
            },
            tokenizer: tokenizer.clone(),
        });
        Ok(())
    }

    fn call(&self, inputs: &[Value], _: &mut Call) -> Result<Value> {
        let all = inputs.iter().map(|text| contents(strings(text)?));
        let (all, outer) = (all.collect::<Result<Vec<_>>>()?, self.outer(input(inputs, 0)?)?);
        if let Some(pair) = inputs.get(1)
            && self.outer(pair)? != outer
        {
            let (text, pair) = (shape_text(inputs[0].shape()), shape_text(pair.shape()));
            return Err(Error::data(format!("text has shape {text}, but text_pair has {pair}"))
                .remedy("Give one second text for each first"));
        }
        let count: usize = outer.iter().product();
        let texts = Vec::from_iter(all.iter().map(|strings| {
            let size = strings.len() / count.max(1);
            Vec::from_iter((0..count).map(|row| &strings[row * size..][..size]))
        }));
        let encoded = self.encode(&texts)?;
        let width = self.width(encoded.lengths().max().unwrap_or(0));
        let arrays = self.lay_out(&encoded, |_| width, &[outer, &[width]].concat())?;
        Ok(one_or_tuple(arrays.into_iter().map(Value::from).collect(), Value::Nest))
    }

    fn call_columns(&self, inputs: &[Column], _: &mut [Call]) -> Option<Column> {
        (!self.is_split_into_words && !inputs.is_empty()).then_some(())?;
        let all: Vec<_> = inputs.iter().map(rows).collect::<Option<_>>()?;
        let texts = Vec::from_iter(all.iter().map(|strings| Vec::from_iter(strings.chunks(1))));
        let encoded = self.encode(&texts).ok()?;
        let widths = encoded.lengths().map(|length| self.width(length));
        let total = widths.clone().try_fold(0usize, usize::checked_add)?;
        let arrays = self.lay_out(&encoded, |length| self.width(length), &[total]).ok()?;
        let offsets = Offsets::from_lengths(widths);
        let lists = arrays.into_iter().map(|all| Column::list(offsets.clone(), Column::Dense(all)));
        Some(one_or_tuple(lists.collect(), Column::Nest))
    }

    fn file(&self) -> Option<&Path> {
        file_of(&self.tokenizer)
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        let is_fixed = self.pad && self.prepared().truncation != Truncation::DoNotTruncate;
        let width = is_fixed.then(|| self.width(0));
        let outer = inputs
            .first()
            .and_then(Spec::dims)
            .map(|dims| &dims[..dims.len().saturating_sub(usize::from(self.is_split_into_words))]);
        let spec = |field| {
            let inner = &[width, Some(2)][..1 + usize::from(field == Field::Offsets)];
            dims::typed(self.dtype_of(field), outer.map(|outer| [outer, inner].concat()))
        };
        one_or_tuple(self.fields().map(spec).collect(), Spec::Nest)
    }
}
