//! The types of a JSON Lines file's columns, from its first rows.

use std::collections::HashMap;
use std::sync::Arc;

use headrace_engine::{DType, Result};

use super::scanner::{Kind, Scanner};
use crate::tables::cells;
use crate::tables::fields::{Form, Leaf};
use crate::tables::number::{self, Numbers};

/// A key as JSON usually spells it.
pub fn spelling(key: &str) -> Vec<u8> {
    serde_json::Value::from(key).to_string().into()
}

/// What the values at one place in the rows have been.
#[derive(Default)]
pub struct Seen {
    /// How many were of each [`Kind`].
    counts: [usize; 6],
    numbers: Numbers,
    items: Option<Box<Seen>>,
    pub keys: Vec<Arc<str>>,
    spellings: Vec<Vec<u8>>,
    pub entries: Vec<Seen>,
    positions: HashMap<Arc<str>, usize>,
}

impl Seen {
    /// An object with more keys than this is a map, whose keys are data.
    const MOST_NESTED_KEYS: usize = 256;

    /// Counts a line. A bad one is left for its own row to report.
    pub fn add_line(&mut self, line: &[u8]) -> Result<()> {
        let mut next = 0;
        Scanner::new(cells::text(line)?).record(|scanner| self.add_entry(scanner, &mut next))?;
        self.counts[Kind::Object as usize] += 1;
        Ok(())
    }

    /// `next` is the entry that is likely to come.
    fn add_entry(&mut self, scanner: &mut Scanner, next: &mut usize) -> Result<()> {
        if self.spellings.get(*next).is_some_and(|known| scanner.eat_key(known)) {
            scanner.colon()?;
        } else {
            let key = scanner.key()?;
            *next = *self.positions.entry(key.as_ref().into()).or_insert_with_key(|key| {
                self.keys.push(key.clone());
                self.spellings.push(spelling(key));
                self.entries.push(Self::default());
                self.keys.len() - 1
            });
        }
        *next += 1;
        self.entries[*next - 1].add(scanner)
    }

    fn add(&mut self, scanner: &mut Scanner) -> Result<()> {
        let (kind, mut next) = (scanner.kind()?, 0);
        match kind {
            Kind::Number => match scanner.quick(number::ordinary) {
                Some(number) => self.numbers.add_ordinary(number),
                None => _ = self.numbers.add(scanner.word()?),
            },
            Kind::List => {
                let items = self.items.get_or_insert_default();
                scanner.each(|scanner| items.add(scanner))?;
            }
            Kind::Object => scanner.each(|scanner| self.add_entry(scanner, &mut next))?,
            _ => scanner.skip_value()?,
        }
        self.counts[kind as usize] += 1;
        Ok(())
    }

    /// How many were not null.
    pub fn values(&self) -> usize {
        self.counts.iter().sum::<usize>() - self.counts[Kind::Null as usize]
    }

    /// Where kinds are mixed, a column takes its commonest, and the other rows are errors. Within
    /// a list or an object, mixing is ordinary, and so are numbers that no one dtype holds exactly.
    pub fn form(&self, is_column: bool) -> Form {
        let kinds = [Kind::Object, Kind::List, Kind::String, Kind::Bool, Kind::Number];
        let count = |kind: &Kind| self.counts[*kind as usize];
        let kind = kinds.into_iter().max_by_key(count);
        match kind.filter(|kind| count(kind) > 0 && (is_column || count(kind) == self.values())) {
            Some(Kind::Bool) => Form::Leaf(Leaf::Array(DType::Bool)),
            Some(Kind::Number) => match self.numbers.dtype() {
                None if !is_column => Form::ANY,
                dtype => Form::Leaf(Leaf::Array(dtype.unwrap_or(DType::F64))),
            },
            Some(Kind::String) => Form::Leaf(Leaf::Str),
            Some(Kind::List) => {
                Form::List(self.items.as_ref().map_or(Form::ANY, |items| items.form(false)).into())
            }
            Some(Kind::Object) if self.keys.len() <= Self::MOST_NESTED_KEYS => {
                let types = self.entries.iter().map(|entry| entry.form(false)).collect();
                Form::Object(self.keys.clone().into(), types)
            }
            _ => Form::ANY,
        }
    }
}
