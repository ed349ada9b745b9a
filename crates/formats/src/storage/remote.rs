//! Buckets and HTTP are refused for now.

use std::ops::Range;

use bytes::Bytes;
use headrace_engine::{Error, Result};

use super::file::Stat;
use super::{Entry, File};

fn refuse<T>() -> Result<T> {
    Err(Error::plan("only local files can be used"))
}

pub(super) fn stat(_path: &str) -> Result<Stat> {
    refuse()
}
pub(super) fn read(_path: &str) -> Result<Bytes> {
    refuse()
}
pub(super) fn read_all(paths: &[&str]) -> Vec<Result<Bytes>> {
    paths.iter().map(|_| refuse()).collect()
}
pub(super) fn read_ranges(_file: &File, _ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
    refuse()
}
pub(super) fn children(_folder: &str) -> Result<Vec<Entry>> {
    refuse()
}

#[derive(Clone, Default)]
pub(super) struct Begun;

impl Begun {
    pub fn new(_file: &File) -> Self {
        Self
    }
}

pub(super) struct Download;

impl Download {
    pub fn open(file: &File) -> Result<Self> {
        let Begun = file.begun;
        refuse()
    }
    pub fn read(&mut self, _out: &mut [u8]) -> Result<usize> {
        refuse()
    }
}

pub(super) struct Upload;

impl Upload {
    pub fn create(_path: &str) -> Result<Self> {
        refuse()
    }
    pub fn write(&mut self, _bytes: &[u8]) -> Result<()> {
        refuse()
    }
    pub fn stage(&mut self) -> Result<()> {
        refuse()
    }
    pub fn publish(self) -> Result<()> {
        refuse()
    }
}
