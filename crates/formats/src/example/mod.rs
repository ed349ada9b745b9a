//! TensorFlow's `Example`, `SequenceExample` and `TensorProto` messages.
//!
//! An Example's field 1 maps names to Features. A Feature holds one list, in field 1 (bytes),
//! 2 (floats) or 3 (integers), whose values are its own field 1. A SequenceExample adds field 2,
//! which maps names to lists of Features.

mod collector;
mod columns;
mod description;
mod encode;
mod finding;
mod integers;
mod names;
mod parse;
mod tensor_proto;
mod wire;

pub use columns::encode_columns;
pub use description::{Description, ItemType, Presence};
pub use encode::{EncodeExample, encode_example, encode_features, encode_sequence_example};
pub use parse::{ParseExample, ParseSequenceExample, parse_example, parse_sequence_example};
pub use tensor_proto::{ParseTensor, SerializeTensor, parse_tensor, serialize_tensor};
