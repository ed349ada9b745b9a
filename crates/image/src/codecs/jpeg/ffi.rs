//! The calls into `shim.c`, and the structs that it shares.

use std::ffi::{CStr, c_int, c_void};

use headrace_engine::{Error, Result};

use super::huffman::Definition;
use super::scan::{Coefficients, Fault, Reader};
use crate::pixels::{Raster, Rect, Scratch};

pub const MOST_BLOCKS: usize = 10;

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
    /// The MCUs whose coefficients are used.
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
    start_scan: unsafe extern "C" fn(*mut c_void, &Scan<'_>),
    read_mcu: unsafe extern "C" fn(*mut c_void, *mut &mut Coefficients) -> c_int,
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

pub fn read_header(file: &[u8]) -> Result<Header> {
    let (mut header, mut message) = (Header::default(), [0; _]);
    // SAFETY: the pointer and length are those of a slice.
    let status =
        unsafe { headrace_jpeg_header(file.as_ptr(), file.len(), &mut header, &mut message) };
    check(status, &message).map(|()| header)
}

struct Context<'a> {
    file: &'a [u8],
    reader: &'a mut Reader,
}

unsafe extern "C" fn start_scan(context: *mut c_void, scan: &Scan<'_>) {
    // SAFETY: the shim hands back the pointer that `decode` gave it, while `decode` waits.
    let context = unsafe { &mut *context.cast::<Context<'_>>() };
    context.reader.start(scan);
}

unsafe extern "C" fn read_mcu(context: *mut c_void, blocks: *mut &mut Coefficients) -> c_int {
    // SAFETY: as in `start_scan`.
    let Context { file, reader } = unsafe { &mut *context.cast::<Context<'_>>() };
    // SAFETY: libjpeg passes null, or a pointer to a block of its own for each block of the MCU.
    let blocks = (!blocks.is_null())
        .then(|| unsafe { std::slice::from_raw_parts_mut(blocks, reader.block_count()) });
    match reader.read_mcu(file, blocks) {
        Ok(()) => 0,
        Err(Fault::Cut) => headrace_jpeg_cut,
        Err(Fault::BadCode) => headrace_jpeg_bad_code,
    }
}

/// Decodes `region` of the image at `1 / reduction` of its size, to 1, 3 or 4 `channels`.
pub fn decode(
    file: &[u8],
    region: Rect,
    reduction: usize,
    channels: usize,
    reader: &mut Reader,
) -> Result<Raster> {
    // The shim widens the region, and libjpeg then moves its left side to the start of an MCU.
    const WIDENING: usize = 64;
    let stride = ((region.width + WIDENING) * channels).next_multiple_of(64);
    let mut out = Scratch::new(
        stride.checked_mul(region.height).ok_or_else(|| Error::data("the image is too large"))?,
    )?;
    let (mut context, mut message) = (Context { file, reader }, [0; _]);
    let mut request = Request {
        region,
        reduction,
        channels,
        out: out.as_mut_ptr(),
        stride,
        reader: (&raw mut context).cast(),
        start_scan,
        read_mcu,
        margin: 0,
    };
    // SAFETY: `out` has `region.height` rows of `stride` bytes, and the shim refuses longer rows.
    let status =
        unsafe { headrace_jpeg_decode(file.as_ptr(), file.len(), &mut request, &mut message) };
    check(status, &message)?;
    Ok(Raster::within(out, request.margin * channels, stride, region.size(), channels))
}
