//! Changing course: finding, in a pipeline that differs from a state's, the parts that can go on
//! from where they were.

use super::sketch::{Link, Place, Sketch, Spot};
use super::splice::{course_of, with_splice};
use super::{Bookmark, Kind, Mark, Wanted};
use crate::{Error, ErrorKind, Result};

/// How a new pipeline goes on.
pub struct Change {
    pub position: u64,
    pub mark: Mark,
    /// See [`splice`](super::splice).
    pub course: Bookmark,
    /// Whether only weights have changed, so that no step begins afresh.
    pub is_whole: bool,
    /// The nodes of the old sketch and of the new that are the same steps.
    pub pairs: Vec<(usize, usize)>,
}

fn refusal(message: String, remedy: &str) -> Error {
    Error::new(ErrorKind::State, message).in_step("load_state_dict").remedy(remedy)
}

struct Matcher<'a> {
    old: &'a Sketch,
    new: &'a Sketch,
    spots: Vec<Spot<'a>>,
    is_used: Vec<bool>,
    pairs: Vec<(usize, usize)>,
    /// A source of the new pipeline that the old one lacks.
    added: Option<usize>,
}

impl Matcher<'_> {
    fn lost(&self, node: usize) -> Error {
        let remedy = match self.new.nodes[node].lanes.count {
            0 => {
                "Keep the steps after it as they were up to the last shuffle, scan, unique, flat_map or interleave, or start a new pass"
            }
            _ => {
                "Pass the list of all ranks' states, and keep the steps up to the last repeat, shuffle, flat_map or interleave as they were"
            }
        };
        refusal(
            format!("the state does not tell where {} stood", self.new.plans[node].label()),
            remedy,
        )
    }

    /// Pairs the steps from `spot` down with those from the new `node` down.
    fn pair(&mut self, spot: usize, node: usize) -> Result<()> {
        let (old, new) = (self.spots[spot].node, self.new);
        // Counting up to a place would draw by the new weights.
        let is_known = |place: &Option<Place>| {
            place
                .as_ref()
                .is_some_and(|it| it.wanted.next == 0 || it.bookmark.kind() == Kind::ROUTE)
        };
        if self.old.nodes[old].weights != new.nodes[node].weights
            && !self.spots[spot].places.iter().all(is_known)
        {
            return Err(self.lost(node));
        }
        self.is_used[spot] = true;
        self.pairs.push((old, node));
        let mut next = spot + 1;
        for &input in &new.nodes[node].inputs {
            self.pair(next, input)?;
            next = self.spots[next].end;
        }
        Ok(())
    }

    /// The course of the new `node`. `rounds` has one for each `repeat` above it, and is told
    /// which round the steps beneath are in.
    fn steer(&mut self, node: usize, rounds: &mut Vec<Option<u64>>) -> Result<Bookmark> {
        let step = &self.new.nodes[node];
        let is_same = |&index: &usize| {
            let spot = &self.spots[index];
            self.old.nodes[spot.node].hash == step.hash
                && !self.is_used[index..spot.end].contains(&true)
        };
        if let Some(index) = (0..self.spots.len()).find(is_same).filter(|_| !step.lanes.are_joined)
        {
            self.pair(index, node)?;
            let spot = &self.spots[index];
            let places: Option<Vec<_>> = spot.places.iter().map(Option::as_ref).collect();
            let old_rounds = spot.rounds.as_ref().filter(|old| old.len() == rounds.len());
            let (places, old_rounds) = places.zip(old_rounds).ok_or_else(|| self.lost(node))?;
            for (round, &old) in rounds.iter_mut().zip(old_rounds) {
                if *round.get_or_insert(old) != old {
                    return Err(self.lost(node));
                }
            }
            return Ok(with_splice(spot.course, &places, step.lanes.count > 0));
        }
        if step.inputs.is_empty() {
            self.added = Some(node);
        }
        let repeats = matches!(step.link, Link::Rounds(_));
        rounds.extend(repeats.then_some(None));
        let inputs =
            step.inputs.iter().map(|&input| self.steer(input, rounds)).collect::<Result<_>>()?;
        Ok(course_of(inputs, if repeats { rounds.pop().flatten() } else { None }))
    }
}

/// How the pipeline of the `new` sketch goes on, when that of the `old` was at `position`.
pub fn change(
    old: &Sketch,
    new: &Sketch,
    position: u64,
    mark: &Mark,
    course: &Bookmark,
) -> Result<Change> {
    let is_whole = old.nodes[old.top()].hash == new.nodes[new.top()].hash;
    if !is_whole && !mark.bookmark.is_empty() && mark.position != position {
        let message = "the state was saved while elements were being skipped".into();
        return Err(refusal(message, "Take an element after skip, and save the state then"));
    }
    let at = if mark.bookmark.is_empty() { position } else { mark.position };
    let spots = old.spots(Place { bookmark: &mark.bookmark, wanted: Wanted::at(at) }, course);
    let is_used = vec![false; spots.len()];
    let mut matcher = Matcher { old, new, spots, is_used, pairs: Vec::new(), added: None };
    if is_whole {
        matcher.pair(0, new.top())?;
        return Ok(Change {
            position,
            mark: mark.clone(),
            course: course.clone(),
            is_whole,
            pairs: matcher.pairs,
        });
    }
    let course = matcher.steer(new.top(), &mut Vec::new())?;
    let is_left =
        |(spot, is_used): (&Spot, &bool)| !is_used && old.nodes[spot.node].inputs.is_empty();
    if let Some(added) =
        matcher.added.filter(|_| matcher.spots.iter().zip(&matcher.is_used).any(is_left))
    {
        return Err(refusal(
            format!(
                "the state was saved from other data, or on other lanes: it has no place for {}, and has one for a source that is gone",
                new.plans[added].name
            ),
            "Restore the data and the lanes. To replace a source, give the old one a weight of 0 and add the new one",
        ));
    }
    Ok(Change { position: 0, mark: Mark::default(), course, is_whole, pairs: matcher.pairs })
}
