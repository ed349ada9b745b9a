//! `from_generator`: a Python iterable as a stream.
//!
//! Each pass runs on one thread from start to finish, as database cursors need, and hands on each
//! element as it comes, since the next may be long in coming.

use std::collections::VecDeque;
use std::sync::Arc;

use headrace_engine::runtime::activity::{self, Context};
use headrace_engine::runtime::{check_cancelled, pool, spawn_feeder};
use headrace_engine::sync::{Condvar, Mutex};
use headrace_engine::{
    Cardinality, Chunk, Column, Operator, Parts, Pass, Plan, Result, Spec, Stream, Task, Value,
    catch_panic,
};
use pyo3::prelude::*;

use crate::interpreter::{self, Callback};
use crate::values::Reader;
use crate::waiting::SLICE;

const MOST_AHEAD: u64 = 2048;
const MOST_BYTES_AHEAD: usize = 16 << 20;

pub struct Generator {
    /// Gives a new iterator each time it is called.
    pub start: Arc<Callback>,
    pub spec: Spec,
}

impl Operator for Generator {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(0, 0)
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Unknown)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let channel = Arc::new(Channel::default());
        let (sender, start, plan, pass) =
            (channel.clone(), self.start.clone(), plan.clone(), pass.clone());
        spawn_feeder(move || {
            let end = Context::of(&pass.run).enter(|| {
                let _span = activity::step(&plan);
                catch_panic(|| interpreter::attach(|py| sender.produce(&start.get(py)?)))
            });
            sender.queue.lock().end = Some(end);
            sender.changed.notify_all();
        })?;
        Ok(Box::new(Receiver(channel)))
    }

    fn spec(&self, _plan: &Plan) -> Spec {
        self.spec.clone()
    }

    fn outside_randomness(&self, _plan: &Plan) -> Option<String> {
        interpreter::attach(|py| self.start.get(py)?.call_method0("outside_randomness")?.extract())
            .ok()
            .flatten()
    }

    fn explain(&self, _plan: &Plan) -> Vec<String> {
        vec!["Python, on a thread of its own".into()]
    }
}

#[derive(Default)]
struct Channel {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    values: VecDeque<Value>,
    bytes: usize,
    taken: u64,
    end: Option<Result<()>>,
    closed: bool,
}

impl Queue {
    /// Reading ahead starts small, so that a short look runs little of the generator.
    fn is_full(&self) -> bool {
        !self.closed
            && (self.values.len() as u64 > self.taken.min(MOST_AHEAD)
                || self.bytes > MOST_BYTES_AHEAD)
    }
}

impl Channel {
    /// Returns whether the reader has gone. It wakes now and then, to leave Python if that is exiting.
    fn wait_for_room(&self) -> bool {
        let mut queue = self.queue.lock();
        while queue.is_full() && !interpreter::should_stop() {
            pool::waiting(|| self.changed.wait_for(&mut queue, SLICE));
        }
        queue.closed
    }

    fn produce(&self, start: &Bound<'_, PyAny>) -> PyResult<()> {
        let mut reader = Reader::copying();
        for object in start.call0()?.try_iter()? {
            let value = reader.read(&object?)?;
            let mut queue = self.queue.lock();
            queue.bytes += value.held_bytes();
            queue.values.push_back(value);
            self.changed.notify_all();
            let (is_full, mut is_closed) = (queue.is_full(), queue.closed);
            drop(queue);
            if is_full {
                is_closed = start.py().detach(|| self.wait_for_room());
            }
            if is_closed {
                break;
            }
            if interpreter::should_stop() {
                return Err(crate::errors::to_python(headrace_engine::Error::cancelled()));
            }
        }
        Ok(())
    }
}

struct Receiver(Arc<Channel>);

impl Stream for Receiver {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        let mut queue = self.0.queue.lock();
        while queue.values.is_empty() {
            if let Some(end) = &queue.end {
                return end.clone().map(|()| None);
            }
            check_cancelled()?;
            pool::waiting(|| self.0.changed.wait_for(&mut queue, SLICE));
        }
        let (first, count) = (queue.taken, want.min(queue.values.len()));
        let values: Vec<_> = queue.values.drain(..count).collect();
        queue.taken += count as u64;
        queue.bytes -= values.iter().map(Value::held_bytes).sum::<usize>();
        self.0.changed.notify_all();
        drop(queue);
        Ok(Some(Task::Ready(Chunk::at(
            &Vec::from_iter(first..first + count as u64),
            Column::from_rows(values),
        ))))
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.0.queue.lock().closed = true;
        self.0.changed.notify_all();
    }
}
