//! Listens to a template as it renders, and notes what it writes for the assistant.
//!
//! What a loop writes while its item is a message belongs to that message. So one rendering is
//! enough, and what the messages say cannot be taken for the bounds of a turn.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use minijinja::value::{Enumerator, Object};
use minijinja::{Error, ErrorKind, State, Value as Jinja};

use headrace_engine::sync::Mutex;

#[derive(Clone, Copy, Default, PartialEq)]
enum Speaker {
    #[default]
    Nobody,
    Assistant,
    Other,
}

impl Speaker {
    fn of(item: &Jinja) -> Self {
        match item.get_attr("role").unwrap_or_default().as_str() {
            Some("assistant") => Self::Assistant,
            Some(_) => Self::Other,
            None => Self::Nobody,
        }
    }
}

/// The present round of a loop.
#[derive(Clone, Copy, Default)]
struct Round {
    speaker: Speaker,
    /// Whether the item is a number, by which the loop may look up a message.
    counts: bool,
}

#[derive(Default)]
struct Log {
    text: Vec<u8>,
    /// The outermost first.
    loops: Vec<Round>,
    turns: Vec<Range<usize>>,
    /// Whether the last of `turns` goes on.
    is_open: bool,
}

impl Log {
    fn speak(&mut self, is_assistant: bool, is_new_turn: bool) {
        let at = self.text.len();
        let goes_on = !is_new_turn && self.turns.last().is_some_and(|turn| turn.end == at);
        if is_assistant && !goes_on {
            self.turns.push(at..at);
        }
        self.is_open = is_assistant;
    }

    /// Who speaks in the loop that is `out` levels outside the innermost.
    fn speaker(&self, out: usize) -> Speaker {
        self.loops.iter().rev().nth(out).map_or(Speaker::Nobody, |round| round.speaker)
    }

    fn set(&mut self, round: Round) {
        let is_new_turn = self.speaker(1) == Speaker::Nobody;
        self.loops.last_mut().into_iter().for_each(|last| *last = round);
        self.speak(round.speaker == Speaker::Assistant, is_new_turn);
    }
}

#[derive(Clone, Default)]
pub struct Listener(Arc<Mutex<Log>>);

impl std::fmt::Debug for Listener {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Listener")
    }
}

impl Listener {
    /// `message` as a value that tells when it is read.
    pub fn watch(&self, message: &Jinja) -> Jinja {
        let (fields, speaker) = (message.clone(), Speaker::of(message));
        Jinja::from_object(Message {
            fields,
            is_assistant: speaker == Speaker::Assistant,
            listener: self.clone(),
        })
    }

    /// The text, and the assistant's parts of it.
    pub fn finish(self) -> (String, Vec<Range<usize>>) {
        let Log { text, mut turns, .. } = std::mem::take(&mut *self.0.lock());
        turns.retain(|turn| !turn.is_empty());
        (String::from_utf8(text).expect("only strings were written"), turns)
    }
}

impl io::Write for Listener {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Log { text, turns, is_open, .. } = &mut *self.0.lock();
        headrace_engine::limits::RECORD_BYTES
            .check((text.len() + bytes.len()) as u64)
            .map_err(|error| io::Error::other(error.to_string()))?;
        text.extend_from_slice(bytes);
        turns.last_mut().filter(|_| *is_open).into_iter().for_each(|turn| turn.end = text.len());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Object for Listener {
    fn call_method(
        self: &Arc<Self>,
        _state: &mut State<'_, '_>,
        method: &str,
        args: &[Jinja],
    ) -> Result<Jinja, Error> {
        let item = args.first().cloned().unwrap_or_default();
        // Reading a message takes the lock too.
        let (own, mut log) = (Speaker::of(&item), self.0.lock());
        match method {
            "mark" => log.speak(item.is_true(), true),
            "begin" => {
                let round = Round { speaker: log.speaker(0), counts: false };
                log.loops.push(round);
            }
            "enter" => {
                let speaker = if own == Speaker::Nobody { log.speaker(1) } else { own };
                log.set(Round { speaker, counts: item.is_integer() });
            }
            "end" => {
                log.loops.pop();
                let is_assistant = log.speaker(0) == Speaker::Assistant;
                log.speak(is_assistant, false);
            }
            _ => return Err(Error::from(ErrorKind::UnknownMethod)),
        }
        Ok(Jinja::UNDEFINED)
    }
}

#[derive(Debug)]
struct Message {
    fields: Jinja,
    is_assistant: bool,
    listener: Listener,
}

impl Object for Message {
    /// A loop over numbers speaks for the first message that it looks up. Within the assistant's
    /// turn, it may go on to write what a tool has answered.
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        let mut log = self.listener.0.lock();
        if let Some(&Round { speaker, counts: true }) = log.loops.last() {
            let is_quoted = log.speaker(1) == Speaker::Assistant
                && !self.is_assistant
                && key.as_str() == Some("content");
            if speaker == Speaker::Nobody || is_quoted {
                let speaker = if self.is_assistant { Speaker::Assistant } else { Speaker::Other };
                log.set(Round { speaker, counts: true });
            }
        }
        self.fields.as_object()?.get_value(key)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.fields.try_iter().into_iter().flatten().collect())
    }
}
