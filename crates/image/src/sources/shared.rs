//! An image that several views may be cut from, and that is then decoded once.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use headrace_engine::{Lazy, Result, Tensor};

use super::Source;
use crate::lazy::Image;
use crate::pixels::{Raster, Rect};

/// Whether the last image of some series had several views, so that the next probably has too.
/// It decides how much is decoded, and never what the pixels are.
#[derive(Clone, Default)]
pub struct Views(Arc<AtomicBool>);

thread_local! {
    static OF_THREAD: Views = Views::default();
}

/// The full size, a half, a quarter and an eighth.
const SCALES: usize = 4;

struct Shared {
    input: Image,
    views: Views,
    reads: AtomicUsize,
    /// The least reduction that a view has chosen.
    finest: AtomicUsize,
    /// At each scale, the whole image unless that failed.
    wholes: [OnceLock<Option<Tensor>>; SCALES],
}

/// [`Views::share`], where the images of this thread are the series.
pub fn share(input: Image) -> Image {
    OF_THREAD.with(|views| views.share(input))
}

impl Views {
    /// A lone view computes only its own part, and several read one copy of the whole. `input`
    /// must be as it was opened, and not cropped or turned.
    pub fn share(&self, input: Image) -> Image {
        if input.is_in_memory() {
            return input;
        }
        let (reads, wholes) = Default::default();
        let shared = Shared {
            input: input.clone(),
            views: self.clone(),
            reads,
            finest: usize::MAX.into(),
            wholes,
        };
        input.derive(shared, input.size())
    }

    fn are_expected(&self) -> bool {
        self.0.load(Relaxed)
    }

    fn expect(&self, several: bool) {
        // Threads share the flag, and a store would take it out of the others' caches.
        if self.are_expected() != several {
            self.0.store(several, Relaxed);
        }
    }
}

impl Source for Shared {
    fn render(&self, region: Rect, reduction: usize) -> Result<Raster> {
        let again = self.reads.fetch_add(1, Relaxed) > 0;
        if again {
            self.views.expect(true);
        }
        let input = self.input.reduced(reduction).0;
        let slot = &self.wholes[reduction.ilog2() as usize];
        if slot.get().is_none() && (again || self.views.are_expected()) {
            slot.set(input.clone().into_tensor().ok()).ok();
        }
        match slot.get() {
            Some(Some(whole)) => whole.render(region, 1),
            // Damage outside the view fails it no more than if it were alone.
            _ => input.crop(region).render(),
        }
    }

    fn most_reduction(&self) -> usize {
        self.input.most_reduction().min(1 << (SCALES - 1))
    }

    /// A view takes an earlier one's scale if that is finer, to save decoding at another. Views are
    /// planned in the order of the function's calls, so this does not depend on threads.
    fn choose_reduction(&self, wanted: usize) -> usize {
        self.finest.fetch_min(wanted, Relaxed).min(wanted)
    }

    /// Counts the whole image if it is likely to come to hold that.
    fn held_bytes(&self) -> usize {
        let (height, width) = self.input.size();
        let holds = self.views.are_expected() || self.wholes.iter().any(|it| it.get().is_some());
        self.input.held_bytes() + usize::from(holds) * height * width * self.input.pixel_size()
    }

    fn stages(&self, region: Rect) -> Vec<String> {
        self.input.clone().crop(region).stages()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if *self.reads.get_mut() == 1 {
            self.views.expect(false);
        }
    }
}
