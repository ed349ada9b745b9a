//! The header of an MP4 file: what Symphonia does not read of it, and what it must not see.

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

/// The body of the file's `moov` box, and the file with only the sound left in that.
pub fn movie(contents: &Contents) -> Result<(Bytes, Contents)> {
    let mut at = 0;
    loop {
        let start = contents.read_up_to(at, 16)?;
        let (name, body) = header(&start, contents.len() - at)?;
        if name == b"moov" {
            let movie = contents.read(at + body.start..at + body.end)?;
            let bare = contents.patched(at + body.start, only_sound(&movie).into());
            return Ok((movie, bare));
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

/// The first box at a path such as `mdia/hdlr`.
fn find<'a>(parent: &'a [u8], path: &'a str) -> Option<&'a [u8]> {
    path.split('/').try_fold(parent, |parent, name| children(parent, name).next())
}

/// `movie` with its tags and its other tracks renamed as free space. Symphonia would read their
/// packets, and refuses a whole file over a header of HEVC that is longer than it expects.
fn only_sound(movie: &[u8]) -> Vec<u8> {
    let is_sound =
        |track| find(track, "mdia/hdlr").and_then(|kind| kind.get(8..12)) == Some(b"soun");
    let others = children(movie, "trak").filter(|&track| !is_sound(track));
    // Fragments refer to every track, so there only the description of its codec can go.
    let others = others.filter_map(|track| match find(movie, "mvex") {
        Some(_) => find(track, "mdia/minf/stbl/stsd")?.get(16..),
        None => Some(track),
    });
    let mut copy = movie.to_vec();
    for body in others.chain(children(movie, "udta")).chain(children(movie, "meta")) {
        let start = body.as_ptr().addr() - movie.as_ptr().addr();
        copy[start - 4..start].copy_from_slice(b"free");
    }
    copy
}

/// The size of a time in this version of a box, and the fields after its flags.
fn versioned(body: &[u8]) -> Result<(usize, Cursor<'_>)> {
    let mut fields = Cursor(body);
    Ok((if fields.take(4)?[0] == 1 { 8 } else { 4 }, fields))
}

/// The field after the two dates of a header box: a time scale, or a track's id.
fn after_dates(parent: &[u8], name: &str) -> Option<u32> {
    let (size, mut fields) = versioned(find(parent, name)?).ok()?;
    Some(fields.skip(2 * size).ok()?.be(4).ok()? as u32)
}

pub fn edit(movie: &[u8], track_id: u32) -> Result<Option<Edit>> {
    let mut tracks =
        children(movie, "trak").filter(|trak| after_dates(trak, "tkhd") == Some(track_id));
    let list = tracks.find_map(|track| find(track, "edts/elst"));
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
    let tags = find(movie, "udta")?;
    let name = tags.windows(8).position(|bytes| bytes == b"iTunSMPB")?;
    let text = String::from_utf8_lossy(tags.get(name + 24..)?.get(..44)?);
    let number = |at| u64::from_str_radix(text.split_whitespace().nth(at)?, 16).ok();
    let (delay, length) = (number(1)?, number(3).filter(|&length| length > 0)?);
    Some(delay..delay.checked_add(length)?)
}
