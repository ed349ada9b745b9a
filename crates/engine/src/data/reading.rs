//! Reading a value as a typed parameter, the way its JSON would be read.

use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};

use crate::{DType, Layout, Value};

pub(crate) struct Argument(pub Value);

impl<'de> IntoDeserializer<'de> for Argument {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Argument {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let array = match self.0 {
            Value::None => return visitor.visit_unit(),
            Value::Str(text) => return visitor.visit_str(&text),
            Value::Nest(Layout::Dict(keys), items) => {
                let entries = keys
                    .iter()
                    .map(|key| Self(Value::Str(key.clone())))
                    .zip(items.into_iter().map(Self));
                return MapDeserializer::new(entries).deserialize_any(visitor);
            }
            Value::Nest(_, items) => {
                return SeqDeserializer::new(items.into_iter().map(Self)).deserialize_any(visitor);
            }
            other => other.to_tensor().map_err(Error::custom)?,
        };
        match (array.shape().first(), array.dtype()) {
            (Some(&len), _) => {
                let rows = (0..len).map(|row| Self(array.row(row).into()));
                SeqDeserializer::new(rows).deserialize_any(visitor)
            }
            (None, DType::Bool) => visitor.visit_bool(array.bytes()[0] != 0),
            (None, DType::U64) => visitor.visit_u64(bytemuck::pod_read_unaligned(array.bytes())),
            (None, dtype) if dtype.is_integer() => {
                let number = array.to_i64s().map_err(Error::custom)?[0];
                match u64::try_from(number) {
                    Ok(number) => visitor.visit_u64(number),
                    Err(_) => visitor.visit_i64(number),
                }
            }
            (None, _) => match array.to_f64s()[0] {
                number if number.is_finite() => visitor.visit_f64(number),
                _ => Err(Error::custom("it is not a finite number")),
            },
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if matches!(self.0, Value::None) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.0 {
            Value::Str(text) => {
                visitor.visit_enum(IntoDeserializer::<Error>::into_deserializer(&*text))
            }
            other => Self(other).deserialize_any(visitor),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        seq tuple tuple_struct map struct identifier ignored_any
    }
}
