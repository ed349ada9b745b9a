//! Tables of floats that lie on a line, such as that of `x / 255`. Without VBMI, computing an item
//! is several times as quick as loading it.

use crate::simd::multiversion;

/// The slope is `head + tail`. The head is short enough to be multiplied by a byte without
/// rounding, so their sum rounds as a division does.
#[derive(Clone, Copy)]
pub struct Line {
    head: f32,
    tail: f32,
    offset: f32,
}

impl Line {
    /// A line that gives every one of `items`, bit for bit.
    pub fn through(items: &[f32; 256]) -> Option<Self> {
        let offset = items[0];
        // The last item tells a divisor best, and the second a factor.
        [255, 1].into_iter().find_map(|code: u8| {
            let slope = (f64::from(items[usize::from(code)]) - f64::from(offset)) / f64::from(code);
            let head = f32::from_bits((slope as f32).to_bits() & !0xFF);
            let line = Self { head, tail: (slope - f64::from(head)) as f32, offset };
            // The bits of a NaN may depend on the instructions that made it.
            let is_on_line = |(code, item): (usize, &f32)| {
                (line.at(code as u8).to_bits() == item.to_bits()) & !item.is_nan()
            };
            items.iter().enumerate().fold(true, |all, item| all & is_on_line(item)).then_some(line)
        })
    }

    pub fn compute(self, codes: &[u8], out: &mut [f32]) {
        compute(self, codes, out);
    }

    #[inline(always)]
    fn at(self, code: u8) -> f32 {
        f32::from(code) * self.head + f32::from(code) * self.tail + self.offset
    }
}

#[multiversion]
fn compute(line: Line, codes: &[u8], out: &mut [f32]) {
    for (out, &code) in out.iter_mut().zip(codes) {
        *out = line.at(code);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Table;

    fn items(function: fn(f32) -> f32) -> [f32; 256] {
        Table::IDENTITY.map(|code| function(code.into()))
    }

    #[test]
    fn the_usual_scalings_are_lines() {
        let usual: [fn(f32) -> f32; 6] = [
            |x| x,
            |x| x / 255.0,
            |x| x * (1.0 / 255.0),
            |x| x / 255.0 - 0.5,
            |x| x / 127.5 - 1.0,
            |x| (x - 128.0) / 128.0,
        ];
        for items in usual.map(items) {
            let mut out = [0.0; 256];
            Line::through(&items).unwrap().compute(&Table::IDENTITY, &mut out);
            assert_eq!(out.map(f32::to_bits), items.map(f32::to_bits));
        }
    }

    #[test]
    fn one_wrong_bit_makes_no_line() {
        for code in 0..256 {
            let mut items = items(|x| x / 255.0 + 1.0);
            items[code] = items[code].next_up();
            assert!(Line::through(&items).is_none());
        }
        assert!(Line::through(&[f32::NAN; 256]).is_none());
    }
}
