//! Text in any encoding, read as UTF-8.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use headrace_engine::{Error, Result};
use serde::Deserialize;

use crate::reader::Reader;

/// In parameters it is a name such as `utf-8`, `latin-1` or `shift_jis`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct TextEncoding(&'static Encoding);

impl TryFrom<String> for TextEncoding {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        // Python's spellings differ from the web's in their punctuation.
        let dashed = name.to_ascii_lowercase().replace('_', "-");
        let dashed = dashed.trim_end_matches("-sig");
        let spellings = [dashed, &dashed.replace('-', ""), &dashed.replace("16-", "16")];
        let found = spellings.iter().find_map(|s| Encoding::for_label_no_replacement(s.as_bytes()));
        found.map(Self).ok_or_else(|| Error::plan(format!("'{name}' is not a known encoding")))
    }
}

impl Reader {
    /// The rest as UTF-8, without a byte order mark. The mark decides the encoding, then
    /// `encoding`. UTF-8 itself is passed on unchecked, and stays [raw](Reader::is_raw).
    pub fn into_utf8(mut self, encoding: Option<TextEncoding>) -> Result<Self> {
        let head = self.peek(4)?;
        if head.starts_with(&[0xff, 0xfe, 0, 0]) || head.starts_with(&[0, 0, 0xfe, 0xff]) {
            return Err(Error::data("the text is UTF-32, which cannot be read")
                .in_file(self.file())
                .remedy("Save it as UTF-8"));
        }
        let stated = encoding.map_or(UTF_8, |encoding| encoding.0);
        let (encoding, mark) = Encoding::for_bom(head).unwrap_or((stated, 0));
        self.skip(mark as u64)?;
        if encoding == UTF_8 {
            return Ok(self);
        }
        self.through(|input| {
            Ok(Box::new(Transcoder {
                input: BufReader::with_capacity(64 << 10, input),
                decoder: encoding.new_decoder_without_bom_handling(),
                decoded: Cursor::default(),
                end: None,
            }))
        })
    }
}

/// Refuses malformed text, where the ready-made adapters would replace it.
struct Transcoder {
    input: BufReader<Reader>,
    decoder: Decoder,
    decoded: Cursor<Vec<u8>>,
    end: Option<Result<()>>,
}

impl Read for Transcoder {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.decoded.fill_buf()?.is_empty() {
            if let Some(end) = self.end.clone() {
                return Ok(end.map(|()| 0)?);
            }
            let (input, mut decoded) = (self.input.fill_buf()?, vec![0; 128 << 10]);
            let is_last = input.is_empty();
            let (result, read, written) =
                self.decoder.decode_to_utf8_without_replacement(input, &mut decoded, is_last);
            self.input.consume(read);
            decoded.truncate(written);
            self.decoded = Cursor::new(decoded);
            if let DecoderResult::Malformed(..) = result {
                let message = format!("the text is not valid {}", self.decoder.encoding().name());
                self.end = Some(Err(Error::data(message).remedy("Pass the file's encoding=")));
            } else if is_last {
                self.end = Some(Ok(()));
            }
        }
        self.decoded.read(out)
    }
}
