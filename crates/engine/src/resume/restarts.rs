//! The history of a step that gathers elements by their contents, as packing and bucketing do: the
//! points from which it can be run again.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Bookmark, History, Kind, Log, Numbers, Wanted};

/// All that the step has in hand at some point.
#[derive(Clone, Default)]
pub struct InHand {
    /// The positions of the elements that it holds, in an order of its own. They may repeat.
    pub held: SmallVec<[u64; 2]>,
    /// Whatever else it needs, such as how much of an element is used up.
    pub note: SmallVec<[u64; 4]>,
}

/// The step has made so many elements, once it has read so many.
#[derive(Clone, Default)]
pub struct Point {
    pub made: u64,
    pub read: u64,
    /// Present if it can restart here.
    pub in_hand: Option<InHand>,
    /// Whether the input since the point before can no longer be wanted.
    pub follows_gap: bool,
}

/// A part of the step's work that is done again: from a restart until so many have been read.
pub struct Stretch {
    pub made: u64,
    pub in_hand: InHand,
    pub input: Range<u64>,
}

/// The stretches that make the wanted elements. The last leads to the next position.
pub struct Stretches(pub Vec<Stretch>);

impl Stretches {
    pub fn of_input(&self) -> Wanted {
        let read =
            self.0.iter().flat_map(|it| it.in_hand.held.iter().copied().chain(it.input.clone()));
        Wanted::new(read.collect(), self.0.last().map_or(0, |last| last.input.end))
    }

    fn save(&self) -> Bookmark {
        let (mut bookmark, mut before) = (Bookmark::new(Kind::RESTARTS), (0, 0));
        bookmark.push(self.0.len() as u64);
        for Stretch { made, in_hand, input } in &self.0 {
            bookmark.push(made - before.0);
            bookmark.push(input.start - before.1);
            bookmark.push(input.end - input.start);
            bookmark.push_list(&Vec::from_iter(in_hand.held.iter().map(|held| input.start - held)));
            bookmark.push_list(&in_hand.note);
            before = (*made, input.start);
        }
        bookmark
    }

    pub fn load(mut numbers: Numbers) -> Self {
        let (mut made, mut read) = (0, 0);
        let stretches = (0..numbers.one()).map(|_| {
            (made, read) = (made + numbers.one(), read + numbers.one());
            let input = read..read + numbers.one();
            let held = numbers.list().into_iter().map(|age| read - age).collect();
            Stretch { made, input, in_hand: InHand { held, note: numbers.list().into() } }
        });
        Self(stretches.collect())
    }
}

pub struct Restarts {
    input: History,
    /// The first is a restart.
    pub points: Vec<Point>,
}

impl Restarts {
    pub fn new(input: History) -> Self {
        Self { input, points: vec![Point { in_hand: Some(InHand::default()), ..Point::default() }] }
    }

    /// The first and the last point of each stretch.
    fn bounds(&self, wanted: &Wanted) -> Vec<(usize, usize)> {
        let (mut bounds, points) = (Vec::<(usize, usize)>::new(), &self.points);
        let ends = wanted.earlier.iter().map(|&position| (position, position + 1));
        for (position, end) in ends.chain([(wanted.next, wanted.next)]) {
            let before = &points[..points.partition_point(|point| point.made <= position)];
            let first = before.iter().rposition(|point| point.in_hand.is_some()).unwrap_or(0);
            let last = points.partition_point(|point| point.made < end).max(first);
            // Reading on is no more work than taking up what a restart holds.
            let held = points[first].in_hand.as_ref().map_or(0, |it| it.held.len() as u64);
            let is_near = |end: usize| {
                first <= end
                    || points[first].read - points[end].read <= held
                        && !points[end + 1..=first].iter().any(|point| point.follows_gap)
            };
            match bounds.last_mut().filter(|(_, end)| is_near(*end)) {
                Some((_, end)) => *end = last.max(*end),
                None => bounds.push((first, last)),
            }
        }
        bounds
    }

    fn stretches(&self, bounds: &[(usize, usize)]) -> Stretches {
        let stretch = |&(first, last): &(usize, usize)| {
            let Point { made, read, in_hand, .. } = &self.points[first];
            let in_hand = in_hand.clone().unwrap_or_default();
            Stretch { made: *made, in_hand, input: *read..self.points[last].read }
        };
        Stretches(bounds.iter().map(stretch).collect())
    }
}

impl Log for Restarts {
    fn bookmark(&mut self, wanted: &Wanted) -> Bookmark {
        let stretches = self.stretches(&self.bounds(wanted));
        stretches.save().with_input(0, self.input.bookmark(&stretches.of_input()))
    }

    fn keep(&mut self, wanted: &Wanted) {
        let mut bounds = self.bounds(wanted);
        self.input.keep(&self.stretches(&bounds).of_input());
        bounds.last_mut().into_iter().for_each(|(_, last)| *last = self.points.len() - 1);
        bounds.iter().for_each(|&(first, _)| self.points[first].follows_gap = true);
        let kept = bounds.into_iter().flat_map(|(first, last)| first..=last);
        self.points = kept.map(|index| std::mem::take(&mut self.points[index])).collect();
    }
}
