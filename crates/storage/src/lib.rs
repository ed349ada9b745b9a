//! Files, wherever they are: on disk, in a bucket or behind HTTP.
//!
//! A path is text. It may hold credentials, so messages and plans show only its [`redact`]ed form.

mod appender;
mod compression;
mod descriptors;
mod entry;
mod file;
mod glob;
mod local;
mod path;
mod reader;
mod recent;
mod remote;
mod stat;
mod text;
mod whole;
mod window;
mod writer;

pub use compression::Compression;
pub use entry::Entry;
pub use file::File;
pub use glob::{children, files, glob, walk};
pub use path::{is_remote, join, redact};
pub use reader::Reader;
pub use recent::Recent;
pub use text::TextEncoding;
pub use whole::{read, read_all, read_unnoted};
pub use window::Window;
pub use writer::{Staged, Writer, write};
