//! What a state keeps of its pipeline's steps, so that the place of each can be found without
//! that pipeline.

use std::collections::HashMap;

use super::restarts::Stretches;
use super::route::SUPPLY;
use super::spans::Spans;
use super::splice;
use super::{Bookmark, Kind, Route, Wanted};
use crate::operators::{Choose, Concatenate, Sample, Skip, Take, Zip};
use crate::plan::Seeds;
use crate::random::{hash_bytes, mix};
use crate::ranks::{self, Batching, Distribute};
use crate::{Plan, Result, rules};

/// How the places of a step's inputs follow from its own.
#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    /// They cannot be told, or mean something only under this step.
    Closed,
    Same,
    /// Its bookmark says.
    Logged,
    Offset(u64),
    Batches(u64),
    /// With the length of a round if it goes by position, and else 0.
    Rounds(u64),
    /// It batches so many rows from each lane.
    Lanes(u64),
}

impl Link {
    fn of(plan: &Plan, lanes: Lanes) -> Result<Self> {
        let step = plan.properties;
        let Some(input) = plan.inputs.first() else { return Ok(Self::Closed) };
        let is_mixed =
            step.permutes && (input.properties.sequential || input.properties.mixes_fully);
        let is_irregular =
            plan.operator_as::<Concatenate>().is_some() || plan.operator_as::<Choose>().is_some();
        Ok(if step.repeats {
            let is_by_position = lanes.count == 0 && !plan.is_sequential() && plan.is_indexed()?;
            Self::Rounds(if is_by_position {
                input.cardinality()?.known().unwrap_or(u64::MAX)
            } else {
                0
            })
        } else if lanes.are_running() && !ranks::divides_inputs(plan, lanes.count as usize)? {
            Self::Closed
        } else if let Some(distribute) = plan.operator_as::<Distribute>() {
            distribute.link(input)
        } else if let Some(Batching { size, .. }) = Batching::of(plan) {
            if lanes.are_joined {
                Self::Lanes(size as u64 / lanes.count)
            } else {
                Self::Batches(size as u64)
            }
        } else if let Some(skip) = plan.operator_as::<Skip>() {
            Self::Offset(skip.count)
        } else if step.row_wise && !step.drops
            || step.numbers
            || plan.operator_as::<Take>().is_some()
            || plan.operator_as::<Zip>().is_some()
        {
            Self::Same
        } else if step.opens || step.sequential || step.mixes_fully || is_mixed || is_irregular {
            Self::Closed
        } else {
            Self::Logged
        })
    }

    fn save(self) -> [u64; 2] {
        match self {
            Self::Closed => [0, 0],
            Self::Same => [1, 0],
            Self::Logged => [2, 0],
            Self::Offset(count) => [3, count],
            Self::Batches(size) => [4, size],
            Self::Rounds(len) => [5, len],
            Self::Lanes(size) => [6, size],
        }
    }

    fn load(kind: u64, number: u64) -> Self {
        let all = [
            Self::Same,
            Self::Logged,
            Self::Offset(number),
            Self::Batches(number),
            Self::Rounds(number),
            Self::Lanes(number),
        ];
        all.into_iter().find(|link| link.save()[0] == kind).unwrap_or(Self::Closed)
    }
}

/// The lanes that a step is in, if `count` is not 0.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Lanes {
    pub count: u64,
    /// Whether it has the rows of all of a rank's lanes, as the steps from `batch` on do.
    pub are_joined: bool,
}

impl Lanes {
    pub fn are_running(self) -> bool {
        self.count > 0 && !self.are_joined
    }
}

pub struct Node {
    /// Of the step and all beneath it, apart from the weights of mixes.
    pub hash: u64,
    /// A hash of its weights if it is a mix, and else 0.
    pub weights: u64,
    /// Its numbers among a state's seeds and witnesses.
    pub seed: Option<usize>,
    pub number: Option<usize>,
    pub link: Link,
    pub lanes: Lanes,
    pub inputs: Vec<usize>,
}

/// The steps that decide what a pipeline gives, as they run, inputs first.
#[derive(Default)]
pub struct Sketch {
    pub nodes: Vec<Node>,
    /// One for each node, unless the sketch was loaded.
    pub plans: Vec<Plan>,
}

/// The first of `plan` and the steps beneath it that has a node in a sketch.
pub fn deciding(plan: &Plan) -> &Plan {
    plan.lineage().find(|step| !step.properties.transparent).unwrap_or(plan)
}

struct Sketcher<'a> {
    sketch: Sketch,
    done: HashMap<(usize, Lanes), usize>,
    /// By the steps' uids.
    seeds: HashMap<u64, usize>,
    numbers: HashMap<u64, usize>,
    identity: &'a dyn Fn(&Plan) -> Result<String>,
}

impl Sketcher<'_> {
    fn add(&mut self, plan: &Plan, lanes: Lanes) -> Result<usize> {
        let plan = deciding(plan);
        let key = (std::ptr::from_ref(&**plan).addr(), lanes);
        if let Some(&index) = self.done.get(&key) {
            return Ok(index);
        }
        let link = Link::of(plan, lanes)?;
        let beneath = match plan.operator_as::<Distribute>().and_then(|step| step.lanes) {
            Some(count) => Lanes { count: count.get() as u64, are_joined: true },
            None => Lanes { are_joined: lanes.are_joined && link == Link::Same, ..lanes },
        };
        let inputs: Vec<_> =
            plan.inputs.iter().map(|input| self.add(input, beneath)).collect::<Result<_>>()?;
        let own = hash_bytes(
            format!("{} {} {}", plan.name, lanes.count, (self.identity)(plan)?).as_bytes(),
        );
        let hash = inputs.iter().fold(own, |all, &input| mix(all, self.sketch.nodes[input].hash));
        self.sketch.nodes.push(Node {
            hash: hash >> 29,
            weights: plan.operator_as::<Sample>().map_or(0, Sample::weights_hash),
            seed: self.seeds.get(&plan.step.uid).copied(),
            number: self.numbers.get(&plan.step.uid).copied(),
            link,
            lanes,
            inputs,
        });
        self.sketch.plans.push(plan.clone());
        Ok(*self.done.entry(key).or_insert(self.sketch.nodes.len() - 1))
    }
}

impl Sketch {
    pub fn of(plan: &Plan) -> Result<Self> {
        let counting = ranks::step_counting(plan)?;
        Self::with(plan, &|step| match step.operator_as::<Sample>() {
            Some(sample) => Ok(sample.identity_without_weights(step)),
            None if step.properties.shards => Ok(step.operator.identity(step)? + &counting),
            None => step.operator.identity(step),
        })
    }

    /// One whose hashes mean nothing, which spares a look at the files.
    pub fn unhashed(plan: &Plan) -> Result<Self> {
        Self::with(plan, &|_| Ok(String::new()))
    }

    fn with(plan: &Plan, identity: &dyn Fn(&Plan) -> Result<String>) -> Result<Self> {
        let uid = |step: &Plan| step.step.uid;
        let seeds = Seeds::unseeded(plan).into_iter().map(uid).zip(0..).collect();
        let numbers = plan.deciding_steps().map(uid).zip(0..).collect();
        let mut sketcher =
            Sketcher { sketch: Self::default(), done: HashMap::new(), seeds, numbers, identity };
        sketcher.add(&rules::optimize(plan)?, Lanes::default())?;
        Ok(sketcher.sketch)
    }

    pub fn top(&self) -> usize {
        self.nodes.len() - 1
    }

    pub fn save(&self) -> Bookmark {
        let mut bookmark = Bookmark::of(Kind::GROUP, [self.nodes.len() as u64]);
        let option = |number: Option<usize>| number.map_or(0, |number| number as u64 + 1);
        for (index, node) in self.nodes.iter().enumerate() {
            let lanes = 2 * node.lanes.count + u64::from(node.lanes.are_joined);
            let numbers = [node.hash, node.weights, option(node.seed), option(node.number), lanes];
            numbers.into_iter().chain(node.link.save()).for_each(|number| bookmark.push(number));
            bookmark
                .push_list(&Vec::from_iter(node.inputs.iter().map(|input| (index - input) as u64)));
        }
        bookmark
    }

    pub fn load(bookmark: &Bookmark) -> Self {
        let mut numbers = bookmark.numbers();
        let option = |number: u64| number.checked_sub(1).map(|number| number as usize);
        let nodes = (0..numbers.one()).map(|index| {
            let [hash, weights, seed, number, lanes, kind, size] = [(); 7].map(|()| numbers.one());
            Node {
                hash,
                weights,
                seed: option(seed),
                number: option(number),
                link: Link::load(kind, size),
                lanes: Lanes { count: lanes / 2, are_joined: lanes % 2 == 1 },
                inputs: numbers.list().into_iter().map(|back| (index - back) as usize).collect(),
            }
        });
        Self { nodes: nodes.collect(), plans: Vec::new() }
    }

    /// Every use of every step, each before its inputs, when the last step is at `top`.
    pub fn spots<'a>(&self, top: Place<'a>, course: &'a Bookmark) -> Vec<Spot<'a>> {
        let mut spots = Vec::new();
        let first = Spot {
            node: self.top(),
            places: vec![Some(top)],
            course,
            rounds: Some(Vec::new()),
            end: 0,
        };
        self.add_spots(first, &mut spots);
        spots
    }

    fn add_spots<'a>(&self, mut spot: Spot<'a>, spots: &mut Vec<Spot<'a>>) {
        let (node, index) = (&self.nodes[spot.node], spots.len());
        for (lane, place) in (0..).zip(&mut spot.places) {
            *place = place.take().map(|place| splice::beneath(spot.course, lane, place));
        }
        let inputs = Vec::from_iter((0..node.inputs.len()).map(|input| spot.input(node, input)));
        spots.push(spot);
        inputs.into_iter().for_each(|input| self.add_spots(input, spots));
        spots[index].end = spots.len();
    }
}

/// Where one stream stands.
#[derive(Clone)]
pub struct Place<'a> {
    pub bookmark: &'a Bookmark,
    pub wanted: Wanted,
}

impl Place<'_> {
    /// The round of a `repeat` with this length, the place in it, and whether that is all that is
    /// wanted. It began with round `first`, if it did so after a change of course.
    pub fn round(&self, len: u64, first: Option<u64>) -> Option<(u64, Self, bool)> {
        let (bookmark, wanted) = (self.bookmark, &self.wanted);
        if let Some(route) = Route::read(bookmark, wanted).ok()? {
            let mut visits = route.visits(bookmark);
            let opened = visits.pop().filter(|supply| supply.input == SUPPLY)?.wanted.next;
            let (round, wanted) =
                visits.pop().map_or((opened, Wanted::at(0)), |it| (it.input, it.wanted));
            return Some((
                round,
                Self { bookmark: bookmark.input(round), wanted },
                visits.is_empty(),
            ));
        }
        if wanted.next == 0 {
            return Some((first.unwrap_or(0), self.clone(), true));
        }
        let round = (wanted.next - 1).checked_div(len).filter(|_| first.is_none())?;
        let earlier =
            Vec::from_iter(wanted.earlier.iter().filter_map(|at| at.checked_sub(round * len)));
        let is_all = earlier.len() == wanted.earlier.len();
        Some((
            round,
            Self { bookmark, wanted: Wanted { earlier, next: wanted.next - round * len } },
            is_all,
        ))
    }

    fn input(&self, node: &Node, input: u64) -> Option<Self> {
        let (bookmark, wanted) = (self.bookmark, &self.wanted);
        let inner = |wanted| Some(Self { bookmark: bookmark.input(input), wanted });
        match (node.link, bookmark.kind()) {
            _ if wanted.next == 0 && node.link == Link::Logged => Some(self.clone()),
            (Link::Same, _) if node.inputs.len() == 1 => Some(self.clone()),
            (Link::Same, _) => inner(wanted.clone()),
            (Link::Offset(count), _) => {
                Some(Self { bookmark, wanted: wanted.map(|at| at + count) })
            }
            (Link::Batches(size), Kind::EMPTY) => inner(Spans::new(size, size).of_input(wanted)),
            (Link::Batches(_) | Link::Logged, Kind::SPANS) => {
                inner(Spans::load(bookmark.numbers()).of_input(wanted))
            }
            (Link::Logged, Kind::RESTARTS) => inner(Stretches::load(bookmark.numbers()).of_input()),
            (Link::Logged, Kind::ROUTE) => {
                let visits = Route::load(bookmark.numbers(), wanted).visits(bookmark);
                inner(visits.into_iter().find(|visit| visit.input == input)?.wanted)
            }
            _ => None,
        }
    }
}

/// One use of a step.
pub struct Spot<'a> {
    pub node: usize,
    /// One for each lane, or just one. `None` where it cannot be told.
    pub places: Vec<Option<Place<'a>>>,
    /// The earlier changes of course at this step and beneath it.
    pub course: &'a Bookmark,
    /// The round of each `repeat` that it is under, if those say all.
    pub rounds: Option<Vec<u64>>,
    /// The spots beneath it end before this one.
    pub end: usize,
}

impl<'a> Spot<'a> {
    fn input(&self, node: &Node, input: usize) -> Self {
        let (mut course, mut rounds) = (self.course.input(input as u64), self.rounds.clone());
        let places = self.places.iter().map(Option::as_ref);
        let places = match node.link {
            Link::Lanes(size) => {
                let of_lane = |lane| {
                    let Place { bookmark, wanted } = self.places[0].as_ref()?;
                    let rows =
                        bookmark.numbers().rest().get(lane as usize).copied().unwrap_or(u64::MAX);
                    let wanted = Spans { total: rows, ..Spans::new(size, size) }.of_input(wanted);
                    Some(Place { bookmark: bookmark.input(lane), wanted })
                };
                (0..node.lanes.count).map(of_lane).collect()
            }
            Link::Rounds(len) => {
                let first = splice::first_round(self.course);
                let found = Vec::from_iter(places.map(|place| place?.round(len, first)));
                let round =
                    found[0].as_ref().filter(|it| it.2 && node.lanes.count == 0).map(|it| it.0);
                rounds = rounds.zip(round).map(|(outer, round)| [outer, vec![round]].concat());
                if found[0].as_ref().map(|it| it.0) != first {
                    course = Bookmark::empty();
                }
                found.into_iter().map(|found| Some(found?.1)).collect()
            }
            _ => places.map(|place| place?.input(node, input as u64)).collect(),
        };
        Self { node: node.inputs[input], places, course, rounds, end: 0 }
    }
}
