//! `batch_by_size`: padded batches of as many elements as a budget allows.

use std::num::NonZeroUsize;

use serde::Serialize;

use super::padding::{Padding, Side};
use super::staged::{self, Outbox, Stage};
use super::waiting::Waiting;
use crate::ranks::Share;
use crate::resume::restarts::InHand;
use crate::runtime::activity;
use crate::{
    Cardinality, Chunk, Element, Error, Operator, Parts, Pass, Plan, Properties, Result, Spec,
    Stream, Value,
};

crate::parameters! {
    /// Its function gives an element's size, and its values are those of a [`Padding`].
    #[derive(Clone, Copy, Serialize)]
    pub struct BatchBySize as "batch_by_size" {
        /// The most that a batch's rows times its largest size may come to.
        max_size: f64,
        /// How many elements wait, so that a batch can take those nearest in size to its first.
        window: NonZeroUsize = NonZeroUsize::MIN,
        multiple_of: NonZeroUsize = NonZeroUsize::MIN,
        drop_remainder: bool = false,
        side: Side = Side::Right,
    }
}

impl BatchBySize {
    /// The batches or, with a `share`, that rank's rows of those that do not vanish. Lazy work is
    /// then done only for them.
    pub(crate) fn open(
        &self,
        plan: &Plan,
        pass: &Pass,
        share: Option<Share>,
    ) -> Result<Box<dyn Stream>> {
        let batcher = Batcher {
            step: *self,
            waiting: Waiting::default(),
            rows: Vec::new(),
            largest: 0.0,
            bytes: 0,
            share,
            plan: plan.clone(),
            pass: pass.clone(),
        };
        staged::on_keyed(plan, pass, batcher)
    }

    fn allows(&self, rows: usize, size: f64) -> bool {
        rows as f64 * size <= self.max_size
    }

    fn read_size(&self, size: Value) -> Result<f64> {
        let size = size.into_result()?.to_f64()?;
        if size.is_nan() || size < 0.0 {
            return Err(Error::data(format!("its size is {size}"))
                .remedy("Have size_func give a number of at least 0"));
        }
        if !self.allows(1, size) {
            return Err(Error::data(format!(
                "its size of {size} is more than the max_size of {}",
                self.max_size
            ))
            .remedy("Raise max_size, cut the element in map, or filter it out"));
        }
        Ok(size)
    }
}

impl Operator for BatchBySize {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        if self.max_size <= 0.0 {
            return Err(Error::plan("max_size must be more than 0"));
        }
        parts.expect(1, 1)
    }

    fn properties(&self) -> Properties {
        // What shares a batch depends on the contents, so two such steps do not stay in step.
        Properties { groups: true, drops: true, ..Properties::default() }
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        let is_endless = plan.inputs[0].cardinality()? == Cardinality::Infinite;
        Ok(if is_endless { Cardinality::Infinite } else { Cardinality::Unknown })
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        self.open(plan, pass, None)
    }

    fn spec(&self, plan: &Plan) -> Spec {
        Padding::spec(&Padding::of(&plan.values).shapes, plan.inputs[0].spec()).batched(None)
    }

    fn identity(&self, plan: &Plan) -> Result<String> {
        Ok(super::arguments_and_values(plan))
    }
}

struct Batcher {
    step: BatchBySize,
    /// Each element is held with its position in the input.
    waiting: Waiting<(u64, Element)>,
    /// The batch being filled, with each row's size.
    rows: Vec<(f64, (u64, Element))>,
    largest: f64,
    /// What `waiting` and `rows` hold.
    bytes: usize,
    share: Option<Share>,
    plan: Plan,
    pass: Pass,
}

impl Batcher {
    /// Moves one waiting element into the batch, or hands the batch on if none fits.
    fn advance(&mut self, out: &mut Outbox) {
        let (step, rows) = (self.step, self.rows.len() + 1);
        let next = match self.rows.first() {
            None => self.waiting.take_oldest(),
            Some((first, _)) => self.waiting.take_nearest(*first, |size| step.allows(rows, size)),
        };
        if let Some(next) = next {
            self.largest = self.largest.max(next.0);
            self.rows.push(next);
            if step.allows(rows + 1, self.largest) {
                return;
            }
        }
        let count = match self.rows.len() {
            few if few < step.multiple_of.get() => few,
            many => many - many % step.multiple_of,
        };
        self.emit(count, out);
    }

    /// Hands on the first `count` rows. The others begin the next batch.
    fn emit(&mut self, count: usize, out: &mut Outbox) {
        let members: Vec<_> = self.rows.drain(..count).map(|(_, (_, element))| element).collect();
        self.bytes -= members.iter().map(|member| member.value.held_bytes()).sum::<usize>();
        self.largest = self.rows.iter().map(|(size, _)| *size).fold(0.0, f64::max);
        if count == 0 || self.share.is_some_and(|share| share.vanishes(count)) {
            return;
        }
        let (plan, pass, share) = (self.plan.clone(), self.pass.clone(), self.share);
        let padding = Padding { side: self.step.side, ..Padding::of(&plan.values) };
        out.later(move || {
            let _span = activity::step(&plan);
            let (all, spec) = (Chunk::from_iter(members), || plan.inputs[0].spec());
            let stack = |rows| padding.stack(rows, &spec, &plan.step.own_pace, &pass);
            let Some(share) = share else { return stack(all) };
            let id = all.ids[0].branch(share.rank as u64);
            let own = share.rows(count).and_then(|rows| Ok((padding.pad(all, &spec)?, rows)));
            let value = match own {
                Ok((padded, rows)) => {
                    let batch = stack(padded.gather(&rows.numbers)?)?.value;
                    share.deliver(batch, rows.numbers.len(), rows.real)
                }
                Err(error) => Err(error.in_step(plan.name)),
            };
            Ok(Element { id, value: value.into() })
        });
    }
}

impl Stage for Batcher {
    fn push(&mut self, pairs: Chunk, out: &mut Outbox) -> Result<()> {
        let (sizes, chunk) = staged::unpair(pairs);
        for (row, element) in chunk.into_elements().enumerate() {
            match self.step.read_size(sizes.get(row)) {
                Ok(size) => {
                    self.bytes += element.value.held_bytes();
                    self.waiting.push(size, (out.position(), element));
                }
                Err(error) => out.fail(element.id, error, &self.plan),
            }
            while self.waiting.len() >= self.step.window.get() {
                self.advance(out);
            }
            out.passed(1, self.rows.len() + self.waiting.len(), || {
                let held = self.rows.iter().map(|(_, row)| row).chain(self.waiting.iter());
                let note = [self.rows.len() as u64][..].into();
                InHand { held: held.map(|(position, _)| *position).collect(), note }
            });
        }
        self.pass.check_fits(self.bytes, "holding the window and an unfinished batch")
    }

    fn finish(&mut self, out: &mut Outbox) -> Result<()> {
        while self.waiting.len() > 0 {
            self.advance(out);
        }
        if !self.step.drop_remainder {
            self.emit(self.rows.len(), out);
        }
        Ok(())
    }

    fn restarts(&self) -> bool {
        true
    }

    fn restart(&mut self, pairs: Chunk, in_hand: &InHand) -> Result<()> {
        (self.waiting, self.rows, self.largest, self.bytes) =
            (Waiting::default(), Vec::new(), 0.0, 0);
        let (sizes, chunk) = staged::unpair(pairs);
        for (row, element) in chunk.into_elements().enumerate() {
            let size = self.step.read_size(sizes.get(row))?;
            self.bytes += element.value.held_bytes();
            if (row as u64) < in_hand.note[0] {
                self.largest = self.largest.max(size);
                self.rows.push((size, (in_hand.held[row], element)));
            } else {
                self.waiting.push(size, (in_hand.held[row], element));
            }
        }
        Ok(())
    }
}
