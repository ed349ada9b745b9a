//! Files of token ids: Megatron's `.bin` with its `.idx`, and plain arrays.

mod megatron;

use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use headrace_engine::{
    Column, DType, Error, ErrorKind, LeafType, Offsets, Result, Spec, Tensor, Value, limits,
};
use megatron::Documents;
use serde::Deserialize;

use crate::source::{Access, Format, Index, IndexStore, Records, by_index};
use crate::storage::{self, File};

/// Gives documents or, with a `length`, rows that run on across them.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tokens {
    length: Option<NonZeroU32>,
    /// The distance between the starts of rows; `length` by default.
    shift: Option<NonZeroU32>,
    dtype: Option<DType>,
    /// The type of the first file, which all must have.
    #[serde(skip)]
    settled: Option<DType>,
}

/// `None` for what does not exist.
fn existing<T>(found: Result<T>) -> Result<Option<T>> {
    match found {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

/// The files of tokens that a prefix, a path of either file of a pair, a pattern or a folder names.
fn named_by(pattern: &str) -> Result<Vec<File>> {
    let prefix = pattern.strip_suffix(".bin").or(pattern.strip_suffix(".idx"));
    let pairs = storage::files(&[&format!("{}.bin", prefix.unwrap_or(pattern))]);
    if prefix.is_some() || !pairs.as_ref().is_err_and(|it| it.kind() == ErrorKind::NotFound) {
        return pairs;
    }
    storage::files(&[&format!("{}/*.bin", pattern.trim_end_matches('/'))])
        .or_else(|_| existing(storage::files(&[pattern]))?.map_or(pairs, Ok))
}

/// The size of the header of a plain file, and the type that it states. Only llm.c's files have one.
fn header_of(file: &File) -> Result<(u64, Option<DType>)> {
    const LLM_C: u64 = 1024;
    let start = file.read_range(0..file.size().min(12))?;
    if start.starts_with(b"\x93NUMPY") {
        return Err(Error::plan("this is a NumPy file, which has a header")
            .remedy("Write the tokens with array.tofile(path), or use from_tensor_slices"));
    }
    let words = Vec::from_iter(start.as_chunks().0.iter().copied().map(u32::from_le_bytes));
    let (dtype, count) = match words[..] {
        [20240520, 1, count] => (DType::U16, u64::from(count)),
        [20240801, 7, count] => (DType::U32, u64::from(count)),
        _ => return Ok((0, None)),
    };
    if file.size() != LLM_C + count * dtype.size() as u64 {
        return Err(Error::data(format!("its size does not fit the {count} tokens of its header"))
            .remedy("The file is cut or damaged; copy it again"));
    }
    Ok((LLM_C, Some(dtype)))
}

impl Tokens {
    fn read_layout(&self, file: &File) -> Result<TokenFile> {
        if [".gz", ".zst"].iter().any(|ending| file.path().ends_with(ending)) {
            return Err(Error::plan("files of tokens are read by position, and it is compressed")
                .remedy("Decompress it first"));
        }
        let index = file.path().strip_suffix(".bin").map(|prefix| format!("{prefix}.idx"));
        let index = index.map_or(Ok(None), |path| existing(File::stat(&path)))?;
        let documents = index.map(|index| Documents::open(index, file.size())).transpose()?;
        let (header, stated) = match &documents {
            Some(documents) => (0, Some(documents.dtype)),
            None => header_of(file)?,
        };
        let (Some(dtype), true) =
            (stated.or(self.dtype), documents.is_some() || self.length.is_some())
        else {
            return Err(Error::plan("there is no .idx beside it, to give its documents and type")
                .remedy("Put the .idx there or, for a plain file, pass length= and dtype="));
        };
        if let Some(wanted) = self.dtype.or(self.settled).filter(|&wanted| wanted != dtype) {
            let remedy = match self.dtype {
                Some(_) => "Leave dtype out, and cast in map",
                None => "Read the files of each type as a dataset of their own",
            };
            return Err(Error::plan(format!("it holds {dtype}, not {wanted}")).remedy(remedy));
        }
        let (size, bytes) = (dtype.size() as u64, file.size() - header);
        if bytes % size != 0 {
            return Err(Error::data(format!("its {bytes} bytes are no whole number of {dtype}"))
                .remedy("Check dtype, and that the file is whole"));
        }
        let records = match (self.length, documents) {
            (Some(length), _) => {
                let [row, shift] =
                    [length, self.shift.unwrap_or(length)].map(|it| u64::from(it.get()) * size);
                limits::RECORD_BYTES.check(row)?;
                Cut::Rows { header, row, shift }
            }
            (None, documents) => Cut::Documents(documents.expect("checked above")),
        };
        Ok(TokenFile { file: file.clone(), dtype, records })
    }
}

impl Format for Tokens {
    const NAME: &'static str = "tokens";
    const READS_THROUGH: bool = false;

    fn find(patterns: &[&str]) -> Result<Vec<File>> {
        let found = headrace_engine::runtime::pool::map(patterns.to_vec(), named_by);
        Ok(found.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }

    fn prepare(&mut self, first: Option<&File>) -> Result<()> {
        if self.shift.is_some() && self.length.is_none() {
            return Err(Error::plan("shift needs a length"));
        }
        let layout = first.map(|file| self.read_layout(file).map_err(|error| error.in_file(file)));
        self.settled = layout.transpose()?.map(|layout| layout.dtype).or(self.dtype);
        Ok(())
    }

    fn spec(&self) -> Spec {
        let length = self.length.map(|length| length.get() as usize);
        Spec::Leaf(self.settled.map(LeafType::Array), Some(vec![length]))
    }

    fn open(self: &Arc<Self>, file: &File) -> Result<Box<dyn Records>> {
        Ok(by_index(Arc::new(self.read_layout(file)?)))
    }

    fn access(&self, _file: &File) -> Result<Access> {
        Ok(Access::Direct)
    }

    fn index(self: &Arc<Self>, file: &File, _store: &IndexStore) -> Result<Box<dyn Index>> {
        Ok(Box::new(self.read_layout(file)?))
    }
}

/// How a file is cut into records.
enum Cut {
    Documents(Documents),
    /// All in bytes.
    Rows {
        header: u64,
        row: u64,
        shift: u64,
    },
}

struct TokenFile {
    file: File,
    dtype: DType,
    records: Cut,
}

impl TokenFile {
    /// The `parts` end to end, as an array of `shape`.
    fn join(&self, parts: &[Bytes], shape: &[usize]) -> Result<Tensor> {
        Tensor::build_bytes(self.dtype, shape, |mut out| {
            for part in parts {
                out.split_off_mut(..part.len()).expect("sized for all").copy_from_slice(part);
            }
            Ok(())
        })
    }

    fn documents(&self, spans: &[Range<u64>]) -> Result<Column> {
        let parts = self.file.read_ranges(spans)?;
        let lengths = parts.iter().map(|part| part.len() / self.dtype.size());
        let tokens = self.join(&parts, &[lengths.clone().sum()])?;
        Ok(Column::list(Offsets::from_lengths(lengths), Column::Dense(tokens)))
    }
}

impl Index for TokenFile {
    fn count(&self) -> u64 {
        match self.records {
            Cut::Documents(ref documents) => documents.count(),
            Cut::Rows { header, row, shift } => {
                (self.file.size() - header).checked_sub(row).map_or(0, |rest| rest / shift + 1)
            }
        }
    }

    fn fetch(&self, records: &[u64]) -> Result<Column> {
        let spans = match self.records {
            Cut::Documents(ref documents) => documents.spans(records)?,
            Cut::Rows { header, row, shift } => {
                let starts = records.iter().map(|record| header + record * shift);
                let parts =
                    self.file.read_ranges(&Vec::from_iter(starts.map(|at| at..at + row)))?;
                let shape = [records.len(), row as usize / self.dtype.size()];
                return self.join(&parts, &shape).map(Column::Dense);
            }
        };
        let limited =
            |span: Range<u64>| limits::RECORD_BYTES.check(span.end - span.start).map(|()| span);
        let spans = Vec::from_iter(spans.into_iter().map(|span| span.and_then(limited)));
        let sound = self.documents(&Vec::from_iter(spans.iter().flatten().cloned()))?;
        if sound.len() == spans.len() {
            return Ok(sound);
        }
        let mut sound = sound.into_rows().into_iter();
        let row = |span: Result<_>| span.map(|_| sound.next().unwrap_or(Value::None)).into();
        Ok(Column::Rows(spans.into_iter().map(row).collect()))
    }
}
