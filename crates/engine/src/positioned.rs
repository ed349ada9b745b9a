//! Reading and writing a file at an offset, from any number of threads, on every system.

#[cfg(unix)]
pub use std::os::unix::fs::FileExt;

#[cfg(windows)]
pub use self::windows::FileExt;

#[cfg(windows)]
mod windows {
    use std::fs::File;
    use std::io::{ErrorKind, Result};
    use std::os::windows::fs::FileExt as _;

    /// The methods of Unix's trait of this name. Here they also move the file's cursor.
    pub trait FileExt {
        fn read_at(&self, out: &mut [u8], offset: u64) -> Result<usize>;
        fn read_exact_at(&self, out: &mut [u8], offset: u64) -> Result<()>;
        fn write_all_at(&self, bytes: &[u8], offset: u64) -> Result<()>;
    }

    impl FileExt for File {
        fn read_at(&self, out: &mut [u8], offset: u64) -> Result<usize> {
            self.seek_read(out, offset)
        }

        fn read_exact_at(&self, out: &mut [u8], offset: u64) -> Result<()> {
            let len = out.len();
            let step = |done: usize| self.seek_read(&mut out[done..], offset + done as u64);
            repeat(len, ErrorKind::UnexpectedEof, step)
        }

        fn write_all_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
            let step = |done: usize| self.seek_write(&bytes[done..], offset + done as u64);
            repeat(bytes.len(), ErrorKind::WriteZero, step)
        }
    }

    fn repeat(
        len: usize,
        if_stuck: ErrorKind,
        mut step: impl FnMut(usize) -> Result<usize>,
    ) -> Result<()> {
        let mut done = 0;
        while done < len {
            match step(done)? {
                0 => return Err(if_stuck.into()),
                count => done += count,
            }
        }
        Ok(())
    }
}
