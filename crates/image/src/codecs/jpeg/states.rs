//! A scan's Huffman codes as a state machine, which needs no branch at the end of a block.

use super::ffi::{Block, MOST_BLOCKS};
use super::huffman::{Codes, END, Entry, Kind, LEADING, SEVERAL_BITS, SINGLE_BITS};

/// A file has four slots for DC codes, and four for AC codes.
const SLOTS: usize = 8;
/// Where a slot has its table of single symbols and its table of several. A shift counts only the
/// last six bits of its operand, and in these they are the shift that leaves the table's index.
const SINGLE: usize = 64 - SINGLE_BITS as usize;
const SEVERAL: usize = 64 + (1 << SINGLE_BITS) + 64 - SEVERAL_BITS as usize;
const SLOT: usize = (SEVERAL + (1 << SEVERAL_BITS)).next_multiple_of(64);

/// The steps that are taken between two checks of a decoder's progress.
pub const BURST: usize = 32;
/// A burst starts in some block of an MCU, and can pass a block with each step.
pub const REACH: usize = MOST_BLOCKS + BURST;
/// One for each place in a block that a step can start at, or land at past the end.
pub const STATES_IN_A_BLOCK: usize = 64 + END as usize;

/// What a step needs to know of where it starts. Places count from the start of the burst's MCU.
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
pub struct State {
    /// Where its table starts among the entries.
    pub table: u16,
    /// The state that its advance is added to.
    pub base: u16,
    pub coefficient: u16,
    pub block: u16,
}

impl State {
    #[inline]
    fn new(block: usize, place: usize, [dc, ac]: [usize; 2]) -> Self {
        let table = match place {
            0 => dc * SLOT + SINGLE,
            // What follows the last coefficient is of the next block, so that must not be leading.
            _ if place + LEADING > 63 => ac * SLOT + SINGLE,
            _ => ac * SLOT + SEVERAL,
        };
        let (base, coefficient) = (block * STATES_IN_A_BLOCK + place, block * 64 + place);
        let [table, base, coefficient, block] = [table, base, coefficient, block].map(|n| n as u16);
        Self { table, base, coefficient, block }
    }
}

/// The lookup tables of a scan. They are kept, since files from one source often have the same.
pub struct Tables {
    pub entries: [Entry; SLOTS * SLOT],
    codes: [Option<Codes>; SLOTS],
    /// The slots for DC and AC of each block, until they repeat.
    cycle: Vec<[usize; 2]>,
    pub states: [State; REACH * STATES_IN_A_BLOCK],
}

impl Tables {
    pub fn new() -> Box<Self> {
        let (entries, states) = ([Entry::UNKNOWN; _], [State::default(); _]);
        Box::new(Self { entries, codes: Default::default(), cycle: Vec::new(), states })
    }

    /// Blocks this far apart have the same tables.
    pub fn period(&self) -> usize {
        self.cycle.len()
    }

    pub fn load(&mut self, mcu: &[Block<'_>]) {
        let slots = |block: &Block<'_>| [block.dc_slot % 4, 4 + block.ac_slot % 4];
        for block in mcu {
            let [dc, ac] = slots(block);
            for (slot, kind, definition) in [(dc, Kind::Dc, block.dc), (ac, Kind::Ac, block.ac)] {
                if self.codes[slot].as_ref().is_none_or(|codes| codes.definition != *definition) {
                    let codes = self.codes[slot].insert(Codes::new(definition, kind));
                    let entries = &mut self.entries[slot * SLOT..][..SLOT];
                    codes.fill_single(&mut entries[SINGLE..][..1 << SINGLE_BITS]);
                    if kind == Kind::Ac {
                        codes.fill_several(&mut entries[SEVERAL..][..1 << SEVERAL_BITS]);
                    }
                }
            }
        }
        let is_uniform = mcu.iter().all(|block| slots(block) == slots(&mcu[0]));
        let cycle = mcu[..if is_uniform { 1 } else { mcu.len() }].iter().map(slots);
        if !cycle.clone().eq(self.cycle.iter().copied()) {
            self.cycle = cycle.collect();
            let slots = self.cycle.iter().cycle().zip(self.cycle.iter().cycle().skip(1));
            let blocks = self.states.as_chunks_mut::<STATES_IN_A_BLOCK>().0.iter_mut();
            for (block, (states, (&own, &next))) in blocks.zip(slots).enumerate() {
                let (within, past) = states.split_at_mut(64);
                past.fill(State::new(block + 1, 0, next));
                for (place, state) in within.iter_mut().enumerate() {
                    *state = State::new(block, place, own);
                }
            }
        }
    }

    /// The symbol at the top of `bits`, for a state's `table` that has no entry for it.
    #[inline(always)]
    pub fn search(&self, table: usize, bits: u64) -> Option<Entry> {
        self.codes[table / SLOT % SLOTS].as_ref()?.search(bits)
    }
}
