//! The parent's end of one worker.

use std::ffi::OsString;
use std::fs::File;
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::{Duration, Instant};

use headrace_engine::cache::{self, Access, Cursor, Put};
use headrace_engine::runtime::{activity, check_cancelled, generation};
use headrace_engine::{Call, Error, ErrorKind, Result, Value};
use pyo3::prelude::*;

use super::asking::ask;
use super::message::{self, Header, Outgoing};
use super::system::{self, Channel, own};
use crate::interpreter::{self, Callback};
use crate::{errors, values};

/// A pickled function, in memory that all its workers share.
pub struct Shipment {
    pub fingerprint: String,
    file: File,
}

impl Shipment {
    /// The function as it is now, which may be as it was.
    pub fn of(function: &Callback, known: Option<&Arc<Self>>) -> Result<Arc<Self>> {
        let packed: Option<(String, i32)> = ask(|module| {
            let fingerprint = known.map(|known| &known.fingerprint);
            module.call_method1("pack", (function.get(module.py())?, fingerprint))?.extract()
        })?;
        match packed {
            Some((fingerprint, file)) => Ok(Arc::new(Self { fingerprint, file: own(file)? })),
            None => known.cloned().ok_or_else(|| Error::internal("a function was not pickled")),
        }
    }
}

/// Elements for a worker, none of them failed, with a call and a seed for each.
pub struct Request<'a> {
    pub rows: Vec<Value>,
    pub calls: &'a mut [Call],
    pub seeds: &'a [u64],
    /// The function of `headrace._processes` that pickles the objects among them.
    pub pickler: &'static str,
}

pub struct Reply {
    pub rows: Vec<Value>,
    /// A generator that the calls drew from.
    pub drawn: Option<String>,
}

pub struct Worker {
    child: Child,
    channel: Channel,
    exchange: File,
    /// The fingerprint of the function that it has.
    loaded: Option<String>,
    /// Whether it owes an answer.
    is_busy: bool,
    generation: u32,
    /// Its latest account of the image work that it has fused, pickled. Empty if there is none.
    pub fusion: Vec<u8>,
}

impl Worker {
    pub fn start() -> Result<Self> {
        let (words, variables, exchange): (Vec<OsString>, Vec<(OsString, OsString)>, i32) =
            ask(|module| module.call_method0("how_to_start")?.extract())?;
        let exchange = own(exchange)?;
        let mut command = Command::new(&words[0]);
        let channel = Channel::to(command.args(&words[1..]).envs(variables))?;
        let child = command.spawn().map_err(|error| {
            Error::plan(format!("cannot start {} as a worker: {error}", words[0].display()))
        })?;
        Ok(Self {
            child,
            channel,
            exchange,
            loaded: None,
            is_busy: false,
            generation: generation(),
            fusion: Vec::new(),
        })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn is_sound(&self) -> bool {
        !self.is_busy
    }

    pub fn call_each(&mut self, shipment: &Shipment, request: Request) -> Result<Reply> {
        let Request { rows, calls, seeds, pickler } = request;
        let mut message = Outgoing::new(&self.exchange);
        message.pending.put_number(rows.len() as u64);
        seeds.iter().for_each(|seed| message.pending.put_number(*seed));
        for (row, &Call { seed, element, draws, exact }) in rows.into_iter().zip(&*calls) {
            for number in [seed, element, draws.into(), exact.into()] {
                message.pending.put_number(number);
            }
            message.put(&row)?;
        }
        let header = message.finish(pickler)?;
        let header = self.exchange(shipment, &header)?;

        let (body, codec) = message::read(&self.exchange, &header)?;
        let mut reply = Cursor::new(&body);
        match reply.text()? {
            "" => {}
            reason => return Err(Error::plan(reason)),
        }
        let mut rows = Vec::with_capacity(calls.len());
        for call in calls {
            call.draws = reply.number()? as u32;
            let (raised, value) = (reply.byte()? != 0, codec.read(&mut reply)?);
            rows.push(if raised { Value::Failed(as_error(value)) } else { value });
        }
        activity::count_cpu(Duration::from_nanos(reply.number()?));
        reply.list(|reply| {
            let access = Access::ALL[usize::from(reply.byte()?)];
            reply.text().map(|text| cache::note(access, text))
        })?;
        let drawn = Some(reply.text()?.to_owned()).filter(|name| !name.is_empty());
        self.fusion = reply.bytes()?.to_vec();
        Ok(Reply { rows, drawn })
    }

    fn exchange(&mut self, shipment: &Shipment, request: &Header) -> Result<Header> {
        /// An abandoned call may go on for this long before its worker is replaced.
        const GRACE: Duration = Duration::from_secs(2);
        self.is_busy = true;
        if self.loaded.as_ref() != Some(&shipment.fingerprint) {
            self.channel.send_files(&self.exchange, &shipment.file)?;
            self.loaded = Some(shipment.fingerprint.clone());
        }
        if self.channel.send(request).is_err() {
            return Err(self.death());
        }
        let mut abandoned = None;
        loop {
            match self.channel.receive() {
                Ok(Some(reply)) => {
                    self.is_busy = false;
                    return Ok(reply);
                }
                // A child of the worker may hold the channel open after the worker has died.
                Ok(None) if matches!(self.child.try_wait(), Ok(None)) => {}
                _ => return Err(self.death()),
            }
            if check_cancelled().is_err()
                && abandoned.get_or_insert_with(Instant::now).elapsed() > GRACE
            {
                return Err(Error::cancelled());
            }
        }
    }

    /// It is no one element's fault, so it is not of a kind that `ignore_errors` passes over.
    fn death(&mut self) -> Error {
        let start = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && start.elapsed() < Duration::from_secs(1)
        {
            std::thread::sleep(Duration::from_millis(2));
        }
        let status = self.child.try_wait().ok().flatten();
        let how = status.map_or("it stopped answering".into(), |status| status.to_string());
        let remedy = match status.is_some_and(system::may_have_run_out_of_memory) {
            true => "The system does that when memory runs out; try fewer processes",
            false => "See what it printed, or run without processes= to find the fault",
        };
        Error::new(ErrorKind::Internal, format!("worker process {} died ({how})", self.child.id()))
            .remedy(remedy)
    }
}

fn as_error(exception: Value) -> Error {
    let error = interpreter::attach(|py| {
        Ok(errors::from_python(py, PyErr::from_value(values::to_python(py, exception)?)))
    });
    error.unwrap_or_else(|error| error)
}

impl Drop for Worker {
    fn drop(&mut self) {
        if self.generation == generation() {
            _ = self.child.kill();
            _ = self.child.wait();
        }
    }
}
