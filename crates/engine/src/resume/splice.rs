//! Running a pipeline whose later steps began afresh partway through a pass.
//!
//! A course is a tree of bookmarks in the shape of the pipeline. At some steps it has a splice:
//! there the step goes on from a saved place, and first gives again what the old later steps held.
//! At a `repeat` above such a step it has the round in which that happened.

use super::sketch::Place;
use super::{Bookmark, History, Kind, Wanted, count_to};
use crate::operators::Repeat;
use crate::{Cardinality, Chunk, Operator, Parts, Pass, Plan, Properties, Result, Stream, Task};

/// The number, among the inputs of a step's course, of its splice. That has an input for each lane.
const SPLICE: u64 = u64::MAX;

/// The `course` of a step's inputs, with the step spliced at these places.
pub fn with_splice(course: &Bookmark, places: &[&Place], is_in_lanes: bool) -> Bookmark {
    let mut lanes = Bookmark::of(Kind::GROUP, [is_in_lanes.into()]);
    for (lane, Place { bookmark, wanted }) in (0..).zip(places) {
        let mut place = Bookmark::of(Kind::GROUP, [wanted.next]);
        place.push_rising(&wanted.earlier);
        lanes = lanes.with_input(lane, place.with_input(0, (*bookmark).clone()));
    }
    let own = if course.is_empty() { Bookmark::new(Kind::GROUP) } else { course.clone() };
    own.with_input(SPLICE, lanes)
}

/// The course of a step from those of its inputs. A `repeat` has its `round`.
pub fn course_of(inputs: Vec<Bookmark>, round: Option<u64>) -> Bookmark {
    if inputs.iter().all(Bookmark::is_empty) {
        return Bookmark::default();
    }
    let own = Bookmark::of(Kind::GROUP, round);
    (0..).zip(inputs).fold(own, |own, (number, input)| own.with_input(number, input))
}

pub fn first_round(course: &Bookmark) -> Option<u64> {
    course.numbers().rest().first().copied()
}

fn origin(splice: &Bookmark, lane: u64) -> Place<'_> {
    let (place, mut numbers) = (splice.input(lane), splice.input(lane).numbers());
    Place {
        bookmark: place.input(0),
        wanted: Wanted { next: numbers.one(), earlier: numbers.rising() },
    }
}

/// The position in the step of an element of its splice.
fn source(origin: &Wanted, position: u64) -> u64 {
    let later = || origin.next + (position - origin.earlier.len() as u64);
    origin.earlier.get(position as usize).copied().unwrap_or_else(later)
}

fn of_input(origin: &Wanted, wanted: &Wanted) -> Wanted {
    let given = wanted.earlier.iter().map(|&position| source(origin, position));
    let due = origin.earlier.iter().skip(wanted.next as usize).copied();
    let next = source(origin, wanted.next.max(origin.earlier.len() as u64));
    Wanted { earlier: given.chain(due).collect(), next }
}

/// The step's own place, when later steps see it at `place`.
pub fn beneath<'a>(course: &'a Bookmark, lane: u64, place: Place<'a>) -> Place<'a> {
    let origin = origin(course.input(SPLICE), lane);
    match place.wanted.next {
        0 => origin,
        _ => Place { wanted: of_input(&origin.wanted, &place.wanted), ..place },
    }
}

/// `plan` as it runs on this course.
pub fn apply(plan: &Plan, course: &Bookmark) -> Result<Plan> {
    if course.is_empty() {
        return Ok(plan.clone());
    } else if plan.properties.transparent {
        return apply(&plan.inputs[0], course);
    }
    let inputs = (0..).zip(&plan.inputs).map(|(number, input)| apply(input, course.input(number)));
    let mut inputs: Vec<_> = inputs.collect::<Result<_>>()?;
    let step = match first_round(course) {
        Some(round) => Repeat::resumed(plan, round, inputs.remove(0)),
        None if inputs.iter().zip(&plan.inputs).all(|(new, old)| new.is(old)) => plan.clone(),
        None => plan.with_inputs(inputs)?,
    };
    match course.input(SPLICE) {
        none if none.is_empty() => Ok(step),
        splice => {
            let parts = Parts { inputs: vec![step], ..Parts::default() };
            Plan::new("load_state_dict", Splice(splice.clone()), parts)
        }
    }
}

struct Splice(Bookmark);

impl Splice {
    fn is_in_lanes(&self) -> bool {
        self.0.numbers().one() > 0
    }

    fn origin<'a>(&self, plan: &'a Plan) -> Result<&'a Wanted> {
        plan.memo(|| Ok(origin(&self.0, plan.lane().unwrap_or(0)).wanted))
    }
}

impl Operator for Splice {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 0)
    }

    fn properties(&self) -> Properties {
        Properties { divisible: true, ..Properties::default() }
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        let Wanted { earlier, next } = self.origin(plan)?;
        Ok(match plan.inputs[0].cardinality()? {
            Cardinality::Known(_) if self.is_in_lanes() && plan.lane().is_none() => {
                Cardinality::Unknown
            }
            input => input.map(|len| {
                earlier.partition_point(|&at| at < len) as u64 + len.saturating_sub(*next)
            }),
        })
    }

    fn is_indexed(&self, plan: &Plan) -> Result<bool> {
        Ok(!self.is_in_lanes() && plan.inputs[0].is_indexed()?)
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        let origin = self.origin(plan)?;
        plan.inputs[0].fetch(&Vec::from_iter(positions.iter().map(|&at| source(origin, at))), pass)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let Place { bookmark, mut wanted } = origin(&self.0, plan.lane().unwrap_or(0));
        // Without a bookmark, a last batch was taken to be full.
        if bookmark.is_empty()
            && let Some(len) = plan.inputs[0].cardinality()?.known()
        {
            wanted.earlier.retain(|&at| at < len);
            wanted.next = wanted.next.min(len);
        }
        let input = plan.inputs[0].open(pass)?;
        Ok(Box::new(Spliced { input, origin: wanted, bookmark: bookmark.clone(), due: None }))
    }
}

struct Spliced {
    input: Box<dyn Stream>,
    origin: Wanted,
    bookmark: Bookmark,
    /// The earlier elements, and how many of them have been given. Absent until the input is sought.
    due: Option<(Chunk, usize)>,
}

impl Spliced {
    /// Up to `most` of the earlier elements.
    fn take(&mut self, most: usize) -> Result<Chunk> {
        let (due, given) = match &mut self.due {
            Some(due) => due,
            unset => unset.insert((self.input.seek(&self.bookmark, &self.origin)?, 0)),
        };
        let end = due.len().min(given.saturating_add(most));
        Ok(due.slice(std::mem::replace(given, end)..end))
    }
}

impl Stream for Spliced {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        let due = self.take(want)?;
        if due.is_empty() { self.input.next(want) } else { Ok(Some(Task::Ready(due))) }
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        let due = self.take(count as usize)?.len() as u64;
        Ok(due + self.input.skip(count - due)?)
    }

    fn history(&mut self) -> History {
        let origin = self.origin.clone();
        self.input.history().through(move |wanted| of_input(&origin, wanted))
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        if bookmark.is_empty() {
            return count_to(self, 0, wanted);
        }
        let all = self.input.seek(bookmark, &of_input(&self.origin, wanted))?;
        Ok(self.due.insert((all, wanted.earlier.len())).0.slice(0..wanted.earlier.len()))
    }
}
