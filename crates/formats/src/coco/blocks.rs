//! Walks a JSON document of any size a block at a time, so that its text is never all in memory.

use std::fmt::Display;
use std::io::Read;

use headrace_engine::runtime::check_cancelled;
use headrace_engine::{Error, Result, limits};
use serde::de::DeserializeOwned;

/// At least this much text lies ahead of a value that is about to be parsed.
const LOOK_AHEAD: usize = 256 << 10;
const BLOCK: usize = 4 << 20;

pub struct Blocks<R> {
    input: R,
    text: Vec<u8>,
    /// How much of `text` is used up.
    used: usize,
    has_ended: bool,
}

fn malformed(reason: impl Display) -> Error {
    Error::data(format!("not COCO annotations: {reason}")).remedy(
        "Pass a JSON object with the lists \"images\", \"annotations\" and \"categories\", \
         such as instances_val2017.json",
    )
}

impl<R: Read> Blocks<R> {
    pub fn new(input: R) -> Self {
        Self { input, text: Vec::new(), used: 0, has_ended: false }
    }

    /// The text that is not used up: at least `count` bytes of it, unless the document is shorter.
    fn ahead(&mut self, count: usize) -> Result<&[u8]> {
        if self.text.len() - self.used < count && !self.has_ended {
            check_cancelled()?;
            self.text.drain(..std::mem::take(&mut self.used));
            let wanted = count.max(BLOCK) - self.text.len();
            let read = self.input.by_ref().take(wanted as u64).read_to_end(&mut self.text)?;
            self.has_ended = read < wanted;
        }
        Ok(&self.text[self.used..])
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            match self.ahead(1)?.first() {
                Some(byte) if byte.is_ascii_whitespace() => self.used += 1,
                next => return Ok(next.copied()),
            }
        }
    }

    fn accept(&mut self, mark: u8) -> Result<bool> {
        let is_there = self.peek()? == Some(mark);
        self.used += usize::from(is_there);
        Ok(is_there)
    }

    fn expect(&mut self, mark: u8) -> Result<()> {
        if self.accept(mark)? {
            return Ok(());
        }
        Err(malformed(match self.peek()? {
            Some(found) => format!("expected `{}`, found `{}`", mark as char, found.escape_ascii()),
            None => "the file ends too soon".into(),
        }))
    }

    pub fn value<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut count = LOOK_AHEAD;
        loop {
            let text = self.ahead(count)?;
            let mut values = serde_json::Deserializer::from_slice(text).into_iter();
            let (value, len, had) = (values.next(), values.byte_offset(), text.len());
            match value {
                Some(Ok(value)) => {
                    self.used += len;
                    return Ok(value);
                }
                Some(Err(error)) if !error.is_eof() => {
                    // Its line and column would count from the start of the value.
                    let reason = error.to_string();
                    return Err(malformed(
                        reason.rsplit_once(" at line").map_or(&*reason, |r| r.0),
                    ));
                }
                _ if self.has_ended => return Err(malformed("the file ends too soon")),
                _ => limits::RECORD_BYTES.check(had as u64)?,
            }
            count = 2 * had;
        }
    }

    fn each_within(
        &mut self,
        [open, close]: [u8; 2],
        mut visit: impl FnMut(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        self.expect(open)?;
        let mut number = 0;
        while !self.accept(close)? {
            if number > 0 {
                self.expect(b',')?;
            }
            visit(self, number)?;
            number += 1;
        }
        Ok(())
    }

    /// Reads the whole document, an object. `visit` is given each key, and must read its value.
    pub fn each_entry(
        mut self,
        mut visit: impl FnMut(&mut Self, &str) -> Result<()>,
    ) -> Result<()> {
        self.each_within(*b"{}", |blocks, _| {
            let key: String = blocks.value()?;
            blocks.expect(b':')?;
            visit(blocks, &key)
        })?;
        self.peek()?.map_or(Ok(()), |_| Err(malformed("more text follows the JSON object")))
    }

    /// Reads the list that is called `name`. `null` has no items.
    pub fn each_item<T: DeserializeOwned>(
        &mut self,
        name: &str,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        if self.peek()? == Some(b'n') {
            return self.value();
        }
        self.each_within(*b"[]", |blocks, number| {
            let taken = blocks.value().and_then(&mut take);
            taken.map_err(|error| error.at(format_args!("{name}[{number}]")))
        })
    }
}
