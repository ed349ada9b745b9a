//! Whole-file compression, known by its first bytes.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;
use flate2::{Decompress, FlushDecompress, Status};
use headrace_engine::{Error, Result, limits};
use serde::Deserialize;

/// In parameters it is spelled as `compression_type` is, in either case; `""` is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Compression {
    None,
    Gzip,
    Zlib,
    Zstd,
}

impl TryFrom<String> for Compression {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        match &*name.to_ascii_uppercase() {
            "" | "NONE" => Ok(Self::None),
            "GZIP" => Ok(Self::Gzip),
            "ZLIB" => Ok(Self::Zlib),
            "ZSTD" => Ok(Self::Zstd),
            _ => Err(Error::plan(format!("'{name}' is not one of 'GZIP', 'ZLIB', 'ZSTD' and ''"))),
        }
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::None => "uncompressed",
            Self::Gzip => "gzip",
            Self::Zlib => "zlib",
            Self::Zstd => "zstd",
        })
    }
}

impl Compression {
    /// How many bytes [`Compression::detect`] wants.
    pub const HEAD_BYTES: usize = 4096;

    /// The compression of a file that starts with `head`. Kinds that cannot be read are an error.
    pub fn detect(head: &[u8]) -> Result<Self> {
        let other = match head {
            [0x1f, 0x8b, 8, ..] => return Ok(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                return Ok(Self::Zstd);
            }
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', b'S', b'Y', ..] => "bzip2",
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => "xz",
            [b'P', b'K', 3, 4, ..] => "zip",
            _ => return Ok(if is_zlib(head) { Self::Zlib } else { Self::None }),
        };
        Err(Error::data(format!("the file is compressed with {other}, which cannot be read"))
            .remedy("Unpack it, or compress it with gzip or zstd"))
    }

    /// All that `stored` expands to, within the limit on that.
    pub fn expand(self, stored: &[u8]) -> Result<Vec<u8>> {
        let (most, mut expanded) = (limits::DECOMPRESSED_BYTES.get().saturating_add(1), Vec::new());
        self.decoder(stored)?.take(most).read_to_end(&mut expanded)?;
        limits::DECOMPRESSED_BYTES.check(expanded.len() as u64).map(|()| expanded)
    }

    /// What `input` expands to. Data that is cut or damaged is an error.
    pub fn decoder<'a>(self, input: impl Read + Send + 'a) -> Result<Box<dyn Read + Send + 'a>> {
        if self == Self::None {
            return Ok(Box::new(input));
        }
        let input = BufReader::with_capacity(64 << 10, input);
        let decoder: Box<dyn Read + Send + 'a> = match self {
            Self::Gzip => Box::new(MultiGzDecoder::new(input)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
            _ => Box::new(ZlibStreams { input, decoder: Decompress::new(true), between: true }),
        };
        Ok(Box::new(Explained(decoder, self)))
    }
}

/// Text can start with a zlib header, so more than the header must decode.
fn is_zlib(head: &[u8]) -> bool {
    let [method, flags, ..] = *head else { return false };
    if method & 0x8f != 8 || !u16::from_be_bytes([method, flags]).is_multiple_of(31) {
        return false;
    }
    let (mut decoder, mut out) = (Decompress::new(true), vec![0; 32 << 10]);
    loop {
        let (read, written) = (decoder.total_in(), decoder.total_out());
        match decoder.decompress(&head[read as usize..], &mut out, FlushDecompress::None) {
            Ok(Status::StreamEnd) => return true,
            Ok(_) if (read, written) != (decoder.total_in(), decoder.total_out()) => {}
            // Chance does not decode for long, and no text starts with the usual header.
            Ok(_) => return read >= 1024 || head.starts_with(&[0x78, 0x9c]) && written > 0,
            Err(_) => return false,
        }
    }
}

/// Any number of zlib streams, end to end.
struct ZlibStreams<R> {
    input: R,
    decoder: Decompress,
    between: bool,
}

impl<R: BufRead> Read for ZlibStreams<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let input = self.input.fill_buf()?;
            let ended = input.is_empty();
            if out.is_empty() || (ended && self.between) {
                return Ok(0);
            }
            if self.between {
                self.decoder.reset(true);
            }
            let (read, written) = (self.decoder.total_in(), self.decoder.total_out());
            let status = self.decoder.decompress(input, out, FlushDecompress::None)?;
            self.between = status == Status::StreamEnd;
            self.input.consume((self.decoder.total_in() - read) as usize);
            match (self.decoder.total_out() - written) as usize {
                0 if ended && !self.between => return Err(io::ErrorKind::UnexpectedEof.into()),
                0 => {}
                count => return Ok(count),
            }
        }
    }
}

/// Says what a decoder's errors mean.
struct Explained<R>(R, Compression);

impl<R: Read> Read for Explained<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read(out).map_err(|error| {
            let explained = error.downcast::<Error>().unwrap_or_else(|error| {
                Error::data(format!("the {} data is cut or damaged ({error})", self.1))
                    .remedy("Copy or write the file again")
            });
            explained.into()
        })
    }
}
