//! The bar that a terminal shows while a cache or an index is built.

use std::io::IsTerminal;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

/// Quick work shows no bar.
const DELAY: Duration = Duration::from_millis(500);

pub struct Progress {
    verb: &'static str,
    start: OnceLock<Instant>,
    bar: OnceLock<Option<ProgressBar>>,
}

impl Progress {
    pub fn new(verb: &'static str) -> Self {
        Self { verb, start: OnceLock::new(), bar: OnceLock::new() }
    }

    pub fn show(&self, done: u64, len: Option<u64>, bytes: usize) {
        if self.start.get_or_init(Instant::now).elapsed() < DELAY {
            return;
        }
        let new_bar = || {
            let template = match len {
                Some(_) => "{prefix} {wide_bar} {human_pos}/{human_len}, {msg}, {eta} left",
                None => "{prefix} {human_pos} elements, {msg}, {elapsed}",
            };
            let bar = len
                .map_or_else(ProgressBar::no_length, ProgressBar::new)
                .with_style(ProgressStyle::with_template(template).expect("the template is sound"))
                .with_prefix(self.verb)
                .with_position(done)
                .with_finish(ProgressFinish::AndClear);
            bar.reset_eta();
            bar
        };
        if let Some(bar) = self.bar.get_or_init(|| std::io::stderr().is_terminal().then(new_bar))
            && !bar.is_finished()
        {
            bar.update(|state| state.set_pos(done.max(state.pos())));
            bar.set_message(HumanBytes(bytes as u64).to_string());
        }
    }

    /// Removes the bar for good.
    pub fn end(&self) {
        self.bar.get().into_iter().flatten().for_each(ProgressBar::finish_and_clear);
    }
}
