//! The worker processes of one function.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use headrace_engine::Result;
use headrace_engine::runtime::activity::{self, Context};
use headrace_engine::runtime::{check_cancelled, generation, pool, spawn_feeder};
use headrace_engine::sync::{Condvar, Mutex};
use pyo3::prelude::*;

use super::asking::ask;
use super::worker::{Reply, Request, Shipment, Worker};
use crate::interpreter::Callback;
use crate::waiting::SLICE;

/// The processes of one function. They start with its first call, and end when it is dropped.
pub struct Workers {
    pub count: usize,
    crew: Mutex<(u32, Arc<Crew>)>,
}

#[derive(Default)]
struct Crew {
    /// Those that are idle, and how many are not.
    workers: Mutex<(VecDeque<Worker>, usize)>,
    returned: Condvar,
    latest: Mutex<Option<Latest>>,
    /// Each worker's latest account of what it has fused, by its process id.
    fusion: Mutex<BTreeMap<u32, Vec<u8>>>,
}

/// The function as it was when it was last pickled.
struct Latest {
    shipment: Arc<Shipment>,
    run: u64,
    next_check: Instant,
}

impl Workers {
    pub fn new(count: usize) -> Self {
        Self { count, crew: Mutex::new((generation(), Arc::default())) }
    }

    /// The function's result for each row, from whichever worker is free.
    pub fn call_each(&self, function: &Callback, request: Request) -> Result<Reply> {
        /// A trip to a worker costs far more than one to a thread, so pieces are made this much larger.
        const LARGER: u32 = 16;
        let (reply, spent) = pool::busy(|| {
            let crew = self.crew();
            let shipment = crew.shipment(function)?;
            let _span = activity::span("worker processes");
            let mut worker = crew.take(self.count)?;
            let reply = worker.call_each(&shipment, request);
            crew.fusion.lock().insert(worker.id(), std::mem::take(&mut worker.fusion));
            crew.give_back(Some(worker).filter(Worker::is_sound));
            reply
        });
        pool::discount(spent - spent / LARGER);
        reply
    }

    /// Starts them all in the background. `on_ready` hears of each, once it has loaded the function.
    pub fn start(
        &self,
        function: &Callback,
        on_ready: impl Fn(Result<()>) + Clone + Send + 'static,
    ) -> Result<()> {
        let crew = self.crew();
        let shipment = crew.shipment(function)?;
        for _ in 0..self.count {
            let mut worker = Worker::start()?;
            let (crew, shipment, on_ready) = (crew.clone(), shipment.clone(), on_ready.clone());
            crew.workers.lock().1 += 1;
            spawn_feeder(move || {
                let nothing = Request { rows: Vec::new(), calls: &mut [], seeds: &[], pickler: "" };
                let loaded = worker.call_each(&shipment, nothing);
                crew.give_back(Some(worker).filter(Worker::is_sound));
                on_ready(loaded.map(drop));
            })?;
        }
        Ok(())
    }

    /// The lines of `explain` on the image work that they have fused so far.
    pub fn fusion(&self) -> Vec<String> {
        let accounts: Vec<_> = self.crew().fusion.lock().values().cloned().collect();
        ask(|module| module.call_method1("describe_fusion", (accounts,))?.extract())
            .unwrap_or_default()
    }

    /// The child of a fork starts workers of its own.
    fn crew(&self) -> Arc<Crew> {
        let mut crew = self.crew.lock();
        if crew.0 != generation() {
            std::mem::forget(std::mem::replace(&mut *crew, (generation(), Arc::default())));
        }
        crew.1.clone()
    }
}

impl Crew {
    /// Pickles the function for each new pass, and now and then within one, to notice changes.
    fn shipment(&self, function: &Callback) -> Result<Arc<Shipment>> {
        const SHORTEST_REST: Duration = Duration::from_millis(200);
        const REST_PER_COST: u32 = 200;
        let run = Context::with_run(|run| run.uid).unwrap_or(0);
        let mut latest = self.latest.lock();
        let (start, known) = (Instant::now(), latest.as_ref());
        let in_this_pass = known.filter(|known| known.run >= run);
        if let Some(known) = in_this_pass.filter(|known| start < known.next_check) {
            return Ok(known.shipment.clone());
        }
        let shipment =
            match (Shipment::of(function, known.map(|known| &known.shipment)), in_this_pass) {
                (Ok(shipment), _) => shipment,
                // The program may be in the middle of changing what the function captured.
                (Err(_), Some(known)) => known.shipment.clone(),
                (Err(error), None) => return Err(error),
            };
        let next_check = Instant::now() + SHORTEST_REST.max(start.elapsed() * REST_PER_COST);
        let run = known.map_or(run, |known| known.run.max(run));
        *latest = Some(Latest { shipment: shipment.clone(), run, next_check });
        Ok(shipment)
    }

    fn take(&self, count: usize) -> Result<Worker> {
        let mut workers = self.workers.lock();
        loop {
            check_cancelled()?;
            let (idle, busy) = &mut *workers;
            while idle.len() + *busy < count {
                idle.push_back(Worker::start()?);
            }
            if let Some(worker) = idle.pop_front() {
                *busy += 1;
                return Ok(worker);
            }
            self.returned.wait_for(&mut workers, SLICE);
        }
    }

    fn give_back(&self, worker: Option<Worker>) {
        let (idle, busy) = &mut *self.workers.lock();
        idle.extend(worker);
        *busy -= 1;
        self.returned.notify_one();
    }
}
