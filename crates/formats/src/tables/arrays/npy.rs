//! NumPy's `.npy`: a header that is a Python dict, then the items.

use bytes::Bytes;
use headrace_engine::{Buffer, DType, Error, Result, Tensor, Value, limits, shape_text};

use super::{damaged, swap_bytes};
use crate::tables::cells::shaped;
use crate::tables::fields::quoted;

#[derive(Clone, Copy, PartialEq)]
enum Item {
    Number(DType),
    Bytes,
    /// UTF-32.
    Text,
}

struct Header {
    item: Item,
    item_size: usize,
    is_swapped: bool,
    is_fortran: bool,
    shape: Vec<usize>,
}

/// The array in a `.npy` file. It shares the file's memory where the layout allows.
pub fn decode_npy(contents: &Bytes) -> Result<Value> {
    let (length, start) = match contents.strip_prefix(b"\x93NUMPY") {
        Some(&[1, _, a, b, ..]) => (u16::from_le_bytes([a, b]) as usize, 10),
        Some(&[2 | 3, _, a, b, c, d, ..]) => (u32::from_le_bytes([a, b, c, d]) as usize, 12),
        Some(_) => return Err(damaged("the .npy header is cut, or of an unknown version")),
        None if contents.starts_with(b"PK") => {
            return Err(Error::data("this is a .npz archive").remedy("Use io.decode_npz"));
        }
        None => return Err(Error::data("not a .npy file").remedy("Check the path and the format")),
    };
    let text = contents[start..].get(..length).ok_or_else(|| damaged("the .npy header is cut"))?;
    let header = Header::parse(&String::from_utf8_lossy(text))?;
    let (shape, mut items) = (&header.shape, contents.slice(start + length..));
    // A size of zero must not hide others that NumPy could never hold.
    let sizes = shape.iter().filter(|&&size| size > 0);
    let size = sizes.copied().try_fold(header.item_size, usize::checked_mul);
    let size = size.filter(|&size| isize::try_from(size).is_ok());
    if size.map(|size| if shape.contains(&0) { 0 } else { size }) != Some(items.len()) {
        let (shape, found) = (shape_text(shape), items.len());
        return Err(damaged(format!("{found} bytes do not make an array of shape {shape}")));
    }
    if header.is_swapped || (header.is_fortran && shape.len() > 1) {
        items = header.rearranged(&items)?;
    }
    let strings = items.chunks_exact(header.item_size);
    let strings = match header.item {
        Item::Number(DType::Bool) if items.iter().any(|&byte| byte > 1) => {
            let truths = Vec::from_iter(items.iter().map(|&byte| byte.min(1)));
            return Ok(Tensor::from_bytes(DType::Bool, shape, &truths)?.into());
        }
        Item::Number(dtype) => return Ok(Tensor::from_shared(dtype, shape, items)?.into()),
        Item::Bytes => strings.map(|item| Value::bytes(items.slice_ref(unpadded(item)))).collect(),
        Item::Text => strings.map(utf32).collect::<Result<_>>()?,
    };
    Ok(shaped(shape, strings))
}

fn unpadded(item: &[u8]) -> &[u8] {
    &item[..item.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

fn utf32(item: &[u8]) -> Result<Value> {
    let chars = item.as_chunks().0.iter().map(|&unit| char::from_u32(u32::from_ne_bytes(unit)));
    let text = chars.collect::<Option<String>>().ok_or_else(|| damaged("a string is not text"))?;
    Ok(text.trim_end_matches('\0').into())
}

impl Header {
    fn parse(text: &str) -> Result<Self> {
        let malformed = || damaged(format!("the .npy header {} is malformed", quoted(text)));
        let entry = |key: &str| {
            let after =
                text.split_once(key).map(|(_, after)| after.trim_start_matches(['\'', '"']));
            after.and_then(|after| after.trim_start().strip_prefix(':')).map(str::trim_start)
        };
        let descr = entry("descr").ok_or_else(malformed)?;
        if descr.starts_with('[') {
            return Err(Error::wrong_type("the array has a structured dtype")
                .remedy("Save its fields as separate arrays, with np.savez"));
        }
        let descr = descr.split(['\'', '"']).nth(1).ok_or_else(malformed)?;
        let (item, item_size) = Self::item(descr)?;
        let is_fortran = match entry("fortran_order") {
            Some(value) if value.starts_with("True") => true,
            Some(value) if value.starts_with("False") => false,
            _ => return Err(malformed()),
        };
        let sizes = entry("shape").and_then(|value| value.strip_prefix('(')?.split_once(')'));
        let sizes = sizes.ok_or_else(malformed)?.0.trim().split_terminator(',');
        // Python 2 wrote `3L`.
        let shape = sizes.map(|size| size.trim().trim_end_matches('L').parse().ok());
        let shape: Vec<usize> = shape.collect::<Option<_>>().ok_or_else(malformed)?;
        limits::NESTING.check(shape.len() as u64)?;
        let is_swapped = descr.starts_with(if cfg!(target_endian = "big") { '<' } else { '>' });
        Ok(Self { item, item_size, is_swapped, is_fortran, shape })
    }

    fn item(descr: &str) -> Result<(Item, usize)> {
        let mut code = descr.trim_start_matches(['<', '>', '|', '=']).chars();
        let (kind, size) = (code.next(), code.as_str().parse::<u32>().unwrap_or(0) as usize);
        let number = |family: &str| {
            DType::from_name(&format!("{family}{}", 8 * size)).map(|d| (Item::Number(d), size))
        };
        let (found, remedy) = match kind {
            Some('b') if size == 1 => return Ok((Item::Number(DType::Bool), 1)),
            Some('S') if size > 0 => return Ok((Item::Bytes, size)),
            Some('U') if size > 0 => return Ok((Item::Text, 4 * size)),
            Some('i') => (number("int"), "Save it as int64"),
            Some('u') => (number("uint"), "Save it as uint64"),
            Some('f') => (number("float"), "Save it as float64"),
            Some('c') => (None, "Save its real and imaginary parts as floats"),
            Some('M' | 'm') => (None, "Save the times as int64"),
            Some('O') => (None, "Objects are pickled, which can run code; save numbers or strings"),
            _ => (None, "Save numbers or strings"),
        };
        found.ok_or_else(|| {
            Error::wrong_type(format!("the dtype {} cannot be read", quoted(descr))).remedy(remedy)
        })
    }

    /// The items in C order and in the machine's byte order.
    fn rearranged(&self, items: &[u8]) -> Result<Bytes> {
        let (mut out, size) = (Buffer::new(items.len())?, self.item_size);
        if self.is_fortran && !items.is_empty() {
            let mut stride = size;
            let axes = self.shape.iter().map(|&len| {
                stride *= len;
                (len, stride / len)
            });
            let axes: Vec<_> = axes.collect();
            // Constant sizes turn each copy into one move.
            match size {
                1 => transpose(items, &mut out, &axes, 1),
                4 => transpose(items, &mut out, &axes, 4),
                8 => transpose(items, &mut out, &axes, 8),
                _ => transpose(items, &mut out, &axes, size),
            }
        } else {
            out.copy_from_slice(items);
        }
        match self.item {
            Item::Number(_) if self.is_swapped => swap_bytes(&mut out, size),
            Item::Text if self.is_swapped => swap_bytes(&mut out, 4),
            _ => {}
        }
        Ok(out.into_bytes())
    }
}

/// Fills `out` in C order from `items`, whose `axes` are each a length and a stride in bytes.
#[inline(always)]
fn transpose(items: &[u8], out: &mut [u8], axes: &[(usize, usize)], size: usize) {
    let (&(len, stride), outer) = axes.split_last().unwrap_or((&(1, size), &[]));
    for (mut row, out) in out.chunks_exact_mut(len * size).enumerate() {
        let mut start = 0;
        for (len, stride) in outer.iter().rev() {
            (start, row) = (start + row % len * stride, row / len);
        }
        for (index, out) in out.chunks_exact_mut(size).enumerate() {
            out.copy_from_slice(&items[start + index * stride..][..size]);
        }
    }
}
