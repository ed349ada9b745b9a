//! The native half of `headrace.Iterator`.

use std::sync::Arc;
use std::time::Duration;

use headrace_engine::runtime::Purpose;
use headrace_engine::sync::Mutex;
use headrace_engine::{Error, Iter, Poll, Result, State, catch_panic};
use pyo3::exceptions::PyStopIteration;
use pyo3::prelude::*;

use crate::errors::Raise;
use crate::plan::PyPlan;
use crate::waiting::{SLICE, interruptible, released};
use crate::{json, values};

#[pyclass(frozen, subclass, name = "Iterator", module = "headrace._native")]
pub struct PyIterator(Arc<Slot>);

type Slot = Mutex<Option<Iter>>;

fn use_slot<T>(slot: &Slot, work: impl FnOnce(&mut Iter) -> Result<T>) -> Result<T> {
    work(slot.lock().as_mut().ok_or_else(Error::cancelled)?)
}

impl PyIterator {
    fn restart(&self, py: Python<'_>, purpose: Purpose) -> PyResult<()> {
        self.with(py, |iter| {
            *iter = Iter::with_purpose(iter.plan().clone(), purpose);
            Ok(())
        })
    }

    /// Waits for the lock without the GIL, which its holder may need.
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Iter) -> Result<T> + Send,
    ) -> PyResult<T> {
        released(py, || use_slot(&self.0, work))
    }
}

#[pymethods]
impl PyIterator {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<'_, PyAny>, _kwargs: Option<&Bound<'_, PyAny>>) -> Self {
        Self(Arc::new(Mutex::new(None)))
    }

    /// Starts over on `plan`. A look does not use up the epoch that it sees.
    fn _point_at(&self, py: Python<'_>, plan: &PyPlan, look: bool) {
        let fresh =
            Iter::with_purpose(plan.0.clone(), if look { Purpose::Look } else { Purpose::Use });
        drop(py.detach(|| self.0.lock().replace(fresh)));
    }

    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        // Giving up the GIL for an element that is ready could cost a whole switch interval.
        let at_once = catch_panic(|| {
            Ok(self.0.try_lock().and_then(|mut iter| Some(iter.as_mut()?.poll(Duration::ZERO))))
        });
        let mut poll = at_once.raise()?.unwrap_or(Poll::Pending);
        loop {
            match poll {
                Poll::Ready(result) => return values::to_python(py, result.raise()?),
                Poll::End => return Err(PyStopIteration::new_err(())),
                Poll::Pending => py.check_signals()?,
            }
            poll = self.with(py, |iter| Ok(iter.poll(SLICE)))?;
        }
    }

    fn _settle(&self, py: Python<'_>, epoch: u64) -> PyResult<()> {
        self.with(py, |iter| iter.settle(epoch))
    }

    fn _trace(&self, py: Python<'_>) -> PyResult<()> {
        self.restart(py, Purpose::Profile)
    }

    fn _keep_marks(&self, py: Python<'_>) -> PyResult<()> {
        self.restart(py, Purpose::Show)
    }

    fn _stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        json::to_python(py, &self.with(py, |iter| Ok(iter.stats()))?)
    }

    fn _events(&self, py: Python<'_>) -> PyResult<Vec<Vec<headrace_engine::stats::Event>>> {
        self.with(py, |iter| Ok(iter.events()))
    }

    #[pyo3(signature = (position=None))]
    fn _state<'py>(&self, py: Python<'py>, position: Option<u64>) -> PyResult<Bound<'py, PyAny>> {
        let slot = self.0.clone();
        let state =
            move |iter: &mut Iter| position.map_or_else(|| iter.state(), |at| iter.state_at(at));
        json::to_python(py, &interruptible(py, move || use_slot(&slot, state))?)
    }

    fn _position(&self, py: Python<'_>) -> PyResult<u64> {
        self.with(py, |iter| Ok(Iter::position(iter)))
    }

    /// Gives the one state that it has made of `states`, and gone on from.
    fn _restore<'py>(
        &self,
        py: Python<'py>,
        states: Vec<Bound<'py, PyAny>>,
        strict: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let slot = self.0.clone();
        let states =
            states.iter().map(|state| State::from_json(&json::from_python(state)?).raise());
        let states: Vec<_> = states.collect::<PyResult<_>>()?;
        let restore = move |iter: &mut Iter| {
            let state = State::merged(&states, iter.plan())?;
            let state = if strict { state } else { state.adapted(iter.plan())? };
            iter.restore(&state).map(|()| state)
        };
        json::to_python(py, &interruptible(py, move || use_slot(&slot, restore))?)
    }
}
