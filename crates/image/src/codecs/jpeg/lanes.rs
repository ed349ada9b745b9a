//! Decodes several stretches of Huffman-coded data side by side, on one thread.
//!
//! In one stretch each lookup waits for the last, and the end of each block is a branch that cannot
//! be predicted. Here a step has no such branch, so the processor overlaps the steps of all lanes.

use std::ops::Range;

use headrace_engine::simd::multiversion;

use super::ffi::Coefficients;
use super::huffman::{Entry, LEADING, LONGEST};
use super::states::{BURST, REACH, STATES_IN_A_BLOCK, State, Tables};

/// More do not fit in the registers of x86-64.
pub const LANES: usize = 3;
/// The blocks that are zeroed at a time.
const GROWTH: usize = 32;
/// How far a lane may read past its limit, in bytes.
pub const OVERRUN: usize = BURST * LONGEST.div_ceil(8) + 8;

/// The blocks that follow one place in the coded data, which is taken to be the start of an MCU.
#[derive(Default)]
pub struct Lane {
    /// A spare block, the whole ones, the one under way, and zeros.
    blocks: Vec<Coefficients>,
    /// Where each block ends in the coded data.
    ends: Vec<usize>,
    /// The blocks in which some bits matched no code.
    pub damaged: Vec<usize>,
    /// In bits.
    position: usize,
    /// The blocks in whole periods of the tables, and the state that is counted from there.
    passed: usize,
    state: usize,
    goal: Goal,
}

/// A lane is done once it is past `limit`, or has `blocks.end` blocks, or has `blocks.start` and is
/// past `position`.
#[derive(Clone, Default)]
pub struct Goal {
    pub limit: usize,
    pub blocks: Range<usize>,
    pub position: usize,
}

impl Lane {
    pub fn start(&mut self, position: usize, goal: Goal) {
        self.blocks.clear();
        self.damaged.clear();
        (self.position, self.passed, self.state, self.goal) = (position, 0, 0, goal);
    }

    /// Moves the goal a little further on. False if the lane can go no further.
    pub fn extend(&mut self) -> bool {
        self.goal.position = self.position;
        !self.is_done()
    }

    /// Where each whole block ends.
    pub fn ends(&self) -> &[usize] {
        &self.ends[..self.whole_blocks()]
    }

    /// In zigzag order, with each DC coefficient as the difference from the one before.
    pub fn blocks(&mut self) -> &mut [Coefficients] {
        self.blocks.get_mut(1..).unwrap_or_default()
    }

    pub fn has_overrun(&self) -> bool {
        self.position > self.goal.limit
    }

    fn whole_blocks(&self) -> usize {
        self.passed + self.state / STATES_IN_A_BLOCK
    }

    fn is_done(&self) -> bool {
        let (blocks, goal) = (self.whole_blocks(), &self.goal);
        self.has_overrun()
            || blocks >= goal.blocks.end
            || blocks >= goal.blocks.start && self.position > goal.position
    }

    #[inline(never)]
    fn make_room(&mut self) {
        let (len, more) = (self.blocks.len(), self.passed + REACH + GROWTH - self.blocks.len());
        self.blocks.reserve(more);
        // SAFETY: the room is reserved, and zeros are coefficients.
        unsafe {
            self.blocks.as_mut_ptr().add(len).write_bytes(0, more);
            self.blocks.set_len(len + more);
        }
        self.ends.resize(self.ends.len().max(len + more), 0);
    }
}

/// Runs each lane to its goal. `data` must go on for [`OVERRUN`] bytes after every limit.
#[multiversion(Avx2)]
pub fn run(tables: &Tables, data: &[u8], lanes: &mut [Lane]) {
    loop {
        let mut busy = lanes.iter_mut().filter(|lane| !lane.is_done());
        match [busy.next(), busy.next(), busy.next()] {
            [Some(a), Some(b), Some(c)] => run_together(tables, data, [a, b, c]),
            [Some(a), Some(b), _] => run_together(tables, data, [a, b]),
            [Some(a), ..] => run_together(tables, data, [a]),
            _ => return,
        }
    }
}

/// Runs until one of the lanes is done.
#[inline(always)]
fn run_together<const N: usize>(tables: &Tables, data: &[u8], mut lanes: [&mut Lane; N]) {
    for lane in &lanes {
        assert!(lane.goal.limit / 8 + OVERRUN <= data.len());
        assert!(lane.state < tables.period() * STATES_IN_A_BLOCK);
    }
    while lanes.iter().all(|lane| !lane.is_done()) {
        for lane in lanes.iter_mut().filter(|lane| lane.blocks.len() <= lane.passed + REACH + 1) {
            lane.make_room();
        }
        let mut runners = [const { None }; N];
        for (runner, lane) in runners.iter_mut().zip(&mut lanes) {
            *runner = Some(Runner::new(lane, tables));
        }
        for _ in 0..BURST {
            // A loop over the lanes would not be unrolled.
            macro_rules! step {
                ($($lane:literal)*) => {$(
                    if let Some(Some(runner)) = runners.get_mut($lane) {
                        // SAFETY: the lane was not done, and so within its limit. Room was made, and
                        // `finish` leaves the state within the period, as was asserted at first.
                        unsafe { runner.step(tables, data) };
                    }
                )*};
            }
            step!(0 1 2);
        }
        for runner in runners.iter_mut().flatten() {
            runner.finish(tables);
        }
    }
}

/// A lane during a burst.
struct Runner<'a> {
    lane: &'a mut Lane,
    position: usize,
    state: usize,
    /// From the lane's `passed` blocks on.
    coefficients: *mut i16,
    ends: *mut usize,
    /// The coefficient before the state's. Where a processor lets no load pass a store whose
    /// address it does not know, writing it in its own step would hold up the other lanes.
    pending: i16,
}

impl<'a> Runner<'a> {
    #[inline(always)]
    fn new(lane: &'a mut Lane, tables: &Tables) -> Self {
        let Lane { position, state, passed, .. } = *lane;
        let last = usize::from(tables.states[state].coefficient) + 63;
        let pending = lane.blocks[passed + last / 64].0[last % 64];
        let coefficients = lane.blocks.as_mut_ptr().wrapping_add(1 + passed).cast();
        let ends = lane.ends.as_mut_ptr().wrapping_add(passed);
        Self { lane, position, state, coefficients, ends, pending }
    }

    /// # Safety
    /// It is called at most `BURST` times, for a lane that had room for `REACH` more blocks and
    /// `OVERRUN` more bytes of `data`, and whose state was within the tables' period.
    #[inline(always)]
    unsafe fn step(&mut self, tables: &Tables, data: &[u8]) {
        // SAFETY: a step takes at most `LONGEST` bits, and passes at most the rest of one block, so
        // it stays within the data, the states and the room, of which the spare block is part. A
        // table is within its slot, and has an entry for each index that its shift leaves.
        unsafe {
            let bytes = data.as_ptr().add(self.position / 8).cast::<u64>().read_unaligned();
            let bits = u64::from_be(bytes) << (self.position % 8);
            let state = tables.states.get_unchecked(self.state);
            let (table, out) =
                (usize::from(state.table), self.coefficients.add(state.coefficient.into()));
            out.sub(1).write(self.pending);
            let (mut entry, searched);
            entry = tables.entries.get_unchecked(table + (bits >> (table % 64)) as usize);
            if !entry.is_known() {
                std::hint::cold_path();
                searched = tables.search(table, bits).unwrap_or_else(|| {
                    self.lane.damaged.push(self.lane.passed + usize::from(state.block));
                    Entry::DAMAGE
                });
                entry = &searched;
            }
            let (block, leading) = (state.block.into(), widen(entry.leading));
            self.pending = entry.value(bits);
            self.position += entry.len();
            self.state = usize::from(state.base) + usize::from(entry.advance);
            out.cast::<[i16; LEADING]>().write(leading);
            self.ends.add(block).write(self.position);
        }
    }

    #[inline(always)]
    fn finish(&mut self, tables: &Tables) {
        let (lane, State { base, coefficient, block, .. }) =
            (&mut *self.lane, tables.states[self.state]);
        let last = usize::from(coefficient) + 63;
        lane.blocks[lane.passed + last / 64].0[last % 64] = self.pending;
        let passed = usize::from(block - block % tables.period() as u16);
        lane.passed += passed;
        (lane.position, lane.state) =
            (self.position, usize::from(base) - passed * STATES_IN_A_BLOCK);
    }
}

#[inline(always)]
fn widen(leading: u32) -> [i16; LEADING] {
    let bytes: wide::i8x16 = bytemuck::cast([leading.to_le(), 0, 0, 0]);
    let words: wide::i16x8 = bytemuck::cast(bytes.interleave_low(wide::i8x16::splat(0)));
    bytemuck::cast::<_, [_; 2]>(words << 8 >> 8)[0]
}
