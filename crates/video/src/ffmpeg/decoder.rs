//! A codec's settings, and a decoder that works on the calling thread alone.

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;

use headrace_engine::{Error, Result, limits};

use super::api::{AGAIN, Api, END, allocated, constant_text, items};
use super::frame::Frame;
use super::layout::*;
use super::packet::Packet;

/// Values of `AVDiscard`.
const DISCARD_NONE: i64 = 0;
const DISCARD_UNREFERENCED: i64 = 8;
pub(super) const DISCARD_ALL: c_int = 48;

/// A copy of a stream's `AVCodecParameters`.
pub struct Parameters {
    api: &'static Api,
    object: Object,
}

// SAFETY: they are plain data, which only `&mut self` changes.
unsafe impl Send for Parameters {}
// SAFETY: as above.
unsafe impl Sync for Parameters {}

impl Parameters {
    /// # Safety
    /// `original` must be a live `AVCodecParameters`.
    pub(super) unsafe fn copy_of(api: &'static Api, original: Object) -> Result<Self> {
        // SAFETY: the copy is freshly made, and the caller vouches for the original.
        unsafe {
            let copy = Self { api, object: allocated((api.avcodec_parameters_alloc)())? };
            let code = (api.avcodec_parameters_copy)(copy.object, original);
            api.check(code, "the codec's headers cannot be read").map(|()| copy)
        }
    }

    fn get<T>(&self, field: &Field<T>) -> T {
        // SAFETY: they are live, and this file passes only their fields.
        unsafe { field.get(self.object) }
    }

    /// FFmpeg's name for the codec, such as `h264`.
    pub fn codec(&self) -> &'static str {
        // SAFETY: any number is allowed, and the result is a constant.
        unsafe { constant_text((self.api.avcodec_get_name)(self.get(&CODEC_ID))) }
    }

    /// Height and width, which are zero if they are not known.
    pub fn size(&self) -> (usize, usize) {
        let [width, height] = self.get(&self.api.release.codec.size);
        (height.max(0) as usize, width.max(0) as usize)
    }

    /// The codec's own headers.
    pub fn extradata(&self) -> &[u8] {
        // SAFETY: they hold that many bytes.
        unsafe { items(self.get(&CODEC_EXTRADATA), self.get(&CODEC_EXTRADATA_SIZE)) }
    }

    pub fn is_interlaced(&self) -> bool {
        self.get(&self.api.release.codec.field_order) > 1
    }

    /// Makes decoders hold back at least so many frames, to give them out in the order of showing.
    pub fn raise_delay(&mut self, frames: usize) {
        let field = &self.api.release.codec.delay;
        // SAFETY: they are live, and borrowed exclusively.
        unsafe { field.set(self.object, self.get(field).max(frames as c_int)) }
    }

    /// Whether all that the usual codecs' decoders take from them is the same.
    pub fn are_like(&self, other: &Self) -> bool {
        let fields = &self.api.release.codec;
        let numbers = [&CODEC_ID, &fields.range, &fields.matrix, &fields.delay];
        numbers.iter().all(|field| self.get(field) == other.get(field))
            && (self.size(), self.extradata()) == (other.size(), other.extradata())
    }
}

impl Drop for Parameters {
    fn drop(&mut self) {
        // SAFETY: they are ours, and are not used again.
        unsafe { (self.api.avcodec_parameters_free)(&mut self.object) }
    }
}

pub struct Decoder {
    api: &'static Api,
    object: Object,
    is_skipping: bool,
}

// SAFETY: a decoder may be used by any thread, one at a time.
unsafe impl Send for Decoder {}

impl Decoder {
    pub fn new(parameters: &Parameters) -> Result<Self> {
        let (api, name) = (parameters.api, parameters.codec());
        // SAFETY: any number is allowed.
        let codec = unsafe { (api.avcodec_find_decoder)(parameters.get(&CODEC_ID)) };
        if codec.is_null() {
            return Err(Error::data(format!("this FFmpeg has no decoder for the codec {name}"))
                .remedy("Convert the video to H.264, or use an FFmpeg that has one"));
        }
        // SAFETY: the codec is a constant of the library.
        let object = allocated(unsafe { (api.avcodec_alloc_context3)(codec) })?;
        let mut decoder = Self { api, object, is_skipping: false };
        // Rows are padded before FFmpeg counts them, and the exact limit is checked from headers.
        let pixels = limits::PIXELS.get().saturating_mul(4).min(i32::MAX as u64);
        decoder.set(c"max_pixels", pixels as i64);
        decoder.set(c"threads", 1);
        let damaged = "the codec's headers are damaged";
        // SAFETY: the context and the parameters are live, and the options may be null.
        unsafe {
            api.check((api.avcodec_parameters_to_context)(object, parameters.object), damaged)?;
            api.check((api.avcodec_open2)(object, codec, null_mut()), damaged)?;
        }
        Ok(decoder)
    }

    fn set(&mut self, option: &CStr, value: i64) {
        // SAFETY: the context is live, and the name is terminated.
        unsafe { (self.api.av_opt_set_int)(self.object, option.as_ptr(), value, 0) };
    }

    /// Saves work where only the frames' order matters.
    pub fn neglect_pixels(&mut self) {
        self.set(c"skip_loop_filter", DISCARD_ALL.into());
        self.set(c"skip_idct", DISCARD_ALL.into());
    }

    /// With `may_skip`, the packet is passed over unless later frames refer to it. All earlier
    /// frames must have been [received](Self::receive).
    pub fn send(&mut self, mut packet: Packet, tag: usize, may_skip: bool) -> Result<()> {
        if std::mem::replace(&mut self.is_skipping, may_skip) != may_skip {
            self.set(c"skip_frame", if may_skip { DISCARD_UNREFERENCED } else { DISCARD_NONE });
        }
        packet.tag(tag);
        // SAFETY: both are live, and the decoder takes its own reference to the packet's bytes.
        let code = unsafe { (self.api.avcodec_send_packet)(self.object, packet.object) };
        self.api.check(code, "the video is damaged")
    }

    /// Lets out the frames that are held back. Nothing can then be sent until a reset.
    pub fn finish(&mut self) -> Result<()> {
        // SAFETY: the context is live, and a null packet marks the end.
        let code = unsafe { (self.api.avcodec_send_packet)(self.object, null_mut()) };
        self.api.check(code, "the video is damaged")
    }

    /// The next frame in the order of showing, if one is ready.
    pub fn receive(&mut self) -> Result<Option<Frame>> {
        let frame = Frame::empty(self.api)?;
        // SAFETY: both are live.
        match unsafe { (self.api.avcodec_receive_frame)(self.object, frame.object) } {
            AGAIN | END => Ok(None),
            code => self.api.check(code, "the video is damaged").map(|()| Some(frame)),
        }
    }

    /// Forgets all frames, and waits for a key frame.
    pub fn reset(&mut self) {
        // SAFETY: the context is live and open.
        unsafe { (self.api.avcodec_flush_buffers)(self.object) }
    }
}

impl Drop for Decoder {
    fn drop(&mut self) {
        // SAFETY: the context is ours, and is not used again. Its frames keep their own buffers.
        unsafe { (self.api.avcodec_free_context)(&mut self.object) }
    }
}
