//! Trains a small network on Fashion-MNIST with candle.
//!
//! `cargo run --release [FOLDER]`, where the folder holds the four IDX files. By default it is
//! that of Debian's `dataset-fashion-mnist`.

use std::path::{Path, PathBuf};

use candle_core::{D, Device, Module, Tensor};
use candle_nn::{AdamW, Optimizer, VarBuilder, VarMap};
use headrace::{DType, Dataset, Value, image, io};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const SIDE: usize = 28;
const EPOCHS: u32 = 6;

/// Pairs of float pixels and a class, from the files whose names start with `part`.
fn examples(folder: &Path, part: &str) -> headrace::Result<Dataset> {
    let read =
        |name| io::decode_idx(io::read_file(folder.join(format!("{part}-{name}-ubyte.gz")))?);
    Dataset::from_tensor_slices((read("images-idx3")?, read("labels-idx1")?))?.map(
        |(pixels, label): (Value, u8)| {
            Ok((image::convert_image_dtype(pixels, DType::F32)?, u32::from(label)))
        },
    )
}

/// One pass over `dataset`, as candle's tensors.
fn batches(dataset: &Dataset) -> impl Iterator<Item = Result<(Tensor, Tensor)>> {
    dataset.iter::<(headrace::Tensor, Vec<u32>)>().map(|batch| {
        let (images, labels) = batch?;
        let shape = (labels.len(), SIDE * SIDE);
        let images = Tensor::from_slice(images.items::<f32>()?, shape, &Device::Cpu)?;
        Ok((images, Tensor::new(labels, &Device::Cpu)?))
    })
}

fn accuracy(model: &impl Module, dataset: &Dataset) -> Result<f32> {
    let (mut correct, mut total) = (0, 0);
    for batch in batches(dataset) {
        let (images, labels) = batch?;
        let hits = model.forward(&images)?.argmax(D::Minus1)?.eq(&labels)?.to_vec1::<u8>()?;
        correct += hits.iter().filter(|&&hit| hit == 1).count();
        total += hits.len();
    }
    Ok(100.0 * correct as f32 / total as f32)
}

fn main() -> Result<()> {
    let folder = std::env::args_os().nth(1);
    let folder = folder.map_or("/usr/share/datasets/fashion-mnist".into(), PathBuf::from);
    let [train, validation] = examples(&folder, "train")?.split([0.9, 0.1], 1)?;
    let (train, validation) = (train.shuffle(1)?.batch(128)?, validation.batch(1000)?);
    let test = examples(&folder, "t10k")?.batch(1000)?;

    let weights = VarMap::new();
    let names = VarBuilder::from_varmap(&weights, candle_core::DType::F32, &Device::Cpu);
    let model = candle_nn::seq()
        .add(candle_nn::linear(SIDE * SIDE, 128, names.pp("hidden"))?)
        .add(candle_nn::Activation::Relu)
        .add(candle_nn::linear(128, 10, names.pp("scores"))?);
    let mut optimizer = AdamW::new_lr(weights.all_vars(), 2e-3)?;

    for epoch in 1..=EPOCHS {
        // Each pass has a new order.
        for batch in batches(&train) {
            let (images, labels) = batch?;
            let loss = candle_nn::loss::cross_entropy(&model.forward(&images)?, &labels)?;
            optimizer.backward_step(&loss)?;
        }
        optimizer.set_learning_rate(optimizer.learning_rate() * 0.7);
        println!("epoch {epoch}: validation accuracy {:.2}%", accuracy(&model, &validation)?);
    }
    println!("test accuracy: {:.2}%", accuracy(&model, &test)?);
    Ok(())
}
