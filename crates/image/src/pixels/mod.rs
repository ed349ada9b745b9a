//! Pixels in memory, and the loops that move them.

#[cfg(target_arch = "x86_64")]
pub mod across;
pub mod blur;
pub mod convolve;
pub mod emit;
mod raster;
mod region;
#[cfg(target_arch = "x86_64")]
mod row_pairs;
mod scratch;
pub mod shuffle;
pub mod transpose;
mod turn;
pub mod vector;
pub mod weights;

pub use raster::Raster;
pub use region::{Orientation, Rect};
pub use scratch::Scratch;

/// Evaluates `$fixed` with the constant `$N` equal to `$size`, for the usual sizes of an item or
/// a pixel in bytes, and `$other` for the rest.
macro_rules! with_size {
    ($size:expr, $N:ident => $fixed:expr, _ => $other:expr) => {
        $crate::pixels::with_size!(@arms $size, $N, $fixed, $other, 1 2 3 4 6 8 12 16)
    };
    (@arms $size:expr, $N:ident, $fixed:expr, $other:expr, $($n:literal)*) => {
        match $size {
            $($n => {
                const $N: usize = $n;
                $fixed
            })*
            _ => $other,
        }
    };
}
pub(crate) use with_size;
