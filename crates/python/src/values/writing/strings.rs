//! Python strings for a batch of text. Labels and categories repeat, so short ones are reused.

use std::sync::Mutex;

use headrace_engine::random::hash_bytes;
use pyo3::prelude::*;
use pyo3::types::PyString;

const SLOTS: usize = 1 << 14;
const LONGEST: usize = 40;

/// The last string that fell to each slot.
static RECENT: Mutex<Vec<Option<Py<PyString>>>> = Mutex::new(Vec::new());

/// Calls `work` with a way to make strings. Whoever finds the recent ones in use goes without.
pub fn with_strings<T>(
    py: Python<'_>,
    work: impl FnOnce(&mut dyn FnMut(&str) -> Py<PyString>) -> T,
) -> T {
    let new = |text: &str| PyString::new(py, text).unbind();
    let Ok(mut recent) = RECENT.try_lock() else { return work(&mut { new }) };
    recent.resize_with(SLOTS, || None);
    work(&mut |text| {
        if text.len() > LONGEST {
            return new(text);
        }
        match &mut recent[hash_bytes(text.as_bytes()) as usize % SLOTS] {
            Some(known) if known.bind(py) == text => known.clone_ref(py),
            slot => {
                let made = new(text);
                slot.replace(made.clone_ref(py)).into_iter().for_each(|old| old.drop_ref(py));
                made
            }
        }
    })
}
