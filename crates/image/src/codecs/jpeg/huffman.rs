//! Lookup tables for JPEG's Huffman codes.
//!
//! A symbol is a code and then up to 15 bits of magnitude. It stands for a run of zeros and one
//! coefficient. A lookup takes as many symbols at a time as it can.

use headrace_engine::simd::multiversion;

/// A table as a file gives it: how many codes have each length, and their symbols in order.
#[derive(Clone, PartialEq, Eq)]
#[repr(C)]
pub struct Definition {
    counts: [u8; 17],
    symbols: [u8; 256],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// For the first coefficient of a block.
    Dc,
    Ac,
}

/// The bits that index a table of single symbols, and one of several.
pub const SINGLE_BITS: u32 = 8;
pub const SEVERAL_BITS: u32 = 11;
/// The coefficients that an entry can hold before that of its last symbol.
pub const LEADING: usize = 4;
/// The advance of the symbol that ends a block.
pub const END: u8 = 64;
/// No entry takes more bits.
pub const LONGEST: usize = 31;

/// Some symbols, of which all but the last lie wholly within the lookup.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub struct Entry {
    /// The coefficients of the earlier symbols, a signed byte each, from the lowest.
    pub leading: u32,
    /// Minus the number of bits to consume, which is also the shift that leaves them. Zero if the
    /// lookup is too short to tell.
    shift: i8,
    /// How far the position in the block moves: at most `LEADING + END`, and `END` for one symbol.
    pub advance: u8,
    /// What turns the consumed bits, as a number, into the last symbol's value.
    offset: i16,
}

impl Entry {
    pub const UNKNOWN: Self = Self { leading: 0, shift: 0, advance: 0, offset: 0 };
    /// Gets past bits that match no code.
    pub const DAMAGE: Self = Self { shift: -1, advance: END, ..Self::UNKNOWN };

    #[inline(always)]
    pub fn is_known(&self) -> bool {
        self.shift != 0
    }

    /// The bits to consume.
    #[inline(always)]
    pub fn len(&self) -> usize {
        -isize::from(self.shift) as usize
    }

    /// The last symbol's value. `bits` has the entry's bits at its top.
    #[inline(always)]
    pub fn value(&self, bits: u64) -> i16 {
        (bits.wrapping_shr(self.shift as u32) as i16).wrapping_add(self.offset)
    }

    /// This single symbol, whose code and magnitude are `bits`, and then `rest` if that fits.
    #[inline(always)]
    fn then(self, bits: u32, rest: Self) -> Self {
        let value = u32::from((bits as i16).wrapping_add(self.offset) as u8);
        let zeros = 8 * u32::from(self.advance - 1);
        let both = Self {
            leading: (rest.leading << 8 | value) << zeros,
            shift: self.shift + rest.shift,
            advance: self.advance + rest.advance,
            offset: rest.offset.wrapping_sub((bits << rest.len()) as i16),
        };
        if rest.is_known() & (rest.leading >> (24 - zeros) == 0) { both } else { self }
    }
}

#[derive(Clone, Copy)]
struct Code {
    bits: u32,
    len: u8,
    /// The bits of magnitude that follow.
    size: u8,
    advance: u8,
}

impl Code {
    fn entry(self, negative: bool) -> Entry {
        let offset = (self.bits << self.size) + if negative { (1 << self.size) - 1 } else { 0 };
        let offset = (offset as i16).wrapping_neg();
        Entry { leading: 0, shift: -((self.len + self.size) as i8), advance: self.advance, offset }
    }
}

/// The codes of one table.
pub struct Codes {
    pub definition: Definition,
    /// Shortest first.
    codes: Vec<Code>,
    /// For each length, the first 16 bits past its codes, and the number of codes up to there.
    ends: [u32; 16],
    counts: [u32; 16],
}

impl Codes {
    /// libjpeg has checked that the definition is a prefix code.
    pub fn new(definition: &Definition, kind: Kind) -> Self {
        let (mut codes, mut bits) = (Vec::with_capacity(256), 0);
        let (mut ends, mut counts) = ([0; 16], [0; 16]);
        for (i, &count) in definition.counts[1..].iter().enumerate() {
            for _ in 0..count {
                let symbol = definition.symbols[codes.len()];
                let advance = match (kind, symbol >> 4, symbol & 15) {
                    (Kind::Dc, ..) => 1,
                    (Kind::Ac, ..15, 0) => END,
                    (Kind::Ac, zeros, _) => zeros + 1,
                };
                codes.push(Code { bits, len: i as u8 + 1, size: symbol & 15, advance });
                bits += 1;
            }
            (ends[i], counts[i]) = (bits << (15 - i), codes.len() as u32);
            bits <<= 1;
        }
        Self { definition: definition.clone(), codes, ends, counts }
    }

    /// The symbol at the top of `bits`, unless no code matches.
    #[inline(always)]
    pub fn search(&self, bits: u64) -> Option<Entry> {
        let top = (bits >> 48) as u32;
        let shorter = self.ends.iter().map(|&end| u32::from(end <= top)).sum::<u32>() as usize;
        let later = (self.ends.get(shorter)? - 1 - top) >> (15 - shorter);
        let code = self.codes[(self.counts[shorter] - 1 - later) as usize];
        Some(code.entry((bits << code.len) >> 63 == 0))
    }

    /// Enters every single symbol whose code and sign are within the table's index.
    pub fn fill_single(&self, table: &mut [Entry]) {
        let width = table.len().ilog2() as u8;
        table.fill(Entry::UNKNOWN);
        for code in self.codes.iter().take_while(|code| code.len <= width) {
            let entries = starting_with(table, code.bits, code.len);
            if code.size == 0 || entries.len() > 1 {
                let negatives = if code.size == 0 { 0 } else { entries.len() / 2 };
                entries[..negatives].fill(code.entry(true));
                entries[negatives..].fill(code.entry(false));
            }
        }
    }

    /// For AC codes, and a table of `SEVERAL_BITS`.
    pub fn fill_several(&self, table: &mut [Entry]) {
        // A leading symbol takes two bits or more.
        const WIDEST: u32 = SEVERAL_BITS - 2;
        let mut narrower = [Entry::UNKNOWN; 2 << WIDEST];
        for width in 1..=WIDEST {
            let (narrower, table) = narrower[..2 << width].split_at_mut(1 << width);
            fill_from_narrower(self, table, narrower);
        }
        fill_from_narrower(self, table, &narrower);
    }
}

/// The entries whose index starts with the `len` bits of `prefix`.
#[inline(always)]
fn starting_with(table: &mut [Entry], prefix: u32, len: u8) -> &mut [Entry] {
    let count = table.len() >> len;
    &mut table[prefix as usize * count..][..count]
}

/// In `narrower`, the table of `n` entries starts at `n`.
#[multiversion(Avx2)]
fn fill_from_narrower(codes: &Codes, table: &mut [Entry], narrower: &[Entry]) {
    codes.fill_single(table);
    let width = table.len().ilog2() as u8;
    for code in codes.codes.iter().take_while(|code| code.len < width) {
        let (len, fits_a_byte) = (code.len + code.size, (1..8).contains(&code.size));
        if len < width && fits_a_byte && usize::from(code.advance) <= LEADING {
            for bits in code.bits << code.size..(code.bits + 1) << code.size {
                let entries = starting_with(table, bits, len);
                let (first, rests) = (entries[0], &narrower[entries.len()..]);
                for (entry, &rest) in entries.iter_mut().zip(rests) {
                    *entry = first.then(bits, rest);
                }
            }
        }
    }
}
