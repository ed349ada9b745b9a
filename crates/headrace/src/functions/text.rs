//! Functions on a string, or on an array of strings.

use std::path::Path;

use headrace_engine::BoundKernel;
use headrace_kernels::text::{self as kernels, HashBucket, Lookup, Split, ToNumber, Tokenize};
pub use headrace_kernels::text::{Chat, HeldTokenizer};

use super::{apply, run};
use crate::{DType, Error, IntoValue, Result, Value};

/// A Hugging Face `tokenizer.json` or a SentencePiece model. Load it once, and move it into the closure.
#[derive(Clone)]
pub struct Tokenizer(BoundKernel);

impl Tokenizer {
    /// The tokenizer in a local file. It adds special tokens, and keeps at most `max_length` ids.
    pub fn load(path: impl AsRef<Path>, max_length: impl Into<Option<usize>>) -> Result<Self> {
        let kernel = Tokenize::new(path.as_ref().into()).with_max_length(max_length.into());
        BoundKernel::of(kernel).map(Self)
    }

    /// The int32 ids, along a new last axis. An array is padded to its longest row.
    pub fn tokenize(&self, text: impl IntoValue) -> Result<Value> {
        run(&self.0, &[text.into_value()?])
    }

    /// Like [`Tokenizer::tokenize`], for two texts in one row. The longer is cut first.
    pub fn tokenize_pair(&self, text: impl IntoValue, pair: impl IntoValue) -> Result<Value> {
        run(&self.0, &[text.into_value()?, pair.into_value()?])
    }
}

/// A tokenizer with a chat template. Load it once, and move it into the closure.
#[derive(Clone)]
pub struct ChatTokenizer(BoundKernel);

impl ChatTokenizer {
    /// Loads the tokenizer and compiles the template that `chat` names.
    pub fn load(chat: Chat) -> Result<Self> {
        BoundKernel::of(chat).map(Self)
    }

    /// The `input_ids` of a list of messages, and `labels` that are -100 wherever the assistant is
    /// not speaking.
    pub fn chat(&self, messages: impl IntoValue) -> Result<Value> {
        run(&self.0, &[messages.into_value()?])
    }
}

/// Words, whose positions are their ids.
#[derive(Clone)]
pub struct Vocabulary(BoundKernel);

impl Vocabulary {
    /// Without a `default` id, looking up an unknown word is an error.
    pub fn new(
        words: impl IntoIterator<Item: Into<String>>,
        default: impl Into<Option<i64>>,
    ) -> Result<Self> {
        let words = kernels::Vocabulary::of_words(words.into_iter().map(Into::into).collect());
        BoundKernel::of(Lookup::new(words).with_default(default.into())).map(Self)
    }

    /// The int64 id of each word.
    pub fn lookup(&self, words: impl IntoValue) -> Result<Value> {
        run(&self.0, &[words.into_value()?])
    }
}

/// The parts between each `separator`, or with `None` between white space, along a new last axis.
pub fn split<'a>(text: impl IntoValue, separator: impl Into<Option<&'a str>>) -> Result<Value> {
    let inputs = [text.into_value()?, separator.into().into_value()?, Value::None];
    run(&BoundKernel::of(Split::new())?, &inputs)
}

/// Decimal text as numbers of `dtype`.
pub fn to_number(text: impl IntoValue, dtype: DType) -> Result<Value> {
    run(&BoundKernel::of(ToNumber::new().with_dtype(dtype))?, &[text.into_value()?, Value::None])
}

/// An int64 below `num_buckets` for each key, the same on any machine and in any version.
pub fn hash_bucket(keys: impl IntoValue, num_buckets: u64) -> Result<Value> {
    let none = |_| Error::plan("num_buckets must be at least 1").in_step("hash_bucket");
    apply(HashBucket::new(num_buckets.try_into().map_err(none)?), keys)
}
