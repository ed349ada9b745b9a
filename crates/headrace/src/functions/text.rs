//! Functions on a string, or on an array of strings.

use std::path::Path;

use headrace_engine::BoundKernel;

use super::{call, call_on, run};
use crate::convert::path_text;
use crate::{DType, IntoValue, Result, Value, json, registry};

/// A Hugging Face `tokenizer.json`. Load it once, and move it into the closure.
#[derive(Clone)]
pub struct Tokenizer(BoundKernel);

impl Tokenizer {
    /// The tokenizer in a local file. It adds special tokens, and keeps at most `max_length` ids.
    pub fn load(path: impl AsRef<Path>, max_length: impl Into<Option<usize>>) -> Result<Self> {
        let params = json!({
            "tokenizer": path_text(path.as_ref())?, "max_length": max_length.into(),
            "add_special_tokens": true, "pad": false, "return_mask": false, "dtype": DType::I32,
        });
        registry().kernel("tokenize", &params).map(Self)
    }

    /// The int32 ids, along a new last axis. An array is padded to its longest row.
    pub fn tokenize(&self, text: impl IntoValue) -> Result<Value> {
        run(&self.0, &[text.into_value()?])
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
        let words: Vec<String> = words.into_iter().map(Into::into).collect();
        let params = json!({"vocabulary": words, "default": default.into(), "num_oov_buckets": 0});
        registry().kernel("lookup", &params).map(Self)
    }

    /// The int64 id of each word.
    pub fn lookup(&self, words: impl IntoValue) -> Result<Value> {
        run(&self.0, &[words.into_value()?])
    }
}

/// The parts between each `separator`, or with `None` between white space, along a new last axis.
pub fn split<'a>(text: impl IntoValue, separator: impl Into<Option<&'a str>>) -> Result<Value> {
    let inputs = [text.into_value()?, separator.into().into_value()?, Value::None];
    call("split", &inputs, json!({"maxsplit": -1}))
}

/// Decimal text as numbers of `dtype`.
pub fn to_number(text: impl IntoValue, dtype: DType) -> Result<Value> {
    call("to_number", &[text.into_value()?, Value::None], json!({"dtype": dtype}))
}

/// An int64 below `num_buckets` for each key, the same on any machine and in any version.
pub fn hash_bucket(keys: impl IntoValue, num_buckets: u64) -> Result<Value> {
    call_on("hash_bucket", keys, json!({"num_buckets": num_buckets}))
}
