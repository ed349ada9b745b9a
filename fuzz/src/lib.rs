//! What the fuzz targets share. Any error is a right answer to bad input; a panic, an internal
//! error, or two ways of reading that disagree is a finding.

use std::sync::LazyLock;

use headrace_engine::plan::hash_values;
use headrace_engine::{Call, ErrorKind, Json, Plan, Registry, Result, Value, limits};
use headrace_formats::source;
use tempfile::NamedTempFile;

/// The most rows that are read from one input.
const MOST_ROWS: usize = 2000;

/// Lowers the limits, so that an allocation which ignores them stands out.
pub fn start() {
    limits::RECORD_BYTES.set(1 << 20);
    limits::DECOMPRESSED_BYTES.set(1 << 22);
    limits::PIXELS.set(1 << 18);
    // SAFETY: no other thread is running yet. Indexes are then kept only in memory.
    unsafe { std::env::set_var("HEADRACE_CACHE", "/dev/null") };
}

pub fn registry() -> &'static Registry {
    static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
        let mut registry = Registry::default();
        headrace_engine::operators::register(&mut registry);
        headrace_audio::register(&mut registry);
        headrace_formats::register(&mut registry);
        headrace_image::register(&mut registry);
        registry
    });
    &REGISTRY
}

/// The result, unless the input was refused.
pub fn accepted<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(|error| assert_ne!(error.kind(), ErrorKind::Internal, "{error}")).ok()
}

/// Calls a kernel. The result may be lazy.
pub fn call(name: &str, inputs: &[Value], params: Json) -> Option<Value> {
    let kernel = registry().kernel(name, &params).expect("the parameters are sound");
    accepted(kernel.call(inputs, &mut Call { seed: 0, element: 0, draws: 0, exact: false }))
}

/// A hash of the computed value, unless it failed.
pub fn digest(value: Value) -> Option<u64> {
    accepted(value.into_result().and_then(Value::force)).map(|value| hash_values(&[value]))
}

/// The input's first byte, which makes the target's choices, and the rest.
pub fn choice(input: &[u8]) -> (usize, &[u8]) {
    input.split_first().map_or((0, input), |(first, rest)| (usize::from(*first), rest))
}

/// Reads `contents` as a file of `format`, in order and by position, and compares the two.
pub fn read_both_ways(format: &str, contents: &[u8], mut params: Json) {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    let plan = |params: &Json| {
        let parts = source::parts(&[file.path().to_str().unwrap()], params.clone());
        accepted(registry().plan(format, parts))
    };
    let Some(by_default) = plan(&params) else { return };
    params["index"] = false.into();
    let in_order = plan(&params).and_then(|plan| in_order(&plan));
    let Some(Some(len)) = accepted(by_default.indexed_len()) else { return };
    // A few bytes of Parquet can hold any number of rows, and fetching one decodes them all.
    if len > 1 << 16 {
        return;
    }
    let positions = Vec::from_iter(0..len.min(MOST_ROWS as u64));
    let fetched = accepted(by_default.look(|pass| by_default.fetch(&positions, pass)));
    if let (Some(in_order), Some(fetched)) = (in_order, fetched) {
        let fetched = Vec::from_iter(fetched.column.into_rows().into_iter().map(digest));
        // In order, a damaged row group is one failed row. By position, each of its rows fails.
        let has_groups = ["parquet", "arrow"].contains(&format);
        let failure = in_order.iter().position(Option::is_none).filter(|_| has_groups);
        let compared = failure.map_or(MOST_ROWS, |row| row + 1);
        assert!(in_order.iter().take(compared).eq(fetched.iter().take(compared)));
    }
}

/// A hash of each of the first rows.
pub fn in_order(plan: &Plan) -> Option<Vec<Option<u64>>> {
    accepted(plan.look(|pass| {
        let (mut stream, mut rows) = (plan.open(pass)?, Vec::new());
        while rows.len() < MOST_ROWS
            && let Some(task) = stream.next(1 + rows.len())?
        {
            rows.extend(task.run()?.column.into_rows().into_iter().map(digest));
        }
        rows.truncate(MOST_ROWS);
        Ok(rows)
    }))
}

/// Decodes an image whole, cropped and reduced, and checks the crop against the whole.
pub fn decode_image(file: Vec<u8>, [options, top, left, height, width]: [u8; 5]) {
    use serde_json::json;
    let params = json!({
        "channels": (options & 7) % 5,
        "expand_palette": options & 8 == 0,
        "apply_exif_orientation": options & 16 == 0,
        "expand_animations": false,
    });
    let Some(image) = call("decode_image", &[Value::bytes(file)], params) else { return };
    let step = |name, image: Value, params| {
        call(name, &[image, Value::None, Value::None, "xyxy".into()], params)
    };
    let part = |side: usize, start: u8, length: u8| {
        let start = side * usize::from(start) / 256;
        (start, 1 + (side - start - 1) * usize::from(length) / 255)
    };
    let (top, height) = part(image.shape()[0], top, height);
    let (left, width) = part(image.shape()[1], left, width);
    let crop = |image: Value| {
        let params = json!({
            "offset_height": top, "offset_width": left,
            "target_height": height, "target_width": width,
        });
        step("crop_to_bounding_box", image, params).expect("the crop lies within the image")
    };
    let size = [height, width].map(|side| side.div_ceil(1 << (options >> 5)));
    let params = json!({
        "size": size, "method": "bilinear", "preserve_aspect_ratio": false, "antialias": true,
    });
    step("resize", crop(image.clone()), params).and_then(digest);
    let cropped = digest(crop(image.clone()));
    if let Some(whole) = accepted(image.force()) {
        assert_eq!(cropped, digest(crop(whole)), "a crop differs from that part of the whole");
    }
}

/// [`decode_image`], and then all frames or pages with their own numbers.
pub fn decode_with_frames(file: &[u8], options: [u8; 5]) {
    decode_image(file.to_vec(), options);
    let params = serde_json::json!({"dtype": null, "expand_animations": true});
    call("decode_image", &[Value::bytes(file.to_vec())], params).and_then(digest);
}
