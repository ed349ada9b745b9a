//! Sends headrace's own log records to Python's `headrace` logger.

use pyo3::prelude::*;

use crate::interpreter;

struct ToPython;

pub fn install() {
    if log::set_logger(&ToPython).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
}

impl log::Log for ToPython {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("headrace")
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            _ = interpreter::attach(|py| {
                let logger = py.import("logging")?.call_method1("getLogger", ("headrace",))?;
                logger.call_method1("warning", ("%s", record.args().to_string())).map(drop)
            });
        }
    }

    fn flush(&self) {}
}
