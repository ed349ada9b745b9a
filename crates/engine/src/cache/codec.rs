//! Elements as bytes. Reading them runs no code, and allocates little more than it is given.

use std::collections::HashMap;
use std::sync::Arc;

use super::compact::{self, Channels, Compact, Form, MOST_CHANNELS, Narrowing, Palette, Paletted};
use super::compact::{TABLE_LEN, Table};
use super::wire::{Cursor, Put, damaged};
use crate::sync::{Mutex, RwLock};
use crate::{
    Blob, DType, Error, FileName, Id, Layout, NamedTuple, Objects, Opaque, Origin, Result, Shape,
    Tensor, Value, Wrapped, limits,
};

/// A value's first byte. Stored files rely on these, and on the order of [`DTYPES`].
mod tag {
    pub const NONE: u8 = 0;
    pub const BYTES: u8 = 1;
    pub const STR: u8 = 2;
    pub const OBJECTS: u8 = 3;
    pub const TUPLE: u8 = 4;
    pub const KEYED: u8 = 5;
    pub const OPAQUE: u8 = 6;
    pub const LIST: u8 = 7;
    pub const PARTS: u8 = 8;
    /// An array's origin, and then the array.
    pub const ORIGIN: u8 = 9;
    pub const WRAPPED: u8 = 10;
    // These have the dtype in their low bits.
    pub const SCALAR: u8 = 0x10;
    pub const ARRAY: u8 = 0x20;
    pub const NARROWED: u8 = 0x30;
    pub const PALETTED: u8 = 0x40;
}

const DTYPES: [DType; 13] = {
    use DType::*;
    [Bool, U8, U16, U32, U64, I8, I16, I32, I64, F16, BF16, F32, F64]
};
const MOST_AXES: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// For another process, at once. The host language carries the opaque values.
    Message,
    /// For keeping in memory. Opaque values are copied on the way in and out.
    Memory,
    /// For a file, which takes no opaque values.
    File,
}

/// Writes and reads values. What many of them share is kept once, in a dictionary that only grows.
pub struct Codec {
    purpose: Purpose,
    dictionary: RwLock<Dictionary>,
    numbers: Mutex<Numbers>,
}

#[derive(Default)]
struct Dictionary {
    layouts: Vec<Layout>,
    tables: Vec<Table>,
    files: Vec<FileName>,
    opaques: Vec<Arc<dyn Opaque>>,
}

/// Finds things in the dictionary, for writing.
#[derive(Default)]
struct Numbers {
    layouts: HashMap<(Option<String>, crate::Keys), usize>,
    last_layout: usize,
    /// By which array of the element, and which channel of how many.
    tables: HashMap<(usize, usize, usize), (usize, Palette)>,
    files: HashMap<&'static str, usize>,
    opaque_bytes: usize,
}

fn entry<T: Clone>(entries: &[T], number: usize) -> Result<T> {
    entries.get(number).cloned().ok_or_else(|| damaged("a value refers to nothing"))
}

fn put_shape(shape: &[usize], out: &mut Vec<u8>) {
    out.put_number(shape.len() as u64);
    shape.iter().for_each(|&size| out.put_number(size as u64));
}

/// A shape, and its number of items.
fn read_shape(input: &mut Cursor) -> Result<(Shape, usize)> {
    let shape: Shape = (0..input.count()?).map(|_| input.size()).collect::<Result<_>>()?;
    let bound =
        shape.iter().try_fold(8isize, |all, &size| all.checked_mul(size.max(1).try_into().ok()?));
    if shape.is_empty() || shape.len() > MOST_AXES || bound.is_none() {
        return Err(damaged("a shape is impossible"));
    }
    let count = shape.iter().product();
    Ok((shape, count))
}

fn put_table(values: &[u64], size: usize, out: &mut Vec<u8>) {
    out.put_number(values.len() as u64);
    values.iter().for_each(|bits| out.extend_from_slice(&bits.to_le_bytes()[..size]));
}

fn read_table(input: &mut Cursor, size: usize) -> Result<Table> {
    let bits = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
    input.list(|input| input.take(size).map(bits)).map(Arc::new)
}

impl Codec {
    pub(super) fn new(purpose: Purpose) -> Self {
        Self { purpose, dictionary: RwLock::default(), numbers: Mutex::default() }
    }

    /// A codec that spends no time on making arrays smaller.
    pub fn for_message() -> Self {
        Self::new(Purpose::Message)
    }

    /// Appends `value`. Arrays are aligned relative to the start of `out`.
    pub fn write(&self, value: &Value, out: &mut Vec<u8>) -> Result<()> {
        self.write_part(value, &mut 0, out)
    }

    /// `arrays` counts the element's arrays so far.
    fn write_part(&self, value: &Value, arrays: &mut usize, out: &mut Vec<u8>) -> Result<()> {
        match value {
            Value::Failed(error) => return Err(error.clone()),
            Value::None => out.push(tag::NONE),
            Value::Tensor(_) | Value::Lazy(_) => {
                if value.origin() != Origin::Native {
                    out.push(tag::ORIGIN);
                    out.put_number(value.origin().number().into());
                }
                self.write_array(&value.to_tensor()?, arrays, out);
            }
            Value::Bytes(Blob { data, file }) => {
                out.push(tag::BYTES);
                out.put_bytes(file.as_deref().unwrap_or("").as_bytes());
                out.put_bytes(data);
            }
            Value::Str(text) => {
                out.push(tag::STR);
                out.put_bytes(text.as_bytes());
            }
            Value::Objects(objects) => {
                out.push(tag::OBJECTS);
                put_shape(&objects.shape, out);
                objects.items.iter().try_for_each(|item| self.write_part(item, arrays, out))?;
            }
            Value::Nest(layout, items) => {
                let (tag, number) = match (layout, layout.keys()) {
                    (Layout::List, _) => (tag::LIST, items.len()),
                    (Layout::Parts, _) => (tag::PARTS, items.len()),
                    (_, None) => (tag::TUPLE, items.len()),
                    (_, Some(keys)) => (tag::KEYED, self.layout_number(layout, keys)),
                };
                out.push(tag);
                out.put_number(number as u64);
                items.iter().try_for_each(|item| self.write_part(item, arrays, out))?;
            }
            Value::Opaque(_) if let Some(wrapped) = value.opaque::<Wrapped>() => {
                out.push(tag::WRAPPED);
                out.put_bytes(wrapped.kind.as_bytes());
                self.write_part(&wrapped.contents, arrays, out)?;
            }
            Value::Opaque(opaque) if self.purpose == Purpose::File => {
                let plain = opaque.for_file()?.ok_or_else(|| {
                    Error::wrong_type(format!(
                        "a {} cannot be stored in a file",
                        opaque.type_name()
                    ))
                    .remedy("Turn it into arrays, bytes or strings in a map before this step")
                })?;
                self.write_part(&plain, arrays, out)?;
            }
            Value::Opaque(opaque) => {
                let kept = self.private(opaque.clone())?;
                self.numbers.lock().opaque_bytes += kept.held_bytes();
                let opaques = &mut self.dictionary.write().opaques;
                out.push(tag::OPAQUE);
                out.put_number(opaques.len() as u64);
                opaques.push(kept);
            }
        }
        Ok(())
    }

    fn private(&self, opaque: Arc<dyn Opaque>) -> Result<Arc<dyn Opaque>> {
        let copy = if self.purpose == Purpose::Memory { opaque.duplicate()? } else { None };
        Ok(copy.unwrap_or(opaque))
    }

    fn layout_number(&self, layout: &Layout, keys: &crate::Keys) -> usize {
        let mut numbers = self.numbers.lock();
        if self.dictionary.read().layouts.get(numbers.last_layout) == Some(layout) {
            return numbers.last_layout;
        }
        let name = if let Layout::Named(named) = layout { Some(named.name.clone()) } else { None };
        numbers.last_layout = *numbers.layouts.entry((name, keys.clone())).or_insert_with(|| {
            let layouts = &mut self.dictionary.write().layouts;
            layouts.push(match layout {
                // A later run will not have the class, so this one does without it too.
                Layout::Named(named) if self.purpose == Purpose::File => {
                    Layout::Named(Arc::new(NamedTuple {
                        name: named.name.clone(),
                        fields: keys.clone(),
                        class: Value::None,
                    }))
                }
                _ => layout.clone(),
            });
            layouts.len() - 1
        });
        numbers.last_layout
    }

    fn write_array(&self, tensor: &Tensor, arrays: &mut usize, out: &mut Vec<u8>) {
        let (dtype, size) = (tensor.dtype(), tensor.dtype().size());
        let code = DTYPES.iter().position(|known| *known == dtype).expect("all are listed") as u8;
        if tensor.shape().is_empty() {
            out.push(tag::SCALAR | code);
            out.extend_from_slice(tensor.bytes());
            return;
        }
        *arrays += 1;
        let begin = |tag: u8, out: &mut Vec<u8>| {
            out.push(tag | code);
            put_shape(tensor.shape(), out);
        };
        if self.purpose != Purpose::Message {
            if let Some(narrowing) = Narrowing::of(tensor) {
                begin(tag::NARROWED, out);
                out.push(narrowing.width as u8);
                out.put_number(narrowing.base);
                let start = out.len();
                out.resize(start + tensor.count() * narrowing.width, 0);
                return narrowing.narrow(tensor, &mut out[start..]);
            }
            if let Some(paletted) = Paletted::of(tensor) {
                let start = out.len();
                begin(tag::PALETTED, out);
                self.write_paletted(&paletted, *arrays, size, out);
                if out.len() - start <= tensor.bytes().len() / 4 * 3 {
                    return;
                }
                out.truncate(start);
            }
        }
        begin(tag::ARRAY, out);
        let padding = (out.len() + 1).next_multiple_of(size) - (out.len() + 1);
        out.put_bytes(&[0; 8][..padding]);
        out.extend_from_slice(tensor.bytes());
    }

    /// Uses the tables that earlier elements built up, where this one's values fit into them.
    fn write_paletted(&self, paletted: &Paletted, array: usize, size: usize, out: &mut Vec<u8>) {
        const MOST_SHARING_ARRAYS: usize = 64;
        let Paletted { channels, palettes, codes } = paletted;
        out.put_number(channels.count as u64);
        out.put_number(channels.run as u64);
        let mut recodings = Vec::new();
        for (channel, own) in palettes.iter().enumerate() {
            let mut numbers = self.numbers.lock();
            let place = (array.min(MOST_SHARING_ARRAYS), channel, channels.count);
            let (number, shared) = numbers.tables.entry(place).or_insert_with(|| {
                let tables = &mut self.dictionary.write().tables;
                tables.push(Table::default());
                (tables.len() - 1, Palette::default())
            });
            let known = shared.values.len();
            let recoding = shared.absorb(own);
            if shared.values.len() > known {
                self.dictionary.write().tables[*number] = Arc::new(shared.values.clone());
            }
            out.put_number(recoding.map_or(0, |_| *number as u64 + 1));
            if recoding.is_none() {
                put_table(&own.values, size, out);
            }
            recodings.push(
                recoding.unwrap_or(std::array::from_fn::<_, TABLE_LEN, _>(|code| code as u8)),
            );
        }
        let start = out.len();
        out.resize(start + codes.len(), 0);
        compact::look_up(codes, *channels, &recodings, &mut out[start..]);
    }

    /// The next value. Its large parts are views of the input, and its arrays may be lazy.
    pub fn read(&self, input: &mut Cursor) -> Result<Value> {
        self.read_part(input, 0)
    }

    fn read_part(&self, input: &mut Cursor, depth: u64) -> Result<Value> {
        let items = |count: usize, input: &mut Cursor| -> Result<Vec<Value>> {
            limits::NESTING.check(depth)?;
            (0..count).map(|_| self.read_part(input, depth + 1)).collect()
        };
        Ok(match input.byte()? {
            tag::NONE => Value::None,
            tag::BYTES => {
                let file = Some(input.text()?).filter(|file| !file.is_empty()).map(Arc::from);
                let len = input.size()?;
                Value::Bytes(Blob { data: input.share(len)?, file })
            }
            tag::STR => input.text()?.into(),
            tag::OBJECTS => {
                let (shape, count) = read_shape(input)?;
                Value::Objects(Arc::new(Objects { shape, items: items(count, input)? }))
            }
            tag::TUPLE => Value::Nest(Layout::Tuple, items(input.count()?, input)?),
            tag::LIST => Value::Nest(Layout::List, items(input.count()?, input)?),
            tag::PARTS => Value::Nest(Layout::Parts, items(input.count()?, input)?),
            tag::ORIGIN => {
                let origin = Origin::from_number(input.number()?)?;
                items(1, input)?.remove(0).with_origin(origin)
            }
            tag::WRAPPED => {
                let kind = input.text()?.to_owned();
                Wrapped::value(&kind, items(1, input)?.remove(0))
            }
            tag::KEYED => {
                let layout = entry(&self.dictionary.read().layouts, input.size()?)?;
                let items = items(layout.keys().map_or(0, |keys| keys.len()), input)?;
                Value::Nest(layout, items)
            }
            tag::OPAQUE => {
                let kept = entry(&self.dictionary.read().opaques, input.size()?)?;
                Value::Opaque(self.private(kept)?)
            }
            tag => self.read_array(tag & 0xf0, entry(&DTYPES, usize::from(tag & 0x0f))?, input)?,
        })
    }

    fn read_array(&self, tag: u8, dtype: DType, input: &mut Cursor) -> Result<Value> {
        if tag == tag::SCALAR {
            return Tensor::from_bytes(dtype, &[], input.take(dtype.size())?).map(Value::from);
        }
        let (shape, count) = read_shape(input)?;
        let (form, width) = match tag {
            tag::ARRAY => {
                input.bytes()?;
                let items = input.share(count * dtype.size())?;
                return Tensor::from_shared(dtype, &shape, items).map(Value::from);
            }
            tag::NARROWED => {
                let (width, base) = (usize::from(input.byte()?), input.number()?);
                if !width.is_power_of_two() || width >= dtype.size() {
                    return Err(damaged("integers have an impossible width"));
                }
                (Form::Narrowed(Narrowing { base, width }), width)
            }
            tag::PALETTED => {
                let channels = Channels { count: input.size()?, run: input.size()? };
                if !(1..=MOST_CHANNELS).contains(&channels.count)
                    || !(1..=count).contains(&channels.run)
                    || count % (channels.count * channels.run) != 0
                {
                    return Err(damaged("an array has impossible channels"));
                }
                let tables = (0..channels.count).map(|_| match input.size()?.checked_sub(1) {
                    Some(number) => entry(&self.dictionary.read().tables, number),
                    None => read_table(input, dtype.size()),
                });
                (Form::Paletted(channels, tables.collect::<Result<_>>()?), 1)
            }
            _ => return Err(damaged("a value is of no known kind")),
        };
        Ok(Value::Lazy(Arc::new(Compact {
            dtype,
            shape,
            form,
            codes: input.share(count * width)?,
        })))
    }

    /// Most ids follow from the position, and take one byte.
    pub(super) fn write_id(&self, id: Id, position: u64, out: &mut Vec<u8>) {
        if id == Id::at(position) {
            return out.push(0);
        }
        out.put_number(id.file.map_or(1, |file| {
            2 + *self.numbers.lock().files.entry(file.as_str()).or_insert_with(|| {
                let files = &mut self.dictionary.write().files;
                files.push(file);
                files.len() - 1
            }) as u64
        }));
        out.put_number(id.record);
        out.put_number(id.key ^ id.record);
    }

    pub(super) fn read_id(&self, position: u64, input: &mut Cursor) -> Result<Id> {
        let file = match input.size()? {
            0 => return Ok(Id::at(position)),
            1 => None,
            number => Some(entry(&self.dictionary.read().files, number - 2)?),
        };
        let record = input.number()?;
        Ok(Id { key: input.number()? ^ record, record, file })
    }

    /// The memory that opaque values hold, which the records do not show.
    pub(super) fn opaque_bytes(&self) -> usize {
        self.numbers.lock().opaque_bytes
    }

    /// Appends the dictionary, and returns its opaque values for the caller to carry.
    pub fn write_dictionary(&self, out: &mut Vec<u8>) -> Vec<Arc<dyn Opaque>> {
        let Dictionary { layouts, tables, files, opaques } = &*self.dictionary.read();
        let mut opaques = opaques.clone();
        out.put_number(layouts.len() as u64);
        for layout in layouts {
            let keys = layout.keys().map_or(&[][..], |keys| keys);
            out.put_number(keys.len() as u64);
            keys.iter().for_each(|key| out.put_bytes(key.as_bytes()));
            let Layout::Named(named) = layout else {
                out.push(0);
                continue;
            };
            if let Value::Opaque(class) = &named.class {
                out.put_number(2 + opaques.len() as u64);
                opaques.push(class.clone());
            } else {
                out.push(1);
            }
            out.put_bytes(named.name.as_bytes());
        }
        out.put_number(tables.len() as u64);
        tables.iter().for_each(|table| put_table(table, size_of::<u64>(), out));
        out.put_number(files.len() as u64);
        files.iter().for_each(|file| out.put_bytes(file.as_str().as_bytes()));
        opaques
    }

    /// A codec that reads the values which were written with this dictionary.
    pub fn read_dictionary(input: &mut Cursor, opaques: Vec<Arc<dyn Opaque>>) -> Result<Self> {
        let layouts = input.list(|input| {
            let fields = input.list(|input| input.text().map(Arc::from))?.into();
            let class = match input.size()? {
                0 => return Ok(Layout::Dict(fields)),
                1 => Value::None,
                number => Value::Opaque(entry(&opaques, number - 2)?),
            };
            Ok(Layout::Named(Arc::new(NamedTuple { name: input.text()?.into(), fields, class })))
        })?;
        let tables = input.list(|input| read_table(input, size_of::<u64>()))?;
        let files = input.list(|input| input.text().map(FileName::new))?;
        let dictionary = RwLock::new(Dictionary { layouts, tables, files, opaques });
        Ok(Self { dictionary, ..Self::for_message() })
    }
}
