//! Hashes of the values that a step was built from.

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::{Error, Layout, Origin, Result, Spec, Value, Wrapped};

/// Gives the digest of [`Xxh3`], whose state takes longer to set up than a small value to hash.
struct Hasher {
    short: [u8; Self::SHORT],
    len: usize,
    long: Option<Box<Xxh3>>,
}

impl Hasher {
    const SHORT: usize = 240;

    fn new() -> Self {
        Self { short: [0; Self::SHORT], len: 0, long: None }
    }

    #[inline]
    fn update(&mut self, bytes: &[u8]) {
        if self.long.is_none() && self.len + bytes.len() <= Self::SHORT {
            self.short[self.len..][..bytes.len()].copy_from_slice(bytes);
            self.len += bytes.len();
            return;
        }
        let long = self.long.get_or_insert_default();
        long.update(&self.short[..std::mem::take(&mut self.len)]);
        long.update(bytes);
    }

    /// Adds [`shape_text`](crate::shape_text), without allocating it.
    fn add_shape(&mut self, shape: &[usize]) {
        self.update(b"(");
        for (axis, &size) in shape.iter().enumerate() {
            if axis > 0 {
                self.update(b", ");
            }
            for power in (0..=size.checked_ilog10().unwrap_or(0)).rev() {
                self.update(&[b'0' + (size / 10usize.pow(power) % 10) as u8]);
            }
        }
        self.update(if shape.len() == 1 { &b",)"[..] } else { &b")"[..] });
    }

    fn digest(&self) -> u64 {
        self.long.as_ref().map_or_else(|| xxh3_64(&self.short[..self.len]), |long| long.digest())
    }
}

/// A hash of structure and contents that is the same in every process. Opaque values, lists of
/// parts and frameworks' tensors count by type alone, as stored states expect.
pub fn hash_values(values: &[Value]) -> u64 {
    fn add(hasher: &mut Hasher, value: &Value) {
        match value {
            Value::Nest(Layout::List, _) => add(hasher, &value.clone().for_consumer().into()),
            Value::Nest(Layout::Parts, _) => hasher.update(Wrapped::LIST.as_bytes()),
            Value::Tensor(tensor) if let Some(class) = tensor.origin().tensor_class() => {
                hasher.update(class.as_bytes());
            }
            Value::Nest(layout, items) => {
                let keys = layout.keys().map(|keys| keys.join("\0")).unwrap_or_default();
                hasher.update(format!("({} {keys}", items.len()).as_bytes());
                items.iter().for_each(|item| add(hasher, item));
            }
            Value::Objects(objects) => {
                hasher.add_shape(&objects.shape);
                objects.items.iter().for_each(|item| add(hasher, item));
            }
            Value::Bytes(_) | Value::Str(_) => {
                let bytes = value.as_bytes().unwrap_or_default();
                hasher.update(&bytes.len().to_le_bytes());
                hasher.update(bytes);
            }
            Value::Tensor(tensor) => {
                hasher.update(tensor.dtype().name().as_bytes());
                hasher.add_shape(tensor.shape());
                hasher.update(tensor.bytes());
            }
            other => hasher.update(Spec::of(other).to_string().as_bytes()),
        }
    }
    let mut hasher = Hasher::new();
    values.iter().for_each(|value| add(&mut hasher, value));
    hasher.digest()
}

/// A hash that takes in the contents of opaque values too, for keying a file cache.
pub fn key_values(values: &[Value]) -> Result<String> {
    fn add(hasher: &mut Option<Xxh3>, values: &[Value]) -> Result<()> {
        values.iter().try_for_each(|value| match value {
            Value::Nest(Layout::Parts | Layout::List, items) => add_key(hasher, items),
            Value::Tensor(tensor) if tensor.origin().is_framework() => {
                add_key(hasher, &[tensor.clone().with_origin(Origin::Native).into()])
            }
            Value::Nest(_, items) => add(hasher, items),
            Value::Objects(objects) => add(hasher, &objects.items),
            Value::Opaque(_) if let Some(wrapped) = value.opaque::<Wrapped>() => {
                add(hasher, std::slice::from_ref(&wrapped.contents))
            }
            Value::Opaque(opaque) => {
                let key = opaque.content_key()?.ok_or_else(|| {
                    Error::plan(format!("cannot tell when a {} changes", opaque.type_name()))
                })?;
                hasher.get_or_insert_default().update(key.as_bytes());
                Ok(())
            }
            _ => Ok(()),
        })
    }
    fn add_key(hasher: &mut Option<Xxh3>, values: &[Value]) -> Result<()> {
        hasher.get_or_insert_default().update(key_values(values)?.as_bytes());
        Ok(())
    }
    let mut opaque = None;
    add(&mut opaque, values)?;
    Ok(format!("{:x}", hash_values(values) ^ opaque.map_or(0, |hasher| hasher.digest())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Tensor, shape_text};

    #[test]
    fn arrays_hash_as_their_type_and_shape_in_text_and_their_bytes() {
        let shapes = (0..300).map(|len| vec![len]).chain([vec![], vec![3, 100], vec![10, 0, 1009]]);
        for shape in shapes {
            let items = Vec::from_iter((0..shape.iter().product()).map(|at: usize| at as u8));
            let once = [format!("uint8{}", shape_text(&shape)).as_bytes(), &items[..]].concat();
            let value = Value::from(Tensor::from_vec(&shape, items).unwrap());
            assert_eq!(hash_values(std::slice::from_ref(&value)), xxh3_64(&once), "{shape:?}");
            assert_eq!(hash_values(&[value.clone(), value]), xxh3_64(&once.repeat(2)));
        }
    }
}
