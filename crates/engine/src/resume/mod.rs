//! Resuming a stream without running it again from its start.
//!
//! A step knows the elements that it holds by their positions in its input. So "where a stream
//! stands" is one question, [`Wanted`]: its next position, and the earlier elements that later
//! steps still hold. Each step turns that into the same question for its inputs, down to the
//! sources, and writes what it needed for that in a [`Bookmark`].
//!
//! Steps run ahead of the consumer, so those that decide anything keep a short [`History`] of their
//! decisions. There are three kinds: [routes](route) for steps that hand elements on,
//! [restarts] for those that gather them by their contents, and [spans] for those that gather by count.
//!
//! [`Stream::seek`](crate::Stream::seek) follows a bookmark down again, and brings the held
//! elements back up. A stream that keeps no history has an empty bookmark, and finds its place by
//! [counting](count_to).

mod bookmark;
pub(crate) mod choices;
pub(crate) mod course;
pub(crate) mod draws;
mod history;
pub(crate) mod restarts;
pub(crate) mod route;
mod schedule;
pub(crate) mod sequence;
pub(crate) mod shares;
pub(crate) mod sketch;
pub(crate) mod spans;
pub(crate) mod splice;
mod tracker;
pub(crate) mod verdicts;
mod wanted;
mod weaver;

pub use bookmark::{Bookmark, Kind, Numbers};
pub use history::{History, Journal, Log, skip_far};
pub use route::{Route, Visit};
pub use schedule::{Order, Turn};
pub(crate) use tracker::{Mark, Tracker};
pub use wanted::{Wanted, count_to, ends_early, in_pieces, join};
pub use weaver::{Weaver, Woven};
