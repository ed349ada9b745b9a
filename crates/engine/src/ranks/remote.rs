//! `on_ray`: the input, computed by workers that hold copies of it.
//!
//! The transport is two functions. The first takes a request as JSON text and returns a handle.
//! The second takes the handle and gives the next element of [`super::served`], or `None`.

use std::num::NonZeroUsize;

use serde::Deserialize;
use serde_json::json;

use super::served::{GAP, Note, SOUND};
use super::{Distribute, Portion};
use crate::data::stack::stack_chunk;
use crate::plan::Seeds;
use crate::runtime::{pool, replay};
use crate::{
    Cardinality, Chunk, Column, Element, Error, Id, Json, Operator, Parts, Pass, Plan, Properties,
    Result, Spec, Stream, Task, Value,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Remote {
    actors: NonZeroUsize,
}

/// One request, whose answer is being read.
struct Answer {
    plan: Plan,
    pass: Pass,
    handle: Value,
}

fn call(plan: &Plan, function: usize, argument: Value, pass: &Pass) -> Value {
    let mut calls = pass.calls(plan, &[Id::at(0)]);
    let apply = || plan.functions[function].apply(Column::Rows(vec![argument]), &mut calls);
    pool::blocking(apply).get(0)
}

impl Answer {
    fn ask(plan: &Plan, pass: &Pass, mut request: Json) -> Result<Self> {
        let steps = Seeds::unseeded(&plan.as_written().inputs[0]).into_iter();
        request["seeds"] = steps.map(|step| format!("{:x}", pass.seed(step))).collect();
        (request["epoch"], request["number"]) = (pass.epoch.into(), pass.number.into());
        let handle = call(plan, 0, Value::Str(request.to_string().into()), pass).into_result()?;
        Ok(Self { plan: plan.clone(), pass: pass.clone(), handle })
    }

    /// The next batch, of which so many workers each give a part.
    fn joined(&self, parts: usize) -> Result<Option<Chunk>> {
        let blocks: Option<Vec<_>> = (0..parts).map(|_| self.block()).collect::<Result<_>>()?;
        let Some(parts) = blocks.map(Chunk::concat).transpose()? else { return Ok(None) };
        let id = parts.ids[0];
        let rows =
            parts.column.into_rows().into_iter().map(|part| Column::unstack(part.into_result()?));
        let value = match rows.collect::<Result<_>>().and_then(Column::concat) {
            Ok(column) => {
                stack_chunk(Chunk { ids: vec![id; column.len()], column }, &self.pass)?.value
            }
            Err(error) => Value::Failed(error),
        };
        Ok(Some(Chunk::from_iter([Element { id, value }])))
    }

    fn block(&self) -> Result<Option<Chunk>> {
        let next = || call(&self.plan, 1, self.handle.clone(), &self.pass);
        let block = match next().into_result()? {
            Value::None => return Ok(None),
            Value::Nest(_, parts) => <[Value; 3]>::try_from(parts).ok(),
            _ => None,
        };
        let Some([Value::Nest(_, rows), Value::Tensor(notes), drew]) = block else {
            return Err(Error::internal("a worker's answer is not a block"));
        };
        if drew.truth()? {
            self.plan.note_draws(&self.pass);
        }
        let notes: &[Note] = notes.items::<u64>()?.as_chunks().0;
        let element = |(row, &[key, record, state]): (Value, &Note)| {
            let value = match (state != SOUND).then(next) {
                Some(Value::Failed(error)) if state == GAP => Value::Failed(error.gap()),
                other => other.unwrap_or(row),
            };
            Element { id: Id { key, record, file: None }, value }
        };
        Ok(Some(rows.into_iter().zip(notes).map(element).collect()))
    }
}

impl Remote {
    /// Among how many workers the lanes of the input are divided, if they can be.
    fn lane_parts(&self, plan: &Plan) -> Result<Option<usize>> {
        for count in (2..=self.actors.get()).rev() {
            if Distribute::part_of_lanes(&plan.inputs[0], Portion { index: 0, count })?.is_some() {
                return Ok(Some(count));
            }
        }
        Ok(None)
    }
}

impl Operator for Remote {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 2)
    }

    fn properties(&self) -> Properties {
        Properties { sequential: true, ..Properties::default() }
    }

    /// It draws nothing itself, and must not shift the seeds of later steps.
    fn seed(&self) -> Option<u64> {
        Some(0)
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        plan.inputs[0].cardinality()
    }

    fn is_indexed(&self, plan: &Plan) -> Result<bool> {
        plan.inputs[0].is_indexed()
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        let answer = Answer::ask(plan, pass, json!({ "positions": positions }))?;
        let blocks = std::iter::from_fn(|| answer.block().transpose());
        Chunk::concat(blocks.collect::<Result<_>>()?)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let (parts, plan, pass) = (self.lane_parts(plan)?, plan.clone(), pass.clone());
        Ok(Box::new(Blocks { plan, pass, parts, start: 0, answer: None, held: None }))
    }

    fn spec(&self, plan: &Plan) -> Spec {
        plan.inputs[0].spec()
    }

    /// The number of workers changes nothing.
    fn identity(&self, _plan: &Plan) -> Result<String> {
        Ok(String::new())
    }

    fn explain(&self, plan: &Plan) -> Vec<String> {
        let how = match self.lane_parts(plan) {
            Ok(Some(parts)) => format!("; {parts} of them each run a part of the lanes"),
            _ if self.actors.get() == 1 || plan.is_indexed().unwrap_or(true) => String::new(),
            _ => "; each reads the whole stream, unless it ends in batch and distribute(lanes=)"
                .into(),
        };
        vec![format!("the steps above run on {} Ray actors{how}", self.actors)]
    }
}

struct Blocks {
    plan: Plan,
    pass: Pass,
    /// See [`Remote::lane_parts`].
    parts: Option<usize>,
    start: u64,
    answer: Option<Answer>,
    /// What is left of the last block.
    held: Option<Chunk>,
}

impl Stream for Blocks {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        let answer = match &mut self.answer {
            Some(answer) => answer,
            unset => {
                let batched = self.plan.inputs[0].any_step(|step| step.batches);
                let request =
                    json!({ "start": self.start, "batched": batched, "parts": self.parts });
                unset.insert(Answer::ask(&self.plan, &self.pass, request)?)
            }
        };
        let receive = || self.parts.map_or_else(|| answer.block(), |parts| answer.joined(parts));
        let Some(block) = self.held.take().map_or_else(receive, |held| Ok(Some(held)))? else {
            return Ok(None);
        };
        if block.len() <= want {
            return Ok(Some(Task::Ready(block)));
        }
        self.held = Some(block.slice(want..block.len()));
        Ok(Some(Task::Ready(block.slice(0..want))))
    }

    /// A stream of unknown length is counted here, without its pure work.
    fn skip(&mut self, count: u64) -> Result<u64> {
        if self.answer.is_some() {
            return replay(self, count);
        }
        let wanted = self.start.saturating_add(count);
        let input = &self.plan.inputs[0];
        let reached = match input.cardinality()? {
            Cardinality::Unknown => input.open(&self.pass)?.skip(wanted)?,
            len => wanted.min(len.known().unwrap_or(u64::MAX)),
        };
        Ok(reached - std::mem::replace(&mut self.start, reached))
    }
}
