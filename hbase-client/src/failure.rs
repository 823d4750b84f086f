//! Why a call failed, and whether to make it again.

use std::io;

use crate::proto::Pair;

pub(crate) use hfilegen_base::Refusal;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{server} does not answer: {cause}")]
    Unreachable { server: String, cause: io::Error },
    /// Something that passes, such as a region between servers.
    #[error("{0}")]
    Retryable(String),
    /// The region is where we think, and its server wants less work.
    #[error("{0}")]
    Overloaded(String),
    #[error("{1}")]
    Refused(Refusal, String),
    /// Not worth another attempt now, though a later run may work.
    #[error("{0}")]
    Fatal(String),
}

pub(crate) type CallResult<T> = Result<T, Failure>;

impl Failure {
    /// By the Java exception's class. `text` is a stack trace or a message, and `is_final` the server's own word.
    pub fn remote(class: &str, text: &str, is_fatal: bool) -> Self {
        let name = class.rsplit('.').next().unwrap_or_default();
        let first_line = text.lines().next().unwrap_or_default().replace(&format!("{class}: "), "");
        let message = format!("{name}: {first_line:.400}");
        let refusal = match name.trim_end_matches("Exception") {
            "CallQueueTooBig" | "CallDropped" | "RegionTooBusy" | "ServerTooBusy" | "RpcThrottling" | "Throttling" => {
                return Self::Overloaded(message);
            }
            // Servers send these as final, though another server or a new scanner gets past them.
            "UnknownScanner"
            | "ScannerReset"
            | "OutOfOrderScannerNext"
            | "Lease"
            | "MasterStopped"
            | "UnknownRegion"
            | "DoNotRetryRegion"
            | "NoServerForRegion"
            | "NotAllMetaRegionsOnline" => return Self::Retryable(message),
            "CorruptHFile" => return Self::Fatal(message),
            "AccessDenied" => Refusal::AccessDenied,
            "TableNotFound" => Refusal::NoTable,
            "TableExists" => Refusal::TableExists,
            "NamespaceNotFound" => Refusal::NoNamespace,
            "NamespaceExist" => Refusal::NamespaceExists,
            "SpaceLimiting" => Refusal::SpaceQuota,
            "SnapshotDoesNotExist" => Refusal::NoSnapshot,
            "SnapshotExists" => Refusal::SnapshotExists,
            "SnapshotCreation" | "HBaseSnapshot" | "UnknownSnapshot" | "CorruptedSnapshot" => Refusal::SnapshotFailed,
            // Within a batch's reply, there is no flag to say that these are final.
            "DoNotRetryIO"
            | "FailedSanityCheck"
            | "NoSuchColumnFamily"
            | "RowTooBig"
            | "IllegalArgument"
            | "Constraint"
            | "QuotaExceeded"
            | "TableNotEnabled"
            | "UnsupportedOperation" => Refusal::Other,
            _ if is_fatal => Refusal::Other,
            _ => return Self::Retryable(message),
        };
        Self::Refused(refusal, message)
    }

    pub fn in_batch(exception: &Pair) -> Self {
        Self::remote(&String::from_utf8_lossy(&exception.name), &String::from_utf8_lossy(&exception.value), false)
    }

    /// For what only a change to the command or to its config directory can fix.
    pub fn refused(problem: impl Into<String>) -> Self {
        Self::Refused(Refusal::Other, problem.into())
    }

    pub fn is(&self, refusal: Refusal) -> bool {
        matches!(self, Self::Refused(cause, _) if *cause == refusal)
    }

    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::Fatal(_) | Self::Refused(..))
    }

    pub fn may_mean_a_move(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Retryable(_))
    }
}

impl From<prost::DecodeError> for Failure {
    fn from(cause: prost::DecodeError) -> Self {
        Self::Fatal(format!("the reply is not one of HBase 2: {cause}"))
    }
}
