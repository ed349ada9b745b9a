//! The chain of directories, one for each image in the file, as the `tiff` crate reads them.

use std::io::Cursor;

use bytes::Bytes;
use headrace_engine::{Error, Result};
use tiff::decoder::Decoder;
use tiff::decoder::ifd::Value;
use tiff::tags::{IfdPointer, Tag};
use tiff::{Directory, TiffError};

use super::damaged;

/// Directories may share values, but a chain that reads the file this many times over is a loop.
const MOST_READINGS: usize = 16;

pub struct Directories {
    decoder: Decoder<Cursor<Bytes>>,
    pub is_big_endian: bool,
    current: Directory,
    next: Option<IfdPointer>,
    /// How many more bytes of directories, and values of their tags, may be read.
    allowance: usize,
}

fn unreadable(error: TiffError) -> Error {
    match error {
        TiffError::IoError(_) => damaged("it ends too soon"),
        other => damaged(other),
    }
}

/// A file of one pixel, in the same byte order and with offsets as wide.
///
/// The crate's decoder opens only a file whose first image it could decode by itself, which many
/// sound ones are not. So it is opened on this, and then pointed at the real one.
fn stand_in(header: &[u8], is_big_endian: bool, offset_size: usize) -> Bytes {
    use Tag::{ImageLength, ImageWidth, PhotometricInterpretation, StripByteCounts, StripOffsets};
    let mut file = header[..offset_size].to_vec();
    let mut put = |number: usize, size: usize| match is_big_endian {
        true => file.extend(&(number as u64).to_be_bytes()[8 - size..]),
        false => file.extend(&(number as u64).to_le_bytes()[..size]),
    };
    let tags = [ImageWidth, ImageLength, PhotometricInterpretation, StripOffsets, StripByteCounts];
    put(2 * offset_size, offset_size);
    put(tags.len(), if offset_size == 8 { 8 } else { 2 });
    for tag in tags {
        const SHORT: usize = 3;
        put(tag.to_u16().into(), 2);
        put(SHORT, 2);
        put(1, offset_size);
        put(1, 2);
        put(0, offset_size - 2);
    }
    put(0, offset_size);
    file.into()
}

impl Directories {
    /// `file` starts as a TIFF does. No directory is current until [`Self::advance`].
    pub fn open(file: &Bytes) -> Result<Self> {
        const BIG_TIFF: u8 = 43;
        let is_big_endian = file[0] == b'M';
        let offset_size = if file[2..4].contains(&BIG_TIFF) { 8 } else { 4 };
        let header = file.get(..2 * offset_size).ok_or_else(|| damaged("it ends too soon"))?;
        let opened = Decoder::new(Cursor::new(stand_in(header, is_big_endian, offset_size)));
        let mut decoder = opened.map_err(unreadable)?;
        *decoder.inner() = Cursor::new(file.clone());
        decoder.inner().set_position(offset_size as u64);
        let next = Some(IfdPointer(decoder.read_ifd_offset().map_err(damaged)?));
        let allowance = MOST_READINGS * file.len();
        Ok(Self { decoder, is_big_endian, current: Directory::empty(), next, allowance })
    }

    fn spend(&mut self, amount: u64) -> Result<()> {
        let left = self.allowance.checked_sub(amount as usize);
        self.allowance = left.ok_or_else(|| damaged("its directories do not fit in it"))?;
        Ok(())
    }

    /// Moves to the next directory, if there is one.
    pub fn advance(&mut self) -> Result<bool> {
        let Some(place) = self.next else { return Ok(false) };
        self.current = self.decoder.read_directory(place).map_err(unreadable)?;
        self.next = self.current.next();
        let end = self.decoder.inner().position();
        self.spend(end - place.0).map(|()| true)
    }

    pub fn has(&self, tag: Tag) -> bool {
        self.current.contains(tag)
    }

    fn values(&mut self, tag: Tag) -> Result<Vec<Value>> {
        let count = self.current.get(tag).map_or(0, |entry| entry.count());
        self.spend(count)?;
        let found = self.decoder.read_directory_tags(&self.current).find_tag(tag);
        Ok(match found.map_err(unreadable)? {
            Some(Value::List(values)) => values,
            one => Vec::from_iter(one),
        })
    }

    /// Empty if the directory lacks the tag.
    pub fn numbers(&mut self, tag: Tag) -> Result<Vec<usize>> {
        let number = |value: Value| {
            let signed = || value.clone().into_i64().ok()?.try_into().ok();
            let number: Option<u64> = value.clone().into_u64().ok().or_else(signed);
            number.map(|n| n as usize).ok_or_else(|| damaged(format!("its {tag:?} is no number")))
        };
        self.values(tag)?.into_iter().map(number).collect()
    }

    /// The first of the tag's numbers.
    pub fn number(&mut self, tag: Tag) -> Result<Option<usize>> {
        Ok(self.numbers(tag)?.first().copied())
    }

    pub fn fractions(&mut self, tag: Tag) -> Result<Vec<f32>> {
        let fraction = |value| match value {
            Value::Rational(above, below) => Some(above as f32 / below as f32),
            whole => whole.into_u32().ok().map(|whole| whole as f32),
        };
        Ok(self.values(tag)?.into_iter().filter_map(fraction).collect())
    }
}
