//! `headrace verify`.

use std::ops::ControlFlow;

use headrace_engine::{Result, Value};
use serde_json::json;

use super::Verdict;
use super::detect::Format;
use super::images::Decoder;
use super::input::{Source, mapped};
use super::output::{Output, counted, error_json};
use super::reading::each_record;
use super::unpacking::{Manifest, Unpacker};

#[derive(clap::Args)]
pub struct Verify {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    manifest: Manifest,
}

impl Verify {
    pub fn run(self, output: Output) -> Result<Verdict> {
        let input = self.source.open(output)?;
        let (plan, decoder, format) = (input.plan()?, Decoder::new()?, input.format);
        let unpacker = Unpacker::new(&input, &plan, self.manifest)?;
        let bar = output.progress(input.known_count(&plan)?, "records");
        let checked = mapped(plan, move |record, call| {
            let record = unpacker.unpack(record, call)?;
            match format {
                Format::ImageFolder | Format::Images => {
                    decoder.open(record.get("image")?)?.force().map(|_| 1i64.into())
                }
                _ => decoder.check("", &record).map(Value::from),
            }
        })?;
        let (mut records, mut images, mut bad, mut gaps, mut problems) = (0, 0, 0, 0, Vec::new());
        each_record(&checked, &bar, |record| {
            records += 1;
            match record {
                Ok(count) => images += count.to_i64()? as u64,
                Err(error) => {
                    (bad, gaps) = (bad + 1, gaps + u64::from(error.is_gap()));
                    problems.extend(output.json.then(|| error_json(&error)));
                    if !bar.suspend(|| output.line(&error))? {
                        return Ok(ControlFlow::Break(()));
                    }
                }
            }
            Ok(ControlFlow::Continue(()))
        })?;
        drop(bar);
        let mut line = format!("{}, {bad} bad", counted(records, "record"));
        if images > 0 {
            line += &format!("; {} decoded", counted(images, "image"));
        }
        if gaps > 0 {
            line += &format!("; damage hides further records in {}", counted(gaps, "place"));
        }
        let report = json!({
            "format": format.name(), "records": records, "images": images, "bad": bad, "problems": problems,
        });
        output.report(&[line], &report).map(|()| Verdict::of(bad))
    }
}
