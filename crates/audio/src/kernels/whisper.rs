//! The input of OpenAI's Whisper.

use std::f32::consts::LN_10;
use std::sync::Arc;

use headrace_engine::{Call, Error, Kernel, Result, Spec, Value, input, parameters};

use super::arguments::{BANDS, floats, require};
use crate::computed::computed;
use crate::resampling::resample;
use crate::sound::Sound;
use crate::spectrum::{Bank, Edge, Filters, Frames, Levels, Strides, Window};

const RATE: u32 = 16000;
const LENGTH: usize = 400;
const STEP: usize = 160;
/// Thirty seconds.
pub const FRAMES: usize = 3000;

parameters! {
    pub struct WhisperFeatures as "whisper_features" {
        n_mels: usize = 80,
    }
    state {
        plan: Option<Arc<(Frames, Bank)>>,
    }
}

fn write((frames, bank): &(Frames, Bank), sound: &Sound, out: &mut [f32]) -> Result<()> {
    let levels = Levels::Log { offset: 0.0, floor: 1e-10 };
    let count =
        bank.write((frames, sound), 2.0, levels, out, Strides { frame: 1, band: FRAMES })?;
    let (silence, bands) = (levels.of_silence(), out.as_chunks_mut::<FRAMES>().0);
    let peak = bands
        .iter()
        .flat_map(|band| &band[..count])
        .fold(silence, |a, &b| if b > a { b } else { a });
    // The model sees 80 dB, in units of 40 dB.
    let floor = peak - 8.0 * LN_10;
    let scale = |level: f32| if level < floor { floor } else { level } * (0.25 / LN_10) + 1.0;
    for band in bands {
        let (audible, padding) = band.split_at_mut(count);
        audible.iter_mut().for_each(|level| *level = scale(*level));
        padding.fill(scale(silence));
    }
    Ok(())
}

impl Kernel for WhisperFeatures {
    fn prepare(&mut self) -> Result<()> {
        require("n_mels", self.n_mels, BANDS)?;
        let frames = Frames {
            count: FRAMES,
            start: -(LENGTH as isize / 2),
            step: STEP,
            window: Window::Hann.weights(LENGTH, LENGTH),
            fft_length: LENGTH,
            shift: 0,
            edge: Edge::Reflect,
            conditioning: None,
        };
        let bank = Bank::new(Filters::Librosa, self.n_mels, (0.0, 8000.0), RATE, LENGTH)?;
        self.plan = Some(Arc::new((frames, bank)));
        Ok(())
    }

    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let sound = Sound::of(input(inputs, 0)?)?.with_channels(1)?;
        let rate = sound.rate.unwrap_or(RATE);
        let sound = resample(sound, rate, RATE).crop(0, FRAMES * STEP);
        let plan =
            self.plan.clone().ok_or_else(|| Error::internal("the kernel is not prepared"))?;
        let write = move |sound: &Sound, out: &mut [f32]| write(&plan, sound, out);
        Ok(computed("whisper_features", sound, &[self.n_mels, FRAMES], write))
    }

    fn accepts_lazy(&self) -> bool {
        true
    }

    fn spec(&self, _inputs: &[Spec]) -> Spec {
        floats(vec![Some(self.n_mels), Some(FRAMES)])
    }
}
