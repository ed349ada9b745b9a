//! The wire format of protocol buffers, read without a copy.

use crate::Error;

/// The bytes are not a message. It is empty so that results stay in registers.
#[derive(Clone, Copy, Debug)]
pub struct Malformed;

impl From<Malformed> for Error {
    fn from(_: Malformed) -> Self {
        Self::data("the bytes are not the expected protocol buffer")
            .remedy("Check what the records hold, with `headrace inspect`")
    }
}

#[derive(Clone, Copy)]
pub enum Field<'a> {
    Varint(u64),
    Fixed64(&'a [u8]),
    Bytes(&'a [u8]),
    Fixed32(&'a [u8]),
}

#[inline(always)]
pub fn read_varint(data: &mut &[u8]) -> Result<u64, Malformed> {
    if let [byte @ ..0x80, rest @ ..] = *data {
        *data = rest;
        return Ok((*byte).into());
    }
    let mut value = 0;
    for (index, &byte) in data.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *data = &data[index + 1..];
            return Ok(value);
        }
    }
    Err(Malformed)
}

#[inline(always)]
pub fn read_bytes<'a>(data: &mut &'a [u8], count: u64) -> Result<&'a [u8], Malformed> {
    data.split_off(..usize::try_from(count).map_err(|_| Malformed)?).ok_or(Malformed)
}

/// Takes the next field, with its number, off the front of a message.
#[inline(always)]
pub fn next_field<'a>(message: &mut &'a [u8]) -> Result<Option<(u64, Field<'a>)>, Malformed> {
    if message.is_empty() {
        return Ok(None);
    }
    let tag = read_varint(message)?;
    let field = match tag & 7 {
        _ if tag < 8 => return Err(Malformed),
        2 => {
            let length = read_varint(message)?;
            Field::Bytes(read_bytes(message, length)?)
        }
        0 => Field::Varint(read_varint(message)?),
        1 => Field::Fixed64(read_bytes(message, 8)?),
        5 => Field::Fixed32(read_bytes(message, 4)?),
        _ => return Err(Malformed),
    };
    Ok(Some((tag >> 3, field)))
}

/// Takes the next field `number`, which is bytes or a message, and passes over any others.
#[inline(always)]
pub fn next_bytes<'a>(message: &mut &'a [u8], number: u64) -> Result<Option<&'a [u8]>, Malformed> {
    loop {
        match next_field(message)? {
            Some((found, Field::Bytes(bytes))) if found == number => return Ok(Some(bytes)),
            Some((found, _)) if found == number => return Err(Malformed),
            Some(_) => {}
            None => return Ok(None),
        }
    }
}

/// Visits the values of one occurrence of a repeated integer field, packed or not.
#[inline(always)]
pub fn for_each_varint(field: Field<'_>, mut visit: impl FnMut(u64)) -> Result<(), Malformed> {
    match field {
        Field::Varint(value) => visit(value),
        Field::Bytes(mut packed) => {
            while !packed.is_empty() {
                visit(read_varint(&mut packed)?);
            }
        }
        _ => return Err(Malformed),
    }
    Ok(())
}

/// The bytes of one occurrence of a repeated field of `size`-byte numbers, packed or not.
#[inline(always)]
pub fn fixed_run(field: Field<'_>, size: usize) -> Result<&[u8], Malformed> {
    match field {
        Field::Bytes(run) if run.len().is_multiple_of(size) => Ok(run),
        Field::Fixed32(one) | Field::Fixed64(one) if one.len() == size => Ok(one),
        _ => Err(Malformed),
    }
}

#[inline]
pub fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
pub fn put_integer(out: &mut Vec<u8>, number: u64, value: u64) {
    put_varint(out, number << 3);
    put_varint(out, value);
}

#[inline]
pub fn put_bytes(out: &mut Vec<u8>, number: u64, bytes: &[u8]) {
    put_varint(out, number << 3 | 2);
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Adds a field that holds whatever `fill` appends.
#[inline]
pub fn put_nested<T>(out: &mut Vec<u8>, number: u64, fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    put_varint(out, number << 3 | 2);
    // Most lengths take one byte, and then nothing has to move.
    out.push(0);
    let start = out.len();
    let result = fill(out);
    match out.len() - start {
        short @ ..0x80 => out[start - 1] = short as u8,
        _ => put_long_length(out, start),
    }
    result
}

/// Writes the length of `out[start..]` before it, where one byte has been left for that.
fn put_long_length(out: &mut Vec<u8>, start: usize) {
    let end = out.len();
    put_varint(out, (end - start) as u64);
    let (mut length, size) = ([0; 10], out.len() - end);
    length[..size].copy_from_slice(&out[end..]);
    out.copy_within(start..end, start - 1 + size);
    out[start - 1..][..size].copy_from_slice(&length[..size]);
    out.pop();
}
