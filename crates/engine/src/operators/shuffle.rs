//! `shuffle`: a permutation of positions where the input is indexed, and a buffer where it is not.

use std::time::Duration;

use serde::Serialize;

use super::reservoir::{self, Reservoir};
use crate::random::{self, Permutation, Rng, mix};
use crate::resume::draws::{Draws, draw, generator_at};
use crate::resume::route::Router;
use crate::resume::{Bookmark, History, Journal, Route, Wanted, count_to};
use crate::runtime::{ReadAhead, activity, check_cancelled};
use crate::{
    Cardinality, Chunk, Error, Operator, Parts, Pass, Plan, Properties, Result, Stream, Task,
};

crate::parameters! {
    #[derive(Serialize)]
    pub struct Shuffle as "shuffle" {
        buffer_size: Option<usize> = None,
        seed: Option<u64> = None,
        reshuffle_each_iteration: bool = true,
    }
}

impl Operator for Shuffle {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        if self.buffer_size == Some(0) {
            return Err(Error::plan("buffer_size must be at least 1"));
        }
        parts.expect(1, 0)
    }

    fn properties(&self) -> Properties {
        let permutes = self.buffer_size != Some(1);
        Properties {
            permutes,
            random: permutes && self.reshuffle_each_iteration,
            scatters: true,
            ..Properties::default()
        }
    }

    fn seed(&self) -> Option<u64> {
        self.seed
    }

    /// Sinks as near to the source as it can, where elements are positions or raw records.
    fn lower(&self, plan: &Plan) -> Result<Option<Plan>> {
        let input = &plan.inputs[0];
        if !plan.properties.permutes {
            return Ok(Some(input.clone()));
        }
        if input.properties.row_wise || input.properties.repeats {
            return input.with_inputs(vec![plan.with_inputs(input.inputs.clone())?]).map(Some);
        }
        if self.buffer_size.is_none() && !input.properties.mixes_fully && !plan.is_indexed()? {
            return Err(Error::plan(format!(
                "{} gives a stream, which can only be shuffled through a buffer",
                input.name
            ))
            .remedy(
                "Pass a buffer_size, such as shuffle(10_000), or shuffle earlier in the pipeline",
            ));
        }
        Ok(None)
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        plan.inputs[0].cardinality()
    }

    fn is_indexed(&self, plan: &Plan) -> Result<bool> {
        Ok(plan.inputs[0].indexed_len()?.is_some())
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        let len = plan
            .cardinality()?
            .known()
            .ok_or_else(|| Error::internal("an endless input was permuted"))?;
        let permutation = Permutation::new(len, super::key_of(plan, pass));
        plan.inputs[0].fetch(&permutation.get_all(positions), pass)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let (input, key) = (&plan.inputs[0], super::key_of(plan, pass));
        let needs_buffer = !input.properties.mixes_fully;
        let mixing_key = if needs_buffer { mix(key, 1) } else { key };
        let source = match input.operator.stream_mixed(input, mixing_key, pass)? {
            Some(mixed) if !needs_buffer => return Ok(input.guard(mixed)),
            Some(mixed) => input.guard(mixed),
            None => input.open(pass)?,
        };
        let prepared = super::each_chunk(source, |chunk| Ok(reservoir::prepare(chunk)));
        Ok(Box::new(Buffered {
            input: ReadAhead::new(prepared, plan.step.input_pace.clone(), pass),
            size: self.buffer_size.unwrap_or(usize::MAX),
            held: Reservoir::default(),
            stopped: None,
            rng: random::rng(key),
            read: 0,
            journal: Journal::default(),
            pass: pass.clone(),
        }))
    }

    fn explain(&self, plan: &Plan) -> Vec<String> {
        let how = if plan.is_indexed().unwrap_or(false) {
            "a full permutation of positions, holding no elements"
        } else if plan.inputs[0].properties.mixes_fully {
            "a full permutation, once all of the input is stored"
        } else {
            "through a buffer"
        };
        vec![how.into()]
    }
}

struct Buffered {
    input: ReadAhead,
    size: usize,
    held: Reservoir,
    /// How the input ended. An error is raised once the elements before it are out.
    stopped: Option<Result<()>>,
    rng: Rng,
    read: u64,
    journal: Journal<Router<Draws>>,
    pass: Pass,
}

impl Buffered {
    /// Tops up the buffer. It gives up, with false, rather than hold back drawn elements by waiting.
    #[inline]
    fn fill(&mut self) -> Result<bool> {
        while self.held.len() < self.size {
            if self.held.has_waiting() {
                self.held.admit();
            } else if self.stopped.is_some() {
                break;
            } else if self.held.drawn() > 0 && !self.input.wait(Duration::ZERO) {
                return Ok(false);
            } else {
                self.read()?;
            }
        }
        Ok(true)
    }

    fn read(&mut self) -> Result<()> {
        self.check_memory()?;
        match self.input.chunk(usize::MAX) {
            Ok(Some(chunk)) => {
                self.read += chunk.len() as u64;
                self.held.offer(chunk);
            }
            end => {
                self.journal.write(|log| log.trail.stop = self.read);
                self.stopped = Some(end.map(drop));
            }
        }
        Ok(())
    }

    fn check_memory(&self) -> Result<()> {
        let bytes = self.held.held_bytes();
        if self.pass.check_fits(bytes, "").is_ok() {
            return Ok(());
        }
        let needed = (bytes / self.held.len().max(1)).saturating_mul(self.size).max(bytes);
        self.pass.check_fits(needed, &format!("a buffer of {} elements", self.size))
    }
}

impl Stream for Buffered {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        check_cancelled()?;
        if self.held.len() == 0 && self.stopped.is_none() {
            let _note = activity::note(format!("filling its buffer of {} elements", self.size));
            self.fill()?;
            self.check_memory()?;
        }
        if self.stopped.is_none() {
            self.held.compact()?;
        }
        while self.held.drawn() < want && self.fill()? && self.held.len() > 0 {
            self.held.draw(draw(&mut self.rng, self.held.len()));
            if self.held.len() + 1 == self.size {
                let index = || draw(&mut self.rng, self.size);
                self.held.exchange(want - self.held.drawn(), index);
            }
        }
        if self.held.drawn() == 0 {
            return self.stopped.clone().unwrap_or(Ok(())).map(|()| None);
        }
        self.held.hand_on().map(Some)
    }

    fn history(&mut self) -> History {
        let draws = Draws::new(self.size, self.rng.clone());
        self.journal.begin(Router::new(draws, [(0, self.input.history())]))
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        let Some(route) = Route::read(bookmark, wanted)? else { return count_to(self, 0, wanted) };
        self.journal.write(|log| log.begin_at(wanted, &route));
        let _note = activity::note(format!("reading its {} held elements again", route.held.len()));
        let visit = route.visits(bookmark).remove(0);
        let all = self.input.seek(visit.bookmark, &visit.wanted)?;
        (self.rng, self.read) = (generator_at(&route), visit.wanted.next);
        self.held.offer(reservoir::prepare(visit.wanted.select(&all, route.held.iter().copied())?));
        while self.held.has_waiting() {
            self.held.admit();
        }
        visit.wanted.select(&all, route.sources.iter().map(|&(_, position)| position))
    }
}
