//! Every built-in function of the Rust API reaches its kernel with parameters that it accepts.

use headrace::image::{self, Annotated};
use headrace::ndarray::{Array1, Array2, Array3, Array4, Ix3, array, s};
use headrace::{Bytes, DType, FromValue, Result, Tensor, TensorExt, Value, audio, io, text};

fn read<T: FromValue>(value: Result<Value>) -> T {
    value.and_then(T::from_value).unwrap()
}

fn picture() -> Array3<u8> {
    Array3::from_shape_fn((8, 12, 3), |(y, x, c)| (20 + y * 5 + x * 9 + c * 30) as u8)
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

#[test]
fn geometry_moves_pixels_as_ndarray_does() {
    let (picture, pixels) = (picture(), read::<Array3<u8>>);
    let (view, turned) = (picture.view(), picture.view().permuted_axes([1, 0, 2]));
    assert_eq!(pixels(image::flip_up_down(view)), picture.slice(s![..;-1, .., ..]));
    assert_eq!(pixels(image::transpose(view)), turned);
    assert_eq!(pixels(image::rot90(view, 1)), turned.slice(s![..;-1, .., ..]));
    assert_eq!(pixels(headrace::transpose(view, &[2, 0, 1])), view.permuted_axes([2, 0, 1]));
    assert_eq!(pixels(headrace::reshape(view, &[3, 4, 24])).dim(), (3, 4, 24));
    assert_eq!(
        pixels(image::crop_to_bounding_box(view, [1, 2], [3, 4])),
        picture.slice(s![1..4, 2..6, ..])
    );
    assert_eq!(
        pixels(image::resize_with_crop_or_pad(view, [4, 6])),
        picture.slice(s![2..6, 3..9, ..])
    );
    assert_eq!(
        pixels(image::pad_to_bounding_box(view, [1, 2], [9, 14])).slice(s![1.., 2.., ..]),
        view
    );
    assert_eq!(pixels(image::resize_with_pad(view, [12, 12])).slice(s![2..10, .., ..]), view);
    assert_eq!(
        pixels(image::affine(view, 0.0, 1.0, [2.0, 1.0])).slice(s![1.., 2.., ..]),
        picture.slice(s![..7, ..10, ..])
    );
    for moved in [image::random_flip_up_down(view), image::random_rotation(view, 30.0)] {
        assert_eq!(pixels(moved).dim(), picture.dim());
    }
}

#[test]
fn boxes_that_leave_the_view_are_marked() -> Result<()> {
    let boxes = array![[0f32, 0., 2., 2.], [6., 4., 9., 7.]];
    let moved = Annotated::new(picture())?.with_boxes(boxes)?;
    let moved = image::flip_up_down(image::crop_to_bounding_box(moved, [4, 4], [4, 8])?)?;
    assert_eq!((read::<Vec<bool>>(Ok(moved.kept)), moved.masks), (vec![false, true], Value::None));
    assert_eq!(read::<Array2<f32>>(Ok(moved.boxes)).row(1), array![2., 1., 5., 4.]);
    assert_eq!(image::rot90(Annotated::new(picture())?, 1)?.image.shape(), [12, 8, 3]);
    Ok(())
}

#[test]
fn keypoints_move_with_the_image() -> Result<()> {
    let mut photo = Annotated::new(picture())?.with_keypoints(array![[3f32, 2.], [4., 5.]])?;
    photo.flip_pairs = headrace::IntoValue::into_value(array![[0i64, 1]])?;
    let moved = image::flip_left_right(image::center_crop(photo, [8, 10])?)?;
    assert_eq!(read::<Array2<f32>>(Ok(moved.keypoints)), array![[6., 5.], [7., 2.]]);
    Ok(())
}

#[test]
fn a_mask_keeps_its_numbers() -> Result<()> {
    let mask = Array3::<u16>::from_elem((2, 2, 1), 300);
    assert_eq!(read::<Array3<u16>>(image::decode_mask(image::encode_png(mask.view())?)), mask);
    Ok(())
}

#[test]
fn each_change_of_colour_changes_the_picture() -> Result<()> {
    let picture = picture();
    let view = picture.view();
    for changed in [
        image::adjust_brightness(view, 0.1),
        image::adjust_contrast(view, 0.5),
        image::adjust_saturation(view, 0.5),
        image::adjust_hue(view, 0.3),
        image::adjust_gamma(view, 2.0, 1.0),
        image::adjust_sharpness(image::posterize(view, 2)?, 2.0),
        image::random_contrast(image::random_brightness(view, 0.1)?, 0.2, 0.5),
        image::random_saturation(image::random_hue(view, 0.1)?, 0.2, 0.5),
        image::color_jitter(view, 0.9, 0.9, 0.9, 0.5, 1.0),
        image::random_grayscale(view, 1.0),
        image::solarize(view, 0.5),
        image::equalize(image::autocontrast(view)?),
        image::grayscale_to_rgb(image::rgb_to_grayscale(view)?),
        image::random_erasing(view, 1.0),
        image::invert(view),
        image::clahe(view, 40.0),
        image::gaussian_blur(view, 1.0, 2.0),
        image::gaussian_noise(view, 0.1),
        image::jpeg_quality(view, 5, 10),
        image::coarse_dropout(view, 4),
        image::elastic(view, 50.0, 1.0),
    ] {
        let changed = read::<Array3<u8>>(changed);
        assert!(changed.dim() == picture.dim() && changed != picture);
    }
    assert!(read::<Array3<f32>>(image::per_image_standardization(view)).sum().abs() < 1e-3);
    for mix in [image::mixup, image::cutmix] {
        let (images, labels) = mix(Array4::<f32>::ones((2, 4, 4, 3)), Array2::<f32>::eye(2), 1.0)?;
        assert_eq!(images.shape(), [2, 4, 4, 3]);
        assert!((read::<Array2<f32>>(Ok(labels)).sum() - 2.0).abs() < 1e-5);
    }
    Ok(())
}

#[test]
fn text_becomes_numbers() -> Result<()> {
    let words = text::Vocabulary::new(["cat", "dog"], -1)?;
    assert_eq!(read::<Vec<i64>>(words.lookup(text::split(" dog  eel", None)?)), [1, -1]);
    assert_eq!(read::<Vec<u8>>(text::to_number(text::split("4,5", ",")?, DType::U8)), [4, 5]);
    assert_eq!(
        read::<Vec<i64>>(text::hash_bucket(text::split("Hello TensorFlow 2.x", None)?, 3)),
        [0, 2, 2]
    );

    let file = tempfile::NamedTempFile::new()?;
    let model = headrace::json!({"type": "WordLevel", "vocab": {"?": 0, "a": 1}, "unk_token": "?"});
    let spec = headrace::json!({"version": "1.0", "pre_tokenizer": {"type": "Whitespace"}, "model": model});
    std::fs::write(&file, spec.to_string())?;
    assert_eq!(read::<Vec<i32>>(text::Tokenizer::load(&file, 3)?.tokenize("a b a a")), [1, 0, 1]);
    Ok(())
}

#[test]
fn arrays_are_read_from_bytes() -> Result<()> {
    assert_eq!(read::<Array3<u8>>(io::parse_tensor(io::serialize_tensor(picture())?)), picture());
    let idx = Bytes::from_static(&[0, 0, 8, 1, 0, 0, 0, 2, 7, 9]);
    assert_eq!(read::<Vec<u8>>(io::decode_idx(idx.clone())), [7, 9]);
    let header = b"{'descr': '|u1', 'fortran_order': False, 'shape': (2,), }\n";
    let npy = [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header, &[7, 9]].concat();
    assert_eq!(read::<Vec<u8>>(io::decode_npy(Bytes::from(npy))), [7, 9]);
    assert_eq!(io::decode_npz(idx).unwrap_err().kind(), headrace::ErrorKind::Data);
    let zlib = Bytes::from_static(&[0x78, 0x9c, 0x4b, 0x04, 0x00, 0x00, 0x62, 0x00, 0x62]);
    assert_eq!(read::<Bytes>(io::decode_compressed(zlib)), "a");
    let record = io::encode_example(Value::dict([("n", 3i64.into())]))?;
    assert_eq!(io::parse_sequence_example(record)?.0.get("n")?.to_i64()?, 3);
    Ok(())
}

#[test]
fn audio_functions_work_on_plain_values() -> Result<()> {
    let wave = Array1::from_shape_fn(8000, |at| (at as f32 / 5.0).sin() / 2.0);
    let file = audio::encode_wav(wave, 8000)?;
    let expected = audio::Info { sample_rate: 8000, channels: 1, num_samples: 8000 };
    assert_eq!(audio::info(file.clone())?, expected);
    let sound = audio::decode_audio(file, 16000, 2)?;
    assert_eq!(sound.shape(), [16000, 2]);
    let shape = |value: Result<Value>| read::<Tensor>(value).shape().to_vec();
    assert_eq!(shape(audio::resample(sound.clone(), None, 4000)), [4000, 2]);
    assert_eq!(shape(audio::random_crop(sound.clone(), 99)), [99, 2]);
    assert_eq!(
        shape(audio::mix(sound.clone(), audio::speed(sound.clone(), 2.0)?, 10.0)),
        [16000, 2]
    );
    assert_eq!(shape(audio::stft(sound.clone(), 256, 128)), [124, 129]);
    assert_eq!(shape(audio::mel_spectrogram(sound.clone(), 40)), [98, 40]);
    assert_eq!(shape(audio::mfcc(sound.clone(), 12)), [98, 12]);
    assert_eq!(shape(audio::spec_augment(audio::fbank(sound.clone(), 40)?, 5, 5)), [98, 40]);
    assert_eq!(shape(audio::whisper_features(sound, 128)), [128, 3000]);
    Ok(())
}
