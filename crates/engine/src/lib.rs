//! The engine of headrace: values, plans and the executor. It knows no file format and no Python.
//!
//! A [`Plan`] is a graph of [`Operator`]s. An indexed plan is run by moving positions down to its
//! sources and [`Chunk`]s back up; any other as a [`Stream`] of [`Task`]s. Either way the steps
//! fuse into pieces that one pool of threads runs ahead of the consumer's [`Iter`].

// For the expansion of `simd::multiversion`.
extern crate self as headrace_engine;

pub mod cache;
pub mod data;
mod error;
mod function;
mod iter;
mod kernel;
pub mod limits;
pub mod operators;
mod panics;
mod parameters;
pub mod plan;
pub mod positioned;
pub mod program;
pub mod progress;
pub mod protobuf;
pub mod random;
pub mod ranks;
mod registry;
pub mod resume;
mod rules;
pub mod runtime;
pub mod simd;
pub mod stats;
pub mod sync;

pub use data::buffer::Buffer;
pub use data::*;
pub use error::{Error, ErrorKind, Result};
pub use function::{Closure, Concurrency, Function};
pub use half;
pub use iter::{Iter, Poll};
pub use kernel::{BoundKernel, Call, ItemUse, Kernel, input};
pub use panics::{catch_decoder_panic, catch_panic};
pub use parameters::{Parameters, Signature};
pub use plan::{Cardinality, NestedDataset, Operator, Parts, Plan, Properties, State};
pub use registry::Registry;
pub use runtime::{Options, Pass, Stream, Task};
pub use serde_json::Value as Json;
// For the expansion of `parameters!`.
#[doc(hidden)]
pub use {
    parameters::Given, parameters::read_argument, pastey::paste, serde_json::to_value as to_json,
};
