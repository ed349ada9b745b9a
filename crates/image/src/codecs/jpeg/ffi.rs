//! The calls into `shim.c`, and the structs that it shares.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::{from_mut, null_mut};

use headrace_engine::{Error, Result, catch_panic};

use super::huffman::Definition;
use crate::pixels::{Raster, Rect, Scratch};

pub const MOST_BLOCKS: usize = 10;

/// A block in row order. libjpeg hands it over zeroed.
pub type Coefficients = [i16; 64];

pub enum Fault {
    Cut,
    BadCode,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Header {
    pub height: usize,
    pub width: usize,
    pub components: usize,
    pub precision: usize,
    pub lossless: usize,
    pub exif_start: usize,
    pub exif_len: usize,
    /// Where the coded data starts, if a trial has shown it to be one scan that can be decoded.
    pub only_scan: usize,
}

/// One block of an MCU, the group of blocks that covers one patch of the image.
#[repr(C)]
pub struct Block<'a> {
    pub dc: Option<&'a Definition>,
    pub ac: Option<&'a Definition>,
    pub dc_slot: usize,
    pub ac_slot: usize,
    pub component: usize,
    pub needs_ac: usize,
}

#[repr(C)]
pub struct Scan<'a> {
    /// Where the coded data starts in the file.
    pub start: usize,
    pub restart_interval: usize,
    pub mcus_across: usize,
    /// The MCUs whose coefficients may be asked for. They reach to the last row.
    pub wanted: Rect,
    pub block_count: usize,
    pub blocks: [Block<'a>; MOST_BLOCKS],
}

#[repr(C)]
struct Request {
    region: Rect,
    reduction: usize,
    channels: usize,
    out: *mut u8,
    stride: usize,
    reader: *mut c_void,
    start_scan: unsafe extern "C" fn(*mut c_void, &Scan<'_>) -> c_int,
    read_mcu: unsafe extern "C" fn(*mut c_void, usize, *mut &mut Coefficients) -> c_int,
    margin: usize,
}

/// libjpeg's `JMSG_LENGTH_MAX`.
type Message = [u8; 200];

unsafe extern "C" {
    safe static headrace_jpeg_cut: c_int;
    safe static headrace_jpeg_bad_code: c_int;
    fn headrace_jpeg_header(
        data: *const u8,
        len: usize,
        header: &mut Header,
        trial: c_int,
        message: &mut Message,
    ) -> c_int;
    fn headrace_jpeg_decode(
        data: *const u8,
        len: usize,
        request: &mut Request,
        message: &mut Message,
    ) -> c_int;
}

fn check(succeeded: c_int, message: &Message) -> Result<()> {
    if succeeded != 0 {
        return Ok(());
    }
    let reason = CStr::from_bytes_until_nul(message).unwrap_or_default().to_string_lossy();
    Err(crate::codecs::damaged("JPEG", reason))
}

/// With `trial`, it also checks the tables, which libjpeg does only as it starts to decode.
pub fn read_header(file: &[u8], trial: bool) -> Result<Header> {
    let (mut header, mut message) = (Header::default(), [0; _]);
    // SAFETY: the pointer and length are those of a slice.
    let status = unsafe {
        headrace_jpeg_header(file.as_ptr(), file.len(), &mut header, trial.into(), &mut message)
    };
    check(status, &message).map(|()| header)
}

/// What reads a scan's coefficients in place of libjpeg.
pub trait ReadScan {
    fn start(&mut self, file: &[u8], scan: &Scan<'_>);

    /// The blocks in each MCU of the scan that was started.
    fn block_count(&self) -> usize;

    /// Reads MCU number `mcu`, which comes after all that have been read.
    fn read_mcu(
        &mut self,
        file: &[u8],
        mcu: usize,
        blocks: &mut [&mut Coefficients],
    ) -> Result<(), Fault>;
}

struct Context<'a, R> {
    file: &'a [u8],
    reader: &'a mut R,
    /// A panic cannot unwind through libjpeg, so it waits here while libjpeg gives up.
    panic: Option<Error>,
}

impl<R> Context<'_, R> {
    /// Gives 0, or libjpeg's code for what is wrong.
    #[inline(always)]
    fn call(&mut self, work: impl FnOnce(&mut R, &[u8]) -> Result<(), Fault>) -> c_int {
        match catch_panic(|| Ok(work(self.reader, self.file))) {
            Ok(Ok(())) => 0,
            Ok(Err(Fault::Cut)) => headrace_jpeg_cut,
            Ok(Err(Fault::BadCode)) => headrace_jpeg_bad_code,
            Err(panic) => {
                self.panic = Some(panic);
                headrace_jpeg_bad_code
            }
        }
    }
}

unsafe extern "C" fn start_scan<R: ReadScan>(context: *mut c_void, scan: &Scan<'_>) -> c_int {
    // SAFETY: the shim hands back the pointer that `decode` gave it, while `decode` waits.
    let context = unsafe { &mut *context.cast::<Context<'_, R>>() };
    context.call(|reader, file| {
        reader.start(file, scan);
        Ok(())
    })
}

unsafe extern "C" fn read_mcu<R: ReadScan>(
    context: *mut c_void,
    mcu: usize,
    blocks: *mut &mut Coefficients,
) -> c_int {
    // SAFETY: as in `start_scan`.
    let context = unsafe { &mut *context.cast::<Context<'_, R>>() };
    context.call(|reader, file| {
        // SAFETY: libjpeg passes a pointer to a block of its own for each block of the MCU.
        let blocks = unsafe { std::slice::from_raw_parts_mut(blocks, reader.block_count()) };
        reader.read_mcu(file, mcu, blocks)
    })
}

/// Decodes `region` of the image at `1 / reduction` of its size, to 1, 3 or 4 `channels`.
/// Without a `reader`, libjpeg reads the file itself, and makes up the pixels that damage has lost.
pub fn decode<R: ReadScan>(
    file: &[u8],
    region: Rect,
    reduction: usize,
    channels: usize,
    reader: Option<&mut R>,
) -> Result<Raster> {
    // The shim widens the region, and libjpeg then moves its left side to the start of an MCU.
    const WIDENING: usize = 64;
    let stride = ((region.width + WIDENING) * channels).next_multiple_of(64);
    let mut out = Scratch::new(
        stride.checked_mul(region.height).ok_or_else(|| Error::data("the image is too large"))?,
    )?;
    let (mut context, mut message) =
        (reader.map(|reader| Context { file, reader, panic: None }), [0; _]);
    let mut request = Request {
        region,
        reduction,
        channels,
        out: out.as_mut_ptr(),
        stride,
        reader: context.as_mut().map_or(null_mut(), |context| from_mut(context).cast()),
        start_scan: start_scan::<R>,
        read_mcu: read_mcu::<R>,
        margin: 0,
    };
    // SAFETY: `out` has `region.height` rows of `stride` bytes, and the shim refuses longer rows.
    let status =
        unsafe { headrace_jpeg_decode(file.as_ptr(), file.len(), &mut request, &mut message) };
    context.and_then(|context| context.panic).map_or_else(|| check(status, &message), Err)?;
    Ok(Raster::within(out, request.margin * channels, stride, region.size(), channels))
}

#[cfg(test)]
mod tests {
    use headrace_engine::ErrorKind;

    use super::*;
    use crate::codecs::jpeg::{Subsampling, encode};

    struct Panics {
        at_start: bool,
    }

    impl ReadScan for Panics {
        fn start(&mut self, _: &[u8], _: &Scan<'_>) {
            assert!(!self.at_start, "in the reader");
        }

        fn block_count(&self) -> usize {
            1
        }

        fn read_mcu(
            &mut self,
            _: &[u8],
            _: usize,
            _: &mut [&mut Coefficients],
        ) -> Result<(), Fault> {
            panic!("in the reader")
        }
    }

    #[test]
    fn a_panic_in_a_callback_is_an_error() {
        let grey = Raster::build((8, 8), 1, |out| {
            out.fill(7);
            Ok(())
        });
        let file = encode(&grey.unwrap(), 90, Subsampling::None, false, false).unwrap();
        for at_start in [true, false] {
            let decoded = decode(&file, Rect::whole((8, 8)), 1, 1, Some(&mut Panics { at_start }));
            let error = decoded.err().expect("an error");
            assert_eq!(error.kind(), ErrorKind::Internal);
            assert!(error.to_string().contains("in the reader"));
        }
    }
}
