//! Jinja as `transformers` sets it up, and the values that it renders.

use std::fmt::Write as _;

use headrace_engine::{DType, Json, Result, Value, Wrapped};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{AutoEscape, Environment, Error, ErrorKind, Value as Jinja};

use crate::text::{as_bytes, utf8};

fn failure(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.into())
}

/// The value as Python's `str` has it, which writes small and large floats with an exponent.
fn python_text(value: &Jinja) -> String {
    let is_float = value.is_number() && !value.is_integer();
    let number = is_float.then(|| f64::try_from(value.clone()).ok()).flatten();
    let short = number.map(|number| format!("{number:e}")).unwrap_or_default();
    match short.split_once('e').map(|(digits, power)| (digits, power.parse::<i32>())) {
        Some((digits, Ok(power))) if !(-4..16).contains(&power) => format!("{digits}e{power:+03}"),
        _ => value.to_string(),
    }
}

pub fn environment() -> Result<Environment<'static>, Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.set_formatter(|out, _, value| {
        let written = match value.as_str() {
            Some(text) => out.write_str(text),
            None => out.write_str(&python_text(value)),
        };
        written.map_err(Error::from)
    });
    environment.add_filter("string", python_text);
    environment.add_filter("tojson", to_json);
    environment.add_function("raise_exception", |message: &Jinja| {
        Err::<Jinja, _>(failure(message.to_string()))
    });
    environment.add_function("strftime_now", |format: &str| {
        let mut text = String::new();
        let written = write!(text, "{}", chrono::Local::now().format(format));
        written.map(|()| text).map_err(|_| failure("bad format for strftime_now"))
    });
    // These two differ from Python's.
    environment.add_test("iterable", |value: &Jinja| !value.is_none() && value.try_iter().is_ok());
    environment.add_test("sequence", |value: &Jinja| value.is_undefined() || value.len().is_some());
    Ok(environment)
}

/// What Python's `json.dumps` is told.
struct Style {
    is_ascii: bool,
    sorts: bool,
    indent: Option<String>,
    comma: String,
    colon: String,
}

fn to_json(value: &Jinja, is_ascii: Option<Jinja>, options: Kwargs) -> Result<String, Error> {
    let option = |name: &'static str| options.get::<Option<Jinja>>(name);
    let indent = option("indent")?.map(|indent| {
        indent.as_usize().map_or_else(|| indent.to_string(), |n| " ".repeat(n.min(256)))
    });
    let (comma, colon) = match option("separators")? {
        Some(both) => {
            (both.get_item_by_index(0)?.to_string(), both.get_item_by_index(1)?.to_string())
        }
        None => (if indent.is_some() { "," } else { ", " }.into(), ": ".into()),
    };
    let style = Style {
        is_ascii: is_ascii.or(option("ensure_ascii")?).is_some_and(|flag| flag.is_true()),
        sorts: option("sort_keys")?.is_some_and(|flag| flag.is_true()),
        indent,
        comma,
        colon,
    };
    options.assert_all_used()?;
    let mut text = String::new();
    style.write(value, 0, &mut text).map(|()| text)
}

impl Style {
    const DEEPEST: usize = 200;

    fn write(&self, value: &Jinja, depth: usize, out: &mut String) -> Result<(), Error> {
        match value.kind() {
            ValueKind::None => *out += "null",
            ValueKind::Bool => *out += if value.is_true() { "true" } else { "false" },
            ValueKind::Number => {
                *out += &python_text(value).replace("inf", "Infinity").replace("nan", "NaN")
            }
            ValueKind::String => self.quote(value.as_str().unwrap_or_default(), out),
            kind @ (ValueKind::Seq | ValueKind::Iterable | ValueKind::Map)
                if depth < Self::DEEPEST =>
            {
                let (is_map, mut items) =
                    (kind == ValueKind::Map, Vec::from_iter(value.try_iter()?));
                if is_map && self.sorts {
                    items.sort();
                }
                out.push(if is_map { '{' } else { '[' });
                for (index, item) in items.iter().enumerate() {
                    *out += if index > 0 { self.comma.as_str() } else { "" };
                    self.new_line(depth + 1, out);
                    if is_map {
                        self.quote(&item.to_string(), out);
                        *out += &self.colon;
                        self.write(&value.get_item(item)?, depth + 1, out)?;
                    } else {
                        self.write(item, depth + 1, out)?;
                    }
                }
                if !items.is_empty() {
                    self.new_line(depth, out);
                }
                out.push(if is_map { '}' } else { ']' });
            }
            kind => return Err(failure(format!("a value that is {kind} has no form in JSON"))),
        }
        Ok(())
    }

    fn new_line(&self, depth: usize, out: &mut String) {
        if let Some(indent) = &self.indent {
            out.push('\n');
            *out += &indent.repeat(depth);
        }
    }

    fn quote(&self, text: &str, out: &mut String) {
        let quoted = Json::from(text).to_string();
        if !self.is_ascii {
            return out.push_str(&quoted);
        }
        for unit in quoted.encode_utf16() {
            match u8::try_from(unit) {
                Ok(byte @ ..0x7f) => out.push(byte.into()),
                _ => _ = write!(out, "\\u{unit:04x}"),
            }
        }
    }
}

pub fn from_json(json: &Json) -> Jinja {
    match json {
        Json::Null => Jinja::from(()),
        Json::Bool(truth) => Jinja::from(*truth),
        Json::Number(number) => match number.as_i128() {
            Some(integer) => Jinja::from(integer),
            None => Jinja::from(number.as_f64().unwrap_or(f64::NAN)),
        },
        Json::String(text) => Jinja::from(text),
        Json::Array(items) => items.iter().map(from_json).collect(),
        Json::Object(entries) => {
            Jinja::from_pairs(entries.iter().map(|(key, it)| (key, from_json(it))))
        }
    }
}

/// `items` as nested lists of this `shape`.
fn shaped(items: &[Jinja], shape: &[usize]) -> Jinja {
    let [rows, inner @ ..] = shape else { return items[0].clone() };
    let size: usize = inner.iter().product();
    (0..*rows).map(|row| shaped(&items[row * size..][..size], inner)).collect()
}

pub fn from_value(value: &Value) -> Result<Jinja> {
    let each = |items: &[Value]| items.iter().map(from_value).collect::<Result<Vec<_>>>();
    Ok(match value {
        Value::None => Jinja::from(()),
        Value::Nest(layout, items) => match layout.keys() {
            Some(keys) => Jinja::from_pairs(keys.iter().zip(each(items)?)),
            None => Jinja::from(each(items)?),
        },
        Value::Objects(objects) => shaped(&each(&objects.items)?, &objects.shape),
        // Templates ask only whether there is an image or a sound.
        Value::Lazy(_) => Jinja::from("<ndarray>"),
        Value::Tensor(array) if array.count() > 1 << 12 => Jinja::from("<ndarray>"),
        Value::Bytes(blob) if str::from_utf8(&blob.data).is_err() => Jinja::from("<bytes>"),
        Value::Tensor(array) => {
            let items: Vec<_> = match array.dtype() {
                DType::Bool => array.bytes().iter().map(|&byte| Jinja::from(byte != 0)).collect(),
                dtype if dtype.is_float() => array.to_f64s().into_iter().map(Jinja::from).collect(),
                _ => array.to_i64s()?.into_iter().map(Jinja::from).collect(),
            };
            shaped(&items, array.shape())
        }
        Value::Opaque(opaque) if opaque.type_name() != "str" => match value.opaque::<Wrapped>() {
            Some(list) if &*list.kind == Wrapped::LIST => from_value(&list.contents)?,
            _ => Jinja::from(format!("<{}>", opaque.type_name())),
        },
        Value::Str(text) => Jinja::from(text),
        other => Jinja::from(utf8(as_bytes(other)?)?),
    })
}
