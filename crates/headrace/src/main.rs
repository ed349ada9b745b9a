//! The `headrace` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    headrace::cli::run(std::env::args_os().skip(1)).into()
}
