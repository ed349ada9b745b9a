//! File formats.

pub mod coco;
pub mod example;
pub mod listing;
pub mod raw;
mod read_file;
pub mod records;
pub mod source;
pub mod tables;

use headrace_engine::Registry;
pub use headrace_storage as storage;

pub fn register(registry: &mut Registry) {
    headrace_engine::cache::set_stamper(|path| Ok(storage::File::stat(path)?.stamp()));
    headrace_engine::cache::set_lister(storage::glob);
    registry.add_kernel::<raw::DecodeCompressed>("decode_compressed");
    registry.declare_kernel::<raw::DecodeRaw>();
    registry.add_kernel::<example::EncodeExample>("encode_example");
    registry.add_kernel::<example::ParseExample>("parse_example");
    registry.add_kernel::<example::ParseSequenceExample>("parse_single_sequence_example");
    registry.add_kernel::<example::ParseTensor>("parse_tensor");
    registry.add_kernel::<read_file::ReadFile>("read_file");
    registry.add_kernel::<example::SerializeTensor>("serialize_tensor");
    registry.add_operator::<listing::ClassFolders>("class_folders");
    registry.add_operator::<coco::Coco>("coco");
    registry.add_operator::<listing::ClassFolders>("image_folder");
    registry.add_operator::<listing::ListFiles>("list_files");
    source::register::<records::array_record::ArrayRecord>(registry);
    source::register::<records::fixed_length::FixedLength>(registry);
    source::register::<records::lines::TextLines>(registry);
    source::register::<records::tfrecord::TfRecord>(registry);
    source::register::<records::tokens::Tokens>(registry);
    tables::register(registry);
}
