//! A sound whose samples are computed only when, and as far as, they are read.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use headrace_engine::{
    AxisSlice, Buffer, DType, Error, Lazy, Origin, Result, Shape, Tensor, Value, View, shape_text,
};

pub const RATES: RangeInclusive<u32> = 1..=1_536_000;
pub const CHANNELS: RangeInclusive<usize> = 1..=256;

/// Where a sound's samples come from.
pub trait Signal: Send + Sync {
    /// Fills `out` with the interleaved samples from `start` on, all of which the signal has.
    fn read(&self, start: usize, out: &mut [f32]) -> Result<()>;

    fn held_bytes(&self) -> usize;

    fn stages(&self) -> Vec<String>;
}

#[derive(Clone)]
pub struct Sound {
    signal: Arc<dyn Signal>,
    /// The part of the signal that the sound starts with. Silence fills the rest of its length.
    part: Range<usize>,
    /// The samples, and then the channels unless it came as an array of one axis.
    shape: Shape,
    pub rate: Option<u32>,
}

/// Memory for samples, which may hold anything at first.
pub struct Samples(Buffer);

impl Samples {
    pub fn new(samples: usize, channels: usize) -> Result<Self> {
        Buffer::new(Tensor::size_for(DType::F32, &[samples, channels])?).map(Self)
    }
}

impl std::ops::Deref for Samples {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        bytemuck::try_cast_slice(&self.0).unwrap_or_default()
    }
}

impl std::ops::DerefMut for Samples {
    fn deref_mut(&mut self) -> &mut [f32] {
        bytemuck::try_cast_slice_mut(&mut self.0).unwrap_or_default()
    }
}

impl Sound {
    pub fn new(signal: impl Signal + 'static, len: usize, channels: usize, rate: u32) -> Self {
        let shape = Shape::from_slice(&[len, channels]);
        Self { signal: Arc::new(signal), part: 0..len, shape, rate: Some(rate) }
    }

    /// Takes floats of shape `(samples, channels)` or `(samples,)`.
    pub fn of(value: &Value) -> Result<Self> {
        let dtype = match value {
            Value::Lazy(lazy) if let Some(sound) = lazy.downcast::<Self>() => {
                return Ok(sound.clone());
            }
            Value::Lazy(lazy) => lazy.dtype(),
            Value::Tensor(tensor) => tensor.dtype(),
            other => return Err(other.is_not("sound").remedy("Decode it with decode_audio first")),
        };
        if !dtype.is_float() {
            return Err(value
                .is_not("sound as floats from -1 to 1")
                .remedy("Divide 16-bit samples by 32768"));
        }
        let len = match *value.shape() {
            [len] => len,
            [len, channels] if CHANNELS.contains(&channels) => len,
            ref shape => {
                let found = shape_text(shape);
                return Err(Error::data(format!("sound is (samples, channels), not {found}"))
                    .remedy("Put the channels last, and work on sounds before they are batched"));
            }
        };
        let (signal, shape) = (Arc::new(Stored(value.clone())), value.shape().into());
        Ok(Self { signal, part: 0..len, shape, rate: value.origin().sample_rate() })
    }

    pub fn len(&self) -> usize {
        self.shape[0]
    }

    pub fn channels(&self) -> usize {
        self.shape.get(1).copied().unwrap_or(1)
    }

    /// How many of the samples come before the padding.
    pub fn audible(&self) -> usize {
        self.part.len()
    }

    /// A sound of this one's channels, which is all of `signal`.
    pub fn like(&self, signal: impl Signal + 'static, len: usize) -> Self {
        let mut shape = self.shape.clone();
        shape[0] = len;
        Self { signal: Arc::new(signal), part: 0..len, shape, rate: self.rate }
    }

    /// `len` samples from `start`, which are silent past the end.
    pub fn crop(mut self, start: usize, len: usize) -> Self {
        let start = self.part.end.min(self.part.start.saturating_add(start));
        self.part = start..self.part.end.min(start.saturating_add(len));
        self.shape[0] = len;
        self
    }

    /// The mean of the channels, or one channel repeated.
    pub fn with_channels(self, channels: usize) -> Result<Self> {
        match (self.channels(), channels) {
            (have, wanted) if have == wanted => Ok(self),
            (1, _) | (_, 1) => Ok(self.remixed(None, channels)),
            (have, _) => Err(Error::data(format!("cannot make {channels} channels of {have}"))
                .remedy("Use channels=1, or keep all the channels and pick from them")),
        }
    }

    fn remixed(self, picked: Option<AxisSlice>, channels: usize) -> Self {
        let (part, shape) = (0..self.audible(), Shape::from_slice(&[self.len(), channels]));
        Self {
            part,
            shape,
            rate: self.rate,
            signal: Arc::new(Remixed { sound: self, picked, channels }),
        }
    }

    /// Fills `out` with the samples from `start` on, which are silent outside the sound.
    pub fn read(&self, start: isize, out: &mut [f32]) -> Result<()> {
        let channels = self.channels();
        let early = start.min(0).unsigned_abs().saturating_mul(channels);
        let (before, rest) = out.split_at_mut(early.min(out.len()));
        let start = self.audible().min(start.max(0) as usize);
        let (held, after) = rest.split_at_mut(rest.len().min((self.audible() - start) * channels));
        before.fill(0.0);
        after.fill(0.0);
        if held.is_empty() { Ok(()) } else { self.signal.read(self.part.start + start, held) }
    }

    pub fn samples(&self, start: isize, len: usize) -> Result<Samples> {
        let mut samples = Samples::new(len, self.channels())?;
        self.read(start, &mut samples)?;
        Ok(samples)
    }

    /// Its stages, and then one more.
    pub fn stages_and(&self, stage: &str) -> Vec<String> {
        [self.signal.stages(), vec![stage.into()]].concat()
    }
}

impl From<Sound> for Value {
    fn from(sound: Sound) -> Self {
        Self::Lazy(Arc::new(sound))
    }
}

impl Lazy for Sound {
    fn dtype(&self) -> DType {
        DType::F32
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn write(&self, out: &mut [u8]) -> Result<()> {
        self.read(0, bytemuck::try_cast_slice_mut(out).unwrap_or_default())
    }

    fn held_bytes(&self) -> usize {
        self.signal.held_bytes()
    }

    fn stages(&self) -> Vec<String> {
        self.signal.stages()
    }

    fn origin(&self) -> Origin {
        self.rate.map_or(Origin::Native, Origin::sound)
    }

    fn view(&self, view: View<'_>) -> Option<Value> {
        let View::Slice(&[AxisSlice { start, len, step: 1 }, ref channels @ ..]) = view else {
            return None;
        };
        let sound = self.clone().crop(start, len);
        Some(Value::from(match *channels {
            [picked] if picked.len < self.channels() || picked.step < 0 => {
                sound.remixed(Some(picked), picked.len)
            }
            _ => sound,
        }))
    }
}

/// An array of floats.
struct Stored(Value);

impl Signal for Stored {
    fn read(&self, start: usize, out: &mut [f32]) -> Result<()> {
        let all = self.0.to_tensor()?;
        let channels = all.shape().get(1).copied().unwrap_or(1);
        let part = all.rows(start..start + out.len() / channels);
        match part.items::<f32>() {
            Ok(items) => out.copy_from_slice(items),
            Err(_) => out.iter_mut().zip(part.to_f64s()).for_each(|(out, item)| *out = item as f32),
        }
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        self.0.held_bytes()
    }

    fn stages(&self) -> Vec<String> {
        if let Value::Lazy(lazy) = &self.0 { lazy.stages() } else { Vec::new() }
    }
}

/// Some of a sound's channels, or else their mean in each of `channels`.
struct Remixed {
    sound: Sound,
    picked: Option<AxisSlice>,
    channels: usize,
}

impl Signal for Remixed {
    fn read(&self, start: usize, out: &mut [f32]) -> Result<()> {
        let all = self.sound.samples(start as isize, out.len() / self.channels)?;
        if let (None, 2, 1) = (self.picked, self.sound.channels(), self.channels) {
            let pairs = out.iter_mut().zip(all.as_chunks().0);
            pairs.for_each(|(out, [left, right])| *out = (left + right) / 2.0);
            return Ok(());
        }
        let pairs =
            out.chunks_exact_mut(self.channels).zip(all.chunks_exact(self.sound.channels()));
        match self.picked {
            Some(AxisSlice { start, step, .. }) => pairs.for_each(|(out, sample)| {
                for (at, out) in out.iter_mut().enumerate() {
                    *out = sample[start.wrapping_add_signed(at as isize * step)];
                }
            }),
            None => pairs.for_each(|(out, sample)| {
                out.fill(sample.iter().sum::<f32>() / sample.len() as f32);
            }),
        }
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        self.sound.held_bytes()
    }

    fn stages(&self) -> Vec<String> {
        self.sound.stages_and("mix channels")
    }
}
