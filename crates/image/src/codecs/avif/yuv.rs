//! Planes of 8 bits to RGB, with the arithmetic of libyuv, which Pillow's libavif is built with.
//! Without that library, libavif converts in floats, and takes longer than the decoding did.

use headrace_engine::simd::multiversion;
use libavif_sys as sys;

/// The factors of a conversion, in 64ths.
#[derive(Clone, Copy)]
pub struct Matrix {
    /// Luma times 257 is multiplied by the first, in 65536ths, and then the second is added.
    luma: (u32, i32),
    /// Of U in blue, of U in green, of V in green and of V in red.
    chroma: [i32; 4],
}

impl Matrix {
    /// `None` for the rare colour spaces.
    pub fn of(image: &sys::avifImage) -> Option<Self> {
        const FULL: (u32, i32) = (16320, 32);
        const BT709: u16 = 1;
        const UNSPECIFIED: u16 = 2;
        const BT470: u16 = 5;
        const BT601: u16 = 6;
        const BT2020: u16 = 9;
        let (luma, chroma) = match (image.matrixCoefficients, image.yuvRange) {
            (UNSPECIFIED | BT470 | BT601, sys::AVIF_RANGE_FULL) => (FULL, [113, 22, 46, 90]),
            (UNSPECIFIED | BT470 | BT601, _) => ((18997, -1160), [128, 25, 52, 102]),
            (BT709, sys::AVIF_RANGE_FULL) => (FULL, [119, 12, 30, 101]),
            (BT709, _) => ((18997, -1160), [128, 14, 34, 115]),
            (BT2020, sys::AVIF_RANGE_FULL) => (FULL, [120, 11, 37, 94]),
            (BT2020, _) => ((19003, -1160), [128, 12, 42, 107]),
            _ => return None,
        };
        Some(Self { luma, chroma })
    }

    #[inline(always)]
    fn apply(self, y: u8, u: u8, v: u8) -> [u8; 3] {
        let [u_blue, u_green, v_green, v_red] = self.chroma;
        let y = ((u32::from(y) * 257 * self.luma.0) >> 16) as i32 + self.luma.1;
        let (u, v) = (i32::from(u) - 128, i32::from(v) - 128);
        let byte = |sum: i32| (sum >> 6).clamp(0, 255) as u8;
        [byte(y + v * v_red), byte(y - u * u_green - v * v_green), byte(y + u * u_blue)]
    }
}

#[derive(Clone, Copy)]
pub struct Plane<'a> {
    pub bytes: &'a [u8],
    pub stride: usize,
    pub size: (usize, usize),
}

impl<'a> Plane<'a> {
    fn row(self, y: usize) -> &'a [u8] {
        &self.bytes[y * self.stride..][..self.size.1]
    }

    /// Row `y` of the plane when it is enlarged to `size`. `room` has that width.
    fn enlarged_row(self, y: usize, size: (usize, usize), room: &'a mut [u8]) -> &'a [u8] {
        if self.size == size {
            return self.row(y);
        }
        let (near, far) = match self.size.0 {
            rows if rows == size.0 => (y, y),
            _ if y.is_multiple_of(2) => (y / 2, (y / 2).saturating_sub(1)),
            rows => (y / 2, (y / 2 + 1).min(rows - 1)),
        };
        double(self.row(near), self.row(far), room);
        room
    }
}

/// Blends two rows three to one, at twice their width.
#[multiversion]
fn double(near: &[u8], far: &[u8], out: &mut [u8]) {
    let blend = |near: u8, far: u8| 3 * u16::from(near) + u16::from(far);
    let (left, right) = (near.iter().zip(far), near[1..].iter().zip(&far[1..]));
    for (pair, (a, b)) in out[1..].as_chunks_mut::<2>().0.iter_mut().zip(left.zip(right)) {
        let (a, b) = (blend(*a.0, *a.1), blend(*b.0, *b.1));
        *pair = [((3 * a + b + 8) >> 4) as u8, ((a + 3 * b + 8) >> 4) as u8];
    }
    for x in [0, out.len() - 1] {
        out[x] = ((blend(near[x / 2], far[x / 2]) + 2) >> 2) as u8;
    }
}

#[multiversion]
fn convert_row(matrix: Matrix, yuv: [&[u8]; 3], alpha: Option<&[u8]>, out: &mut [u8]) {
    let pixels = yuv[0].iter().zip(yuv[1].iter().zip(yuv[2]));
    let Some(alpha) = alpha else {
        for (to, (&y, (&u, &v))) in out.as_chunks_mut::<3>().0.iter_mut().zip(pixels) {
            *to = matrix.apply(y, u, v);
        }
        return;
    };
    let pixels = pixels.zip(alpha);
    for (to, ((&y, (&u, &v)), &alpha)) in out.as_chunks_mut::<4>().0.iter_mut().zip(pixels) {
        let [red, green, blue] = matrix.apply(y, u, v);
        *to = [red, green, blue, alpha];
    }
}

/// `out` has the size of the luma, and a fourth channel if there is `alpha`.
pub fn to_rgb(
    matrix: Matrix,
    [luma, u, v]: [Plane<'_>; 3],
    alpha: Option<Plane<'_>>,
    out: &mut [u8],
) {
    let size @ (height, width) = luma.size;
    let (mut room_u, mut room_v) = (vec![0; width], vec![0; width]);
    let row_size = out.len() / height;
    for (y, out) in out.chunks_exact_mut(row_size).enumerate() {
        let (u, v) = (u.enlarged_row(y, size, &mut room_u), v.enlarged_row(y, size, &mut room_v));
        convert_row(matrix, [luma.row(y), u, v], alpha.map(|alpha| alpha.row(y)), out);
    }
}
