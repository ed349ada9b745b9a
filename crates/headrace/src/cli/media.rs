//! The kinds of file that the command decodes, on their own or within records.

use headrace_engine::{AxisSlice, Call, Error, Json, Result, Value, View, shape_text};
use headrace_video::Video;
use serde_json::json;

use super::detect::Format;
use super::output::counted;

/// All that the command knows of one kind. A new kind is an entry in [`MEDIA`], and two formats.
pub struct Medium {
    /// What one file is called in reports, alone and after a comma.
    pub noun: &'static str,
    pub one: &'static str,
    /// Its module in Python, which is also the key of a file's contents in a record.
    pub module: &'static str,
    /// The function there that decodes a file's bytes, and the arguments that make files alike.
    pub decoder: &'static str,
    pub arguments: &'static str,
    /// Whether all that take a file take its path too, and then read only the parts they need.
    pub takes_paths: bool,
    /// The format of a list of such files, and that of class folders of them.
    pub files: Format,
    pub folder: Format,
    pub extensions: &'static [&'static str],
    /// The format that bytes start as. It asks for enough of them that raw numbers will not.
    pub format_of: fn(&[u8]) -> Option<&'static str>,
    /// What the file's headers say, to follow the name of its format.
    pub describe: fn(&Value) -> Result<String>,
    /// Decodes all of the file.
    pub check: fn(&Value) -> Result<()>,
}

pub static MEDIA: &[Medium] = &[
    Medium {
        noun: "image",
        one: "an image",
        module: "image",
        decoder: "decode_image",
        arguments: "channels=3",
        takes_paths: false,
        files: Format::Images,
        folder: Format::ImageFolder,
        extensions: &headrace_formats::listing::IMAGE_EXTENSIONS,
        format_of: image_format,
        describe: |file| {
            let image = call("decode_image", file, json!({"dtype": null}))?;
            Ok(format!("of shape {}", shape_text(image.shape())))
        },
        check: |file| call("decode_image", file, json!({"dtype": null}))?.force().map(drop),
    },
    Medium {
        noun: "sound",
        one: "a sound",
        module: "audio",
        decoder: "decode_audio",
        arguments: "sample_rate=16000, channels=1",
        takes_paths: false,
        files: Format::Audio,
        folder: Format::AudioFolder,
        extensions: headrace_audio::EXTENSIONS,
        format_of: sound_format,
        describe: |file| {
            let info = call("audio_info", file, json!({}))?;
            let (seconds, rate) =
                (info.get("duration")?.to_f64()?, info.get("sample_rate")?.to_i64()?);
            let channels = counted(info.get("channels")?.to_i64()? as u64, "channel");
            Ok(format!("of {seconds:.2} s at {rate} Hz, {channels}"))
        },
        check: check_sound,
    },
    Medium {
        noun: "video",
        one: "a video",
        module: "video",
        decoder: "random_clip",
        arguments: "num_frames=16, pad=True",
        takes_paths: true,
        files: Format::Videos,
        folder: Format::VideoFolder,
        extensions: headrace_video::EXTENSIONS,
        format_of: headrace_video::container_of,
        describe: |file| {
            let video = Video::open(file, 0)?;
            let (info, keys) = (video.info(), counted(video.key_frames() as u64, "key frame"));
            let shape = shape_text([info.num_frames, info.height, info.width, 3]);
            let (seconds, fps, codec) = (info.duration, info.fps, info.codec);
            Ok(format!("of shape {shape}, {seconds:.2} s at {fps:.2} fps, {codec}, {keys}"))
        },
        check: |file| Video::open(file, 0)?.verify(),
    },
];

fn call(kernel: &str, contents: &Value, params: Json) -> Result<Value> {
    let mut call = Call { seed: 0, element: 0, draws: 0, exact: false };
    crate::registry().kernel(kernel, &params)?.call(std::slice::from_ref(contents), &mut call)
}

fn image_format(bytes: &[u8]) -> Option<&'static str> {
    Some(match bytes {
        [0xff, 0xd8, 0xff, 0xc0..=0xc4 | 0xdb | 0xe0..=0xef | 0xfe, ..] => "JPEG",
        [0x89, b'P', b'N', b'G', b'\r', b'\n', ..] => "PNG",
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] if bytes.contains(&0) => "GIF",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "WebP",
        [b'B', b'M', _, _, _, _, 0, 0, 0, 0, _, _, 0, 0, 12..=124, 0, 0, 0, ..] => "BMP",
        [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => "TIFF",
        [0, 0, 0, _, b'f', b't', b'y', b'p', b'a', b'v', b'i', b'f' | b's', ..] => "AVIF",
        [b'P', b'5' | b'6', b'\n', b'1'..=b'9' | b'#', ..] => "PNM",
        _ => return None,
    })
}

fn sound_format(bytes: &[u8]) -> Option<&'static str> {
    use headrace_audio::Format::{Adts, Matroska, Mp3, Mp4};
    let format = headrace_audio::Format::of(bytes)?;
    let is_sure = match format {
        // Raw numbers may start as a frame does, but not as a tag.
        Mp3 | Adts => {
            let head = &bytes[..bytes.len().min(48)];
            head.starts_with(b"ID3") || head.windows(4).any(|tag| tag == b"Xing" || tag == b"Info")
        }
        // These hold videos as well.
        Mp4 => matches!(bytes.get(8..11), Some(b"M4A" | b"M4B")),
        Matroska => false,
        _ => true,
    };
    is_sure.then(|| format.name())
}

/// Decodes a part at a time, as a recording of hours would not fit in memory.
fn check_sound(file: &Value) -> Result<()> {
    const ITEMS: usize = 1 << 20;
    let sound = call("decode_audio", file, json!({}))?;
    let (Value::Lazy(sound), &[len, channels]) = (&sound, sound.shape()) else {
        return Err(Error::internal("a sound is lazy, and has two axes"));
    };
    let slice = |start, len| AxisSlice { start, len, step: 1 };
    (0..len).step_by(ITEMS / channels).try_for_each(|start| {
        let slices = [slice(start, (ITEMS / channels).min(len - start)), slice(0, channels)];
        let part = sound.view(View::Slice(&slices));
        part.ok_or_else(|| Error::internal("a sound can be sliced"))?.force().map(drop)
    })
}

impl Medium {
    /// The medium that a path, or a key such as `seg.png`, ends as.
    pub fn by_name(name: &str) -> Option<&'static Self> {
        let extension = name.rsplit('.').next().unwrap_or(name);
        let is_known = |known: &&str| known.eq_ignore_ascii_case(extension);
        MEDIA.iter().find(|medium| medium.extensions.iter().any(is_known))
    }

    /// The medium that bytes start as, and the name of their format.
    pub fn by_contents(bytes: &[u8]) -> Option<(&'static Self, &'static str)> {
        MEDIA.iter().find_map(|medium| Some((medium, (medium.format_of)(bytes)?)))
    }

    /// The medium of bytes under the key `name`. A name decides, so that a mislabelled file is bad.
    pub fn of(name: &str, value: &Value) -> Option<&'static Self> {
        let Value::Bytes(blob) = value else { return None };
        let named = Self::by_name(blob.file.as_deref().unwrap_or(name));
        named.or_else(|| Some(Self::by_contents(&blob.data)?.0))
    }

    /// Decodes a file, and adds to this medium's entry in `counts`, which follow [`MEDIA`].
    pub fn check_and_count(&self, file: &Value, counts: &mut [i64]) -> Result<()> {
        counts[MEDIA.iter().take_while(|other| other.files != self.files).count()] += 1;
        (self.check)(file)
    }
}

/// Decodes every file in `value`, which is called `name`, and counts them for each of [`MEDIA`].
pub fn check_all(name: &str, value: &Value, counts: &mut [i64]) -> Result<()> {
    match value {
        Value::Bytes(blob) if let Some(medium) = Medium::of(name, value) => {
            medium.check_and_count(value, counts).map_err(|error| match blob.file {
                Some(_) => error,
                None => {
                    let message = format!("the {} in {name:?}: {}", medium.noun, error.message());
                    Error::new(error.kind(), message)
                }
            })
        }
        Value::Objects(all) => all.items.iter().try_for_each(|item| check_all(name, item, counts)),
        Value::Nest(layout, items) => {
            // A cell of Hugging Face's has a file's name beside its bytes.
            let path = value.get("path").and_then(Value::as_str).ok();
            let name = |at: usize| match layout.keys().map_or(name, |keys| &keys[at]) {
                "bytes" if items[at].as_bytes().is_ok_and(|bytes| !bytes.is_empty()) => {
                    path.unwrap_or("bytes")
                }
                key => key,
            };
            items.iter().enumerate().try_for_each(|(at, item)| check_all(name(at), item, counts))
        }
        _ => Ok(()),
    }
}
