//! The calls into `shim.c`, and the structs that it shares.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::{from_mut, null_mut};

use headrace_engine::{Error, Result, catch_panic};

use super::huffman::Definition;
use crate::pixels::{Raster, Rect, Scratch};

pub const MOST_BLOCKS: usize = 10;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Coefficients(pub [i16; 64]);

#[derive(Clone, Copy)]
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
    pub dc: &'a Definition,
    pub ac: &'a Definition,
    pub dc_slot: usize,
    pub ac_slot: usize,
    pub component: usize,
}

#[repr(C)]
pub struct Scan<'a> {
    /// Where the coded data starts in the file.
    pub start: usize,
    pub restart_interval: usize,
    pub mcus_down: usize,
    pub mcus_across: usize,
    /// The MCUs that will be asked for. Those below them may be asked for too.
    pub wanted: Rect,
    block_count: usize,
    blocks: *const Block<'a>,
}

impl Scan<'_> {
    /// The blocks of an MCU.
    pub fn blocks(&self) -> &[Block<'_>] {
        // SAFETY: the shim has filled in so many, whose tables libjpeg has found to be there.
        unsafe { std::slice::from_raw_parts(self.blocks, self.block_count) }
    }
}

#[repr(C)]
struct Run {
    blocks: *mut Coefficients,
    count: usize,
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
    read_from: unsafe extern "C" fn(*mut c_void, usize, &mut Run) -> c_int,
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
    fn start(&mut self, scan: &Scan<'_>);

    /// The blocks of one or more wanted MCUs of a row, from number `mcu` on, each in row order.
    /// `mcu` comes after all that have been given. The caller may overwrite them.
    fn read_from(&mut self, mcu: usize) -> Result<&mut [Coefficients], Fault>;
}

struct Context<'a, R> {
    reader: &'a mut R,
    /// A panic cannot unwind through libjpeg, so it waits here while libjpeg gives up.
    panic: Option<Error>,
}

impl<R> Context<'_, R> {
    /// Gives 0, or libjpeg's code for what is wrong.
    #[inline(always)]
    fn call(&mut self, work: impl FnOnce(&mut R) -> Result<(), Fault>) -> c_int {
        match catch_panic(|| Ok(work(self.reader))) {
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
    context.call(|reader| {
        reader.start(scan);
        Ok(())
    })
}

unsafe extern "C" fn read_from<R: ReadScan>(
    context: *mut c_void,
    mcu: usize,
    run: &mut Run,
) -> c_int {
    // SAFETY: as in `start_scan`.
    let context = unsafe { &mut *context.cast::<Context<'_, R>>() };
    context.call(|reader| {
        let blocks = reader.read_from(mcu)?;
        assert!(!blocks.is_empty());
        *run = Run { count: blocks.len(), blocks: blocks.as_mut_ptr() };
        Ok(())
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
    // To a row that is aligned for AVX2, libjpeg writes past the caches.
    const MISALIGNMENT: usize = 8;
    let len = stride.checked_mul(region.height).and_then(|len| len.checked_add(MISALIGNMENT));
    let mut out = Scratch::new(len.ok_or_else(|| Error::data("the image is too large"))?)?;
    let (mut context, mut message) = (reader.map(|reader| Context { reader, panic: None }), [0; _]);
    let mut request = Request {
        region,
        reduction,
        channels,
        out: out[MISALIGNMENT..].as_mut_ptr(),
        stride,
        reader: context.as_mut().map_or(null_mut(), |context| from_mut(context).cast()),
        start_scan: start_scan::<R>,
        read_from: read_from::<R>,
        margin: 0,
    };
    // SAFETY: `out` has `region.height` rows of `stride` bytes, and the shim refuses longer rows.
    let status =
        unsafe { headrace_jpeg_decode(file.as_ptr(), file.len(), &mut request, &mut message) };
    context.and_then(|context| context.panic).map_or_else(|| check(status, &message), Err)?;
    let start = MISALIGNMENT + request.margin * channels;
    Ok(Raster::within(out, start, stride, region.size(), channels))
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
        fn start(&mut self, _: &Scan<'_>) {
            assert!(!self.at_start, "in the reader");
        }

        fn read_from(&mut self, _: usize) -> Result<&mut [Coefficients], Fault> {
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
