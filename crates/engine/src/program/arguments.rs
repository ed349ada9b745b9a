//! A kernel's parameters that are computed for each element, and so are operands like its inputs.

use serde::Deserialize;

use super::Hole;
use crate::data::reading::Argument;
use crate::registry::Template;
use crate::runtime::activity;
use crate::{BoundKernel, Call, Column, Error, Json, Layout, Result, Value};

/// One parameter, or a part of it.
enum Part {
    Constant(Value),
    /// The value of this hole.
    Computed(usize),
    Nest(Layout, Vec<Part>),
}

impl Part {
    /// `json` lies at `pointer` in the parameters.
    fn new(json: &Json, pointer: &str, holes: &[Hole]) -> Self {
        if let Some(hole) = holes.iter().position(|hole| hole.0 == pointer) {
            return Self::Computed(hole);
        }
        let part =
            |step: &str, json| Self::new(json, &format!("{pointer}/{}", escaped(step)), holes);
        match json {
            Json::Null => Self::Constant(Value::None),
            Json::Bool(truth) => Self::Constant((*truth).into()),
            Json::Number(number) => {
                let integer = number.as_i64().map(Value::from).or(number.as_u64().map(Value::from));
                Self::Constant(integer.or(number.as_f64().map(Value::from)).unwrap_or(Value::None))
            }
            Json::String(text) => Self::Constant(text.as_str().into()),
            Json::Array(items) => {
                let parts = items.iter().enumerate().map(|(at, item)| part(&at.to_string(), item));
                Self::Nest(Layout::Tuple, parts.collect())
            }
            Json::Object(entries) => Self::Nest(
                Layout::Dict(entries.keys().map(|key| key.as_str().into()).collect()),
                entries.iter().map(|(key, item)| part(key, item)).collect(),
            ),
        }
    }

    fn value(&self, computed: &[Value]) -> Value {
        match self {
            Self::Constant(value) => value.clone(),
            Self::Computed(hole) => computed[*hole].clone(),
            Self::Nest(layout, parts) => {
                Value::Nest(layout.clone(), parts.iter().map(|part| part.value(computed)).collect())
            }
        }
    }
}

/// A key as a step of a JSON pointer.
fn escaped(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// The parameters with the traced element's `values` in their holes.
pub(super) fn example(params: &Json, holes: &[Hole], values: &[Value]) -> Result<Json> {
    let mut params = params.clone();
    for ((pointer, _), value) in holes.iter().zip(values) {
        let hole = params.pointer_mut(pointer);
        *hole.ok_or_else(|| Error::internal(format!("no parameter at {pointer}")))? =
            Json::deserialize(Argument(value.clone())).map_err(|error| {
                Error::plan(format!("bad argument: {}: {error}", &pointer[1..]))
            })?;
    }
    Ok(params)
}

pub(super) struct Arguments {
    template: Template,
    computed: Vec<(String, Part)>,
}

impl Arguments {
    pub fn new(template: Template, params: &Json, holes: &[Hole]) -> Self {
        let computed = params.as_object().into_iter().flatten().filter_map(|(name, json)| {
            let step = escaped(name);
            let is_computed = holes.iter().any(|hole| hole.0.split('/').nth(1) == Some(&step));
            is_computed.then(|| (name.clone(), Part::new(json, &format!("/{step}"), holes)))
        });
        Self { template, computed: computed.collect() }
    }

    fn bind(&self, values: &[Value]) -> Result<BoundKernel> {
        (self.template)(&|name| {
            self.computed
                .iter()
                .find(|(known, _)| known == name)
                .map(|(_, part)| part.value(values))
        })
    }

    /// Calls the kernel on each row of `inputs`, with that row of `fillings` in its holes.
    pub fn call(&self, inputs: &[Column], fillings: &[Column], calls: &mut [Call]) -> Column {
        let at = |columns: &[Column], row| Vec::from_iter(columns.iter().map(|all| all.get(row)));
        let mut values = at(fillings, 0);
        let mut kernel = self.bind(&values);
        if let Ok(kernel) = &kernel
            && (1..calls.len()).all(|row| at(fillings, row) == values)
        {
            return kernel.call_columns(inputs, calls);
        }
        let _span = kernel.as_ref().ok().map(|kernel| activity::span(kernel.name));
        let rows = calls.iter_mut().enumerate().map(|(row, call)| {
            let own = at(fillings, row);
            if own != values {
                (kernel, values) = (self.bind(&own), own);
            }
            let kernel = kernel.as_ref().map_err(Error::clone);
            kernel.and_then(|kernel| kernel.call(&at(inputs, row), call)).into()
        });
        Column::from_rows(rows.collect())
    }
}
