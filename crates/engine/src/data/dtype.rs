//! Array element types, under their NumPy names.

use std::fmt;

use half::{bf16, f16};
use serde::{Deserialize, Serialize};

/// A Rust type that an array's memory can be viewed as. `bool` arrays are viewed as `u8`.
pub trait Scalar: bytemuck::Pod + PartialOrd + fmt::Debug + Send + Sync {
    const DTYPE: DType;
}

macro_rules! dtypes {
    ($($variant:ident $name:literal $type:ty),*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum DType {
            #[serde(rename = "bool")]
            Bool,
            $(#[serde(rename = $name)] $variant),*
        }

        impl DType {
            pub const ALL: [DType; 13] = [Self::Bool, $(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { Self::Bool => "bool", $(Self::$variant => $name),* }
            }

            /// Bytes per item.
            pub fn size(self) -> usize {
                match self { Self::Bool => 1, $(Self::$variant => size_of::<$type>()),* }
            }
        }

        $(impl Scalar for $type { const DTYPE: DType = DType::$variant; })*
    };
}

dtypes!(
    U8 "uint8" u8, U16 "uint16" u16, U32 "uint32" u32, U64 "uint64" u64,
    I8 "int8" i8, I16 "int16" i16, I32 "int32" i32, I64 "int64" i64,
    F16 "float16" f16, BF16 "bfloat16" bf16, F32 "float32" f32, F64 "float64" f64
);

impl DType {
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|dtype| dtype.name() == name)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    pub fn is_integer(self) -> bool {
        !self.is_float() && self != Self::Bool
    }

    /// The smallest type that holds the values of both, as NumPy chooses it.
    pub fn promote(self, other: Self) -> Self {
        let is_unsigned = |dtype: Self| dtype.name().starts_with('u');
        let holds = |wide: Self, narrow: Self| {
            let is_alike =
                (wide.is_float(), is_unsigned(wide)) == (narrow.is_float(), is_unsigned(narrow));
            let is_higher = wide.is_float() || (!is_unsigned(wide) && !narrow.is_float());
            wide == narrow
                || narrow == Self::Bool
                || (wide.size() > narrow.size() && (is_alike || is_higher))
        };
        let both = Self::ALL.into_iter().find(|&wide| holds(wide, self) && holds(wide, other));
        both.unwrap_or(Self::F64)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Evaluates `$body` with `$T` as the [`Scalar`] that stores `$dtype`.
#[macro_export]
macro_rules! with_scalar {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $crate::DType::Bool | $crate::DType::U8 => {
                type $T = u8;
                $body
            }
            $crate::DType::U16 => {
                type $T = u16;
                $body
            }
            $crate::DType::U32 => {
                type $T = u32;
                $body
            }
            $crate::DType::U64 => {
                type $T = u64;
                $body
            }
            $crate::DType::I8 => {
                type $T = i8;
                $body
            }
            $crate::DType::I16 => {
                type $T = i16;
                $body
            }
            $crate::DType::I32 => {
                type $T = i32;
                $body
            }
            $crate::DType::I64 => {
                type $T = i64;
                $body
            }
            $crate::DType::F16 => {
                type $T = $crate::half::f16;
                $body
            }
            $crate::DType::BF16 => {
                type $T = $crate::half::bf16;
                $body
            }
            $crate::DType::F32 => {
                type $T = f32;
                $body
            }
            $crate::DType::F64 => {
                type $T = f64;
                $body
            }
        }
    };
}

/// Evaluates `$body` with `$W` as the unsigned integer of `$size` bytes.
#[macro_export]
macro_rules! with_word {
    ($size:expr, $W:ident => $body:expr) => {
        match $size {
            1 => {
                type $W = u8;
                $body
            }
            2 => {
                type $W = u16;
                $body
            }
            4 => {
                type $W = u32;
                $body
            }
            _ => {
                type $W = u64;
                $body
            }
        }
    };
}
