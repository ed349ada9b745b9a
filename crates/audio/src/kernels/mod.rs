//! The functions of `hr.audio`: their parameters, their draws and their registered names.

mod arguments;
mod files;
mod kaldi;
mod masking;
mod spectra;
mod waves;
mod whisper;

pub use files::{AudioInfo, DecodeAudio, EncodeWav, Subtype};
use headrace_engine::Registry;
pub use kaldi::Fbank;
pub use masking::SpecAugment;
pub use spectra::{MelSpectrogram, Mfcc, Stft};
pub use waves::{Mix, RandomCrop, Resample, Speed};
pub use whisper::WhisperFeatures;

pub use crate::spectrum::{Edge, Filters, Window};

pub fn register(registry: &mut Registry) {
    registry.declare_kernel::<DecodeAudio>();
    registry.declare_kernel::<AudioInfo>();
    registry.declare_kernel::<EncodeWav>();

    registry.declare_kernel::<Resample>();
    registry.declare_kernel::<RandomCrop>();
    registry.declare_kernel::<Mix>();
    registry.declare_kernel::<Speed>();

    registry.declare_kernel::<Stft>();
    registry.declare_kernel::<MelSpectrogram>();
    registry.declare_kernel::<Mfcc>();
    registry.declare_kernel::<Fbank>();
    registry.declare_kernel::<WhisperFeatures>();
    registry.declare_kernel::<SpecAugment>();
}
