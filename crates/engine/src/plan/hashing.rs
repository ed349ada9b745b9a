//! Hashes of the values that a step was built from.

use xxhash_rust::xxh3::Xxh3;

use crate::{Error, Layout, Origin, Result, Spec, Value, Wrapped};

/// A hash of structure and contents that is the same in every process. Opaque values, lists of
/// parts and frameworks' tensors count by type alone, as stored states expect.
pub fn hash_values(values: &[Value]) -> u64 {
    fn add(hasher: &mut Xxh3, value: &Value) {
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
                hasher.update(crate::shape_text(&objects.shape).as_bytes());
                objects.items.iter().for_each(|item| add(hasher, item));
            }
            Value::Bytes(_) | Value::Str(_) => {
                let bytes = value.as_bytes().unwrap_or_default();
                hasher.update(&bytes.len().to_le_bytes());
                hasher.update(bytes);
            }
            Value::Tensor(tensor) => {
                hasher.update(
                    format!("{}{}", tensor.dtype(), crate::shape_text(tensor.shape())).as_bytes(),
                );
                hasher.update(tensor.bytes());
            }
            other => hasher.update(Spec::of(other).to_string().as_bytes()),
        }
    }
    let mut hasher = Xxh3::new();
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
