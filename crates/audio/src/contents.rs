//! The bytes of a file, which are in memory or are read as they are needed.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use headrace_engine::{Blob, Error, Result, Value};
use headrace_storage::{self as storage, File};

use crate::errors::cut;

/// A smaller file is read whole.
const LARGE: u64 = 1 << 20;
const HEAD: u64 = 64 << 10;

#[derive(Clone)]
pub struct Contents {
    /// The start of the file, or all of it.
    head: Bytes,
    rest: Option<File>,
    /// The part of the file that offsets count in.
    part: Range<u64>,
    /// Bytes that stand in for those at an offset in the file.
    patch: Option<(u64, Bytes)>,
    name: Option<Arc<str>>,
}

impl Contents {
    /// Takes bytes, a path, or a cell of a Hugging Face audio column, which has either.
    pub fn of(value: &Value) -> Result<Self> {
        match (value, value.get("bytes"), value.get("path").and_then(Value::as_str)) {
            (Value::Bytes(Blob { data, file }), ..) => Ok(Self::held(data.clone(), file.clone())),
            (Value::Str(path), ..) => Self::at(path),
            (_, Ok(Value::Bytes(blob)), path) if !blob.data.is_empty() || path.is_err() => {
                let name = path.ok().filter(|name| !name.is_empty());
                Ok(Self::held(blob.data.clone(), name.map(Arc::from)))
            }
            (_, Ok(_), Ok(path)) if !path.is_empty() => Self::at(path),
            (_, Ok(_), _) => Err(Error::data("the cell has neither bytes nor a path")),
            _ => Err(value
                .is_not("the bytes of one sound file, or its path")
                .remedy("Decode before batching")),
        }
    }

    fn held(head: Bytes, name: Option<Arc<str>>) -> Self {
        Self { part: 0..head.len() as u64, head, rest: None, patch: None, name }
    }

    fn at(path: &str) -> Result<Self> {
        let (file, name) = (File::stat(path)?, Some(storage::redact(path).into()));
        Ok(match file.size() {
            size @ ..LARGE => Self::held(file.read_range(0..size)?, name),
            size => Self {
                head: file.read_range(0..HEAD)?,
                rest: Some(file),
                part: 0..size,
                patch: None,
                name,
            },
        })
    }

    /// The file, unless all of it is held.
    pub fn large_file(&self) -> Option<&File> {
        self.rest.as_ref()
    }

    pub fn len(&self) -> u64 {
        self.part.end - self.part.start
    }

    /// These bytes, as if they were all of the file.
    pub fn part(&self, range: Range<u64>) -> Result<Self> {
        Ok(Self { part: self.locate(range)?, ..self.clone() })
    }

    fn locate(&self, Range { start, end }: Range<u64>) -> Result<Range<u64>> {
        let fits = start <= end && end <= self.len();
        fits.then(|| self.part.start + start..self.part.start + end).ok_or_else(cut)
    }

    /// Exactly these bytes.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let range = self.locate(range)?;
        let bytes = match &self.rest {
            Some(file) if range.end > self.head.len() as u64 => file.read_range(range.clone())?,
            _ => self.head.slice(range.start as usize..range.end as usize),
        };
        let Some((at, patch)) = &self.patch else { return Ok(bytes) };
        let (start, end) = (range.start.max(*at), range.end.min(at + patch.len() as u64));
        if start >= end {
            return Ok(bytes);
        }
        let (mut bytes, from) =
            (Vec::from(bytes), |base: u64| (start - base) as usize..(end - base) as usize);
        bytes[from(range.start)].copy_from_slice(&patch[from(*at)]);
        Ok(bytes.into())
    }

    /// The file with `bytes` in place of those at `start`.
    pub fn patched(&self, start: u64, bytes: Bytes) -> Self {
        Self { patch: Some((self.part.start + start, bytes)), ..self.clone() }
    }

    /// `count` bytes from `start`, or as many as there are.
    pub fn read_up_to(&self, start: u64, count: u64) -> Result<Bytes> {
        self.read(start.min(self.len())..start.saturating_add(count).min(self.len()))
    }

    /// The last `count` bytes, or as many as there are.
    pub fn tail(&self, count: u64) -> Result<Bytes> {
        self.read(self.len().saturating_sub(count)..self.len())
    }

    pub fn held_bytes(&self) -> usize {
        self.head.len()
    }

    pub fn name(&self) -> Option<Arc<str>> {
        self.name.clone()
    }

    pub fn name_in(&self, error: Error) -> Error {
        self.name.iter().fold(error, Error::in_file)
    }
}
