//! `read_file`: the contents of the file at a path.

use bytes::Bytes;
use headrace_engine::{Blob, Call, Column, Kernel, LeafType, Result, Spec, Value, input};
use serde::Deserialize;

use crate::storage;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadFile {}

fn contents(path: &Value, data: Bytes) -> Value {
    let file = match path {
        Value::Str(path) if !storage::is_remote(path) => Some(path.clone()),
        _ => path.as_str().ok().map(|path| storage::redact(path).into()),
    };
    Value::Bytes(Blob { data, file })
}

impl Kernel for ReadFile {
    fn call(&self, inputs: &[Value], _call: &mut Call) -> Result<Value> {
        let path = input(inputs, 0)?;
        let text = path.as_str().map_err(|_| path.is_not("a path"))?;
        Ok(contents(path, storage::read(text)?))
    }

    /// Puts remote files in flight together.
    fn call_columns(&self, inputs: &[Column], _calls: &mut [Call]) -> Option<Column> {
        let Column::Rows(paths) = inputs.first()? else { return None };
        let texts: Vec<_> = paths.iter().map(|path| path.as_str().ok()).collect::<Option<_>>()?;
        let row = |(path, data): (_, Result<_>)| match data {
            Ok(data) => contents(path, data),
            Err(error) => Value::Failed(error.in_step("read_file")),
        };
        Some(Column::Rows(paths.iter().zip(storage::read_all(&texts)).map(row).collect()))
    }

    fn spec(&self, _inputs: &[Spec]) -> Spec {
        Spec::scalar(LeafType::Bytes)
    }
}
