//! Fetching chosen packets of a video.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use headrace_engine::{Error, Result};

use crate::ffmpeg::{Demuxer, Packet};
use crate::video::Video;

/// So much is asked of storage at once.
const FETCH_BYTES: u64 = 4 << 20;

/// Gives the packets of some ranges of numbers, in order.
pub struct Packets {
    video: Video,
    /// Those that are still to be fetched.
    wanted: VecDeque<Range<usize>>,
    fetched: std::vec::IntoIter<Bytes>,
    /// For an index that is not direct: a demuxer, and the number of its next packet.
    demuxer: Option<(Demuxer, usize)>,
}

impl Packets {
    pub fn new(video: Video, wanted: VecDeque<Range<usize>>) -> Self {
        Self { video, wanted, fetched: Vec::new().into_iter(), demuxer: None }
    }

    pub fn take(&mut self) -> Result<Packet> {
        let none_left = || Error::internal("more packets were taken than were wanted");
        if !self.video.index.is_direct {
            let number = self.next_number().ok_or_else(none_left)?;
            return self.demux(number);
        }
        if self.fetched.len() == 0 {
            let (mut ranges, mut total) = (Vec::new(), 0);
            while total < FETCH_BYTES
                && let Some(number) = self.next_number()
            {
                let entry = self.video.index.entries[number];
                let (start, size) = (entry.position.unwrap_or(0), u64::from(entry.size));
                ranges.push(start..start + size);
                total += size;
            }
            self.fetched = self.video.input.read_ranges(&ranges)?.into_iter();
        }
        Packet::copy_of(&self.fetched.next().ok_or_else(none_left)?)
    }

    fn next_number(&mut self) -> Option<usize> {
        loop {
            match self.wanted.front_mut()?.next() {
                None => _ = self.wanted.pop_front(),
                number => return number,
            }
        }
    }

    fn open(&self) -> Result<Demuxer> {
        let Video { input, index } = &self.video;
        Demuxer::reopen(input, index.stream, index.track)
    }

    /// Seeks where that can be seen to have worked, and otherwise counts from the start.
    fn demux(&mut self, number: usize) -> Result<Packet> {
        let entries = &self.video.index.entries;
        let (mut demuxer, mut next) = match self.demuxer.take() {
            Some((demuxer, next)) if next <= number => (demuxer, next),
            _ => (self.open()?, 0),
        };
        let mut packet = None;
        let is_landmark = |&at: &usize| entries[at].is_key && entries[at].position.is_some();
        if let Some(key) = (next + 1..=number).rfind(is_landmark) {
            packet = self.seek(&mut demuxer, key)?;
            (demuxer, next) = if packet.is_some() { (demuxer, key + 1) } else { (self.open()?, 0) };
        }
        for _ in next..=number {
            packet = demuxer.read()?;
        }
        let packet = packet.filter(|packet| packet.len() == entries[number].size as usize);
        self.demuxer = Some((demuxer, number + 1));
        packet.ok_or_else(|| Error::data("the video's container is damaged"))
    }

    /// The packet numbered `key`, if a seek leads to it.
    fn seek(&self, demuxer: &mut Demuxer, key: usize) -> Result<Option<Packet>> {
        let (entry, time) = (self.video.index.entries[key], self.video.index.seek_times[key]);
        demuxer.seek(entry.position.unwrap_or(0), time);
        loop {
            match demuxer.read() {
                Ok(Some(packet)) if packet.position() < entry.position => {}
                Ok(Some(packet)) if packet.position() == entry.position => {
                    return Ok((packet.len() == entry.size as usize).then_some(packet));
                }
                Err(error) if !error.is_of_element() => return Err(error),
                _ => return Ok(None),
            }
        }
    }
}
