//! Looking up a feature's name, quickly enough to do it for every feature of every record.
//! Writers put features in any order, and some in another for each record.

use headrace_engine::Keys;

/// How much of a name is compared at once.
pub const HEAD: usize = 16;

/// For each length, the bits that belong to a name.
pub static MASKS: [u128; HEAD + 1] = {
    let (mut masks, mut length) = ([0; HEAD + 1], 1);
    while length <= HEAD {
        masks[length] = u128::MAX >> (8 * (HEAD - length));
        length += 1;
    }
    masks
};

struct Name {
    head: u128,
    whole: Box<[u8]>,
}

/// The place of each wanted name.
pub struct Slots {
    names: Vec<Name>,
    /// A sparse hash table of places, with linear probing. Its length is a power of two.
    table: Vec<u32>,
}

impl Default for Slots {
    fn default() -> Self {
        Self::new(&Keys::default())
    }
}

impl Slots {
    /// The names must differ.
    pub fn new(names: &Keys) -> Self {
        let name =
            |name: &str| Name { head: padded(name.as_bytes()), whole: name.as_bytes().into() };
        let names = Vec::from_iter(names.iter().map(|it| name(it)));
        let mut table = vec![u32::MAX; (8 * names.len()).next_power_of_two()];
        for (name, slot) in names.iter().zip(0..) {
            let start = hash(name.head, &name.whole);
            let mut places = (0..).map(|step| start.wrapping_add(step) & (table.len() - 1));
            let free = places.find(|&place| table[place] == u32::MAX).expect("it is sparse");
            table[free] = slot;
        }
        Self { names, table }
    }

    pub fn count(&self) -> usize {
        self.names.len()
    }

    /// The place of the name that is the first `length` bytes of `text`.
    #[inline(always)]
    pub fn find(&self, text: &[u8], length: usize) -> Option<usize> {
        let name = &text[..length];
        let head = match text.first_chunk() {
            Some(head) => u128::from_le_bytes(*head) & MASKS[length.min(HEAD)],
            None => padded(name),
        };
        let mut place = hash(head, name);
        loop {
            let slot = self.table[place & (self.table.len() - 1)] as usize;
            let known = self.names.get(slot)?;
            if known.head == head
                && known.whole.len() == length
                && (length <= HEAD || *known.whole == *name)
            {
                return Some(slot);
            }
            place = place.wrapping_add(1);
        }
    }
}

/// The first 16 bytes, with zeros for any that are missing.
#[inline(never)]
pub fn padded(name: &[u8]) -> u128 {
    name.iter().take(HEAD).rfold(0, |head, &byte| head << 8 | u128::from(byte))
}

#[inline(always)]
fn hash(head: u128, name: &[u8]) -> usize {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let add = |hash: u64, word: u64| {
        let product = u128::from(hash ^ word) * u128::from(ODD);
        product as u64 ^ (product >> 64) as u64
    };
    let mut hash = add(add(0, head as u64), (head >> 64) as u64);
    if name.len() > HEAD {
        // The earliest of these words may overlap the head.
        for word in name[HEAD - 7..].as_rchunks().1 {
            hash = add(hash, u64::from_le_bytes(*word));
        }
    }
    hash as usize
}
