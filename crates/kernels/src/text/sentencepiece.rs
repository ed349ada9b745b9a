//! A SentencePiece model, restated as the `tokenizer.json` that gives the same ids.

use std::collections::HashMap;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use headrace_engine::protobuf::{Field, Malformed, next_field};
use headrace_engine::{Error, Json, Result};
use serde_json::json;

/// What stands for a space in a piece.
const SPACE: &str = "▁";

// The kinds of piece.
const NORMAL: u64 = 1;
const UNKNOWN: u64 = 2;
const USER_DEFINED: u64 = 4;
const BYTE: u64 = 6;

// The kinds of model.
const UNIGRAM: u64 = 1;
const BPE: u64 = 2;

struct Piece<'a> {
    text: &'a str,
    score: f32,
    kind: u64,
}

pub struct Model<'a> {
    pieces: Vec<Piece<'a>>,
    kind: u64,
    pad_piece: &'a [u8],
    /// The table by which characters are normalized.
    replacements: &'a [u8],
    pub adds_space: bool,
    squeezes_spaces: bool,
    ends_words_with_space: bool,
}

fn fields<'a>(
    mut message: &'a [u8],
    mut visit: impl FnMut(u64, Field<'a>) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    while let Some((number, field)) = next_field(&mut message)? {
        visit(number, field)?;
    }
    Ok(())
}

fn read_piece(message: &[u8]) -> Result<Piece<'_>, Malformed> {
    let mut piece = Piece { text: "", score: 0.0, kind: NORMAL };
    fields(message, |number, field| {
        match (number, field) {
            (1, Field::Bytes(text)) => piece.text = str::from_utf8(text).map_err(|_| Malformed)?,
            (2, Field::Fixed32(&[a, b, c, d])) => piece.score = f32::from_le_bytes([a, b, c, d]),
            (3, Field::Varint(kind)) => piece.kind = kind,
            _ => {}
        }
        Ok(())
    })?;
    Ok(piece)
}

fn replace(pattern: Json, content: &str) -> Json {
    json!({"type": "Replace", "pattern": pattern, "content": content})
}

impl<'a> Model<'a> {
    /// `None` if the bytes are no whole model.
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let mut model = Self {
            pieces: Vec::new(),
            kind: UNIGRAM,
            pad_piece: b"<pad>",
            replacements: &[],
            adds_space: true,
            squeezes_spaces: true,
            ends_words_with_space: false,
        };
        let mut has_settings = false;
        let read = fields(bytes, |part, message| {
            let Field::Bytes(message) = message else { return Ok(()) };
            has_settings |= part == 3;
            match part {
                1 => read_piece(message).map(|piece| model.pieces.push(piece)),
                2 | 3 => fields(message, |number, field| {
                    model.set(part, number, field);
                    Ok(())
                }),
                _ => Ok(()),
            }
        });
        (read.is_ok() && has_settings && model.unknown().is_some()).then_some(model)
    }

    /// Reads a field of the trainer's settings, which are part 2, or of the normalizer's.
    fn set(&mut self, part: u64, number: u64, field: Field<'a>) {
        match (part, number, field) {
            (2, 3, Field::Varint(kind)) => self.kind = kind,
            (2, 24, Field::Varint(flag)) => self.ends_words_with_space = flag != 0,
            (2, 48, Field::Bytes(piece)) => self.pad_piece = piece,
            (3, 2, Field::Bytes(table)) => self.replacements = table,
            (3, 3, Field::Varint(flag)) => self.adds_space = flag != 0,
            (3, 4, Field::Varint(flag)) => self.squeezes_spaces = flag != 0,
            _ => {}
        }
    }

    fn unknown(&self) -> Option<usize> {
        self.pieces.iter().position(|piece| piece.kind == UNKNOWN)
    }

    pub fn pad_id(&self) -> Option<u32> {
        let is_padding = |piece: &Piece| piece.text.as_bytes() == self.pad_piece;
        self.pieces.iter().position(is_padding).map(|id| id as u32)
    }

    /// Text never gives a control piece such as `<s>`, so its name gets a plain space, of which
    /// normalized text has none.
    fn name(piece: &Piece) -> String {
        match piece.kind {
            NORMAL | USER_DEFINED | BYTE => piece.text.into(),
            _ => format!("{} ", piece.text),
        }
    }

    fn normalizer(&self) -> Json {
        let mut steps = Vec::new();
        if !self.replacements.is_empty() {
            let table = STANDARD.encode(self.replacements);
            steps.push(json!({"type": "Precompiled", "precompiled_charsmap": table}));
        }
        if self.squeezes_spaces {
            let ends = if self.adds_space { r" \z" } else { r"\A | \z" };
            steps.push(replace(json!({"Regex": " {2,}"}), " "));
            steps.push(replace(json!({"Regex": ends}), ""));
        }
        steps.push(replace(json!({"String": " "}), SPACE));
        json!({"type": "Sequence", "normalizers": steps})
    }

    /// Cutting text into words changes nothing if no piece spans two, and lets words be remembered.
    fn pre_tokenizer(&self) -> Json {
        let spans_words = |piece: &Piece| piece.text.trim_start_matches(SPACE).contains(SPACE);
        if self.pieces.iter().any(spans_words) {
            return Json::Null;
        }
        let pattern = match self.pieces.iter().any(|piece| piece.text.starts_with("▁▁")) {
            true => json!({"Regex": "▁+"}),
            false => json!({"String": SPACE}),
        };
        json!({"type": "Split", "pattern": pattern, "behavior": "MergedWithNext", "invert": false})
    }

    /// Every way to make a piece of two others, the likeliest piece first.
    fn merges(&self) -> Vec<[&'a str; 2]> {
        let mut pieces = Vec::from_iter(self.pieces.iter().filter(|piece| piece.kind == NORMAL));
        pieces.sort_by(|a, b| b.score.total_cmp(&a.score));
        let ranks: HashMap<_, _> = pieces.iter().map(|piece| piece.text).zip(0usize..).collect();
        let mut merges = Vec::new();
        for Piece { text, .. } in pieces {
            let halves = text.char_indices().skip(1).map(|(at, _)| [&text[..at], &text[at..]]);
            let start = merges.len();
            merges.extend(halves.filter(|pair| pair.iter().all(|half| ranks.contains_key(half))));
            // SentencePiece makes the leftmost of equal pieces, so in a run the left half grows.
            merges[start..].reverse();
        }
        merges
    }

    pub fn to_json(&self) -> Result<String> {
        if self.ends_words_with_space || !matches!(self.kind, UNIGRAM | BPE) {
            return Err(Error::plan(
                "this SentencePiece model is not a Unigram or BPE model with spaces before words",
            )
            .remedy("Call the sentencepiece package in map"));
        }
        let unknown = self.unknown().unwrap_or(0);
        let has_bytes = self.pieces.iter().any(|piece| piece.kind == BYTE);
        let model = if self.kind == UNIGRAM {
            let least = self.pieces.iter().map(|piece| piece.score).fold(0.0, f32::min);
            let score = |piece: &Piece| if piece.kind == BYTE { least } else { piece.score };
            let vocab = Vec::from_iter(self.pieces.iter().map(|it| (Self::name(it), score(it))));
            json!({"type": "Unigram", "unk_id": unknown, "byte_fallback": has_bytes, "vocab": vocab})
        } else {
            let ids = (0u32..).map(Json::from);
            let vocab = serde_json::Map::from_iter(self.pieces.iter().map(Self::name).zip(ids));
            json!({
                "type": "BPE", "unk_token": Self::name(&self.pieces[unknown]), "fuse_unk": true,
                "byte_fallback": has_bytes, "vocab": vocab, "merges": self.merges(),
            })
        };
        let whole = self.pieces.iter().zip(0u32..).filter(|(piece, _)| piece.kind == USER_DEFINED);
        let added = Vec::from_iter(whole.map(|(piece, id)| {
            json!({
                "id": id, "content": piece.text, "normalized": true, "special": false,
                "single_word": false, "lstrip": false, "rstrip": false,
            })
        }));
        let json = json!({
            "version": "1.0", "added_tokens": added, "normalizer": self.normalizer(),
            "pre_tokenizer": self.pre_tokenizer(), "model": model,
        });
        Ok(json.to_string())
    }
}
