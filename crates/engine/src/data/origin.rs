//! What the host language made of a value, so that its next function receives the same.

use crate::{Error, Result};

/// The kind of object that an array stands for. Unless it is a [mark](Self::is_mark), it changes
/// nothing in how the array is computed with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// NumPy's array, or its scalar if there are no axes.
    #[default]
    Native,
    /// Python's own number, or an even list of numbers of one type.
    Python,
    /// NumPy's array with no axes.
    ZeroDim,
    Torch,
    TensorFlow,
    Jax,
    /// The frames of a video, which random functions treat alike. See [`Value::is_clip`].
    ///
    /// [`Value::is_clip`]: crate::Value::is_clip
    Clip,
    /// A sound or its features, with the sample rate in little-endian bytes, which keep an array
    /// small. Sounds of different rates cannot share a batch.
    Sound([u8; 3]),
}

impl Origin {
    /// In the order of their numbers.
    const PLAIN: [Self; 7] = [
        Self::Native,
        Self::Python,
        Self::ZeroDim,
        Self::Torch,
        Self::TensorFlow,
        Self::Jax,
        Self::Clip,
    ];

    /// The low byte of a sound's number. Its rate is in the others.
    const SOUND: u8 = 7;

    /// `rate` is below 2²⁴.
    pub fn sound(rate: u32) -> Self {
        let [bytes @ .., _] = rate.to_le_bytes();
        Self::Sound(bytes)
    }

    pub fn sample_rate(self) -> Option<u32> {
        let Self::Sound([a, b, c]) = self else { return None };
        Some(u32::from_le_bytes([a, b, c, 0]))
    }

    /// What stands for it in stored files, and in the host language.
    pub fn number(self) -> u32 {
        match self.sample_rate() {
            Some(rate) => rate << 8 | u32::from(Self::SOUND),
            None => Self::PLAIN.iter().take_while(|&&other| other != self).count() as u32,
        }
    }

    pub fn from_number(number: u64) -> Result<Self> {
        match number.to_le_bytes() {
            [Self::SOUND, a, b, c, 0, 0, 0, 0] => Ok(Self::Sound([a, b, c])),
            _ => (Self::PLAIN.get(number as usize).copied())
                .ok_or_else(|| Error::data(format!("no kind of array has the number {number}"))),
        }
    }

    /// The name of a framework's class of tensors.
    pub fn tensor_class(self) -> Option<&'static str> {
        match self {
            Self::Torch => Some("Tensor"),
            Self::TensorFlow => Some("EagerTensor"),
            Self::Jax => Some("ArrayImpl"),
            Self::Native | Self::Python | Self::ZeroDim | Self::Clip | Self::Sound(_) => None,
        }
    }

    /// Whether it says what the items mean. Kernels see such a mark, and the consumer does not.
    pub fn is_mark(self) -> bool {
        matches!(self, Self::Clip | Self::Sound(_))
    }

    pub fn is_framework(self) -> bool {
        self.tensor_class().is_some()
    }
}
