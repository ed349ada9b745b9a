//! A Python function as a step's function.

use headrace_engine::{Call, Column, Concurrency, Error, Function, Value};
use parking_lot::ReentrantMutex;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::interpreter::{self, Callback};
use crate::values::{self, Reader};
use crate::{errors, kernel};

pub struct PyFunction {
    /// A `headrace._function.Function`.
    callback: Callback,
    name: String,
    concurrency: Concurrency,
    /// Keeps a serial function to one call at a time, even from several iterators.
    alone: ReentrantMutex<()>,
}

impl PyFunction {
    pub fn new(function: &Bound<'_, PyAny>) -> PyResult<Self> {
        let threads: Option<usize> = function.getattr("threads")?.extract()?;
        Ok(Self {
            callback: Callback::new(function)?,
            name: function.getattr("name")?.extract()?,
            concurrency: threads.map_or(Concurrency::Serial, Concurrency::Limited),
            alone: ReentrantMutex::new(()),
        })
    }
}

impl Function for PyFunction {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn apply(&self, input: Column, calls: &mut [Call]) -> Column {
        let (len, rows) = (input.len(), input.into_exclusive_rows());
        let _alone = (self.concurrency == Concurrency::Serial)
            .then(|| headrace_engine::runtime::pool::waiting(|| self.alone.lock()));
        let results = interpreter::attach(|py| {
            let (wrapper, mut reader) = (self.callback.get(py)?, Reader::copying());
            let (function, unpacks) =
                (wrapper.getattr("call")?, wrapper.getattr("unpacks")?.is_truthy()?);
            let mut call_one = |row: Value, call: &mut Call| {
                let argument = values::to_python(py, row)?;
                let result = kernel::with_call(call, || match argument.cast_exact::<PyTuple>() {
                    Ok(arguments) if unpacks => function.call1(arguments),
                    _ => function.call1((&argument,)),
                });
                reader.read(&result?)
            };
            let results = rows.into_iter().zip(calls).map(|(row, call)| match row {
                Value::Failed(_) => row,
                _ if interpreter::should_stop() => Value::Failed(Error::cancelled()),
                _ => call_one(row, call)
                    .unwrap_or_else(|error| Value::Failed(errors::from_python(py, error))),
            });
            Ok(results.collect())
        });
        Column::from_rows(results.unwrap_or_else(|error| vec![Value::Failed(error); len]))
    }

    fn concurrency(&self) -> Concurrency {
        self.concurrency
    }

    fn explain(&self) -> Vec<String> {
        vec!["Python".into()]
    }
}
