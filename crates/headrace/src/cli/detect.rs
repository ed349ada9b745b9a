//! Telling a file's format by its contents, and by its name only where they are damaged.

use clap::ValueEnum;
use headrace_engine::{Error, Result, Value};
use headrace_formats::records::tfrecord;
use headrace_formats::storage::{Compression, File, Reader};
use headrace_formats::tables::{csv, webdataset};

use super::media::{MEDIA, Medium};

const HEAD_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Format {
    Tfrecord,
    ArrayRecord,
    Csv,
    JsonLines,
    Parquet,
    Arrow,
    Webdataset,
    Text,
    ImageFolder,
    Images,
    AudioFolder,
    Audio,
    VideoFolder,
    Videos,
    Npy,
    Npz,
    Idx,
}

impl Format {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    /// Its operator, and its reader in Python.
    pub fn reader(self) -> (&'static str, &'static str) {
        match self {
            Self::Tfrecord => ("tfrecord", "TFRecordDataset"),
            Self::ArrayRecord => ("array_record", "ArrayRecordDataset"),
            Self::Csv => ("csv", "CsvDataset"),
            Self::JsonLines => ("json_lines", "JsonLinesDataset"),
            Self::Parquet => ("parquet", "ParquetDataset"),
            Self::Arrow => ("arrow", "ArrowDataset"),
            Self::Webdataset => ("webdataset", "WebDataset"),
            Self::Text => ("text_lines", "TextLineDataset"),
            Self::ImageFolder => ("image_folder", "ImageFolderDataset"),
            Self::AudioFolder => ("class_folders", "AudioFolderDataset"),
            Self::VideoFolder => ("class_folders", "VideoFolderDataset"),
            Self::Images | Self::Audio | Self::Videos | Self::Npy | Self::Npz | Self::Idx => {
                ("list_files", "Dataset.list_files")
            }
        }
    }

    /// If each file is one record, the function that decodes it: its module and its name.
    pub fn decoder(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Npy => Some(("io", "decode_npy")),
            Self::Npz => Some(("io", "decode_npz")),
            Self::Idx => Some(("io", "decode_idx")),
            _ => self.medium().map(|medium| (medium.module, medium.decoder)),
        }
    }

    /// If each file is an image or the like, which.
    pub fn medium(self) -> Option<&'static Medium> {
        MEDIA.iter().find(|medium| self == medium.files || self == medium.folder)
    }

    /// Whether it is one folder, with a folder of such files for each class.
    pub fn has_classes(self) -> bool {
        self.medium().is_some_and(|medium| self == medium.folder)
    }

    /// Whether its reader takes a folder, and knows which files there belong to the table.
    pub fn reads_folders(self) -> bool {
        matches!(self, Self::Parquet | Self::Arrow)
    }

    /// Whether its records are bytes, which may be Examples.
    pub fn holds_messages(self) -> bool {
        matches!(self, Self::Tfrecord | Self::ArrayRecord)
    }

    pub fn by_name(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        let extension = name.split('.').skip(1).filter(|part| !["gz", "zst", "zz"].contains(part));
        Some(match extension.last()?.split('-').next()? {
            "tfrecord" | "tfrecords" | "tfrec" => Self::Tfrecord,
            "array_record" => Self::ArrayRecord,
            "csv" | "tsv" => Self::Csv,
            "jsonl" | "ndjson" => Self::JsonLines,
            "parquet" => Self::Parquet,
            "arrow" | "arrows" | "feather" => Self::Arrow,
            "tar" | "tgz" => Self::Webdataset,
            "npy" => Self::Npy,
            "npz" => Self::Npz,
            other => Medium::by_name(other)?.files,
        })
    }

    fn by_signature(head: &[u8]) -> Option<Self> {
        Some(match head {
            _ if tfrecord::record_size(head).is_some() => Self::Tfrecord,
            _ if webdataset::is_tar(head) => Self::Webdataset,
            _ if let Some((medium, _)) = Medium::by_contents(head) => medium.files,
            [b'P', b'A', b'R', b'1', ..] if head.contains(&0) => Self::Parquet,
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, 0, ..] => Self::Arrow,
            // A stream starts with a mark and the length of its schema, which is padded.
            [0xff, 0xff, 0xff, 0xff, length, _, _, 0, ..] if length % 8 == 0 => Self::Arrow,
            [0x83, 0xaf, 0x70, 0xd1, 0x0d, 0x88, 0x4a, 0x3f, ..] => Self::ArrayRecord,
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Self::Npy,
            [b'P', b'K', 3, 4, ..] if head.windows(4).any(|name| name == b".npy") => Self::Npz,
            [0, 0, 8 | 9 | 11..=14, 1..=8, ..] => Self::Idx,
            _ => return None,
        })
    }

    fn of_text(head: &[u8], named: Option<Self>) -> Option<Self> {
        let start: Vec<_> =
            head.iter().filter(|byte| !byte.is_ascii_whitespace()).take(2).collect();
        match (&start[..], named) {
            ([b'{', b'"'] | [b'[', b'{'], _) => Some(Self::JsonLines),
            _ if head.contains(&0) => named,
            _ if named.is_none_or(|named| named.medium().is_some()) && is_table(head) => {
                Some(Self::Csv)
            }
            _ => named.or(Some(Self::Text)),
        }
    }

    /// The format of a file, and how it is compressed.
    pub fn detect(file: &File) -> Result<(Self, Compression)> {
        let mut reader = Reader::raw(file)?;
        let head = reader.peek(HEAD_BYTES)?;
        if let Some(format) = Self::by_signature(head) {
            // Sounds and videos have containers in common.
            let named = format.medium().and(Medium::by_name(&file.base_name()));
            return Ok((named.map_or(format, |medium| medium.files), Compression::None));
        }
        let compression = Compression::detect(head).map_err(|error| error.in_file(file))?;
        let (mut reader, named) = (reader.decompressed(None)?, Self::by_name(&file.base_name()));
        let found = match Self::by_signature(reader.peek(HEAD_BYTES)?) {
            None => Self::of_text(reader.into_utf8(None)?.peek(HEAD_BYTES)?, named),
            found => found,
        };
        found.map(|format| (format, compression)).ok_or_else(|| {
            Error::data("its format is not known").in_file(file).remedy("Name it with --format")
        })
    }
}

/// Whether most whole lines have the same several cells.
fn is_table(head: &[u8]) -> bool {
    let cut =
        head.iter().rposition(|byte| b"\r\n".contains(byte)).filter(|_| head.len() >= HEAD_BYTES);
    let Ok(rows) = csv::parse(&head[..cut.unwrap_or(head.len())]) else { return false };
    let is_wide = |row: &usize| matches!(rows.get(*row), Value::Nest(_, cells) if cells.len() > 1);
    10 * (0..rows.len()).filter(is_wide).count() > 8 * rows.len()
}
