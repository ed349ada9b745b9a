//! The two kinds of 4-bit ADPCM that WAV files hold. Symphonia rounds both otherwise than
//! soundfile does, and the difference grows along a block.

use audio_codec_algorithms::decode_adpcm_ima_ms;
use headrace_engine::Result;

use crate::errors::damaged;

/// How the last two samples predict the next, in 256ths.
const WEIGHTS: [(i32, i32); 7] =
    [(256, 0), (512, -256), (0, 0), (192, 64), (240, 0), (460, -208), (392, -232)];
/// How the step changes with the size of a code, in 256ths.
const GROWTH: [i32; 9] = [230, 230, 230, 230, 307, 409, 512, 614, 768];

/// Decodes a block into `out`, which has the size of its samples.
pub type Decode = fn(block: &[u8], channels: usize, out: &mut [i16]) -> Result<()>;

pub fn ima(block: &[u8], channels: usize, out: &mut [i16]) -> Result<()> {
    decode_adpcm_ima_ms(block, channels == 2, out)
        .map_err(|_| damaged("an ADPCM block cannot be decoded"))
}

pub fn microsoft(block: &[u8], channels: usize, out: &mut [i16]) -> Result<()> {
    let broken = || damaged("an ADPCM block has no header");
    let (header, codes) = block.split_at_checked(7 * channels).ok_or_else(broken)?;
    for channel in 0..channels {
        let (near, far) = WEIGHTS.get(usize::from(header[channel])).ok_or_else(broken)?;
        let fields = header[channels..].as_chunks().0;
        let field = |at: usize| i32::from(i16::from_le_bytes(fields[at * channels + channel]));
        let (mut step, mut last, mut before) = (field(0), field(1), field(2));
        let first = [before, last];
        let codes = codes.iter().flat_map(|&byte| [byte, byte << 4]);
        let rest = codes.skip(channel).step_by(channels).map(|code| {
            let code = i32::from(code as i8 >> 4);
            let sample = ((last * near + before * far) >> 8) + code * step;
            (before, last) = (last, sample.clamp(-32768, 32767));
            step = ((GROWTH[code.unsigned_abs() as usize] * step) >> 8).clamp(16, 1 << 20);
            last
        });
        let places = out.iter_mut().skip(channel).step_by(channels);
        places.zip(first.into_iter().chain(rest)).for_each(|(out, sample)| *out = sample as i16);
    }
    Ok(())
}
