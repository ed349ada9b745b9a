//! Writes JPEG files, through libjpeg-turbo's TurboJPEG interface.

use std::ffi::{CStr, c_int};

use headrace_engine::{Error, Result};
use turbojpeg_sys as tj;

use crate::pixels::Raster;

#[derive(Clone, Copy)]
pub enum Subsampling {
    None,
    /// Chroma at half the height and width.
    Half,
}

/// `pixels` are grey or RGB bytes.
pub fn encode(
    pixels: &Raster,
    quality: u8,
    subsampling: Subsampling,
    progressive: bool,
    optimize: bool,
) -> Result<Vec<u8>> {
    let (format, subsampling) = match (pixels.pixel_size, subsampling) {
        (1, _) => (tj::TJPF_TJPF_GRAY, tj::TJSAMP_TJSAMP_GRAY),
        (3, Subsampling::None) => (tj::TJPF_TJPF_RGB, tj::TJSAMP_TJSAMP_444),
        (3, Subsampling::Half) => (tj::TJPF_TJPF_RGB, tj::TJSAMP_TJSAMP_420),
        (channels, _) => {
            return Err(Error::data(format!("a JPEG has 1 or 3 channels, not {channels}"))
                .remedy("Drop the others, or use encode_png"));
        }
    };
    let [Ok(width), Ok(stride), Ok(height)] =
        [pixels.width, pixels.stride, pixels.height].map(c_int::try_from)
    else {
        return Err(Error::data("the image is too large for a JPEG"));
    };
    let settings = [
        (tj::TJPARAM_TJPARAM_QUALITY, c_int::from(quality.max(1))),
        (tj::TJPARAM_TJPARAM_SUBSAMP, subsampling as c_int),
        (tj::TJPARAM_TJPARAM_PROGRESSIVE, progressive.into()),
        (tj::TJPARAM_TJPARAM_OPTIMIZE, optimize.into()),
    ];
    // SAFETY: the handle is checked, used and destroyed here. The raster holds `height` rows of
    // `width` pixels in `format`, and on success the library gives `len` bytes at `file`.
    unsafe {
        let handle = tj::tj3Init(tj::TJINIT_TJINIT_COMPRESS as c_int);
        if handle.is_null() {
            return Err(Error::internal("libjpeg-turbo could not start"));
        }
        let (from, mut file, mut len) = (pixels.bytes().as_ptr(), std::ptr::null_mut(), 0);
        let succeeded = settings
            .iter()
            .all(|&(name, value)| tj::tj3Set(handle, name as c_int, value) == 0)
            && tj::tj3Compress8(handle, from, width, stride, height, format, &mut file, &mut len)
                == 0;
        let result = if succeeded {
            Ok(std::slice::from_raw_parts(file, len as usize).to_vec())
        } else {
            Err(Error::data(CStr::from_ptr(tj::tj3GetErrorStr(handle)).to_string_lossy()))
        };
        tj::tj3Free(file.cast());
        tj::tj3Destroy(handle);
        result
    }
}
