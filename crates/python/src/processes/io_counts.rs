//! How often this thread has asked the system to read and to write.

use std::io::Read;

pub struct IoCounts {
    pub reads: u64,
    pub writes: u64,
}

/// Known only on Linux. Asking counts as one read.
pub fn thread_io() -> Option<IoCounts> {
    let mut buffer = [0; 512];
    let len = std::fs::File::open("/proc/thread-self/io").ok()?.read(&mut buffer).ok()?;
    let text = std::str::from_utf8(&buffer[..len]).ok()?;
    let count = |name| text.lines().find_map(|line| line.strip_prefix(name)?.parse().ok());
    Some(IoCounts { reads: count("syscr: ")?, writes: count("syscw: ")? })
}
