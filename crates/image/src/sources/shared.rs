//! An image that several views may be cut from, and that is then decoded once.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use headrace_engine::{Lazy, Result, Tensor};

use super::Source;
use crate::lazy::Image;
use crate::pixels::{Raster, Rect};

thread_local! {
    /// Whether the last image had several views, so that the next one probably has too.
    static HAD_VIEWS: Cell<bool> = const { Cell::new(false) };
}

struct Shared {
    input: Image,
    was_read: AtomicBool,
    whole: OnceLock<Tensor>,
}

/// A lone view computes only its own part. From the second on, all read one copy of the whole.
pub fn share(input: Image) -> Image {
    let (was_read, whole) = (AtomicBool::new(false), OnceLock::new());
    input.derive(Shared { input: input.clone(), was_read, whole }, input.size())
}

impl Source for Shared {
    fn render(&self, region: Rect, _reduction: usize) -> Result<Raster> {
        let again = self.was_read.swap(true, Relaxed);
        let expects_views = HAD_VIEWS.replace(again);
        if !again && !expects_views {
            return self.input.clone().crop(region).render();
        }
        let whole = match self.whole.get() {
            Some(whole) => whole,
            None => {
                let whole = self.input.clone().into_tensor()?;
                self.whole.get_or_init(|| whole)
            }
        };
        whole.render(region, 1)
    }

    /// Counts the whole image, which it may come to hold.
    fn held_bytes(&self) -> usize {
        let (height, width) = self.input.size();
        self.input.held_bytes() + height * width * self.input.pixel_size()
    }

    fn stages(&self, region: Rect) -> Vec<String> {
        self.input.clone().crop(region).stages()
    }
}
