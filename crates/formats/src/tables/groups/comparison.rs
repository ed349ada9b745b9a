//! One condition of a filter: a column compared with a value, or with a set of them.

use std::cmp::Ordering;

use arrow_buffer::BooleanBuffer;
use headrace_engine::{Column, DType, Error, Json, Result, Tensor, Value};
use serde::Deserialize;

use crate::tables::arrow::{Clock, Type};
use crate::tables::fields::quoted;

/// Which of some rows pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    None,
    Some,
    All,
}

/// What is known of a column in some rows, without reading them.
pub enum Facts {
    Same(Value),
    Within { bounds: Option<Column>, may_be_null: bool },
}

/// How a cell compares. One that is not in a set counts as less.
const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const NAN: u8 = 8;
const NULL: u8 = 16;

/// A value to compare with, as JSON has it or in one of the forms for what JSON lacks.
#[derive(Deserialize)]
#[serde(untagged)]
enum Literal {
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    Number { number: String },
    Bytes { bytes: Vec<u8> },
    Time { clock: Clock, nanos: String, text: String },
}

#[derive(Clone, Copy, Debug)]
enum Cell<'a> {
    Integer(i128),
    Float(f64),
    Bytes(&'a [u8]),
}

#[derive(Clone, Debug)]
enum Key {
    Number(Cell<'static>),
    Bytes(Vec<u8>),
}

impl Key {
    fn cell(&self) -> Cell<'_> {
        match self {
            Self::Number(number) => *number,
            Self::Bytes(bytes) => Cell::Bytes(bytes),
        }
    }

    fn number(text: &str) -> Option<Self> {
        let integer = text.parse().ok().map(Cell::Integer);
        integer.or_else(|| text.parse().ok().map(Cell::Float)).map(Self::Number)
    }

    fn new(literal: Literal, kind: &Type, is_equality: bool) -> Option<Self> {
        let bytes = |text: String| Some(Self::Bytes(text.into_bytes()));
        match (literal, kind) {
            (Literal::Bool(truth), Type::Number(_)) => {
                Some(Self::Number(Cell::Integer(truth.into())))
            }
            (Literal::Bool(truth), Type::Str) => bytes(truth.to_string()),
            (Literal::Integer(number), Type::Decimal(_)) => bytes(number.to_string()),
            (Literal::Float(number), Type::Decimal(_)) => bytes(number.to_string()),
            (Literal::Number { number }, Type::Decimal(_)) if !number.contains(['n', 'N']) => {
                bytes(number)
            }
            (Literal::Integer(number), Type::Number(_)) => {
                Some(Self::Number(Cell::Integer(number.into())))
            }
            (Literal::Float(number), Type::Number(_)) => Some(Self::Number(Cell::Float(number))),
            (Literal::Number { number }, Type::Number(_)) => Self::number(&number),
            // A folder's name gives no type, so `month=01` may be asked for as it is written.
            (Literal::Text(text), Type::Number(_)) if is_equality => Self::number(&text),
            (Literal::Text(text), Type::Str | Type::Bytes) => bytes(text),
            (Literal::Time { clock: Clock::Date, text, .. }, Type::Str) => bytes(text),
            (Literal::Bytes { bytes }, Type::Str | Type::Bytes) => Some(Self::Bytes(bytes)),
            (Literal::Integer(count), Type::Time(time)) => {
                Some(Self::Number(Cell::Integer(i128::from(count) * time.unit.nanos())))
            }
            (Literal::Time { clock, nanos, .. }, Type::Time(time)) => {
                let is_naive = |clock| matches!(clock, Clock::Date | Clock::Timestamp);
                let suits = clock == time.clock || (is_naive(clock) && is_naive(time.clock));
                Self::number(&nanos).filter(|_| suits)
            }
            _ => None,
        }
    }
}

/// The order of two numbers that are written with digits, and perhaps a sign and a point.
fn order_of_decimals(a: &[u8], b: &[u8]) -> Ordering {
    fn parts(text: &[u8]) -> (bool, (usize, &str, &str)) {
        let text = str::from_utf8(text).unwrap_or_default();
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let (whole, fraction) =
            (whole.trim_start_matches(['-', '0']), fraction.trim_end_matches('0'));
        let is_zero = whole.is_empty() && fraction.is_empty();
        (is_zero || !text.starts_with('-'), (whole.len(), whole, fraction))
    }
    let ((a_sign, a), (b_sign, b)) = (parts(a), parts(b));
    a_sign.cmp(&b_sign).then(if a_sign { a.cmp(&b) } else { b.cmp(&a) })
}

#[derive(Clone, Debug)]
pub struct Comparison {
    pub column: usize,
    kind: Type,
    /// The outcomes with which a row passes.
    accepted: u8,
    /// One value, or a set in ascending order.
    keys: Vec<Key>,
    is_set: bool,
}

impl Comparison {
    /// As in pyarrow, a null passes no comparison, but is a value like any other in a set.
    pub fn new(
        column: usize,
        name: &str,
        kind: &Type,
        operator: &str,
        value: &Json,
    ) -> Result<Self> {
        let mut accepted = match operator {
            "=" | "==" | "in" | "not in" => EQUAL,
            "!=" => LESS | GREATER | NAN,
            "<" => LESS,
            "<=" => LESS | EQUAL,
            ">" => GREATER,
            ">=" => GREATER | EQUAL,
            _ => {
                return Err(Error::plan(format!(
                    "filters: {} is not an operator",
                    quoted(operator)
                ))
                .remedy("Use ==, !=, <, <=, >, >=, in or not in"));
            }
        };
        let (is_set, is_equality) = (operator.ends_with("in"), !operator.contains(['<', '>']));
        let misfit = |value: &Json| {
            let (name, shown) = (quoted(name), value.get("text").unwrap_or(value));
            Error::plan(format!(
                "filters: column {name} is {kind}, so '{operator}' cannot take {shown}"
            ))
            .remedy(match kind {
                Type::Time(time) if time.clock == Clock::Instant => {
                    "Give a datetime with a time zone"
                }
                Type::Time(_) => "Give a value from the datetime module, with no time zone",
                _ => "Give a value of the column's type, or for 'in' a list of them",
            })
        };
        let values = match value {
            Json::Array(values) if is_set => &values[..],
            _ if is_set => return Err(misfit(value)),
            _ => std::slice::from_ref(value),
        };
        let mut keys = Vec::new();
        for value in values.iter().filter(|value| !value.is_null() && *kind != Type::Null) {
            let key =
                Literal::deserialize(value).ok().and_then(|it| Key::new(it, kind, is_equality));
            match key.ok_or_else(|| misfit(value))? {
                Key::Number(Cell::Float(number)) if is_set && number.is_nan() => accepted |= NAN,
                key => keys.push(key),
            }
        }
        accepted |= if is_set && values.contains(&Json::Null) { NULL } else { 0 };
        if operator == "not in" {
            accepted = !accepted;
        }
        if !is_set && value.is_null() {
            return Err(Error::plan(format!(
                "filters: no row has {} {operator} None",
                quoted(name)
            ))
            .remedy("Find nulls with 'in' or 'not in', and [None]"));
        }
        let mut new = Self { column, kind: kind.clone(), accepted, keys: Vec::new(), is_set };
        keys.sort_by(|a, b| new.order(a.cell(), b).unwrap_or(Ordering::Equal));
        new.keys = keys;
        Ok(new)
    }

    #[inline]
    fn order(&self, cell: Cell, key: &Key) -> Option<Ordering> {
        let mixed = |integer: i128, float: f64| {
            let rough = (integer as f64).partial_cmp(&float)?;
            Some(rough.then_with(|| integer.cmp(&(float as i128))))
        };
        match (cell, key.cell()) {
            (Cell::Integer(a), Cell::Integer(b)) => Some(a.cmp(&b)),
            (Cell::Float(a), Cell::Float(b)) => a.partial_cmp(&b),
            (Cell::Integer(a), Cell::Float(b)) => mixed(a, b),
            (Cell::Float(a), Cell::Integer(b)) => mixed(b, a).map(Ordering::reverse),
            (Cell::Bytes(a), Cell::Bytes(b)) if matches!(self.kind, Type::Decimal(_)) => {
                Some(order_of_decimals(a, b))
            }
            (Cell::Bytes(a), Cell::Bytes(b)) => Some(a.cmp(b)),
            _ => None,
        }
    }

    /// How many keys are less than `cell`.
    fn rank(&self, cell: Cell) -> usize {
        self.keys.partition_point(|key| self.order(cell, key) == Some(Ordering::Greater))
    }

    #[inline]
    fn outcome(&self, cell: Cell) -> u8 {
        let key = self.keys.get(if self.is_set { self.rank(cell) } else { 0 });
        match key.and_then(|key| self.order(cell, key)) {
            Some(Ordering::Less) => LESS,
            Some(Ordering::Equal) => EQUAL,
            Some(Ordering::Greater) => GREATER,
            None if self.is_set && !matches!(cell, Cell::Float(it) if it.is_nan()) => LESS,
            None => NAN,
        }
    }

    /// Times are compared in nanoseconds.
    fn numbers(&self, numbers: &Tensor) -> Result<Vec<Cell<'static>>> {
        let scale = if let Type::Time(time) = self.kind { time.unit.nanos() } else { 1 };
        let integer = |number: i128| Cell::Integer(number * scale);
        Ok(match numbers.dtype() {
            DType::U64 => numbers.items::<u64>()?.iter().map(|&it| integer(it.into())).collect(),
            dtype if dtype.is_float() => numbers.to_f64s().into_iter().map(Cell::Float).collect(),
            _ => numbers.to_i64s()?.into_iter().map(|it| integer(it.into())).collect(),
        })
    }

    fn cell<'a>(&self, value: &'a Value) -> Option<Cell<'a>> {
        match value {
            Value::Tensor(number) => self.numbers(number).ok()?.first().copied(),
            other => other.as_bytes().ok().map(Cell::Bytes),
        }
    }

    fn passes(&self, value: &Value) -> bool {
        let outcome = match self.cell(value) {
            Some(cell) => self.outcome(cell),
            None if matches!(value, Value::None) => NULL,
            None => LESS,
        };
        self.accepted & outcome != 0
    }

    /// The outcomes of the values from `least` to `most`.
    fn outcomes(&self, least: Cell, most: Cell) -> u8 {
        let (low, high) = (self.outcome(least), self.outcome(most));
        match (low, high) {
            (NAN, _) | (_, NAN) => LESS | EQUAL | GREATER,
            _ if !self.is_set => low | high | if low == high { 0 } else { EQUAL },
            _ if self.rank(least) == self.rank(most) => low | high,
            _ => LESS | EQUAL,
        }
    }

    pub fn verdict(&self, facts: &Facts) -> Verdict {
        let (bounds, may_be_null) = match facts {
            Facts::Same(value) => {
                return if self.passes(value) { Verdict::All } else { Verdict::None };
            }
            Facts::Within { bounds, may_be_null } => (bounds, *may_be_null),
        };
        let [least, most] = [0, 1].map(|row| bounds.as_ref().map_or(Value::None, |it| it.get(row)));
        let mut possible = match self.cell(&least).zip(self.cell(&most)) {
            Some((least, most)) => self.outcomes(least, most),
            None => LESS | EQUAL | GREATER,
        };
        // Bounds leave NaN out.
        possible |=
            if matches!(self.kind, Type::Number(dtype) if dtype.is_float()) { NAN } else { 0 };
        possible |= if may_be_null { NULL } else { 0 };
        match possible & self.accepted {
            0 => Verdict::None,
            passing if passing == possible => Verdict::All,
            _ => Verdict::Some,
        }
    }

    /// Which rows of `column` pass.
    pub fn mask(&self, column: &Column) -> Result<BooleanBuffer> {
        let (len, passes) = (column.len(), |cell: Cell| self.accepted & self.outcome(cell) != 0);
        Ok(match column {
            Column::Dense(numbers) if numbers.shape().len() == 1 => {
                let cells = self.numbers(numbers)?;
                BooleanBuffer::collect_bool(len, |row| passes(cells[row]))
            }
            Column::Strings(strings) => strings.iter().map(Cell::Bytes).map(passes).collect(),
            Column::Dictionary(dictionary) if dictionary.entries().values().len() <= len => {
                let (entries, keys) =
                    (self.mask(dictionary.entries().values())?, dictionary.keys());
                BooleanBuffer::collect_bool(len, |row| entries.value(keys[row] as usize))
            }
            Column::Dictionary(dictionary) => self.mask(&dictionary.decode()?)?,
            Column::Nullable(some) if self.accepted & NULL == 0 => {
                &self.mask(some.values())? & some.nulls().inner()
            }
            Column::Nullable(some) => &self.mask(some.values())? | &!some.nulls().inner(),
            _ => BooleanBuffer::collect_bool(len, |row| self.passes(&column.get(row))),
        })
    }
}
