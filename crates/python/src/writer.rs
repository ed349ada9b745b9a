//! Writing TFRecord files.

use std::num::NonZeroUsize;

use headrace_engine::runtime::generation;
use headrace_engine::sync::{Mutex, MutexGuard};
use headrace_engine::{Error, Result};
use headrace_formats::records::shards::{self, TfRecordWriter};
use headrace_formats::storage;
use pyo3::prelude::*;

use crate::waiting::{interruptible, is_handling_signals, released, released_with_signals};

#[pyclass(frozen, module = "headrace._native")]
struct RecordWriter {
    writer: Mutex<Option<TfRecordWriter>>,
    name: String,
    #[pyo3(get)]
    paths: Vec<String>,
    generation: u32,
}

impl RecordWriter {
    fn refuse(&self, message: &str) -> Error {
        Error::plan(message).in_step("TFRecordWriter").in_file(&self.name)
    }

    fn lock(&self) -> Result<MutexGuard<'_, Option<TfRecordWriter>>> {
        if !is_handling_signals() {
            return Ok(self.writer.lock());
        }
        self.writer.try_lock().ok_or_else(|| {
            self.refuse("a signal handler used it in the middle of a write")
                .remedy("Have the handler set a flag, and close the writer when the loop sees it")
        })
    }

    /// The writer, taken out. The child of a fork must leave its parent's files alone.
    fn take(&self) -> Result<Option<TfRecordWriter>> {
        Ok(if self.generation == generation() { self.lock()?.take() } else { None })
    }
}

#[pymethods]
impl RecordWriter {
    #[new]
    fn new(
        py: Python<'_>,
        path: &str,
        compression: String,
        shards: Option<usize>,
    ) -> PyResult<Self> {
        released_with_signals(py, || {
            let none = || Error::plan("num_shards must be at least 1");
            let shards =
                shards.map(|count| NonZeroUsize::new(count).ok_or_else(none)).transpose()?;
            let writer = TfRecordWriter::create(path, compression.try_into()?, shards)?;
            let (name, paths) = (storage::redact(path).into(), writer.paths().to_vec());
            Ok(Self { writer: Mutex::new(Some(writer)), name, paths, generation: generation() })
        })
    }

    fn write(&self, py: Python<'_>, record: &[u8]) -> PyResult<()> {
        released_with_signals(py, || {
            if self.generation != generation() {
                let error = self.refuse("it belongs to another process");
                return Err(error.remedy("Give each its own file"));
            }
            self.lock()?.as_mut().ok_or_else(|| self.refuse("it is closed"))?.write(record)
        })
    }

    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        let writer = released(py, || self.take())?;
        interruptible(py, || writer.map_or(Ok(()), TfRecordWriter::finish))
    }

    /// Returns the name of what was discarded, unless it was already closed.
    fn discard(&self, py: Python<'_>) -> PyResult<Option<&str>> {
        released(py, || Ok(self.take()?.map(|_| &*self.name)))
    }
}

impl Drop for RecordWriter {
    fn drop(&mut self) {
        if self.generation != generation() {
            std::mem::forget(std::mem::replace(&mut self.writer, Mutex::new(None)));
        }
    }
}

#[pyfunction]
fn finish_shards(py: Python<'_>, first: String) -> PyResult<()> {
    interruptible(py, move || shards::finish_shards(&first))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(finish_shards, module)?)?;
    module.add_class::<RecordWriter>()
}
