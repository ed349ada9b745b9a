//! A conversation as token ids, with labels for what the assistant says.

mod hooks;
mod jinja;
mod template;
mod turns;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use headrace_engine::{
    Call, DType, Error, Kernel, Layout, Result, Spec, Tensor, Value, input, parameters,
};
use minijinja::Value as Jinja;
use minijinja::value::ValueKind;
use serde::{Deserialize, Serialize};
use template::{Template, Variables};
use tokenizers::Token;

use super::tokenize::check_holds;
use super::tokenizer::{Tokenizer, file_of};
use crate::array::dims;
use crate::math::cast;

/// The label that losses leave out.
const IGNORED: i64 = -100;
const KEYS: [&str; 2] = ["input_ids", "labels"];

parameters! {
    /// Its inputs are the messages and, optionally, the tools.
    pub struct Chat as "chat" {
        /// As for [`Tokenize`](super::Tokenize).
        tokenizer: PathBuf,
        /// The source of a Jinja template.
        chat_template: String,
        /// The template for a conversation with tools, if that is another.
        tool_template: Option<String> = None,
        /// What else the template may read, such as `bos_token`.
        variables: Variables = Variables::new(),
        add_generation_prompt: bool = false,
        max_length: Option<usize> = None,
        dtype: DType = DType::I64,
        output: ChatOutput = ChatOutput::Labelled,
    }
    state {
        prepared: Option<Prepared>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChatOutput {
    /// A dict of `input_ids` and `labels`.
    Labelled,
    /// What the template writes.
    Text,
}

struct Prepared {
    tokenizer: Arc<Tokenizer>,
    /// Without tools, and with them.
    templates: [Arc<Template>; 2],
}

/// A list of dicts, which tables often hold as JSON.
fn dicts(value: &Value, name: &str) -> Result<Option<Vec<Jinja>>> {
    let mut list = jinja::from_value(value)?;
    if let Some(Ok(json)) = list.as_str().map(serde_json::from_str::<serde_json::Value>) {
        list = jinja::from_json(&json);
    }
    if list.is_none() || list.as_str() == Some("") {
        return Ok(None);
    }
    let items = list.try_iter().ok().filter(|_| list.kind() == ValueKind::Seq).map(Vec::from_iter);
    let items = items.filter(|items| items.iter().all(|item| item.kind() == ValueKind::Map));
    items.map(Some).ok_or_else(|| {
        Error::wrong_type(format!("{name} must be a list of dicts, but is {}", Spec::of(value)))
            .remedy("Call chat on one conversation, before batch")
    })
}

/// A message as `transformers` hands it to a template: without fields that are `None`, and with
/// its reasoning under the names that templates look for.
fn normalized(message: &Jinja, number: usize) -> Result<Jinja> {
    let field =
        |name: &str| message.get_attr(name).ok().filter(|it| !it.is_undefined() && !it.is_none());
    let keys = Vec::from_iter(message.try_iter().into_iter().flatten().map(|key| key.to_string()));
    if field("role").is_none() {
        return Err(Error::data(format!(
            "message {number} has no 'role', but only: {}",
            keys.join(", ")
        ))
        .remedy(
            "Make each message a dict such as {\"role\": \"user\", \"content\": text} in map",
        ));
    }
    let reasoning = ["reasoning_content", "thinking", "reasoning"].into_iter().find_map(field);
    let named = |name| reasoning.clone().map(|reasoning| (name, reasoning));
    let own = keys.iter().filter_map(|key| Some((key.as_str(), field(key)?)));
    Ok(Jinja::from_pairs(
        named("thinking").into_iter().chain(own).chain(named("reasoning_content")),
    ))
}

fn field(message: &Jinja, name: &str) -> Jinja {
    message.get_attr(name).unwrap_or_default()
}

fn is_answer(message: &Jinja) -> bool {
    let says = |name: &&str| field(message, name).is_true();
    field(message, "role").as_str() == Some("assistant")
        && ["content", "tool_calls", "reasoning_content"].iter().any(says)
}

fn check_has_answer(messages: &[Jinja]) -> Result<()> {
    if messages.iter().any(is_answer) {
        return Ok(());
    }
    let roles = Vec::from_iter(messages.iter().take(8).map(|it| field(it, "role").to_string()));
    Err(Error::data(format!(
        "the conversation has no answer to learn: no message with the role 'assistant' says anything (its roles are: {})",
        roles.join(", ")
    ))
    .remedy("Filter it out or rename its roles. For a prompt, pass add_generation_prompt=True"))
}

fn unwritten() -> Error {
    Error::data("the chat template writes none of the assistant's words")
        .remedy("Give the content in the form that it expects: a string, or a list of parts")
}

/// Given content in the wrong form, some templates write turns with nothing in them.
fn check_is_written(messages: &[Jinja], text: &str) -> Result<()> {
    let is_written = |message: &Jinja| {
        let content = field(message, "content");
        let parts = content.try_iter().ok().filter(|_| content.kind() == ValueKind::Seq);
        let words = parts.and_then(Iterator::last).map_or(content, |part| field(&part, "text"));
        let mut words = words.as_str().unwrap_or_default().rsplit(|it: char| !it.is_alphanumeric());
        words.find(|word| !word.is_empty()).is_none_or(|last| text.contains(last))
    };
    let mut answers = messages.iter().filter(|message| is_answer(message));
    if answers.any(is_written) { Ok(()) } else { Err(unwritten()) }
}

/// The tokens of `text`, and for each of the `spans` the tokens that overlap it.
fn encode(
    tokenizer: &Tokenizer,
    text: &str,
    spans: &[Range<usize>],
) -> Result<(Vec<Token>, Vec<Range<usize>>)> {
    let (mut whole, mut pieced, mut found, mut end) = (Vec::new(), Vec::new(), Vec::new(), 0);
    let mut encoder = tokenizer.encoder(false);
    encoder.encode(text, &mut whole)?;
    for span in spans {
        let start = span.start.max(end);
        encoder.encode(&text[end..start], &mut pieced)?;
        let first = pieced.len();
        end = span.end.max(start);
        encoder.encode(&text[start..end], &mut pieced)?;
        found.push(first..pieced.len());
    }
    // Offsets are slow to get, and needed only if a token lies across the bound of a span.
    if whole.starts_with(&pieced) {
        return Ok((whole, found));
    }
    whole.clear();
    let places = encoder.encode_placed(text, &mut whole)?;
    let overlapping = |span: &Range<usize>| {
        places.partition_point(|it| it.end <= span.start)
            ..places.partition_point(|it| it.start < span.end)
    };
    Ok((whole, spans.iter().map(overlapping).collect()))
}

impl Chat {
    fn labelled(&self, tokens: &[Token], spoken: &[Range<usize>]) -> Result<Value> {
        let length = tokens.len().min(self.max_length.unwrap_or(usize::MAX));
        let ids = Vec::from_iter(tokens[..length].iter().map(|token| i64::from(token.id())));
        let mut labels = vec![IGNORED; length];
        spoken
            .iter()
            .cloned()
            .flatten()
            .filter(|&at| at < length)
            .for_each(|at| labels[at] = ids[at]);
        if !self.add_generation_prompt && labels.iter().all(|&label| label == IGNORED) {
            return Err(match spoken.first() {
                Some(first) if length < tokens.len() => Error::data(format!(
                    "the first answer begins at token {}, so max_length={length} leaves nothing to learn",
                    first.start
                ))
                .remedy("Raise max_length, or leave the conversation out with ignore_errors"),
                _ => unwritten(),
            });
        }
        let array = |items: &[i64]| -> Result<Value> {
            Ok(cast(&Tensor::from_slice(&[length], items)?.into(), self.dtype)?
                .tensor()
                .clone()
                .into())
        };
        Ok(Value::dict(KEYS.into_iter().zip([array(&ids)?, array(&labels)?])))
    }
}

impl Kernel for Chat {
    fn prepare(&mut self) -> Result<()> {
        let tokenizer = Tokenizer::open(&self.tokenizer)?;
        if !matches!(self.dtype, DType::I16 | DType::I32 | DType::I64) {
            return Err(Error::plan(format!("labels of {IGNORED} need a signed integer dtype")));
        }
        check_holds(self.dtype, tokenizer.largest_id)?;
        let compile = |source: &str| {
            let template = Template::get(source, &self.variables)?;
            if self.output == ChatOutput::Labelled {
                template.check_finds_turns()?;
            }
            Ok::<_, Error>(template)
        };
        let plain = compile(&self.chat_template)?;
        let with_tools =
            self.tool_template.as_deref().map_or_else(|| Ok(plain.clone()), compile)?;
        self.prepared = Some(Prepared { tokenizer, templates: [plain, with_tools] });
        Ok(())
    }

    fn call(&self, inputs: &[Value], _: &mut Call) -> Result<Value> {
        let Prepared { tokenizer, templates } =
            self.prepared.as_ref().expect("a kernel is prepared before it is called");
        let messages = dicts(input(inputs, 0)?, "messages")?.filter(|all| !all.is_empty());
        let messages = messages.ok_or_else(|| {
            Error::data("the conversation has no messages").remedy("Filter it out")
        })?;
        let messages = messages.iter().enumerate().map(|(number, it)| normalized(it, number));
        let messages: Vec<_> = messages.collect::<Result<_>>()?;
        if self.output == ChatOutput::Labelled && !self.add_generation_prompt {
            check_has_answer(&messages)?;
        }
        let tools = dicts(inputs.get(1).unwrap_or(&Value::None), "tools")?;
        let template = &templates[usize::from(tools.is_some())];
        let tools = tools.map_or(Jinja::from(()), Jinja::from);
        let rendered = template.render(&messages, tools, self.add_generation_prompt)?;
        if self.output == ChatOutput::Text {
            return Ok(rendered.text.as_str().into());
        }
        if !self.add_generation_prompt {
            check_is_written(&messages, &rendered.text)?;
        }
        let (tokens, spoken) = encode(tokenizer, &rendered.text, &template.spoken(&rendered))?;
        self.labelled(&tokens, &spoken)
    }

    /// A list of messages is no array.
    fn takes_arrays(&self) -> bool {
        false
    }

    fn file(&self) -> Option<&Path> {
        file_of(&self.tokenizer)
    }

    fn spec(&self, _inputs: &[Spec]) -> Spec {
        if self.output == ChatOutput::Text {
            return Spec::Unknown;
        }
        let ids = dims::typed(self.dtype, Some(vec![None]));
        Spec::Nest(Layout::Dict(KEYS.map(Arc::<str>::from).into()), vec![ids; 2])
    }
}
