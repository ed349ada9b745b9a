//! A decoded picture, in the codec's own colours.

use std::ffi::c_int;

use headrace_engine::Result;

use super::api::{Api, allocated, constant_text};
use super::layout::*;

/// `AVCOL_RANGE_JPEG`.
const FULL_RANGE: c_int = 2;

pub struct Frame {
    pub(super) api: &'static Api,
    pub(super) object: Object,
}

// SAFETY: a frame is tied to no thread, and its buffers may be released on any.
unsafe impl Send for Frame {}
// SAFETY: nothing writes to a frame once the decoder has given it out.
unsafe impl Sync for Frame {}

/// What a frame's numbers mean.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Colours {
    /// An `AVColorSpace`.
    pub matrix: c_int,
    pub is_full_range: bool,
    /// An `AVChromaLocation`.
    pub chroma_place: c_int,
}

/// One component of a frame, with a byte for each sample.
pub struct Plane<'a> {
    pub bytes: &'a [u8],
    pub stride: usize,
    /// How many times the frame's height and width are halved for it.
    pub halvings: (u32, u32),
}

impl Frame {
    pub(super) fn empty(api: &'static Api) -> Result<Self> {
        // SAFETY: it takes nothing.
        Ok(Self { api, object: allocated(unsafe { (api.av_frame_alloc)() })? })
    }

    pub(super) fn get<T>(&self, field: &Field<T>) -> T {
        // SAFETY: the frame is live, and callers pass only a frame's fields.
        unsafe { field.get(self.object) }
    }

    /// What its packet was sent with.
    pub fn tag(&self) -> Option<usize> {
        self.get(&FRAME_PTS).try_into().ok()
    }

    /// Height and width.
    pub fn size(&self) -> (usize, usize) {
        let [width, height] = self.get(&FRAME_SIZE);
        (height as usize, width as usize)
    }

    /// Whether the decoder made up some of it.
    pub fn is_damaged(&self) -> bool {
        let fields = &self.api.release.frame;
        self.get(&fields.flags) & 1 != 0 || self.get(&fields.errors) != 0
    }

    fn format_name(&self) -> &'static str {
        // SAFETY: any number is allowed, and the result is null or a constant.
        unsafe { constant_text((self.api.av_get_pix_fmt_name)(self.get(&FRAME_FORMAT))) }
    }

    pub fn colours(&self) -> Colours {
        let fields = &self.api.release.frame;
        let is_full_range = self.get(&fields.range) == FULL_RANGE
            || ["yuvj", "gray", "ya"].iter().any(|it| self.format_name().starts_with(it));
        let (matrix, chroma_place) = (self.get(&fields.matrix), self.get(&fields.chroma_place));
        Colours { matrix, is_full_range, chroma_place }
    }

    /// How many times the height and the width are halved for U and V.
    pub(super) fn chroma_halvings(&self) -> (u32, u32) {
        let (mut across, mut down) = (0, 0);
        // SAFETY: any number is allowed, and it writes the two integers or nothing.
        unsafe {
            (self.api.av_pix_fmt_get_chroma_sub_sample)(
                self.get(&FRAME_FORMAT),
                &mut across,
                &mut down,
            )
        };
        (down as u32, across as u32)
    }

    /// Whether even and odd rows are of different moments, and have their own chroma. FFmpeg says
    /// so here from version 6.1 on.
    pub fn is_interlaced(&self) -> bool {
        self.get(&self.api.release.frame.flags) & 8 != 0
    }

    /// Y, U and V, if the frame is stored as those with 8 bits each.
    pub fn planes(&self) -> Option<[Plane<'_>; 3]> {
        let name = self.format_name().strip_prefix("yuv")?.trim_start_matches('j');
        let chroma = matches!(name, "420p" | "422p" | "444p").then(|| self.chroma_halvings())?;
        let (starts, strides) = (self.get(&FRAME_PLANES), self.get(&FRAME_STRIDES));
        let plane = |number: usize, halvings: (u32, u32)| {
            let height = self.size().0.div_ceil(1 << halvings.0);
            let width = self.size().1.div_ceil(1 << halvings.1);
            let stride = usize::try_from(strides[number]).ok()?;
            let len = height.checked_sub(1)? * stride + width;
            // SAFETY: a frame of this format holds that many rows, `stride` apart, while it lives.
            let bytes = unsafe { std::slice::from_raw_parts(starts[number], len) };
            Some(Plane { bytes, stride, halvings })
        };
        Some([plane(0, (0, 0))?, plane(1, chroma)?, plane(2, chroma)?])
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        // SAFETY: the frame is ours, and is not used again.
        unsafe { (self.api.av_frame_free)(&mut self.object) }
    }
}
