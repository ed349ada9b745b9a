//! Listing and writing files.

use std::num::NonZeroUsize;

use headrace_engine::Error;
use headrace_engine::runtime::generation;
use headrace_engine::sync::Mutex;
use headrace_formats::records::shards::TfRecordWriter;
use headrace_formats::{listing, storage};
use pyo3::prelude::*;

use crate::waiting::{interruptible, released};

#[pyfunction]
fn class_names(py: Python<'_>, folder: String) -> PyResult<Vec<String>> {
    interruptible(py, move || listing::class_names(&folder))
}

#[pyfunction]
fn redact(url: &str) -> String {
    storage::redact(url).into()
}

#[pyclass(frozen, module = "headrace._native")]
struct RecordWriter {
    writer: Mutex<Option<TfRecordWriter>>,
    name: String,
    #[pyo3(get)]
    paths: Vec<String>,
    generation: u32,
}

impl RecordWriter {
    /// The writer, taken out. The child of a fork must leave its parent's files alone.
    fn take(&self) -> Option<TfRecordWriter> {
        (self.generation == generation()).then(|| self.writer.lock().take()).flatten()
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
        released(py, || {
            let none = || Error::plan("num_shards must be at least 1");
            let shards =
                shards.map(|count| NonZeroUsize::new(count).ok_or_else(none)).transpose()?;
            let writer = TfRecordWriter::create(path, compression.try_into()?, shards)?;
            let (name, paths) = (storage::redact(path).into(), writer.paths().to_vec());
            Ok(Self { writer: Mutex::new(Some(writer)), name, paths, generation: generation() })
        })
    }

    fn write(&self, py: Python<'_>, record: &[u8]) -> PyResult<()> {
        let refuse = |message| Error::plan(message).in_step("TFRecordWriter").in_file(&self.name);
        released(py, || {
            if self.generation != generation() {
                return Err(
                    refuse("it belongs to another process").remedy("Give each its own file")
                );
            }
            self.writer.lock().as_mut().ok_or_else(|| refuse("it is closed"))?.write(record)
        })
    }

    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        let writer = py.detach(|| self.take());
        interruptible(py, || writer.map_or(Ok(()), TfRecordWriter::finish))
    }

    /// Returns the name of what was discarded, unless it was already closed.
    fn discard(&self, py: Python<'_>) -> Option<&str> {
        py.detach(|| self.take().map(drop)).map(|()| &*self.name)
    }
}

impl Drop for RecordWriter {
    fn drop(&mut self) {
        if self.generation != generation() {
            std::mem::forget(std::mem::replace(&mut self.writer, Mutex::new(None)));
        }
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(class_names, module)?)?;
    module.add_function(wrap_pyfunction!(redact, module)?)?;
    module.add_class::<RecordWriter>()
}
