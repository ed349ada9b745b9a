//! What the host language made of a value, so that its next function receives the same.

/// The kind of object that an array stands for. Unless it is a [mark](Self::is_mark), it changes
/// nothing in how the array is computed with. Stored files rely on these numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// NumPy's array, or its scalar if there are no axes.
    #[default]
    Native = 0,
    /// Python's own number, or an even list of numbers of one type.
    Python = 1,
    /// NumPy's array with no axes.
    ZeroDim = 2,
    Torch = 3,
    TensorFlow = 4,
    Jax = 5,
    /// The frames of a video, which random functions treat alike. See [`Value::is_clip`].
    ///
    /// [`Value::is_clip`]: crate::Value::is_clip
    Clip = 6,
}

impl Origin {
    pub const ALL: [Self; 7] = [
        Self::Native,
        Self::Python,
        Self::ZeroDim,
        Self::Torch,
        Self::TensorFlow,
        Self::Jax,
        Self::Clip,
    ];

    /// The name of a framework's class of tensors.
    pub fn tensor_class(self) -> Option<&'static str> {
        match self {
            Self::Torch => Some("Tensor"),
            Self::TensorFlow => Some("EagerTensor"),
            Self::Jax => Some("ArrayImpl"),
            Self::Native | Self::Python | Self::ZeroDim | Self::Clip => None,
        }
    }

    /// Whether it says what the items mean. Kernels see such a mark, and the consumer does not.
    pub fn is_mark(self) -> bool {
        self == Self::Clip
    }

    pub fn is_framework(self) -> bool {
        self.tensor_class().is_some()
    }
}
