//! Reading a file in order.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use headrace_engine::{Error, Result};

use crate::compression::Compression;
use crate::descriptors::Lease;
use crate::file::File;
use crate::whole::note_read;
use crate::{local, remote};

/// A file's contents in order. It does no buffering of its own: see [`Window`](crate::Window).
///
/// Its `io::Error`s convert back to the engine's errors, whole.
pub struct Reader {
    file: File,
    source: Source,
    /// Bytes that were looked at, and are still to be read.
    head: Bytes,
    position: u64,
}

enum Source {
    /// The file, if it may stay open.
    Local(Option<(local::Handle, Lease)>),
    Remote(remote::Download),
    Decoded(Box<dyn Read + Send>),
}

impl Reader {
    /// The bytes as they are stored.
    pub fn raw(file: &File) -> Result<Self> {
        note_read(file.path());
        let source = match file.is_remote() {
            true => Ok(Source::Remote(remote::Download::open(file.object(), &file.begun))),
            false => file.open_local().map(|handle| Source::Local(Some(handle).zip(Lease::take()))),
        };
        let source = source.map_err(|error| error.in_file(file))?;
        Ok(Self { file: file.clone(), source, head: Bytes::new(), position: 0 })
    }

    /// The bytes after decompression. Without a `compression`, the contents say which it is.
    pub fn open(file: &File, compression: Option<Compression>) -> Result<Self> {
        Self::raw(file)?.decompressed(compression)
    }

    /// See [`Reader::open`].
    pub fn decompressed(mut self, stated: Option<Compression>) -> Result<Self> {
        if self.is_zipped_by_store()? {
            // A file that was gzip to begin with may have been given that encoding too.
            let stated = stated.filter(|stated| *stated != Compression::Gzip);
            return self.through(|input| Compression::Gzip.decoder(input))?.decompressed(stated);
        }
        if stated == Some(Compression::None) || self.file.size() == 0 {
            return Ok(self);
        }
        let detected = Compression::detect(self.peek(Compression::HEAD_BYTES)?);
        let found = detected.map_err(|error| error.in_file(&self.file))?;
        match stated {
            // Damage can hide that a file is zlib.
            Some(Compression::Zlib) if found == Compression::None => {
                self.through(|input| Compression::Zlib.decoder(input))
            }
            Some(stated) if stated != found => {
                Err(Error::data(format!("compression_type says {stated}, but the file is {found}"))
                    .in_file(&self.file)
                    .remedy("Leave compression_type out, and it is detected"))
            }
            _ if found == Compression::None => Ok(self),
            _ => self.through(|input| found.decoder(input)),
        }
    }

    fn is_zipped_by_store(&mut self) -> Result<bool> {
        if matches!(self.source, Source::Remote(_)) {
            self.peek(1)?;
        }
        Ok(matches!(&self.source, Source::Remote(download) if download.is_zipped()))
    }

    pub(crate) fn through(
        self,
        decode: impl FnOnce(Self) -> Result<Box<dyn Read + Send>>,
    ) -> Result<Self> {
        let file = self.file.clone();
        Ok(Self { file, source: Source::Decoded(decode(self)?), head: Bytes::new(), position: 0 })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// How many bytes have been read or skipped.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Whether positions are those of the stored file, so that [`File::read_ranges`] agrees.
    pub fn is_raw(&self) -> bool {
        !matches!(self.source, Source::Decoded(_))
    }

    /// Whether [`Reader::skip`] is free.
    pub fn can_seek(&self) -> bool {
        matches!(self.source, Source::Local(_))
    }

    /// The next `count` bytes or more, or all that remain, without using them up.
    pub fn peek(&mut self, count: usize) -> Result<&[u8]> {
        if self.head.len() < count {
            let (start, mut head) = (self.position, Vec::with_capacity(count));
            let result = self.by_ref().take(count as u64).read_to_end(&mut head);
            // A decoder's error comes again, after the sound bytes before it.
            if let Err(error) = result.map_err(Error::from) {
                if head.is_empty() || !error.is_of_element() {
                    return Err(error);
                }
                self.source = Source::Decoded(Box::new(Failing(error)));
            }
            (self.position, self.head) = (start, head.into());
        }
        Ok(&self.head)
    }

    /// Passes over `count` bytes, and returns how many there were.
    pub fn skip(&mut self, count: u64) -> Result<u64> {
        if !self.can_seek() {
            return Ok(io::copy(&mut self.by_ref().take(count), &mut io::sink())?);
        }
        let count = count.min(self.file.size() - self.position);
        self.head.advance(count.min(self.head.len() as u64) as usize);
        self.position += count;
        Ok(count)
    }

    fn read_source(&mut self, out: &mut [u8]) -> Result<usize> {
        match &mut self.source {
            Source::Local(kept) => {
                let count = (self.file.size() - self.position).min(out.len() as u64) as usize;
                if count > 0 {
                    let handle = match kept {
                        Some((handle, _)) => handle,
                        None => &mut self.file.open_local()?,
                    };
                    handle.read_at(&mut out[..count], self.position)?;
                    handle.check_unchanged()?;
                }
                Ok(count)
            }
            Source::Remote(download) => download.read(out),
            Source::Decoded(decoder) => Ok(decoder.read(out)?),
        }
    }
}

impl Read for Reader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = match self.head.len().min(out.len()) {
            0 => self.read_source(out).map_err(|error| error.in_file(&self.file))?,
            count => {
                self.head.copy_to_slice(&mut out[..count]);
                count
            }
        };
        self.position += count as u64;
        Ok(count)
    }
}

struct Failing(Error);

impl Read for Failing {
    fn read(&mut self, _out: &mut [u8]) -> io::Result<usize> {
        Err(self.0.clone().into())
    }
}
