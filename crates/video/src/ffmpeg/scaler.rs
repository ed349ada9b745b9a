//! Conversion to RGB by swscale.

use std::cell::RefCell;
use std::ffi::c_int;
use std::ptr::null_mut;

use headrace_engine::Result;
use headrace_image::custom::{Raster, Rect, Scratch};

use super::api::{Api, allocated};
use super::frame::{Colours, Frame};
use super::layout::{FRAME_FORMAT, FRAME_PLANES, FRAME_STRIDES, Object};

const RGB24: c_int = 2;
const BILINEAR: c_int = 2;
/// Vector code takes this many columns at a time, and other code may round differently.
const COLUMNS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Job {
    format: c_int,
    colours: Colours,
    from: (usize, usize),
    to: (usize, usize),
}

struct Scaler {
    api: &'static Api,
    object: Object,
    job: Job,
}

thread_local! {
    static LATEST: RefCell<Option<Scaler>> = const { RefCell::new(None) };
}

/// In 16-bit fixed point, what V adds to red and U to blue, and what U and V take from green, when
/// chroma has the limited range.
pub fn coefficients(frame: &Frame) -> [c_int; 4] {
    // SAFETY: any number is allowed, and the result is a constant of four integers.
    unsafe { *(frame.api.sws_getCoefficients)(frame.colours().matrix) }
}

impl Scaler {
    fn new(frame: &Frame, job: Job) -> Result<Self> {
        let (api, table) = (frame.api, coefficients(frame));
        // SAFETY: it takes nothing.
        let scaler = Self { api, object: allocated(unsafe { (api.sws_alloc_context)() })?, job };
        let (object, halvings) = (scaler.object, frame.chroma_halvings());
        // Where a chroma sample lies between the first and the last of its pixels, in 256ths.
        let (down, across) = match job.colours.chroma_place {
            place @ 1..=6 => ([128, 0, 256][(place as usize - 1) / 2], (place - 1) % 2 * 128),
            _ => (128, 128),
        };
        let options = [
            (c"srch", job.from.0 as c_int),
            (c"srcw", job.from.1 as c_int),
            (c"dsth", job.to.0 as c_int),
            (c"dstw", job.to.1 as c_int),
            (c"src_format", job.format),
            (c"dst_format", RGB24),
            (c"sws_flags", BILINEAR),
            (c"src_v_chr_pos", down * ((1 << halvings.0) - 1)),
            (c"src_h_chr_pos", across * ((1 << halvings.1) - 1)),
        ];
        let unfit = "the video's pixels cannot be converted to RGB";
        // SAFETY: the context is live, the names are terminated, and the filters may be null.
        unsafe {
            for (name, value) in options {
                api.check((api.av_opt_set_int)(object, name.as_ptr(), value.into(), 0), unfit)?;
            }
            api.check((api.sws_init_context)(object, null_mut(), null_mut()), unfit)?;
        }
        let (table, range) = (table.as_ptr(), job.colours.is_full_range.into());
        // SAFETY: the context is live, and copies the table. It declines only for RGB input.
        unsafe {
            (api.sws_setColorspaceDetails)(object, table, range, table, 1, 0, 1 << 16, 1 << 16)
        };
        Ok(scaler)
    }
}

impl Drop for Scaler {
    fn drop(&mut self) {
        // SAFETY: the context is ours, and is not used again.
        unsafe { (self.api.sws_freeContext)(self.object) }
    }
}

/// The pixels of `region`, which lies within the frame once that is scaled to `size`.
pub fn to_rgb(frame: &Frame, size: (usize, usize), region: Rect) -> Result<Raster> {
    let (mut starts, strides) = (frame.get(&FRAME_PLANES), frame.get(&FRAME_STRIDES));
    let (mut from, mut part) = (frame.size(), Rect::whole(size));
    let planes = frame.planes().filter(|_| from == size);
    let has_fields = frame.is_interlaced() && planes.is_some() && size.0.is_multiple_of(4);
    let fields = 1 + usize::from(has_fields);
    // At these sizes a pixel's colour does not depend on its neighbours, or on the code path.
    if let Some(planes) =
        planes.filter(|_| size.0.is_multiple_of(2) && size.1.is_multiple_of(COLUMNS))
    {
        let (rows, columns) = (2 * fields, 2 * COLUMNS);
        let (top, left) = (region.top / rows * rows, region.left / columns * columns);
        let height = region.bottom().next_multiple_of(rows) - top;
        part = Rect { top, left, height, width: region.right().next_multiple_of(COLUMNS) - left };
        from = part.size();
        for (start, plane) in starts.iter_mut().zip(planes) {
            let at = (top >> plane.halvings.0) * plane.stride + (left >> plane.halvings.1);
            *start = plane.bytes[at..].as_ptr();
        }
    }
    let (from, to) = ((from.0 / fields, from.1), (part.height / fields, part.width));
    let job = Job { format: frame.get(&FRAME_FORMAT), colours: frame.colours(), from, to };
    let scaler = match LATEST.take() {
        Some(scaler) if scaler.job == job => scaler,
        _ => Scaler::new(frame, job)?,
    };
    // Vector code may write some way past the end of a row.
    let stride = 3 * part.width.next_multiple_of(64);
    let mut rgb = Scratch::new((part.height + 1) * stride)?;
    for field in 0..fields {
        let starts = [0, 1, 2, 3]
            .map(|at| starts[at].wrapping_offset(field as isize * strides[at] as isize));
        let strides = strides.map(|stride| stride * fields as c_int);
        let to = [rgb[field * stride..].as_mut_ptr(), null_mut(), null_mut(), null_mut()];
        let to_strides = [(stride * fields) as c_int, 0, 0, 0];
        // SAFETY: the context was made for these sizes and formats, and both sides hold their rows.
        let code = unsafe {
            let (starts, strides, rows) = (starts.as_ptr(), strides.as_ptr(), from.0 as c_int);
            (frame.api.sws_scale)(
                scaler.object,
                starts,
                strides,
                0,
                rows,
                to.as_ptr(),
                to_strides.as_ptr(),
            )
        };
        frame.api.check(code, "a frame cannot be converted to RGB")?;
    }
    LATEST.set(Some(scaler));
    let within = Rect { top: region.top - part.top, left: region.left - part.left, ..region };
    Ok(Raster::within(rgb, 0, stride, part.size(), 3).crop(within))
}
