//! Every method of the Rust API reaches its step with parameters that the step accepts.

use std::collections::{BTreeMap, HashMap};

use headrace::ndarray::{Array2, array};
use headrace::{
    Bytes, Cardinality, DType, Dataset, ErrorKind, FromValue, Options, Result, Value, io,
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
    assert_eq!(all::<Array2<i64>>(ragged.padded_batch(2)), [array![[1, 0], [2, 2]]]);
    let packed = all::<BTreeMap<String, Value>>(ragged.pack(4));
    assert!(
        packed[0]
            .values()
            .any(|leaf| Vec::<i64>::from_value(leaf.clone()).is_ok_and(|row| row == [1, 2, 2, 0]))
    );
    Ok(())
}

#[test]
fn steps_with_closures_and_several_inputs() -> Result<()> {
    let six = Dataset::range(0..6)?;
    assert_eq!(
        all::<i64>(six.scan(10i64, |sum, n: i64| Ok((sum + n, sum)))),
        [10, 10, 11, 13, 16, 20]
    );
    assert_eq!(
        all::<i64>(six.batch_with(4, |rows: Vec<i64>| Ok(rows.iter().sum::<i64>()))),
        [6, 9]
    );
    assert_eq!(all::<Vec<i64>>(six.batch(2)?.rebatch(3)), [[0, 1, 2], [3, 4, 5]]);
    assert_eq!(
        all::<Vec<i64>>(six.window(4, 4)?.flat_map(|window: Dataset| window.batch(9))),
        [vec![0, 1, 2, 3], vec![4, 5]]
    );
    assert_eq!(
        all::<Vec<i64>>(six.group_by_window(3, |n: i64| Ok(n % 2), |_, window| window.batch(3))),
        [[0, 2, 4], [1, 3, 5]]
    );
    let ragged =
        Dataset::from_tensor_slices(vec![1i64, 3, 2, 4])?.map(|n: i64| Ok(vec![n; n as usize]))?;
    assert_eq!(
        all::<Array2<i64>>(
            ragged.bucket_by_sequence_length(&[3], &[2, 2], |row: Vec<i64>| Ok(row.len()))
        ),
        [array![[1, 0], [2, 2]], array![[3, 3, 3, 0], [4, 4, 4, 4]]]
    );
    let choices = Dataset::from_tensor_slices(vec![1i64, 0, 1])?;
    assert_eq!(
        all::<i64>(Dataset::choose_from_datasets(&[six, Dataset::counter(50)?], &choices)),
        [50, 0, 51]
    );

    let skewed = Dataset::random(1)?.take(4000)?;
    let even = all::<(i64, i64)>(
        skewed.rejection_resample(&[0.5, 0.5], 1, |n: i64| Ok((n % 5 == 0).into())),
    );
    let rare = even.iter().filter(|(class, _)| *class == 1).count();
    assert!((40..60).contains(&(100 * rare / even.len())));

    let labels = Vec::from_iter((0..100i64).map(|n| n % 10));
    let [_, tenth] =
        Dataset::from_tensor_slices(labels.clone())?.split_stratified([0.9, 0.1], 0, labels)?;
    assert_eq!(sorted(Ok(tenth)), Vec::from_iter(0..10));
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
        Dataset::csv(path("*.csv"))?,
        Dataset::json_lines(path("a.jsonl"))?,
        Dataset::read("csv", &[&path("a.csv")], unindexed())?,
    ] {
        assert_eq!(all::<i64>(table.map(|row: Value| row.get("n").cloned())), [4, 5]);
    }
    assert_eq!(all::<String>(Dataset::text_lines(folder.path().join("a.csv"))), ["n", "4", "5"]);
    assert_eq!(
        Vec::<u8>::from_value(io::decode_raw(io::read_file(path("a.csv"))?, DType::U8)?)?,
        b"n\n4\n5\n"
    );
    for wrong in
        [Dataset::tfrecords, Dataset::array_records, Dataset::parquet, Dataset::web_dataset]
    {
        let first =
            wrong(path("a.jsonl")).and_then(|dataset| dataset.iter::<Value>().next().transpose());
        assert_eq!(first.unwrap_err().kind(), ErrorKind::Data);
    }

    let squares = Dataset::range(0..3)?.map(|n: i64| Ok(n * n))?;
    assert_eq!(all::<i64>(squares.cache_in(path("cache"), "1")), [0, 1, 4]);
    squares.save(path("saved"))?;
    assert_eq!(all::<i64>(Dataset::load(path("saved"))), [0, 1, 4]);

    let record = io::encode_example(BTreeMap::from([("n".to_owned(), vec![1i64, 2])]))?;
    let mut writer = io::TfRecordWriter::create(&path("a.tfrecord"), io::Compression::Gzip, None)?;
    writer.write(record.as_bytes()?)?;
    writer.finish()?;
    let parsed =
        Dataset::tfrecords(path("a.tfrecord"))?.map(|record: Bytes| io::parse_example(record));
    assert_eq!(all::<HashMap<String, Vec<i64>>>(parsed)[0]["n"], [1, 2]);
    let pairs = Dataset::fixed_length_records(path("a.csv"), 2, 2)?.batch(2);
    assert_eq!(all::<Vec<Bytes>>(pairs), [["4\n", "5\n"]]);
    Ok(())
}

/// Saved states know a step by these texts.
#[test]
fn typed_steps_keep_their_identities() -> Result<()> {
    let rows = Dataset::range(0..12)?;
    let identities = [
        (rows.clone(), r#"output_type="int64", start=0, step=1, stop=12"#),
        (rows.batch(2)?, "batch_size=2, drop_remainder=false"),
        (rows.shuffle(1)?, "reshuffle_each_iteration=true, seed=1"),
        (rows.batch(2)?.pack(4)?, "drop_remainder=false, length=4, split=false"),
        (rows.sliding_window(3, 2)?, "drop_remainder=true, shift=2, size=3, stride=1"),
        (rows.split([0.5, 0.5], 3)?[1].clone(), "part=1, seed=3, sizes=[0.5,0.5]"),
        (rows.enumerate()?, "start=0"),
    ];
    for (dataset, identity) in identities {
        assert_eq!(dataset.plan().as_written().arguments(), identity);
    }
    assert_eq!(all::<i64>(Dataset::range(0..3)?.shuffle_by_weight(&[0., 1., 0.], None)), [1; 3]);
    assert_eq!(rows.batch(0).unwrap_err().kind(), ErrorKind::Plan);
    Ok(())
}
