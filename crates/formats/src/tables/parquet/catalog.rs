//! The row groups of all the files, and their rows by position.

use std::sync::{Arc, OnceLock};

use arrow_array::{Array, ArrayRef};
use headrace_engine::runtime::pool;
use headrace_engine::sync::Mutex;
use headrace_engine::{Chunk, Column, Error, ErrorKind, FileName, Result};

use super::file::ParquetFile;
use super::lanes::Part;
use super::table::Table;
use crate::storage::File;

/// One column of one row group, which is decoded once and then kept.
#[derive(Default)]
struct Decoded {
    array: OnceLock<Result<ArrayRef>>,
    decoding: Mutex<()>,
}

pub struct Catalog {
    pub table: Arc<Table>,
    pub parts: Vec<Part>,
    pub decoded_bytes: u64,
    /// The position after each part's last.
    ends: Vec<u64>,
    /// By part, then column.
    decoded: OnceLock<Vec<Decoded>>,
}

/// The parts of one file. An error of the data becomes a part.
pub fn parts_of(table: &Table, file: &File, file_number: usize) -> Result<Vec<Part>> {
    let name = FileName::new(&file.to_string());
    let part = |group| Part { name, file_number, group };
    match ParquetFile::open(file.refreshed()?).and_then(|file| table.groups(file)) {
        Ok(groups) => Ok(groups.into_iter().map(Ok).map(part).collect()),
        Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::Key) => {
            Ok(vec![part(Err(error.gap()))])
        }
        Err(error) => Err(error.in_file(file)),
    }
}

impl Catalog {
    pub fn read(table: Arc<Table>, files: Vec<&File>) -> Result<Self> {
        let files = files.into_iter().enumerate().collect();
        let parts = pool::map(files, |(number, file)| parts_of(&table, file, number));
        let (parts, mut end) = (parts.into_iter().collect::<Result<Vec<_>>>()?.concat(), 0u64);
        let mut ends = Vec::new();
        for part in &parts {
            end = end.saturating_add(part.rows() as u64);
            ends.push(end);
        }
        let decoded_bytes = parts.iter().map(Part::bytes).fold(0, u64::saturating_add);
        Ok(Self { table, parts, decoded_bytes, ends, decoded: OnceLock::new() })
    }

    pub fn rows(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    fn slot(&self, part: usize, column: usize) -> &Decoded {
        let width = self.table.width();
        let empty =
            || std::iter::repeat_with(Decoded::default).take(self.parts.len() * width).collect();
        &self.decoded.get_or_init(empty)[part * width + column]
    }

    fn array(&self, part: usize, column: usize) -> Result<&dyn Array> {
        let slot = self.slot(part, column);
        if slot.array.get().is_none() {
            let _turn = pool::waiting(|| slot.decoding.lock());
            if slot.array.get().is_none() {
                let group = self.parts[part].group.as_ref().map_err(Error::clone)?;
                match group.reader(column, group.rows).and_then(|mut all| all.next(group.rows)) {
                    // Another try may succeed.
                    Err(error) if error.kind() != ErrorKind::Data => return Err(error),
                    decoded => _ = slot.array.set(decoded),
                }
            }
        }
        let decoded = slot.array.get().ok_or_else(|| Error::internal("nothing was decoded"))?;
        decoded.as_deref().map_err(Error::clone)
    }

    pub fn fetch(&self, positions: &[u64]) -> Result<Chunk> {
        let place = |&position: &u64| {
            let part = self.ends.partition_point(|&end| end <= position);
            (part, self.parts[part].rows() - (self.ends[part] - position) as usize)
        };
        let places: Vec<_> = positions.iter().map(place).collect();
        let column = self.gather(&places).or_else(|_| {
            // Some rows are lost, or some part has another type. Each row then speaks for itself.
            let row = |&(part, row): &(usize, usize)| match self.gather(&[(part, row)]) {
                Ok(column) => Ok(column.get(0)),
                Err(error) => self.parts[part].failure(row, error),
            };
            places.iter().map(row).collect::<Result<_>>().map(Column::Rows)
        })?;
        Ok(Chunk {
            ids: places.iter().map(|&(part, row)| self.parts[part].id(row)).collect(),
            column,
        })
    }

    /// The rows at `places`, each a part and a row of it.
    fn gather(&self, places: &[(usize, usize)]) -> Result<Column> {
        let mut parts: Vec<_> = places.iter().map(|&(part, _)| part).collect();
        parts.sort_unstable();
        parts.dedup();
        parts.iter().try_for_each(|&part| {
            self.parts[part].group.as_ref().map(drop).map_err(Error::clone)
        })?;
        let columns = 0..self.table.width();
        let slots =
            parts.iter().flat_map(|&part| columns.clone().map(move |column| (part, column)));
        let lacking = slots.filter(|&(part, column)| self.slot(part, column).array.get().is_none());
        let decoded = pool::map(lacking.collect(), |(part, column)| self.array(part, column));
        decoded.into_iter().try_for_each(|array| array.map(drop))?;
        let among = |&(part, row): &(usize, usize)| (parts.partition_point(|&p| p < part), row);
        let places: Vec<_> = places.iter().map(among).collect();
        let gather = |column| {
            let arrays: Vec<_> =
                parts.iter().map(|&p| self.array(p, column)).collect::<Result<_>>()?;
            arrow_select::interleave::interleave(&arrays, &places).map_err(Error::data)
        };
        self.table.column(&columns.map(gather).collect::<Result<Vec<_>>>()?, places.len())
    }
}
