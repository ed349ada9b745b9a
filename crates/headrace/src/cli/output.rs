//! Everything that the command prints. No control character from a file reaches the terminal.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};
use std::time::Duration;

use headrace_engine::{Error, Json, Result};
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

/// Whether a terminal would act on the character, or reorder the text around it.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200e}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The escapes are those of JSON and of Python alike.
pub fn escaped(text: &str) -> String {
    text.chars().fold(String::new(), |mut safe, c| {
        _ = if is_unsafe(c) { write!(safe, "\\u{:04x}", c as u32) } else { safe.write_char(c) };
        safe
    })
}

/// As in `1 file` and `1,200 files`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

pub fn error_json(error: &Error) -> Json {
    json!({
        "kind": format!("{:?}", error.kind()).to_lowercase(),
        "file": error.file(),
        "place": error.place(),
        "message": error.to_string(),
        "hides_more": error.is_gap(),
    })
}

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints a line, unless JSON is wanted. Returns false once nobody is reading.
    pub fn line(self, line: impl Display) -> Result<bool> {
        if self.json { Ok(true) } else { print(&line.to_string()) }
    }

    /// Prints the result: `lines`, or `json` if that is wanted.
    pub fn report(self, lines: &[String], json: &Json) -> Result<()> {
        if self.json {
            print(&json.to_string())?;
        }
        lines.iter().try_for_each(|line| self.line(line).map(drop))
    }

    /// Prints beside the result, on standard error.
    pub fn note(self, note: impl Display) {
        _ = writeln!(io::stderr(), "headrace: {}", escaped(&note.to_string()));
    }

    pub fn error(self, error: &Error) {
        _ = self.report(&[], &json!({"error": error_json(error)}));
        self.note(error);
        if error.to_string().contains("=") && matches!(error.step(), Some("csv" | "json_lines")) {
            self.note("give the reader's arguments with --arg NAME=VALUE, --type and --default");
        }
    }

    /// A bar on standard error, if that is a terminal. It clears itself when dropped.
    pub fn progress(self, total: Option<u64>, unit: &str) -> ProgressBar {
        let template = match total {
            Some(_) => format!("{{wide_bar}} {{human_pos}}/{{human_len}} {unit}, {{eta}} left"),
            None => format!("{{spinner}} {{human_pos}} {unit} in {{elapsed}}"),
        };
        let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
        bar.set_style(ProgressStyle::with_template(&template).expect("the template is sound"));
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        bar.with_finish(ProgressFinish::AndClear)
    }
}

fn print(line: &str) -> Result<bool> {
    match writeln!(io::stdout(), "{}", escaped(line)) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Error::from(error).in_file("standard output")),
    }
}
