//! `decode_image`, which `decode_jpeg` and `decode_png` are other names for.

use headrace_engine::{
    Blob, Call, DType, Error, Kernel, Lazy, LeafType, Result, Spec, Tensor, Value, input,
    parameters,
};
use image::ImageFormat;

use super::arguments::require;
use crate::batches::stack;
use crate::channels::with_channels;
use crate::codecs::png::Png;
use crate::codecs::webp::WebP;
use crate::codecs::{Decoded, Encoded, bmp, format_of, general, jpeg};
use crate::convert::{check_narrowing, convert, map, map_items};
use crate::lazy::Image;
use crate::pixels::Orientation;
use crate::sources::Views;

parameters! {
    pub struct DecodeImage as "decode_image" {
        channels: Option<usize> = None,
        dtype: Option<DType> = Some(DType::U8),
        apply_exif_orientation: bool = true,
        expand_animations: bool = false,
        expand_palette: bool = true,
    }
    state {
        views: Views,
    }
}

impl DecodeImage {
    fn open(&self, blob: &Blob, format: ImageFormat) -> Result<Decoded> {
        let file = Encoded { blob: blob.clone(), step: "decode_image" };
        match format {
            ImageFormat::Jpeg => jpeg::open(file, matches!(self.channels, Some(1 | 2))),
            ImageFormat::Png => {
                let png = Png::open(file)?;
                if png.has_palette() && !self.expand_palette {
                    return png.indices();
                }
                let orientation = png.orientation;
                match png.plain(!matches!(self.channels, Some(1 | 3))) {
                    Some(decoded) => Ok(decoded),
                    None => Ok(Decoded { orientation, ..general::decode(&blob.data, format)? }),
                }
            }
            ImageFormat::WebP => WebP::open(&blob.data)?.decode(),
            ImageFormat::Bmp if let Some(image) = bmp::open(blob)? => {
                Ok(Decoded { image, orientation: Orientation::UPRIGHT })
            }
            _ => general::decode(&blob.data, format),
        }
    }

    fn finish(&self, image: Image, format: ImageFormat) -> Result<Value> {
        let (stored, channels) = (image.dtype(), image.channels());
        if !self.expand_palette && channels > 1 {
            return Err(Error::data("expand_palette=False needs a palette PNG or a grey image")
                .remedy("Save the mask as one of those, or decode its colours"));
        }
        let image = check_narrowing(image, self.dtype)?;
        let usual = if format == ImageFormat::Gif { 3 } else { channels };
        let image = with_channels(image, self.channels.unwrap_or(usual))?.into();
        match (stored, self.dtype.unwrap_or(stored)) {
            // White stays white, which the shift of `convert` would not leave it.
            (DType::U8, DType::U16) => {
                map_items(&image, 1, &|bytes: Tensor| map(&bytes, |x: u8| u16::from(x) * 257))
            }
            (_, dtype) => convert(&image, dtype),
        }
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
        let frames = match format {
            _ if !self.expand_animations => None,
            ImageFormat::WebP => WebP::open(&blob.data)?.frames()?,
            _ => general::frames(&blob.data, format)?,
        };
        if let Some(frames) = frames {
            let count = frames.len();
            let frames = frames.into_iter().map(|frame| self.finish(frame, format));
            return stack(&[count], frames.collect::<Result<_>>()?);
        }
        let Decoded { image, orientation } = self.open(blob, format)?;
        let image = self.views.share(image);
        self.finish(
            if self.apply_exif_orientation { image.orient(orientation) } else { image },
            format,
        )
    }

    fn spec(&self, _inputs: &[Spec]) -> Spec {
        let dims = (!self.expand_animations).then(|| vec![None, None, self.channels]);
        Spec::Leaf(self.dtype.map(LeafType::Array), dims)
    }
}
