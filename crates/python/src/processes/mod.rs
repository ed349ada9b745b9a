//! Calling a Python function in other interpreters.
//!
//! Workers are started afresh, never forked, so the parent's threads and devices do not matter.
//! The parent needs the GIL only to pickle the function, and objects that are not arrays.

mod asking;
mod automatic;
mod crew;
mod io_counts;
mod message;
mod serving;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;
mod worker;

pub use self::automatic::Automatic;
pub use self::crew::Workers;
pub use self::io_counts::thread_io;
pub use self::serving::Server;
pub use self::worker::Request;
