//! `decode_image`, which `decode_jpeg` and `decode_png` are other names for.

use headrace_engine::{
    Blob, Call, DType, Error, Kernel, LeafType, Result, Spec, Value, input, parameters,
};
use image::ImageFormat;

use super::arguments::require;
use crate::batches::stack;
use crate::channels::with_channels;
use crate::codecs::avif::Avif;
use crate::codecs::depth::{keep_numbers, scaled};
use crate::codecs::png::Png;
use crate::codecs::tiff::Tiff;
use crate::codecs::webp::WebP;
use crate::codecs::{Decoded, Encoded, bmp, format_of, general, jpeg, no_page, pnm};
use crate::sources::Views;

parameters! {
    pub struct DecodeImage as "decode_image" {
        channels: Option<usize> = None,
        dtype: Option<DType> = Some(DType::U8),
        apply_exif_orientation: bool = true,
        expand_animations: bool = false,
        expand_palette: bool = true,
        page: Option<usize> = None,
    }
    state {
        views: Views,
    }
}

fn encoded(blob: &Blob) -> Encoded {
    Encoded { blob: blob.clone(), step: "decode_image" }
}

impl DecodeImage {
    /// The image, or the first of several.
    fn open(&self, blob: &Blob, format: ImageFormat) -> Result<Decoded> {
        let file = encoded(blob);
        match format {
            ImageFormat::Jpeg => jpeg::open(file, matches!(self.channels, Some(1 | 2))),
            ImageFormat::Png => {
                let png = Png::open(file)?;
                if png.has_palette() && !self.expand_palette {
                    return png.indices();
                }
                let (orientation, file) = (png.orientation, png.for_general_decoder());
                match png.plain(!matches!(self.channels, Some(1 | 3))) {
                    Some(decoded) => Ok(decoded),
                    None => Ok(Decoded { orientation, ..general::decode(&file, format)? }),
                }
            }
            ImageFormat::WebP => WebP::open(&blob.data)?.decode(),
            ImageFormat::Bmp if let Some(image) = bmp::open(blob, self.expand_palette)? => {
                Ok(Decoded::upright(image))
            }
            ImageFormat::Tiff => Tiff::open(&file, self.expand_palette)?.page(0),
            ImageFormat::Avif => Avif::open(&blob.data)?.decode(),
            ImageFormat::Pnm => pnm::decode(&blob.data, !self.expand_palette),
            _ => general::decode(&blob.data, format),
        }
    }

    /// The frames or pages, unless the file is a single image.
    fn open_all(&self, blob: &Blob, format: ImageFormat) -> Result<Option<Vec<Decoded>>> {
        let frames = match format {
            ImageFormat::Tiff => return Tiff::open(&encoded(blob), self.expand_palette)?.pages(),
            ImageFormat::Avif => return Avif::open(&blob.data)?.frames(),
            ImageFormat::WebP => WebP::open(&blob.data)?.frames()?,
            _ => general::frames(&blob.data, format)?,
        };
        Ok(frames.map(|frames| frames.into_iter().map(Decoded::upright).collect()))
    }

    fn open_page(&self, blob: &Blob, format: ImageFormat, page: usize) -> Result<Decoded> {
        if page == 0 {
            return self.open(blob, format);
        }
        if format == ImageFormat::Tiff {
            return Tiff::open(&encoded(blob), self.expand_palette)?.page(page);
        }
        let frames = self.open_all(blob, format)?.unwrap_or_default();
        let count = frames.len().max(1);
        frames.into_iter().nth(page).ok_or_else(|| no_page(page, count))
    }

    fn finish(&self, decoded: Decoded, format: ImageFormat) -> Result<Value> {
        let Decoded { image, orientation } = decoded;
        let channels = image.channels();
        if !self.expand_palette && channels > 1 {
            return Err(Error::data(
                "expand_palette=False needs an image with a palette, or a grey one",
            )
            .remedy("Save the mask as one of those, or decode its colours"));
        }
        let image = keep_numbers(image, self.dtype)?;
        let image = if self.apply_exif_orientation { image.orient(orientation) } else { image };
        let usual = if format == ImageFormat::Gif { 3 } else { channels };
        scaled(with_channels(image, self.channels.unwrap_or(usual))?, self.dtype)
    }

    fn stack(&self, frames: Vec<Decoded>, format: ImageFormat) -> Result<Value> {
        let frames = frames.into_iter().map(|frame| self.finish(frame, format));
        let frames: Vec<_> = frames.collect::<Result<_>>()?;
        if let Some(odd) = frames.iter().position(|it| Spec::of(it) != Spec::of(&frames[0])) {
            let (first, other) = (Spec::of(&frames[0]), Spec::of(&frames[odd]));
            return Err(Error::data(format!("page 0 is {first}, but page {odd} is {other}"))
                .remedy("Decode them one at a time, with page="));
        }
        stack(&[frames.len()], frames)
    }
}

impl Kernel for DecodeImage {
    fn prepare(&mut self) -> Result<()> {
        self.channels = self.channels.filter(|&channels| channels != 0);
        if !self.expand_palette {
            // Any other dtype would scale the numbers as if they were brightness.
            self.dtype = match self.dtype {
                None | Some(DType::U8) => None,
                Some(_) => {
                    return Err(Error::plan("expand_palette=False gives the file's own dtype")
                        .remedy("Leave dtype out, and use astype on the result"));
                }
            };
        }
        if self.expand_animations && self.page.is_some() {
            return Err(Error::plan("page= picks one page, and expand_animations=True gives all"));
        }
        require("channels", self.channels.unwrap_or(0), 0..=4)
    }

    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let blob = match input(inputs, 0)? {
            Value::Bytes(blob) => blob,
            other => {
                return Err(other
                    .is_not("the bytes of one image file")
                    .remedy("Read a path with hr.io.read_file first, and decode before batching"));
            }
        };
        let format = format_of(&blob.data)?;
        if self.expand_animations
            && let Some(frames) = self.open_all(blob, format)?
        {
            return self.stack(frames, format);
        }
        let decoded = self.open_page(blob, format, self.page.unwrap_or(0))?;
        self.finish(Decoded { image: self.views.share(decoded.image), ..decoded }, format)
    }

    fn spec(&self, _inputs: &[Spec]) -> Spec {
        let dims = (!self.expand_animations).then(|| vec![None, None, self.channels]);
        Spec::Leaf(self.dtype.map(LeafType::Array), dims)
    }
}
