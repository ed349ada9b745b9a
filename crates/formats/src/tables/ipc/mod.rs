//! Arrow's IPC files and streams, which Feather and `datasets` write. A record batch is a row group.

mod batch;
mod dictionaries;
mod file;
mod messages;
mod saved;

pub use file::IpcFile;
