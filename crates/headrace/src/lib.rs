//! The input pipeline for machine learning: read, decode, transform, shuffle and batch.
//!
//! Write the pipeline the plain way. It runs on all cores, ahead of the loop that reads it, and
//! its output depends only on its seeds and the epoch.
//!
//! ```
//! use headrace::ndarray::{Array2, Ix2};
//! use headrace::{Dataset, Tensor, TensorExt};
//!
//! # fn main() -> headrace::Result<()> {
//! let features = Array2::from_shape_fn((10, 3), |(row, _)| row as f32);
//! let labels: Vec<i64> = (0..10).collect();
//! let dataset = Dataset::from_tensor_slices((features, labels))?
//!     .filter(|(_, label): (Tensor, i64)| Ok(label % 2 == 0))?
//!     .shuffle(1)?
//!     .batch(4)?;
//!
//! for batch in dataset.iter::<(Tensor, Vec<i64>)>() {
//!     let (features, labels) = batch?;
//!     assert_eq!(features.view::<f32, Ix2>()?[[0, 2]], labels[0] as f32);
//! }
//! # Ok(()) }
//! ```
//!
//! Closures call the built-in functions of [`image`], [`audio`], [`io`], [`text`] and [`random`]. Images
//! are decoded only when they are written into their batch, and only as far as a crop needs.
//!
//! ```
//! use headrace::{Dataset, Tensor, image, io};
//!
//! # fn main() -> headrace::Result<()> {
//! # let folder = tempfile::tempdir()?;
//! # let (photos, photo) = (folder.path().to_str().unwrap(), Tensor::from_slice(&[40, 60, 3], &[90u8; 7200])?);
//! # std::fs::create_dir(folder.path().join("cat"))?;
//! # std::fs::write(folder.path().join("cat/a.png"), image::encode_png(photo)?.as_bytes()?)?;
//! let (files, class_names) = Dataset::image_folder(photos)?;
//! let dataset = files
//!     .map(|(path, label): (String, i64)| {
//!         let image = image::decode_image(io::read_file(path)?, 3)?;
//!         let image = image::random_flip_left_right(image::random_resized_crop(image, [224, 224])?)?;
//!         Ok((image::normalize(image, &[0.5; 3], &[0.25; 3])?, label))
//!     })?
//!     .shuffle(1)?
//!     .batch(64)?;
//! let (images, _labels): (Tensor, Tensor) = dataset.get(0)?;
//! assert_eq!((images.shape(), &class_names[0][..]), (&[1, 224, 224, 3][..], "cat"));
//! # Ok(()) }
//! ```
//!
//! Steps and functions mean what their namesakes do in the Python manual. Their rarer arguments
//! are reached by name, through [`Dataset::then`] and [`call`].

#![deny(missing_docs)]

mod aspect_ratio;
#[doc(hidden)]
pub mod cli;
mod convert;
mod dataset;
mod expr;
mod functions;
mod iter;

use std::sync::LazyLock;

pub use bytes::Bytes;
pub use convert::{FromValue, IntoValue, TensorExt};
pub use dataset::{Dataset, Feature, Source};
pub use expr::{Expr, Exprs};
pub use functions::{
    audio, call, cast, image, io, one_hot, random, reshape, text, transpose, video,
};
pub use headrace_engine as engine;
use headrace_engine::Registry;
pub use headrace_engine::plan::set_seed;
pub use headrace_engine::stats::Stats;
pub use headrace_engine::{
    Cardinality, DType, Error, ErrorKind, Options, Result, Spec, State, Tensor, Value, limits,
};
pub use iter::Iter;
pub use ndarray;
pub use serde_json::json;

/// The steps' parameters, for [`Dataset::step`].
pub mod steps {
    pub use headrace_engine::operators::{
        Batch, BatchBySize, BucketByLength, Choose, Enumerate, GroupByWindow, IgnoreErrors,
        Interleave, Length, Pack, PaddedBatch, Random, Range, Rebatch, Repeat, Resample, Sample,
        Shard, Shuffle, Side, Skip, SlidingWindow, Split, Strategy, Take, WeightedShuffle, Window,
        Zip,
    };
    pub use headrace_engine::ranks::{By, Collate, Distribute, Remainder};
}

/// Every kernel and operator, by name.
pub fn registry() -> &'static Registry {
    static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
        let mut registry = Registry::default();
        headrace_engine::operators::register(&mut registry);
        headrace_engine::cache::register(&mut registry);
        headrace_engine::ranks::register(&mut registry);
        headrace_audio::register(&mut registry);
        headrace_formats::register(&mut registry);
        headrace_image::register(&mut registry);
        headrace_image::volumes::register(&mut registry);
        headrace_kernels::register(&mut registry);
        headrace_video::register(&mut registry);
        registry.add_operator::<aspect_ratio::GroupByAspectRatio>("group_by_aspect_ratio");
        registry
    });
    &REGISTRY
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;
