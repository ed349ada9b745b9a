//! What workers need of Unix. One socket carries requests, replies and files.

use std::fs::File;
use std::io::ErrorKind::{TimedOut, WouldBlock};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt, parent_id};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use headrace_engine::Result;
use pyo3::prelude::*;

use super::asking::ask;
use super::message::Header;
use crate::waiting::SLICE;

/// Takes over a descriptor that `headrace._processes` has just opened.
pub fn own(descriptor: i32) -> io::Result<File> {
    // SAFETY: the Python side gives the descriptor up, and nothing else knows of it.
    Ok(unsafe { File::from_raw_fd(descriptor) })
}

pub fn wait_for_end_of(parent: u32) {
    while parent_id() == parent {
        std::thread::sleep(Duration::from_millis(200));
    }
}

pub fn may_have_run_out_of_memory(status: ExitStatus) -> bool {
    status.signal() == Some(libc::SIGKILL)
}

/// The parent's line to one worker.
pub struct Channel(UnixStream);

impl Channel {
    /// Connects to the standard input of `command`, and keeps a terminal's Ctrl-C from it.
    pub fn to(command: &mut Command) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(SLICE))?;
        command.stdin(OwnedFd::from(theirs)).process_group(0);
        Ok(Self(ours))
    }

    /// If the worker is dead, the request that follows finds that out.
    pub fn send_files(&mut self, exchange: &File, function: &File) -> Result<()> {
        let files = (self.0.as_raw_fd(), exchange.as_raw_fd(), function.as_raw_fd());
        ask(|module| module.call_method1("send_files", files).map(drop))
    }

    pub fn send(&mut self, request: &Header) -> io::Result<()> {
        self.0.write_all(request)
    }

    /// The reply, if it comes within a slice of time.
    pub fn receive(&mut self) -> io::Result<Option<Header>> {
        let mut reply = Header::default();
        match self.0.read_exact(&mut reply) {
            Err(error) if matches!(error.kind(), TimedOut | WouldBlock) => Ok(None),
            outcome => outcome.map(|()| Some(reply)),
        }
    }
}
