//! `group_by_window` and `bucket_by_sequence_length`: elements gathered by a key.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use serde::Serialize;

use super::Caller;
use super::padding::Padding;
use super::staged::{self, Outbox, Stage};
use crate::data::stack::stack_chunk;
use crate::resume::restarts::InHand;
use crate::runtime::activity;
use crate::{
    Cardinality, Chunk, Column, Element, Error, Id, Operator, Parts, Pass, Plan, Properties,
    Result, Spec, Stream, Value,
};

/// Tells a group's id from that of its first element.
const GROUP_BRANCH: u64 = 0x6e0b;

/// Which elements go together, and what becomes of them.
trait Policy: Send + 'static {
    /// The group of `element`, for which the step's function gave `key`.
    fn group(&mut self, key: i64, element: &Value) -> Result<i64>;

    /// How many elements fill the group, which `id` is about to open.
    fn size(&mut self, group: i64, id: Id) -> Result<usize>;

    fn emit(&mut self, group: i64, members: Chunk, is_full: bool, out: &mut Outbox);

    /// What it has learnt from the elements so far, for a restart.
    fn note(&self) -> Vec<u64> {
        Vec::new()
    }

    fn restart(&mut self, _note: &[u64]) {}
}

struct Group {
    size: usize,
    members: Vec<Element>,
    /// Theirs in the input.
    positions: Vec<u64>,
    bytes: usize,
}

/// Hands on each group when it is full, and the rest at the end, in the order of their keys.
struct Groups<P> {
    policy: P,
    open: BTreeMap<i64, Group>,
    /// The members of all open groups, and their bytes.
    held: usize,
    bytes: usize,
    plan: Plan,
    pass: Pass,
}

fn grouped(policy: impl Policy, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
    staged::on_keyed(
        plan,
        pass,
        Groups {
            policy,
            open: BTreeMap::new(),
            held: 0,
            bytes: 0,
            plan: plan.clone(),
            pass: pass.clone(),
        },
    )
}

impl<P: Policy> Groups<P> {
    fn add(
        &mut self,
        key: Value,
        Element { id, value }: Element,
        position: u64,
        out: &mut Outbox,
    ) -> Result<()> {
        let number = self.policy.group(key.into_result()?.to_i64()?, &value)?;
        if !self.open.contains_key(&number) {
            let size = self.policy.size(number, id)?;
            self.open.insert(
                number,
                Group { size, members: Vec::new(), positions: Vec::new(), bytes: 0 },
            );
        }
        let Some(group) = self.open.get_mut(&number) else { return Ok(()) };
        let bytes = value.held_bytes();
        (group.bytes, self.bytes) = (group.bytes + bytes, self.bytes + bytes);
        group.members.push(Element { id, value });
        group.positions.push(position);
        self.held += 1;
        if group.members.len() == group.size
            && let Some(group) = self.open.remove(&number)
        {
            (self.held, self.bytes) = (self.held - group.size, self.bytes - group.bytes);
            self.policy.emit(number, Chunk::from_iter(group.members), true, out);
        }
        Ok(())
    }
}

impl<P: Policy> Stage for Groups<P> {
    fn push(&mut self, pairs: Chunk, out: &mut Outbox) -> Result<()> {
        let (keys, chunk) = staged::unpair(pairs);
        for (row, element) in chunk.into_elements().enumerate() {
            let id = element.id;
            if let Err(error) = self.add(keys.get(row), element, out.position(), out) {
                out.fail(id, error, &self.plan);
            }
            out.passed(1, self.held, || InHand {
                held: self.open.values().flat_map(|group| &group.positions).copied().collect(),
                note: self.policy.note().into(),
            });
        }
        self.pass.check_fits(self.bytes, &format!("holding {} unfinished groups", self.open.len()))
    }

    fn finish(&mut self, out: &mut Outbox) -> Result<()> {
        for (number, group) in std::mem::take(&mut self.open) {
            self.policy.emit(number, Chunk::from_iter(group.members), false, out);
        }
        Ok(())
    }

    fn restarts(&self) -> bool {
        true
    }

    fn restart(&mut self, pairs: Chunk, in_hand: &InHand) -> Result<()> {
        (self.open, self.held, self.bytes) = (BTreeMap::new(), 0, 0);
        self.policy.restart(&in_hand.note);
        let (keys, chunk) = staged::unpair(pairs);
        for (row, element) in chunk.into_elements().enumerate() {
            self.add(keys.get(row), element, in_hand.held[row], &mut Outbox::default())?;
        }
        Ok(())
    }
}

/// The order depends on the contents, so two such steps do not stay in step.
fn regroups() -> Properties {
    Properties { groups: true, drops: true, ..Properties::default() }
}

crate::parameters! {
    /// Gives pairs of a key and a dataset. Without `window_size`, a second function gives each key's.
    #[derive(Serialize)]
    pub struct GroupByWindow as "group_by_window" {
        window_size: Option<NonZeroUsize> = None,
    }
}

impl Operator for GroupByWindow {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, if self.window_size.is_some() { 1 } else { 2 })
    }

    fn properties(&self) -> Properties {
        regroups()
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Unknown)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        grouped(
            Keyed {
                size: self.window_size,
                sizes: BTreeMap::new(),
                plan: plan.clone(),
                pass: pass.clone(),
            },
            plan,
            pass,
        )
    }

    fn spec(&self, _plan: &Plan) -> Spec {
        Spec::Unknown
    }
}

struct Keyed {
    size: Option<NonZeroUsize>,
    /// What the second function has said.
    sizes: BTreeMap<i64, usize>,
    plan: Plan,
    pass: Pass,
}

impl Policy for Keyed {
    fn group(&mut self, key: i64, _element: &Value) -> Result<i64> {
        Ok(key)
    }

    fn size(&mut self, key: i64, id: Id) -> Result<usize> {
        if let Some(size) = self.size.map(NonZeroUsize::get).or(self.sizes.get(&key).copied()) {
            return Ok(size);
        }
        let argument = Chunk::from_iter([Element { id, value: key.into() }]);
        let result = Caller::of_function(1).call_here(&self.plan, argument, &self.pass)?;
        let size = result.force().column.get(0).into_result()?.to_i64()?;
        if size < 1 {
            return Err(Error::plan(format!(
                "the window size for key {key} is {size}, but must be at least 1"
            )));
        }
        Ok(*self.sizes.entry(key).or_insert(size as usize))
    }

    fn emit(&mut self, key: i64, members: Chunk, _is_full: bool, out: &mut Outbox) {
        out.later(move || {
            let window =
                super::from_column("window", Column::from_rows(members.column.into_rows()))?;
            Ok(Element {
                id: members.ids[0].branch(GROUP_BRANCH),
                value: Value::tuple([key.into(), window.into()]),
            })
        });
    }
}

crate::parameters! {
    /// Its values are those of a [`Padding`].
    #[derive(Clone, Serialize)]
    pub struct BucketByLength as "bucket_by_sequence_length" {
        bucket_boundaries: Vec<i64>,
        bucket_batch_sizes: Vec<NonZeroUsize>,
        pad_to_bucket_boundary: bool = false,
        no_padding: bool = false,
        drop_remainder: bool = false,
    }
}

impl Operator for BucketByLength {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        let (boundaries, sizes) = (self.bucket_boundaries.len(), self.bucket_batch_sizes.len());
        if sizes != boundaries + 1 {
            return Err(Error::plan(format!(
                "{boundaries} boundaries make {} buckets, but bucket_batch_sizes has {sizes}",
                boundaries + 1
            )));
        }
        if !self.bucket_boundaries.is_sorted() {
            return Err(Error::plan("bucket_boundaries must be in rising order"));
        }
        parts.expect(1, 1)
    }

    fn properties(&self) -> Properties {
        regroups()
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(Cardinality::Unknown)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let stated = super::settled_spec(&plan.inputs[0]).filter(Spec::is_complete);
        let buckets = Buckets {
            step: self.clone(),
            shapes: stated,
            lengths: None,
            noted_sizes: Vec::new(),
            plan: plan.clone(),
            pass: pass.clone(),
        };
        grouped(buckets, plan, pass)
    }

    fn spec(&self, plan: &Plan) -> Spec {
        let input = plan.inputs[0].spec();
        let padded = match (self.no_padding, self.pad_to_bucket_boundary) {
            (true, _) => input,
            (_, true) => input.map_dims(&|dims| dims.fill(None)),
            _ => Padding::spec(&Padding::of(&plan.values).shapes, input),
        };
        let sizes = &self.bucket_batch_sizes;
        padded.batched(
            (self.drop_remainder && sizes.iter().all(|size| *size == sizes[0]))
                .then_some(sizes[0].get()),
        )
    }

    fn identity(&self, plan: &Plan) -> Result<String> {
        Ok(super::arguments_and_values(plan))
    }
}

struct Buckets {
    step: BucketByLength,
    /// For padding to a boundary: the sizes that have been the same in all elements so far,
    /// and the least and greatest length.
    shapes: Option<Spec>,
    lengths: Option<(i64, i64)>,
    /// After a restart, the sizes of `shapes` as its note has them, until an element shows their nest.
    noted_sizes: Vec<u64>,
    plan: Plan,
    pass: Pass,
}

impl Buckets {
    fn padding(&self, bucket: usize) -> Padding {
        let padding = Padding::of(&self.plan.values);
        let (Some(shapes), Some((least, most))) = (self.shapes.clone(), self.lengths) else {
            return padding;
        };
        // While all lengths are equal, an axis of that size is taken for one that varies with them.
        let open = |size: &mut Option<usize>| {
            _ = size.take_if(|size| least == most && *size as i64 == most)
        };
        let varying = shapes.map_dims(&|dims| dims.iter_mut().for_each(open));
        padding.with_length((self.step.bucket_boundaries[bucket] - 1).max(0) as usize, &varying)
    }
}

impl Policy for Buckets {
    fn group(&mut self, length: i64, element: &Value) -> Result<i64> {
        let boundaries = &self.step.bucket_boundaries;
        let bucket = boundaries.partition_point(|&boundary| boundary <= length);
        if self.step.pad_to_bucket_boundary && !self.step.no_padding {
            if bucket == boundaries.len() {
                return Err(Error::data(format!("the length {length} is not below any of the boundaries {boundaries:?}, as pad_to_bucket_boundary needs"))
                    .remedy("Add a larger boundary, or filter out or cut long elements"));
            }
            self.shapes =
                self.shapes.take().into_iter().chain([Spec::of(element)]).reduce(Spec::either);
            if !self.noted_sizes.is_empty() {
                let noted = RefCell::new(std::mem::take(&mut self.noted_sizes).into_iter());
                let restore = |size: &mut Option<usize>| {
                    let noted = noted.borrow_mut().next();
                    _ = size.take_if(|size| noted != Some(*size as u64 + 1));
                };
                self.shapes =
                    Some(Spec::of(element).map_dims(&|dims| dims.iter_mut().for_each(restore)));
            }
            let (least, most) = self.lengths.unwrap_or((length, length));
            self.lengths = Some((least.min(length), most.max(length)));
        }
        Ok(bucket as i64)
    }

    fn size(&mut self, bucket: i64, _id: Id) -> Result<usize> {
        Ok(self.step.bucket_batch_sizes[bucket as usize].get())
    }

    fn emit(&mut self, bucket: i64, members: Chunk, is_full: bool, out: &mut Outbox) {
        if !is_full && self.step.drop_remainder {
            return;
        }
        let padding = (!self.step.no_padding).then(|| self.padding(bucket as usize));
        let (plan, pass) = (self.plan.clone(), self.pass.clone());
        out.later(move || {
            let _span = activity::step(&plan);
            match padding {
                Some(padding) => {
                    padding.stack(members, &|| plan.inputs[0].spec(), &plan.step.own_pace, &pass)
                }
                None => stack_chunk(members, &pass),
            }
        });
    }

    fn note(&self) -> Vec<u64> {
        let Some((least, most)) = self.lengths else { return Vec::new() };
        let note = RefCell::new(vec![least as u64, most as u64]);
        let number = |size: &Option<usize>| size.map_or(0, |size| size as u64 + 1);
        match self.shapes.clone().filter(|_| self.noted_sizes.is_empty()) {
            Some(shapes) => {
                _ = shapes.map_dims(&|dims| note.borrow_mut().extend(dims.iter().map(number)))
            }
            None => note.borrow_mut().extend(&self.noted_sizes),
        }
        note.into_inner()
    }

    fn restart(&mut self, note: &[u64]) {
        if let [least, most, sizes @ ..] = note {
            (self.lengths, self.noted_sizes) =
                (Some((*least as i64, *most as i64)), sizes.to_vec());
        }
    }
}
