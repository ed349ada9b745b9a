//! The history of a step that chooses an input for each element, as mixing does.

use std::collections::VecDeque;

use super::Route;
use super::route::{Finder, Source, Trail};

/// What came of one choice.
#[derive(Clone, Copy)]
pub enum Choice {
    /// The input gave an element of this size.
    Took {
        input: u32,
        size: u32,
    },
    Ended(u32),
    /// It named an input that had ended before.
    Idle,
    /// It named no input, and so became a failed element.
    Failed,
}

/// What one input has given.
#[derive(Clone, Copy, Default)]
pub struct Given {
    pub elements: u64,
    /// The sum of their sizes, which are 1 unless the step measures them.
    pub size: u64,
    /// The part of `size` from before the weights last changed.
    pub size_before: u64,
    pub has_ended: bool,
}

/// Where the step stands. The stream of its choices counts as one more input.
#[derive(Clone, Default)]
pub struct Totals {
    pub choices: u64,
    /// A hash of the weights.
    pub weights: u64,
    pub inputs: Vec<Given>,
}

impl Totals {
    pub fn new(inputs: usize, weights: u64) -> Self {
        Self { choices: 0, weights, inputs: vec![Given::default(); inputs] }
    }

    /// Counts a choice, and says where its element is from if it gave one.
    #[inline]
    pub fn add(&mut self, choice: Choice) -> Option<Source> {
        self.choices += 1;
        match choice {
            Choice::Took { input, size } => {
                let given = &mut self.inputs[input as usize];
                (given.elements, given.size) = (given.elements + 1, given.size + u64::from(size));
                Some((input.into(), given.elements - 1))
            }
            Choice::Ended(input) => {
                self.inputs[input as usize].has_ended = true;
                None
            }
            Choice::Idle => None,
            Choice::Failed => Some((self.inputs.len() as u64, self.choices - 1)),
        }
    }

    pub fn route(&self) -> Route {
        let nexts = self.inputs.iter().map(|given| given.elements).chain([self.choices]);
        let each = self.inputs.iter().flat_map(|it| [it.size, it.size_before, it.has_ended.into()]);
        let note = each.chain([self.weights]).collect();
        Route { nexts: (0..).zip(nexts).collect(), note, ..Route::default() }
    }

    pub fn at(route: &Route) -> Self {
        let (each, weights) = route.note.as_chunks();
        let given = |(&[size, size_before, ended], &elements): (&[u64; 3], &u64)| Given {
            elements,
            size,
            size_before,
            has_ended: ended > 0,
        };
        let inputs = each.iter().zip(route.nexts.values()).map(given).collect();
        Self { choices: route.nexts[&(each.len() as u64)], weights: weights[0], inputs }
    }
}

/// The choices are kept, rather than made again, since they may follow from the elements.
pub struct Choices {
    position: u64,
    totals: Totals,
    pub later: VecDeque<Choice>,
}

impl Choices {
    pub fn new(totals: Totals) -> Self {
        Self { position: 0, totals, later: VecDeque::new() }
    }
}

impl Trail for Choices {
    fn follow(&mut self, next: u64, forgets: bool, finder: &mut Finder) -> Route {
        let (mut position, mut totals) = (self.position, self.totals.clone());
        let mut later = self.later.iter();
        while position < next {
            if let Some(source) = totals.add(*later.next().expect("what was given was chosen")) {
                position += 1;
                finder.pass(position, |_| source);
            }
        }
        let route = totals.route();
        if forgets {
            self.later.drain(..(totals.choices - self.totals.choices) as usize);
            (self.position, self.totals) = (position, totals);
        }
        route
    }

    fn begin_at(&mut self, next: u64, route: &Route) {
        (self.position, self.totals) = (next, Totals::at(route));
    }
}
