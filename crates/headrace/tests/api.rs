//! Every method of the Rust API reaches its step with parameters that the step accepts.

use std::collections::BTreeMap;

use headrace::ndarray::{Array1, Array3, Ix3, array};
use headrace::{
    Cardinality, DType, Dataset, ErrorKind, FromValue, Options, Result, Tensor, TensorExt, Value,
    image, io,
};

fn all<T: FromValue>(dataset: Result<Dataset>) -> Vec<T> {
    dataset.unwrap().iter().collect::<Result<_>>().unwrap()
}

fn sorted(dataset: Result<Dataset>) -> Vec<i64> {
    let mut items = all(dataset);
    items.sort_unstable();
    items
}

#[test]
fn steps_give_what_their_names_say() -> Result<()> {
    let six = Dataset::range(0..6)?;
    assert_eq!(all::<i64>(six.skip(1)?.take(2)?.repeat(2)), [1, 2, 1, 2]);
    assert_eq!(all::<i64>(six.shard(3, 1)), [1, 4]);
    assert_eq!(all::<i64>(six.take_while(|n: i64| Ok(n != 2))), [0, 1]);
    assert_eq!(all::<i64>(six.take(3)?.flat_map(|n: i64| Dataset::range(0..n))), [0, 0, 1]);
    assert_eq!(
        all::<i64>(six.take(2)?.interleave(2, |n: i64| Dataset::from_tensors(n)?.repeat(2))),
        [0, 1, 0, 1]
    );
    assert_eq!(all::<Vec<i64>>(six.batch_exact(4)), [[0, 1, 2, 3]]);
    assert_eq!(all::<Vec<i64>>(six.sliding_window(3, 2)), [[0, 1, 2], [2, 3, 4]]);
    assert_eq!(all::<Vec<i64>>(six.batch(4)?.distribute(1, 2)), [vec![2, 3], vec![5]]);
    assert_eq!(
        all::<i64>(six.concatenate(&six)?.batch(5)?.unbatch()?.unique()?.cache()),
        [0, 1, 2, 3, 4, 5]
    );
    assert_eq!(all::<(i64, i64)>(six.skip(4)?.enumerate()), [(0, 4), (1, 5)]);
    assert_eq!(all::<(i64, i64)>(Dataset::zip(&[six.take(1)?, six.skip(5)?])), [(0, 5)]);
    assert_eq!(
        sorted(Dataset::sample_from_datasets(&[six.take(2)?, six.skip(5)?], &[1.0, 1.0], 1)),
        [0, 1, 5]
    );
    let [most, rest] = six.split([2.0 / 3.0, 1.0 / 3.0], 0)?;
    assert_eq!(
        (most.cardinality()?, sorted(most.concatenate(&rest))),
        (Cardinality::Known(4), vec![0, 1, 2, 3, 4, 5])
    );

    let ragged = Dataset::range(1..3)?.map(|n: i64| Ok(vec![n; n as usize]))?;
    assert_eq!(
        all::<headrace::ndarray::Array2<i64>>(ragged.padded_batch(2)),
        [array![[1, 0], [2, 2]]]
    );
    let packed = all::<BTreeMap<String, Value>>(ragged.pack(4));
    assert!(
        packed[0]
            .values()
            .any(|leaf| Vec::<i64>::from_value(leaf.clone()).is_ok_and(|row| row == [1, 2, 2, 0]))
    );
    Ok(())
}

#[test]
fn output_is_the_same_at_any_thread_count() {
    let run = |threads| {
        let stream = Dataset::from_generator(|| (0..500i64).map(Ok))
            .unwrap()
            .shuffle_with_buffer(50, 1)
            .unwrap();
        all::<i64>(stream.with_options(Options { threads: Some(threads), ..Options::default() }))
    };
    assert!(run(1) == run(8) && !run(1).is_sorted());
}

#[test]
fn errors_are_typed_and_keep_their_place() -> Result<()> {
    let failing = Dataset::range(0..3)?.map(|n: i64| match n {
        1 => Err(headrace::Error::user("odd one", std::fmt::Error)),
        _ => Ok(n),
    })?;
    let results: Vec<_> = failing.iter::<i64>().collect();
    let error = results[1].as_ref().unwrap_err();
    assert_eq!(
        (error.kind(), error.place(), error.cause()),
        (ErrorKind::User, Some("element 1"), Some(&std::fmt::Error))
    );
    assert_eq!(all::<i64>(failing.ignore_errors()), [0, 2]);
    assert_eq!(failing.get::<f32>(0).unwrap_err().kind(), ErrorKind::Type);
    assert_eq!(Dataset::list_files("no/such/*.png").unwrap_err().kind(), ErrorKind::NotFound);

    let panicking = Dataset::range(0..3)?.map(|_: i64| -> Result<i64> { panic!("mine") })?;
    assert!(panicking.iter::<i64>().next().unwrap().unwrap_err().message().contains("mine"));
    Ok(())
}

#[test]
fn files_are_read_cached_and_saved() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let unindexed = || headrace::json!({"index": false});
    std::fs::write(path("a.csv"), "n\n4\n5\n")?;
    std::fs::write(path("a.jsonl"), "{\"n\": 4}\n{\"n\": 5}\n")?;
    for table in [
        Dataset::csv(&path("*.csv"))?,
        Dataset::json_lines(&path("a.jsonl"))?,
        Dataset::read("csv", &[&path("a.csv")], unindexed())?,
    ] {
        assert_eq!(all::<i64>(table.map(|row: Value| row.get("n").cloned())), [4, 5]);
    }
    assert_eq!(all::<String>(Dataset::text_lines(&path("a.csv"))), ["n", "4", "5"]);
    assert_eq!(
        Vec::<u8>::from_value(io::decode_raw(io::read_file(path("a.csv"))?, DType::U8)?)?,
        b"n\n4\n5\n"
    );
    for wrong in [Dataset::tfrecords, Dataset::parquet, Dataset::web_dataset] {
        let first =
            wrong(&path("a.jsonl")).and_then(|dataset| dataset.iter::<Value>().next().transpose());
        assert_eq!(first.unwrap_err().kind(), ErrorKind::Data);
    }

    let squares = Dataset::range(0..3)?.map(|n: i64| Ok(n * n))?;
    assert_eq!(all::<i64>(squares.cache_in(&path("cache"), "1")), [0, 1, 4]);
    squares.save(&path("saved"))?;
    assert_eq!(all::<i64>(Dataset::load(&path("saved"))), [0, 1, 4]);

    let record = io::encode_example(BTreeMap::from([("n".to_owned(), vec![1i64, 2])]))?;
    assert_eq!(Vec::<i64>::from_value(io::parse_example(record)?.get("n")?.clone())?, [1, 2]);
    Ok(())
}

#[test]
fn image_functions_work_on_plain_values() -> Result<()> {
    let picture = Array3::from_shape_fn((8, 12, 3), |(_, x, _)| x as u8 * 20);
    let decoded = image::decode_image(image::encode_png(picture.clone())?, None)?;
    assert_eq!(
        Tensor::from_value(image::flip_left_right(decoded.clone())?)?.view::<u8, Ix3>()?[[0, 0, 0]],
        220
    );
    assert_eq!(image::resize(decoded.clone(), [4, 5])?.shape(), [4, 5, 3]);
    assert_eq!(image::central_crop(decoded.clone(), 0.5)?.shape(), [4, 6, 3]);
    assert_eq!(image::random_crop(decoded.clone(), &[2, 2, 3])?.shape(), [2, 2, 3]);
    assert_eq!(image::rand_augment(decoded.clone(), 2, 9)?.shape(), [8, 12, 3]);
    assert_eq!(image::decode_image(image::encode_jpeg(picture, 90)?, 1)?.shape(), [8, 12, 1]);
    assert_eq!(image::convert_image_dtype(decoded, DType::F32)?.to_tensor()?.dtype(), DType::F32);
    assert_eq!(
        Array1::<f64>::from_value(headrace::cast(headrace::one_hot(1i64, 3)?, DType::F64)?)?,
        array![0.0, 1.0, 0.0]
    );
    Ok(())
}
