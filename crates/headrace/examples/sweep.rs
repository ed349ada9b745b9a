//! Prints the seconds of one pass over inputs that `benchmarks/micro/sweep.py` has written:
//! `cargo run --release -p headrace --example sweep -- CASE FOLDER`.

use std::path::Path;
use std::time::Instant;

use headrace::image::{self, Annotated};
use headrace::text::{self, Chat, ChatTokenizer, Tokenizer};
use headrace::{Dataset, Error, FromValue, Result, Value, audio, io, video};

fn sounds(folder: &Path, features: fn(Value) -> Result<Value>) -> Result<Dataset> {
    let load = move |(path, _): (String, i64)| features(audio::decode_audio(path, 16_000, 1)?);
    Dataset::audio_folder(folder)?.0.shuffle(1)?.map(load)
}

fn clips(folder: &Path) -> Result<Dataset> {
    let load =
        |path: String| image::random_resized_crop(video::random_clip(path, 8, 2)?, [112, 112]);
    Dataset::list_files(folder.join("*/*.mp4"))?.shuffle(1)?.map(load)?.batch(4)
}

fn packed(folder: &Path) -> Result<Dataset> {
    let tokenizer = Tokenizer::load(folder.join("tokenizer.json"), None)?;
    let rows = Dataset::json_lines(folder.join("texts.jsonl"))?.shuffle(1)?;
    rows.map(move |row: Value| tokenizer.tokenize(row.get("text")?))?.pack(2048)?.batch(8)
}

fn chats(folder: &Path) -> Result<Dataset> {
    let template = std::fs::read_to_string(folder.join("chat_template.jinja"))?;
    let tokenizer = ChatTokenizer::load(Chat::new(folder.join("tokenizer.json"), template))?;
    let rows = Dataset::json_lines(folder.join("chats.jsonl"))?;
    rows.map(move |row: Value| tokenizer.chat(row.get("messages")?))?.pack(2048)?.batch(8)
}

fn features(folder: &Path) -> Result<Dataset> {
    let features = |row: Value| {
        let price = Option::<f64>::from_value(row.get("price")?.clone())?.unwrap_or(0.0);
        Ok((price.ln_1p(), text::hash_bucket(row.get("town")?, 1000)?, row.get("seen")?.clone()))
    };
    Dataset::arrow(folder)?.shuffle(1)?.map(features)?.padded_batch(1024)
}

fn detection(folder: &Path) -> Result<Dataset> {
    let load = |row: Value| {
        let path = String::from_value(row.get("path")?.clone())?;
        let photo = Annotated::new(image::decode_image(io::read_file(path)?, 3)?)?;
        let photo = photo.with_masks(row.get("masks")?)?.with_boxes(row.get("boxes")?)?;
        let Annotated { image, masks, boxes, kept, .. } =
            image::random_resized_crop(photo, [256, 256])?;
        Ok((image, masks, boxes, kept))
    };
    Dataset::coco(folder.join("objects.json"), folder)?.shuffle(1)?.map(load)?.padded_batch(8)
}

fn main() -> Result<()> {
    let [_, name, folder] = &Vec::from_iter(std::env::args())[..] else {
        return Err(Error::plan("give a case and its folder"));
    };
    let folder = Path::new(folder);
    let dataset = match &name[..] {
        "mfcc" => sounds(folder, |sound| audio::mfcc(sound, 13))?.batch(64)?,
        "whisper" => sounds(folder, |sound| audio::whisper_features(sound, 80))?.batch(4)?,
        "clips" => clips(folder)?,
        "packed" => packed(folder)?,
        "chats" => chats(folder)?,
        "features" => features(folder)?,
        "summarized" => Dataset::parquet(folder)?,
        "detection" => detection(folder)?,
        _ => return Err(Error::plan(format!("{name} is not a case"))),
    };
    let read = |dataset: &Dataset| dataset.iter::<Value>().try_for_each(|batch| batch.map(drop));
    read(&dataset.take(3)?)?;
    let start = Instant::now();
    match &name[..] {
        "summarized" => drop(dataset.summarize(&[0.25, 0.5, 0.75])?),
        _ => read(&dataset)?,
    }
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}
