//! A lazy array that a function writes, such as a sound's features.

use std::sync::Arc;

use headrace_engine::runtime::activity;
use headrace_engine::{DType, Lazy, Origin, Result, Shape, Value};

use crate::sound::Sound;

struct Computed<F> {
    step: &'static str,
    sound: Sound,
    shape: Shape,
    write: F,
}

/// The float32 array of `shape` that `write` makes of `sound`. It keeps the sound's rate.
pub fn computed(
    step: &'static str,
    sound: Sound,
    shape: &[usize],
    write: impl Fn(&Sound, &mut [f32]) -> Result<()> + Send + Sync + 'static,
) -> Value {
    Value::Lazy(Arc::new(Computed { step, sound, shape: shape.into(), write }))
}

impl<F: Fn(&Sound, &mut [f32]) -> Result<()> + Send + Sync + 'static> Lazy for Computed<F> {
    fn dtype(&self) -> DType {
        DType::F32
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn write(&self, out: &mut [u8]) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        let _span = activity::span(self.step);
        (self.write)(&self.sound, bytemuck::cast_slice_mut(out))
            .map_err(|error| error.in_step(self.step))
    }

    fn held_bytes(&self) -> usize {
        self.sound.held_bytes()
    }

    fn stages(&self) -> Vec<String> {
        self.sound.stages_and(self.step)
    }

    fn origin(&self) -> Origin {
        self.sound.origin()
    }
}
