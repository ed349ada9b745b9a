//! Whatever shape holds the rows, every operation gives what it gives on plain rows.

use arrow_buffer::NullBuffer;
use rand::RngExt;

use crate::random::{Rng, rng};
use crate::{Column, Entries, Layout, Offsets, Spec, StringsBuilder, Tensor, Value};

/// A column of `len` rows. Its type follows from `kind`, and all else from `random`.
pub(crate) fn column(kind: u64, len: usize, random: &mut Rng) -> Column {
    let numbers = |shape: &[usize], random: &mut Rng| {
        let items = (0..shape.iter().product()).map(|_| random.random_range(0..9i32));
        Column::Dense(Tensor::from_slice(shape, &Vec::from_iter(items)).unwrap())
    };
    let inner = kind / 8;
    let whole = match kind % 8 {
        0 => numbers(&[len + 1], random),
        1 => numbers(&[len + 1, random.random_range(0..3)], random),
        2 | 3 => {
            let mut strings =
                [StringsBuilder::text, StringsBuilder::binary][kind as usize % 2](0, 0);
            (0..=len).for_each(|_| strings.push("é".repeat(random.random_range(0..3)).as_bytes()));
            strings.finish()
        }
        4 | 5 => {
            let most = random.random_range(0..4);
            let offsets = Offsets::from_lengths((0..=len).map(|_| random.random_range(0..=most)));
            let items = column(inner, offsets.span().end, random);
            Column::list(offsets, items)
        }
        6 => {
            let keys = Vec::from_iter((0..=len).map(|_| random.random_range(0..3)));
            Column::dictionary(keys.into(), None, Entries::new(column(inner, 3, random))).unwrap()
        }
        _ => {
            let parts = [inner, inner / 8].map(|kind| column(kind, len + 1, random));
            Column::Nest(Layout::Tuple, parts.into())
        }
    };
    let column = whole.slice(1..len + 1);
    if random.random_bool(0.7) {
        return column;
    }
    column.with_nulls(Some(NullBuffer::from_iter((0..len).map(|_| random.random_bool(0.7)))))
}

fn rows(column: &Column) -> Vec<Value> {
    column.clone().into_rows()
}

fn cases(mut check: impl FnMut(&[Column], &mut Rng)) {
    for seed in 0..4000 {
        let mut random = rng(seed);
        let kind = random.random_range(0..512);
        let columns = [0; 3].map(|_| {
            let kind = if random.random_bool(0.9) { kind } else { random.random_range(0..64) };
            column(kind, random.random_range(1..6), &mut random)
        });
        check(&columns, &mut random);
    }
}

#[test]
fn slicing_and_gathering_pick_rows() {
    cases(|columns, random| {
        let (column, all) = (&columns[0], rows(&columns[0]));
        let start = random.random_range(0..all.len());
        assert_eq!(rows(&column.slice(start..all.len())), all[start..]);
        let count = random.random_range(0..7);
        let picks = Vec::from_iter((0..count).map(|_| random.random_range(0..all.len())));
        let expected = Vec::from_iter(picks.iter().map(|&row| all[row].clone()));
        assert_eq!(rows(&column.gather(&picks).unwrap()), expected, "{column:?}");
    });
}

#[test]
fn joining_and_interleaving_keep_rows() {
    cases(|columns, random| {
        let expected = Vec::from_iter(columns.iter().flat_map(rows));
        assert_eq!(rows(&Column::concat(columns.to_vec()).unwrap()), expected, "{columns:?}");
        let places = Vec::from_iter((0..random.random_range(0..7)).map(|_| {
            let source = random.random_range(0..columns.len());
            (source, random.random_range(0..columns[source].len()))
        }));
        let drawn = Column::interleave(&Vec::from_iter(columns), &places).unwrap();
        let expected = places.iter().map(|&(source, row)| columns[source].get(row));
        assert_eq!(rows(&drawn), Vec::from_iter(expected), "{columns:?}");
    });
}

#[test]
fn interleaving_copies_long_runs_and_strings_of_any_length() {
    let mut texts = StringsBuilder::text(0, 0);
    (0..40).for_each(|len| texts.push(&Vec::from_iter(b'0'..b'0' + len)));
    let numbers = Column::Dense(Tensor::from_slice(&[40], &Vec::from_iter(0..40i64)).unwrap());
    for column in [texts.finish(), numbers] {
        let places =
            Vec::from_iter((20..40).map(|row| (0, row)).chain((0..20).map(|row| (1, row))));
        let mut expected = rows(&column);
        expected.rotate_left(20);
        assert_eq!(rows(&Column::interleave(&[&column, &column], &places).unwrap()), expected);
    }
}

#[test]
fn a_default_replaces_just_the_nulls() {
    cases(|columns, _| {
        let default = columns[1].get(0);
        let filled = rows(&columns[0]).into_iter();
        let expected = filled.map(|row| if row == Value::None { default.clone() } else { row });
        let found = columns[0].clone().fill_nulls(&default).unwrap();
        assert_eq!(rows(&found), Vec::from_iter(expected), "{columns:?}");
    });
}

#[test]
fn lists_of_numbers_are_typed_arrays_even_when_empty() {
    let items = Column::Dense(Tensor::from_slice(&[3], &[1i64, 2, 3]).unwrap());
    let lists = Column::list(Offsets::from_lengths([2, 0, 1]), items);
    let array = |items: &[i64]| Value::from(Tensor::from_slice(&[items.len()], items).unwrap());
    assert_eq!(rows(&lists), [array(&[1, 2]), array(&[]), array(&[3])]);
    assert_eq!(lists.spec(), Spec::of(&array(&[1])).either(Spec::of(&array(&[]))));
}

#[test]
fn a_key_outside_its_dictionary_is_an_error_unless_its_row_is_null() {
    let entries = Entries::new(Column::Rows(vec!["a".into()]));
    let with = |nulls| Column::dictionary(vec![0, 7].into(), nulls, entries.clone());
    assert!(with(None).is_err());
    assert_eq!(rows(&with(Some(vec![true, false].into())).unwrap()), ["a".into(), Value::None]);
}
