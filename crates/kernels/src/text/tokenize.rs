//! Token ids from a Hugging Face `tokenizer.json`.

use std::path::PathBuf;
use std::sync::Arc;

use headrace_engine::runtime::PerProcess;
use headrace_engine::{
    Call, DType, Error, Kernel, Layout, Result, Shape, Spec, Tensor, Value, catch_decoder_panic,
    input,
};
use serde::Deserialize;
use tokenizers::{EncodeOptions, PaddingDirection, PaddingStrategy, Token, Tokenizer};

use super::files::Loaded;
use super::strings;
use crate::array::dims;
use crate::math::cast;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tokenize {
    tokenizer: PathBuf,
    add_special_tokens: bool,
    max_length: Option<usize>,
    pad: bool,
    pad_id: Option<u32>,
    return_mask: bool,
    dtype: DType,
    #[serde(skip)]
    prepared: Option<Prepared>,
}

struct Prepared {
    tokenizer: Arc<Known>,
    options: EncodeOptions,
}

/// A tokenizer, with what is slow to ask of it.
struct Known {
    model: Tokenizer,
    largest_id: u32,
    special_count: usize,
    pad_id: Option<u32>,
}

fn unreadable(reason: impl std::fmt::Display) -> Error {
    Error::data(format!("not a tokenizer: {reason}"))
        .remedy("Give the tokenizer.json that the tokenizers library saves")
}

fn load(json: &str) -> Result<Known> {
    let model = catch_decoder_panic(|| tokenizers::from_str(json));
    let model = model.map_err(unreadable)?.map_err(unreadable)?;
    let mut specials = Vec::new();
    let options = EncodeOptions::default().without_truncation();
    model.encode_into("", &options, &mut specials).map_err(unreadable)?;
    let names = model.get_token_for_role("pad").into_iter().chain(["[PAD]", "<pad>"]);
    let named = names.filter_map(|name| model.token_to_id(name)).next();
    let ids =
        model.get_vocab(true).map(|(_, id)| id).chain(specials.iter().map(|token| token.id()));
    Ok(Known {
        largest_id: ids.max().unwrap_or(0),
        special_count: specials.len(),
        pad_id: model.get_padding().map(|padding| padding.pad_id).or(named),
        model,
    })
}

impl Tokenize {
    fn prepared(&self) -> &Prepared {
        self.prepared.as_ref().expect("a kernel is prepared before it is called")
    }

    /// The length of each row, given that of the longest text.
    fn width(&self, longest: usize) -> usize {
        match (self.max_length, self.prepared().tokenizer.model.get_padding()) {
            (Some(length), _) if self.pad => length,
            (None, Some(padding)) => {
                let least = if let PaddingStrategy::Fixed(n) = padding.strategy { n } else { 0 };
                let multiple = padding.pad_to_multiple_of.unwrap_or(1).max(1);
                let padded =
                    if least > 0 { least } else { longest }.checked_next_multiple_of(multiple);
                padded.unwrap_or(usize::MAX).max(longest)
            }
            _ => longest,
        }
    }
}

impl Kernel for Tokenize {
    fn prepare(&mut self) -> Result<()> {
        static FILES: PerProcess<Loaded<Known>> = PerProcess::new();
        if self.pad && self.max_length.is_none() {
            return Err(Error::plan("pad=True needs a max_length"));
        }
        let tokenizer = FILES.get().get(&self.tokenizer, load)?;
        self.pad_id = self.pad_id.or(tokenizer.pad_id);
        let largest = tokenizer.largest_id.max(self.pad_id.unwrap_or(0));
        let held = cast(&Tensor::scalar(f64::from(largest)).into(), self.dtype);
        if !self.dtype.is_integer() || held.is_err() {
            return Err(Error::plan(format!(
                "ids go up to {largest}, which {} cannot hold",
                self.dtype
            ))
            .remedy("Use a wider integer dtype"));
        }
        let mut options = EncodeOptions::default().with_add_special_tokens(self.add_special_tokens);
        if let Some(length) = self.max_length {
            let specials = if self.add_special_tokens { tokenizer.special_count } else { 0 };
            if length <= specials {
                let message =
                    format!("max_length={length} leaves no room beside {specials} special tokens");
                return Err(Error::plan(message));
            }
            let truncation = tokenizer.model.get_truncation().cloned().unwrap_or_default();
            options = options.with_truncation(truncation.with_max_length(length));
        }
        self.prepared = Some(Prepared { tokenizer, options });
        Ok(())
    }

    fn call(&self, inputs: &[Value], _: &mut Call) -> Result<Value> {
        super::files::note_use(&self.tokenizer);
        let (text, Prepared { tokenizer, options }) = (input(inputs, 0)?, self.prepared());
        let (mut tokens, mut row, mut lengths) = (Vec::<Token>::new(), Vec::new(), Shape::new());
        for text in strings(text)? {
            row.clear();
            tokenizer.model.encode_into(text.as_str()?, options, &mut row).map_err(Error::data)?;
            lengths.push(row.len());
            tokens.extend_from_slice(&row);
        }
        let width = self.width(lengths.iter().copied().max().unwrap_or(0));
        if self.pad_id.is_none() && lengths.iter().any(|length| *length < width) {
            return Err(Error::plan("the ids need padding, but the tokenizer has no token for it")
                .remedy("Pass pad_id="));
        }
        let padding = tokenizer.model.get_padding();
        let pads_left = padding.is_some_and(|padding| padding.direction == PaddingDirection::Left);
        let shape: Shape = text.shape().iter().copied().chain([width]).collect();
        let lay_out = |padding: u32, item: fn(Token) -> u32| {
            let rows = Tensor::build(&shape, |out| {
                out.fill(padding);
                let mut tokens = tokens.iter();
                for (row, &length) in out.chunks_exact_mut(width.max(1)).zip(&lengths) {
                    let places = &mut row[if pads_left { width - length } else { 0 }..][..length];
                    places.iter_mut().zip(&mut tokens).for_each(|(out, token)| *out = item(*token));
                }
                Ok(())
            })?;
            Ok::<_, Error>(cast(&rows.into(), self.dtype)?.into_value())
        };
        let ids = lay_out(self.pad_id.unwrap_or(0), Token::id)?;
        Ok(if self.return_mask { Value::tuple([ids, lay_out(0, |_| 1)?]) } else { ids })
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        let width = self.max_length.filter(|_| self.pad);
        let dims = inputs.first().and_then(Spec::dims).map(|dims| [&dims[..], &[width]].concat());
        let ids = dims::typed(self.dtype, dims);
        if self.return_mask { Spec::Nest(Layout::Tuple, vec![ids; 2]) } else { ids }
    }
}
