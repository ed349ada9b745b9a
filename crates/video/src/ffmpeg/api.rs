//! The functions of FFmpeg that are used.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use headrace_engine::{Error, ErrorKind, Result};
use libloading::Library;

use super::layout::{Object, Release};

pub type ReadCallback = unsafe extern "C" fn(*mut c_void, *mut u8, c_int) -> c_int;
pub type SeekCallback = unsafe extern "C" fn(*mut c_void, i64, c_int) -> i64;

/// `AVERROR_EOF`.
pub const END: c_int = -541_478_725;
/// `AVERROR_EXIT`.
pub const EXIT: c_int = -1_414_092_869;
/// `AVERROR(EAGAIN)`.
pub const AGAIN: c_int = if cfg!(any(target_os = "linux", windows)) { -11 } else { -35 };

macro_rules! functions {
    ($($library:literal { $(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)* })*) => {
        #[allow(non_snake_case, reason = "the names are FFmpeg's")]
        pub struct Api {
            pub release: &'static Release,
            /// FFmpeg 6.1 and later keep a stream's side data with its codec's parameters instead.
            pub av_stream_get_side_data:
                Option<unsafe extern "C" fn(Object, c_int, *mut usize) -> *const u8>,
            $($(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*)*
            _libraries: Vec<Library>,
        }

        impl Api {
            /// `libraries` are avutil, swscale, avcodec and avformat.
            pub fn new(
                libraries: Vec<Library>,
                release: &'static Release,
            ) -> Result<Self, libloading::Error> {
                // SAFETY: the types are those of FFmpeg's headers, and the libraries are kept.
                unsafe {
                    Ok(Self {
                        release,
                        av_stream_get_side_data:
                            libraries[3].get("av_stream_get_side_data").ok().map(|found| *found),
                        $($($name: *libraries[$library].get(stringify!($name))?,)*)*
                        _libraries: libraries,
                    })
                }
            }
        }
    };
}

functions! {
    0 {
        fn avutil_version() -> c_uint;
        fn av_log_set_level(c_int);
        fn av_strerror(c_int, *mut c_char, usize) -> c_int;
        fn av_malloc(usize) -> Object;
        fn av_free(Object);
        fn av_opt_set(Object, *const c_char, *const c_char, c_int) -> c_int;
        fn av_opt_set_int(Object, *const c_char, i64, c_int) -> c_int;
        fn av_frame_alloc() -> Object;
        fn av_frame_free(*mut Object);
        fn av_pix_fmt_get_chroma_sub_sample(c_int, *mut c_int, *mut c_int) -> c_int;
        fn av_get_pix_fmt_name(c_int) -> *const c_char;
    }
    1 {
        fn swscale_version() -> c_uint;
        fn sws_alloc_context() -> Object;
        fn sws_init_context(Object, Object, Object) -> c_int;
        fn sws_freeContext(Object);
        fn sws_getCoefficients(c_int) -> *const [c_int; 4];
        fn sws_setColorspaceDetails(
            Object, *const c_int, c_int, *const c_int, c_int, c_int, c_int, c_int
        ) -> c_int;
        fn sws_scale(
            Object, *const *const u8, *const c_int, c_int, c_int, *const *mut u8, *const c_int
        ) -> c_int;
    }
    2 {
        fn avcodec_version() -> c_uint;
        fn avcodec_get_name(c_int) -> *const c_char;
        fn avcodec_find_decoder(c_int) -> Object;
        fn avcodec_parameters_alloc() -> Object;
        fn avcodec_parameters_free(*mut Object);
        fn avcodec_parameters_copy(Object, Object) -> c_int;
        fn avcodec_parameters_to_context(Object, Object) -> c_int;
        fn avcodec_alloc_context3(Object) -> Object;
        fn avcodec_free_context(*mut Object);
        fn avcodec_open2(Object, Object, *mut Object) -> c_int;
        fn avcodec_send_packet(Object, Object) -> c_int;
        fn avcodec_receive_frame(Object, Object) -> c_int;
        fn avcodec_flush_buffers(Object);
        fn av_packet_alloc() -> Object;
        fn av_packet_free(*mut Object);
        fn av_packet_unref(Object);
        fn av_new_packet(Object, c_int) -> c_int;
        fn av_packet_new_side_data(Object, c_int, usize) -> *mut u8;
    }
    3 {
        fn avformat_version() -> c_uint;
        fn avio_alloc_context(
            Object, c_int, c_int, *mut c_void, ReadCallback, Option<ReadCallback>, SeekCallback
        ) -> Object;
        fn avio_context_free(*mut Object);
        fn avformat_alloc_context() -> Object;
        fn avformat_open_input(*mut Object, *const c_char, Object, *mut Object) -> c_int;
        fn avformat_close_input(*mut Object);
        fn avformat_find_stream_info(Object, *mut Object) -> c_int;
        fn avformat_index_get_entries_count(Object) -> c_int;
        fn avformat_index_get_entry(Object, c_int) -> Object;
        fn av_read_frame(Object, Object) -> c_int;
        fn av_seek_frame(Object, c_int, i64, c_int) -> c_int;
    }
}

impl Api {
    /// Turns a negative code into an error about the data, which begins with `what`.
    pub fn check(&self, code: c_int, what: &str) -> Result<()> {
        if code >= 0 {
            return Ok(());
        }
        let mut text = [0u8; 128];
        // SAFETY: it writes no more than the length that it is given.
        unsafe { (self.av_strerror)(code, text.as_mut_ptr().cast(), text.len()) };
        let reason = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
        Err(Error::data(format!("{what} (FFmpeg says: {reason})")))
    }
}

/// The result of an allocation.
pub fn allocated(object: Object) -> Result<Object> {
    if object.is_null() {
        return Err(Error::new(ErrorKind::Memory, "FFmpeg is out of memory"));
    }
    Ok(object)
}

/// # Safety
/// `name` must be null, or a string among a loaded library's constants.
pub unsafe fn constant_text(name: *const c_char) -> &'static str {
    // SAFETY: the libraries are never unloaded.
    if name.is_null() { "" } else { unsafe { CStr::from_ptr(name) }.to_str().unwrap_or("") }
}

/// # Safety
/// Unless `start` is null, it must point to `count` items that stay as they are for `'a`.
pub unsafe fn items<'a, T>(start: *const T, count: c_int) -> &'a [T] {
    match usize::try_from(count) {
        // SAFETY: the caller vouches for it.
        Ok(count) if !start.is_null() => unsafe { std::slice::from_raw_parts(start, count) },
        _ => &[],
    }
}
