//! What each input of a mix has given, as a bookmark tells it.

use std::sync::atomic::Ordering::Relaxed;

use super::choices::Totals;
use super::sketch::{Link, Place, Sketch, Spot};
use super::{Route, Tracker, Wanted, splice};
use crate::stats::SourceStats;
use crate::{Plan, Result};

/// How many times the input at the first of `spots` has been gone through, in these `lanes`.
fn epochs(sketch: &Sketch, spots: &[Spot], lanes: &[usize]) -> Option<f64> {
    let node = |spot: &Spot| &sketch.nodes[spot.node];
    let lineage = &spots[..=spots.iter().position(|spot| node(spot).inputs.len() != 1)?];
    let repeat = lineage.iter().position(|spot| matches!(node(spot).link, Link::Rounds(_)));
    let (spot, round) = (&lineage[repeat.unwrap_or(0)], &lineage[repeat.map_or(0, |at| at + 1)]);
    let len = sketch.plans[round.node].cardinality().ok()?.known();
    let len = len.map(|len| len as f64 / node(spot).lanes.count.max(1) as f64);
    let of_lane = |&lane: &usize| {
        let place = spot.places[lane].as_ref()?;
        let (next, first) = (place.wanted.next as f64, splice::first_round(spot.course));
        let (None, Some(_)) = (len.filter(|_| first.is_none()), repeat) else {
            return Some(next / len?);
        };
        // Earlier rounds tell the length of this one.
        let (round, within, _) = place.round(0, first)?;
        let (round, taken) = (round as f64, within.wanted.next as f64);
        let len = len.or((round > 0.0 && first.is_none()).then(|| (next - taken) / round))?;
        Some(round + (taken / len).min(1.0))
    };
    Some(lanes.iter().map(of_lane).sum::<Option<f64>>()? / lanes.len() as f64)
}

/// The inputs of every mix in `plan`, up to the element that its consumer has received.
pub fn of(plan: &Plan, tracker: &Tracker) -> Result<Vec<SourceStats>> {
    let (sketch, mark) = (Sketch::unhashed(plan)?, tracker.mark(tracker.received.load(Relaxed)));
    let top = Place { bookmark: &mark.bookmark, wanted: Wanted::at(mark.position) };
    let (spots, mut all) = (sketch.spots(top, &tracker.course), Vec::new());
    for (index, mix) in
        spots.iter().enumerate().filter(|(_, spot)| sketch.nodes[spot.node].weights != 0)
    {
        let totals = mix.places.iter().enumerate().filter_map(|(lane, place)| {
            let Place { bookmark, wanted } = place.as_ref()?;
            Some((lane, Totals::at(&Route::read(bookmark, wanted).ok()??)))
        });
        let (lanes, totals): (Vec<_>, Vec<_>) = totals.unzip();
        let whole: u64 = totals.iter().flat_map(|it| &it.inputs).map(|given| given.size).sum();
        let (step, mut first) = (&sketch.plans[mix.node], index + 1);
        for (input, source) in step.inputs.iter().enumerate().filter(|_| whole > 0) {
            let given = || totals.iter().map(|totals| totals.inputs[input]);
            let size = given().map(|given| given.size).sum();
            all.push(SourceStats {
                mix: step.step.uid,
                input,
                source: source.lineage().last().unwrap_or(source).name,
                elements: given().map(|given| given.elements).sum(),
                size,
                share: size as f64 / whole as f64,
                epochs: epochs(&sketch, &spots[first..], &lanes),
            });
            first = spots[first].end;
        }
    }
    Ok(all)
}
