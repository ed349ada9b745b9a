//! The members of a tar archive that is in memory, whole or in part.

use std::borrow::Cow;
use std::ops::Range;

use headrace_engine::{Error, Result, limits};
use tar::{EntryType, Header, PaxExtensions};

const BLOCK: usize = 512;

pub struct Member<'a> {
    pub path: Cow<'a, [u8]>,
    pub kind: EntryType,
    /// Where its contents are, which may be past the bytes at hand.
    pub contents: Range<usize>,
    /// Where its padding ends.
    pub end: usize,
}

pub enum Next<'a> {
    Member(Member<'a>),
    /// The bytes ran out after the zeros that end an archive.
    End,
    /// The bytes ran out anywhere else.
    Short,
}

/// Whether `head` starts with a sound header.
pub fn is_tar(head: &[u8]) -> bool {
    head.first_chunk().is_some_and(|block| header(block).is_ok())
}

fn damaged(message: &str) -> Error {
    Error::data(message).remedy("Check that the file is a tar archive, or copy it again")
}

fn header(block: &[u8; BLOCK]) -> Result<&Header> {
    // Half a block adds up within 16 bits, of which a vector holds twice as many.
    let sum = |bytes: &[u8]| u32::from(bytes.iter().map(|&byte| u16::from(byte)).sum::<u16>());
    let (first, second) = block.split_at(BLOCK / 2);
    let sum = sum(first) + sum(second) - sum(&block[148..156]) + 8 * 32;
    let header = Header::from_byte_slice(block);
    if header.cksum().is_ok_and(|stated| stated == sum) {
        return Ok(header);
    }
    Err(damaged("a tar header's checksum is wrong"))
}

/// The member whose headers start at `at`. Zeros are passed over, since archives may be joined.
pub fn member_at(data: &[u8], mut at: usize) -> Result<Next<'_>> {
    let (mut path, mut size, mut after_zeros) = (None, None, false);
    while let Some(block) = data.get(at..).and_then(<[u8]>::first_chunk::<BLOCK>) {
        at += BLOCK;
        after_zeros = *block == [0; BLOCK];
        if after_zeros {
            continue;
        }
        let header = header(block)?;
        let (kind, stated) = (header.entry_type(), header.entry_size());
        let stated = stated.map_err(|_| damaged("a tar header's size is not a number"))?;
        let length = if kind.is_file() { size.unwrap_or(stated) } else { stated };
        limits::RECORD_BYTES.check(length)?;
        let contents = at..at.saturating_add(length as usize);
        at = contents.end.checked_next_multiple_of(BLOCK).unwrap_or(usize::MAX);
        match (kind, data.get(contents.clone())) {
            (EntryType::GNULongName, Some(name)) => {
                path = name.split(|&byte| byte == 0).next();
            }
            (EntryType::XHeader, Some(extensions)) => {
                for extension in PaxExtensions::new(extensions) {
                    let extension = extension.map_err(|_| damaged("a PAX header is malformed"))?;
                    match extension.key_bytes() {
                        b"path" => path = Some(extension.value_bytes()),
                        b"size" => size = extension.value().ok().and_then(|size| size.parse().ok()),
                        _ => {}
                    }
                }
            }
            (EntryType::GNULongName | EntryType::GNULongLink, _)
            | (EntryType::XHeader | EntryType::XGlobalHeader, _) => {}
            _ => {
                let path = path.map_or_else(|| header.path_bytes(), Cow::from);
                return Ok(Next::Member(Member { path, kind, contents, end: at }));
            }
        }
    }
    Ok(if after_zeros { Next::End } else { Next::Short })
}
