//! A trace in the making, as the tracer in `headrace._compiler` sees it. Values are registers.

use std::sync::Arc;

use headrace_engine::program::{Hole, OnError, Op, Pattern, Register, Trace};
use headrace_engine::sync::Mutex;
use headrace_engine::{Call, Error, Layout, Origin, Result, Value, catch_panic};
use numpy::PyArrayDescr;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

use crate::errors::Raise;
use crate::json;
use crate::values::{self, Reader};

#[pyclass(frozen, name = "Trace", module = "headrace._native")]
pub struct PyTrace(Mutex<Option<Trace>>);

fn finished() -> Error {
    Error::internal("a trace was used after its end")
}

impl PyTrace {
    pub fn new(element: Value, call: Call) -> Self {
        Self(Mutex::new(Some(Trace::new(element, call, headrace::registry()))))
    }

    pub fn take(&self) -> PyResult<Trace> {
        self.0.lock().take().ok_or_else(finished).raise()
    }

    fn with<T>(&self, work: impl FnOnce(&mut Trace) -> Result<T>) -> Result<T> {
        catch_panic(|| work(self.0.lock().as_mut().ok_or_else(finished)?))
    }

    fn note(&self, work: impl FnOnce(&mut Trace)) -> PyResult<()> {
        self.0.lock().as_mut().map(work).ok_or_else(finished).raise()
    }

    fn compute(&self, op: Op) -> PyResult<Register> {
        self.with(|trace| trace.compute(op)).raise()
    }

    fn spread<'py>(
        &self,
        register: Register,
        pattern: &Pattern,
        leaf: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = leaf.py();
        match pattern {
            Pattern::None => Ok(py.None().into_bound(py)),
            Pattern::Array(dtype, rank) => {
                leaf.call1((register, crate::arrays::descriptor(py, *dtype)?, *rank))
            }
            Pattern::Marked(origin, dtype, rank) => leaf.call1((
                register,
                crate::arrays::descriptor(py, *dtype)?,
                *rank,
                origin.number(),
            )),
            Pattern::Bytes => leaf.call1((register, "bytes", 0)),
            Pattern::Str => leaf.call1((register, "str", 0)),
            Pattern::Texts(rank) => leaf.call1((register, PyArrayDescr::object(py), *rank)),
            Pattern::Other => leaf.call1((register, "object", 0)),
            Pattern::Nest(layout, patterns) => {
                let items = patterns.iter().enumerate().map(|(index, pattern)| {
                    self.spread(self.compute(Op::Item(register, index))?, pattern, leaf)
                });
                values::nest_to_python(py, layout, items.collect::<PyResult<_>>()?)
            }
        }
    }
}

#[pymethods]
impl PyTrace {
    #[getter]
    fn exact(&self) -> PyResult<bool> {
        self.with(|trace| Ok(trace.is_exact())).raise()
    }

    /// The value's nest, with `leaf(register, type, rank[, origin])` for each leaf.
    fn open<'py>(
        &self,
        register: Register,
        leaf: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let pattern = self.with(|trace| Ok(Pattern::of(trace.value(register)))).raise()?;
        self.spread(register, &pattern, leaf)
    }

    /// A copy of the traced element's value.
    fn example<'py>(&self, py: Python<'py>, register: Register) -> PyResult<Bound<'py, PyAny>> {
        let value = py.detach(|| self.with(|trace| trace.computed(register)?.into_exclusive()));
        values::to_python(py, value.raise()?)
    }

    fn constant(&self, value: &Bound<'_, PyAny>, copy: bool) -> PyResult<Register> {
        let mut reader = if copy { Reader::copying() } else { Reader::viewing() };
        self.compute(Op::Constant(reader.read(value)?))
    }

    /// `registers` is a list, tuple, named tuple or dict of them.
    fn nest(&self, registers: &Bound<'_, PyAny>) -> PyResult<Register> {
        self.compute(if let Ok(dict) = registers.cast::<PyDict>() {
            let keys: Vec<String> = dict.keys().extract()?;
            Op::Nest(
                Layout::Dict(keys.into_iter().map(Arc::from).collect()),
                dict.values().extract()?,
            )
        } else if registers.is_instance_of::<PyList>() {
            Op::Nest(Layout::List, registers.extract()?)
        } else {
            Op::Nest(values::tuple_layout(registers.cast::<PyTuple>()?)?, registers.extract()?)
        })
    }

    fn mark(&self, register: Register, origin: u64) -> PyResult<Register> {
        self.with(|trace| trace.mark(register, Origin::from_number(origin)?)).raise()
    }

    fn force(&self, py: Python<'_>, register: Register) -> PyResult<Register> {
        py.detach(|| self.with(|trace| trace.compute(Op::Force(register)))).raise()
    }

    /// If `fails`, an error is the element's result; if not, the element is interpreted.
    fn kernel(
        &self,
        name: &str,
        params: &Bound<'_, PyAny>,
        holes: Vec<Hole>,
        inputs: Vec<Register>,
        fails: bool,
    ) -> PyResult<Register> {
        let (py, params) = (params.py(), json::from_python(params)?);
        let on_error = if fails { OnError::Fail } else { OnError::Interpret };
        py.detach(|| self.with(|trace| trace.call_kernel(name, params, holes, inputs, on_error)))
            .raise()
    }

    fn expect_type(&self, register: Register) -> PyResult<()> {
        self.note(|trace| trace.expect_type(register))
    }

    fn expect_truth(&self, register: Register) -> PyResult<bool> {
        self.with(|trace| trace.expect_truth(register)).raise()
    }

    fn expect_value(&self, register: Register) -> PyResult<()> {
        self.with(|trace| trace.expect_value(register)).raise()
    }

    fn require(&self, register: Register) -> PyResult<bool> {
        self.with(|trace| trace.require(register)).raise()
    }

    fn finish(&self, result: Register) -> PyResult<()> {
        self.note(|trace| trace.finish(result))
    }

    fn give_up(&self, reason: String) -> PyResult<()> {
        self.note(|trace| trace.give_up(reason))
    }
}
