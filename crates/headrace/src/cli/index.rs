//! `headrace index`.

use headrace_engine::runtime::pool;
use headrace_engine::{Error, Json, Result, Value};
use headrace_formats::storage::{File, redact};
use serde_json::json;

use super::input::{Input, Source};
use super::output::{Output, counted, error_json};
use super::{Verdict, interrupt};

#[derive(clap::Args)]
pub struct Index {
    #[command(flatten)]
    source: Source,
    /// A folder or bucket for the indexes, to pass as index= [default: the cache]
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<String>,
}

/// How many records the file has, and the damage that hides any more.
fn index(input: &Input, file: &File, folder: Option<&str>) -> Result<(u64, Option<Error>)> {
    interrupt::check()?;
    let mut parts = input.parts(&[file.path()]);
    parts.params["index"] = true.into();
    parts.values.push(folder.map_or(Value::None, Value::from));
    let plan = crate::registry().plan(input.format.reader().0, parts)?;
    let count = plan.cardinality()?.known().unwrap_or(0);
    // Damage takes up the last position.
    let damage = (count > 0).then(|| plan.get(-1).err()).flatten().filter(Error::is_gap);
    Ok((count - u64::from(damage.is_some()), damage))
}

impl Index {
    pub fn run(self, output: Output) -> Result<Verdict> {
        let (input, folder) = (self.source.open(output)?, self.output.as_deref());
        if let Some(records) = input.known_count(&input.plan()?)? {
            let line =
                format!("{}; {} needs no index", counted(records, "record"), input.format.name());
            let report = json!({"records": records, "files": [], "folder": null, "problems": []});
            return output.report(&[line], &report).map(|()| Verdict::Sound);
        }
        let bar = output.progress(Some(input.files.len() as u64), "files");
        let indexed = pool::map(input.files.iter().collect(), |file| {
            index(&input, file, folder).inspect(|_| bar.inc(1))
        });
        drop(bar);
        let indexed: Vec<_> = indexed.into_iter().collect::<Result<_>>()?;
        let problems: Vec<_> = indexed.iter().filter_map(|(_, damage)| damage.as_ref()).collect();
        let (records, folder) = (indexed.iter().map(|(count, _)| count).sum(), folder.map(redact));
        let mut lines: Vec<_> = problems.iter().map(ToString::to_string).collect();
        lines.push(format!(
            "{} in {}, indexed in {}",
            counted(records, "record"),
            counted(indexed.len() as u64, "file"),
            folder.as_deref().unwrap_or("the cache"),
        ));
        let file = |(file, (count, _)): (&File, &(u64, _))| json!({"file": file.to_string(), "records": count});
        let report = json!({
            "records": records,
            "files": Json::from_iter(input.files.iter().zip(&indexed).map(file)),
            "folder": folder,
            "problems": Json::from_iter(problems.iter().copied().map(error_json)),
        });
        output.report(&lines, &report).map(|()| Verdict::of(problems.len() as u64))
    }
}
