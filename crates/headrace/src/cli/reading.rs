//! Going through the records of a plan.

use std::ops::ControlFlow;
use std::time::Duration;

use headrace_engine::{Error, ErrorKind, Iter, Plan, Poll, Result, Value};
use indicatif::ProgressBar;

use super::interrupt;

/// Calls `visit` with each record or its error. An error that ends the pass is returned.
pub fn each_record(
    plan: &Plan,
    bar: &ProgressBar,
    mut visit: impl FnMut(Result<Value>) -> Result<ControlFlow<()>>,
) -> Result<()> {
    use ErrorKind::{Cancelled, Internal, Memory, Plan};
    let (mut iter, mut last) = (Iter::new(plan.clone()), None::<Error>);
    let is_shown = !bar.is_hidden();
    loop {
        interrupt::check()?;
        let record = match iter.poll(Duration::from_millis(20)) {
            Poll::Pending => continue,
            Poll::End => return Ok(()),
            Poll::Ready(record) => record,
        };
        if let Err(error) = &record {
            // A pass that has ended gives the very same error again.
            let is_repeat = last.is_some_and(|last| std::ptr::eq(last.message(), error.message()));
            if is_repeat || matches!(error.kind(), Cancelled | Internal | Memory | Plan) {
                return Err(error.clone());
            }
            last = Some(error.clone());
        }
        if is_shown {
            bar.inc(1);
        }
        if visit(record)?.is_break() {
            return Ok(());
        }
    }
}

/// The first `count` records and errors, or fewer if they are large.
pub fn first_records(plan: &Plan, count: usize) -> Result<Vec<Result<Value>>> {
    const MOST_BYTES: usize = 64 << 20;
    let (mut records, mut bytes) = (Vec::new(), 0);
    each_record(plan, &ProgressBar::hidden(), |record| {
        bytes += record.as_ref().map_or(0, Value::held_bytes);
        records.push(record);
        let is_enough = records.len() >= count || bytes > MOST_BYTES;
        Ok(if is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    Ok(records)
}
