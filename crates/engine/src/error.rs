//! The one error type. It names the step, the file, the record and the remedy.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and so whose it is to fix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The pipeline or an argument is wrong.
    Plan,
    /// A value has the wrong type for its use.
    Type,
    /// A file, record or element is malformed.
    Data,
    /// A key or column does not exist.
    Key,
    /// An index is out of range.
    Index,
    NotFound,
    Permission,
    Io,
    /// A stated limit on size or nesting was passed.
    Limit,
    /// The memory that the job needs is not available.
    Memory,
    /// A saved state does not fit this pipeline.
    State,
    /// The user's own function failed; [`Error::cause`] holds what it raised.
    User,
    /// The pass was abandoned.
    Cancelled,
    /// A bug in headrace.
    Internal,
}

#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    step: Option<String>,
    file: Option<String>,
    place: Option<String>,
    remedy: Option<String>,
    cause: Option<Arc<dyn Any + Send + Sync>>,
    gap: bool,
    outage: bool,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Arc::new(Details {
            kind,
            message: message.to_string(),
            step: None,
            file: None,
            place: None,
            remedy: None,
            cause: None,
            gap: false,
            outage: false,
        }))
    }

    pub fn plan(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Plan, message)
    }

    pub fn data(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    pub fn wrong_type(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Type, message)
    }

    pub fn internal(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Internal, message)
            .remedy("This is a bug in headrace; please report it")
    }

    pub fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "the pass was stopped")
    }

    /// Carries a user's own error through the engine, to be handed back as it was.
    pub fn user(message: impl fmt::Display, cause: impl Any + Send + Sync) -> Self {
        Self::new(ErrorKind::User, message).edit(|d| d.cause = Some(Arc::new(cause)))
    }

    /// The same error, with its cause, under another kind.
    pub fn of_kind(self, kind: ErrorKind) -> Self {
        self.edit(|d| d.kind = kind)
    }

    fn edit(mut self, change: impl FnOnce(&mut Details)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Names the step, unless one nearer the fault already has.
    pub fn in_step(self, step: impl fmt::Display) -> Self {
        self.edit(|d| _ = d.step.get_or_insert_with(|| step.to_string()))
    }

    /// Names the file, unless it is already named.
    pub fn in_file(self, file: impl fmt::Display) -> Self {
        self.edit(|d| _ = d.file.get_or_insert_with(|| file.to_string()))
    }

    /// Names the place, such as `record 5` or `line 12`, unless it is already named.
    pub fn at(self, place: impl fmt::Display) -> Self {
        self.edit(|d| _ = d.place.get_or_insert_with(|| place.to_string()))
    }

    /// Says what to do, as a sentence without its full stop, unless that is already said.
    pub fn remedy(self, remedy: impl fmt::Display) -> Self {
        self.edit(|d| _ = d.remedy.get_or_insert_with(|| remedy.to_string()))
    }

    /// Marks an error that stands for an unknown number of lost elements, such as the rest of a
    /// cut file. Steps that pass over elements never pass over one of these.
    pub fn gap(self) -> Self {
        self.edit(|d| d.gap = true)
    }

    pub fn is_gap(&self) -> bool {
        self.0.gap
    }

    /// Marks a failure of the machine, the network or a store. It says nothing about the element,
    /// which may well be read another time.
    pub fn outage(self) -> Self {
        self.edit(|d| d.outage = true)
    }

    pub fn is_outage(&self) -> bool {
        self.0.outage
    }

    /// Whether the fault lies in an element, so that leaving the element out is a remedy. Otherwise
    /// it lies in the pipeline, the process or an [outage](Self::outage).
    pub fn is_of_element(&self) -> bool {
        use ErrorKind::{Cancelled, Internal, Memory, Plan, State};
        !self.is_outage() && !matches!(self.kind(), Cancelled | Internal | Memory | Plan | State)
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn step(&self) -> Option<&str> {
        self.0.step.as_deref()
    }

    pub fn file(&self) -> Option<&str> {
        self.0.file.as_deref()
    }

    pub fn place(&self) -> Option<&str> {
        self.0.place.as_deref()
    }

    pub fn cause<T: Any>(&self) -> Option<&T> {
        self.0.cause.as_ref()?.downcast_ref()
    }

    /// The step, file and place that are known, in one phrase.
    pub fn location(&self) -> String {
        let known = [self.step(), self.file(), self.place()];
        known.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let location = self.location();
        if !location.is_empty() {
            write!(f, "{location}: ")?;
        }
        match &self.0.remedy {
            Some(remedy) => write!(f, "{}. {remedy}.", self.message().trim_end_matches('.')),
            None => f.write_str(self.message()),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}({self})", self.kind())
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind as Io;
        let error = match error.downcast::<Error>() {
            Ok(ours) => return ours,
            Err(error) => error,
        };
        match error.kind() {
            Io::NotFound => Self::new(ErrorKind::NotFound, error).remedy("Check the path"),
            Io::PermissionDenied => {
                Self::new(ErrorKind::Permission, error).remedy("Check its permissions")
            }
            Io::InvalidData | Io::UnexpectedEof => Self::data(error),
            Io::InvalidFilename | Io::InvalidInput | Io::IsADirectory | Io::NotADirectory => {
                Self::new(ErrorKind::Io, error).remedy("Check the path")
            }
            #[cfg(unix)]
            _ if error.raw_os_error() == Some(libc::ELOOP) => Self::new(ErrorKind::Io, error),
            #[cfg(unix)]
            _ if error.raw_os_error() == Some(libc::EMFILE) => Self::new(ErrorKind::Io, error)
                .outage()
                .remedy("Close the files that are not needed, or raise the limit with ulimit -n"),
            _ => Self::new(ErrorKind::Io, error).outage(),
        }
    }
}

/// Lets an error travel through `Read` and `Write` adapters and come back whole.
impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}
