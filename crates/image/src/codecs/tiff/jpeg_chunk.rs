//! A strip or a tile in JPEG. Its tables and its colour space are stated in the TIFF's directory.

use std::ffi::{CStr, c_int};

use headrace_engine::{Error, Result};
use tiff::tags::Tag;
use turbojpeg_sys as tj;

use super::colour::YCBCR;
use super::damaged;
use super::directories::Directories;

/// The marker that opens a JPEG.
pub const START: [u8; 2] = [0xFF, 0xD8];

pub struct Settings {
    pub is_old: bool,
    /// What goes in place of each chunk's opening marker.
    head: Vec<u8>,
}

impl Settings {
    pub fn read(tags: &mut Directories, is_old: bool) -> Result<Self> {
        let is_ycbcr = is_old || tags.number(Tag::PhotometricInterpretation)? == Some(YCBCR);
        // Adobe's marker is how a JPEG says whether its channels are YCbCr or to be left alone.
        let mut head =
            [&START[..], b"\xFF\xEE\0\x0EAdobe\0\x64\0\0\0\0", &[is_ycbcr.into()]].concat();
        if let [_, _, tables @ .., _, _] = &tags.numbers(Tag::JPEGTables)?[..] {
            head.extend(tables.iter().map(|&byte| byte as u8));
        }
        Ok(Self { is_old, head })
    }

    /// Gives the number of bytes that it has written. `channels` is 1, 3 or 4.
    pub fn decode(
        &self,
        stored: &[u8],
        width: usize,
        channels: usize,
        out: &mut [u8],
    ) -> Result<usize> {
        let rest = stored.strip_prefix(&START).ok_or_else(|| damaged("a strip is not JPEG"))?;
        let file = [&self.head[..], rest].concat();
        let format = match channels {
            1 => tj::TJPF_TJPF_GRAY,
            3 => tj::TJPF_TJPF_RGB,
            _ => tj::TJPF_TJPF_CMYK,
        };
        // SAFETY: the handle is checked, used and destroyed here. The input is a slice, and the
        // pixels are written only once their size, from the same header, is known to fit in `out`.
        unsafe {
            let handle = tj::tj3Init(tj::TJINIT_TJINIT_DECOMPRESS as c_int);
            if handle.is_null() {
                return Err(Error::internal("libjpeg-turbo could not start"));
            }
            let check = |status| match status {
                0 => Ok(()),
                _ => Err(damaged(CStr::from_ptr(tj::tj3GetErrorStr(handle)).to_string_lossy())),
            };
            let mut decode = || {
                // libtiff repeats the chroma of the old style, and interpolates that of the new.
                for (name, value) in [
                    (tj::TJPARAM_TJPARAM_FASTUPSAMPLE, self.is_old.into()),
                    (tj::TJPARAM_TJPARAM_STOPONWARNING, 1),
                    (tj::TJPARAM_TJPARAM_SCANLIMIT, 500),
                ] {
                    check(tj::tj3Set(handle, name as c_int, value))?;
                }
                let (data, len) = (file.as_ptr(), file.len() as _);
                check(tj::tj3DecompressHeader(handle, data, len))?;
                let [rows, columns] =
                    [tj::TJPARAM_TJPARAM_JPEGHEIGHT, tj::TJPARAM_TJPARAM_JPEGWIDTH]
                        .map(|name| tj::tj3Get(handle, name as c_int) as usize);
                if columns != width || rows > out.len() / (width * channels) {
                    return Err(damaged("a strip has another size"));
                }
                check(tj::tj3Decompress8(handle, data, len, out.as_mut_ptr(), 0, format))?;
                Ok(rows * width * channels)
            };
            let filled = decode();
            tj::tj3Destroy(handle);
            filled
        }
    }
}
