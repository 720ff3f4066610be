//! An input file's text, and what is said about its lines.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use colltune_decision_tables::{Bytes, files};

/// About ten million of colltune's own rows.
const MAX_SIZE: Bytes = Bytes(1 << 30);

pub(crate) const LINE_ENDS: [char; 2] = ['\n', '\r'];

/// A file's whole text.
#[derive(Clone, Debug)]
pub struct InputFile {
    pub path: PathBuf,
    pub text: String,
}

impl InputFile {
    pub fn read(path: &Path) -> Result<Self, TimingsError> {
        let unreadable = |cause| TimingsError::Unreadable {
            path: path.into(),
            cause,
        };
        let file = File::open(path).map_err(unreadable)?;
        let size = file.metadata().map_err(unreadable)?.len();
        if size > MAX_SIZE.0 {
            return Err(TimingsError::TooLarge(path.into()));
        }
        let mut content = Vec::with_capacity(size as usize);
        // A pipe states no size.
        let taken = file.take(MAX_SIZE.0 + 1).read_to_end(&mut content);
        if taken.map_err(unreadable)? as u64 > MAX_SIZE.0 {
            return Err(TimingsError::TooLarge(path.into()));
        }
        Ok(Self::new(path, &content))
    }

    pub fn new(path: &Path, content: &[u8]) -> Self {
        Self {
            path: path.into(),
            text: files::decode(content).into_owned(),
        }
    }

    /// The line that holds byte `offset`. This counts from the top, so it is for messages only.
    pub fn place(&self, offset: usize) -> Place {
        let text = self.text.as_bytes();
        let ends_line = |&at: &usize| match text[at] {
            b'\r' => text.get(at + 1) != Some(&b'\n'),
            byte => byte == b'\n',
        };
        Place {
            path: self.path.clone(),
            line: Some(1 + (0..offset).filter(ends_line).count()),
        }
    }

    /// The file as a whole.
    pub fn whole(&self) -> Place {
        Place {
            path: self.path.clone(),
            line: None,
        }
    }

    /// Whether the last line lacks its line end, as after a write that was cut short.
    pub fn ends_mid_line(&self) -> bool {
        !self.text.ends_with(LINE_ENDS)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub path: PathBuf,
    pub line: Option<usize>,
}

impl Place {
    pub fn fault(self, cause: impl Into<String>, remedy: impl Into<String>) -> InputFault {
        let (at, cause, remedy) = (self, cause.into(), remedy.into());
        InputFault { at, cause, remedy }
    }

    pub fn warning(self, text: impl Into<String>) -> Warning {
        let text = text.into();
        Warning { at: self, text }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// Something odd in a file that could still be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{at}: {text}")]
pub struct Warning {
    pub at: Place,
    pub text: String,
}

/// Something in a file that keeps it from being read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{at}: {cause}\n  remedy: {remedy}")]
pub struct InputFault {
    pub at: Place,
    pub cause: String,
    pub remedy: String,
}

#[derive(Debug, thiserror::Error)]
pub enum TimingsError {
    #[error(
        "cannot read {}\n  cause: {cause}\n  remedy: name a file that exists and is readable",
        path.display()
    )]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error(
        "{} is larger than {MAX_SIZE}\n  remedy: split it into several files and name them all",
        .0.display()
    )]
    TooLarge(PathBuf),
    /// The first few of a file's faults.
    #[error("{}", .0.iter().map(InputFault::to_string).collect::<Vec<_>>().join("\n"))]
    Faults(Vec<InputFault>),
}

impl From<InputFault> for TimingsError {
    fn from(fault: InputFault) -> Self {
        Self::Faults(vec![fault])
    }
}

/// A user's text as a message shows it: short, and with no control character.
pub(crate) fn excerpt(text: &str) -> String {
    const LENGTH: usize = 60;
    let printable = |c: char| if c.is_control() { ' ' } else { c };
    let mut shown: String = text.chars().take(LENGTH).map(printable).collect();
    if text.chars().nth(LENGTH).is_some() {
        shown.push_str("...");
    }
    shown
}
