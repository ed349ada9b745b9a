//! A worker's own end.

use std::fs::File;
use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;

use headrace_engine::cache::{self, Cursor, Put};
use headrace_engine::{Call, Result, Value, plan};
use pyo3::prelude::*;

use super::message::{self, Header, Outgoing};
use super::system;
use crate::errors::Raise;
use crate::interpreter::call_with;
use crate::storing::{FORBIDS_WRITING, HAS_TRIED_WRITING};
use crate::values::{self, PyObject, Reader};

#[pyclass(frozen, module = "headrace._native")]
pub struct Server {
    replies: File,
    exchange: File,
}

fn read_call(input: &mut Cursor) -> Result<Call> {
    let (seed, element) = (input.number()?, input.number()?);
    Ok(Call { seed, element, draws: input.number()? as u32, exact: input.number()? != 0 })
}

impl Server {
    fn send(&self, reply: Outgoing) -> PyResult<()> {
        Ok((&self.replies).write_all(&reply.finish("pickle_results").raise()?)?)
    }
}

#[pymethods]
impl Server {
    /// Takes over both descriptors.
    #[new]
    fn new(replies: i32, exchange: i32) -> PyResult<Self> {
        Ok(Self { replies: system::own(replies)?, exchange: system::own(exchange)? })
    }

    /// Ends this process once its parent has gone, even if the function never lets go of the GIL.
    #[staticmethod]
    fn follow(parent: u32) -> PyResult<()> {
        let watch = move || {
            system::wait_for_end_of(parent);
            // SAFETY: `_exit` has no preconditions. Unlike `exit`, it waits for no other thread.
            unsafe { libc::_exit(0) }
        };
        Ok(std::thread::Builder::new().spawn(watch).map(drop)?)
    }

    /// Answers the request that `header` announced. `loaded` is a `Loaded`, and `carry` makes an
    /// exception fit to be pickled.
    fn answer(
        &self,
        header: Header,
        loaded: &Bound<'_, PyAny>,
        carry: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let (py, mut reader) = (loaded.py(), Reader::viewing());
        let (body, codec) = message::read(&self.exchange, &header).raise()?;
        let (mut request, mut reply) = (Cursor::new(&body), Outgoing::new(&self.exchange));
        let seeds = request.list(Cursor::number).raise()?;
        let (count, unpacks) = (seeds.len(), loaded.getattr("unpacks")?.is_truthy()?);
        let function = &loaded.call_method1("begin", (seeds,))?;
        FORBIDS_WRITING.store(loaded.getattr("is_automatic")?.is_truthy()?, Relaxed);
        reply.pending.put_bytes(&[]);
        let mut answer_one = || -> PyResult<()> {
            let mut call = read_call(&mut request).raise()?;
            let argument = codec.read(&mut request).and_then(Value::into_exclusive).raise()?;
            let argument = values::to_python(py, argument)?;
            let result = plan::in_callback(|| call_with(function, unpacks, argument, &mut call));
            let result = result.and_then(|result| reader.read(&result));
            reply.pending.put_number(call.draws.into());
            reply.pending.push(result.is_err().into());
            let value = result.or_else(|error| -> PyResult<_> {
                Ok(Value::Opaque(PyObject::new(&carry.call1((error.into_value(py),))?)?))
            });
            reply.put(&value?).raise()
        };
        let clock = py.import("time")?.getattr("process_time_ns")?;
        let cpu_before: u64 = clock.call0()?.extract()?;
        let (answered, notes) = cache::notes_of(|| (0..count).try_for_each(|_| answer_one()));
        FORBIDS_WRITING.store(false, Relaxed);
        if HAS_TRIED_WRITING.swap(false, Relaxed) {
            return self.refuse("it writes files");
        }
        answered?;
        reply.pending.put_number(clock.call0()?.extract::<u64>()?.saturating_sub(cpu_before));
        reply.pending.put_number(notes.len() as u64);
        for (access, text) in notes {
            reply.pending.push(access as u8);
            reply.pending.put_bytes(text.as_bytes());
        }
        let drawn: Option<String> = loaded.call_method0("end")?.extract()?;
        reply.pending.put_bytes(drawn.unwrap_or_default().as_bytes());
        reply.pending.put_bytes(loaded.call_method0("fusion")?.extract::<&[u8]>()?);
        self.send(reply)
    }

    /// Answers with why the request as a whole failed. Other answers begin with an empty reason.
    fn refuse(&self, reason: &str) -> PyResult<()> {
        let mut reply = Outgoing::new(&self.exchange);
        reply.pending.put_bytes(reason.as_bytes());
        self.send(reply)
    }
}
