//! Keys and values as text.

use std::fmt;
use std::str::FromStr;

crate::stored_as_text!(EscapedBytes);

/// Bytes, written as the HBase shell shows them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EscapedBytes(pub Vec<u8>);

impl fmt::Display for EscapedBytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&hfile_format::Escaped(&self.0).to_string())
    }
}

/// Plain text in any script as it is, and anything else as [`EscapedBytes`] shows it.
pub fn readable(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains(|c: char| c.is_control() || c == '\\') => text.into(),
        _ => hfile_format::Escaped(bytes).to_string(),
    }
}

impl FromStr for EscapedBytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bytes = hfile_format::unescape(text);
        bytes.map(Self).ok_or_else(|| format!(r"in `{text}`, a backslash must start \xHH; a backslash itself is \x5C"))
    }
}

impl std::ops::Deref for EscapedBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl std::borrow::Borrow<[u8]> for EscapedBytes {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}
