//! `encode_jpeg` and `encode_png`.

use headrace_engine::{
    Call, DType, Error, Kernel, Lazy, LeafType, Result, Spec, Value, input, parameters,
};

use super::arguments::require;
use crate::codecs::jpeg::{self, Subsampling};
use crate::codecs::png;
use crate::lazy::Image;

fn image_of(inputs: &[Value], dtypes: &[DType]) -> Result<Image> {
    let image = Image::of(input(inputs, 0)?)?;
    if dtypes.contains(&image.dtype()) {
        return Ok(image);
    }
    Err(Error::wrong_type(format!("this format cannot hold {}", image.dtype()))
        .remedy("Use convert_image_dtype(image, np.uint8) first"))
}

parameters! {
    pub struct EncodeJpeg as "encode_jpeg" {
        quality: u8 = 95,
        progressive: bool = false,
        optimize_size: bool = false,
        chroma_downsampling: bool = true,
    }
}

impl Kernel for EncodeJpeg {
    fn prepare(&mut self) -> Result<()> {
        require("quality", self.quality, 0..=100)
    }

    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let pixels = image_of(inputs, &[DType::U8])?.render()?;
        let subsampling =
            if self.chroma_downsampling { Subsampling::Half } else { Subsampling::None };
        jpeg::encode(&pixels, self.quality, subsampling, self.progressive, self.optimize_size)
            .map(Value::bytes)
    }

    fn accepts_lazy(&self) -> bool {
        true
    }

    fn spec(&self, _inputs: &[Spec]) -> Spec {
        Spec::scalar(LeafType::Bytes)
    }
}

parameters! {
    pub struct EncodePng as "encode_png" {
        compression: i8 = -1,
    }
}

impl Kernel for EncodePng {
    fn prepare(&mut self) -> Result<()> {
        require("compression", self.compression, -1..=9)
    }

    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let image = image_of(inputs, &[DType::U8, DType::U16])?;
        png::encode(&image, self.compression.try_into().ok()).map(Value::bytes)
    }

    fn accepts_lazy(&self) -> bool {
        true
    }

    fn spec(&self, _inputs: &[Spec]) -> Spec {
        Spec::scalar(LeafType::Bytes)
    }
}
