//! Opus, through libopus.

use std::ffi::c_int;
use std::ptr::NonNull;

use headrace_engine::Result;
use opusic_sys as sys;

use super::Decoder;
use crate::cursor::Cursor;
use crate::errors::{damaged, unsupported};

/// Opus counts time at this rate, whatever it is decoded at.
pub const CLOCK: u32 = 48000;

pub struct Opus {
    /// The encoder's delay, by the [`CLOCK`].
    pub pre_skip: u64,
    /// The rate of the sound that was encoded, or 0.
    original_rate: u32,
    gain: i16,
    streams: u8,
    coupled: u8,
    /// One entry for each channel.
    mapping: Vec<u8>,
}

impl Opus {
    /// From an `OpusHead`. Version 0 is the big-endian form that MP4 holds.
    pub fn new(header: &[u8]) -> Result<Self> {
        let mut fields = Cursor(header);
        let (version, channels) = (fields.skip(8)?.byte()?, fields.byte()?);
        let mut number = |size| fields.number(size, version == 0);
        let (pre_skip, original_rate, gain) = (number(2)?, number(4)? as u32, number(2)? as i16);
        let (streams, coupled, mapping) = match (fields.byte()?, channels) {
            (0, 1 | 2) => (1, channels - 1, (0..channels).collect()),
            (1 | 2 | 255, _) => {
                (fields.byte()?, fields.byte()?, fields.take(channels.into())?.into())
            }
            _ => return Err(unsupported("this mapping of Opus's channels")),
        };
        Ok(Self { pre_skip, original_rate, gain, streams, coupled, mapping })
    }

    pub fn channels(&self) -> usize {
        self.mapping.len()
    }

    /// The lowest of Opus's rates that holds the original sound, at which soundfile decodes.
    pub fn lowest_rate(&self) -> u32 {
        let holds_it = |rate: &u32| (1..=*rate).contains(&self.original_rate);
        [8000, 12000, 16000, 24000].into_iter().find(holds_it).unwrap_or(CLOCK)
    }

    pub fn decoder(&self, rate: u32) -> Result<Decoder<'_>> {
        let mut handle = Handle::new(self, rate)?;
        Ok(Box::new(move |packet, samples, out| handle.decode(packet, samples as usize, out)))
    }
}

fn size_of_packet(packet: &[u8]) -> i32 {
    packet.len().try_into().unwrap_or(i32::MAX)
}

pub fn samples_in(packet: &[u8], rate: u32) -> Option<u64> {
    let size = size_of_packet(packet);
    // SAFETY: it reads no more than the size that it is given.
    unsafe { sys::opus_packet_get_nb_samples(packet.as_ptr(), size, rate as i32) }.try_into().ok()
}

struct Handle {
    decoder: NonNull<sys::OpusMSDecoder>,
    channels: usize,
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: libopus made the decoder, and nothing uses it after this.
        unsafe { sys::opus_multistream_decoder_destroy(self.decoder.as_ptr()) };
    }
}

impl Handle {
    fn new(opus: &Opus, rate: u32) -> Result<Self> {
        // SAFETY: the mapping has an entry for each channel, and libopus checks all the numbers.
        let made = unsafe {
            sys::opus_multistream_decoder_create(
                rate as i32,
                opus.channels() as c_int,
                opus.streams.into(),
                opus.coupled.into(),
                opus.mapping.as_ptr(),
                &mut 0,
            )
        };
        let decoder = NonNull::new(made).ok_or_else(|| damaged("its Opus header is wrong"))?;
        let gain = c_int::from(opus.gain);
        // SAFETY: the decoder is alive, and this request takes one `int`.
        unsafe { sys::opus_multistream_decoder_ctl(made, sys::OPUS_SET_GAIN_REQUEST, gain) };
        Ok(Self { decoder, channels: opus.channels() })
    }

    fn decode(&mut self, packet: &[u8], samples: usize, out: &mut Vec<f32>) -> Result<()> {
        out.resize(samples * self.channels, 0.0);
        // SAFETY: the decoder is alive, it reads no more than the packet's size, and `out` has room
        // for `samples` of each channel.
        let decoded = unsafe {
            sys::opus_multistream_decode_float(
                self.decoder.as_ptr(),
                packet.as_ptr(),
                size_of_packet(packet),
                out.as_mut_ptr(),
                samples as c_int,
                0,
            )
        };
        let is_whole = decoded == samples as c_int;
        is_whole.then_some(()).ok_or_else(|| damaged("an Opus packet cannot be decoded"))
    }
}
