//! Where in a text each token comes from.
//!
//! The `tokenizers` library no longer tells, so its stages are run here one by one, on text in which
//! every byte remembers its origin. The places are those that its Python package gives.

use std::ops::Range;

use headrace_engine::sync::ForkSafe;
use headrace_engine::{Error, Json, Result};
use serde::Deserialize;
use tokenizers::normalizers::{Replace, ReplacePattern};
use tokenizers::piece_normalizers::{PrependScheme, WhitespaceMatch};
use tokenizers::pipeline::{
    Model, ModelScratch, Normalize, Normalizer, PieceNormalizer, PreTokenize, PreTokenizerScratch,
    Tokenize,
};
use tokenizers::{Token, Tokenizer};

use super::words::{Part, parts};

/// Stands for a match of a pattern. Unicode keeps it for such private ends.
const MARK: &str = "\u{fdd0}";

#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub start: usize,
    pub end: usize,
    pub word: u32,
    /// How many spaces the token begins and ends with, if its offsets are to leave them out.
    pub spaces: [usize; 2],
}

/// Text with, for each byte, the bytes of the original character that it comes from.
#[derive(Default)]
struct Traced {
    text: String,
    origins: Vec<[usize; 2]>,
}

impl Traced {
    fn new(text: &str) -> Self {
        let origins = text.char_indices().flat_map(|(at, character)| {
            std::iter::repeat_n([at, at + character.len_utf8()], character.len_utf8())
        });
        Self { text: text.into(), origins: origins.collect() }
    }

    fn part(&self, range: Range<usize>) -> Self {
        Self { text: self.text[range.clone()].into(), origins: self.origins[range].to_vec() }
    }

    fn origin(&self, at: usize) -> [usize; 2] {
        self.origins.get(at).or(self.origins.last()).copied().unwrap_or_default()
    }

    fn push(&mut self, text: &str, origin: [usize; 2]) {
        self.text += text;
        self.origins.resize(self.text.len(), origin);
    }

    fn copy(&mut self, from: &Self, range: Range<usize>) {
        self.text += &from.text[range.clone()];
        self.origins.extend_from_slice(&from.origins[range]);
    }

    fn place(&self, Range { start, end }: Range<usize>, word: u32) -> Place {
        let (start, end) = (self.origin(start)[0], self.origin(end.max(start + 1) - 1)[1]);
        Place { start, end, word, spaces: [0; 2] }
    }

    /// With `content` for each of the `matches`, which comes from the match's last character.
    fn replaced(&self, matches: impl IntoIterator<Item = Range<usize>>, content: &str) -> Self {
        let (mut out, mut at) = (Self::default(), 0);
        for found in matches {
            out.copy(self, at..found.start);
            out.push(content, self.origin(found.end.saturating_sub(1)));
            at = found.end;
        }
        out.copy(self, at..self.text.len());
        out
    }

    /// As `whole`, which a `step` that works on single characters, or on a few, has made of it.
    fn mapped(&self, step: &Normalizer, whole: &str) -> Self {
        const LONGEST_CLUSTER: usize = 16;
        let (mut out, mut at) = (Self::default(), 0);
        while let Some(first) = self.text[at..].chars().next() {
            let rest = &whole[out.text.len()..];
            let ends = self.text[at..].char_indices().map(|(start, it)| start + it.len_utf8());
            let found = ends.take(LONGEST_CLUSTER).find_map(|end| {
                let made = step.normalize(&self.text[at..at + end]).ok()?;
                rest.starts_with(&*made).then_some((end, made.len()))
            });
            let one = (first.len_utf8(), rest.chars().next().map_or(0, char::len_utf8));
            let (taken, made) = found.unwrap_or(one);
            out.push(&rest[..made], self.origins[at]);
            at += taken;
        }
        out.push(&whole[out.text.len()..], self.origin(at));
        out
    }
}

/// The matches in `text`, given that text with a [`MARK`] for each.
fn marked_matches(text: &str, marked: &str) -> Vec<Range<usize>> {
    let (mut kept, mut matches) = (marked.split(MARK).peekable(), Vec::new());
    let mut at = kept.next().map_or(0, str::len);
    while let Some(next) = kept.next() {
        let least = text.ceil_char_boundary(at + 1);
        let end = match kept.peek() {
            Some(_) => text[least..].find(next).map(|found| least + found),
            None => text.len().checked_sub(next.len()).filter(|&end| end >= at),
        };
        let Some(end) = end.filter(|&end| text.is_char_boundary(end)) else { break };
        matches.push(at..end);
        at = end + next.len();
    }
    matches
}

/// The text as the step between the normalizers and the cutting into words leaves it.
fn with_prefixes(piece: Traced, step: Option<&PieceNormalizer>, is_first: bool) -> Traced {
    let (space, prepends, squeezes) = match step {
        None => return piece,
        Some(PieceNormalizer::Metaspace(step)) => (
            step.delimiter(),
            step.prepend() == PrependScheme::Always
                || (step.prepend() == PrependScheme::First && is_first),
            step.whitespace_match() == WhitespaceMatch::AnyUnicode,
        ),
        Some(_) => (' ', true, false),
    };
    let (mut out, mut needs_space) = (Traced::default(), prepends);
    for (at, character) in piece.text.char_indices() {
        if squeezes && character.is_whitespace() {
            needs_space |= !out.text.is_empty();
            continue;
        }
        let character = if character == ' ' { space } else { character };
        if std::mem::take(&mut needs_space) && character != space {
            out.push(space.encode_utf8(&mut [0; 4]), piece.origins[at]);
        }
        out.push(character.encode_utf8(&mut [0; 4]), piece.origins[at]);
    }
    out
}

/// What only the `tokenizer.json` says.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    model: Affixes,
    post_processor: Json,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Affixes {
    continuing_subword_prefix: Option<String>,
    end_of_word_suffix: Option<String>,
}

pub(super) struct Placer {
    tokenizer: Tokenizer,
    affixes: Affixes,
    /// If offsets leave out spaces: whether one at the start of the text stays.
    trimming: Option<bool>,
    /// For each normalizer that replaces a regular expression, one that marks its matches.
    markers: Vec<Option<Replace>>,
    /// They remember words, so they are kept.
    scratches: ForkSafe<Vec<ModelScratch>>,
}

/// One text's work.
struct Work<'a> {
    splits_specials: bool,
    scratch: ModelScratch,
    tokens: &'a mut Vec<Token>,
    places: Vec<Place>,
    words: u32,
}

impl Placer {
    pub fn new(tokenizer: &Tokenizer, json: &str) -> Result<Self> {
        let Settings { model, post_processor } = serde_json::from_str(json).map_err(Error::data)?;
        let steps = post_processor["processors"].as_array().into_iter().flatten();
        let trimmer = steps.chain([&post_processor]).find(|step| step["trim_offsets"] == true);
        let marker = |step: &Normalizer| match step {
            Normalizer::Replace(step) if !matches!(step.pattern(), ReplacePattern::String(_)) => {
                Replace::new(step.pattern().clone(), MARK).ok()
            }
            _ => None,
        };
        Ok(Self {
            tokenizer: tokenizer.clone(),
            affixes: model,
            trimming: trimmer.map(|step| step["add_prefix_space"] == true),
            markers: tokenizer.get_normalizers().iter().map(marker).collect(),
            scratches: ForkSafe::default(),
        })
    }

    /// Appends the tokens of `text`, and gives their places in bytes.
    pub fn encode(
        &self,
        text: &str,
        splits_specials: bool,
        tokens: &mut Vec<Token>,
    ) -> Result<Vec<Place>> {
        let kept = self.scratches.lock().pop();
        let scratch = kept.unwrap_or_else(|| self.tokenizer.get_model().init_scratch());
        let mut work = Work { splits_specials, scratch, tokens, places: Vec::new(), words: 0 };
        self.add(&Traced::new(text), false, true, &mut work).map_err(Error::data)?;
        self.scratches.lock().push(work.scratch);
        Ok(work.places)
    }

    /// Makes the `places` count the characters of `text`, and leave out spaces if they are to.
    pub fn count_characters(&self, text: &str, places: &mut [Place]) {
        let starts = Vec::from_iter(text.char_indices().map(|(at, _)| at));
        for (index, place) in places.iter_mut().enumerate() {
            let [start, end] =
                [place.start, place.end].map(|at| starts.partition_point(|&it| it < at));
            let [leading, trailing] = place.spaces;
            let stays = self.trimming == Some(true) && leading == 1 && (index == 0 || start == 0);
            place.start = if stays { start } else { end.min(start + leading) };
            place.end = end.checked_sub(trailing).map_or(end, |end| end.max(place.start));
        }
    }

    fn spaces(&self, token: &str) -> [usize; 2] {
        let is_space = |it: &char| self.trimming.is_some() && (*it == 'Ġ' || it.is_whitespace());
        [
            token.chars().take_while(is_space).count(),
            token.chars().rev().take_while(is_space).count(),
        ]
    }

    /// Takes the added tokens out, first from the text as it is, and then from its normalized parts.
    fn add(
        &self,
        all: &Traced,
        is_normal: bool,
        is_first: bool,
        work: &mut Work,
    ) -> tokenizers::Result<()> {
        for Part { text, added, end } in
            parts(&self.tokenizer, &all.text, is_normal, work.splits_specials)
        {
            let start = text.end;
            if !text.is_empty() {
                let (is_first, part) = (is_first && text.start == 0, all.part(text));
                if is_normal {
                    let step = self.tokenizer.get_piece_normalizer();
                    self.add_words(&with_prefixes(part, step, is_first), work)?;
                } else {
                    self.add(&self.normalized(part)?, true, is_first, work)?;
                }
            }
            if let Some(token) = added {
                let spaces = self.spaces(&all.text[start..end]);
                work.tokens.push(token);
                work.places.push(Place { spaces, ..all.place(start..end, work.words) });
                work.words += 1;
            }
        }
        Ok(())
    }

    fn normalized(&self, mut traced: Traced) -> tokenizers::Result<Traced> {
        for (step, marker) in self.tokenizer.get_normalizers().iter().zip(&self.markers) {
            let (text, whole) = (&traced.text, step.normalize(&traced.text)?.into_owned());
            let next = match (step, marker) {
                _ if *text == whole => continue,
                (Normalizer::Replace(step), Some(marker)) => {
                    traced.replaced(marked_matches(text, &marker.normalize(text)?), &step.content)
                }
                (Normalizer::Replace(step), None) => {
                    let ReplacePattern::String(old) = step.pattern() else { continue };
                    let matches =
                        text.match_indices(old.as_str()).map(|(at, _)| at..at + old.len());
                    traced.replaced(matches, &step.content)
                }
                (Normalizer::Prepend(step), _) => {
                    traced.replaced(std::iter::once(0..0), &step.prepend)
                }
                (Normalizer::Strip(_), _) => {
                    let start = text.find(&whole).unwrap_or(0);
                    traced.part(start..start + whole.len())
                }
                _ if text.is_ascii() && text.len() == whole.len() => {
                    Traced { text: whole.clone(), origins: traced.origins.clone() }
                }
                _ => traced.mapped(step, &whole),
            };
            traced = if next.text == whole { next } else { traced.mapped(step, &whole) };
        }
        Ok(traced)
    }

    fn add_words(&self, piece: &Traced, work: &mut Work) -> tokenizers::Result<()> {
        let (mut words, scratch) = (Vec::new(), &mut PreTokenizerScratch::default());
        self.tokenizer.get_pre_tokenizer().pre_tokenize(&piece.text, scratch, &mut words)?;
        for word in words.iter().map(|word| word.range()).filter(|word| !word.is_empty()) {
            let (first, text) = (work.tokens.len(), &piece.text[word.clone()]);
            self.tokenizer.get_model().tokenize(text, &mut work.scratch, work.tokens)?;
            let name = |token: &Token| self.tokenizer.id_to_token(token.id()).unwrap_or_default();
            let (names, mut at) =
                (Vec::from_iter(work.tokens[first..].iter().map(name)), word.start);
            for (index, name) in names.iter().enumerate() {
                let rest = &piece.text.as_bytes()[at..word.end];
                let end = at + self.length(name, names.get(index + 1), rest).min(rest.len());
                work.places
                    .push(Place { spaces: self.spaces(name), ..piece.place(at..end, work.words) });
                at = end;
            }
            work.words += 1;
        }
        Ok(())
    }

    /// How many bytes the token with this `name` takes of the `rest` of its word.
    fn length(&self, name: &str, next: Option<&String>, rest: &[u8]) -> usize {
        let Some(next) = next else { return rest.len() };
        if matches!(self.tokenizer.get_model(), Model::BPE(model) if model.is_byte_level()) {
            return self.bare(name).chars().count();
        }
        match [name, self.bare(name)].into_iter().find(|text| rest.starts_with(text.as_bytes())) {
            Some(text) => text.len(),
            None if name.starts_with("<0x") => 1,
            // An unknown token reaches to the next token, or else takes one character.
            None => {
                let one = 1 + rest.iter().skip(1).take_while(|&&byte| byte & 0xc0 == 0x80).count();
                let after = rest.get(one..).unwrap_or_default();
                one + memchr::memmem::find(after, self.bare(next).as_bytes()).unwrap_or(0)
            }
        }
    }

    /// A token's name without the marks of its place in a word.
    fn bare<'a>(&self, name: &'a str) -> &'a str {
        let Affixes { continuing_subword_prefix: prefix, end_of_word_suffix: suffix } =
            &self.affixes;
        let name = prefix.as_deref().and_then(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
        suffix.as_deref().and_then(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
    }
}
