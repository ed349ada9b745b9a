//! The `headrace` command: `inspect`, `verify`, `index` and `convert`.

mod convert;
mod detect;
mod features;
mod index;
mod input;
mod inspect;
mod interrupt;
mod mapping;
mod media;
mod output;
mod python;
mod reading;
mod summary;
mod unpacking;
mod verify;

use std::ffi::OsString;

use clap::{Parser, Subcommand};
use headrace_engine::{Error, ErrorKind, Result};

use self::output::Output;

const EXIT_CODES: &str = "\
Exit codes:
  0    all is well
  1    the data is bad
  2    the command or an argument is wrong
  3    a file cannot be found, read or written
  4    out of memory, or a bug in headrace
  130  interrupted";

/// Looks at, checks, indexes and converts training data.
#[derive(Parser)]
#[command(name = "headrace", version, after_help = EXIT_CODES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object, for programs to read
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Show the format, count, schema and first records, and the Python that reads them
    Inspect(inspect::Inspect),
    /// Read everything, decode every image, sound and video, and list each bad record
    Verify(verify::Verify),
    /// Find where each record is, for len, a full shuffle and instant resuming
    Index(index::Index),
    /// Write an image folder, a manifest or any readable files as TFRecord shards
    Convert(convert::Convert),
    /// Show the records as a page of pictures and tables
    #[command(disable_help_flag = true)]
    View {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
}

/// What a command that ran to its end found.
#[derive(Clone, Copy)]
enum Verdict {
    Sound,
    Bad,
}

impl Verdict {
    fn of(bad_records: u64) -> Self {
        if bad_records == 0 { Self::Sound } else { Self::Bad }
    }
}

fn exit_code(error: &Error) -> u8 {
    match error.kind() {
        ErrorKind::Data | ErrorKind::Type | ErrorKind::Limit => 1,
        ErrorKind::Plan | ErrorKind::Key | ErrorKind::Index => 2,
        ErrorKind::NotFound | ErrorKind::Permission | ErrorKind::Io => 3,
        ErrorKind::Cancelled => 130,
        _ => 4,
    }
}

/// Runs the command with `arguments`, which leave out its name, and returns its exit code.
///
/// It handles Ctrl-C itself meanwhile. The process should end soon after it returns.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments = std::iter::once("headrace".into()).chain(arguments);
    let Arguments { command, json } = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(error) => {
            _ = error.print();
            return error.exit_code() as u8;
        }
    };
    let (output, has_drafts) = (Output { json }, matches!(command, Command::Convert(_)));
    match interrupt::guard(has_drafts, move || execute(command, output)) {
        Ok(Verdict::Sound) => 0,
        Ok(Verdict::Bad) => 1,
        Err(error) => {
            output.error(&error);
            exit_code(&error)
        }
    }
}

fn execute(command: Command, output: Output) -> Result<Verdict> {
    match command {
        Command::Inspect(inspect) => inspect.run(output),
        Command::Verify(verify) => verify.run(output),
        Command::Index(index) => index.run(output),
        Command::Convert(convert) => convert.run(output),
        Command::View { .. } => Err(Error::plan("view is a part of the Python package")
            .remedy("Install that, and run python -m headrace view FILES")),
    }
}
