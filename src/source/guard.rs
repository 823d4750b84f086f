//! Keeps a decoder's panics from the user, and tells a damaged file from an unsupported one or a failing disk.

use std::cell::Cell;
use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, Once};

use bytes::Bytes;

use super::footer::{MAX_NESTING, MAX_ROW_BYTES};
use crate::size::Size;
use crate::storage::{FsPath, ReadAt};
use crate::{Error, Result, lock};

/// Why something could not be decoded.
pub(super) enum Undecodable {
    Damaged(String),
    /// It may well be sound.
    Unsupported(String),
    /// The rows of one batch take at least so many bytes, which is more than is allowed.
    LargeRows(u64),
    /// Likewise a page, or a stripe's dictionaries.
    LargeBlock(u64),
}

impl<E: Display> From<E> for Undecodable {
    fn from(cause: E) -> Self {
        Self::Damaged(cause.to_string())
    }
}

impl Undecodable {
    pub fn too_deep() -> Self {
        Self::Unsupported(format!("its types are nested over {MAX_NESTING} deep"))
    }

    fn at(self, path: &FsPath) -> Error {
        let too_large = |what: &str, bytes: u64, factor: u64| {
            let (size, needed) = (Size(bytes), Size((bytes.min(1 << 40) * factor).next_multiple_of(64 << 20)));
            let problem =
                format!("{path} has {what} of {size} or more, which is too large for it; give {needed} or more");
            Error::setting("--memory", problem)
        };
        match self {
            Self::Damaged(problem) => {
                Error::damaged(path, format!("{}. Export it again", problem.trim_end_matches('.')))
            }
            Self::Unsupported(problem) => Error::export(
                path,
                format!("{problem}, which is not supported. The file may well be sound: export it again without that"),
            ),
            Self::LargeRows(bytes) if bytes > MAX_ROW_BYTES => Error::export(
                path,
                format!(
                    "it has a row of over {}, which is too large. Leave its column out with --exclude",
                    Size(MAX_ROW_BYTES)
                ),
            ),
            Self::LargeRows(bytes) => too_large("a row", bytes, 24),
            Self::LargeBlock(bytes) => too_large("a page or dictionary", bytes, 6),
        }
    }
}

pub(super) type Decoded<T> = std::result::Result<T, Undecodable>;

thread_local!(static IS_DECODING: Cell<bool> = const { Cell::new(false) });

/// An input file that remembers a failed read, since the decoders turn every error into their own.
pub(super) struct Guarded {
    pub path: FsPath,
    file: Arc<dyn ReadAt>,
    failure: Arc<Mutex<Option<io::Error>>>,
}

impl Guarded {
    pub fn open(path: FsPath) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { file: path.open()?, path, failure: Arc::default() }))
    }

    pub fn decode<T>(&self, work: impl FnOnce() -> Decoded<T>) -> Result<T> {
        static QUIET_HOOK: Once = Once::new();
        QUIET_HOOK.call_once(|| {
            let report = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                if !IS_DECODING.get() {
                    report(info);
                }
            }));
        });
        let was_decoding = IS_DECODING.replace(true);
        let outcome = panic::catch_unwind(AssertUnwindSafe(work));
        IS_DECODING.set(was_decoding);

        let problem = match outcome {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(problem)) => problem,
            Err(_) => "its data does not decode".into(),
        };
        Err(match lock(&self.failure).take() {
            Some(cause) => self.path.failed("read")(cause),
            None => problem.at(&self.path),
        })
    }
}

impl ReadAt for Guarded {
    fn size(&self) -> u64 {
        self.file.size()
    }

    fn read_at(&self, range: Range<u64>) -> io::Result<Bytes> {
        self.file.read_at(range).inspect_err(|cause| {
            if cause.kind() != io::ErrorKind::UnexpectedEof {
                *lock(&self.failure) = Some(io::Error::new(cause.kind(), cause.to_string()));
            }
        })
    }

    fn prefetch(self: Arc<Self>, ranges: Vec<Range<u64>>) -> Arc<dyn ReadAt> {
        let file = self.file.clone().prefetch(ranges);
        Arc::new(Self { path: self.path.clone(), file, failure: self.failure.clone() })
    }
}
