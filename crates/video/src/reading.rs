//! What the lazy frames of one clip share, so that the clip is decoded once.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use headrace_engine::sync::Mutex;
use headrace_engine::{ErrorKind, Result};

use crate::decoding::Decoding;
use crate::ffmpeg::Frame;
use crate::video::Video;

/// The right to one frame of a reading. A frame whose claims are all dropped is not decoded.
pub struct Claim {
    reading: Arc<Reading>,
    frame: usize,
}

struct Reading {
    video: Video,
    step: &'static str,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    claims: Vec<Weak<Claim>>,
    decoding: Option<Decoding>,
    /// How many more times each frame is expected to be asked for.
    expected: BTreeMap<usize, usize>,
    /// Frames that were decoded before their turn, or are expected again.
    held: HashMap<usize, Arc<Frame>>,
    latest: Option<(usize, Arc<Frame>)>,
    /// How often decoding has begun. A clip that is gone through twice keeps its frames after that.
    rounds: usize,
    is_cautious: bool,
}

/// A claim for each of `frames`, which must lie within the video. Errors will name `step`.
pub fn claim(video: &Video, frames: &[usize], step: &'static str) -> Vec<Arc<Claim>> {
    let reading = Arc::new(Reading { video: video.clone(), step, state: Mutex::default() });
    let claim = |&frame: &usize| Arc::new(Claim { reading: reading.clone(), frame });
    let claims: Vec<_> = frames.iter().map(claim).collect();
    reading.state.lock().claims = claims.iter().map(Arc::downgrade).collect();
    claims
}

impl Claim {
    pub fn video(&self) -> &Video {
        &self.reading.video
    }

    /// Gives the decoded frame to `convert`.
    pub fn with_frame<T>(&self, convert: impl FnOnce(&Frame) -> Result<T>) -> Result<T> {
        let Reading { video, step, state } = &*self.reading;
        let frame = state.lock().frame(video, self.frame);
        frame.and_then(|frame| convert(&frame)).map_err(|error| video.blame(error).in_step(step))
    }
}

impl State {
    fn frame(&mut self, video: &Video, number: usize) -> Result<Arc<Frame>> {
        let frame = match (&self.latest, self.held.get(&number)) {
            (_, Some(frame)) => frame.clone(),
            (Some((latest, frame)), _) if *latest == number => frame.clone(),
            _ => self.decode(video, number)?,
        };
        let expected = self.expected.entry(number).or_default();
        *expected = expected.saturating_sub(1);
        if *expected == 0 && self.rounds == 1 {
            self.held.remove(&number);
        }
        self.latest = Some((number, frame.clone()));
        Ok(frame)
    }

    fn decode(&mut self, video: &Video, number: usize) -> Result<Arc<Frame>> {
        let mut decoding = match self.decoding.take() {
            Some(decoding) if decoding.will_give(number) => decoding,
            _ => {
                self.rounds += 1;
                self.expected.clear();
                for claim in self.claims.iter().filter_map(Weak::upgrade) {
                    *self.expected.entry(claim.frame).or_default() += 1;
                }
                self.begin(video, number)?
            }
        };
        loop {
            match decoding.advance() {
                Ok((found, frame)) => {
                    let frame = Arc::new(frame);
                    self.held.insert(found, frame.clone());
                    if found == number {
                        self.decoding = Some(decoding).filter(|decoding| !decoding.is_done());
                        return Ok(frame);
                    }
                }
                Err(error) if error.kind() == ErrorKind::Data && !self.is_cautious => {
                    self.is_cautious = true;
                    decoding = self.begin(video, number)?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn begin(&self, video: &Video, number: usize) -> Result<Decoding> {
        let is_wanted = |(&frame, &count): (&usize, &usize)| {
            (frame == number || count > 0 && !self.held.contains_key(&frame)).then_some(frame)
        };
        Decoding::new(video, self.expected.iter().filter_map(is_wanted).collect(), self.is_cautious)
    }
}
