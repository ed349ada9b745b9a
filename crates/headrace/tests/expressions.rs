//! Expressions give what closures would, and arrays keep their items on the way through a closure.

use std::collections::BTreeMap;

use headrace::ndarray::{Array, Array1, Array2, Array3, Array4, array, s};
use headrace::{DType, Dataset, ErrorKind, Expr, FromValue, Result, Tensor, Value, json, one_hot};

fn all<T: FromValue>(dataset: Result<Dataset>) -> Vec<T> {
    dataset.unwrap().iter().collect::<Result<_>>().unwrap()
}

fn outcomes(dataset: Result<Dataset>) -> Vec<Result<Value, ErrorKind>> {
    dataset.unwrap().iter().map(|element| element.map_err(|error| error.kind())).collect()
}

#[test]
fn an_expression_gives_what_the_closure_gives() -> Result<()> {
    let images = Array4::from_shape_fn((500, 6, 5, 3), |(n, y, x, c)| (n * 7 + y * x + c) as u8);
    let source = Dataset::from_tensor_slices((images, Vec::from_iter((0..500i64).map(|n| n % 4))))?;
    let mean = array![0.25f32, 0.5, 0.75];
    let shift = Expr::constant(mean.clone());
    let by_expr = source.map_expr(|(image, label): (Expr, Expr)| {
        let image = (image.cast(DType::F32) / 255).pad(&[[1, 2], [0, 1], [0, 0]]);
        let image = (1.0 - &image + -(&image - shift) * 2.0).clip(0.0, 1.5);
        (image.transpose(&[2, 0, 1]).reshape(&[3, -1]), (label.one_hot(4), label))
    })?;
    let by_closure = source.map(move |(image, label): (Array3<u8>, i64)| {
        let mut padded = Array3::<f32>::zeros((9, 6, 3));
        padded.slice_mut(s![1..7, ..5, ..]).assign(&image.mapv(|byte| f32::from(byte) / 255.0));
        let image = (1.0 - &padded + -(&padded - &mean) * 2.0).mapv(|item| item.clamp(0.0, 1.5));
        let image = headrace::reshape(image.permuted_axes([2, 0, 1]), &[3, 54])?;
        Ok((image, (one_hot(label, 4)?, label)))
    })?;
    for size in [1, 64] {
        let batches = |dataset: &Dataset| all::<Value>(dataset.shuffle(1).unwrap().batch(size));
        assert_eq!(batches(&by_expr), batches(&by_closure));
    }
    assert!(by_expr.explain()?.contains("native: cast -> divide -> pad"));
    Ok(())
}

#[test]
fn elements_of_any_number_of_types_are_computed() -> Result<()> {
    let rows = Dataset::range(0..300)?.map(|n: i64| {
        let x = if n % 2 == 0 { Value::from(n) } else { Value::from(n as f32) };
        Ok(BTreeMap::from([(format!("a{}", n % 100), Value::None), ("x".into(), x)]))
    })?;
    let doubled = rows.map_expr(|row: Expr| Expr::dict([("y", row.get("x") * 2)]));
    let expected = (0..300i64).map(|n| {
        Value::dict([("y", if n % 2 == 0 { Value::from(2 * n) } else { (2.0 * n as f32).into() })])
    });
    assert_eq!(all::<Value>(doubled), Vec::from_iter(expected));
    Ok(())
}

#[test]
fn a_draw_that_is_used_twice_is_made_once() -> Result<()> {
    let images = Array4::from_shape_fn((64, 1, 2, 1), |(.., x, _)| x as f32);
    let pairs = Dataset::from_tensor_slices(images)?.map_expr(|image: Expr| {
        let flipped = Expr::call("random_flip_left_right", [image], json!({}));
        (flipped.reshape(&[2]), flipped.reshape(&[-1]))
    });
    let pairs = all::<(Vec<f32>, Vec<f32>)>(pairs);
    assert!(pairs.iter().all(|(a, b)| a == b) && pairs.iter().any(|pair| pair.0 != pairs[0].0));
    Ok(())
}

#[test]
fn only_the_elements_that_do_not_fit_fail() -> Result<()> {
    let labels = Dataset::from_tensor_slices(vec![9u8, 1, 9, 0])?;
    let hot = |label: u8| one_hot(label, 2).map_err(|error| error.kind());
    assert_eq!(outcomes(labels.map_expr(|label: Expr| label.one_hot(2))), [9, 1, 9, 0].map(hot));
    let refusal = |change: fn(Expr) -> Expr| outcomes(labels.map_expr(change)).remove(3);
    assert_eq!(refusal(|label| label * 0.5), Err(ErrorKind::Type));
    assert_eq!(refusal(|label| label + 256), Err(ErrorKind::Data));
    assert_eq!(refusal(|label| label + Expr::constant(1i64)), Err(ErrorKind::Type));
    assert_eq!(refusal(|label| label.get("x")), Err(ErrorKind::Type));
    let triples = labels.map(|label: u8| Ok((label, label, label)))?;
    assert_eq!(outcomes(triples.map_expr(|(a, _): (Expr, Expr)| a))[0], Err(ErrorKind::Type));
    Ok(())
}

#[test]
fn a_closure_may_return_arrays_of_any_layout_and_size() -> Result<()> {
    fn make(n: i64) -> Array2<i64> {
        let width = if n % 11 == 10 { 900 } else { 4 };
        let whole = Array::from_shape_fn((4, width), |(y, x)| n + (y * width + x) as i64);
        match n % 5 {
            0 => whole.slice_move(s![1..3, ..]),
            1 => whole.reversed_axes(),
            2 => whole.slice_move(s![2..2, ..]),
            _ => whole,
        }
    }
    let made = Dataset::range(0..400)?.map(|n: i64| Ok((make(n), n)));
    assert_eq!(all::<(Array2<i64>, i64)>(made), Vec::from_iter((0..400).map(|n| (make(n), n))));
    assert!(Tensor::from_vec(&[3], vec![1u8, 2]).is_err());
    let error = Dataset::range(0..1)?.get::<Array1<i64>>(0).unwrap_err();
    assert_eq!(error.message(), "expected 1 axes, found shape ()");
    Ok(())
}
