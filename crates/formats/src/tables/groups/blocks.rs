//! Joining small row groups into a block. A draw of rows has a cost for each column that it takes
//! from, which would otherwise grow with the table.

use headrace_engine::{Column, Result};

use super::dictionaries;

/// The most that is joined into one block.
pub const MOST_BYTES: u64 = 16 << 20;

/// The rows of `nests` end to end, unless they would take more memory so.
pub fn join(mut nests: Vec<Column>) -> Result<Option<Column>> {
    nests.retain(|nest| !nest.is_empty());
    if nests.len() < 2 {
        return Ok(None);
    }
    let nests = dictionaries::join(nests)?;
    let first = nests[0].clone();
    if !nests.iter().all(|nest| have_one_layout(nest, &first)) {
        return Ok(None);
    }
    Ok(Some(Column::concat(nests)?).filter(|block| have_one_layout(block, &first)))
}

fn have_one_layout(a: &Column, b: &Column) -> bool {
    use Column::{Dense, Dictionary, List, Nest, Nullable, Strings};
    match (a, b) {
        (Nullable(some), other) | (other, Nullable(some)) => have_one_layout(some.values(), other),
        (Nest(_, a), Nest(_, b)) => a.iter().zip(b).all(|(a, b)| have_one_layout(a, b)),
        (List(a), List(b)) => have_one_layout(a.items(), b.items()),
        (Dictionary(a), Dictionary(b)) => a.entries().is_same(b.entries()),
        (Dense(_), Dense(_)) | (Strings(_), Strings(_)) => true,
        _ => false,
    }
}
