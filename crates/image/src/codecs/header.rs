//! An image's size, from the start of its file.

use headrace_engine::Blob;

use super::{Encoded, jpeg};

/// The height and width, if `head` reaches far enough to tell. A JPEG's are those it has upright.
pub fn size_in_header(head: &[u8]) -> Option<(usize, usize)> {
    if !head.starts_with(&[0xFF, 0xD8]) {
        return imagesize::blob_size(head).ok().map(|size| (size.height, size.width));
    }
    // With its closing marker, the start of a file is opened like a whole one.
    let blob = Blob { data: [head, &[0xFF, 0xD9]].concat().into(), file: None };
    let opened = jpeg::open(Encoded { blob, step: "decode_image" }, false).ok()?;
    Some(opened.orientation.swap(opened.image.size()))
}
