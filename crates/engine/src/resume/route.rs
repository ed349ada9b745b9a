//! The history of a step that hands its inputs' elements on, and decides only which come when.

use std::collections::BTreeMap;

use super::{Bookmark, History, Kind, Log, Numbers, Wanted, join};
use crate::{Chunk, Result};

/// The number of the stream that has an element for each of the other inputs, as the datasets of
/// `flat_map` do.
pub const SUPPLY: u64 = u64::MAX;

/// An input, and a position in it.
pub type Source = (u64, u64);

/// Where a step stands, and where its earlier elements came from.
#[derive(Clone, Default)]
pub struct Route {
    /// One for each earlier element.
    pub(crate) sources: Vec<Source>,
    /// The next position of each input that is open, or that an earlier element came from.
    pub(crate) nexts: BTreeMap<u64, u64>,
    /// The elements of input 0 that the step itself holds.
    pub(crate) held: Vec<u64>,
    /// Whatever else the step needs.
    pub(crate) note: Vec<u64>,
}

/// One input, as a seek needs it.
pub struct Visit<'a> {
    pub input: u64,
    pub wanted: Wanted,
    pub bookmark: &'a Bookmark,
}

/// Makes a difference that may be negative into a number that is as small.
fn fold_sign(difference: u64) -> u64 {
    (difference << 1) ^ ((difference as i64 >> 63) as u64)
}

fn unfold_sign(number: u64) -> u64 {
    (number >> 1) ^ (number & 1).wrapping_neg()
}

impl Route {
    /// For a step with one input.
    pub(crate) fn at(next: u64) -> Self {
        Self { nexts: [(0, next)].into(), ..Self::default() }
    }

    /// What is wanted of each input, the supply last.
    fn wanted(&self) -> BTreeMap<u64, Wanted> {
        let mut earlier = BTreeMap::from([(0, self.held.clone())]);
        for &(input, position) in &self.sources {
            earlier.entry(input).or_default().push(position);
        }
        earlier.insert(SUPPLY, self.nexts.range(..SUPPLY).map(|(input, _)| *input).collect());
        let wanted = |(&input, &next): (&u64, &u64)| {
            (input, Wanted::new(earlier.remove(&input).unwrap_or_default(), next))
        };
        self.nexts.iter().map(wanted).collect()
    }

    /// The inputs in their order, the supply last. `bookmark` is the one that the route is from.
    pub fn visits<'a>(&self, bookmark: &'a Bookmark) -> Vec<Visit<'a>> {
        let visit = |(input, wanted)| Visit { input, wanted, bookmark: bookmark.input(input) };
        self.wanted().into_iter().map(visit).collect()
    }

    /// The step's earlier elements, out of what each of the `visits` gave.
    pub fn pick(&self, visits: &[Visit], chunks: Vec<Chunk>) -> Result<Chunk> {
        if self.sources.is_empty() {
            return join(Vec::new());
        }
        let mut starts = vec![0];
        chunks.iter().for_each(|chunk| starts.push(starts[starts.len() - 1] + chunk.len()));
        let row = |&(input, position): &Source| {
            let number = visits.partition_point(|visit| visit.input < input);
            starts[number] + visits[number].wanted.earlier.partition_point(|&at| at < position)
        };
        join(chunks)?.gather(&Vec::from_iter(self.sources.iter().map(row)))
    }

    /// Each source is written as how far it is from what its input's last one suggests, which
    /// mostly is 0 or takes one byte.
    fn save(&self, wanted: &Wanted) -> Bookmark {
        let (mut bookmark, inputs) =
            (Bookmark::new(Kind::ROUTE), Vec::from_iter(self.nexts.keys()));
        bookmark.push_rising(&Vec::from_iter(self.nexts.keys().copied()));
        self.nexts.values().for_each(|&next| bookmark.push(next));
        bookmark.push_list(&self.note);
        bookmark.push_list(&Vec::from_iter(self.held.iter().map(|held| self.nexts[&0] - held)));
        let number = |input: &u64| inputs.partition_point(|other| *other < input);
        let (mut offsets, mut changes) = (vec![0u64; inputs.len()], Vec::new());
        for ((input, position), at) in self.sources.iter().zip(&wanted.earlier) {
            let (number, offset) = (number(input), position.wrapping_sub(*at));
            bookmark.push(number as u64);
            changes.push(offset.wrapping_sub(std::mem::replace(&mut offsets[number], offset)));
        }
        changes.into_iter().for_each(|change| bookmark.push(fold_sign(change)));
        bookmark
    }

    pub(crate) fn load(mut numbers: Numbers, wanted: &Wanted) -> Self {
        let inputs = numbers.rising();
        let nexts = BTreeMap::from_iter(inputs.iter().map(|&input| (input, numbers.one())));
        let note = numbers.list();
        let held = numbers.list().into_iter().map(|age| nexts[&0] - age).collect();
        let chosen = Vec::from_iter(wanted.earlier.iter().map(|_| numbers.one() as usize));
        let mut offsets = vec![0u64; inputs.len()];
        let source = |(number, at): (usize, &u64)| {
            offsets[number] = offsets[number].wrapping_add(unfold_sign(numbers.one()));
            (inputs[number], at.wrapping_add(offsets[number]))
        };
        let sources = chosen.into_iter().zip(&wanted.earlier).map(source).collect();
        Self { sources, nexts, held, note }
    }

    /// The route in `bookmark`, unless that is empty.
    pub(crate) fn read(bookmark: &Bookmark, wanted: &Wanted) -> Result<Option<Self>> {
        Ok(bookmark.read(Kind::ROUTE)?.map(|numbers| Self::load(numbers, wanted)))
    }
}

/// Collects the sources of the earlier elements as a [`Trail`] goes by them.
pub struct Finder<'a> {
    left: &'a [u64],
    sources: Vec<Source>,
}

impl Finder<'_> {
    /// Tells it that `source` gives the sources of the positions before `end` that it has not seen.
    #[inline]
    pub fn pass(&mut self, end: u64, source: impl Fn(u64) -> Source) {
        while let [position, later @ ..] = self.left
            && *position < end
        {
            self.sources.push(source(*position));
            self.left = later;
        }
    }
}

/// A step's decisions since some position.
pub trait Trail: Send + 'static {
    /// Goes through them up to the position `next`, and gives the route there without its sources.
    /// If it `forgets`, the trail then begins there.
    fn follow(&mut self, next: u64, forgets: bool, finder: &mut Finder) -> Route;

    /// Begins at a route that `follow` gave for `next`.
    fn begin_at(&mut self, next: u64, route: &Route);
}

pub struct Router<T> {
    pub trail: T,
    pub inputs: BTreeMap<u64, History>,
    /// Where the trail begins.
    start: (Wanted, Route),
}

impl<T: Trail> Router<T> {
    pub fn new(trail: T, inputs: impl IntoIterator<Item = (u64, History)>) -> Self {
        Self { trail, inputs: inputs.into_iter().collect(), start: Default::default() }
    }

    /// Notes that the stream has been sought.
    pub fn begin_at(&mut self, wanted: &Wanted, route: &Route) {
        self.trail.begin_at(wanted.next, route);
        self.start = (wanted.clone(), route.clone());
    }

    fn route(&mut self, wanted: &Wanted, forgets: bool) -> Route {
        let (start, known) = &self.start;
        let (old, left) =
            wanted.earlier.split_at(wanted.earlier.partition_point(|&at| at < start.next));
        let source = |at: &u64| {
            known.sources[start.earlier.binary_search(at).expect("what is wanted was kept")]
        };
        let mut finder = Finder { left, sources: old.iter().map(source).collect() };
        let mut route = self.trail.follow(wanted.next, forgets, &mut finder);
        assert!(finder.left.is_empty(), "what is wanted has been given");
        // An input that has ended need not be read to its end again.
        for &(input, position) in &finder.sources {
            let before = || known.nexts.get(&input).copied().unwrap_or(0);
            let next = route.nexts.entry(input).or_insert_with(before);
            *next = (position + 1).max(*next);
        }
        Route { sources: finder.sources, ..route }
    }
}

impl<T: Trail> Log for Router<T> {
    fn bookmark(&mut self, wanted: &Wanted) -> Bookmark {
        let route = self.route(wanted, false);
        route.wanted().iter().fold(route.save(wanted), |all, (number, wanted)| {
            let input = self.inputs.get(number).map(|input| input.bookmark(wanted));
            all.with_input(*number, input.unwrap_or_default())
        })
    }

    fn keep(&mut self, wanted: &Wanted) {
        let route = self.route(wanted, true);
        let (inputs, opened) = (route.wanted(), route.nexts.get(&SUPPLY).copied().unwrap_or(0));
        self.inputs.retain(|number, input| {
            inputs.get(number).inspect(|wanted| input.keep(wanted)).is_some() || *number >= opened
        });
        self.start = (wanted.clone(), route);
    }
}
