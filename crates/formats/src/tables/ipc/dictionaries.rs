//! The dictionaries of a file. A stream may add to one, or replace it, between its batches.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field, FieldRef, Fields};
use headrace_engine::Result;

use super::batch::Batch;
use super::messages::{Framed, damaged, decoding};
use crate::storage::File;

struct Message {
    id: i64,
    /// Whether it adds to the dictionary.
    is_delta: bool,
    field: FieldRef,
    batch: Batch,
}

pub struct Dictionaries {
    messages: Vec<Message>,
    /// The numbers of each dictionary's messages.
    by_id: HashMap<i64, Vec<usize>>,
}

/// Each dictionary as it was last needed, after the last message that made it.
pub type Decoded = HashMap<i64, (usize, ArrayRef)>;

/// Adds the id and the values' type of each dictionary in `field`, the innermost first.
fn add_ids<'a>(field: &'a Field, data_type: &'a DataType, ids: &mut Vec<(i64, &'a DataType)>) {
    use DataType::*;
    match data_type {
        Dictionary(_, values) => {
            add_ids(field, values, ids);
            #[expect(
                deprecated,
                reason = "the decoder finds dictionaries by it, and has no other way"
            )]
            ids.extend(field.dict_id().map(|id| (id, &**values)));
        }
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _)
        | Map(item, _)
        | RunEndEncoded(_, item) => add_ids(item, item.data_type(), ids),
        Struct(fields) => fields.iter().for_each(|part| add_ids(part, part.data_type(), ids)),
        Union(fields, _) => {
            fields.iter().for_each(|(_, part)| add_ids(part, part.data_type(), ids))
        }
        _ => {}
    }
}

impl Dictionaries {
    pub fn new(framed: &[Framed], fields: &Fields) -> Result<Self> {
        let mut ids = Vec::new();
        fields.iter().for_each(|field| add_ids(field, field.data_type(), &mut ids));
        let field =
            |(id, values): (i64, &DataType)| (id, Arc::new(Field::new("", values.clone(), true)));
        let fields: HashMap<_, _> = ids.into_iter().map(field).collect();
        let (mut messages, mut by_id) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for framed in framed {
            let stored = framed.message()?.header_as_dictionary_batch();
            let known = stored.and_then(|stored| Some((stored, fields.get(&stored.id())?.clone())));
            let (stored, field) =
                known.ok_or_else(|| damaged("a dictionary belongs to no column"))?;
            let batch = Batch::new(framed, stored.data(), &Fields::from([field.clone()]))?;
            by_id.entry(stored.id()).or_default().push(messages.len());
            messages.push(Message { id: stored.id(), is_delta: stored.isDelta(), field, batch });
        }
        Ok(Self { messages, by_id })
    }

    /// The dictionaries of `field` as the first `count` messages leave them.
    pub fn of(
        &self,
        field: &Field,
        count: usize,
        file: &File,
        decoded: &mut Decoded,
    ) -> Result<HashMap<i64, ArrayRef>> {
        let (mut ids, mut found) = (Vec::new(), HashMap::new());
        add_ids(field, field.data_type(), &mut ids);
        for numbers in ids.iter().filter_map(|(id, _)| self.by_id.get(id)) {
            let numbers = &numbers[..numbers.partition_point(|&number| number < count)];
            let Some(&last) = numbers.last() else { continue };
            let id = self.messages[last].id;
            let mut parts = Vec::new();
            for &number in numbers.iter().rev() {
                if let Some((_, known)) = decoded.get(&id).filter(|(known, _)| *known == number) {
                    parts.push(known.clone());
                    break;
                }
                let Message { is_delta, field, batch, .. } = &self.messages[number];
                parts.push(batch.decode((0, field), file.read_range(batch.range(0))?, &found)?);
                if !is_delta {
                    break;
                }
            }
            let whole = match &parts[..] {
                [only] => only.clone(),
                _ => decoding(|| {
                    arrow_select::concat::concat(&Vec::from_iter(
                        parts.iter().rev().map(|it| &**it),
                    ))
                })?,
            };
            decoded.insert(id, (last, whole.clone()));
            found.insert(id, whole);
        }
        Ok(found)
    }
}
