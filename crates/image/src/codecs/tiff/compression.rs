//! Expands a strip or a tile, with the library of its compression.

use std::io::{self, Read};

use hayro_ccitt::{DecodeSettings, EncodingMode};
use headrace_engine::{Result, catch_decoder_panic};
use tiff::tags::Tag;

use super::directories::Directories;
use super::{damaged, jpeg_chunk, unsupported};
use crate::channels::with_channels;
use crate::codecs::webp::WebP;

const T4_OPTIONS: Tag = Tag::Unknown(292);
/// Room for the dictionary of the highest preset, which is 64 MiB.
const LZMA_KIB: u32 = 80 << 10;

enum Method {
    None,
    Fax { mode: EncodingMode, aligns_rows: bool },
    Lzw,
    Jpeg(jpeg_chunk::Settings),
    Deflate,
    PackBits,
    Lzma,
    Zstd,
    WebP,
}

pub struct Compression {
    method: Method,
    /// Whether each stored byte has its lowest bit first.
    reverses_bits: bool,
}

impl Compression {
    pub fn read(tags: &mut Directories) -> Result<Self> {
        let fax = |mode, aligns_rows| Method::Fax { mode, aligns_rows };
        let method = match tags.number(Tag::Compression)?.unwrap_or(1) {
            0 | 1 => Method::None,
            2 => fax(EncodingMode::Group3_1D, true),
            3 if tags.number(T4_OPTIONS)?.unwrap_or(0) & 1 == 0 => {
                fax(EncodingMode::Group3_1D, false)
            }
            3 => fax(EncodingMode::Group3_2D, false),
            4 => fax(EncodingMode::Group4, false),
            5 => Method::Lzw,
            code @ (6 | 7) => Method::Jpeg(jpeg_chunk::Settings::read(tags, code == 6)?),
            8 | 32946 => Method::Deflate,
            32773 => Method::PackBits,
            34925 => Method::Lzma,
            50000 => Method::Zstd,
            50001 => Method::WebP,
            33003..=33005 | 34712 => return Err(unsupported("compressed with JPEG 2000")),
            34887 => return Err(unsupported("compressed with LERC")),
            50002 | 52546 => return Err(unsupported("compressed with JPEG XL")),
            other => return Err(unsupported(format!("with compression {other}"))),
        };
        let is_reversed = tags.number(Tag::FillOrder)? == Some(2);
        Ok(Self { reverses_bits: is_reversed && !matches!(method, Method::Jpeg(_)), method })
    }

    /// Whether chunks are used as they lie in the file.
    pub fn is_plain(&self) -> bool {
        matches!(self.method, Method::None) && !self.reverses_bits
    }

    pub fn is_jpeg(&self) -> bool {
        matches!(self.method, Method::Jpeg(_))
    }

    /// Whether a predictor goes with it. With the others, libtiff ignores that tag.
    pub fn predicts(&self) -> bool {
        matches!(self.method, Method::Lzw | Method::Deflate | Method::Lzma | Method::Zstd)
    }

    /// Of the old style of JPEG, only one whole JPEG file as the only chunk can be read.
    pub fn can_start(&self, first_chunk: &[u8], chunks: usize) -> bool {
        !matches!(&self.method, Method::Jpeg(jpeg) if jpeg.is_old)
            || chunks == 1 && first_chunk.starts_with(&jpeg_chunk::START)
    }

    /// Checks that the method can give pixels of so many `channels` of so many `bits`.
    pub fn check_pixels(&self, bits: usize, channels: usize) -> Result<()> {
        let name = match (&self.method, bits, channels) {
            (Method::Fax { .. }, 1, 1) | (Method::Jpeg(_), 8, 1 | 3 | 4) => return Ok(()),
            (Method::WebP, 8, 3 | 4) => return Ok(()),
            (Method::Fax { .. }, ..) => "CCITT",
            (Method::Jpeg(_), ..) => "JPEG",
            (Method::WebP, ..) => "WebP",
            _ => return Ok(()),
        };
        Err(unsupported(format!("with {channels} channels of {bits} bits in {name}")))
    }

    /// `out` has room for a whole chunk, of which at least `rows` rows are filled.
    pub fn expand(
        &self,
        stored: &[u8],
        (rows, width, channels): (usize, usize, usize),
        row_size: usize,
        out: &mut [u8],
    ) -> Result<()> {
        let reversed: Vec<_>;
        let mut stored = stored;
        if self.reverses_bits {
            reversed = stored.iter().map(|byte| byte.reverse_bits()).collect();
            stored = &reversed;
        }
        let filled = catch_decoder_panic(|| match &self.method {
            Method::None => read_all(stored, out),
            &Method::Fax { mode, aligns_rows } => {
                fax(stored, mode, aligns_rows, width, &mut out[..rows * row_size])
            }
            Method::Lzw => lzw(stored, &mut out[..rows * row_size]),
            Method::Jpeg(settings) => settings.decode(stored, width, channels, out),
            Method::Deflate => read_all(flate2::bufread::ZlibDecoder::new(stored), out),
            Method::PackBits => Ok(pack_bits(stored, out)),
            Method::Lzma => {
                read_all(lzma_rust2::XzReader::new_mem_limit(stored, false, LZMA_KIB), out)
            }
            Method::Zstd => {
                let decoder = zstd::Decoder::with_buffer(stored).map_err(damaged)?;
                read_all(decoder.single_frame(), out)
            }
            Method::WebP => {
                let image = with_channels(WebP::open(stored)?.decode()?.image, channels)?;
                if image.size().1 != width {
                    return Err(damaged("a strip has another width"));
                }
                read_all(image.into_tensor()?.bytes(), out)
            }
        });
        if filled.map_err(damaged)?? < rows * row_size {
            return Err(damaged("a strip has too little data"));
        }
        Ok(())
    }
}

/// Fills `out` as far as there is data, and says how far that is.
fn read_all(mut decoder: impl Read, out: &mut [u8]) -> Result<usize> {
    let mut read = || -> io::Result<usize> {
        let mut filled = 0;
        while filled < out.len() {
            match decoder.read(&mut out[filled..])? {
                0 => return Ok(filled),
                count => filled += count,
            }
        }
        // A checksum is checked only when the end is read.
        decoder.read(&mut [0]).map(|_| filled)
    };
    read().map_err(damaged)
}

fn lzw(mut stored: &[u8], out: &mut [u8]) -> Result<usize> {
    use weezl::BitOrder::{Lsb, Msb};
    use weezl::decode::Configuration;
    // Before TIFF 6, codes had their lowest bit first. The opening code tells which.
    let settings = match stored {
        [0, second, ..] if second & 1 == 1 => Configuration::new(Lsb, 8),
        _ => Configuration::with_tiff_size_switch(Msb, 8),
    };
    let (mut decoder, mut filled) = (settings.with_yield_on_full_buffer(true).build(), 0);
    while filled < out.len() {
        let step = decoder.decode_bytes(stored, &mut out[filled..]);
        (stored, filled) = (&stored[step.consumed_in..], filled + step.consumed_out);
        if !matches!(step.status.map_err(damaged)?, weezl::LzwStatus::Ok) {
            break;
        }
    }
    Ok(filled)
}

fn pack_bits(mut stored: &[u8], out: &mut [u8]) -> usize {
    let mut filled = 0;
    while let [code, rest @ ..] = stored
        && !rest.is_empty()
        && filled < out.len()
    {
        let (code, room) = (usize::from(*code), &mut out[filled..]);
        let (taken, len) = match code {
            128 => (0, 0),
            ..128 => {
                let len = (code + 1).min(rest.len()).min(room.len());
                room[..len].copy_from_slice(&rest[..len]);
                (len, len)
            }
            _ => {
                let len = (257 - code).min(room.len());
                room[..len].fill(rest[0]);
                (1, len)
            }
        };
        (stored, filled) = (&rest[taken..], filled + len);
    }
    filled
}

/// Rows of bits, in which black is 1.
struct FaxRows<'a> {
    rows: std::slice::ChunksExactMut<'a, u8>,
    width: usize,
}

impl hayro_ccitt::Decoder for FaxRows<'_> {
    fn push_row(&mut self, changes: &[u32]) {
        let Some(row) = self.rows.next() else { return };
        row.fill(0);
        for black in changes.chunks(2) {
            let end = black.get(1).map_or(self.width, |&end| self.width.min(end as usize));
            (black[0] as usize..end).for_each(|x| row[x / 8] |= 0x80 >> (x % 8));
        }
    }
}

fn fax(
    stored: &[u8],
    encoding: EncodingMode,
    rows_are_byte_aligned: bool,
    width: usize,
    out: &mut [u8],
) -> Result<usize> {
    let (len, row_size) = (out.len(), width.div_ceil(8));
    let settings = DecodeSettings {
        columns: width as u32,
        rows: (len / row_size) as u32,
        end_of_block: false,
        end_of_line: false,
        rows_are_byte_aligned,
        encoding,
        strict: true,
        cancel: None,
    };
    let mut rows = FaxRows { rows: out.chunks_exact_mut(row_size), width };
    hayro_ccitt::decode(stored, &mut rows, &settings).map_err(damaged)?;
    Ok(len - rows.rows.len() * row_size)
}
