//! The place of a stream that takes its elements from numbered inputs by a [`Schedule`], such as
//! files, row groups, rounds or nested datasets.

use std::collections::VecDeque;

use super::route::{Finder, Router, SUPPLY, Trail};
use super::schedule::Schedule;
use super::{Bookmark, History, Journal, Order, Route, Turn, Visit, Wanted, count_to};
use crate::{Chunk, Result, Stream};

/// What the schedule cannot know by itself.
#[derive(Clone, Copy, PartialEq)]
enum Event {
    /// An input was asked for more, and had none.
    Ended,
    /// An input ended with the element before.
    Cut,
    /// So many whole inputs, with so many elements, were passed over unopened.
    Leap(u64, u64),
}

struct Events {
    position: u64,
    schedule: Schedule,
    /// Each with its position.
    later: VecDeque<(u64, Event)>,
    /// The number of inputs, once that is known.
    count: Option<u64>,
}

impl Trail for Events {
    fn follow(&mut self, next: u64, forgets: bool, finder: &mut Finder) -> Route {
        let (mut position, mut schedule, mut used) = (self.position, self.schedule.clone(), 0);
        while position < next {
            let event = self.later.get(used).copied();
            let due = event.filter(|(at, _)| *at == position).map(|(_, event)| event);
            match (schedule.turn(), due) {
                (Turn::Open(_), Some(Event::Leap(inputs, elements))) => {
                    schedule.opened += inputs;
                    (position, used) = (position + elements, used + 1);
                }
                (Turn::Open(input), _) => schedule.open(self.count != Some(input)),
                (Turn::End, _) => unreachable!("what is wanted has been given"),
                (Turn::Take { .. }, Some(_)) => {
                    schedule.end();
                    used += 1;
                }
                (Turn::Take { input, most }, None) => {
                    let count = most.min(event.map_or(next, |(at, _)| at.min(next)) - position);
                    let taken = schedule.current().taken;
                    finder.pass(position + count, |at| (input, taken + (at - position)));
                    schedule.take(count);
                    position += count;
                    if event == Some((position, Event::Cut)) {
                        schedule.end();
                        used += 1;
                    }
                }
            }
        }
        let open = schedule.open_slots().map(|slot| (slot.input, slot.taken));
        let nexts = open.chain([(SUPPLY, schedule.opened)]).collect();
        let route = Route { nexts, note: schedule.save(), ..Route::default() };
        if forgets {
            self.later.drain(..used);
            (self.position, self.schedule) = (position, schedule);
        }
        route
    }

    fn begin_at(&mut self, next: u64, route: &Route) {
        self.position = next;
        self.schedule.load(&route.note);
    }
}

/// Tells a stream whose turn it is, and keeps its history. The stream says how each turn went.
pub struct Weaver {
    schedule: Schedule,
    position: u64,
    journal: Journal<Router<Events>>,
}

impl Weaver {
    pub fn new(order: Order) -> Self {
        Self { schedule: Schedule::new(order), position: 0, journal: Journal::default() }
    }

    /// Starts with input number `first`.
    #[must_use]
    pub fn starting_at(mut self, first: u64) -> Self {
        self.schedule.opened = first;
        self
    }

    #[inline]
    pub fn turn(&mut self) -> Turn {
        self.schedule.turn()
    }

    /// How many inputs have been opened.
    pub fn count_opened(&self) -> u64 {
        self.schedule.opened
    }

    /// Whether `input` has been opened and has not ended.
    pub fn is_open(&self, input: u64) -> bool {
        self.schedule.open_slots().any(|slot| slot.input == input)
    }

    /// Says whether the input of a [`Turn::Open`] exists. If not, nor does any later one.
    pub fn opened(&mut self, exists: bool) {
        if !exists {
            self.journal.write(|log| log.trail.count = Some(self.schedule.opened));
        }
        self.schedule.open(exists);
    }

    /// How far a seek must read a visit's input. One that has ended is read only as far as it is
    /// wanted.
    pub fn end_of(&self, visit: &Visit) -> u64 {
        let last = visit.wanted.earlier.last().filter(|_| !self.is_open(visit.input));
        last.map_or(visit.wanted.next, |last| last + 1)
    }

    /// Keeps the history of an input, which is asked for only if the stream keeps one.
    pub fn watch(&self, input: u64, history: impl FnOnce() -> History) {
        if let Some(history) = self.journal.is_kept().then(history).filter(History::is_kept) {
            self.journal.write(|log| _ = log.inputs.insert(input, history));
        }
    }

    /// Instead of a [`Turn::Open`] in a sequence, whole `inputs` were passed over.
    pub fn leapt(&mut self, inputs: u64, elements: u64) {
        self.note(Event::Leap(inputs, elements));
        self.schedule.opened += inputs;
        self.position += elements;
    }

    /// The input of a [`Turn::Take`] gave `count` elements.
    #[inline]
    pub fn took(&mut self, count: u64) {
        self.schedule.take(count);
        self.position += count;
    }

    /// Like `took`, when the input is known to end with these. `count` is at least 1, and the
    /// order is no cycle.
    pub fn took_last(&mut self, count: u64) {
        self.took(count);
        self.note(Event::Cut);
        self.schedule.end();
    }

    /// The input of a [`Turn::Take`] had no more.
    pub fn ended(&mut self) {
        self.note(Event::Ended);
        self.schedule.end();
    }

    fn note(&self, event: Event) {
        self.journal.write(|log| log.trail.later.push_back((self.position, event)));
    }

    /// `supply` is the history of the stream that has an element for each input, if there is one.
    pub fn history(&self, supply: History) -> History {
        let schedule = self.schedule.clone();
        let events = Events { position: 0, schedule, later: VecDeque::new(), count: None };
        self.journal.begin(Router::new(events, [(SUPPLY, supply)]))
    }

    /// Goes to a bookmark, unless it is empty. The stream must then seek the route's visits.
    pub fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Option<Route>> {
        let Some(route) = Route::read(bookmark, wanted)? else { return Ok(None) };
        self.journal.write(|log| log.begin_at(wanted, &route));
        self.position = wanted.next;
        self.schedule.load(&route.note);
        Ok(Some(route))
    }
}

/// A stream whose [`Weaver`] is all of its place, since its inputs follow from their numbers.
pub trait Woven: Stream {
    fn weaver(&mut self) -> &mut Weaver;

    /// Takes each visit's input to its place, keeps those that the weaver has open, and gives the
    /// earlier elements that are wanted of each.
    fn seek_inputs(&mut self, visits: &[Visit]) -> Result<Vec<Chunk>>;

    /// The stream's [`Stream::seek`].
    fn seek_woven(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        let Some(route) = self.weaver().seek(bookmark, wanted)? else {
            return count_to(self, 0, wanted);
        };
        let mut visits = route.visits(bookmark);
        visits.retain(|visit| visit.input != SUPPLY);
        let chunks = self.seek_inputs(&visits)?;
        route.pick(&visits, chunks)
    }
}
