//! Lookup tables for JPEG's Huffman codes.
//!
//! A symbol is a code and then up to 15 bits of magnitude. Decoding is a chain of lookups, each
//! waiting for the last, so the tables take as many symbols at a time as they can.

/// A table as a file gives it: how many codes have each length, and their symbols in order.
#[derive(Clone, PartialEq, Eq)]
#[repr(C)]
pub struct Definition {
    counts: [u8; 17],
    symbols: [u8; 256],
}

const SINGLE_BITS: u32 = 8;
const PAIR_BITS: u32 = 11;
const SKIP_BITS: u32 = 12;

/// An advance that takes any position out of its block, so that the fast loops stop.
const STOP: u8 = 64;
/// Added to an advance when the last symbol ends the block.
pub const END: u8 = 128;

/// One symbol, or two of which the first lies wholly within the lookup.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub struct Entry {
    /// The bits to consume.
    pub len: u8,
    /// How far the position in the block moves.
    pub advance: u8,
    /// Where the first of two symbols lands. Alone, a symbol has a zero here that changes nothing.
    pub first_advance: u8,
    /// The bits that decide the entry: the code, and the sign if there is one.
    known: u8,
    pub first: i16,
    /// What turns the consumed bits, as a number, into the last symbol's value.
    offset: i16,
}

impl Entry {
    const UNKNOWN: Self =
        Self { len: 0, advance: STOP, first_advance: STOP, known: u8::MAX, first: 0, offset: 0 };

    fn new(Code { bits, len, symbol }: Code, negative: bool) -> Self {
        let (zeros, size) = (symbol >> 4, symbol & 15);
        let ends = size == 0 && zeros != 15;
        let offset = (bits << size) + if negative { (1 << size) - 1 } else { 0 };
        Self {
            len: len + size,
            advance: if ends { END } else { zeros + 1 },
            first_advance: if ends { 1 } else { zeros + 1 },
            known: len + size.min(1),
            first: 0,
            offset: (offset as i16).wrapping_neg(),
        }
    }

    /// The last symbol's value. `bits` has the entry's bits at its top.
    #[inline(always)]
    pub fn value(&self, bits: u64) -> i16 {
        (bits.wrapping_shr(u32::from(self.len).wrapping_neg()) as i16).wrapping_add(self.offset)
    }
}

/// As many symbols as start within the lookup, without their values.
#[derive(Clone, Copy)]
#[repr(C, align(2))]
pub struct Skip {
    pub len: u8,
    pub advance: u8,
}

#[derive(Clone, Copy)]
struct Code {
    bits: u32,
    len: u8,
    symbol: u8,
}

impl Definition {
    /// Shortest first. libjpeg has checked that they are a prefix code.
    fn codes(&self) -> Vec<Code> {
        let (mut codes, mut bits) = (Vec::with_capacity(256), 0);
        for len in 1..=16 {
            for _ in 0..self.counts[usize::from(len)] {
                codes.push(Code { bits, len, symbol: self.symbols[codes.len()] });
                bits += 1;
            }
            bits <<= 1;
        }
        codes
    }
}

/// The entries of a table indexed by `width` bits that start with the `len` bits of `prefix`.
fn starting_with<T>(table: &mut [T], width: u32, prefix: u32, len: u8) -> &mut [T] {
    let spare = width - u32::from(len);
    &mut table[(prefix << spare) as usize..][..1 << spare]
}

/// Enters every single symbol that `width` bits can decide.
fn fill_singles(table: &mut [Entry], width: u32, codes: &[Code]) {
    table.fill(Entry::UNKNOWN);
    for &code in codes {
        let positive = Entry::new(code, false);
        if u32::from(positive.known) <= width {
            let entries = starting_with(table, width, code.bits, code.len);
            let negatives = if positive.known > code.len { entries.len() / 2 } else { 0 };
            entries[..negatives].fill(Entry::new(code, true));
            entries[negatives..].fill(positive);
        }
    }
}

/// Decodes one symbol at a time.
pub struct Singles {
    pub definition: Definition,
    entries: [Entry; 1 << SINGLE_BITS],
    codes: Vec<Code>,
    /// For each length, the first 16 bits past its codes, and the number of codes up to there.
    ends: [u32; 16],
    counts: [u32; 16],
}

impl Singles {
    pub fn new(definition: &Definition) -> Self {
        let (mut entries, codes) = ([Entry::UNKNOWN; _], definition.codes());
        fill_singles(&mut entries, SINGLE_BITS, &codes);
        let (mut ends, mut counts, mut end, mut count) = ([0; 16], [0; 16], 0, 0);
        for (i, &added) in definition.counts[1..].iter().enumerate() {
            end += u32::from(added) << (15 - i);
            count += u32::from(added);
            (ends[i], counts[i]) = (end, count);
        }
        Self { definition: definition.clone(), entries, codes, ends, counts }
    }

    /// The symbol at the top of `bits`, if its code is short.
    #[inline(always)]
    pub fn look_up(&self, bits: u64) -> Option<&Entry> {
        Some(&self.entries[(bits >> (64 - SINGLE_BITS)) as usize]).filter(|entry| entry.len != 0)
    }

    /// The symbol at the top of `bits`, unless no code matches.
    #[inline(always)]
    pub fn search(&self, bits: u64) -> Option<Entry> {
        let top = (bits >> 48) as u32;
        let shorter = self.ends.iter().map(|&end| u32::from(end <= top)).sum::<u32>() as usize;
        let later = (self.ends.get(shorter)? - 1 - top) >> (15 - shorter);
        let code = self.codes[(self.counts[shorter] - 1 - later) as usize];
        Some(Entry::new(code, (bits << code.len) >> 63 == 0))
    }
}

/// Decodes or passes over the AC coefficients of a block.
pub struct AcTables {
    pub singles: Singles,
    pairs: [Entry; 1 << PAIR_BITS],
    /// The table for a lookup of `n` bits starts at `1 << n`; each is built from the shorter ones.
    skips: [Skip; 2 << SKIP_BITS],
}

impl AcTables {
    pub fn new(definition: &Definition) -> Box<Self> {
        let mut tables = Box::new(Self {
            singles: Singles::new(definition),
            pairs: [Entry::UNKNOWN; _],
            skips: [Skip { len: 0, advance: 0 }; _],
        });
        tables.fill_pairs();
        tables.fill_skips();
        tables
    }

    #[inline(always)]
    pub fn pair(&self, bits: u64) -> &Entry {
        &self.pairs[(bits >> (64 - PAIR_BITS)) as usize]
    }

    #[inline(always)]
    pub fn skip(&self, bits: u64) -> &Skip {
        &self.skips[1 << SKIP_BITS..][(bits >> (64 - SKIP_BITS)) as usize]
    }

    fn fill_pairs(&mut self) {
        fill_singles(&mut self.pairs, PAIR_BITS, &self.singles.codes);
        let mut index = 0;
        while let Some(&first) = self.pairs.get(index) {
            let spare = PAIR_BITS.saturating_sub(first.len.into());
            if first.len == 0 || first.advance == END || spare == 0 {
                index += 1;
                continue;
            }
            let prefix = (index >> spare) as u32;
            let value = (prefix as i16).wrapping_add(first.offset);
            for (rest, pair) in self.pairs[index..][..1 << spare].iter_mut().enumerate() {
                let second = self.singles.entries[rest << SINGLE_BITS >> spare];
                if u32::from(second.known) <= spare {
                    *pair = Entry {
                        len: first.len + second.len,
                        advance: first.advance + second.advance,
                        first: value,
                        offset: second.offset.wrapping_sub((prefix << second.len) as i16),
                        ..first
                    };
                }
            }
            index += 1 << spare;
        }
    }

    fn fill_skips(&mut self) {
        for width in 1..=SKIP_BITS {
            let (shorter, table) = self.skips[..2 << width].split_at_mut(1 << width);
            if width == SKIP_BITS {
                table.fill(Skip { len: 0, advance: STOP });
            }
            for &code in self.singles.codes.iter().take_while(|code| u32::from(code.len) <= width) {
                let Entry { len, advance, .. } = Entry::new(code, false);
                let entries = starting_with(table, width, code.bits, code.len);
                let spare = width.saturating_sub(len.into());
                if advance == END || spare == 0 {
                    entries.fill(Skip { len, advance });
                    continue;
                }
                for entries in entries.chunks_exact_mut(1 << spare) {
                    for (entry, rest) in entries.iter_mut().zip(&shorter[1 << spare..]) {
                        let advance = advance + rest.advance;
                        let advance = if advance & STOP == 0 { advance } else { STOP };
                        *entry = Skip { len: len + rest.len, advance };
                    }
                }
            }
        }
    }
}
