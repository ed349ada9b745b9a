//! The compressed bytes of about one frame.

use std::ffi::c_int;

use headrace_engine::{Error, Result};

use super::api::{Api, allocated, items};
use super::layout::*;
use super::loading::api;

const NEW_EXTRADATA: c_int = 1;
/// The last of the kinds of side data that change how later packets are decoded. The others are a
/// palette and new extradata.
const PARAMETER_CHANGE: c_int = 2;

pub struct Packet {
    api: &'static Api,
    pub(super) object: Object,
}

// SAFETY: a packet is tied to no thread.
unsafe impl Send for Packet {}

impl Packet {
    pub(super) fn empty(api: &'static Api) -> Result<Self> {
        // SAFETY: it takes nothing.
        Ok(Self { api, object: allocated(unsafe { (api.av_packet_alloc)() })? })
    }

    pub fn copy_of(data: &[u8]) -> Result<Self> {
        let packet = Self::empty(api()?)?;
        let size = c_int::try_from(data.len()).map_err(|_| Error::data("a frame is too large"))?;
        // SAFETY: the packet is live, and has `size` bytes once the first call has succeeded.
        unsafe {
            packet
                .api
                .check((packet.api.av_new_packet)(packet.object, size), "a frame is too large")?;
            PACKET_DATA.get(packet.object).copy_from_nonoverlapping(data.as_ptr(), data.len());
        }
        Ok(packet)
    }

    fn get<T>(&self, field: Field<T>) -> T {
        // SAFETY: the packet is live, and this file passes only a packet's fields.
        unsafe { field.get(self.object) }
    }

    pub fn len(&self) -> usize {
        self.get(PACKET_SIZE) as usize
    }

    pub fn data(&self) -> &[u8] {
        // SAFETY: the packet holds that many bytes.
        unsafe { items(self.get(PACKET_DATA).cast_const(), self.get(PACKET_SIZE)) }
    }

    pub(super) fn stream(&self) -> usize {
        self.get(PACKET_STREAM) as usize
    }

    /// When it is shown, in the stream's ticks.
    pub fn pts(&self) -> Option<i64> {
        Some(self.get(PACKET_PTS)).filter(|&time| time != NO_TIME)
    }

    /// When it is decoded.
    pub fn dts(&self) -> Option<i64> {
        Some(self.get(PACKET_DTS)).filter(|&time| time != NO_TIME)
    }

    pub fn duration(&self) -> i64 {
        self.get(PACKET_DURATION)
    }

    /// Where it, or the container's header for it, starts in the file.
    pub fn position(&self) -> Option<u64> {
        self.get(PACKET_POSITION).try_into().ok()
    }

    pub fn is_key(&self) -> bool {
        self.get(PACKET_FLAGS) & 1 != 0
    }

    pub fn is_incomplete(&self) -> bool {
        self.get(PACKET_FLAGS) & 2 != 0
    }

    /// Whether an edit list leaves its frame out.
    pub fn is_edited_out(&self) -> bool {
        self.get(PACKET_FLAGS) & 4 != 0
    }

    /// Whether the decoder needs more of it than its bytes.
    pub fn has_settings(&self) -> bool {
        // SAFETY: the packet holds that many entries.
        let all = unsafe { items(self.get(PACKET_SIDE_DATA), self.get(PACKET_SIDE_DATA_COUNT)) };
        all.iter().any(|entry| entry.kind <= PARAMETER_CHANGE)
    }

    /// Makes its frame come out with this [tag](super::Frame::tag), whatever the container said.
    pub(super) fn tag(&mut self, tag: usize) {
        // SAFETY: the packet is live, and borrowed exclusively.
        unsafe {
            PACKET_PTS.set(self.object, tag as i64);
            PACKET_DTS.set(self.object, NO_TIME);
            PACKET_FLAGS.set(self.object, self.get(PACKET_FLAGS) & 1);
        }
    }

    /// Has the decoder read the codec's headers again before this packet.
    pub fn add_extradata(&mut self, extradata: &[u8]) -> Result<()> {
        // SAFETY: the packet is live, and the new side data has the length that is copied.
        unsafe {
            let to =
                (self.api.av_packet_new_side_data)(self.object, NEW_EXTRADATA, extradata.len());
            allocated(to)?.copy_from_nonoverlapping(extradata.as_ptr(), extradata.len());
        }
        Ok(())
    }
}

impl Drop for Packet {
    fn drop(&mut self) {
        // SAFETY: the packet is ours, and is not used again.
        unsafe { (self.api.av_packet_free)(&mut self.object) }
    }
}
