//! Images within records.

use headrace_engine::{BoundKernel, Call, Error, Result, Value};
use serde_json::json;

const EXTENSIONS: [&str; 10] =
    ["jpg", "jpeg", "jpe", "jfif", "png", "webp", "gif", "bmp", "tif", "tiff"];

/// Whether a path, or a key such as `seg.png`, ends as an image's does.
pub fn has_image_name(name: &str) -> bool {
    let extension = name.rsplit('.').next().unwrap_or(name);
    EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension))
}

/// The image format that the bytes start as. It asks for enough of them that raw numbers will not.
pub fn format_of(bytes: &[u8]) -> Option<&'static str> {
    Some(match bytes {
        [0xff, 0xd8, 0xff, 0xc0..=0xc4 | 0xdb | 0xe0..=0xef | 0xfe, ..] => "JPEG",
        [0x89, b'P', b'N', b'G', b'\r', b'\n', ..] => "PNG",
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] if bytes.contains(&0) => "GIF",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "WebP",
        [b'B', b'M', _, _, _, _, 0, 0, 0, 0, _, _, 0, 0, 12..=124, 0, 0, 0, ..] => "BMP",
        [b'I', b'I', 42, 0, ..] | [b'M', b'M', 0, 42, ..] => "TIFF",
        _ => return None,
    })
}

pub struct Decoder(BoundKernel);

impl Decoder {
    pub fn new() -> Result<Self> {
        let params = json!({"apply_exif_orientation": true, "expand_animations": false, "expand_palette": true});
        crate::registry().kernel("decode_image", &params).map(Self)
    }

    /// The image, of which only the header may have been read.
    pub fn open(&self, contents: &Value) -> Result<Value> {
        let mut call = Call { seed: 0, element: 0, draws: 0, exact: true };
        self.0.call(std::slice::from_ref(contents), &mut call)
    }

    /// Decodes every image in `value`, which is called `name`, and says how many there are.
    pub fn check(&self, name: &str, value: &Value) -> Result<i64> {
        match value {
            Value::Bytes(blob)
                if format_of(&blob.data).is_some()
                    || has_image_name(blob.file.as_deref().unwrap_or(name)) =>
            {
                let decoded = self.open(value).and_then(Value::force);
                decoded.map(|_| 1).map_err(|error| match blob.file {
                    Some(_) => error,
                    None => Error::new(
                        error.kind(),
                        format!("the image in {name:?}: {}", error.message()),
                    ),
                })
            }
            Value::Objects(objects) => {
                objects.items.iter().map(|item| self.check(name, item)).sum()
            }
            Value::Nest(layout, items) => {
                let name = |at: usize| layout.keys().map_or(name, |keys| &keys[at]);
                items.iter().enumerate().map(|(at, item)| self.check(name(at), item)).sum()
            }
            _ => Ok(0),
        }
    }
}
