//! A chat template, which gives a conversation's text and the assistant's words in it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use headrace_engine::runtime::PerProcess;
use headrace_engine::sync::Mutex;
use headrace_engine::{Error, Json, Result};
use minijinja::{Environment, Value as Jinja};
use serde_json::json;

use super::turns::Listener;
use super::{hooks, jinja};

const NAME: &str = "the template";

pub type Variables = serde_json::Map<String, Json>;

pub struct Template {
    environment: Environment<'static>,
    variables: Vec<(String, Jinja)>,
    /// `None` if the template marks the assistant's words itself.
    frame: Result<Option<Frame>>,
}

pub struct Rendered {
    pub text: String,
    /// What was written for each of the assistant's messages, or what the template marked.
    turns: Vec<Range<usize>>,
}

/// What a template writes around the assistant's words, as a trial conversation has shown.
struct Frame {
    /// What a model is prompted with. A turn may begin with only a part of it.
    header: String,
    /// What comes before that, to close a tool's answer.
    after_tool: String,
    /// What ends a turn. The model has to write it, but not the white space after it.
    closer: String,
    eos_token: String,
}

/// What both begin with, short of any tag such as `<think>` in which they part.
fn common<'a>(header: &'a str, turn: &str) -> &'a str {
    let pairs = header.chars().zip(turn.chars()).take_while(|(a, b)| a == b);
    let both = &header[..pairs.map(|(a, _)| a.len_utf8()).sum::<usize>()];
    match both.rsplit_once('<') {
        Some((before, tag)) if both != header && !tag.contains('>') => before,
        _ => both,
    }
}

impl Template {
    /// It is compiled once for many calls.
    pub fn get(source: &str, variables: &Variables) -> Result<Arc<Self>> {
        const KEPT: usize = 16;
        static COMPILED: PerProcess<Mutex<HashMap<String, Arc<Template>>>> = PerProcess::new();
        let key = format!("{}{source}", Json::Object(variables.clone()));
        if let Some(known) = COMPILED.get().lock().get(&key) {
            return Ok(known.clone());
        }
        let (template, mut compiled) =
            (Arc::new(Self::new(source, variables)?), COMPILED.get().lock());
        if compiled.len() >= KEPT {
            compiled.clear();
        }
        compiled.insert(key, template.clone());
        Ok(template)
    }

    fn new(source: &str, variables: &Variables) -> Result<Self> {
        let (source, is_marked) = hooks::add_to(source);
        let environment = jinja::environment().and_then(|mut environment| {
            environment.add_template_owned(NAME, source).map(|()| environment)
        });
        let environment = environment.map_err(|error| {
            Error::plan(format!("the chat template cannot be read: {error}"))
                .remedy("Correct it, or pass another as chat_template=")
        })?;
        let eos_token = variables.get("eos_token").and_then(Json::as_str).unwrap_or_default();
        let variables = variables.iter().map(|(name, it)| (name.clone(), jinja::from_json(it)));
        let mut template = Self { environment, variables: variables.collect(), frame: Ok(None) };
        if !is_marked {
            let parameters = json!({"type": "object", "properties": {}, "required": []});
            let function = json!({"name": "f", "description": "", "parameters": parameters});
            // A template that is meant for tools may not do without.
            let tools = [json!(null), json!([{"type": "function", "function": function}])];
            let frame = tools.iter().map(jinja::from_json).find_map(|tools| {
                [false, true].into_iter().find_map(|it| template.try_out(it, &tools, eos_token))
            });
            template.frame = frame.map(Some).ok_or_else(|| {
                Error::plan("the assistant's turns cannot be found in what the chat template writes")
                    .remedy("Put {% generation %} and {% endgeneration %} around its words and its end token, and pass that as chat_template=")
            });
        }
        Ok(template)
    }

    /// Fails if the assistant's words cannot be told from the rest.
    pub fn check_finds_turns(&self) -> Result<()> {
        self.frame.as_ref().map(drop).map_err(Error::clone)
    }

    pub fn render(&self, messages: &[Jinja], tools: Jinja, prompts: bool) -> Result<Rendered> {
        let listener = Listener::default();
        let given = [
            ("messages", messages.iter().map(|message| listener.watch(message)).collect()),
            ("tools", tools),
            ("documents", Jinja::from(())),
            ("add_generation_prompt", Jinja::from(prompts)),
            (hooks::LISTENER, Jinja::from_object(listener.clone())),
        ];
        let variables = self.variables.iter().map(|(name, value)| (name.as_str(), value.clone()));
        let context = Jinja::from_pairs(given.into_iter().chain(variables));
        let template = self.environment.get_template(NAME).map_err(Error::internal)?;
        template.render_captured_to(context, listener.clone()).map_err(|error| {
            Error::data(format!("the chat template refuses the conversation: {error}"))
                .remedy("Correct the messages in map, or filter the conversation out")
        })?;
        let (text, turns) = listener.finish();
        Ok(Rendered { text, turns })
    }

    /// Renders two questions and answers, as strings or `in_parts`. It gives up unless each answer
    /// lies in a turn of the assistant's, and no question does.
    fn try_out(&self, in_parts: bool, tools: &Jinja, eos_token: &str) -> Option<Frame> {
        const WORDS: [&str; 4] = ["1stQuestion", "2ndAnswer", "3rdQuestion", "4thAnswer"];
        let message = |(words, role): (&&str, &&str)| {
            let content =
                if in_parts { json!([{"type": "text", "text": words}]) } else { json!(words) };
            jinja::from_json(&json!({"role": role, "content": content}))
        };
        let messages =
            Vec::from_iter(WORDS.iter().zip(["user", "assistant"].iter().cycle()).map(message));
        let render =
            |count: usize, prompts| self.render(&messages[..count], tools.clone(), prompts).ok();
        let (Rendered { text, turns }, prompt) = (render(4, false)?, render(3, true)?.text);
        let turn_with = |words: &str| turns.iter().find(|&turn| text[turn.clone()].contains(words));
        (turn_with(WORDS[0]).is_none() && turn_with(WORDS[2]).is_none()).then_some(())?;
        let last = turn_with(WORDS[1]).and(turn_with(WORDS[3]))?;
        let (opening, closer) = text[last.clone()].split_once(WORDS[3])?;
        // What lies between the question and the turn is the same in both.
        let between = text[..last.start].rsplit_once(WORDS[2]).map(|(_, between)| between);
        let header = prompt
            .rsplit_once(WORDS[2])
            .zip(between)
            .and_then(|((_, rest), between)| rest.strip_prefix(between));
        let header = header.filter(|_| render(3, false).is_none_or(|plain| plain.text != prompt));
        let call = json!({"id": "123456789", "type": "function", "function": {"name": "f", "arguments": {}}});
        let [called, answered] = [
            json!({"role": "assistant", "content": "", "tool_calls": [call]}),
            json!({"role": "tool", "name": "f", "tool_call_id": "123456789", "content": "0"}),
        ]
        .map(|message| jinja::from_json(&message));
        let with_tool = [messages[0].clone(), called, answered, messages[3].clone()];
        let with_tool = self.render(&with_tool, tools.clone(), false).ok();
        let after_tool = with_tool.as_ref().and_then(|Rendered { text, turns }| {
            text[turns.last()?.clone()].split_once(WORDS[3])?.0.strip_suffix(opening)
        });
        Some(Frame {
            header: header.unwrap_or(opening).trim_start().into(),
            after_tool: after_tool.unwrap_or_default().into(),
            closer: closer.trim().into(),
            eos_token: eos_token.into(),
        })
    }

    /// The parts of the text that the assistant itself has to write.
    pub fn spoken(&self, Rendered { text, turns }: &Rendered) -> Vec<Range<usize>> {
        let Ok(Some(Frame { header, after_tool, closer, eos_token })) = &self.frame else {
            return turns.clone();
        };
        let spoken = |turn: &Range<usize>| {
            let whole = &text[turn.clone()];
            let whole = whole.strip_prefix(after_tool.as_str()).unwrap_or(whole);
            let words = match common(header, whole.trim_start()).len() {
                0 => whole,
                length => &whole.trim_start()[length..],
            };
            let after = &text[turn.end..];
            let start = turn.end - words.len();
            match closer.is_empty() {
                false => start..start + words.trim_end().len(),
                true if after.starts_with(eos_token.as_str()) => start..turn.end + eos_token.len(),
                true => start..turn.end,
            }
        };
        turns.iter().map(spoken).filter(|words| !words.is_empty()).collect()
    }
}
