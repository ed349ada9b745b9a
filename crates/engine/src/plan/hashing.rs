//! Hashes of the values that a step was built from.

use xxhash_rust::xxh3::Xxh3;

use crate::{Error, Result, Spec, Value};

/// A hash of structure and contents that is the same in every process. Opaque values count by type alone.
pub fn hash_values(values: &[Value]) -> u64 {
    fn add(hasher: &mut Xxh3, value: &Value) {
        match value {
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
            Value::Nest(_, items) => add(hasher, items),
            Value::Objects(objects) => add(hasher, &objects.items),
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
    let mut opaque = None;
    add(&mut opaque, values)?;
    Ok(format!("{:x}", hash_values(values) ^ opaque.map_or(0, |hasher| hasher.digest())))
}
