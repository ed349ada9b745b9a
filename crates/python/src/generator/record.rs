//! Hashes of the elements of a generator's pass, and whether two passes put them in one order.
//!
//! Passes may differ without harm, as when the generator adds noise. So only an element, or a part
//! of one, that turns up at another position counts against them.

use std::collections::HashMap;

use headrace_engine::Value;
use headrace_engine::plan::hash_values;
use serde::{Deserialize, Serialize};

/// Further leaves share the columns of these.
const MOST_LEAVES: usize = 4;
const MOST_ELEMENTS: usize = 1 << 16;
const MOST_BYTES: usize = 256 << 20;
const ELEMENTS_IN_A_STATE: usize = 32;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    /// One integer.
    Label,
    /// A few numbers. Noise of this kind, as of the last, may repeat by chance.
    Number,
    Large,
}

/// The first elements of one pass, leaf by leaf.
#[derive(Clone, Default)]
pub struct Record {
    leaves: Vec<(Kind, Vec<u64>)>,
    bytes: usize,
    /// Whether its hashes are cut to 32 bits.
    is_short: bool,
    /// Whether these are all the elements.
    pub is_whole: bool,
}

/// A record as a saved state or another rank gets it.
pub type Brief = Vec<(serde_json::Value, String)>;

/// How one leaf compares between two passes.
struct Comparison {
    kind: Kind,
    varies: bool,
    same: usize,
    has_moved: bool,
    is_permuted: bool,
}

pub struct Difference {
    leaves: Vec<Comparison>,
    /// How many positions both passes have reached.
    len: usize,
}

impl Record {
    pub fn len(&self) -> usize {
        self.leaves.first().map_or(0, |(_, hashes)| hashes.len())
    }

    pub fn is_full(&self) -> bool {
        self.len() >= MOST_ELEMENTS || (self.bytes > MOST_BYTES && self.fills_state())
    }

    pub fn fills_state(&self) -> bool {
        self.len() >= ELEMENTS_IN_A_STATE
    }

    pub fn push(&mut self, element: &Value) {
        let (len, mut number) = (self.len(), 0);
        self.leaves.iter_mut().for_each(|(_, hashes)| hashes.push(0));
        element.for_each_leaf(&mut |leaf| {
            if len == 0 && number < MOST_LEAVES {
                self.leaves.push((kind_of(leaf), vec![0]));
            }
            let count = self.leaves.len().max(1);
            if let Some((_, hashes)) = self.leaves.get_mut(number % count) {
                hashes[len] = hashes[len].rotate_left(1) ^ hash_values(std::slice::from_ref(leaf));
            }
            number += 1;
        });
        self.bytes += element.held_bytes();
    }

    pub fn brief(&self) -> Brief {
        let hex = |hashes: &[u64]| {
            hashes
                .iter()
                .take(ELEMENTS_IN_A_STATE)
                .map(|it| format!("{:08x}", *it as u32))
                .collect()
        };
        self.leaves.iter().map(|(kind, hashes)| (serde_json::json!(kind), hex(hashes))).collect()
    }

    pub fn from_brief(brief: &Brief) -> Option<Self> {
        let number =
            |digits: &[u8]| u64::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok();
        let leaf = |(kind, hex): &(serde_json::Value, String)| {
            let hashes = hex.as_bytes().chunks(8).map(number).collect::<Option<Vec<_>>>()?;
            Some((Kind::deserialize(kind).ok()?, hashes))
        };
        let leaves = brief.iter().map(leaf).collect::<Option<Vec<_>>>()?;
        let record = Self { leaves, is_short: true, ..Self::default() };
        record.leaves.iter().all(|(_, hashes)| hashes.len() == record.len()).then_some(record)
    }

    pub fn compare(&self, other: &Self) -> Difference {
        let mask = if self.is_short || other.is_short { u32::MAX.into() } else { u64::MAX };
        let cut = |hashes: &[u64]| Vec::from_iter(hashes.iter().map(|hash| hash & mask));
        let are_whole = self.is_whole && other.is_whole;
        let pairs = self.leaves.iter().zip(&other.leaves);
        let leaves = pairs.map(|((kind, a), (_, b))| compare(*kind, cut(a), cut(b), are_whole));
        Difference { leaves: leaves.collect(), len: self.len().min(other.len()) }
    }
}

fn kind_of(leaf: &Value) -> Kind {
    match leaf {
        Value::Tensor(tensor) if tensor.shape().is_empty() && leaf.to_i64().is_ok() => Kind::Label,
        Value::Tensor(tensor) if tensor.shape().iter().product::<usize>() <= 4 => Kind::Number,
        _ => Kind::Large,
    }
}

fn compare(kind: Kind, mut a: Vec<u64>, mut b: Vec<u64>, are_whole: bool) -> Comparison {
    let len = a.len().min(b.len());
    let same = a.iter().zip(&b).filter(|(a, b)| a == b).count();
    let varies = a[..len].iter().any(|hash| *hash != a[0]);
    if same == len {
        return Comparison { kind, varies, same, has_moved: false, is_permuted: false };
    }
    let ((in_a, repeats_in_a), (in_b, repeats_in_b)) = (positions(&a), positions(&b));
    let has_moved = |(hash, at): &(&u64, &Option<usize>)| {
        at.is_some() && in_b.get(hash).is_some_and(|there| there.is_some() && there != *at)
    };
    let moved = in_a.iter().filter(has_moved).count();
    // Noise that coincides between two passes also does within each.
    let by_chance = match kind {
        Kind::Large => {
            (repeats_in_a + repeats_in_b).clamp(if are_whole { 1 } else { 2 }, len / 4 + 2)
        }
        _ => (4 * (repeats_in_a + repeats_in_b)).max((len / 2).clamp(1, 11)),
    };
    let is_permuted = are_whole && len >= 16 && {
        a.sort_unstable();
        b.sort_unstable();
        // Draws among a few values often give each as many times in both.
        a == b && (in_a.len() >= 8 || (in_a.len() > 2 && len >= 1000))
    };
    Comparison { kind, varies, same, has_moved: moved > by_chance.max(same / 2), is_permuted }
}

/// The position of each hash that occurs once, and how many repeat an earlier one.
fn positions(hashes: &[u64]) -> (HashMap<u64, Option<usize>>, usize) {
    let mut found = HashMap::with_capacity(hashes.len());
    for (position, hash) in hashes.iter().enumerate() {
        found.entry(*hash).and_modify(|at| *at = None).or_insert(Some(position));
    }
    let repeats = hashes.len() - found.len();
    (found, repeats)
}

impl Difference {
    pub fn is_none(&self) -> bool {
        self.leaves.iter().all(|leaf| leaf.same == self.len)
    }

    /// Whether some leaf, such as a label, shows that each element is where it was.
    fn is_anchored(&self) -> bool {
        self.leaves.iter().any(|leaf| leaf.varies && leaf.same == self.len)
    }

    /// Whether there is no need to read more in order to tell.
    pub fn is_settled(&self) -> bool {
        self.is_none() || (self.len >= 16 && self.is_anchored())
    }

    pub fn is_reordered(&self) -> bool {
        !self.is_anchored() && self.leaves.iter().any(|leaf| leaf.has_moved || leaf.is_permuted)
    }

    /// Whether labels differ along with the rest, as from a generator that shuffles and augments.
    pub fn has_other_labels(&self) -> bool {
        let differs = |leaf: &Comparison| leaf.kind == Kind::Label && leaf.same < self.len;
        let is_mostly_kept =
            |leaf: &Comparison| leaf.kind == Kind::Large && leaf.varies && 8 * leaf.same > self.len;
        self.leaves.len() > 1
            && self.len >= 8
            && !self.is_anchored()
            && self.leaves.iter().any(differs)
            && !self.leaves.iter().any(is_mostly_kept)
    }

    /// Whether nothing shows that these are the same elements at all.
    pub fn is_total(&self) -> bool {
        !self.is_none() && !self.is_anchored()
    }
}
