//! `pack`: sequences laid end to end in rows of a fixed length.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::padding::{fill, filler, part_of, with_ignored_labels};
use super::staged::{self, Outbox, Stage};
use super::waiting::Waiting;
use crate::resume::ends_early;
use crate::resume::restarts::InHand;
use crate::runtime::activity;
use crate::{
    Cardinality, Chunk, Column, DType, Element, Error, Id, Keys, Layout, Operator, Parts, Pass,
    Plan, Properties, Result, Spec, Stream, Tensor, Value,
};

/// Tells a row's id from that of its first sequence.
const ROW_BRANCH: u64 = 0x9ac4;
/// The key of a sequence that is not in a dict.
const TOKENS: &str = "tokens";
const ADDED: [&str; 2] = ["segment_ids", "positions"];
/// How many sequences best fit chooses from, by default.
const WINDOW: usize = 1000;

#[derive(Clone, Deserialize, Serialize)]
#[serde(untagged, expecting = "a length of at least 1, or a dict of them")]
pub enum Length {
    /// All of an element's sequences are equally long, and share their segment ids and positions.
    Shared(NonZeroU32),
    ByKey(BTreeMap<String, NonZeroU32>),
}

/// Which sequence comes next in a row.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    InOrder,
    /// The longest that fits, of those that wait. A row begins with the one that has waited
    /// longest, so none is put off for ever, and neighbouring rows are not sorted by length.
    BestFit,
}

impl Strategy {
    fn is_in_order(&self) -> bool {
        *self == Self::InOrder
    }
}

crate::parameters! {
    /// Its one value, if any, is the padding value or a dict of them.
    #[derive(Clone, Serialize)]
    pub struct Pack as "pack" {
        length: Length,
        /// In order, it fills every row by cutting the sequence that does not fit. With best fit,
        /// it cuts only those that are longer than a row.
        split: bool = false,
        drop_remainder: bool = false,
        #[serde(skip_serializing_if = "Strategy::is_in_order")]
        strategy: Strategy = Strategy::InOrder,
        /// How many sequences wait for best fit.
        #[serde(skip_serializing_if = "Option::is_none")]
        window: Option<NonZeroUsize> = None,
    }
}

impl Pack {
    fn length_of(&self, key: &str) -> Result<usize> {
        let length = match &self.length {
            Length::Shared(length) => Some(length),
            Length::ByKey(lengths) => lengths.get(key),
        };
        length.map(|length| length.get() as usize).ok_or_else(|| {
            Error::plan(format!("the elements have the key '{key}', but length has not"))
                .remedy("Give it a length, or remove it in map")
        })
    }

    fn is_shared(&self) -> bool {
        matches!(self.length, Length::Shared(_))
    }

    /// The keys of a row, and how many of its sequences get segment ids and positions.
    fn row_keys(&self, keys: &Keys) -> (Keys, usize) {
        let prefixes = if self.is_shared() {
            vec![String::new()]
        } else {
            keys.iter().map(|key| format!("{key}_")).collect()
        };
        let added = prefixes
            .iter()
            .flat_map(|prefix| ADDED.map(|name| Arc::from(format!("{prefix}{name}"))));
        (keys.iter().cloned().chain(added).collect(), prefixes.len())
    }
}

impl Operator for Pack {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        if self.split && !self.is_shared() {
            return Err(Error::plan("split=True needs one length for all keys"));
        }
        if self.window.is_some() && self.strategy.is_in_order() {
            return Err(Error::plan("a window needs strategy=\"best_fit\""));
        }
        parts.expect(1, 0)
    }

    fn properties(&self) -> Properties {
        // What shares a row depends on the contents, so two such steps do not stay in step.
        Properties { drops: true, divisible: true, ..Properties::default() }
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        let is_endless = plan.inputs[0].cardinality()? == Cardinality::Infinite;
        Ok(if is_endless { Cardinality::Infinite } else { Cardinality::Unknown })
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let packer = Packer {
            step: self.clone(),
            form: None,
            row: Row::default(),
            waiting: Waiting::default(),
            plan: plan.clone(),
            pass: pass.clone(),
        };
        staged::on_forced(plan, pass, packer)
    }

    fn spec(&self, plan: &Plan) -> Spec {
        let (keys, items) = match plan.inputs[0].spec() {
            Spec::Nest(Layout::Dict(keys), items) => (keys, items),
            leaf @ Spec::Leaf(Some(_), _) => ([TOKENS.into()].into(), vec![leaf]),
            _ => return Spec::Unknown,
        };
        let Ok(lengths) = keys.iter().map(|key| self.length_of(key)).collect::<Result<Vec<_>>>()
        else {
            return Spec::Unknown;
        };
        let (row_keys, described) = self.row_keys(&keys);
        let sequences = items
            .into_iter()
            .zip(&lengths)
            .map(|(item, &length)| item.unbatched().batched(Some(length)));
        let added = lengths
            .iter()
            .take(described)
            .flat_map(|&length| ADDED.map(|_| Spec::array(DType::I32, &[length])));
        Spec::Nest(Layout::Dict(row_keys), sequences.chain(added).collect())
    }

    fn identity(&self, plan: &Plan) -> Result<String> {
        Ok(format!("{} {:x}", plan.arguments(), crate::plan::hash_values(&stored_values(plan))))
    }

    fn content_key(&self, plan: &Plan) -> Result<String> {
        Ok(format!("{} {}", plan.params, crate::plan::key_values(&stored_values(plan))?))
    }
}

/// Stored states and caches know the default padding as 0.
fn stored_values(plan: &Plan) -> Vec<Value> {
    match &plan.values[..] {
        [Value::None] => vec![0i64.into()],
        values => values.to_vec(),
    }
}

/// What all rows share. The first element with any tokens sets it.
struct Form {
    layout: Layout,
    row_keys: Keys,
    described: usize,
    features: Vec<Feature>,
}

#[derive(Clone)]
struct Feature {
    /// The shape of the packed array.
    shape: Vec<usize>,
    filler: Tensor,
    /// Whether only empty sequences have come, which have no type of their own.
    is_guess: bool,
}

/// For each feature, a run of its array's first axis.
type Runs = SmallVec<[Range<usize>; 2]>;

/// An element's sequences, or a part of them.
struct Segment {
    /// An array for each feature, which other segments may share.
    arrays: Arc<[Tensor]>,
    runs: Runs,
    /// The element's position in the input, and how many parts and tokens of it come before.
    position: u64,
    piece: u64,
    offset: usize,
}

#[derive(Default)]
struct Row {
    id: Option<Id>,
    segments: Vec<Segment>,
    /// For each feature, the places taken.
    used: Vec<usize>,
}

impl Feature {
    fn holds(&self, sequence: &Tensor) -> bool {
        sequence.dtype() == self.filler.dtype() && sequence.shape()[1..] == self.shape[1..]
    }
}

impl Segment {
    fn whole(arrays: Arc<[Tensor]>, runs: Runs, position: u64) -> Self {
        Self { arrays, runs, position, piece: 0, offset: 0 }
    }

    /// Takes the first `len` tokens of each sequence away.
    fn cut(&mut self, len: usize) -> Self {
        let runs = self.runs.iter().map(|run| run.start..run.start + len).collect();
        self.runs.iter_mut().for_each(|run| run.start += len);
        let first = Self { arrays: self.arrays.clone(), runs, ..*self };
        (self.piece, self.offset) = (self.piece + 1, self.offset + len);
        first
    }
}

impl Form {
    /// The places that `row` has left for each feature.
    fn room<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = usize> + 'a {
        let used = row.used.iter().chain(std::iter::repeat(&0));
        self.features.iter().zip(used).map(|(feature, used)| feature.shape[0] - used)
    }

    fn fits(&self, row: &Row, segment: &Segment) -> bool {
        self.room(row).zip(&segment.runs).all(|(room, run)| run.len() <= room)
    }

    fn assemble(&self, row: &Row) -> Result<Value> {
        let mut arrays = Vec::new();
        for (index, Feature { shape, filler, .. }) in self.features.iter().enumerate() {
            arrays.push(Tensor::build_bytes(filler.dtype(), shape, |mut out| {
                for Segment { arrays, runs, .. } in &row.segments {
                    let (array, run) = (&arrays[index], &runs[index]);
                    let size = array.row_size();
                    out.split_off_mut(..run.len() * size)
                        .expect("the segments fit")
                        .copy_from_slice(&array.bytes()[run.start * size..run.end * size]);
                }
                fill(out, filler.bytes());
                Ok(())
            })?);
        }
        for (index, feature) in self.features[..self.described].iter().enumerate() {
            for is_positions in [false, true] {
                arrays.push(Tensor::build(&feature.shape[..1], |mut out: &mut [i32]| {
                    for (segment, part) in (1..).zip(&row.segments) {
                        let places =
                            out.split_off_mut(..part.runs[index].len()).expect("the segments fit");
                        (0..).zip(places).for_each(|(position, place)| {
                            *place = if is_positions { position } else { segment }
                        });
                    }
                    out.fill(0);
                    Ok(())
                })?);
            }
        }
        Ok(Value::Nest(
            Layout::Dict(self.row_keys.clone()),
            arrays.into_iter().map(Value::from).collect(),
        ))
    }
}

struct Packer {
    step: Pack,
    form: Option<Arc<Form>>,
    row: Row,
    waiting: Waiting<(Id, Segment)>,
    plan: Plan,
    pass: Pass,
}

impl Packer {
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
