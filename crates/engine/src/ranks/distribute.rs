//! `distribute`: one rank's slice of every batch.

use std::num::NonZeroUsize;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::by_file::{ByFile, Counts};
use super::dividing::{Portion, undivided_step};
use super::lanes::Lanes;
use super::local::Local;
use super::share::{Remainder, Share};
use super::sizes::{Batching, is_batched};
use super::stacking::{Stacked, own_rows};
use crate::operators::batch::Batch;
use crate::operators::{BatchBySize, Thinned, each_chunk_at};
use crate::resume::sketch::Link;
use crate::resume::verdicts::{Block, Verdicts};
use crate::{
    Cardinality, Chunk, DType, Element, Error, Layout, LeafType, Operator, Parts, Pass, Plan,
    Properties, Result, Spec, Stream,
};

/// What is divided among the ranks.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum By {
    Batch,
    File,
}

/// Which rows the steps from `batch` on are run over.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Collate {
    /// All of them, so that every number of ranks gives the same batches.
    Global,
    /// The rank's own.
    Local,
    /// The rank's own where that is possible, since the batches are the same either way.
    Either,
}

crate::parameters! {
    #[derive(Serialize)]
    pub struct Distribute as "distribute" {
        rank: usize,
        world_size: NonZeroUsize,
        remainder: Option<Remainder> = None,
        by: By = By::Batch,
        collate: Collate = Collate::Global,
        /// Runs the steps before `batch` as so many streams, each on its portion of the sources.
        lanes: Option<NonZeroUsize> = None,
    }
    state {
        #[serde(skip)]
        counts: Counts,
    }
}

/// `plan` as a plain `batch`, whose rows can be stacked apart.
fn plain_batch(plan: &Plan) -> Option<Batching<'_>> {
    plan.operator_as::<Batch>().filter(|batch| !batch.as_list).and_then(|_| Batching::of(plan))
}

impl Distribute {
    pub(super) fn share(&self) -> Share {
        Share { rank: self.rank, ranks: self.world_size.get(), remainder: self.remainder }
    }

    fn by_file<'a>(&'a self, plan: &'a Plan) -> Result<Option<ByFile<'a>>> {
        (self.by == By::File).then(|| ByFile::new(plan, self.share(), &self.counts)).transpose()
    }

    fn in_lanes(&self, plan: &Plan) -> Result<Option<Lanes>> {
        self.lanes.map(|count| Lanes::new(plan, self.share(), count.get())).transpose()
    }

    /// `plan`, which has lanes, for one of so many equal parts of this rank's. `None` unless the
    /// parts' batches, side by side, are its own.
    pub(super) fn part_of_lanes(plan: &Plan, part: Portion) -> Result<Option<Plan>> {
        let Some(step) = plan.operator_as::<Self>() else {
            let part = plan
                .inputs
                .first()
                .filter(|_| moves_batches(plan))
                .map(|input| Self::part_of_lanes(input, part));
            return part
                .transpose()?
                .flatten()
                .map(|part| plan.with_inputs(vec![part]))
                .transpose();
        };
        let ranks = step
            .world_size
            .saturating_mul(NonZeroUsize::new(part.count).unwrap_or(NonZeroUsize::MIN));
        let divides = step.lanes.is_some_and(|lanes| lanes.get().is_multiple_of(ranks.get()));
        if !divides
            || step.remainder == Some(Remainder::Pad)
            || plain_batch(&plan.inputs[0]).is_none()
        {
            return Ok(None);
        }
        let rank = step.rank * part.count + part.index;
        let own = Self { rank, world_size: ranks, counts: Counts::default(), ..*step };
        Ok(Some(plan.with_operator(Arc::new(own), rank.into())))
    }

    /// Whether a rank reads only its own part of the sources.
    fn divides_sources(&self) -> bool {
        self.by == By::File || self.lanes.is_some()
    }

    /// Whether batches other than the last of `input` may vanish.
    fn thins(&self, input: &Plan) -> bool {
        self.remainder == Some(Remainder::Drop)
            && Batching::beneath(input).is_none()
            && input.operator_as::<BatchBySize>().is_none()
    }

    pub(crate) fn link(&self, input: &Plan) -> Link {
        match self.by {
            By::File => Link::Closed,
            By::Batch if self.thins(input) => Link::Logged,
            By::Batch => Link::Same,
        }
    }

    /// How a rank batches its own rows of `input`, where that is no plain `batch`.
    fn local<'a>(&self, input: &'a Plan) -> Option<(Batching<'a>, Local)> {
        let batching = Batching::beneath(input).filter(|_| plain_batch(input).is_none())?;
        let pads_globally = self.collate == Collate::Global;
        let (top, step) = (input.clone(), batching.step.clone());
        let is_possible = !pads_globally
            || step.is(input) && step.operator_as::<Batch>().is_none() && self.world_size.get() > 1;
        is_possible.then(|| (batching, Local { top, step, pads_globally, share: self.share() }))
    }

    /// How many batches of `input` vanish, if that is known. Then it is the last that does.
    fn vanishing(&self, input: &Plan) -> Result<Option<u64>> {
        if self.remainder != Some(Remainder::Drop) {
            return Ok(Some(0));
        }
        let last = Batching::beneath(input).map_or(Ok(None), Batching::last)?;
        Ok(last.map(|rows| u64::from(self.share().vanishes(rows))))
    }

    /// See [`super::step_counting`].
    pub(super) fn step_counting(&self, input: &Plan, repeats: bool) -> Result<String> {
        let input = unmoved(input);
        if self.remainder != Some(Remainder::Drop)
            || self.divides_sources()
            || (!repeats && Batching::beneath(input).is_some())
        {
            return Ok(String::new());
        }
        Ok(match self.vanishing(input)? {
            Some(count) => format!("{count} vanish;"),
            None => format!("{} ranks;", self.world_size),
        })
    }

    /// Refuses now what would otherwise fail at the end of the first epoch.
    fn check_sizes(&self, input: &Plan) -> Result<()> {
        let (share, Some(batching)) = (self.share(), Batching::beneath(input)) else {
            return Ok(());
        };
        if share.vanishes(batching.size) {
            return Err(Error::plan(format!(
                "batches of {} rows leave nothing for each of {} ranks",
                batching.size, share.ranks
            ))
            .remedy("Give batch the global size: the rows of all ranks together"));
        }
        // A function after batch may change the number of rows.
        if batching.step.is(input) && self.remainder.is_none() && share.ranks > 1 {
            share.count(batching.size)?;
            if !self.divides_sources() && !input.is_sequential() {
                batching.last()?.map_or(Ok(0), |rows| share.count(rows))?;
            }
        }
        Ok(())
    }
}

/// Whether the step only chooses batches by their positions.
fn moves_batches(step: &Plan) -> bool {
    let Properties { transparent, repeats, truncates, permutes, .. } = step.properties;
    transparent || repeats || permutes || (truncates && step.functions.is_empty())
}

/// `plan` without its last steps that only choose batches.
fn unmoved(plan: &Plan) -> &Plan {
    plan.lineage().find(|step| !moves_batches(step)).unwrap_or(plan)
}

/// The rank's rows of each batch that does not vanish, and the numbers of those. `sizes` are the rows that each was made of.
fn cut(chunk: Chunk, share: Share, mut sizes: impl Iterator<Item = usize>) -> (Chunk, Vec<usize>) {
    let cut_one = |(number, Element { id, value })| {
        let value = share.cut(value, sizes.next()).transpose()?.into();
        Some((Element { id, value }, number))
    };
    let (own, kept): (Vec<_>, _) = chunk.into_elements().enumerate().filter_map(cut_one).unzip();
    (Chunk::from_iter(own).branch(share.rank as u64), kept)
}

impl Operator for Distribute {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 0)?;
        let input = &parts.inputs[0];
        if self.rank >= self.world_size.get() {
            let (rank, ranks) = (self.rank, self.world_size);
            return Err(Error::plan(format!("there is no rank {rank} among {ranks}"))
                .remedy("Ranks count from 0"));
        }
        if input.steps().iter().any(|step| step.operator_as::<Self>().is_some()) {
            return Err(Error::plan("the dataset is distributed already"));
        }
        if self.lanes.is_some() && self.by == By::File {
            return Err(
                Error::plan("lanes divide the files themselves").remedy("Leave out by=\"file\"")
            );
        }
        if !is_batched(input) {
            return Err(Error::plan("it divides the rows of batches, and the input is not batched")
                .remedy("Call batch(global_size) first, or rebatch(global_size) if the source gives batches"));
        }
        // Batches that are sized by a budget seldom divide.
        let batching =
            input.lineage().find(|step| step.properties.batches || step.properties.groups);
        if batching.is_some_and(|step| step.operator_as::<BatchBySize>().is_some()) {
            self.remainder.get_or_insert(Remainder::Uneven);
        }
        Ok(())
    }

    fn properties(&self) -> Properties {
        Properties { shards: true, scatters: !self.divides_sources(), ..Properties::default() }
    }

    /// Sinks towards `batch`, where each rank can make its rows alone.
    fn lower(&self, plan: &Plan) -> Result<Option<Plan>> {
        let input = &plan.inputs[0];
        if moves_batches(input) {
            let keeps_positions = || -> Result<bool> {
                Ok(self.divides_sources() || self.vanishing(unmoved(input))? == Some(0))
            };
            if input.properties.transparent || input.properties.repeats || keeps_positions()? {
                return input.with_inputs(vec![plan.with_inputs(input.inputs.clone())?]).map(Some);
            }
        }
        if self.collate == Collate::Local && Batching::beneath(input).is_none() {
            return Err(Error::plan(
                "collate=\"local\" needs batches of one size, with only map after them",
            )
            .remedy("Call distribute straight after batch or padded_batch"));
        }
        self.in_lanes(plan)?;
        self.check_sizes(input)?;
        self.by_file(plan).map(|_| None)
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        if let Some(by_file) = self.by_file(plan)? {
            return by_file.cardinality();
        } else if let Some(lanes) = self.in_lanes(plan)? {
            return lanes.cardinality();
        }
        let input = &plan.inputs[0];
        Ok(match (input.cardinality()?, self.vanishing(input)?) {
            (batches, Some(count)) => batches.map(|len| len.saturating_sub(count)),
            (Cardinality::Infinite, None) => Cardinality::Infinite,
            _ => Cardinality::Unknown,
        })
    }

    fn is_indexed(&self, plan: &Plan) -> Result<bool> {
        let input = &plan.inputs[0];
        Ok(!self.divides_sources() && input.is_indexed()? && self.vanishing(input)?.is_some())
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        let input = &plan.inputs[0];
        if let Some(batching) = plain_batch(input) {
            return positions
                .iter()
                .map(|&at| own_rows(batching, self.share(), at, pass))
                .collect();
        }
        if let Some((batching, local)) = self.local(input) {
            let fetch = |&at: &u64| {
                let start = at.saturating_mul(batching.size as u64);
                pass.check_fits(batching.size.saturating_mul(size_of::<u64>()), "a batch")?;
                local.fetch(plan, start, batching.rows_at(at)?, pass)
            };
            return positions.iter().map(fetch).collect();
        }
        let sizes = Batching::beneath(input)
            .into_iter()
            .flat_map(|batching| positions.iter().map(move |&at| batching.rows_at(at)));
        let sizes: Vec<_> = sizes.collect::<Result<_>>()?;
        let (chunk, _) = cut(input.fetch(positions, pass)?, self.share(), sizes.into_iter());
        if chunk.len() < positions.len() {
            return Err(Error::plan("a step after batch has left fewer rows than there are ranks")
                .remedy("Call distribute straight after batch, or pass remainder=\"pad\""));
        }
        Ok(chunk)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let (input, share) = (&plan.inputs[0], self.share());
        if let Some(by_file) = self.by_file(plan)? {
            return by_file.open(pass);
        } else if let Some(lanes) = self.in_lanes(plan)? {
            return Ok(lanes.open(pass));
        }
        if let Some(step) = input.operator_as::<BatchBySize>() {
            return step.open(input, pass, Some(share));
        }
        let (batching, local) = self.local(input).unzip();
        if let Some(batching) = batching.or(plain_batch(input)) {
            return Stacked::open(batching, share, local, pass);
        }
        let sizes = Batching::beneath(input).map(|batching| batching.size).into_iter().cycle();
        let verdicts = Verdicts::default();
        let record = verdicts.clone();
        let slices = each_chunk_at(input.open(pass)?, move |chunk, start| {
            let (len, (own, kept)) = (chunk.len(), cut(chunk, share, sizes.clone()));
            start.into_iter().for_each(|start| record.add(start, || Block::new(len, &kept)));
            Ok(own)
        });
        if self.vanishing(input)? == Some(0) {
            return Ok(slices);
        }
        Ok(Thinned::open(slices, self.thins(input).then_some(verdicts), plan, pass))
    }

    fn spec(&self, plan: &Plan) -> Spec {
        let count = |rows: usize| self.share().count(rows).ok();
        let is_cut = self.collate == Collate::Global || plan.inputs[0].functions.is_empty();
        let batch = plan.inputs[0].spec().map_dims(&|dims| {
            if let Some(rows) = dims.first_mut() {
                *rows = rows.and_then(count).filter(|_| is_cut);
            }
        });
        if self.remainder != Some(Remainder::Pad) {
            return batch;
        }
        let whole = Batching::beneath(&plan.inputs[0]).filter(|batching| batching.drops_remainder);
        let rows = whole.and_then(|batching| count(batching.size));
        let mask = Spec::Leaf(Some(LeafType::Array(DType::Bool)), Some(vec![rows]));
        Spec::Nest(Layout::Tuple, vec![batch, mask])
    }

    /// Without the rank and, unless the order depends on it, the number of ranks.
    fn identity(&self, _plan: &Plan) -> Result<String> {
        Ok(match self.by {
            By::Batch => {
                let lanes = self.lanes.map(|count| format!(" in {count} lanes"));
                format!("{:?}{}", self.remainder, lanes.unwrap_or_default())
            }
            By::File => format!("{:?} by file among {}", self.remainder, self.world_size),
        })
    }

    fn explain(&self, plan: &Plan) -> Vec<String> {
        let input = &plan.inputs[0];
        if let Some((count, batching)) = self.lanes.zip(Batching::beneath(input)) {
            let own = count.get() / self.world_size;
            return vec![
                match undivided_step(&batching.step.inputs[0], count.get()).ok().flatten() {
                    None => {
                        format!("each rank reads and computes only its {own} of the {count} lanes")
                    }
                    Some(step) => format!(
                        "{} cannot be divided, so it and the steps above it run in every lane, for all rows; save their result to files, and read those",
                        step.label()
                    ),
                },
            ];
        }
        let (batching, local) = self.local(input).unzip();
        let (batching, is_indexed) =
            (batching.or(plain_batch(input)), input.is_indexed().unwrap_or(false));
        let how = match (self.by, batching, is_indexed) {
            (By::File, ..) => {
                "each rank reads its own files; the order depends on the number of ranks"
            }
            (_, _, true) if local.is_some_and(|local| local.pads_globally) => {
                "each rank pads only its own rows; it reads the others for their sizes, unless padded_shapes gives them all"
            }
            (_, Some(_), true) => "each rank reads and computes only its own rows",
            (_, Some(_), false) => {
                "the input is a stream, so the steps above run on every rank, for all rows; with lanes= or by=\"file\", each rank runs only its share"
            }
            (_, None, _) if input.operator_as::<BatchBySize>().is_some() => {
                "each rank reads all rows for their sizes, and computes only its own"
            }
            (_, None, _) => {
                return vec![format!(
                    "{} needs whole batches, so the steps above run on every rank, for all rows",
                    input.label()
                )];
            }
        };
        vec![how.into()]
    }
}
