//! The packets of long files that are opened again and again, as for each of their segments.

use std::sync::Arc;

use headrace_engine::Result;
use headrace_storage::Recent;

use super::recording::Stream;
use crate::contents::Contents;

/// About four hours of MP3 at 128 kbit/s, or 15 of Opus at 32.
const BUDGET: usize = 256 << 20;

struct Opened {
    stamp: u64,
    /// Absent after the first opening, so that a pass that reads each file once keeps none.
    stream: Option<Arc<Stream>>,
}

static OPENED: Recent<String, Opened> = Recent::new(BUDGET, |opened| {
    opened.stream.as_ref().map_or(0, |stream| stream.packets.held_bytes())
});

/// What `list` gives for `contents`, or gave when the file was as it is now.
pub fn stream(contents: &Contents, list: impl FnOnce() -> Result<Stream>) -> Result<Arc<Stream>> {
    let Some(file) = contents.large_file() else { return list().map(Arc::new) };
    OPENED.with(&file.path().into(), |opened| {
        let stamp = file.stamp();
        let earlier = opened.take().filter(|earlier| earlier.stamp == stamp);
        let is_again = earlier.is_some();
        let stream = earlier.and_then(|it| it.stream).map_or_else(|| list().map(Arc::new), Ok)?;
        *opened = Some(Opened { stamp, stream: is_again.then(|| stream.clone()) });
        Ok(stream)
    })
}
