//! The columns that are read, and the row groups that hold them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use headrace_engine::{DType, Error, Layout, Result, Spec, Value};
use serde::Deserialize;

use super::comparison::{Comparison, Facts, Verdict};
use super::file::TableFile;
use super::filters::Filter;
use super::partitions::{self, Partition};
use super::schema::{Schema, is_all_null};
use crate::tables::arrow::{Type, Unit};
use crate::tables::fields::{self, ColumnRef, Fill, Form, Hint, Leaf, quoted};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub columns: Option<Vec<ColumnRef>>,
    /// The only keys that the next step uses, if that is known.
    looked_up: Vec<String>,
    pub record_defaults: Vec<Hint>,
    pub filters: Option<Filter>,
    pub time_unit: Option<Unit>,
    /// Whether folders such as `year=2024` give columns. By default they do.
    pub partitions: Option<bool>,
}

pub struct Field {
    pub name: Arc<str>,
    pub kind: Type,
    pub default: Value,
}

pub struct Table {
    pub layout: Layout,
    /// Those that rows have, and then those that only the filter needs.
    pub fields: Vec<Field>,
    pub width: usize,
    pub filter: Option<Filter<Comparison>>,
    /// The fields that the filter looks at.
    pub filtered: Vec<usize>,
    pub schema: Schema,
    /// Why one of the fields cannot be read. A `map` may yet leave it out.
    pub refusal: Option<Error>,
    /// Whether the user or the next step chose the columns, so that others are no surprise.
    pub is_selection: bool,
}

impl Field {
    fn new(name: &Arc<str>, stored: &Type, hint: &Hint, unit: Option<Unit>) -> Result<Self> {
        let asked = hint.dtype.filter(|_| hint.column.is_some());
        let wants_nan = hint.wants_number() && hint.default == Some(Fill::Number("nan".into()));
        let kind = match (stored.in_unit(unit), asked) {
            (Type::Null, Some(leaf)) => Type::of_leaf(leaf),
            (Type::Number(dtype), None) if wants_nan && dtype.is_integer() => {
                Type::Number(DType::F64)
            }
            (kind, _) => kind,
        };
        let form = kind.form();
        let leaf = if let Form::Leaf(leaf) = form { leaf } else { Leaf::Object };
        if let Some(dtype) = asked.filter(|&dtype| dtype != leaf) {
            let name = quoted(&**name);
            return Err(Error::plan(format!("column {name} is stored as {kind}, not {dtype}"))
                .remedy("Give a default of the stored type, and convert it in map"));
        }
        let default = hint.default_for(name, &form)?.unwrap_or(Value::None);
        Ok(Self { name: name.clone(), kind, default })
    }
}

impl Table {
    pub fn new(schema: Schema, options: &Options) -> Result<Self> {
        let names = &schema.names;
        let selected = fields::select(names, options.columns.as_deref())?;
        let hints = Hint::arrange(&options.record_defaults, names, &selected)?;
        let mut chosen: Vec<_> = selected.into_iter().zip(hints).collect();
        let keys: HashSet<_> = options.looked_up.iter().map(String::as_str).collect();
        let is_looked_up = |(at, _): &(usize, Hint)| keys.contains(&*names[*at]);
        // If a key is missing, its error should list all that there are.
        let narrows =
            !keys.is_empty() && chosen.iter().filter(|it| is_looked_up(it)).count() == keys.len();
        chosen.retain(|column| !narrows || is_looked_up(column));
        let (width, mut filtered) = (chosen.len(), Vec::new());
        for name in options.filters.iter().flat_map(Filter::columns) {
            let at = fields::select(names, Some(&[ColumnRef::Name(name.into())]))?[0];
            let known = chosen.iter().position(|(chosen, _)| *chosen == at);
            filtered.push(known.unwrap_or(chosen.len()));
            chosen.extend(known.is_none().then(|| (at, Hint::default())));
        }
        filtered.sort_unstable();
        filtered.dedup();
        let mut refusal = None;
        let field = |(at, hint): &(usize, Hint)| {
            let kind = schema.types[*at]
                .clone()
                .and_then(|kind| kind.readable(&names[*at]).map(|()| kind));
            let kind = kind.unwrap_or_else(|error| (refusal.get_or_insert(error), Type::Null).1);
            Field::new(&names[*at], &kind, hint, options.time_unit)
        };
        let fields: Vec<_> = chosen.iter().map(field).collect::<Result<_>>()?;
        let find = |name: &str| {
            let at = filtered.iter().find(|&&at| *fields[at].name == *name);
            at.map(|&at| (at, &fields[at].kind)).ok_or_else(|| Error::internal("it was not chosen"))
        };
        Ok(Self {
            layout: Layout::Dict(fields[..width].iter().map(|field| field.name.clone()).collect()),
            filter: options.filters.as_ref().map(|filter| filter.bind(&find, false)).transpose()?,
            is_selection: narrows || options.columns.is_some(),
            fields,
            width,
            filtered,
            schema,
            refusal,
        })
    }

    pub fn spec(&self) -> Spec {
        let spec = |field: &Field| field.kind.spec(field.default == Value::None);
        Spec::Nest(self.layout.clone(), self.fields[..self.width].iter().map(spec).collect())
    }

    /// Where each field is found in a file.
    pub fn origins(&self, file: &dyn TableFile, folders: &[Partition]) -> Result<Vec<Origin>> {
        let stored = file.fields();
        let positions: HashMap<_, _> = stored.iter().map(|(name, _)| &**name).zip(0..).collect();
        let origin = |Field { name, kind, .. }: &Field| {
            if let Some(&at) = positions.get(&**name) {
                let is_empty = stored[at].1 != *kind && is_all_null(file, at);
                return Ok(if is_empty {
                    Origin::Same(Value::None)
                } else {
                    Origin::Stored(at, kind.clone())
                });
            }
            let text =
                folders.iter().rfind(|(own, _)| own == name).and_then(|(_, text)| text.as_deref());
            partitions::value(text, kind).map(Origin::Same).ok_or_else(|| {
                let (text, name) = (quoted(text.unwrap_or_default()), quoted(&**name));
                Error::plan(format!(
                    "its folder gives column {name} the value {text}, which is not {kind}"
                ))
                .in_file(file.file())
                .remedy(format!("Pass record_defaults={{{name}: str}}"))
            })
        };
        self.fields.iter().map(origin).collect()
    }

    /// The row groups of a file that may hold rows which pass the filter.
    pub fn groups(&self, file: Arc<dyn TableFile>, origins: Vec<Origin>) -> Vec<Group> {
        let (origins, mut next) = (Arc::<[_]>::from(origins), 0u64);
        let group = |(number, rows): (usize, usize)| {
            let first = next;
            next = next.saturating_add(rows as u64);
            let facts = |field: usize| match &origins[field] {
                Origin::Same(value) => Facts::Same(value.clone()),
                Origin::Stored(at, kind) => match file.null_count(number, *at) {
                    Some(nulls) if nulls == rows => Facts::Same(Value::None),
                    nulls => Facts::Within {
                        bounds: file.bounds(number, *at, kind),
                        may_be_null: nulls != Some(0),
                    },
                },
            };
            let verdict =
                self.filter.as_ref().map_or(Verdict::All, |filter| filter.verdict(&facts));
            let stored = origins[..self.width].iter().filter_map(Origin::stored);
            (rows > 0 && verdict != Verdict::None).then(|| Group {
                bytes: stored.map(|at| file.decoded_bytes(number, at)).fold(0, u64::saturating_add),
                file: file.clone(),
                origins: origins.clone(),
                is_filtered: verdict == Verdict::Some,
                number,
                first,
                rows,
                within: 0..rows,
            })
        };
        file.group_rows().into_iter().enumerate().filter_map(group).collect()
    }
}

pub enum Origin {
    /// A field of the file, and the type that it is read as.
    Stored(usize, Type),
    /// A folder's value, or `None` if the file lacks the column.
    Same(Value),
}

impl Origin {
    pub fn stored(&self) -> Option<usize> {
        if let Self::Stored(field, _) = self { Some(*field) } else { None }
    }
}

/// A row group that is not empty.
#[derive(Clone)]
pub struct Group {
    pub file: Arc<dyn TableFile>,
    pub number: usize,
    /// One for each of the table's fields.
    pub origins: Arc<[Origin]>,
    /// The number of its first row in the file.
    pub first: u64,
    /// How many rows it stores.
    pub rows: usize,
    /// Those of them that are read, which are fewer if lanes share the group.
    pub within: std::ops::Range<usize>,
    /// Roughly its size once decoded.
    pub bytes: u64,
    /// Whether the filter must look at each row.
    pub is_filtered: bool,
}
