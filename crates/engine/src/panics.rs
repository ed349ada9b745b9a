//! Panics as errors, so that none can look like the end of the data.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::{Error, ErrorKind, Result};

thread_local! {
    static IS_DECODING: Cell<bool> = const { Cell::new(false) };
}

fn caught<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message").to_owned()
    })
}

/// Runs `work`, in which a panic is a bug.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    caught(work)
        .map_err(|text| Error::new(ErrorKind::Internal, format!("a step panicked: {text}")))?
}

/// Runs another library's decoder, in which a panic means damaged input. Nothing is printed, and
/// the error is what the panic said.
pub fn catch_decoder_panic<T>(decode: impl FnOnce() -> T) -> Result<T, String> {
    static QUIETEN: Once = Once::new();
    QUIETEN.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_DECODING.get() {
                report(panic);
            }
        }));
    });
    let outer = IS_DECODING.replace(true);
    let outcome = caught(decode);
    IS_DECODING.set(outer);
    outcome
}
