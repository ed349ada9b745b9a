//! Lines of JSON, parsed straight into columns.

use std::collections::HashMap;
use std::sync::Arc;

use headrace_engine::{Column, DType, Error, Layout, Result, Spec, Tensor, Value};

use super::infer::{Seen, spelling};
use super::scanner::{Kind, Scanner};
use crate::tables::cells::{self, Cells, Items, Lists};
use crate::tables::fields::{self, ColumnRef, Field, Fill, Form, Hint, Leaf, quoted};
use crate::tables::number::{self, Fault};

pub struct Table {
    layout: Layout,
    columns: Vec<JsonColumn>,
    positions: HashMap<Arc<str>, usize>,
    /// Whether the user chose the columns, so that other keys are no surprise.
    is_selection: bool,
}

struct JsonColumn {
    /// Its leaf is that of the items, beneath any lists.
    field: Field,
    form: Form,
    /// What a null or an absent key becomes.
    default: Value,
    /// The key as JSON usually spells it.
    key: Vec<u8>,
}

impl Table {
    pub fn infer<'a>(
        lines: impl Iterator<Item = &'a [u8]>,
        wanted: Option<&[ColumnRef]>,
        hints: &[Hint],
    ) -> Result<Self> {
        let mut seen = Seen::default();
        lines.for_each(|line| _ = seen.add_line(line));
        let (rows, mut names) = (seen.values(), seen.keys.clone());
        // A key that only later rows have can be declared. With no good row, each must report itself.
        let declared = hints.iter().filter_map(|hint| hint.column.as_ref());
        for column in declared.chain(wanted.into_iter().flatten().filter(|_| rows == 0)) {
            if let ColumnRef::Name(name) = column
                && !names.iter().any(|known| **known == **name)
            {
                names.push(name.as_str().into());
            }
        }
        seen.entries.resize_with(names.len(), Seen::default);
        let selected = fields::select(&names, wanted)?;
        check_spelling(&names, &seen.entries, &selected, rows)?;
        let hints = Hint::arrange(hints, &names, &selected)?;
        let column = |(&position, hint): (&usize, &Hint)| {
            JsonColumn::new(names[position].clone(), &seen.entries[position], hint, rows)
        };
        let columns: Vec<_> = selected.iter().zip(&hints).map(column).collect::<Result<_>>()?;
        let keys: Vec<_> = columns.iter().map(|column| column.field.name.clone()).collect();
        Ok(Self {
            positions: keys.iter().cloned().zip(0..).collect(),
            layout: Layout::Dict(keys.into()),
            columns,
            is_selection: wanted.is_some(),
        })
    }

    pub fn spec(&self) -> Spec {
        let spec = |column: &JsonColumn| match column.form {
            Form::Leaf(leaf) => leaf.spec_if_null(column.default == Value::None),
            _ => Spec::Unknown,
        };
        Spec::Nest(self.layout.clone(), self.columns.iter().map(spec).collect())
    }

    /// One row for each of `lines`. Rows may fail.
    pub fn parse(&self, lines: &[&[u8]]) -> Result<Column> {
        let forms = Vec::from_iter(self.columns.iter().map(|column| column.form.clone()));
        // The line that last set each column, and the items of the list being read.
        let (mut set_by, mut scratch) = (vec![0; self.columns.len()], Vec::new());
        let mut number = 0usize;
        cells::build(&self.layout, &forms, lines, |line, row, cells| {
            number += 1;
            let (mut next, mut found) = (0, 0);
            Scanner::new(cells::text(line)?).record(|scanner| {
                let Some(position) = self.find(scanner, next)? else { return scanner.skip_value() };
                let column = &self.columns[position];
                if std::mem::replace(&mut set_by[position], number) == number {
                    return Err(repeated(&column.field.name));
                }
                (next, found) = (position + 1, found + 1);
                column.read(scanner, &mut cells[position], row, &mut scratch)
            })?;
            if found < self.columns.len() {
                for position in (0..cells.len()).filter(|&position| set_by[position] != number) {
                    cells[position].set(row, self.columns[position].default.clone());
                }
            }
            Ok(())
        })
    }

    /// Reads a key, which is probably column `next`, and gives its column if it is wanted.
    #[inline]
    fn find(&self, scanner: &mut Scanner, next: usize) -> Result<Option<usize>> {
        if self.columns.get(next).is_some_and(|column| scanner.eat_key(&column.key)) {
            return scanner.colon().map(|()| Some(next));
        }
        let key = scanner.key()?;
        let position = self.positions.get(&*key).copied();
        if position.is_none() && !self.is_selection {
            let key = quoted(&*key);
            return Err(Error::data(format!("the key {key} is in none of the first rows")).remedy(
                format!("Add it with record_defaults={{{key}: None}}, or choose with columns="),
            ));
        }
        Ok(position)
    }
}

fn repeated(key: &str) -> Error {
    Error::data(format!("an object has the key {} twice", quoted(key))).remedy("Remove one of them")
}

/// Refuses one key spelled in two ways, which would read as two columns with gaps.
fn check_spelling(names: &[Arc<str>], seen: &[Seen], used: &[usize], rows: usize) -> Result<()> {
    let mut spellings = HashMap::new();
    for (this, name) in names.iter().enumerate().filter(|(at, _)| seen[*at].values() > 0) {
        if let Some(other) = spellings.insert(name.trim().to_lowercase(), this)
            && seen[this].values() + seen[other].values() <= rows
            && (used.contains(&this) || used.contains(&other))
        {
            let (this, other) = (quoted(&**name), quoted(&*names[other]));
            return Err(Error::data(format!("some rows have the key {other} and others {this}"))
                .remedy("Spell the key in one way"));
        }
    }
    Ok(())
}

impl JsonColumn {
    fn new(name: Arc<str>, seen: &Seen, hint: &Hint, rows: usize) -> Result<Self> {
        let mut form = if hint.dtype == Some(Leaf::Object) { Form::ANY } else { seen.form(true) };
        let found = match *form.innermost() {
            Form::Leaf(Leaf::Object) if hint.wants_number() => Leaf::Array(DType::F64),
            Form::Leaf(leaf) => leaf,
            _ => Leaf::Object,
        };
        let key = spelling(&name);
        let is_nested = hint.default.as_ref().is_some_and(Fill::is_nested);
        let of_items =
            Hint { default: hint.default.clone().filter(|_| !is_nested), ..hint.clone() };
        let field = Field::new(name, &of_items, found, seen.values() < rows)?;
        if field.leaf != Leaf::Object {
            *form.innermost() = Form::Leaf(field.leaf);
        }
        let default = match form {
            _ if is_nested => hint.default_for(&field.name, &form)?,
            Form::Leaf(_) => field.default.clone(),
            _ => None,
        };
        Ok(Self { field, form, default: default.unwrap_or(Value::None), key })
    }

    #[inline]
    fn read(
        &self,
        scanner: &mut Scanner,
        cells: &mut Cells,
        row: usize,
        scratch: &mut Vec<u8>,
    ) -> Result<()> {
        match (scanner.kind()?, cells) {
            (Kind::Null, cells) => scanner.word().map(|_| cells.set(row, self.default.clone())),
            (kind, Cells::Numbers { dtype, items, .. }) => {
                self.number(scanner, kind, *dtype, &mut items[row * dtype.size()..][..dtype.size()])
            }
            (Kind::String, Cells::Strings { strings, .. }) => {
                scanner.string().map(|text| strings.push(text.as_bytes()))
            }
            (Kind::List, Cells::Lists(lists)) => self.add_list(scanner, lists),
            (_, cells) => self.value(scanner, &self.form, scratch).map(|v| cells.set(row, v)),
        }
    }

    fn add_list(&self, scanner: &mut Scanner, lists: &mut Lists) -> Result<()> {
        let Lists { items, null_items, ends, .. } = lists;
        match items {
            Items::Numbers(dtype, all) => self.add_numbers(scanner, *dtype, all, null_items)?,
            Items::Strings(strings) => scanner.each(|scanner| {
                if scanner.kind()? == Kind::String {
                    return scanner.string().map(|text| strings.push(text.as_bytes()));
                }
                let item = self.value(scanner, &Form::Leaf(self.field.leaf), &mut Vec::new())?;
                null_items.extend((item == Value::None).then_some(strings.len()));
                strings.push(item.as_bytes().unwrap_or_default());
                Ok(())
            })?,
        }
        ends.push(items.count());
        Ok(())
    }

    /// Appends the items of a list to `all`, and the positions of those that are null to `nulls`.
    fn add_numbers(
        &self,
        scanner: &mut Scanner,
        dtype: DType,
        all: &mut Vec<u8>,
        nulls: &mut Vec<usize>,
    ) -> Result<()> {
        let size = dtype.size();
        scanner.each(|scanner| {
            let (kind, item) = (scanner.kind()?, &mut [0; 8]);
            match kind {
                Kind::Null => scanner.word().map(|_| nulls.push(all.len() / size))?,
                _ => self.number(scanner, kind, dtype, &mut item[..size])?,
            }
            // A copy of constant size is one move.
            all.extend_from_slice(item);
            all.truncate(all.len() - (8 - size));
            Ok(())
        })
    }

    #[inline]
    fn number(
        &self,
        scanner: &mut Scanner,
        kind: Kind,
        dtype: DType,
        out: &mut [u8],
    ) -> Result<()> {
        let quick = match dtype {
            DType::I64 => scanner.quick(number::short_integer).map(i64::to_ne_bytes),
            DType::F64 => scanner.quick(number::plain_float).map(f64::to_ne_bytes),
            _ => None,
        };
        if let Some(bytes) = quick {
            out.copy_from_slice(&bytes);
            return Ok(());
        }
        let quoted;
        let word = match kind {
            Kind::Number if dtype != DType::Bool || !self.field.guessed => scanner.word()?,
            Kind::Bool if dtype == DType::Bool => scanner.word()?,
            // Numbers in quotes are read once the user has said that they are numbers.
            Kind::String if !self.field.guessed => {
                quoted = scanner.string()?;
                quoted.as_bytes()
            }
            _ => return Err(self.mismatch(scanner, kind, dtype.name())),
        };
        number::store(word, dtype, self.field.guessed, out)
            .map_err(|fault| self.refuse(word, dtype, fault))
    }

    fn value(&self, scanner: &mut Scanner, form: &Form, scratch: &mut Vec<u8>) -> Result<Value> {
        let kind = scanner.kind()?;
        match (kind, form) {
            (Kind::Null, _) => scanner.word().map(|_| Value::None),
            (_, &Form::Leaf(Leaf::Array(dtype))) => {
                let item = &mut [0; 8][..dtype.size()];
                self.number(scanner, kind, dtype, item)?;
                Ok(Tensor::from_bytes(dtype, &[], item)?.into())
            }
            (Kind::String, Form::Leaf(Leaf::Bytes)) => {
                Ok(Value::bytes(scanner.string()?.into_owned()))
            }
            (Kind::String, Form::Leaf(_)) => Ok((*scanner.string()?).into()),
            (Kind::Number | Kind::Bool, Form::Leaf(Leaf::Str)) if !self.field.guessed => {
                Ok(cells::text(scanner.word()?)?.into())
            }
            (Kind::Bool, Form::Leaf(Leaf::Object)) => Ok((scanner.word()? == b"true").into()),
            (Kind::Number, Form::Leaf(Leaf::Object)) => {
                let (word, mut numbers) = (scanner.word()?, number::Numbers::default());
                numbers.add(word);
                let dtype = numbers.dtype().unwrap_or(DType::I64);
                fields::scalar(word, dtype, true).map_err(|fault| self.refuse(word, dtype, fault))
            }
            (Kind::List, Form::List(items)) => self.list(scanner, items, scratch),
            (Kind::List, Form::Leaf(Leaf::Object)) => self.list(scanner, &Form::ANY, scratch),
            (Kind::Object, Form::Object(..) | Form::Leaf(Leaf::Object)) => {
                self.object(scanner, form, scratch)
            }
            (_, Form::Leaf(leaf)) => Err(self.mismatch(scanner, kind, &leaf.to_string())),
            (_, Form::List(_)) => Err(self.mismatch(scanner, kind, "a list")),
            (_, Form::Object(..)) => Err(self.mismatch(scanner, kind, "an object")),
        }
    }

    fn list(&self, scanner: &mut Scanner, items: &Form, scratch: &mut Vec<u8>) -> Result<Value> {
        let &Form::Leaf(Leaf::Array(dtype)) = items else {
            let mut values = Vec::new();
            scanner.each(|scanner| self.value(scanner, items, scratch).map(|v| values.push(v)))?;
            return Ok(items.list(values));
        };
        let mut nulls = Vec::new();
        scratch.clear();
        self.add_numbers(scanner, dtype, scratch, &mut nulls)?;
        let array = Tensor::from_bytes(dtype, &[scratch.len() / dtype.size()], scratch)?;
        if nulls.is_empty() {
            return Ok(array.into());
        }
        let nulls = nulls.into_iter().map(|item| (item, Value::None));
        Ok(Value::objects(Column::Dense(array).replace_rows(nulls).into_rows()))
    }

    fn object(&self, scanner: &mut Scanner, form: &Form, scratch: &mut Vec<u8>) -> Result<Value> {
        let (known, types) = match form {
            Form::Object(keys, types) => (&keys[..], &types[..]),
            _ => (&[][..], &[][..]),
        };
        let (mut keys, mut values) = (Vec::new(), Vec::new());
        scanner.each(|scanner| {
            let key = scanner.key()?;
            let position = known.iter().position(|known| **known == *key);
            values.push(self.value(
                scanner,
                position.map_or(&Form::ANY, |at| &types[at]),
                scratch,
            )?);
            keys.push(key);
            Ok(())
        })?;
        let keys = match form {
            Form::Object(known, _) if known.iter().map(|key| &**key).eq(&keys) => known.clone(),
            _ => match fields::first_repeat(&keys) {
                Some(key) => return Err(repeated(key)),
                None => keys.into_iter().map(Arc::from).collect(),
            },
        };
        Ok(Value::Nest(Layout::Dict(keys), values))
    }

    /// The numbers in a dict cannot be given a type, so the remedy for them is another.
    #[cold]
    fn refuse(&self, word: &[u8], dtype: DType, fault: Fault) -> Error {
        let error = self.field.refuse(word, dtype, fault);
        if self.field.leaf != Leaf::Object {
            return error;
        }
        let mut numbers = number::Numbers::default();
        numbers.add(word);
        Error::data(error.message()).remedy(match numbers.dtype() {
            Some(_) => self.remedy_for_mixing(),
            None => "Write it as a string, or leave its column out with columns=".into(),
        })
    }

    fn remedy_for_mixing(&self) -> String {
        let argument = self.field.argument("object");
        format!("Correct the value, or pass {argument} to take each row as it is")
    }

    #[cold]
    fn mismatch(&self, scanner: &mut Scanner, kind: Kind, wanted: &str) -> Error {
        let (name, rest) = (quoted(&*self.field.name), scanner.rest());
        if let Err(error) = scanner.skip_value() {
            return error;
        }
        let (kind, value) = (kind.name(), quoted(&rest[..rest.len() - scanner.rest().len()]));
        let who = if self.field.guessed { "other rows have" } else { "record_defaults says" };
        Error::data(format!("column {name} holds {kind}, {value}, where {who} {wanted}"))
            .remedy(self.remedy_for_mixing())
    }
}
