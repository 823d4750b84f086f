//! What can go wrong, and whose fault it is.

use std::{fmt, io};

/// The result of this crate's calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Who has to act. The numbers are the command's exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Damaged files, conflicting duplicates, bad rows, differences found.
    Data = 1,
    /// The command or the job file, or a cluster refuses what they ask.
    Usage = 2,
    /// A disk, a network or a server; a retry may work.
    Environment = 3,
}

/// Why a cluster that is up says no.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    AccessDenied,
    NoTable,
    TableExists,
    NoNamespace,
    NamespaceExists,
    /// A space quota is used up, or the server cannot size a file for it.
    SpaceQuota,
    NoSnapshot,
    SnapshotExists,
    /// Another one was under way, or a region moved.
    SnapshotFailed,
    Other,
}

/// A row of the source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub file: String,
    /// Counted from 1.
    pub row: u64,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, row {}", self.file, self.row)
    }
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A flag or a job file entry, and what is wrong with it.
    #[error("{setting}: {problem}")]
    Setting { setting: String, problem: String },
    #[error("{input}: there is no such file or directory")]
    NoSuchInput { input: String },
    /// A file that cannot be read as what it should be.
    #[error("{file} is damaged: {problem}")]
    Damaged { file: String, problem: String },
    /// An export that is readable, but not safe to load as it is.
    #[error("{subject}: {problem}")]
    Export { subject: String, problem: String },
    #[error("{origin}: {problem}. {remedy}")]
    BadRow { origin: Origin, problem: String, remedy: String },
    #[error(
        "two different rows have the key {key} in {table}\n  {}\n  {}\nThey differ in: {}. {remedy}",
        rows[0], rows[1], columns.join(", ")
    )]
    Conflict { table: String, key: String, rows: Box<[Origin; 2]>, columns: Vec<String>, remedy: &'static str },
    #[error("{file}: {cause}")]
    HFile { file: String, cause: hfile_format::Error },
    #[error("cannot {action}: {cause}{}", remedy_for(cause))]
    Io { action: String, cause: io::Error },
    #[error("cannot {action} on {cluster}: {problem}")]
    Cluster { cluster: String, action: String, problem: String },
    /// A cluster that is up, and will say no again.
    #[error("cannot {action} on {cluster}: {problem}")]
    Refused { cluster: String, action: String, problem: String, cause: Refusal },
    #[error("stopped by a signal")]
    Interrupted,
}

fn remedy_for(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => {
            ". Free some space there, or choose another place"
        }
        _ => "",
    }
}

impl Error {
    pub fn fault(&self) -> Fault {
        match self {
            Self::Setting { .. } | Self::NoSuchInput { .. } | Self::Refused { .. } => Fault::Usage,
            Self::Io { cause, .. } if cause.kind() == io::ErrorKind::Unsupported => Fault::Usage,
            Self::Io { .. }
            | Self::Cluster { .. }
            | Self::Interrupted
            | Self::HFile { cause: hfile_format::Error::Io(_), .. } => Fault::Environment,
            Self::Damaged { .. } | Self::Export { .. } | Self::BadRow { .. } | Self::Conflict { .. } => Fault::Data,
            Self::HFile { .. } => Fault::Data,
        }
    }

    pub fn refusal(&self) -> Option<Refusal> {
        if let Self::Refused { cause, .. } = self { Some(*cause) } else { None }
    }

    pub fn setting(setting: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self::Setting { setting: setting.to_string(), problem: problem.to_string() }
    }

    pub fn damaged(file: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self::Damaged { file: file.to_string(), problem: problem.to_string() }
    }

    pub fn export(subject: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self::Export { subject: subject.to_string(), problem: problem.to_string() }
    }

    pub fn io(action: impl fmt::Display, cause: io::Error) -> Self {
        Self::Io { action: action.to_string(), cause }
    }

    pub fn hfile(file: impl fmt::Display, cause: hfile_format::Error) -> Self {
        Self::HFile { file: file.to_string(), cause }
    }
}

/// Says that `name` is no known `what`, with the nearest one that is, or else the first few.
pub fn unknown_name<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 40;
    let known: Vec<&str> = known.into_iter().collect();
    let distance = |other: &&&str| strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase());
    match known.iter().min_by_key(distance) {
        None => format!("there is no {what} `{name}`"),
        Some(nearest) if distance(&nearest) <= name.len().div_ceil(3) => {
            format!("there is no {what} `{name}`; did you mean `{nearest}`?")
        }
        Some(_) => {
            let more = if known.len() > LISTED { ", ..." } else { "" };
            format!("there is no {what} `{name}`; there are: {}{more}", known[..known.len().min(LISTED)].join(", "))
        }
    }
}
