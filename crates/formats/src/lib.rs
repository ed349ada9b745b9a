//! Storage and file formats.

pub mod listing;
mod read_file;
pub mod records;
pub mod source;
pub mod storage;
pub mod tables;

use headrace_engine::Registry;

pub fn register(registry: &mut Registry) {
    headrace_engine::cache::set_stamper(|path| Ok(storage::File::stat(path)?.stamp()));
    registry.add_kernel::<read_file::ReadFile>("read_file");
    registry.add_operator::<listing::ImageFolder>("image_folder");
    registry.add_operator::<listing::ListFiles>("list_files");
    source::register::<records::fixed_length::FixedLength>(registry);
    source::register::<records::lines::TextLines>(registry);
    source::register::<records::tfrecord::TfRecord>(registry);
    tables::register(registry);
}
