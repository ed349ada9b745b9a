//! The tokens of one line of JSON.
//!
//! Numbers are handed on as they were written, so that no digit is lost before their column's
//! type is known. `NaN` and `Infinity` are numbers, as Python writes them.

use std::borrow::Cow;

use headrace_engine::{Error, Result, limits};

use crate::tables::fields::quoted;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    List,
    Object,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool => "a bool",
            Self::Number => "a number",
            Self::String => "a string",
            Self::List => "a list",
            Self::Object => "an object",
        }
    }
}

pub struct Scanner<'a> {
    line: &'a str,
    position: usize,
    depth: u64,
}

impl<'a> Scanner<'a> {
    pub fn new(line: &'a str) -> Self {
        Self { line, position: 0, depth: 0 }
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        &self.line.as_bytes()[self.position..]
    }

    /// The next byte that is not white space.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.line.as_bytes().get(self.position)? {
                b' ' | b'\t' | b'\r' | b'\n' => self.position += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.position += usize::from(found);
        found
    }

    #[cold]
    fn expected(&self, what: &str) -> Error {
        let found =
            if self.rest().is_empty() { "the line's end".into() } else { quoted(self.rest()) };
        let column = self.line.char_indices().take_while(|(at, _)| *at < self.position).count() + 1;
        Error::data(format!("bad JSON at character {column}: expected {what}, found {found}"))
            .remedy("Write one whole JSON object on each line")
    }

    #[cold]
    fn bad_escape(&self) -> Error {
        let digits =
            self.line.get(self.position..).and_then(|rest| rest.strip_prefix('u')?.get(..4));
        match digits.filter(|digits| u16::from_str_radix(digits, 16).is_ok_and(|unit| unit >= 0xd800)) {
            Some(digits) => Error::data(format!(
                "a string holds the lone surrogate \\u{digits}, which is half of a character"
            ))
            .remedy("Write the text again after text.encode(errors=\"replace\").decode(), or skip such rows with ignore_errors()"),
            None => self.expected("an escape"),
        }
    }

    /// What the next value is, by its first byte.
    #[inline(always)]
    pub fn kind(&mut self) -> Result<Kind> {
        Ok(match self.peek() {
            Some(b'"') => Kind::String,
            Some(b'0'..=b'9' | b'-' | b'N' | b'I') => Kind::Number,
            Some(b'[') => Kind::List,
            Some(b'{') => Kind::Object,
            Some(b't' | b'f') => Kind::Bool,
            Some(b'n') => Kind::Null,
            _ => return Err(self.expected("a value")),
        })
    }

    /// The text of a number, a bool or null.
    pub fn word(&mut self) -> Result<&'a [u8]> {
        let rest = self.rest();
        let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let word = &rest[..rest.iter().position(|byte| !is_part(byte)).unwrap_or(rest.len())];
        let is_known =
            matches!(word, b"true" | b"false" | b"null" | b"NaN" | b"Infinity" | b"-Infinity");
        if !is_known && !is_number(word) {
            return Err(self.expected("a value"));
        }
        self.position += word.len();
        Ok(word)
    }

    /// Takes a number that `parse` can read straight from the line.
    #[inline]
    pub fn quick<T>(&mut self, parse: impl FnOnce(&[u8]) -> Option<(T, usize)>) -> Option<T> {
        let rest = self.rest();
        let (value, length) = parse(rest)?;
        let is_whole = matches!(rest.get(length), Some(b',' | b'}' | b']' | b' '))
            && rest[length - 1].is_ascii_digit();
        self.position += if is_whole { length } else { 0 };
        is_whole.then_some(value)
    }

    #[inline]
    pub fn string(&mut self) -> Result<Cow<'a, str>> {
        if !self.eat(b'"') {
            return Err(self.expected("a string in double quotes"));
        }
        let mut unescaped = String::new();
        loop {
            let Some(length) = memchr::memchr2(b'"', b'\\', self.rest()) else {
                self.position = self.line.len();
                return Err(self.expected("a closing quote"));
            };
            let (plain, is_last) =
                (&self.line[self.position..][..length], self.rest()[length] == b'"');
            self.position += length + 1;
            if is_last && unescaped.is_empty() {
                return Ok(plain.into());
            }
            if unescaped.is_empty() {
                unescaped.reserve(length + self.rest().len().min(4096));
            }
            unescaped.push_str(plain);
            if is_last {
                return Ok(unescaped.into());
            }
            let (escaped, length) = escape(self.rest()).ok_or_else(|| self.bad_escape())?;
            unescaped.push(escaped);
            self.position += length;
        }
    }

    /// Takes the next key if it is `known`, which is written with its quotes.
    #[inline]
    pub fn eat_key(&mut self, known: &[u8]) -> bool {
        self.peek();
        // Keys are short, and a call to compare them costs more than the comparing.
        let start = self.rest().get(..known.len());
        let found = start.is_some_and(|start| start.iter().zip(known).all(|(a, b)| a == b));
        self.position += if found { known.len() } else { 0 };
        found
    }

    #[inline]
    pub fn colon(&mut self) -> Result<()> {
        if self.eat(b':') { Ok(()) } else { Err(self.expected("':'")) }
    }

    pub fn key(&mut self) -> Result<Cow<'a, str>> {
        let key = self.string()?;
        self.colon().map(|()| key)
    }

    /// Calls `item` for each item of the list, or each entry of the object, that comes next.
    #[inline]
    pub fn each(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let (close, ends) =
            if self.peek() == Some(b'[') { (b']', "',' or ']'") } else { (b'}', "',' or '}'") };
        (self.position, self.depth) = (self.position + 1, self.depth + 1);
        limits::NESTING.check(self.depth)?;
        if !self.eat(close) {
            item(self)?;
            while self.eat(b',') {
                item(self)?;
            }
            if !self.eat(close) {
                return Err(self.expected(ends));
            }
        }
        self.depth -= 1;
        Ok(())
    }

    pub fn skip_value(&mut self) -> Result<()> {
        match self.kind()? {
            Kind::String => self.string().map(drop),
            Kind::List => self.each(Self::skip_value),
            Kind::Object => self.each(|scanner| scanner.key().and_then(|_| scanner.skip_value())),
            _ => self.word().map(drop),
        }
    }

    /// Calls `entry` for each entry of the object that is the whole line.
    #[inline]
    pub fn record(&mut self, entry: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        match self.kind()? {
            Kind::Object => self.each(entry)?,
            other => {
                return Err(Error::data(format!("the line holds {}, not an object", other.name()))
                    .remedy("Write one object on each line, with no list around them"));
            }
        }
        if self.peek().is_some() { Err(self.expected("the line's end")) } else { Ok(()) }
    }
}

fn is_number(word: &[u8]) -> bool {
    let digits = word.strip_prefix(b"-").unwrap_or(word);
    digits.first().is_some_and(u8::is_ascii_digit)
        && digits.last().is_some_and(u8::is_ascii_digit)
        && !matches!(digits, [b'0', b'0'..=b'9', ..])
        && fast_float2::parse::<f64, _>(word).is_ok()
}

/// The character that the text after a backslash stands for, and how long that text is.
fn escape(text: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let mut digits = text.get(at..at + 4)?.iter();
        digits.try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)?))
    };
    let plain = match *text.first()? {
        byte @ (b'"' | b'\\' | b'/') => byte,
        b'b' => 8,
        b'f' => 12,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'u' => {
            let first = unit(1)?;
            if let Some(single) = char::from_u32(first) {
                return Some((single, 5));
            }
            let second = unit(7).filter(|_| &text[5..7] == b"\\u")?;
            return Some((char::decode_utf16([first as u16, second as u16]).next()?.ok()?, 11));
        }
        _ => return None,
    };
    Some((plain.into(), 1))
}
