//! Values on their way between two processes.
//!
//! They travel in a file that is only memory and has no name, so nothing can outlive the two. A
//! channel says when a message is there, and how long its parts are.

use std::fs::File;
use std::sync::Arc;

use bytes::Bytes;
use headrace_engine::cache::{Codec, Cursor, Put};
use headrace_engine::positioned::FileExt;
use headrace_engine::{Buffer, Opaque, Result, Value};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::interpreter;
use crate::values::{self, PyObject, Reader};

/// The lengths of a message's body and of its dictionary.
pub type Header = [u8; 16];

pub struct Outgoing<'a> {
    file: &'a File,
    codec: Codec,
    pub pending: Vec<u8>,
    written: u64,
}

impl<'a> Outgoing<'a> {
    pub fn new(file: &'a File) -> Self {
        Self { file, codec: Codec::for_message(), pending: Vec::new(), written: 0 }
    }

    /// Copies `value` at once, so its maker may reuse its arrays.
    pub fn put(&mut self, value: &Value) -> Result<()> {
        /// Small enough to stay in a core's cache.
        const PENDING_BYTES: usize = 256 << 10;
        self.codec.write(value, &mut self.pending)?;
        if self.pending.len() > PENDING_BYTES {
            // The codec aligns arrays by the length of what is pending.
            let whole_words = self.pending.len() / 8 * 8;
            self.file.write_all_at(&self.pending[..whole_words], self.written)?;
            self.pending.drain(..whole_words);
            self.written += whole_words as u64;
        }
        Ok(())
    }

    /// Ends the message. `pickler` names the function that pickles its opaque values.
    pub fn finish(mut self, pickler: &str) -> Result<Header> {
        let (mut dictionary, body) = (Vec::new(), self.written + self.pending.len() as u64);
        let opaques = self.codec.write_dictionary(&mut dictionary);
        if opaques.is_empty() {
            self.pending.put_bytes(&[]);
        } else {
            interpreter::attach(|py| {
                let objects =
                    opaques.into_iter().map(|opaque| values::to_python(py, Value::Opaque(opaque)));
                let objects = objects.collect::<PyResult<Vec<_>>>()?;
                let pickled =
                    py.import("headrace._processes")?.call_method1(pickler, (objects,))?;
                self.pending.put_bytes(pickled.cast::<PyBytes>()?.as_bytes());
                Ok(())
            })?;
        }
        self.pending.extend(dictionary);
        self.file.write_all_at(&self.pending, self.written)?;
        let lengths = [body, self.written + self.pending.len() as u64 - body];
        Ok(std::array::from_fn(|byte| lengths[byte / 8].to_le_bytes()[byte % 8]))
    }
}

/// The body of a message, and the codec that reads its values.
pub fn read(file: &File, header: &Header) -> Result<(Bytes, Codec)> {
    let [body, rest] = [0, 1].map(|word| u64::from_le_bytes(header.as_chunks().0[word]) as usize);
    let mut buffer = Buffer::new(body + rest)?;
    file.read_exact_at(&mut buffer, 0)?;
    let mut message = buffer.into_bytes();
    let dictionary = message.split_off(body);
    let mut input = Cursor::new(&dictionary);
    let opaques = match input.bytes()? {
        [] => Vec::new(),
        pickled => interpreter::attach(|py| {
            let objects =
                py.import("pickle")?.call_method1("loads", (PyBytes::new(py, pickled),))?;
            objects.try_iter()?.map(|object| as_opaque(&object?)).collect()
        })?,
    };
    Ok((message, Codec::read_dictionary(&mut input, opaques)?))
}

fn as_opaque(object: &Bound<'_, PyAny>) -> PyResult<Arc<dyn Opaque>> {
    Ok(match Reader::viewing().read(object)? {
        Value::Opaque(opaque) => opaque,
        _ => PyObject::new(object)?,
    })
}
