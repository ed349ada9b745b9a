//! Text from users: the operations on strings in compiled functions, patterns, and URLs.

#![no_main]

use std::sync::LazyLock;

use headrace_engine::{Call, Registry, Value};
use headrace_formats::storage;
use headrace_fuzz::{accepted, choice, start};
use serde_json::json;
use tempfile::TempDir;

const OPERATIONS: &str = "concat equal contains startswith endswith len at slice split rsplit \
    replace removeprefix removesuffix strip lstrip rstrip lower upper encode decode to_int \
    to_float from_int basename dirname splitext join_path normal_path";

/// Arguments are separated by zeros.
fn operation(number: usize, arguments: &[u8]) -> Option<()> {
    static KERNELS: LazyLock<Registry> = LazyLock::new(|| {
        let mut registry = Registry::default();
        headrace_kernels::register(&mut registry);
        registry
    });
    let name = OPERATIONS.split(' ').nth(number % 32)?;
    let builtin = KERNELS.kernel("builtin", &json!({"text": name})).unwrap();
    let argument = |bytes: &[u8]| match str::from_utf8(bytes) {
        Ok("None") => Value::None,
        Ok(text) if let Some(Ok(integer)) = text.strip_prefix('#').map(str::parse::<i64>) => {
            integer.into()
        }
        Ok(text) if number < 32 => text.into(),
        _ => Value::bytes(bytes.to_vec()),
    };
    let inputs = Vec::from_iter(arguments.split(|&byte| byte == 0).take(4).map(argument));
    accepted(Call::with_current(|call| builtin.call(&inputs, call))).map(drop)
}

fn pattern(text: &str) {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| {
        let folder = TempDir::new().unwrap();
        std::fs::create_dir_all(folder.path().join("a/b")).unwrap();
        for name in ["0", "1", "01.txt", ".hidden", "[x]", "a/0", "a/b/\u{e9}.png"] {
            std::fs::write(folder.path().join(name), "").unwrap();
        }
        folder
    });
    // A pattern must not leave the folder.
    if !text.split('/').any(|part| part.starts_with("..")) {
        accepted(storage::glob(&format!("{}/{text}", FOLDER.path().display())));
    }
}

/// Nothing is requested: the URL is only made fit to show.
fn url(text: &str) {
    storage::redact(text);
    let (before, after) = text.split_once('\0').unwrap_or((text, ""));
    // What could be a port or a host, before a slash, cannot be told from one.
    let is_ambiguous = before.contains('@') || before.starts_with(|c: char| c.is_ascii_digit());
    if !text.contains("secret") && !is_ambiguous {
        let url = format!("https://user:{before}secret@host/{after}?key=secret");
        assert!(!storage::redact(&url).contains("secret"), "{url}");
    }
}

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    match choice(input) {
        (number @ ..64, arguments) => _ = operation(number, arguments),
        (..160, text) => pattern(&String::from_utf8_lossy(text)),
        (_, text) => url(&String::from_utf8_lossy(text)),
    }
});
