//! Tokenizers that Python holds as objects.

use headrace::text::HeldTokenizer;
use pyo3::prelude::*;

use crate::errors::Raise;

#[pyclass(frozen, name = "HeldTokenizer", module = "headrace._native")]
pub struct PyHeldTokenizer(HeldTokenizer);

#[pymethods]
impl PyHeldTokenizer {
    #[new]
    fn new(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        py.detach(|| HeldTokenizer::new(bytes.to_vec())).map(Self).raise()
    }

    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }
}
