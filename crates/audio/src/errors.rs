//! What can be wrong with a sound file.

use std::fmt::Display;
use std::io::ErrorKind;

use headrace_engine::{Error, Result, catch_decoder_panic};
use symphonia::core::errors::Error as TheirError;

const FETCH_OR_SKIP: &str = "Fetch it again, or skip it with ignore_errors";

pub fn cut() -> Error {
    Error::data("the file is cut short").remedy(FETCH_OR_SKIP)
}

pub fn damaged(what: impl Display) -> Error {
    Error::data(format!("the file is damaged: {what}")).remedy(FETCH_OR_SKIP)
}

pub fn unsupported(what: impl Display) -> Error {
    Error::data(format!("{what} is not supported")).remedy("Convert the sound to FLAC or WAV")
}

pub fn lacking(what: &str) -> Error {
    Error::data(format!("the file has no {what}")).remedy("Skip such files with ignore_errors")
}

/// Calls Symphonia, in which a panic means damaged input.
pub fn guarded<T>(work: impl FnOnce() -> Result<T, TheirError>) -> Result<T> {
    catch_decoder_panic(work).map_err(damaged)?.map_err(|error| match error {
        TheirError::IoError(error) if error.kind() == ErrorKind::UnexpectedEof => cut(),
        TheirError::Unsupported(text) if text.starts_with("aac") => {
            unsupported("AAC other than mono or stereo AAC-LC")
        }
        TheirError::Unsupported(text) if text.contains("missing") => damaged(text),
        TheirError::Unsupported(text) => unsupported(format!("its encoding ({text})")),
        TheirError::ResetRequired => unsupported("a file of several streams in a row"),
        TheirError::DecodeError(text) => damaged(text),
        error => damaged(error),
    })
}
