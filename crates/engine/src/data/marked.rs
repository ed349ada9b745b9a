//! Promises that stand for another kind of object, such as a framework's tensor.

use std::sync::Arc;

use crate::{DType, Lazy, Origin, Result, Stacked, Value, View};

/// A promise with an [`Origin`]. It absorbs only what the inner one does.
struct Marked {
    inner: Arc<dyn Lazy>,
    origin: Origin,
}

impl Lazy for Marked {
    fn dtype(&self) -> DType {
        self.inner.dtype()
    }

    fn shape(&self) -> &[usize] {
        self.inner.shape()
    }

    fn write(&self, out: &mut [u8]) -> Result<()> {
        self.inner.write(out)
    }

    fn held_bytes(&self) -> usize {
        self.inner.held_bytes()
    }

    fn stages(&self) -> Vec<String> {
        self.inner.stages()
    }

    fn origin(&self) -> Origin {
        self.origin
    }

    fn view(&self, view: View<'_>) -> Option<Value> {
        self.inner.view(view).map(|part| part.with_origin(Origin::Native))
    }
}

impl Value {
    /// What an array stands for, be it computed or lazy.
    pub fn origin(&self) -> Origin {
        match self {
            Self::Tensor(tensor) => tensor.origin(),
            Self::Lazy(lazy) => lazy.origin(),
            _ => Origin::Native,
        }
    }

    /// The array, standing for another kind of object. A lazy one stays lazy.
    pub fn with_origin(self, origin: Origin) -> Self {
        match self {
            Self::Tensor(tensor) => tensor.with_origin(origin).into(),
            Self::Lazy(lazy) => {
                let inner = lazy.downcast::<Marked>().map_or(lazy.clone(), |old| old.inner.clone());
                Self::Lazy(match inner.downcast::<Stacked>() {
                    _ if inner.origin() == origin => inner,
                    Some(stacked) => Arc::new(stacked.with_origin(origin)),
                    None => Arc::new(Marked { inner, origin }),
                })
            }
            other => other,
        }
    }
}
