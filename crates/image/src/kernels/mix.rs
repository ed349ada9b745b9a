//! `mixup` and `cutmix`, which mix each image of a batch with the one before it.

use headrace_engine::random::Rng;
use headrace_engine::simd::multiversion;
use headrace_engine::{
    Call, DType, Error, Kernel, Layout, LeafType, Result, Scalar, Spec, Tensor, Value, input,
    parameters,
};
use rand::RngExt;

use super::arguments::{POSITIVE, require};
use crate::batches::array_dims;
use crate::convert::{cast_rounding, truncate_to_byte};
use crate::pixels::Rect;

/// A kernel that does the work of a [`Mix`].
macro_rules! mix {
    ($name:ident as $registered:literal, cuts: $cuts:literal) => {
        parameters! {
            pub struct $name as $registered {
                alpha: f64 = 1.0,
                num_classes: Option<usize> = None,
                p: f64 = 1.0,
                seed: Option<u64> = None,
            }
        }

        impl $name {
            fn mix(&self) -> Mix<$cuts> {
                Mix { alpha: self.alpha, num_classes: self.num_classes, p: self.p, seed: self.seed }
            }
        }

        impl Kernel for $name {
            fn prepare(&mut self) -> Result<()> {
                self.mix().prepare()
            }

            fn call(&self, inputs: &[Value], call: &mut Call) -> Result<Value> {
                self.mix().call(inputs, call)
            }

            fn spec(&self, inputs: &[Spec]) -> Spec {
                self.mix().spec(inputs)
            }
        }
    };
}

mix!(Mixup as "mixup", cuts: false);
mix!(Cutmix as "cutmix", cuts: true);

struct Mix<const CUT: bool> {
    alpha: f64,
    num_classes: Option<usize>,
    p: f64,
    seed: Option<u64>,
}

impl<const CUT: bool> Mix<CUT> {
    /// The labels as floats that can be blended.
    fn soft_labels(&self, labels: &Tensor) -> Result<Tensor> {
        let is_classes = !labels.dtype().is_float() && labels.count() == labels.shape()[0];
        if !is_classes {
            return cast_rounding(labels, DType::F32);
        }
        let classes = self.num_classes.ok_or_else(|| {
            Error::data("class numbers cannot be blended")
                .remedy("Pass num_classes, or one-hot labels")
        })?;
        Tensor::build::<f32>(&[labels.count(), classes], |out| {
            out.fill(0.0);
            for (row, label) in out.chunks_exact_mut(classes).zip(labels.to_i64s()?) {
                let hot = usize::try_from(label).ok().and_then(|label| row.get_mut(label));
                *hot.ok_or_else(|| {
                    Error::data(format!("label {label} is not one of {classes} classes"))
                })? = 1.0;
            }
            Ok(())
        })
    }
}

/// Makes each row from itself and the row before it; the first takes the last.
fn mix_rows<T: Scalar>(
    batch: &Tensor,
    mut mix: impl FnMut(usize, &[T], &[T], &mut [T]),
) -> Result<Tensor> {
    let (count, len) = (batch.shape()[0], batch.row_size() / size_of::<T>());
    let items: &[T] = bytemuck::cast_slice(batch.bytes());
    Tensor::build_bytes(batch.dtype(), batch.shape(), |out| {
        for (index, to) in bytemuck::cast_slice_mut(out).chunks_exact_mut(len.max(1)).enumerate() {
            let row = |index: usize| &items[index % count * len..][..len];
            mix(index, row(index), row(index + count - 1), to);
        }
        Ok(())
    })
}

#[multiversion]
fn blend<T: Copy + Into<f32>, F: Fn(f32) -> T>(
    own: &[T],
    other: &[T],
    share: f32,
    finish: F,
    to: &mut [T],
) {
    for ((to, &own), &other) in to.iter_mut().zip(own).zip(other) {
        *to = finish(own.into() * share + other.into() * (1.0 - share));
    }
}

/// `shares` is how much each row keeps of itself.
fn blend_rows(batch: &Tensor, shares: &[f32]) -> Result<Tensor> {
    if batch.dtype() == DType::U8 {
        return mix_rows(batch, |i, own, other, to| {
            blend(own, other, shares[i], |x| truncate_to_byte(x + 0.5), to)
        });
    }
    let floats = cast_rounding(batch, DType::F32)?;
    cast_rounding(
        &mix_rows(&floats, |i, own, other, to| blend(own, other, shares[i], |x| x, to))?,
        batch.dtype(),
    )
}

/// A rectangle round a random pixel, of `1 - share` of the area before the edges cut it.
fn cut_out((height, width): (usize, usize), share: f32, rng: &mut Rng) -> Rect {
    let [rows, columns] = [height, width].map(|side| {
        let (centre, half) =
            (rng.random_range(0..side), (side as f32 * (1.0 - share).sqrt() / 2.0) as usize);
        centre.saturating_sub(half)..side.min(centre + half)
    });
    Rect { top: rows.start, left: columns.start, height: rows.len(), width: columns.len() }
}

/// Pastes a part of each image's neighbour over it, and makes `shares` exact.
fn paste_rows(batch: &Tensor, shares: &mut [f32], rng: &mut Rng) -> Result<Tensor> {
    // In a batch of clips, the frames of each get the same rectangle.
    let (frames, size) = match batch.shape() {
        [_, frames, size @ .., _] if size.len() == 2 => (*frames, size),
        shape => (1, &shape[1..]),
    };
    let (height, width) = (size[0], size[1]);
    let pixel_size = batch.row_size() / (frames * height * width);
    mix_rows::<u8>(batch, |index, own, other, to| {
        let part = cut_out((height, width), shares[index], rng);
        shares[index] = 1.0 - (part.height * part.width) as f32 / (height * width) as f32;
        to.copy_from_slice(own);
        for y in (0..frames).flat_map(|it| it * height + part.top..it * height + part.bottom()) {
            let span =
                (y * width + part.left) * pixel_size..(y * width + part.right()) * pixel_size;
            to[span.clone()].copy_from_slice(&other[span]);
        }
    })
}

impl<const CUT: bool> Kernel for Mix<CUT> {
    fn prepare(&mut self) -> Result<()> {
        require("alpha", self.alpha, POSITIVE)?;
        require("num_classes", self.num_classes.unwrap_or(1), 1..)?;
        require("p", self.p, 0.0..=1.0)
    }

    fn call(&self, inputs: &[Value], call: &mut Call) -> Result<Value> {
        let (images, labels) = (input(inputs, 0)?.to_tensor()?, input(inputs, 1)?.to_tensor()?);
        let is_batch = matches!(images.shape().len(), 3..=5) && images.count() > 0;
        if !is_batch || labels.shape().first() != images.shape().first() {
            let (images, labels) = (Spec::of(&inputs[0]), Spec::of(&inputs[1]));
            return Err(Error::data(format!(
                "expected a batch of images with a label each, found {images} and {labels}"
            ))
            .remedy("Map this function after batch"));
        }
        let rng = &mut call.rng(if CUT { "cutmix" } else { "mixup" }, self.seed);
        let beta = rand_distr::Beta::new(self.alpha, self.alpha).map_err(Error::plan)?;
        let draw = |_| if rng.random_bool(self.p) { rng.sample(beta) as f32 } else { 1.0 };
        let mut shares: Vec<_> = (0..images.shape()[0]).map(draw).collect();
        let labels = self.soft_labels(&labels)?;
        let images =
            if CUT { paste_rows(&images, &mut shares, rng) } else { blend_rows(&images, &shares) };
        Ok(Value::tuple([images?.into(), blend_rows(&labels, &shares)?.into()]))
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        let Some(images) = inputs.first() else { return Spec::Unknown };
        let images = Spec::Leaf(images.dtype().map(LeafType::Array), array_dims(images));
        Spec::Nest(Layout::Tuple, vec![images, Spec::Leaf(Some(LeafType::Array(DType::F32)), None)])
    }
}
