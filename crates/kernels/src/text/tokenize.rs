//! Token ids from a Hugging Face `tokenizer.json`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use headrace_engine::runtime::PerProcess;
use headrace_engine::{
    Call, Column, DType, Error, Kernel, Layout, Offsets, Result, Shape, Spec, Tensor, Value,
    catch_decoder_panic, input, parameters,
};
use tokenizers::{EncodeOptions, PaddingDirection, PaddingStrategy, Token, Tokenizer};

use super::files::Loaded;
use super::{contents, rows, strings, utf8};
use crate::array::dims;
use crate::math::cast;

parameters! {
    pub struct Tokenize as "tokenize" {
        tokenizer: PathBuf,
        add_special_tokens: bool = true,
        max_length: Option<usize> = None,
        pad: bool = false,
        pad_id: Option<u32> = None,
        return_mask: bool = false,
        dtype: DType = DType::I32,
    }
    state {
        prepared: Option<Prepared>,
    }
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

    /// The tokens of all the texts, and how many each has.
    fn encode(&self, texts: &[&[u8]]) -> Result<(Vec<Token>, Vec<usize>)> {
        let Prepared { tokenizer, options } = self.prepared();
        let (mut tokens, mut row, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
        for text in texts {
            row.clear();
            tokenizer.model.encode_into(utf8(text)?, options, &mut row).map_err(Error::data)?;
            lengths.push(row.len());
            tokens.extend_from_slice(&row);
        }
        Ok((tokens, lengths))
    }

    /// The ids and, if asked for, the mask, as arrays of `shape` in which each text has its `width`.
    fn lay_out(
        &self,
        (tokens, lengths): &(Vec<Token>, Vec<usize>),
        width: impl Fn(usize) -> usize,
        shape: &[usize],
    ) -> Result<Vec<Tensor>> {
        if self.pad_id.is_none() && lengths.iter().any(|&length| length < width(length)) {
            return Err(Error::plan("the ids need padding, but the tokenizer has no token for it")
                .remedy("Pass pad_id="));
        }
        let padding = self.prepared().tokenizer.model.get_padding();
        let pads_left = padding.is_some_and(|padding| padding.direction == PaddingDirection::Left);
        let array = |padding: u32, is_mask: bool| {
            let rows = Tensor::build(shape, |mut out: &mut [u32]| {
                let mut tokens = &tokens[..];
                for &length in lengths {
                    let row = out.split_off_mut(..width(length)).expect("sized for all rows");
                    let own = tokens.split_off(..length).expect("counted as they came");
                    let start = if pads_left { row.len() - length } else { 0 };
                    row.fill(padding);
                    for (out, token) in row[start..].iter_mut().zip(own) {
                        *out = if is_mask { 1 } else { token.id() };
                    }
                }
                Ok(())
            })?;
            Ok(cast(&rows.into(), self.dtype)?.tensor().clone())
        };
        let mask = self.return_mask.then(|| array(0, true));
        [array(self.pad_id.unwrap_or(0), false)].into_iter().chain(mask).collect()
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
        let text = input(inputs, 0)?;
        let encoded = self.encode(&contents(strings(text)?)?)?;
        let width = self.width(encoded.1.iter().copied().max().unwrap_or(0));
        let shape: Shape = text.shape().iter().copied().chain([width]).collect();
        let mut arrays = self.lay_out(&encoded, |_| width, &shape)?;
        Ok(match self.return_mask {
            true => Value::tuple(arrays.into_iter().map(Value::from)),
            false => arrays.remove(0).into(),
        })
    }

    fn call_columns(&self, inputs: &[Column], _: &mut [Call]) -> Option<Column> {
        let encoded = self.encode(&rows(inputs.first()?)?).ok()?;
        let widths = encoded.1.iter().map(|&length| self.width(length));
        let total = widths.clone().try_fold(0usize, usize::checked_add)?;
        let arrays = self.lay_out(&encoded, |length| self.width(length), &[total]).ok()?;
        let offsets = Offsets::from_lengths(widths);
        let mut lists =
            arrays.into_iter().map(|all| Column::list(offsets.clone(), Column::Dense(all)));
        if self.return_mask {
            Some(Column::Nest(Layout::Tuple, lists.collect()))
        } else {
            lists.next()
        }
    }

    fn file(&self) -> Option<&Path> {
        Some(&self.tokenizer)
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        let width = self.max_length.filter(|_| self.pad);
        let dims = inputs.first().and_then(Spec::dims).map(|dims| [&dims[..], &[width]].concat());
        let ids = dims::typed(self.dtype, dims);
        if self.return_mask { Spec::Nest(Layout::Tuple, vec![ids; 2]) } else { ids }
    }
}
