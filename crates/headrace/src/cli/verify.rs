//! `headrace verify`.

use std::ops::ControlFlow;

use headrace_engine::{Result, Tensor};
use serde_json::json;

use super::Verdict;
use super::input::Source;
use super::mapping::mapped;
use super::media::{MEDIA, check_all};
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
        let (plan, format) = (input.plan()?, input.format);
        let unpacker = Unpacker::new(&input, &plan, self.manifest)?.keeping_paths();
        let bar = output.progress(input.known_count(&plan)?, "records");
        let checked = mapped(plan, move |record, call| {
            let record = unpacker.unpack(record, call)?;
            let mut counts = vec![0; MEDIA.len()];
            match format.medium() {
                Some(medium) => medium.check_and_count(record.get(medium.module)?, &mut counts)?,
                None => check_all("", &record, &mut counts)?,
            }
            Ok(Tensor::from_slice(&[counts.len()], &counts)?.into())
        })?;
        let (mut records, mut bad, mut gaps, mut problems) = (0, 0, 0, Vec::new());
        let mut decoded = vec![0; MEDIA.len()];
        each_record(&checked, &bar, |record| {
            records += 1;
            match record {
                Ok(counts) => {
                    let counts = counts.to_tensor()?.to_i64s()?;
                    decoded.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count as u64);
                }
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
        let mut report =
            json!({"format": format.name(), "records": records, "bad": bad, "problems": problems});
        for (medium, count) in MEDIA.iter().zip(decoded) {
            report[format!("{}s", medium.noun)] = count.into();
            if count > 0 {
                line += &format!("; {} decoded", counted(count, medium.noun));
            }
        }
        if gaps > 0 {
            line += &format!("; damage hides further records in {}", counted(gaps, "place"));
        }
        output.report(&[line], &report).map(|()| Verdict::of(bad))
    }
}
