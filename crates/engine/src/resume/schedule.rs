//! Which of several numbered inputs the next elements come from. It follows from where the inputs
//! end and from nothing else, so it can be worked out again without any data.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::random::mix;

/// Saved states rely on what each of these gives never changing.
#[derive(Clone)]
pub enum Order {
    /// One input after another.
    Sequence,
    /// Blocks from `width` slots in turn. A slot whose input has ended is filled at its next turn.
    Cycle { width: u64, block: u64 },
    /// Runs from `width` inputs, chosen by draws that follow from `key`.
    Random { width: usize, run: u64, key: u64 },
    /// Blocks from up to `width` inputs in turn, whose `sizes` add up to at most `room`.
    Rotation { width: usize, block: u64, sizes: Arc<[u64]>, room: u64 },
}

pub enum Turn {
    /// The input with this number is to be opened, if there is one.
    Open(u64),
    /// Up to `most` elements come from `input`.
    Take {
        input: u64,
        most: u64,
    },
    End,
}

#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub input: u64,
    pub taken: u64,
}

const VACANT: Slot = Slot { input: u64::MAX, taken: 0 };

#[derive(Clone)]
pub(super) struct Schedule {
    order: Order,
    slots: VecDeque<Slot>,
    /// How many inputs have been opened, and whether those are all.
    pub opened: u64,
    is_exhausted: bool,
    /// The slot whose turn it is, and how much is left of that.
    current: usize,
    left: u64,
    /// The latest draw or, in a cycle, how many slots have not had a turn yet.
    counter: u64,
}

impl Schedule {
    pub fn new(order: Order) -> Self {
        let (slots, left, counter) = match order {
            Order::Sequence => (vec![], u64::MAX, 0),
            Order::Cycle { width, block } => (vec![VACANT], block, width - 1),
            Order::Random { key, .. } => (vec![], 0, key),
            Order::Rotation { block, .. } => (vec![], block, 0),
        };
        let slots = slots.into();
        Self { order, slots, opened: 0, is_exhausted: false, current: 0, left, counter }
    }

    /// It gives the same until it is told the outcome.
    #[inline]
    pub fn turn(&mut self) -> Turn {
        let wants_more = match &self.order {
            Order::Sequence => self.slots.is_empty(),
            Order::Cycle { .. } => {
                while self.is_exhausted && self.is_vacant() {
                    self.slots.pop_front();
                    self.counter = 0;
                }
                self.is_vacant()
            }
            Order::Random { width, .. } => self.left == 0 && self.slots.len() < *width,
            Order::Rotation { width, sizes, room, .. } => {
                let inputs = self.slots.iter().map(|slot| slot.input).chain([self.opened]);
                let held = inputs.filter_map(|input| sizes.get(input as usize).copied());
                let fits = || held.fold(0, u64::saturating_add) <= *room;
                !self.is_exhausted && self.slots.len() < *width && (self.slots.is_empty() || fits())
            }
        };
        if wants_more && !self.is_exhausted {
            return Turn::Open(self.opened);
        } else if self.slots.is_empty() {
            return Turn::End;
        }
        match self.order {
            Order::Random { run, .. } if self.left == 0 => {
                self.counter = mix(self.counter, 1);
                (self.current, self.left) =
                    ((self.counter % self.slots.len() as u64) as usize, run);
            }
            Order::Rotation { block, .. } if self.left == 0 => {
                self.slots.rotate_left(1);
                self.left = block;
            }
            _ => {}
        }
        Turn::Take { input: self.slots[self.current].input, most: self.left }
    }

    fn is_vacant(&self) -> bool {
        self.slots.front().is_some_and(|slot| slot.input == VACANT.input)
    }

    /// The slot of a [`Turn::Take`].
    pub fn current(&self) -> Slot {
        self.slots[self.current]
    }

    pub fn open_slots(&self) -> impl Iterator<Item = Slot> {
        self.slots.iter().copied().filter(|slot| slot.input != VACANT.input)
    }

    pub fn open(&mut self, exists: bool) {
        let slot = Slot { input: self.opened, taken: 0 };
        match self.order {
            _ if !exists => self.is_exhausted = true,
            Order::Cycle { .. } => self.slots[0] = slot,
            _ => self.slots.push_back(slot),
        }
        self.opened += u64::from(exists);
    }

    #[inline]
    pub fn take(&mut self, count: u64) {
        self.slots[self.current].taken += count;
        match self.order {
            Order::Sequence => {}
            Order::Cycle { block, .. } if count == self.left => self.next_in_cycle(block),
            _ => self.left -= count,
        }
    }

    /// The current input has no more elements.
    pub fn end(&mut self) {
        match self.order {
            Order::Sequence => self.slots.clear(),
            Order::Cycle { block, .. } => {
                self.slots[0] = VACANT;
                self.next_in_cycle(block);
            }
            Order::Random { .. } => {
                self.slots.swap_remove_back(self.current);
                self.left = 0;
            }
            Order::Rotation { block, .. } => {
                self.slots.pop_front();
                self.left = block;
            }
        }
    }

    fn next_in_cycle(&mut self, block: u64) {
        self.slots.rotate_left(1);
        self.left = block;
        if self.counter > 0 {
            self.counter -= 1;
            self.slots.push_front(VACANT);
        }
    }

    pub fn save(&self) -> Vec<u64> {
        let (flag, left) = (self.is_exhausted.into(), self.left.wrapping_add(1));
        let slots = self.slots.iter().flat_map(|slot| [slot.input.wrapping_add(1), slot.taken]);
        [self.opened, flag, self.current as u64, left, self.counter]
            .into_iter()
            .chain(slots)
            .collect()
    }

    pub fn load(&mut self, saved: &[u64]) {
        let Some((&[opened, flag, current, left, counter], slots)) = saved.split_first_chunk()
        else {
            return;
        };
        let slot = |&[input, taken]: &[u64; 2]| Slot { input: input.wrapping_sub(1), taken };
        self.slots = slots.as_chunks().0.iter().map(slot).collect();
        (self.opened, self.is_exhausted, self.counter) = (opened, flag > 0, counter);
        (self.current, self.left) = (current as usize, left.wrapping_sub(1));
    }
}
