//! What a file says of its elements.

use crate::{DType, Dims, LeafType, Spec, Value};

/// What is still sure once objects such as images have become arrays.
pub(super) fn without_objects(spec: Spec) -> Spec {
    match spec {
        Spec::Nest(layout, items) => {
            Spec::Nest(layout, items.into_iter().map(without_objects).collect())
        }
        Spec::Leaf(Some(LeafType::Object(_)), _) | Spec::Dataset(_) => Spec::Unknown,
        other => other,
    }
}

/// A spec as a nest whose leaves are JSON: the name of a type, and the sizes.
pub(super) fn spec_to(spec: &Spec) -> Value {
    match spec {
        Spec::Nest(layout, items) => {
            Value::Nest(layout.clone(), items.iter().map(spec_to).collect())
        }
        Spec::Leaf(leaf, dims) => serde_json::json!([leaf.as_ref().map(LeafType::to_string), dims])
            .to_string()
            .as_str()
            .into(),
        _ => Value::None,
    }
}

pub(super) fn spec_from(value: &Value) -> Spec {
    let leaf = |name: String| match name.as_str() {
        "bytes" => LeafType::Bytes,
        "str" => LeafType::Str,
        _ => DType::from_name(&name).map_or(LeafType::Object(name), LeafType::Array),
    };
    match value {
        Value::Nest(layout, items) => {
            Spec::Nest(layout.clone(), items.iter().map(spec_from).collect())
        }
        Value::Str(json) => serde_json::from_str::<(Option<String>, Option<Dims>)>(json)
            .map_or(Spec::Unknown, |(name, dims)| Spec::Leaf(name.map(leaf), dims)),
        _ => Spec::Unknown,
    }
}
