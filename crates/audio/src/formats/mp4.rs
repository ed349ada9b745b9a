//! What an MP4 file says of its encoder's delay and padding, which Symphonia does not read.

use std::ops::Range;

use bytes::Bytes;
use headrace_engine::Result;

use crate::contents::Contents;
use crate::cursor::Cursor;
use crate::errors::{cut, damaged, unsupported};

/// The part of a track that is played.
#[derive(Clone, Copy)]
pub struct Edit {
    /// By the track's clock.
    pub start: u64,
    /// By the movie's `clock`.
    pub duration: u64,
    pub clock: u32,
}

/// The name of the box that `bytes` start with, and where its body lies in the `left` bytes.
fn header(bytes: &[u8], left: u64) -> Result<(&[u8], Range<u64>)> {
    let mut fields = Cursor(bytes);
    let (size, name) = (fields.be(4)?, fields.take(4)?);
    let body = match size {
        0 => 8..left,
        1 => 16..fields.be(8)?,
        size => 8..size,
    };
    match body {
        _ if body.start > body.end => Err(damaged("an MP4 box is smaller than its header")),
        _ if body.end > left => Err(cut()),
        _ => Ok((name, body)),
    }
}

/// The body of the file's `moov` box.
pub fn movie(contents: &Contents) -> Result<Bytes> {
    let mut at = 0;
    loop {
        let start = contents.read_up_to(at, 16)?;
        let (name, body) = header(&start, contents.len() - at)?;
        if name == b"moov" {
            return contents.read(at + body.start..at + body.end);
        }
        at += body.end;
    }
}

/// The bodies of the boxes of one name within `parent`.
fn children<'a>(mut parent: &'a [u8], wanted: &'a str) -> impl Iterator<Item = &'a [u8]> {
    let all = std::iter::from_fn(move || {
        let (name, body) = header(parent, parent.len() as u64).ok()?;
        let whole = parent.split_off(..body.end as usize)?;
        Some((name, &whole[body.start as usize..]))
    });
    all.filter(move |(name, _)| *name == wanted.as_bytes()).map(|(_, body)| body)
}

/// The size of a time in this version of a box, and the fields after its flags.
fn versioned(body: &[u8]) -> Result<(usize, Cursor<'_>)> {
    let mut fields = Cursor(body);
    Ok((if fields.take(4)?[0] == 1 { 8 } else { 4 }, fields))
}

/// The field after the two dates of a header box: a time scale, or a track's id.
fn after_dates(parent: &[u8], name: &str) -> Option<u32> {
    let (size, mut fields) = versioned(children(parent, name).next()?).ok()?;
    Some(fields.skip(2 * size).ok()?.be(4).ok()? as u32)
}

pub fn edit(movie: &[u8], track_id: u32) -> Result<Option<Edit>> {
    let tracks = children(movie, "trak").filter(|trak| after_dates(trak, "tkhd") == Some(track_id));
    let edits = tracks.flat_map(|track| children(track, "edts"));
    let list = edits.flat_map(|edits| children(edits, "elst")).next();
    let (Some(list), Some(clock)) = (list, after_dates(movie, "mvhd")) else { return Ok(None) };
    let ((size, mut rows), mut played) = (versioned(list)?, None);
    for _ in 0..rows.be(4)? {
        let (duration, start, _speed) = (rows.be(size)?, rows.be(size)?, rows.be(4)?);
        // A negative start is a pause.
        if start >> (8 * size - 1) == 0 && played.replace(Edit { start, duration, clock }).is_some()
        {
            return Err(unsupported("an edit list that joins several parts"));
        }
    }
    Ok(played)
}

/// The samples that are played, as Apple's encoders state them in a tag.
pub fn itunes_gaps(movie: &[u8]) -> Option<Range<u64>> {
    let tags = children(movie, "udta").next()?;
    let name = tags.windows(8).position(|bytes| bytes == b"iTunSMPB")?;
    let text = String::from_utf8_lossy(tags.get(name + 24..)?.get(..44)?);
    let number = |at| u64::from_str_radix(text.split_whitespace().nth(at)?, 16).ok();
    let (delay, length) = (number(1)?, number(3).filter(|&length| length > 0)?);
    Some(delay..delay.checked_add(length)?)
}
