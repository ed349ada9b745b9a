//! Megatron's `.idx`, which says where the documents of a `.bin` are.
//!
//! After its header come each sequence's length (int32), each sequence's offset in the `.bin`
//! (int64), and the number of the sequence with which each document begins (int64), closed by one
//! more. It can take gigabytes, so only the entries that are needed are read.

use std::ops::Range;

use headrace_engine::{DType, Error, Result};

use crate::storage::File;

const MAGIC: &[u8] = b"MMIDIDX\0\0";
const HEADER: u64 = 34;

pub struct Documents {
    file: File,
    pub dtype: DType,
    sequences: u64,
    /// How many documents the index lists.
    listed: u64,
    /// The first sequence that is in none of them. It and those after it are a document each.
    first_loose: u64,
    data_bytes: u64,
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn damaged(file: &File, reason: impl std::fmt::Display) -> Error {
    Error::data(format!("{} {reason}", file.base_name()))
        .remedy("Copy the .bin and the .idx again, from one run of the preprocessing")
}

impl Documents {
    /// Reads the header of the index `file`, and checks it against the size of its `.bin`.
    pub fn open(file: File, data_bytes: u64) -> Result<Self> {
        let header = file.read_range(0..HEADER.min(file.size()))?;
        if header.len() < HEADER as usize || !header.starts_with(MAGIC) {
            return Err(damaged(&file, "is not an index in Megatron's format"));
        }
        let dtype = match (number(&header[9..17]), header[17]) {
            (1, 1) => DType::U8,
            (1, 2) => DType::I8,
            (1, 3) => DType::I16,
            (1, 4) => DType::I32,
            (1, 5) => DType::I64,
            (1, 6) => DType::F64,
            (1, 7) => DType::F32,
            (1, 8) => DType::U16,
            (version, code) => {
                let reason = format!("has version {version} and type {code}, which are not known");
                return Err(damaged(&file, reason));
            }
        };
        let (sequences, starts) = (number(&header[18..26]), number(&header[26..34]));
        let needed = u128::from(HEADER) + 12 * u128::from(sequences) + 8 * u128::from(starts);
        if needed > file.size().into() {
            let reason = format!("has {} bytes, where its header needs {needed}", file.size());
            return Err(damaged(&file, reason));
        }
        let listed = starts.saturating_sub(1);
        let mut index = Self { file, dtype, sequences, listed, first_loose: 0, data_bytes };
        let described = index.described_bytes()?;
        if described != u128::from(data_bytes) {
            let reason = format!(
                "does not match its .bin: it describes {described} bytes, and the .bin has {data_bytes}"
            );
            return Err(damaged(&index.file, reason));
        }
        if starts > 0 {
            index.first_loose = index.read(index.start_at(listed), 8)?.min(sequences);
        }
        Ok(index)
    }

    fn read(&self, at: u64, size: u64) -> Result<u64> {
        Ok(number(&self.file.read_range(at..at + size)?))
    }

    fn offset_at(&self, sequence: u64) -> u64 {
        HEADER + 4 * self.sequences + 8 * sequence
    }

    fn start_at(&self, document: u64) -> u64 {
        self.offset_at(self.sequences) + 8 * document
    }

    /// Where the last sequence ends.
    fn described_bytes(&self) -> Result<u128> {
        let Some(last) = self.sequences.checked_sub(1) else { return Ok(0) };
        let bytes = self.read(HEADER + 4 * last, 4)? * self.dtype.size() as u64;
        Ok(u128::from(self.read(self.offset_at(last), 8)?) + u128::from(bytes))
    }

    pub fn count(&self) -> u64 {
        self.listed + (self.sequences - self.first_loose)
    }

    /// For each of `keys`, the entry at the place that `at` gives, or else what `otherwise` does.
    fn look_up(
        &self,
        keys: &[u64],
        at: impl Fn(u64) -> Option<u64>,
        otherwise: impl Fn(u64) -> u64,
    ) -> Result<Vec<u64>> {
        let spans = Vec::from_iter(keys.iter().filter_map(|&key| at(key)).map(|at| at..at + 8));
        let mut found = self.file.read_ranges(&spans)?.into_iter();
        let entry = |&key: &u64| match at(key).and_then(|_| found.next()) {
            Some(bytes) => number(&bytes),
            None => otherwise(key),
        };
        Ok(keys.iter().map(entry).collect())
    }

    /// The bytes of the `.bin` that each of `documents` takes, or why it has none.
    pub fn spans(&self, documents: &[u64]) -> Result<Vec<Result<Range<u64>>>> {
        let bounds = Vec::from_iter(documents.iter().flat_map(|&number| [number, number + 1]));
        let sequences = self.look_up(
            &bounds,
            |document| (document < self.listed).then(|| self.start_at(document)),
            |document| self.first_loose + (document - self.listed),
        )?;
        let offsets = self.look_up(
            &sequences,
            |sequence| (sequence < self.sequences).then(|| self.offset_at(sequence)),
            |sequence| if sequence == self.sequences { self.data_bytes } else { u64::MAX },
        )?;
        let size = self.dtype.size() as u64;
        let span = |&[start, end]: &[u64; 2]| {
            if start <= end && end <= self.data_bytes && start % size == 0 && end % size == 0 {
                return Ok(start..end);
            }
            Err(damaged(&self.file, format!("puts a document at bytes {start} to {end}")))
        };
        Ok(offsets.as_chunks().0.iter().map(span).collect())
    }
}
