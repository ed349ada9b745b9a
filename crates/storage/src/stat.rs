//! What tells one version of a file from another.

use headrace_engine::{Error, ErrorKind, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Stat {
    pub size: u64,
    /// The time of the last write, or a hash of the ETag.
    pub version: u64,
    /// The time of the last change of any kind, which nobody can set back.
    pub touched: u64,
}

impl Stat {
    /// A change of owner, permissions or links leaves the contents the same.
    pub fn check_same_as(self, earlier: Self) -> Result<()> {
        let is_same = (self.size, self.version) == (earlier.size, earlier.version);
        if is_same { Ok(()) } else { Err(changed()) }
    }
}

pub(crate) fn changed() -> Error {
    Error::new(ErrorKind::Io, "the file has changed since it was opened or indexed")
        .outage()
        .remedy("Make the dataset again, once nothing is writing to the file")
}
