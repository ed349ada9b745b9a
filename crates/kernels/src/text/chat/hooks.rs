//! Adds calls to a template's source, by which it tells whose turn it is writing. They write
//! nothing, and keep the white space control of the tags that they join.

use std::ops::Range;

/// The variable whose methods the calls are.
pub const LISTENER: &str = "headrace_turns";

/// A `{% ... %}`.
struct Tag<'a> {
    span: Range<usize>,
    /// The delimiters, with any `-` or `+`.
    open: &'a str,
    close: &'a str,
    body: &'a str,
}

impl<'a> Tag<'a> {
    fn new(source: &'a str, span: Range<usize>) -> Self {
        let inner = &source[span.start + 2..span.end - 2];
        let rest = inner.strip_prefix(['-', '+']).unwrap_or(inner);
        let body = rest.strip_suffix(['-', '+']).unwrap_or(rest);
        let start = span.end - 2 - rest.len();
        let (open, close) = (&source[span.start..start], &source[start + body.len()..span.end]);
        Self { span, open, close, body }
    }

    fn word(&self, number: usize) -> &'a str {
        self.body.split_whitespace().nth(number).unwrap_or_default()
    }
}

/// Where the first `end` that is not within quotes ends, from `at` on.
fn after(source: &str, mut at: usize, end: &str) -> Option<usize> {
    let (bytes, mut quote) = (source.as_bytes(), None);
    loop {
        match (*bytes.get(at)?, quote) {
            (b'\\', Some(_)) => at += 1,
            (byte, Some(open)) if byte == open => quote = None,
            (byte @ (b'"' | b'\''), None) => quote = Some(byte),
            (_, None) if bytes[at..].starts_with(end.as_bytes()) => return Some(at + end.len()),
            _ => {}
        }
        at += 1;
    }
}

/// The first tag from `at` on. What is malformed is left for Jinja to report.
fn next_tag(source: &str, mut at: usize) -> Option<Tag<'_>> {
    loop {
        let start = at + source[at..].find('{')?;
        at = match source.as_bytes().get(start + 1)? {
            b'#' => start + source[start..].find("#}")? + 2,
            b'{' => after(source, start + 2, "}}")?,
            b'%' => match Tag::new(source, start..after(source, start + 2, "%}")?) {
                raw if raw.word(0) == "raw" => start + source[start..].find("endraw")?,
                tag => return Some(tag),
            },
            _ => start + 1,
        };
    }
}

/// The source with its calls, and whether it marks the assistant's words with `{% generation %}`.
/// If it does not, its loops are watched instead.
pub fn add_to(source: &str) -> (String, bool) {
    // Python's Jinja reads every line ending as a newline.
    let source = &source.replace("\r\n", "\n").replace('\r', "\n");
    let tags = std::iter::successors(next_tag(source, 0), |tag| next_tag(source, tag.span.end));
    let tags = Vec::from_iter(tags);
    let is_marked = tags.iter().any(|tag| tag.word(0) == "generation");
    let call = |method: &str| format!("do {LISTENER}.{method}");
    let (mut hooked, mut end) = (String::new(), 0);
    for tag in tags {
        let statements = match tag.word(0) {
            "generation" => vec!["with".into(), call("mark(true)")],
            "endgeneration" => vec![call("mark(false)"), "endwith".into()],
            "for" if !is_marked => {
                let is_name = tag.word(1).chars().all(|c| c.is_alphanumeric() || c == '_');
                let item = if is_name { tag.word(1) } else { "none" };
                vec![call("begin()"), tag.body.into(), call(&format!("enter({item})"))]
            }
            "endfor" if !is_marked => vec![tag.body.into(), call("end()")],
            _ => continue,
        };
        hooked += &source[end..tag.span.start];
        hooked += &format!("{} {} {}", tag.open, statements.join(" %}{% "), tag.close);
        end = tag.span.end;
    }
    (hooked + &source[end..], is_marked)
}
