//! Blending and turning hues, as in Pillow.

use headrace_engine::Result;
use headrace_engine::simd::multiversion;

use super::{Picture, require};
use crate::convert::truncate_to_byte;

impl Picture {
    /// Goes `share` of the way to `other`, which may be less than none of it or more than all.
    pub fn blend(&self, other: &Self, share: f32) -> Result<Self> {
        let alike = (self.size(), self.channels()) == (other.size(), other.channels());
        require(alike && share.is_finite(), "two images of one shape, and a finite share")?;
        let (from, towards) = (self.0.render()?, other.0.render()?);
        self.build(self.size(), |out| {
            for (y, to) in out.chunks_exact_mut(from.row_size()).enumerate() {
                blend_row(from.row(y), towards.row(y), share, to);
            }
            Ok(())
        })
    }

    /// Goes to HSV in bytes, adds `turn` to the hue, and comes back.
    pub fn turn_hue(&self, turn: u8) -> Result<Self> {
        require(self.channels() == 3, "3 channels")?;
        let input = self.0.render()?;
        self.build(self.size(), |out| {
            for (y, to) in out.chunks_exact_mut(input.row_size()).enumerate() {
                turn_row(input.row(y), turn, to);
            }
            Ok(())
        })
    }
}

#[multiversion]
fn blend_row(from: &[u8], towards: &[u8], share: f32, to: &mut [u8]) {
    for ((to, &from), &towards) in to.iter_mut().zip(from).zip(towards) {
        *to = truncate_to_byte(f32::from(from) + share * (f32::from(towards) - f32::from(from)));
    }
}

/// A hue and a saturation, as whole numbers to 255. Each widening to `f64` is one of Pillow's.
#[inline(always)]
fn hue_and_saturation([red, green, blue]: [f32; 3], most: f32, least: f32) -> (f32, f32) {
    let range = if most > least { most - least } else { 1.0 };
    let (start, rising, falling) = if red == most {
        (0.0, blue, green)
    } else if green == most {
        (2.0, red, blue)
    } else {
        (4.0, green, red)
    };
    let short = |level: f32| f64::from((most - level) / range);
    let turns = f64::from((start + short(rising) - short(falling)) as f32) / 6.0 + 1.0;
    let hue = f64::from((turns - turns.floor()) as f32) * 255.0;
    let saturation = f64::from(range / if most > 0.0 { most } else { 1.0 }) * 255.0;
    (hue.floor() as f32, if most > least { saturation.floor() as f32 } else { 0.0 })
}

#[multiversion]
fn turn_row(from: &[u8], turn: u8, to: &mut [u8]) {
    for (to, from) in to.as_chunks_mut::<3>().0.iter_mut().zip(from.as_chunks::<3>().0) {
        let [red, green, blue] = *from;
        let (most, least) = (red.max(green).max(blue), red.min(green).min(blue));
        let levels = [f32::from(red), f32::from(green), f32::from(blue)];
        let (hue, saturation) = hue_and_saturation(levels, most.into(), least.into());
        let sixths = f32::from(truncate_to_byte(hue).wrapping_add(turn)) * 6.0;
        let sector = (sixths / 255.0).floor();
        let (within, saturation) = ((sixths - sector * 255.0) / 255.0, saturation / 255.0);
        let level =
            |lost: f64| truncate_to_byte((f64::from(most) * (1.0 - lost) + 0.5).floor() as f32);
        let falling = f64::from(saturation * within);
        let rising = f64::from(saturation) * (1.0 - f64::from(within));
        let sector = truncate_to_byte(sector);
        let (low, middle) =
            (level(saturation.into()), level(if sector & 1 == 1 { falling } else { rising }));
        // A channel is highest for the two sectors from `peak`, and lowest for the two opposite.
        let channel = |peak: u8| {
            let after = sector + 6 - peak;
            let after = if after >= 6 { after - 6 } else { after };
            if after < 2 {
                most
            } else if after.wrapping_sub(3) < 2 {
                low
            } else {
                middle
            }
        };
        *to = [channel(5), channel(1), channel(3)];
    }
}
