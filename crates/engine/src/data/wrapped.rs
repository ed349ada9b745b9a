//! Objects of the host language that are held as plain values.

use std::sync::Arc;

use crate::{Opaque, Result, Tensor, Value};

/// An object of the host language, held as plain values from which the host can make it again.
/// It is one leaf, and unlike other opaque values it can be stored in a file.
pub struct Wrapped {
    /// The host's name for how to make it.
    pub kind: Arc<str>,
    /// If it stands for an array, a tuple that begins with that array.
    pub contents: Value,
}

impl Wrapped {
    /// The kind of a list that is neither an array nor a list of parts. It holds the list.
    pub const LIST: &str = "list";

    pub fn value(kind: &str, contents: Value) -> Value {
        Value::Opaque(Arc::new(Self { kind: kind.into(), contents }))
    }
}

impl Opaque for Wrapped {
    fn type_name(&self) -> String {
        self.kind.to_string()
    }

    fn is_array(&self) -> bool {
        &*self.kind != Self::LIST
    }

    fn to_tensor(&self) -> Result<Option<Tensor>> {
        match &self.contents {
            Value::Nest(_, items) if self.is_array() => {
                items.first().map(Value::to_tensor).transpose()
            }
            _ => Ok(None),
        }
    }

    fn copy_for_writing(&self, _is_shared: bool) -> Result<Option<Arc<dyn Opaque>>> {
        self.duplicate()
    }

    fn duplicate(&self) -> Result<Option<Arc<dyn Opaque>>> {
        let contents = self.contents.clone().into_exclusive()?;
        Ok(Some(Arc::new(Self { kind: self.kind.clone(), contents })))
    }

    fn held_bytes(&self) -> usize {
        self.contents.held_bytes()
    }
}
