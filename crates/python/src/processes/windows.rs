//! What workers need of Windows. Requests and replies have a pipe each, and a worker is told the
//! handles of its files, which it copies out of this process.

use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::os::windows::io::{AsRawHandle, BorrowedHandle};
use std::os::windows::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};

use headrace_engine::Result;
use windows_sys::Win32::Foundation::STATUS_NO_MEMORY;
use windows_sys::Win32::System::Threading::{
    CREATE_NEW_PROCESS_GROUP, INFINITE, OpenProcess, PROCESS_SYNCHRONIZE, WaitForSingleObject,
};

use super::message::Header;
use crate::waiting::SLICE;

/// Takes over a descriptor that `headrace._processes` has just opened.
pub fn own(descriptor: i32) -> io::Result<File> {
    // SAFETY: Python shares this C runtime and gives the descriptor up, so it is open until here.
    unsafe {
        let copy = BorrowedHandle::borrow_raw(libc::get_osfhandle(descriptor) as _);
        let copy = copy.try_clone_to_owned();
        libc::close(descriptor);
        copy.map(File::from)
    }
}

pub fn wait_for_end_of(parent: u32) {
    // SAFETY: neither call has preconditions. If the parent is gone, both fail at once.
    unsafe { WaitForSingleObject(OpenProcess(PROCESS_SYNCHRONIZE, 0, parent), INFINITE) };
}

pub fn may_have_run_out_of_memory(status: ExitStatus) -> bool {
    status.code() == Some(STATUS_NO_MEMORY)
}

/// The parent's line to one worker.
pub struct Channel {
    requests: PipeWriter,
    /// From a thread that reads the pipe, since a pipe cannot be read with a timeout.
    replies: Receiver<Header>,
    their_end: PipeWriter,
}

impl Channel {
    /// Connects to the standard input of `command`, and keeps a terminal's Ctrl-C from it.
    pub fn to(command: &mut Command) -> io::Result<Self> {
        let ((theirs, requests), (mut ours, their_end)) = (io::pipe()?, io::pipe()?);
        command.stdin(theirs).creation_flags(CREATE_NEW_PROCESS_GROUP);
        let (sender, replies) = mpsc::channel();
        std::thread::Builder::new().spawn(move || {
            let mut reply = Header::default();
            while ours.read_exact(&mut reply).is_ok() && sender.send(reply).is_ok() {}
        })?;
        Ok(Self { requests, replies, their_end })
    }

    /// If the worker is dead, the request that follows finds that out.
    pub fn send_files(&mut self, exchange: &File, function: &File) -> Result<()> {
        let handles =
            [self.their_end.as_raw_handle(), exchange.as_raw_handle(), function.as_raw_handle()];
        let numbers = handles.map(|handle| (handle as u64).to_le_bytes());
        _ = self.requests.write_all(&[&Header::default(), numbers.as_flattened()].concat());
        Ok(())
    }

    pub fn send(&mut self, request: &Header) -> io::Result<()> {
        self.requests.write_all(request)
    }

    /// The reply, if it comes within a slice of time.
    pub fn receive(&mut self) -> io::Result<Option<Header>> {
        match self.replies.recv_timeout(SLICE) {
            Err(RecvTimeoutError::Timeout) => Ok(None),
            outcome => outcome.map(Some).map_err(io::Error::other),
        }
    }
}
