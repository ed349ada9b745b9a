//! A loaded tokenizer, from a file or from a Python object.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use headrace_engine::random::hash_bytes;
use headrace_engine::runtime::PerProcess;
use headrace_engine::sync::{ForkSafe, Mutex};
use headrace_engine::{Error, Result, catch_decoder_panic};
use tokenizers::{EncodeOptions, Token};

use super::files::Loaded;
use super::places::{Place, Placer};
use super::sentencepiece;
use super::words::Words;

pub(super) struct Tokenizer {
    pub model: tokenizers::Tokenizer,
    pub largest_id: u32,
    pub pad_id: Option<u32>,
    /// Whether a space goes before each text, as SentencePiece puts one.
    adds_space: bool,
    pub placer: Placer,
    /// Those that no thread is using.
    words: ForkSafe<Vec<Words>>,
}

fn unreadable(reason: impl std::fmt::Display) -> Error {
    Error::data(format!("not a tokenizer: {reason}"))
        .remedy("Give a tokenizer.json or a SentencePiece model, or the folder that holds one")
}

static HELD: PerProcess<Mutex<HashMap<PathBuf, Weak<Tokenizer>>>> = PerProcess::new();

/// A tokenizer that has no file. While this lives, kernels take its name in place of a path.
pub struct HeldTokenizer {
    name: String,
    tokenizer: Arc<Tokenizer>,
}

impl HeldTokenizer {
    /// `bytes` are what its file would hold.
    pub fn new(bytes: Vec<u8>) -> Result<Self> {
        let name = format!("<tokenizer {:016x}>", hash_bytes(&bytes));
        let known = HELD.get().lock().get(Path::new(&name)).and_then(Weak::upgrade);
        let tokenizer = known.map_or_else(|| Tokenizer::from_file(bytes).map(Arc::new), Ok)?;
        Ok(Self { name, tokenizer })
    }

    /// Also makes the name known in this process, which may have been forked since.
    pub fn name(&self) -> &str {
        let mut held = HELD.get().lock();
        held.retain(|_, tokenizer| tokenizer.strong_count() > 0);
        held.entry(self.name.as_str().into()).or_insert_with(|| Arc::downgrade(&self.tokenizer));
        &self.name
    }
}

/// `name`, unless it is that of a [`HeldTokenizer`].
pub(super) fn file_of(name: &Path) -> Option<&Path> {
    (!name.to_string_lossy().starts_with("<tokenizer ")).then_some(name)
}

impl Tokenizer {
    /// The tokenizer with this path or name.
    pub fn open(name: &Path) -> Result<Arc<Self>> {
        static FILES: PerProcess<Loaded<Tokenizer>> = PerProcess::new();
        match file_of(name) {
            Some(path) => FILES.get().get_bytes(path, Self::from_file),
            None => (HELD.get().lock().get(name).and_then(Weak::upgrade))
                .ok_or_else(|| Error::internal("the tokenizer is no longer held")),
        }
    }

    fn from_file(bytes: Vec<u8>) -> Result<Self> {
        if let Some(model) = sentencepiece::Model::read(&bytes) {
            let tokenizer = Self::from_json(&model.to_json()?)?;
            return Ok(Self { adds_space: model.adds_space, pad_id: model.pad_id(), ..tokenizer });
        }
        let text = String::from_utf8(bytes).map_err(|_| unreadable("it is not text in UTF-8"))?;
        Self::from_json(text.trim_start_matches('\u{feff}'))
    }

    fn from_json(json: &str) -> Result<Self> {
        let model = catch_decoder_panic(|| tokenizers::from_str(json));
        let model = model.map_err(unreadable)?.map_err(unreadable)?;
        let names = model.get_token_for_role("pad").into_iter().chain(["[PAD]", "<pad>"]);
        let named = names.filter_map(|name| model.token_to_id(name)).next();
        let templates = [model.get_post_processor().single(), model.get_post_processor().pair()];
        let added = templates.into_iter().flat_map(|it| [&it.prefix, &it.infix, &it.suffix]);
        let added = added.flat_map(|run| run.iter().map(|(token, _)| token.id()));
        let largest_id = model.get_vocab(true).map(|(_, id)| id).chain(added).max().unwrap_or(0);
        Ok(Self {
            largest_id,
            pad_id: model.get_padding().map(|padding| padding.pad_id).or(named),
            placer: Placer::new(&model, json)?,
            model,
            adds_space: false,
            words: ForkSafe::default(),
        })
    }

    /// What encodes any number of texts on one thread. It may read special tokens as plain text.
    pub fn encoder(&self, splits_specials: bool) -> Encoder<'_> {
        let words = Words::serves(&self.model).then(|| {
            let kept = self.words.lock().pop();
            kept.unwrap_or_else(|| Words::new(&self.model))
        });
        Encoder { tokenizer: self, splits_specials, words }
    }
}

pub(super) struct Encoder<'a> {
    tokenizer: &'a Tokenizer,
    splits_specials: bool,
    words: Option<Words>,
}

impl Drop for Encoder<'_> {
    fn drop(&mut self) {
        if let Some(words) = self.words.take() {
            self.tokenizer.words.lock().push(words);
        }
    }
}

impl Encoder<'_> {
    /// Appends the tokens of `text`, all of them and no others.
    pub fn encode(&mut self, text: &str, out: &mut Vec<Token>) -> Result<()> {
        let Tokenizer { model, adds_space, .. } = self.tokenizer;
        let options = EncodeOptions::no_specials()
            .without_truncation()
            .with_encode_special_tokens(self.splits_specials);
        let encoded = match &mut self.words {
            Some(words) => words.encode(model, text, self.splits_specials, out),
            None if *adds_space && !text.is_empty() => {
                model.encode_into(&format!(" {text}"), &options, out)
            }
            None => model.encode_into(text, &options, out),
        };
        encoded.map_err(Error::data)
    }

    /// Like [`Encoder::encode`], but slower, with each token's place in the bytes of `text`.
    pub fn encode_placed(&self, text: &str, out: &mut Vec<Token>) -> Result<Vec<Place>> {
        let shift = usize::from(self.tokenizer.adds_space && !text.is_empty());
        let mut places =
            self.tokenizer.placer.encode(&(" ".repeat(shift) + text), self.splits_specials, out)?;
        for Place { start, end, .. } in &mut places {
            (*start, *end) = (start.saturating_sub(shift), end.saturating_sub(shift));
        }
        Ok(places)
    }
}
