//! Codecs, which turn packets into samples and know no container.

mod adpcm;
pub mod opus;

use headrace_engine::Result;
use symphonia::core::audio::Channels;
use symphonia::core::codecs::audio::well_known::{
    CODEC_ID_AAC, CODEC_ID_ADPCM_IMA_WAV, CODEC_ID_ADPCM_MS, CODEC_ID_MP2, CODEC_ID_MP3,
    CODEC_ID_OPUS, CODEC_ID_VORBIS,
};
use symphonia::core::codecs::audio::{
    AudioCodecId, AudioCodecParameters, AudioDecoder, AudioDecoderOptions,
};
use symphonia::core::packet::PacketRef;
use symphonia::core::units::{Duration, Timestamp};
use symphonia::default::get_codecs;

use self::opus::Opus;
use crate::errors::{damaged, guarded, unsupported};
use crate::sound::{CHANNELS, RATES};

/// Takes a packet and the samples that it should give, and fills the vector with what it gives.
pub type Decoder<'a> = Box<dyn FnMut(&[u8], u64, &mut Vec<f32>) -> Result<()> + 'a>;

pub struct Codec {
    pub name: &'static str,
    pub rate: u32,
    pub channels: usize,
    pub opus: Option<Opus>,
    parameters: AudioCodecParameters,
}

fn their_decoder(parameters: &AudioCodecParameters) -> Result<Box<dyn AudioDecoder>> {
    let options = AudioDecoderOptions::default().gapless(false);
    guarded(|| get_codecs().make_audio_decoder(parameters, &options))
}

fn adpcm_of(id: AudioCodecId) -> Option<(&'static str, adpcm::Decode)> {
    match id {
        CODEC_ID_ADPCM_IMA_WAV => Some(("adpcm_ima_wav", adpcm::ima)),
        CODEC_ID_ADPCM_MS => Some(("adpcm_ms", adpcm::microsoft)),
        _ => None,
    }
}

impl Codec {
    pub fn new(mut parameters: AudioCodecParameters) -> Result<Self> {
        if parameters.codec == CODEC_ID_OPUS {
            let opus = Opus::new(parameters.extra_data.as_deref().unwrap_or_default())?;
            let (rate, channels) = (opus::CLOCK, opus.channels());
            return Self { name: "opus", rate, channels, opus: Some(opus), parameters }.checked();
        }
        let known = get_codecs().get_audio_decoder(parameters.codec);
        let name = adpcm_of(parameters.codec).map(|(name, _)| name);
        let name = name.or(known.map(|known| known.codec.info.short_name));
        let name = name.ok_or_else(|| unsupported("the codec of its sound"))?;
        // The codec's own header knows better than the container's.
        if parameters.codec == CODEC_ID_AAC {
            parameters = their_decoder(&parameters)?.codec_params().clone();
        }
        let rate = parameters.sample_rate.unwrap_or(0);
        let channels = parameters.channels.as_ref().map_or(0, Channels::count);
        // Symphonia decodes some blocks of Vorbis wrongly where there are more channels.
        let is_limited =
            parameters.codec == CODEC_ID_VORBIS || adpcm_of(parameters.codec).is_some();
        if is_limited && !(1..=2).contains(&channels) {
            return Err(unsupported(format!("{name} other than mono or stereo")));
        }
        Self { name, rate, channels, opus: None, parameters }.checked()
    }

    /// A codec that has no header of its own.
    pub fn plain(id: AudioCodecId, rate: u32, channels: u16) -> Result<Self> {
        let mut parameters = AudioCodecParameters::new();
        parameters.for_codec(id).with_sample_rate(rate).with_channels(Channels::Discrete(channels));
        Self::new(parameters)
    }

    /// Like [`Codec::new`], where a container may leave it to the `first` packet to tell the channels.
    pub fn starting_with(mut parameters: AudioCodecParameters, first: &[u8]) -> Result<Self> {
        if let (CODEC_ID_MP2 | CODEC_ID_MP3, Some(mode)) = (parameters.codec, first.get(3)) {
            parameters.with_channels(Channels::Discrete(if mode >> 6 == 3 { 1 } else { 2 }));
        }
        Self::new(parameters)
    }

    fn checked(self) -> Result<Self> {
        let Self { rate, channels, .. } = self;
        match RATES.contains(&rate) && CHANNELS.contains(&channels) {
            true => Ok(self),
            false => Err(damaged(format!("its header gives {channels} channels at {rate} Hz"))),
        }
    }

    /// How many samples a packet gives, if the codec can tell without decoding it.
    pub fn samples_in(&self, packet: &[u8]) -> Option<u64> {
        match self.parameters.codec {
            CODEC_ID_OPUS => opus::samples_in(packet, self.rate),
            CODEC_ID_MP3 if self.rate < 32000 => Some(576),
            CODEC_ID_MP3 | CODEC_ID_MP2 => Some(1152),
            CODEC_ID_AAC => Some(1024),
            _ => None,
        }
    }

    /// How many earlier packets must be decoded for a packet to come out right. `earlier` gives
    /// them, nearest first.
    pub fn lead_in<'a>(&self, earlier: impl Iterator<Item = &'a [u8]>) -> usize {
        fn until(sum: u64, sizes: impl Iterator<Item = u64>) -> usize {
            let before = sizes.scan(0, |total, size| Some(std::mem::replace(total, *total + size)));
            before.take_while(|&total| total < sum).count()
        }
        match self.parameters.codec {
            // Its predictors forget by half in every 20 ms or so.
            CODEC_ID_OPUS => until(
                u64::from(self.rate) / 2,
                earlier.map(|packet| self.samples_in(packet).unwrap_or(0)),
            ),
            // The filters remember two frames. The first of those may keep up to 511 of its bytes
            // in the frames before it, of which up to 38 bytes each are headers.
            CODEC_ID_MP3 | CODEC_ID_MP2 => {
                2 + until(511, earlier.skip(2).map(|frame| frame.len().saturating_sub(38) as u64))
            }
            CODEC_ID_AAC | CODEC_ID_VORBIS => 2,
            _ => 0,
        }
    }

    /// Whether a decoder that has had its lead-in gives the same bits as one that saw every packet.
    pub fn seeks_exactly(&self) -> bool {
        self.opus.is_none()
    }

    /// How many samples one decoder may give. AAC fills some bands from a generator of noise, so a
    /// part equals that part of the whole only if both start new decoders at the same places.
    pub fn longest_run(&self) -> Option<u64> {
        (self.parameters.codec == CODEC_ID_AAC).then_some(1 << 16)
    }

    pub fn decoder(&self) -> Result<Decoder<'_>> {
        if let Some(opus) = &self.opus {
            return opus.decoder(self.rate);
        }
        if let Some((_, decode)) = adpcm_of(self.parameters.codec) {
            return Ok(Box::new(move |block, samples, out| {
                let mut numbers = vec![0; samples as usize * self.channels];
                decode(block, self.channels, &mut numbers)?;
                *out = numbers.into_iter().map(|number| f32::from(number) / 32768.0).collect();
                Ok(())
            }));
        }
        let mut decoder = their_decoder(&self.parameters)?;
        Ok(Box::new(move |packet, samples, out| {
            let packet = PacketRef::new(0, Timestamp::ZERO, Duration::new(samples), packet);
            guarded(|| decoder.decode_ref(&packet).map(|all| all.copy_to_vec_interleaved(out)))
        }))
    }
}
