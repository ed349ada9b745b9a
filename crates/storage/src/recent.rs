//! What was learned of files that were read lately, within a budget of memory.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::sync::Arc;

use headrace_engine::runtime::{PerProcess, pool};
use headrace_engine::sync::Mutex;

/// What an entry is taken to cost, however little it holds.
const LEAST_BYTES: usize = 512;

/// A table for a `static`. It forgets the least recently used entries, but never the latest.
pub struct Recent<K, T> {
    table: PerProcess<Mutex<Table<K, T>>>,
    budget: usize,
    size_of: fn(&T) -> usize,
}

type Entry<T> = Arc<Mutex<Option<T>>>;

struct Table<K, T> {
    /// With the number of each one's latest use, and its size.
    entries: HashMap<K, (Entry<T>, u64, usize)>,
    by_use: BTreeMap<u64, K>,
    uses: u64,
    bytes: usize,
}

impl<K, T> Default for Table<K, T> {
    fn default() -> Self {
        Self { entries: HashMap::new(), by_use: BTreeMap::new(), uses: 0, bytes: 0 }
    }
}

impl<K: Clone + Eq + Hash + Send, T: Send> Recent<K, T> {
    pub const fn new(budget: usize, size_of: fn(&T) -> usize) -> Self {
        Self { table: PerProcess::new(), budget, size_of }
    }

    /// Lets `work` read and replace what is known under `key`. Other threads that ask for that key
    /// wait, so that they do not each scan the file.
    pub fn with<R>(&'static self, key: &K, work: impl FnOnce(&mut Option<T>) -> R) -> R {
        let entry = self.visit(key, None);
        let mut known = entry.try_lock().unwrap_or_else(|| pool::waiting(|| entry.lock()));
        let size = |known: &Option<T>| known.as_ref().map_or(0, self.size_of);
        let (before, result) = (size(&known), work(&mut known));
        if size(&known) != before {
            self.visit(key, Some(size(&known)));
        }
        result
    }

    /// Notes a use of `key`, and its entry's size if that is given.
    fn visit(&'static self, key: &K, size: Option<usize>) -> Entry<T> {
        let table = &mut *self.table.get().lock();
        table.uses += 1;
        let (entry, used, bytes) = table.entries.entry(key.clone()).or_default();
        table.by_use.remove(&std::mem::replace(used, table.uses));
        table.by_use.insert(table.uses, key.clone());
        let (entry, size) = (entry.clone(), size.unwrap_or(*bytes).max(LEAST_BYTES));
        table.bytes = table.bytes + size - std::mem::replace(bytes, size);
        while table.bytes > self.budget && table.by_use.len() > 1 {
            let oldest = table.by_use.pop_first().and_then(|(_, key)| table.entries.remove(&key));
            table.bytes -= oldest.map_or(0, |(_, _, bytes)| bytes);
        }
        entry
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_goes_first() {
        static SIZES: Recent<char, usize> = Recent::new(2500, |size| *size);
        let was_known = |key, size| SIZES.with(&key, |known| known.replace(size).is_some());
        let found = ['a', 'b', 'a', 'c', 'a', 'b'].map(|key| was_known(key, 1000));
        assert_eq!(found, [false, false, true, false, true, false]);
        assert_eq!([was_known('d', 9000), was_known('d', 9000)], [false, true]);
    }
}
