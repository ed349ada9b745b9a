//! The history of a shuffle's buffer. What it holds follows from its generator, so the draws are
//! made again rather than recorded.

use rand::{RngExt, SeedableRng};

use super::Route;
use super::route::{Finder, Trail};
use crate::random::Rng;

/// Which of the `held` elements leaves the buffer next.
#[inline]
pub fn draw(rng: &mut Rng, held: usize) -> usize {
    rng.random_range(0..held as u64) as usize
}

/// The generator at a route that [`Draws`] gave.
pub fn generator_at(route: &Route) -> Rng {
    let words: [_; 4] = std::array::from_fn(|index| route.note[index].to_le_bytes());
    Rng::from_seed(bytemuck::cast(words))
}

#[derive(Clone)]
pub struct Draws {
    size: usize,
    rng: Rng,
    /// Positions in the input, in the order that draws refer to.
    held: Vec<u64>,
    drawn: u64,
    read: u64,
    /// How many elements the input had, once it has stopped.
    pub stop: u64,
}

impl Draws {
    pub fn new(size: usize, rng: Rng) -> Self {
        Self { size, rng, held: Vec::new(), drawn: 0, read: 0, stop: u64::MAX }
    }
}

impl Trail for Draws {
    fn follow(&mut self, next: u64, forgets: bool, finder: &mut Finder) -> Route {
        if !forgets {
            return self.clone().follow(next, true, finder);
        }
        for position in std::mem::replace(&mut self.drawn, next)..next {
            while self.held.len() < self.size && self.read < self.stop {
                self.held.push(self.read);
                self.read += 1;
            }
            let index = draw(&mut self.rng, self.held.len());
            let element = self.held.swap_remove(index);
            finder.pass(position + 1, |_| (0, element));
        }
        let note = self.rng.state().as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        Route { held: self.held.clone(), note, ..Route::at(self.read) }
    }

    fn begin_at(&mut self, next: u64, route: &Route) {
        (self.rng, self.held) = (generator_at(route), route.held.clone());
        (self.drawn, self.read) = (next, route.nexts[&0]);
    }
}
