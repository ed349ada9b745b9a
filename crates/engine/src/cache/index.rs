//! Where the record of each position lies. It takes memory only near positions that are in use.

use std::collections::BTreeMap;

const PAGE: u64 = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Place {
    /// Which block or segment of the store.
    pub part: u32,
    pub len: u32,
    pub offset: u64,
}

impl Place {
    /// A position that some thread is making.
    pub const CLAIMED: Self = Self { part: u32::MAX, len: 0, offset: 0 };

    pub fn is_stored(self) -> bool {
        self.len > 0
    }

    pub fn end(self) -> u64 {
        self.offset + u64::from(self.len)
    }
}

#[derive(Default)]
pub(super) struct Index {
    pages: BTreeMap<u64, Box<[Place; PAGE as usize]>>,
    stored: u64,
}

impl Index {
    pub fn stored(&self) -> u64 {
        self.stored
    }

    pub fn get(&self, positions: &[u64]) -> Vec<Place> {
        let mut places = Vec::with_capacity(positions.len());
        for run in positions.chunk_by(|a, b| a / PAGE == b / PAGE) {
            let page = self.pages.get(&(run[0] / PAGE));
            let place =
                |position| page.map_or(Place::default(), |page| page[(position % PAGE) as usize]);
            places.extend(run.iter().copied().map(place));
        }
        places
    }

    /// Calls `change` on the place of each position that is not stored yet.
    pub fn update(&mut self, positions: &[u64], mut change: impl FnMut(usize, &mut Place)) {
        let mut row = 0;
        for run in positions.chunk_by(|a, b| a / PAGE == b / PAGE) {
            let page =
                self.pages.entry(run[0] / PAGE).or_insert_with(|| Box::new([Place::default(); _]));
            for position in run {
                let place = &mut page[(position % PAGE) as usize];
                if !place.is_stored() {
                    change(row, place);
                    self.stored += u64::from(place.is_stored());
                }
                row += 1;
            }
        }
    }

    /// The stored positions, in order.
    pub fn iter(&self) -> impl Iterator<Item = (u64, Place)> + Clone {
        let all = self.pages.iter().flat_map(|(number, page)| {
            page.iter().enumerate().map(move |(slot, place)| (number * PAGE + slot as u64, *place))
        });
        all.filter(|(_, place)| place.is_stored())
    }
}
