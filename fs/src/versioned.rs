//! JSON files that carry a `format_version` and, from version 2 on, a `checksum` of all else in them.
//!
//! The checksum is of the parsed JSON, so other line ends or indentation do not count as damage.

use hfilegen_base::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::FsPath;

const CHECKSUM: &str = "checksum";

fn version_of(json: &Value) -> Option<u64> {
    json.get("format_version")?.as_u64()
}

fn checksum_of(json: &Value) -> Value {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(json.to_string().as_bytes())).into()
}

/// `None` if there is no such file. `remedy` says what to do about a damaged one.
pub fn read<T: DeserializeOwned>(path: &FsPath, newest_version: u32, remedy: &str) -> Result<Option<T>> {
    if path.entry()?.is_none() {
        return Ok(None);
    }
    let damaged = |cause: &dyn std::fmt::Display| Error::damaged(path, format!("{cause}. {remedy}"));
    let mut json: Value = serde_json::from_slice(&path.read_all()?).map_err(|cause| damaged(&cause))?;
    let version = version_of(&json).ok_or_else(|| damaged(&"it has no format version"))?;
    if version > newest_version.into() {
        return Err(Error::setting(path, format!("it has format version {version}; read it with a newer hfilegen")));
    }
    let stored = json.as_object_mut().and_then(|object| object.shift_remove(CHECKSUM));
    if stored != (version != 1).then(|| checksum_of(&json)) {
        return Err(damaged(&"it does not match its checksum"));
    }
    T::deserialize(json).map(Some).map_err(|cause| damaged(&cause))
}

pub fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    let mut json = serde_json::to_value(value).unwrap_or_default();
    if version_of(&json) != Some(1) {
        json[CHECKSUM] = checksum_of(&json);
    }
    format!("{json:#}\n").into_bytes()
}
