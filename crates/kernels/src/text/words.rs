//! Remembers the tokens of words, ahead of a byte-level model.
//!
//! Nearly every word has come before, so tokenizing is mostly waiting for memory. The library looks
//! in two tables, one word at a time. Here a word has one cache line, and many are fetched at once.

use std::hint::black_box;
use std::ops::Range;

use foldhash::HashMap;
use tokenizers::pipeline::{
    Model, ModelScratch, PatternMatcher, PreTokenize, PreTokenizerScratch, Span, Tokenize,
    normalize_all,
};
use tokenizers::{Result, Token, Tokenizer};

/// A word of up to this many bytes is its own key.
const SHORT: usize = 15;
/// Longer ones are not remembered.
const LONGEST: usize = 256;
const INLINE: usize = 3;
/// How many lines are fetched together.
const BLOCK: usize = 64;
/// The table grows with the text, to 8 MB. The other two limits come to about as much.
const LINES: Range<usize> = 1 << 9..1 << 17;
const MOST_SPILLED: usize = 1 << 20;
const MOST_LONG: usize = 1 << 15;

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Entry {
    /// The word's bytes, and its length in the last. Zero for no word.
    key: u128,
    count: u32,
    /// If there are more, the first is where they begin among the spilled.
    ids: [u32; INLINE],
}

/// The word that has come again is first, and the newcomer second.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Line([Entry; 2]);

/// What one thread remembers.
pub(super) struct Words {
    lines: Vec<Line>,
    /// How many words have been added since the table last grew.
    added: usize,
    long: HashMap<Box<str>, Range<usize>>,
    spilled: Vec<Token>,
    spans: Vec<Span>,
    splitting: PreTokenizerScratch,
    model: ModelScratch,
}

/// Zero if the word is empty or long.
#[inline(always)]
fn key_of(text: &[u8], word: Range<usize>) -> u128 {
    const MASKS: [u128; SHORT + 2] = {
        let (mut masks, mut length) = ([0; SHORT + 2], 0);
        while length <= SHORT {
            masks[length] = (1 << (8 * length)) - 1;
            length += 1;
        }
        masks
    };
    let length = (word.end - word.start).min(SHORT + 1);
    let bytes = text[word.start..].first_chunk().copied().unwrap_or_else(|| {
        let (mut bytes, rest) = ([0; 16], &text[word.start..]);
        bytes[..rest.len()].copy_from_slice(rest);
        bytes
    });
    u128::from_le_bytes(bytes) & MASKS[length] | ((length & SHORT) as u128) << 120
}

#[inline(always)]
fn line_of(key: u128, lines: usize) -> usize {
    let halves = [key as u64 ^ 0x9e37_79b9_7f4a_7c15, (key >> 64) as u64 ^ 0xd1b5_4a32_d192_ed03];
    let product = u128::from(halves[0]) * u128::from(halves[1]);
    ((product >> 64) as u64 ^ (product as u64) >> 24) as usize & (lines - 1)
}

impl Words {
    /// Whether [`Words::encode`] has all of the tokenizer's stages.
    pub fn serves(tokenizer: &Tokenizer) -> bool {
        tokenizer.get_piece_normalizer().is_none()
            && matches!(tokenizer.get_model(), Model::BPE(model) if model.is_byte_level())
    }

    pub fn new(tokenizer: &Tokenizer) -> Self {
        Self {
            lines: vec![Line::default(); LINES.start],
            added: 0,
            long: HashMap::default(),
            spilled: Vec::new(),
            spans: Vec::new(),
            splitting: PreTokenizerScratch::default(),
            model: tokenizer.get_model().init_scratch(),
        }
    }

    /// Appends the tokens of `text`.
    pub fn encode(
        &mut self,
        tokenizer: &Tokenizer,
        text: &str,
        splits_specials: bool,
        out: &mut Vec<Token>,
    ) -> Result<()> {
        for part in parts(tokenizer, text, false, splits_specials) {
            let text = normalize_all(tokenizer.get_normalizers(), &text[part.text])?;
            for part in parts(tokenizer, &text, true, splits_specials) {
                self.add_text(tokenizer, &text[part.text], out)?;
                out.extend(part.added);
            }
            out.extend(part.added);
        }
        Ok(())
    }

    fn add_text(&mut self, tokenizer: &Tokenizer, text: &str, out: &mut Vec<Token>) -> Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        if u32::try_from(text.len()).is_err() {
            return Err("a text of more than 4 GB cannot be tokenized".into());
        }
        let mut spans = std::mem::take(&mut self.spans);
        spans.clear();
        tokenizer.get_pre_tokenizer().pre_tokenize(text, &mut self.splitting, &mut spans)?;
        let mut found = [(0, 0); BLOCK];
        for block in spans.chunks(BLOCK) {
            self.make_room();
            // Nothing waits for these reads, so the processor overlaps them.
            let mut touched = 0;
            for (span, found) in block.iter().zip(&mut found) {
                let key = key_of(text.as_bytes(), span.range());
                *found = (key, line_of(key, self.lines.len()));
                touched ^= self.lines[found.1].0[0].count;
            }
            black_box(touched);
            for (span, &(key, line)) in block.iter().zip(&found) {
                let first = &self.lines[line].0[0];
                if first.key == key && key != 0 {
                    write(first, &self.spilled, out);
                } else {
                    self.add_other(tokenizer.get_model(), &text[span.range()], key, line, out)?;
                }
            }
        }
        self.spans = spans;
        Ok(())
    }

    /// Adds a word that is not the first of its line.
    #[inline(never)]
    fn add_other(
        &mut self,
        model: &Model,
        word: &str,
        key: u128,
        line: usize,
        out: &mut Vec<Token>,
    ) -> Result<()> {
        let Line(entries) = &mut self.lines[line];
        if key != 0 && entries[1].key == key {
            entries.swap(0, 1);
            write(&entries[0], &self.spilled, out);
            return Ok(());
        }
        if key == 0
            && let Some(known) = self.long.get(word)
        {
            out.extend_from_slice(&self.spilled[known.clone()]);
            return Ok(());
        }
        let start = out.len();
        model.tokenize(word, &mut self.model, out)?;
        let (tokens, spill) = (&out[start..], self.spilled.len());
        if key != 0 {
            let mut entry = Entry { key, count: tokens.len() as u32, ids: [spill as u32; INLINE] };
            if tokens.len() <= INLINE {
                entry.ids.iter_mut().zip(tokens).for_each(|(id, token)| *id = token.id());
            } else {
                self.spilled.extend_from_slice(tokens);
            }
            entries[usize::from(entries[0].key != 0)] = entry;
            self.added += 1;
        } else if word.len() <= LONGEST {
            self.spilled.extend_from_slice(tokens);
            self.long.insert(word.into(), spill..self.spilled.len());
        }
        Ok(())
    }

    fn make_room(&mut self) {
        if self.spilled.len() > MOST_SPILLED {
            self.lines.fill(Line::default());
            self.spilled.clear();
            self.long.clear();
        }
        if self.long.len() > MOST_LONG {
            self.long.clear();
        }
        if self.added > self.lines.len() / 2 && self.lines.len() < LINES.end {
            let mut lines = vec![Line::default(); 4 * self.lines.len()];
            for entry in self.lines.iter().flat_map(|line| line.0).filter(|entry| entry.key != 0) {
                let line = line_of(entry.key, lines.len());
                let Line(entries) = &mut lines[line];
                entries[usize::from(entries[0].key != 0)] = entry;
            }
            self.lines = lines;
        }
    }
}

#[inline(always)]
fn write(entry: &Entry, spilled: &[Token], out: &mut Vec<Token>) {
    let (count, start) = (entry.count as usize, out.len());
    if count <= INLINE {
        // A copy of constant size is one move.
        out.extend_from_slice(&entry.ids.map(Token::from));
        out.truncate(start + count);
    } else {
        out.extend_from_slice(&spilled[entry.ids[0] as usize..][..count]);
    }
}

/// Plain text, which may be empty, and the added token that follows it.
pub(super) struct Part {
    pub text: Range<usize>,
    pub added: Option<Token>,
    /// Where that token ends.
    pub end: usize,
}

/// `text` cut at the added tokens that are matched before normalizing or, if it `is_normal`, after.
pub(super) fn parts(
    tokenizer: &Tokenizer,
    text: &str,
    is_normal: bool,
    splits_specials: bool,
) -> impl Iterator<Item = Part> {
    let (added, mut at) = (tokenizer.get_added_vocabulary(), 0);
    std::iter::from_fn(move || {
        (at < text.len()).then_some(())?;
        let found = added.extract_next(text, at, is_normal, splits_specials);
        let (start, end) = found.map_or((text.len(), text.len()), |(span, _)| span);
        let text = std::mem::replace(&mut at, end)..start;
        Some(Part { text, added: found.map(|(_, id)| id.into()), end })
    })
}
