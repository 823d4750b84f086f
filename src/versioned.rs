//! JSON files that carry a `format_version`.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::storage::Place;
use crate::{Error, Result};

/// `None` if there is no such file. `remedy` says what to do about a damaged one.
pub(crate) fn read<T: DeserializeOwned>(place: &Place, known_version: u32, remedy: &str) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Versioned {
        format_version: u32,
    }
    if place.entry()?.is_none() {
        return Ok(None);
    }
    let bytes = place.read_all()?;
    let damaged = |cause: serde_json::Error| Error::damaged(place, format!("{cause}. {remedy}"));
    let version = serde_json::from_slice::<Versioned>(&bytes).map_err(damaged)?.format_version;
    if version != known_version {
        return Err(Error::setting(place, format!("it has format version {version}; read it with a newer hfilegen")));
    }
    serde_json::from_slice(&bytes).map(Some).map_err(damaged)
}

pub(crate) fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec_pretty(value).unwrap_or_default();
    bytes.push(b'\n');
    bytes
}
