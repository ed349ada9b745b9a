//! Reading numbers from their decimal text.

use std::str::FromStr;

use headrace_engine::{
    Call, Column, DType, Error, ItemUse, Kernel, Result, Scalar, Spec, Tensor, Value, input,
    parameters,
};

use super::{contents, quoted, rows, strings, utf8};
use crate::array::dims;
use crate::math::cast;

parameters! {
    /// The second input is what a blank string stands for, or `None`.
    pub struct ToNumber as "to_number" {
        dtype: DType = DType::F32,
    }
}

impl ToNumber {
    fn parse_all(&self, texts: &[&[u8]], shape: &[usize], default: &Value) -> Result<Tensor> {
        let parse_as = match self.dtype {
            DType::U8 => Self::parse_as::<u8>,
            DType::U16 => Self::parse_as::<u16>,
            DType::U32 => Self::parse_as::<u32>,
            DType::U64 => Self::parse_as::<u64>,
            DType::I8 => Self::parse_as::<i8>,
            DType::I16 => Self::parse_as::<i16>,
            DType::I32 => Self::parse_as::<i32>,
            DType::I64 => Self::parse_as::<i64>,
            _ => Self::parse_as::<f64>,
        };
        let numbers = parse_as(self, texts, shape, default)?;
        Ok(cast(&numbers.into(), self.dtype)?.tensor().clone())
    }

    fn parse_as<T: Scalar + FromStr>(
        &self,
        texts: &[&[u8]],
        shape: &[usize],
        default: &Value,
    ) -> Result<Tensor> {
        let default = match default {
            Value::None => None,
            number => {
                let text = match number.to_i64() {
                    Ok(integer) => integer.to_string(),
                    Err(_) => number.to_f64()?.to_string(),
                };
                let misfit = |_| Error::plan(format!("default={text} is no {} number", self.dtype));
                Some(text.parse::<T>().map_err(misfit)?)
            }
        };
        Tensor::build(shape, |out| {
            for (out, text) in out.iter_mut().zip(texts) {
                *out = match utf8(text)?.trim() {
                    "" => default.ok_or_else(|| {
                        Error::data("the text is blank").remedy("Pass default= for missing numbers")
                    }),
                    text => text.parse().map_err(|_| {
                        Error::data(format!(
                            "{} is no {} number",
                            quoted(text.as_bytes()),
                            self.dtype
                        ))
                    }),
                }?;
            }
            Ok(())
        })
    }
}

impl Kernel for ToNumber {
    fn prepare(&mut self) -> Result<()> {
        if self.dtype == DType::Bool {
            return Err(
                Error::plan("dtype cannot be bool").remedy("Use lookup, or compare the text")
            );
        }
        Ok(())
    }

    fn call(&self, inputs: &[Value], _: &mut Call) -> Result<Value> {
        let texts = input(inputs, 0)?;
        self.parse_all(&contents(strings(texts)?)?, texts.shape(), input(inputs, 1)?)
            .map(Value::from)
    }

    fn call_columns(&self, inputs: &[Column], _: &mut [Call]) -> Option<Column> {
        let [texts, Column::Same(default, _)] = inputs else { return None };
        self.parse_all(&rows(texts)?, &[texts.len()], default).ok().map(Column::Dense)
    }

    fn item_use(&self) -> ItemUse {
        ItemUse::Maps
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        let dims = inputs.first().and_then(Spec::dims).cloned();
        dims::typed(self.dtype, dims)
    }
}
