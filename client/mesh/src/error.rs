//! The error of every reader.

use std::fmt::Display;
use std::io;
use std::path::Path;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a file could not be read. It prints as `FILE: PLACE: CAUSE`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    io_kind: Option<io::ErrorKind>,
}

impl Error {
    /// The operating system's reason, if the file could not be opened or read at all.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        self.io_kind
    }

    /// Causes may quote the file, so they lose their control characters and are cut short.
    pub(crate) fn new(cause: impl Display) -> Self {
        const MAX_CHARS: usize = 400;
        let cause = cause.to_string();
        let printable = cause.chars().map(|c| if c.is_control() { ' ' } else { c });
        Self { message: printable.take(MAX_CHARS).collect(), io_kind: None }
    }

    pub(crate) fn at(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    pub(crate) fn at_line(self, line: usize) -> Self {
        self.at(format_args!("line {line}"))
    }

    pub(crate) fn in_file(self, path: &Path) -> Self {
        self.at(path.display())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self { io_kind: Some(error.kind()), ..Self::new(error) }
    }
}

/// An [`Error`] with a formatted cause.
macro_rules! cause {
    ($($argument:tt)*) => {
        $crate::Error::new(format_args!($($argument)*))
    };
}
pub(crate) use cause;
