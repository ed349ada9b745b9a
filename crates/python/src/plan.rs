//! The plan behind a `Dataset`.

use std::sync::Arc;

use headrace_engine::{Cardinality, Error, Function, Parts, Plan, Result, catch_panic};
use pyo3::prelude::*;
use serde::Deserialize;

use crate::errors::Raise;
use crate::function::PyFunction;
use crate::generator::Generator;
use crate::values::{self, Reader};
use crate::waiting::{interruptible, released};
use crate::{json, specs};

#[pyclass(frozen, name = "Plan", module = "headrace._native")]
pub struct PyPlan(pub Plan);

/// Steps that are built without waiting, if all beneath them are too. The function of `flat_map`
/// builds some for each element, and taking the GIL back can cost a whole switch interval.
const NEVER_WAIT: [&str; 15] = [
    "batch",
    "concatenate",
    "filter",
    "from_tensor_slices",
    "from_tensors",
    "map",
    "padded_batch",
    "range",
    "repeat",
    "shuffle",
    "skip",
    "take",
    "unbatch",
    "window",
    "zip",
];

fn never_waits(plan: &Plan) -> bool {
    plan.kinds().all(|kind| NEVER_WAIT.contains(&kind.name))
}

impl PyPlan {
    /// Answers a question that may read files or call the user's functions.
    pub fn ask<T: Send + 'static>(
        &self,
        py: Python<'_>,
        question: impl FnOnce(&Plan) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let plan = self.0.clone();
        if never_waits(&plan) && plan.kinds().all(|kind| !kind.has_functions) {
            return released(py, || question(&plan));
        }
        interruptible(py, move || question(&plan))
    }

    /// Answers a question that may read files, but calls no function.
    fn measure<T: Send + 'static>(
        &self,
        py: Python<'_>,
        question: fn(&Plan) -> Result<T>,
    ) -> PyResult<T> {
        if never_waits(&self.0) {
            released(py, || question(&self.0))
        } else {
            self.ask(py, question)
        }
    }
}

#[pymethods]
impl PyPlan {
    #[new]
    fn new(
        name: &str,
        params: &Bound<'_, PyAny>,
        inputs: Vec<PyRef<'_, Self>>,
        functions: Vec<Bound<'_, PyAny>>,
        values: Vec<Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let mut parts = Parts { params: json::from_python(params)?, ..Parts::default() };
        if let ("from_generator", [start]) = (name, &functions[..]) {
            return Plan::new("from_generator", Generator::new(start)?, parts).map(Self).raise();
        }
        let (mut reader, bind) = (Reader::viewing(), |function| {
            Ok(Arc::new(PyFunction::new(function)?) as Arc<dyn Function>)
        });
        parts.inputs = inputs.iter().map(|input| input.0.clone()).collect();
        parts.functions = functions.iter().map(bind).collect::<PyResult<_>>()?;
        parts.values = values.iter().map(|value| reader.read(value)).collect::<PyResult<_>>()?;
        if NEVER_WAIT.contains(&name) && parts.inputs.iter().all(never_waits) {
            return catch_panic(|| headrace::registry().plan(name, parts)).map(Self).raise();
        }
        let name = name.to_owned();
        interruptible(params.py(), move || headrace::registry().plan(&name, parts)).map(Self)
    }

    /// The length, or `tf.data`'s codes: -1 for infinite and -2 for unknown.
    fn cardinality(&self, py: Python<'_>) -> PyResult<i128> {
        Ok(match self.measure(py, Plan::cardinality)? {
            Cardinality::Known(len) => len.into(),
            Cardinality::Infinite => -1,
            Cardinality::Unknown => -2,
        })
    }

    fn is_indexed(&self, py: Python<'_>) -> PyResult<bool> {
        self.measure(py, Plan::is_indexed)
    }

    fn element_spec<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        specs::to_python(py, &self.ask(py, Plan::element_spec)?)
    }

    fn explain(&self, py: Python<'_>) -> PyResult<String> {
        self.ask(py, Plan::explain)
    }

    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        json::to_python(py, &self.0.stats())
    }

    /// What a report says of each step, inputs first.
    fn outline<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        json::to_python(py, &self.ask(py, Plan::outline)?)
    }

    fn options<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        json::to_python(py, &self.0.options())
    }

    fn id(&self) -> u64 {
        self.0.as_written().step.uid
    }

    fn label(&self) -> String {
        self.0.as_written().label()
    }

    fn get<'py>(&self, py: Python<'py>, index: i64) -> PyResult<Bound<'py, PyAny>> {
        values::to_python(py, self.ask(py, move |plan| plan.get(index))?)
    }

    fn epoch(&self) -> u64 {
        self.0.epoch()
    }

    fn set_epoch(&self, epoch: u64) {
        self.0.set_epoch(epoch);
    }

    /// What the ranks must agree on for the next pass.
    fn terms<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        json::to_python(py, &self.0.terms())
    }

    fn order<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        json::to_python(py, &self.ask(py, Plan::order)?)
    }

    fn adopt_seeds(&self, seeds: Vec<String>) -> PyResult<()> {
        self.0.adopt_seeds(&seeds).raise()
    }

    fn unsharded<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        json::to_python(py, &self.ask(py, Plan::unsharded)?)
    }

    fn refuse_choice_by_number(&self) -> PyResult<()> {
        self.0.refuse_choice_by_number().raise()
    }

    /// The last step's seed and epoch, for pickling.
    fn memory<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let memory = self.0.as_written().step.memory.lock().clone();
        json::to_python(py, &memory)
    }

    fn set_memory(&self, memory: &Bound<'_, PyAny>) -> PyResult<()> {
        let memory =
            Deserialize::deserialize(json::from_python(memory)?).map_err(Error::data).raise()?;
        *self.0.as_written().step.memory.lock() = memory;
        Ok(())
    }
}
