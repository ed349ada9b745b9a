//! Checking sequences as they come, and choosing a row for each.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;

use super::row::{Feature, Form, Row, Runs, Segment};
use super::{Pack, TOKENS};
use crate::operators::padding::{filler, part_of, with_ignored_labels};
use crate::operators::staged::{Outbox, Stage};
use crate::operators::waiting::Waiting;
use crate::resume::ends_early;
use crate::resume::restarts::InHand;
use crate::runtime::activity;
use crate::{
    Chunk, Column, DType, Element, Error, Id, Keys, Layout, Pass, Plan, Result, Spec, Tensor, Value,
};

/// Tells a row's id from that of its first sequence.
const ROW_BRANCH: u64 = 0x9ac4;
/// How many sequences best fit chooses from, by default.
const WINDOW: usize = 1000;

pub struct Packer {
    step: Pack,
    form: Option<Arc<Form>>,
    row: Row,
    waiting: Waiting<(Id, Segment)>,
    plan: Plan,
    pass: Pass,
}

impl Packer {
    pub fn new(step: &Pack, plan: &Plan, pass: &Pass) -> Self {
        Self {
            step: step.clone(),
            form: None,
            row: Row::default(),
            waiting: Waiting::default(),
            plan: plan.clone(),
            pass: pass.clone(),
        }
    }

    fn new_form(&self, keys: Keys, sequences: &[Tensor]) -> Result<Form> {
        let (layout, (row_keys, described)) =
            (Layout::Dict(keys.clone()), self.step.row_keys(&keys));
        if let Some(taken) = row_keys[keys.len()..].iter().find(|added| keys.contains(added)) {
            return Err(Error::plan(format!("the elements already have the key '{taken}'"))
                .remedy("Rename or remove it in map"));
        }
        let padding = self.plan.values.first().unwrap_or(&Value::None);
        let padding = &with_ignored_labels(padding, &layout, |at| Some(sequences[at].dtype()));
        let has_tokens = |sequence: &&Tensor| sequence.shape()[0] > 0;
        let features = keys.iter().zip(sequences).enumerate().map(|(index, (key, sequence))| {
            // An empty Python list is of floats, where the other sequences are a better guess.
            let is_guess = !has_tokens(&sequence);
            let model = sequences.iter().find(has_tokens);
            let model = model.filter(|_| is_guess && sequence.dtype() == DType::F64);
            let dtype = model.unwrap_or(sequence).dtype();
            let shape = [&[self.step.length_of(key)?], &sequence.shape()[1..]].concat();
            self.pass.check_fits(Tensor::size_for(dtype, &shape)?, "a packed row")?;
            let value = part_of(padding, "padding_values", &layout, index, keys.len())?;
            Ok(Feature { shape, filler: filler(value, dtype, &format!("'{key}'"))?, is_guess })
        });
        let features = features.collect::<Result<_>>()?;
        Ok(Form { layout, row_keys, described, features })
    }

    /// The form and the sequences of the element at `position`, unless it has no tokens.
    fn read(&mut self, value: Value, position: u64) -> Result<Option<(Arc<Form>, Segment)>> {
        let (keys, items) = match value.into_result()?.into_arrays()? {
            Value::Nest(Layout::Dict(keys), items) => (keys, items),
            leaf => ([TOKENS.into()].into(), vec![leaf]),
        };
        let sequences = keys.iter().zip(&items).map(|(key, item)| {
            item.to_tensor().ok().filter(|array| !array.shape().is_empty()).ok_or_else(|| {
                Error::wrong_type(format!(
                    "'{key}' is {}, not a sequence of numbers",
                    Spec::of(item)
                ))
                .remedy("Pack arrays of tokens, or dicts of nothing else")
            })
        });
        let sequences: Vec<_> = sequences.collect::<Result<_>>()?;
        if sequences.iter().all(|sequence| sequence.shape()[0] == 0) {
            return Ok(None);
        }
        let (form, arrays) = self.admit(&keys, sequences)?;
        let runs = arrays.iter().map(|array| 0..array.shape()[0]).collect();
        Ok(Some((form, Segment::whole(arrays.into(), runs, position))))
    }

    fn push_value(&mut self, id: Id, value: Value, out: &mut Outbox) -> Result<()> {
        self.read(value, out.position())?
            .map_or(Ok(()), |(form, segment)| self.add(id, &form, segment, out))
    }

    /// Tells `out` that an element has been dealt with. The note has how many of the held segments
    /// are in the row, and then which part of its element each is.
    fn passed(&self, out: &mut Outbox) {
        let in_row = self.row.segments.len();
        out.passed(1, in_row + self.waiting.len(), || {
            let held = || self.row.segments.iter().chain(self.waiting.iter().map(|(_, it)| it));
            let parts = held().flat_map(|it| [it.piece, it.offset as u64, it.runs[0].len() as u64]);
            let note = std::iter::once(in_row as u64).chain(parts).collect();
            InHand { held: held().map(|segment| segment.position).collect(), note }
        });
    }

    /// Adds the rows of lists by their offsets. It declines if their types are not settled and right.
    fn push_lists(&mut self, chunk: &Chunk, out: &mut Outbox) -> Option<()> {
        let form = self.form.clone()?;
        let columns = match &chunk.column {
            Column::Nest(layout, columns) => form.layout.arrange(layout, columns.iter().collect()),
            leaf => form.layout.arrange(&Layout::Dict([TOKENS.into()].into()), vec![leaf]),
        };
        let lists: Vec<_> =
            columns.ok()?.into_iter().map(Column::to_list).collect::<Option<_>>()?;
        let arrays = lists.iter().zip(&form.features).map(|(list, feature)| {
            list.items().as_dense().filter(|all| !feature.is_guess && feature.holds(all)).cloned()
        });
        let arrays: Arc<[Tensor]> = arrays.collect::<Option<_>>()?;
        for (row, &id) in chunk.ids.iter().enumerate() {
            let runs: Runs = lists.iter().map(|list| list.offsets().range(row)).collect();
            if !runs.iter().all(Range::is_empty)
                && let Err(error) =
                    self.add(id, &form, Segment::whole(arrays.clone(), runs, out.position()), out)
            {
                out.fail(id, error, &self.plan);
            }
            self.passed(out);
        }
        Some(())
    }

    /// The form, and the sequences in its order, if they are of its types.
    fn admit(&mut self, keys: &Keys, sequences: Vec<Tensor>) -> Result<(Arc<Form>, Vec<Tensor>)> {
        let mut form = match &self.form {
            Some(form) => form.clone(),
            None => self.form.insert(Arc::new(self.new_form(keys.clone(), &sequences)?)).clone(),
        };
        let sequences =
            form.layout.arrange(&Layout::Dict(keys.clone()), sequences).map_err(|_| {
                Error::data(format!(
                    "the keys are {}, unlike those of earlier elements",
                    keys.join(", ")
                ))
                .remedy("Give every element the same keys")
            })?;
        let mut pairs = form.features.iter().zip(&sequences);
        if pairs.any(|(feature, sequence)| feature.is_guess && sequence.shape()[0] > 0) {
            let mut better = self.new_form(form.row_keys[..sequences.len()].into(), &sequences)?;
            let features = better.features.iter_mut().zip(&form.features);
            features
                .filter(|(_, known)| !known.is_guess)
                .for_each(|(new, known)| *new = known.clone());
            form = self.form.insert(Arc::new(better)).clone();
        }
        for ((key, sequence), feature) in form.row_keys.iter().zip(&sequences).zip(&form.features) {
            if sequence.shape()[0] > 0 && !feature.holds(sequence) {
                let Feature { shape, filler, .. } = feature;
                let (found, row) = (
                    Spec::array(sequence.dtype(), sequence.shape()),
                    Spec::array(filler.dtype(), shape),
                );
                return Err(Error::data(format!(
                    "'{key}' is {found}, which does not go into rows of {row}"
                ))
                .remedy("Cast the sequences to one dtype in map"));
            }
        }
        Ok((form, sequences))
    }

    fn check_lengths(&self, form: &Form, runs: &Runs) -> Result<()> {
        for ((key, run), Feature { shape, .. }) in
            form.row_keys.iter().zip(runs).zip(&form.features)
        {
            let (len, first) = (run.len(), runs[0].len());
            if self.step.is_shared() && len != first {
                return Err(Error::data(format!("'{}' has {first} tokens but '{key}' has {len}", form.row_keys[0]))
                    .remedy("To pack sequences of different lengths side by side, pass a dict with a length for each key"));
            }
            if !self.step.is_shared() && len > shape[0] {
                return Err(Error::data(format!(
                    "'{key}' has {len} tokens, but its rows have {}",
                    shape[0]
                ))
                .remedy("Cut it in map, or filter it out"));
            }
            if len > shape[0] && !self.step.strategy.is_in_order() && !self.step.split {
                return Err(Error::data(format!(
                    "'{key}' has {len} tokens, but a row has {}, and best fit keeps sequences whole",
                    shape[0]
                ))
                .remedy("Pass split=True to go on in further rows, tokenize with max_length, or filter it out"));
            }
        }
        Ok(())
    }

    fn add(&mut self, id: Id, form: &Form, mut segment: Segment, out: &mut Outbox) -> Result<()> {
        self.check_lengths(form, &segment.runs)?;
        if self.step.strategy.is_in_order() {
            if !self.step.split && !form.fits(&self.row, &segment) {
                self.emit(out);
            }
            while !form.fits(&self.row, &segment) {
                let room = form.room(&self.row).next().unwrap_or(0);
                self.append(id, form, segment.cut(room), out);
            }
            self.append(id, form, segment, out);
            return Ok(());
        }
        let length = form.features[0].shape[0];
        while segment.runs[0].len() > length {
            self.waiting.push(length as f64, (id, segment.cut(length)));
        }
        self.waiting.push(segment.runs[0].len() as f64, (id, segment));
        self.fit_until(self.step.window.map_or(WINDOW, NonZeroUsize::get) - 1, form, out);
        Ok(())
    }

    /// Moves sequences into rows until only `left` are waiting.
    fn fit_until(&mut self, left: usize, form: &Form, out: &mut Outbox) {
        while self.waiting.len() > left {
            let room = form.room(&self.row).next().unwrap_or(0) as f64;
            let next = match self.row.id {
                None => self.waiting.take_oldest(),
                Some(_) => self.waiting.take_largest(room, |(_, it)| form.fits(&self.row, it)),
            };
            match next {
                Some((_, (id, segment))) => self.append(id, form, segment, out),
                None => self.emit(out),
            }
        }
    }

    /// Adds a segment that fits, and hands the row on if that fills it.
    fn append(&mut self, id: Id, form: &Form, segment: Segment, out: &mut Outbox) {
        self.row.id.get_or_insert_with(|| id.branch(segment.piece).branch(ROW_BRANCH));
        self.row.used.resize(segment.runs.len(), 0);
        self.row.used.iter_mut().zip(&segment.runs).for_each(|(used, run)| *used += run.len());
        self.row.segments.push(segment);
        if form.room(&self.row).all(|room| room == 0) {
            self.emit(out);
        }
    }

    fn emit(&mut self, out: &mut Outbox) {
        let (row, plan) = (std::mem::take(&mut self.row), self.plan.clone());
        if let (Some(id), Some(form)) = (row.id, self.form.clone()) {
            out.later(move || {
                let _span = activity::step(&plan);
                Ok(Element { id, value: form.assemble(&row).into() })
            });
        }
    }
}

impl Stage for Packer {
    fn push(&mut self, chunk: Chunk, out: &mut Outbox) -> Result<()> {
        if self.push_lists(&chunk, out).is_none() {
            for Element { id, value } in chunk.into_elements() {
                if let Err(error) = self.push_value(id, value, out) {
                    out.fail(id, error, &self.plan);
                }
                self.passed(out);
            }
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Outbox) -> Result<()> {
        if let Some(form) = self.form.clone() {
            self.fit_until(0, &form, out);
        }
        if !self.step.drop_remainder {
            self.emit(out);
        }
        Ok(())
    }

    fn restarts(&self) -> bool {
        true
    }

    fn restart(&mut self, held: Chunk, in_hand: &InHand) -> Result<()> {
        (self.row, self.waiting) = Default::default();
        let Some((&in_row, parts)) = in_hand.note.split_first() else { return Ok(()) };
        let held = held.into_elements().zip(&in_hand.held).zip(parts.as_chunks().0);
        for (number, ((Element { id, value }, &position), &[piece, offset, len])) in (0..).zip(held)
        {
            let (form, mut segment) = self.read(value, position)?.ok_or_else(ends_early)?;
            if offset + len > segment.runs[0].len() as u64 {
                return Err(ends_early());
            } else if self.step.is_shared() {
                segment.cut(offset as usize);
                segment = Segment { piece, ..segment.cut(len as usize) };
            }
            match number < in_row {
                true => self.append(id, &form, segment, &mut Outbox::default()),
                false => self.waiting.push(len as f64, (id, segment)),
            }
        }
        Ok(())
    }
}
