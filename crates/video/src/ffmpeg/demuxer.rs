//! The packets of one video stream in a container.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::ptr::null_mut;

use headrace_engine::{Error, Result, catch_panic};

use super::api::{Api, END, EXIT, allocated, constant_text, items};
use super::decoder::{DISCARD_ALL, Parameters};
use super::layout::*;
use super::loading::api;
use super::packet::Packet;
use crate::input::{Cursor, Input};

/// Only containers that hold their own frames. Playlists and the like name other files.
const CONTAINERS: &CStr = c"mov,matroska,avi,mpegts,mpeg,flv,ivf,nut,asf,ogg,mxf,rm,dv,gif,apng,\
    yuv4mpegpipe,h264,hevc,obu,m4v,mpegvideo";
/// No protocol has this name, so FFmpeg can open nothing by itself.
const PROTOCOLS: &CStr = c"none";
const BUFFER_BYTES: usize = 32 << 10;
const COVER_PICTURE: c_int = 1024;
const DISPLAY_MATRIX: c_int = 5;
/// The version of avcodec that moved side data from streams to their parameters.
const SIDE_DATA_MOVED: u32 = 60 << 16 | 30 << 8;
const SEEK_BACKWARD: c_int = 1;
const SEEK_BYTE: c_int = 2;

/// What the callbacks work on.
struct Io {
    cursor: Cursor,
    /// FFmpeg carries only a code, and may take a failure for the end of the file.
    failure: Option<Error>,
}

unsafe extern "C" fn read(io: *mut c_void, to: *mut u8, count: c_int) -> c_int {
    // SAFETY: `io` is the demuxer's, which is within a call to FFmpeg, and `to` has `count` bytes.
    let (io, to) =
        unsafe { (&mut *io.cast::<Io>(), std::slice::from_raw_parts_mut(to, count as usize)) };
    if io.failure.is_some() {
        return EXIT;
    }
    match catch_panic(|| io.cursor.read(to)) {
        Ok(0) => END,
        Ok(count) => count as c_int,
        Err(error) => {
            io.failure = Some(error);
            EXIT
        }
    }
}

unsafe extern "C" fn seek(io: *mut c_void, offset: i64, whence: c_int) -> i64 {
    const SIZE: c_int = 0x10000;
    // SAFETY: as in `read`.
    let cursor = unsafe { &mut (*io.cast::<Io>()).cursor };
    let origin = match whence & (SIZE | 3) {
        0 => 0,
        1 => cursor.position,
        2 => cursor.size(),
        _ => return cursor.size() as i64,
    };
    let Some(position) = (origin as i64).checked_add(offset).filter(|&at| at >= 0) else {
        return -1;
    };
    cursor.position = position as u64;
    position
}

/// What a container's header says of a video stream.
pub struct Stream {
    pub parameters: Parameters,
    /// The seconds in one unit of the packets' times.
    pub tick: f64,
    pub frame_rate: Option<f64>,
    pub stated_frames: u64,
    /// How to turn the frames for showing, as in MP4's track header.
    pub matrix: Option<[i32; 9]>,
}

pub struct Demuxer {
    api: &'static Api,
    object: Object,
    io_object: Object,
    io: *mut Io,
    stream: usize,
}

// SAFETY: a demuxer may be used by any thread, one at a time, and it owns `io`.
unsafe impl Send for Demuxer {}

impl Demuxer {
    /// `number` counts the file's video streams.
    pub fn open(input: &Input, number: usize) -> Result<Self> {
        Self::read_header(input)?.with_stream(number)
    }

    /// Like `open`, only to read packets. `track` is what an earlier opening [found](Self::track).
    pub fn reopen(input: &Input, number: usize, track: usize) -> Result<Self> {
        let mut demuxer = Self::read_header(input)?;
        // Its tables name the codec, which is all that it takes to split the stream into packets.
        if demuxer.container() == "mpegts"
            && demuxer.choose(number).is_ok()
            && demuxer.stream == track
        {
            return Ok(demuxer.without_other_streams());
        }
        demuxer.with_stream(number)
    }

    fn read_header(input: &Input) -> Result<Self> {
        let api = api()?;
        let io = Box::into_raw(Box::new(Io { cursor: Cursor::new(input.clone()), failure: None }));
        let mut demuxer = Self { api, object: null_mut(), io_object: null_mut(), io, stream: 0 };
        // SAFETY: each object is checked before use and freed by `drop`, where `io` outlives them.
        let code = unsafe {
            let (buffer, size) = (allocated((api.av_malloc)(BUFFER_BYTES))?, BUFFER_BYTES as c_int);
            demuxer.io_object =
                allocated((api.avio_alloc_context)(buffer, size, 0, io.cast(), read, None, seek))?;
            demuxer.object = allocated((api.avformat_alloc_context)())?;
            FORMAT_IO.set(demuxer.object, demuxer.io_object);
            demuxer.set(c"format_whitelist", CONTAINERS)?;
            demuxer.set(c"protocol_whitelist", PROTOCOLS)?;
            (api.avformat_open_input)(&mut demuxer.object, c"".as_ptr(), null_mut(), null_mut())
        };
        demuxer.check(code, "this is not a video, or its header is cut or damaged")?;
        Ok(demuxer)
    }

    fn with_stream(mut self, number: usize) -> Result<Self> {
        // The others state too little in their headers, so FFmpeg must look at some frames.
        let states_enough = self.is_mp4() || self.container() == "matroska";
        if !states_enough || self.choose(number).is_err() || self.lacks_size() {
            // SAFETY: the context is open, and the options may be null.
            let code = unsafe { (self.api.avformat_find_stream_info)(self.object, null_mut()) };
            self.check(code, "the video is cut or damaged")?;
            self.choose(number)?;
        }
        Ok(self.without_other_streams())
    }

    fn without_other_streams(self) -> Self {
        for (at, &stream) in self.streams().iter().enumerate() {
            if at != self.stream {
                // SAFETY: the stream is live, and nothing else is using the context.
                unsafe { self.api.release.stream.discard.set(stream, DISCARD_ALL) };
            }
        }
        self
    }

    /// The chosen stream's number among all of the file's streams.
    pub fn track(&self) -> usize {
        self.stream
    }

    fn set(&mut self, option: &CStr, value: &CStr) -> Result<()> {
        // SAFETY: the context is live, and both strings are terminated.
        let code =
            unsafe { (self.api.av_opt_set)(self.object, option.as_ptr(), value.as_ptr(), 0) };
        self.api.check(code, "an option was refused")
    }

    fn io(&mut self) -> &mut Io {
        // SAFETY: it is ours, and the callbacks run only within other methods that take `&mut self`.
        unsafe { &mut *self.io }
    }

    pub fn cursor(&mut self) -> &mut Cursor {
        &mut self.io().cursor
    }

    fn check(&mut self, code: c_int, what: &str) -> Result<()> {
        self.io().failure.clone().map_or_else(|| self.api.check(code, what), Err)
    }

    fn streams(&self) -> &[Object] {
        // SAFETY: the context is open, and holds that many streams until its next use.
        unsafe {
            items(FORMAT_STREAMS.get(self.object), FORMAT_STREAM_COUNT.get(self.object) as c_int)
        }
    }

    fn choose(&mut self, number: usize) -> Result<()> {
        let fields = &self.api.release.stream;
        // SAFETY: the streams and their parameters are live.
        let is_video = |stream: Object| unsafe {
            CODEC_TYPE.get(fields.parameters.get(stream)) == 0
                && fields.disposition.get(stream) & COVER_PICTURE == 0
        };
        let videos: Vec<_> =
            (0..self.streams().len()).filter(|&at| is_video(self.streams()[at])).collect();
        self.stream = *videos.get(number).ok_or_else(|| match videos.len() {
            0 => Error::data("the file has no video stream"),
            count => {
                Error::data(format!("there is no video stream {number}, as the file has {count}"))
            }
        })?;
        Ok(())
    }

    fn lacks_size(&self) -> bool {
        let (release, stream) = (self.api.release, self.streams()[self.stream]);
        // SAFETY: the stream and its parameters are live.
        unsafe { release.codec.size.get(release.stream.parameters.get(stream)) }.contains(&0)
    }

    /// The first of FFmpeg's names for the container.
    pub fn container(&self) -> &'static str {
        // SAFETY: the context is open, and its format is a constant that starts with its name.
        let names =
            unsafe { constant_text(*FORMAT_INPUT.get(self.object).cast::<*const c_char>()) };
        names.split(',').next().unwrap_or(names)
    }

    pub fn is_mp4(&self) -> bool {
        self.container() == "mov"
    }

    pub fn stream(&self) -> Result<Stream> {
        let (fields, stream) = (&self.api.release.stream, self.streams()[self.stream]);
        let codec = &self.api.release.codec;
        let ratio = |[a, b]: Rational| (a > 0 && b > 0).then(|| f64::from(a) / f64::from(b));
        // SAFETY: the stream, its parameters and their side data are live. A matrix is read only
        // where there are bytes enough.
        unsafe {
            let (parameters, mut size) = (fields.parameters.get(stream), 0);
            let matrix = match self.api.av_stream_get_side_data {
                Some(find) if (self.api.avcodec_version)() < SIDE_DATA_MOVED => {
                    find(stream, DISPLAY_MATRIX, &mut size)
                }
                _ => {
                    let all = items(
                        codec.side_data.get(parameters),
                        codec.side_data_count.get(parameters),
                    );
                    let found = all.iter().find(|entry| entry.kind == DISPLAY_MATRIX);
                    size = found.map_or(0, |entry| entry.size);
                    found.map_or(std::ptr::null(), |entry| entry.data)
                }
            };
            Ok(Stream {
                parameters: Parameters::copy_of(self.api, parameters)?,
                tick: ratio(fields.time_base.get(stream)).unwrap_or(1.0),
                frame_rate: ratio(fields.frame_rate.get(stream)),
                stated_frames: fields.frame_count.get(stream).max(0) as u64,
                matrix: (size >= 36).then(|| matrix.cast::<[i32; 9]>().read_unaligned()),
            })
        }
    }

    /// Where the packets lie that the header lists.
    pub fn listed_packets(&self) -> Vec<Range<u64>> {
        let stream = self.streams()[self.stream];
        // SAFETY: the stream is live, and each entry is read before the next call to FFmpeg.
        unsafe {
            let entries = (0..(self.api.avformat_index_get_entries_count)(stream)).map(|at| {
                let entry = (self.api.avformat_index_get_entry)(stream, at);
                let start = ENTRY_POSITION.get(entry).max(0) as u64;
                start..start + u64::from(ENTRY_FLAGS_AND_SIZE.get(entry) >> 2)
            });
            entries.collect()
        }
    }

    /// Leaves out the times that FFmpeg would guess, so that packets have only the container's.
    pub fn guess_nothing(&mut self) -> Result<()> {
        self.set(c"fflags", if self.is_mp4() { c"+nofillin+noparse" } else { c"+nofillin" })
    }

    /// From now on the packets in these `ranges` come with meaningless bytes, which are not fetched.
    pub fn pass_over(&mut self, ranges: Vec<Range<u64>>) {
        self.cursor().pass_over(ranges);
        // SAFETY: the context is live. Without its buffer it seeks over gaps, and does not read them.
        unsafe { IO_DIRECT.set(self.io_object, 1) }
    }

    /// The stream's next packet that is not empty.
    pub fn read(&mut self) -> Result<Option<Packet>> {
        let packet = Packet::empty(self.api)?;
        loop {
            // SAFETY: both are live, and the packet is blank.
            let code = unsafe { (self.api.av_read_frame)(self.object, packet.object) };
            self.check(if code == END { 0 } else { code }, "the video is cut or damaged")?;
            if code == END {
                return Ok(None);
            }
            if packet.stream() == self.stream && packet.len() > 0 {
                return Ok(Some(packet));
            }
            // SAFETY: the packet is live.
            unsafe { (self.api.av_packet_unref)(packet.object) }
        }
    }

    /// Tries to go to the key frame at this place in the file and this time, or to one before it.
    pub fn seek(&mut self, position: u64, time: i64) {
        let (target, flags) = match self.container() {
            "mpegts" | "mpeg" | "h264" | "hevc" | "m4v" | "mpegvideo" => {
                (position as i64, SEEK_BYTE)
            }
            _ => (time, SEEK_BACKWARD),
        };
        // SAFETY: the context is open, and has this stream.
        unsafe { (self.api.av_seek_frame)(self.object, self.stream as c_int, target, flags) };
    }
}

impl Drop for Demuxer {
    fn drop(&mut self) {
        // SAFETY: each is ours or null, and is freed after all that use it. FFmpeg may have
        // replaced the buffer, so the present one is looked up.
        unsafe {
            (self.api.avformat_close_input)(&mut self.object);
            if !self.io_object.is_null() {
                (self.api.av_free)(IO_BUFFER.get(self.io_object));
                (self.api.avio_context_free)(&mut self.io_object);
            }
            drop(Box::from_raw(self.io));
        }
    }
}
