//! Where the fields that are used lie in FFmpeg's public structs, on 64-bit systems.
//!
//! They stay put within a major version. To add a release, print `offsetof` for each field with
//! its headers, and run the video tests with `HEADRACE_FFMPEG` set to its folder.

use std::ffi::c_int;
use std::marker::PhantomData;

/// A pointer to one of FFmpeg's structs.
pub type Object = *mut u8;

/// A field of type `T`, so many bytes into its struct.
pub struct Field<T>(usize, PhantomData<fn() -> T>);

const fn at<T>(offset: usize) -> Field<T> {
    Field(offset, PhantomData)
}

impl<T> Field<T> {
    /// # Safety
    /// `object` must be a live struct of the kind that has this field.
    pub unsafe fn get(&self, object: Object) -> T {
        // SAFETY: the caller vouches for the struct, and the tables here for the place and type.
        unsafe { object.add(self.0).cast::<T>().read() }
    }

    /// # Safety
    /// As for [`Field::get`], and no other thread may be using the struct.
    pub unsafe fn set(&self, object: Object, value: T) {
        // SAFETY: as above.
        unsafe { object.add(self.0).cast::<T>().write(value) }
    }
}

pub type Rational = [c_int; 2];

/// `AV_NOPTS_VALUE`.
pub const NO_TIME: i64 = i64::MIN;

pub const FORMAT_INPUT: Field<Object> = at(8);
pub const FORMAT_IO: Field<Object> = at(32);
pub const FORMAT_STREAM_COUNT: Field<u32> = at(44);
pub const FORMAT_STREAMS: Field<*const Object> = at(48);
pub const IO_BUFFER: Field<Object> = at(8);
pub const IO_DIRECT: Field<c_int> = at(148);
pub const CODEC_TYPE: Field<c_int> = at(0);
pub const CODEC_ID: Field<c_int> = at(4);
pub const CODEC_EXTRADATA: Field<*const u8> = at(16);
pub const CODEC_EXTRADATA_SIZE: Field<c_int> = at(24);
pub const FRAME_PLANES: Field<[*const u8; 4]> = at(0);
pub const FRAME_STRIDES: Field<[c_int; 4]> = at(64);
/// Width and height.
pub const FRAME_SIZE: Field<[c_int; 2]> = at(104);
pub const FRAME_FORMAT: Field<c_int> = at(116);
pub const FRAME_PTS: Field<i64> = at(136);
pub const PACKET_PTS: Field<i64> = at(8);
pub const PACKET_DTS: Field<i64> = at(16);
pub const PACKET_DATA: Field<*mut u8> = at(24);
pub const PACKET_SIZE: Field<c_int> = at(32);
pub const PACKET_STREAM: Field<c_int> = at(36);
pub const PACKET_FLAGS: Field<c_int> = at(40);
pub const PACKET_SIDE_DATA: Field<*const SideData> = at(48);
pub const PACKET_SIDE_DATA_COUNT: Field<c_int> = at(56);
pub const PACKET_DURATION: Field<i64> = at(64);
pub const PACKET_POSITION: Field<i64> = at(72);
pub const ENTRY_POSITION: Field<i64> = at(0);
/// Two bits of flags, and then the size.
pub const ENTRY_FLAGS_AND_SIZE: Field<u32> = at(16);

/// `AVPacketSideData`.
#[repr(C)]
pub struct SideData {
    pub data: *const u8,
    pub size: usize,
    pub kind: c_int,
}

/// `AVStream`.
pub struct StreamFields {
    pub parameters: Field<Object>,
    pub time_base: Field<Rational>,
    pub frame_count: Field<i64>,
    pub disposition: Field<c_int>,
    pub discard: Field<c_int>,
    pub frame_rate: Field<Rational>,
}

/// `AVCodecParameters`.
pub struct CodecFields {
    /// Width and height.
    pub size: Field<[c_int; 2]>,
    pub field_order: Field<c_int>,
    pub range: Field<c_int>,
    pub matrix: Field<c_int>,
    pub delay: Field<c_int>,
    /// These two are there from FFmpeg 6.1 on.
    pub side_data: Field<*const SideData>,
    pub side_data_count: Field<c_int>,
}

/// `AVFrame`.
pub struct FrameFields {
    pub flags: Field<c_int>,
    pub range: Field<c_int>,
    pub matrix: Field<c_int>,
    pub chroma_place: Field<c_int>,
    pub errors: Field<c_int>,
}

pub struct Release {
    pub number: u32,
    pub stream: StreamFields,
    pub codec: CodecFields,
    pub frame: FrameFields,
}

impl Release {
    /// The major versions of avutil, swscale, avcodec and avformat.
    pub fn majors(&self) -> [u32; 4] {
        [52, 1, 54, 54].map(|offset| self.number + offset)
    }
}

const fn stream(parameters: usize, time_base: usize) -> StreamFields {
    StreamFields {
        parameters: at(parameters),
        time_base: at(time_base),
        frame_count: at(time_base + 24),
        disposition: at(time_base + 32),
        discard: at(time_base + 36),
        frame_rate: at(time_base + 56),
    }
}

const fn codec(size: usize, range: usize, side_data: usize) -> CodecFields {
    CodecFields {
        size: at(size),
        field_order: at(range - 4),
        range: at(range),
        matrix: at(range + 12),
        delay: at(range + 20),
        side_data: at(side_data),
        side_data_count: at(side_data + 8),
    }
}

const fn frame(flags: usize, errors: usize) -> FrameFields {
    FrameFields {
        flags: at(flags),
        range: at(flags + 4),
        matrix: at(flags + 16),
        chroma_place: at(flags + 20),
        errors: at(errors),
    }
}

/// The newest first.
pub static RELEASES: [Release; 5] = [
    Release {
        number: 9,
        stream: stream(16, 32),
        codec: codec(72, 100, 32),
        frame: frame(276, 320),
    },
    Release {
        number: 8,
        stream: stream(16, 32),
        codec: codec(72, 100, 32),
        frame: frame(276, 320),
    },
    Release {
        number: 7,
        stream: stream(16, 32),
        codec: codec(72, 100, 32),
        frame: frame(292, 344),
    },
    Release {
        number: 6,
        stream: stream(16, 32),
        codec: codec(56, 76, 176),
        frame: frame(316, 376),
    },
    Release {
        number: 5,
        stream: stream(208, 16),
        codec: codec(56, 76, 176),
        frame: frame(316, 376),
    },
];
