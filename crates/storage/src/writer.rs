//! Writing a file that appears only when it is whole.

use std::io::{self, BufWriter, Write};

use flate2::write::{GzEncoder, ZlibEncoder};
use headrace_engine::{Error, Result};

use crate::appender::Appender;
use crate::compression::Compression;
use crate::path::{is_remote, redact};
use crate::remote;

/// Replaces a file with `contents`, whole or not at all.
pub fn write(path: &str, contents: &[u8]) -> Result<()> {
    let mut writer = Writer::create(path, Compression::None)?;
    writer.write(contents)?;
    writer.finish()
}

/// Dropping it before [`Writer::finish`] leaves nothing behind, and any older file as it was.
pub struct Writer {
    name: String,
    /// The first error stays, since a file with a hole must never be published.
    encoder: Result<Encoder>,
    durable: bool,
}

/// A whole file that is not visible yet.
pub struct Staged {
    name: String,
    sink: Sink,
    durable: bool,
}

enum Sink {
    Local(Appender),
    Remote(remote::Upload),
}

/// Deflate is slow on small writes, so it is given large ones.
enum Encoder {
    Plain(Sink),
    Gzip(BufWriter<GzEncoder<Sink>>),
    Zlib(BufWriter<ZlibEncoder<Sink>>),
    Zstd(zstd::Encoder<'static, Sink>),
}

impl Writer {
    /// Makes any folders that are missing.
    pub fn create(path: &str, compression: Compression) -> Result<Self> {
        const DEFLATE_BYTES: usize = 64 << 10;
        let name = redact(path).into_owned();
        let sink = match is_remote(path) {
            true => remote::Upload::create(path).map(Sink::Remote),
            false => Appender::create(path).map(Sink::Local),
        };
        let (sink, level) = (sink.map_err(|error| error.in_file(&name))?, Default::default());
        let encoder = match compression {
            Compression::None => Encoder::Plain(sink),
            Compression::Gzip => {
                Encoder::Gzip(BufWriter::with_capacity(DEFLATE_BYTES, GzEncoder::new(sink, level)))
            }
            Compression::Zlib => Encoder::Zlib(BufWriter::with_capacity(
                DEFLATE_BYTES,
                ZlibEncoder::new(sink, level),
            )),
            Compression::Zstd => {
                let mut encoder = zstd::Encoder::new(sink, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                Encoder::Zstd(encoder)
            }
        };
        Ok(Self { name, encoder: Ok(encoder), durable: true })
    }

    /// Does not wait for the disk. It suits a file that has a checksum and can be made again.
    pub fn without_sync(self) -> Self {
        Self { durable: false, ..self }
    }

    /// Adds all of `bytes`.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let written = match self.encoder.as_mut().map_err(|error| error.clone())? {
            Encoder::Plain(sink) => sink.write_all(bytes),
            Encoder::Gzip(encoder) => encoder.write_all(bytes),
            Encoder::Zlib(encoder) => encoder.write_all(bytes),
            Encoder::Zstd(encoder) => encoder.write_all(bytes),
        };
        let written = written.map_err(|error| Error::from(error).in_file(&self.name));
        written.inspect_err(|error| self.encoder = Err(error.clone()))
    }

    /// Does all but the last, quick step of [`Writer::finish`], so that several files can appear together.
    pub fn stage(self) -> Result<Staged> {
        let Self { name, encoder, durable } = self;
        let stage = || {
            let mut sink = match encoder? {
                Encoder::Plain(sink) => sink,
                Encoder::Gzip(encoder) => {
                    encoder.into_inner().map_err(io::Error::from)?.finish()?
                }
                Encoder::Zlib(encoder) => {
                    encoder.into_inner().map_err(io::Error::from)?.finish()?
                }
                Encoder::Zstd(encoder) => encoder.finish()?,
            };
            match &mut sink {
                Sink::Local(local) => local.stage(durable)?,
                Sink::Remote(upload) => upload.stage()?,
            }
            Ok(sink)
        };
        let sink = stage().map_err(|error: Error| error.in_file(&name))?;
        Ok(Staged { name, sink, durable })
    }

    /// Makes the file visible, in place of any older one.
    pub fn finish(self) -> Result<()> {
        self.stage()?.publish()
    }
}

impl Staged {
    /// The name of the hidden file that holds it, if it is on a disk.
    pub fn draft_name(&self) -> Option<&str> {
        match &self.sink {
            Sink::Local(local) => local.draft.path().file_name()?.to_str(),
            Sink::Remote(_) => None,
        }
    }

    /// Leaves the hidden file where it is if it is never published, for [`Staged::reopen`].
    pub fn keep_on_failure(&mut self) {
        if let Sink::Local(local) = &mut self.sink {
            local.draft.keep_on_failure();
        }
    }

    /// What was staged for the local `path` under `draft_name`, if it is still there.
    pub fn reopen(path: &str, draft_name: &str) -> Result<Option<Self>> {
        let name = redact(path).into_owned();
        let draft = Appender::reopen(path, draft_name).map_err(|error| error.in_file(&name))?;
        Ok(draft.map(|draft| Self { name, sink: Sink::Local(draft), durable: true }))
    }

    /// Leaves it to a file that is published later, in the same folder, to wait for the disk.
    pub fn without_sync(self) -> Self {
        Self { durable: false, ..self }
    }

    pub fn publish(self) -> Result<()> {
        let published = match self.sink {
            Sink::Local(local) => local.publish(self.durable),
            Sink::Remote(upload) => upload.publish(),
        };
        published.map_err(|error| error.in_file(&self.name))
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Local(local) => local.write(bytes)?,
            Self::Remote(upload) => upload.write(bytes)?,
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
