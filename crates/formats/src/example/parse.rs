//! Parsing Examples and SequenceExamples, many at a time. Features that are not asked for are
//! passed over unread.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use headrace_engine::{
    Call, Column, Error, ErrorKind, Json, Kernel, Keys, Layout, Objects, Result, Spec, Value, input,
};
use serde::Deserialize;

use super::collector::Collector;
use super::description::{Description, Presence};
use super::finding::{GROUP, find_all};
use super::names::Slots;
use super::wire::{FEATURE_LISTS, FEATURES, Kind, List, for_each_entry};
use crate::raw::shared_bytes;
use headrace_engine::protobuf::{Malformed, next_bytes};

/// The features that are wanted. In parameters it is an object of [`Description`]s.
#[derive(Default, Deserialize)]
#[serde(try_from = "serde_json::Map<String, Json>")]
struct Schema {
    names: Keys,
    descriptions: Vec<Description>,
    slots: Slots,
}

impl TryFrom<serde_json::Map<String, Json>> for Schema {
    type Error = String;

    fn try_from(features: serde_json::Map<String, Json>) -> Result<Self, String> {
        let describe = |(name, json): (&String, &Json)| {
            let described = Description::deserialize(json).map_err(Error::plan);
            let prepared = described.and_then(|mut one| one.prepare().map(|()| one));
            prepared.map_err(|error| format!("feature '{name}': {error}"))
        };
        let descriptions = features.iter().map(describe).collect::<Result<_, _>>()?;
        let names = features.keys().map(|name| name.as_str().into()).collect();
        Ok(Self { slots: Slots::new(&names), names, descriptions })
    }
}

impl Schema {
    fn layout(&self) -> Layout {
        Layout::Dict(self.names.clone())
    }

    fn features(&self) -> impl Iterator<Item = (&str, &Description)> {
        self.names.iter().map(|name| &**name).zip(&self.descriptions)
    }

    /// Record number `n` is a part of `owner(n)`. Fails with the number of the first bad one.
    fn collect<'a, 'r>(
        &'a self,
        records: &[&[u8]],
        owner: &dyn Fn(usize) -> &'r Bytes,
        joins_strings: bool,
    ) -> Result<Vec<Collector<'a>>, (usize, Error)> {
        let collector = |(name, feature)| Collector::new(name, feature, records.len(), false);
        let mut collectors: Vec<_> = self.features().map(collector).collect();
        if joins_strings {
            collectors.iter_mut().for_each(|collector| collector.join_strings(records.len()));
        }
        let mut found = vec![None; self.slots.count() * GROUP.min(records.len())];
        for (first, group) in (0..).step_by(GROUP).zip(records.chunks(GROUP)) {
            let found = &mut found[..self.slots.count() * group.len()];
            let searched = find_all(&self.slots, group, FEATURES, found);
            let mut failure = searched.err().map(|(row, malformed)| (row, Error::from(malformed)));
            for (collector, features) in collectors.iter_mut().zip(found.chunks(group.len())) {
                // After a failure, only the records before it can hold an earlier one.
                let features = failure.as_ref().map_or(features, |(row, _)| &features[..*row]);
                if let Err(earlier) = collector.add_all(features, |row| owner(first + row)) {
                    failure = Some(earlier);
                }
            }
            if let Some((row, error)) = failure {
                return Err((first + row, suggest(error, group[row], FEATURES, "a default_value")));
            }
        }
        Ok(collectors)
    }

    fn column<'r>(&self, records: &[&[u8]], owner: &dyn Fn(usize) -> &'r Bytes) -> Result<Column> {
        // Larger records hold images and the like, which are better left where they are.
        const SMALL_RECORD: usize = 2 << 10;
        let bytes: usize = records.iter().map(|record| record.len()).sum();
        let are_small = records.len() > 1 && bytes < SMALL_RECORD * records.len();
        let collectors = self.collect(records, owner, are_small).map_err(|(_, error)| error)?;
        let columns = collectors.into_iter().map(Collector::into_column).collect::<Result<_>>()?;
        Ok(Column::nest(self.layout(), columns, records.len()))
    }

    fn one(&self, record: &Bytes) -> Result<Value> {
        Ok(self.column(&[record], &|_| record)?.get(0))
    }

    fn batch(&self, records: &Objects) -> Result<Value> {
        let owners = records_of(&records.items)?;
        let collectors = self.collect(&contents(&owners), &|row| &*owners[row], false).map_err(
            |(row, error)| {
                error
                    .at(format_args!("row {row} of a batch (parse before batch to learn its file)"))
            },
        )?;
        let batch = |collector: Collector<'_>| collector.into_batch(&records.shape);
        Ok(Value::Nest(self.layout(), collectors.into_iter().map(batch).collect::<Result<_>>()?))
    }

    fn lists(&self, record: &Bytes) -> Result<Value> {
        let mut found = vec![None; self.slots.count()];
        find_all(&self.slots, &[record], FEATURE_LISTS, &mut found).map_err(|(_, error)| error)?;
        let list = |((name, feature), steps): ((_, &Description), &Option<&[u8]>)| {
            if steps.is_none() && !feature.allow_missing && feature.presence != Presence::Variable {
                let error = Error::new(ErrorKind::Key, format!("feature list '{name}' is missing"));
                return Err(suggest(error, record, FEATURE_LISTS, "allow_missing=True"));
            }
            parse_steps(name, feature, record, steps.unwrap_or_default())
        };
        let lists = self.features().zip(&found).map(list);
        Ok(Value::Nest(self.layout(), lists.collect::<Result<_>>()?))
    }

    fn spec(&self, records: Option<&Spec>, has_steps: bool) -> Spec {
        let outer = records.and_then(Spec::dims).map(Vec::as_slice);
        let specs = self.descriptions.iter().map(|feature| feature.spec(outer, has_steps));
        Spec::Nest(self.layout(), specs.collect())
    }
}

fn records_of(values: &[Value]) -> Result<Vec<Cow<'_, Bytes>>> {
    let records = values.iter().map(|value| match value {
        Value::Bytes(blob) => Ok(Cow::Borrowed(&blob.data)),
        other => shared_bytes(other).map(Cow::Owned),
    });
    records.collect()
}

fn contents<'a>(records: &'a [Cow<'_, Bytes>]) -> Vec<&'a [u8]> {
    records.iter().map(|record| &record[..]).collect()
}

/// Adds, to the error for a missing feature, the names that the record does have.
#[cold]
fn suggest(error: Error, record: &[u8], map: u64, option: &str) -> Error {
    const SHOWN: usize = 40;
    let mut entries = entries(record, map).unwrap_or_default();
    entries.retain(|_, value| !value.is_empty());
    let names: Vec<_> = entries.keys().take(SHOWN).copied().collect();
    let names = if names.is_empty() { "none".into() } else { names.join(", ") };
    match error.kind() {
        ErrorKind::Key => {
            error.remedy(format!("Give it {option}, or check its name; the record has {names}"))
        }
        _ => error,
    }
}

fn entries(record: &[u8], map: u64) -> Result<BTreeMap<&str, &[u8]>, Malformed> {
    let mut entries = Vec::new();
    for_each_entry(record, map, |entry| entries.push((entry.name(), entry.value)))?;
    let named = entries.into_iter().map(|(name, value)| Ok((str::from_utf8(name)?, value)));
    named.collect::<Result<_, std::str::Utf8Error>>().map_err(|_| Malformed)
}

fn parse_steps(
    name: &str,
    feature: &Description,
    record: &Bytes,
    mut steps: &[u8],
) -> Result<Value> {
    let (mut collector, mut count) = (Collector::new(name, feature, 0, true), 0);
    while let Some(step) = next_bytes(&mut steps, 1)? {
        collector.add(record, Some(step)).map_err(|error| {
            Error::new(error.kind(), format!("at step {count}, {}", error.message()))
                .remedy("Correct its description, or use VarLenFeature if its steps vary")
        })?;
        count += 1;
    }
    collector.into_batch(&[count])
}

/// Every feature of an Example, by sorted name, as a one-dimensional array.
pub fn parse_example(record: &Bytes) -> Result<Value> {
    let mut features = Vec::new();
    for (name, feature) in entries(record, FEATURES)? {
        // Only an empty list has no kind.
        let kind = List::of(feature)?.map_or(Kind::Bytes, |list| list.kind);
        let description = Description::whole_list(kind);
        let mut collector = Collector::new(name, &description, 1, false);
        collector.add(record, Some(feature))?;
        features.push((name, collector.into_column()?.get(0)));
    }
    Ok(Value::dict(features))
}

/// Every feature list of a SequenceExample, by sorted name, as an array of each step's array.
fn parse_feature_lists(record: &Bytes) -> Result<Value> {
    let list = |(name, steps): (_, &[u8])| {
        let (mut rest, mut kind) = (steps, None);
        while kind.is_none()
            && let Some(step) = next_bytes(&mut rest, 1)?
        {
            kind = List::of(step)?.map(|list| list.kind);
        }
        let description = Description::whole_list(kind.unwrap_or(Kind::Bytes));
        Ok((name, parse_steps(name, &description, record, steps)?))
    };
    let lists = entries(record, FEATURE_LISTS)?.into_iter().map(list);
    Ok(Value::dict(lists.collect::<Result<Vec<_>>>()?))
}

/// Everything in a SequenceExample: its context and its feature lists.
pub fn parse_sequence_example(record: &Bytes) -> Result<Value> {
    Ok(Value::tuple([parse_example(record)?, parse_feature_lists(record)?]))
}

/// Parses one record, or an array of them into arrays with its axes first.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ParseExample {
    /// Without them, every feature is given.
    features: Option<Schema>,
}

impl ParseExample {
    /// A record's missing features are empty, and of the kind that another record gives them.
    fn describe(records: &Objects) -> Result<Schema> {
        let mut kinds = BTreeMap::new();
        for record in &records.items {
            for (name, feature) in entries(record.as_bytes()?, FEATURES)? {
                let known: &mut Option<Kind> = kinds.entry(name).or_default();
                *known = known.or(List::of(feature)?.map(|list| list.kind));
            }
        }
        let names = kinds.keys().copied().map(Arc::from).collect();
        let kinds = kinds.into_values().map(|kind| kind.unwrap_or(Kind::Bytes));
        let descriptions = kinds.map(Description::whole_list).collect();
        Ok(Schema { slots: Slots::new(&names), names, descriptions })
    }
}

impl Kernel for ParseExample {
    fn prepare(&mut self) -> Result<()> {
        self.features.as_ref().map_or(Ok(()), refuse_required_sequences)
    }

    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        match (input(inputs, 0)?, &self.features) {
            (Value::Objects(records), Some(schema)) => schema.batch(records),
            (Value::Objects(records), None) => Self::describe(records)?.batch(records),
            (record, Some(schema)) => schema.one(&shared_bytes(record)?),
            (record, None) => parse_example(&shared_bytes(record)?),
        }
    }

    fn call_columns(&self, inputs: &[Column], _calls: &mut [Call]) -> Option<Column> {
        let schema = self.features.as_ref()?;
        match inputs.first()? {
            Column::Rows(records) => {
                let owners = records_of(records).ok()?;
                schema.column(&contents(&owners), &|row| &*owners[row]).ok()
            }
            Column::Strings(all) => {
                schema.column(&Vec::from_iter(all.iter()), &|_| all.data()).ok()
            }
            _ => None,
        }
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        self.features.as_ref().map_or(Spec::Unknown, |schema| schema.spec(inputs.first(), false))
    }
}

/// An Example cannot tell a sequence of no steps from a missing one.
fn refuse_required_sequences(schema: &Schema) -> Result<()> {
    let is_required = |one: &Description| one.presence == Presence::Sequence && !one.allow_missing;
    schema.features().find(|(_, feature)| is_required(feature)).map_or(Ok(()), |(name, _)| {
        Err(Error::plan(format!("feature '{name}' is a sequence, but not in a feature list"))
            .remedy("Pass allow_missing=True, or use parse_single_sequence_example"))
    })
}

/// Parses one record into its context and its feature lists. With no description of either, all
/// of both are given.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ParseSequenceExample {
    context_features: Option<Schema>,
    sequence_features: Option<Schema>,
}

impl ParseSequenceExample {
    fn schemas(&self) -> Option<(&Schema, &Schema)> {
        self.context_features.as_ref().zip(self.sequence_features.as_ref())
    }
}

impl Kernel for ParseSequenceExample {
    fn prepare(&mut self) -> Result<()> {
        if self.context_features.is_none() && self.sequence_features.is_none() {
            return Ok(());
        }
        let mut lists = self.sequence_features.get_or_insert_default().features();
        if let Some((name, _)) = lists.find(|(_, list)| list.presence == Presence::Fixed) {
            return Err(Error::plan(format!("feature list '{name}' is a FixedLenFeature"))
                .remedy("Describe it with FixedLenSequenceFeature or VarLenFeature"));
        }
        refuse_required_sequences(self.context_features.get_or_insert_default())
    }

    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let record = shared_bytes(input(inputs, 0)?)?;
        match self.schemas() {
            Some((context, lists)) => {
                Ok(Value::tuple([context.one(&record)?, lists.lists(&record)?]))
            }
            None => parse_sequence_example(&record),
        }
    }

    fn spec(&self, _inputs: &[Spec]) -> Spec {
        let record = Spec::shaped(Vec::new());
        self.schemas().map_or(Spec::Unknown, |(context, lists)| {
            let specs = vec![context.spec(Some(&record), false), lists.spec(Some(&record), true)];
            Spec::Nest(Layout::Tuple, specs)
        })
    }
}
