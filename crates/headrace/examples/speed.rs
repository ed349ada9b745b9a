//! Times the benchmark's workloads through the Rust API, on the inputs that it has built:
//! `cargo run --release -p headrace --example speed -- WORKLOAD FOLDER`.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Instant;

use headrace::ndarray::{Array2, Axis, Ix3, s};
use headrace::{
    DType, Dataset, Error, Expr, Feature, Result, Tensor, TensorExt, Value, image, io, one_hot,
};

fn photos(folder: &Path) -> Result<Dataset> {
    let load = |(path, label): (String, i64)| {
        let image = image::decode_image(io::read_file(path)?, 3)?;
        let image = image::random_flip_left_right(image::random_resized_crop(image, [224, 224])?)?;
        Ok((image::normalize(image, &[0.485, 0.456, 0.406], &[0.229, 0.224, 0.225])?, label))
    };
    Dataset::image_folder(folder.join("images"))?.0.map(load)?.shuffle(1)
}

fn pairs(folder: &Path) -> Result<Dataset> {
    let load = |path: String| {
        image::convert_image_dtype(image::decode_image(io::read_file(path)?, 3)?, DType::F32)
    };
    let side = |name| Dataset::list_files(folder.join(name).join("*.png"))?.map(load);
    Dataset::zip(&[side("low")?, side("high")?])?.shuffle(1)
}

fn floats(folder: &Path) -> Result<Dataset> {
    let features = [
        ("image", Feature::fixed(DType::F32, &[192, 336, 3])),
        ("numbers", Feature::fixed(DType::F32, &[54])),
        ("label", Feature::fixed(DType::I64, &[])),
    ];
    let arrange = |row: BTreeMap<String, Value>| {
        Ok((row["image"].clone(), (row["numbers"].clone(), one_hot(row["label"].clone(), 10)?)))
    };
    Dataset::tfrecords(folder.join("*.tfrecord"))?.parse_examples(features)?.map(arrange)
}

fn rows(folder: &Path) -> Result<Dataset> {
    let floats = (0..13).map(|i| (format!("f{i}"), Feature::fixed(DType::F32, &[])));
    let integers = (0..26).map(|i| format!("c{i}")).chain(["label".into()]);
    let features = floats.chain(integers.map(|name| (name, Feature::fixed(DType::I64, &[]))));
    Dataset::tfrecords(folder.join("*.tfrecord"))?.parse_examples(features)
}

fn images_and_labels(folder: &Path) -> Result<Dataset> {
    let read = |name| io::decode_npy(std::fs::read(folder.join(name)).map(headrace::Bytes::from)?);
    Dataset::from_tensor_slices((read("images.npy")?, read("labels.npy")?))
}

fn arrays(folder: &Path) -> Result<Dataset> {
    let scale_and_pad = |(image, label): (Expr, Expr)| {
        ((image.cast(DType::F32) / 255).pad(&[[2, 2], [2, 2], [0, 0]]), label.one_hot(10))
    };
    images_and_labels(folder)?.map_expr(scale_and_pad)?.shuffle(1)
}

/// The same work, one element at a time.
fn arrays_by_closure(folder: &Path) -> Result<Dataset> {
    let scale_and_pad = |(image, label): (Tensor, i64)| {
        let image = image.view::<u8, Ix3>()?.remove_axis(Axis(2));
        let mut padded = Array2::zeros((32, 32));
        let mut middle = padded.slice_mut(s![2..30, 2..30]);
        middle.zip_mut_with(&image, |to, &from| *to = f32::from(from) / 255.0);
        Ok((padded.insert_axis(Axis(2)), one_hot(label, 10)?))
    };
    images_and_labels(folder)?.map(scale_and_pad)?.shuffle(1)
}

fn main() -> Result<()> {
    let [_, name, folder] = &Vec::from_iter(std::env::args())[..] else {
        return Err(Error::plan("give a workload and its folder"));
    };
    let folder = Path::new(folder);
    let (dataset, size) = match &name[..] {
        "photos" => (photos(folder)?, 64),
        "large" => (photos(folder)?, 16),
        "pairs" => (pairs(folder)?, 128),
        "floats" => (floats(folder)?, 32),
        "rows" => (rows(folder)?, 1024),
        "arrays" => (arrays(folder)?, 128),
        "arrays-closure" => (arrays_by_closure(folder)?, 128),
        _ => return Err(Error::plan(format!("{name} is not a workload"))),
    };
    let mut batches = dataset.batch(size)?.repeat(None)?.iter::<Value>();
    let mut rate = |seconds| {
        let (start, mut count) = (Instant::now(), 0);
        while start.elapsed().as_secs() < seconds {
            count += batches.next().transpose()?.map_or(0, |_| size);
        }
        Ok::<_, Error>(count as f64 / start.elapsed().as_secs_f64())
    };
    rate(1)?;
    println!("{name}: {:.0} elements a second", rate(2)?);
    Ok(())
}
