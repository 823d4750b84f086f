//! The names that HBase takes for tables and families.

use std::fmt;
use std::str::FromStr;

use hfile_format::MAX_FAMILY_LEN;

use crate::stored_as_text;

/// `name` or `namespace:name`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TableName(String);

stored_as_text!(TableName);

impl TableName {
    /// The namespace, which is `default` if none was given, and the name within it.
    pub fn parts(&self) -> (&str, &str) {
        self.0.split_once(':').unwrap_or(("default", &self.0))
    }

    /// Its directory in a build. HDFS takes no colon in a path.
    pub fn dir(&self) -> String {
        self.0.replace(':', ".")
    }
}

impl FromStr for TableName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let table = Self(text.into());
        let (namespace, name) = table.parts();
        let is_word =
            |text: &str, more| !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || str::contains(more, c));
        if is_word(namespace, "_") && is_word(name, "_-.") && !name.starts_with(['-', '.']) && text.len() <= 255 {
            return Ok(table);
        }
        Err(format!("`{text}` is not a table name: use letters, digits, _, - and ., after an optional `namespace:`"))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

pub fn check_family_name(name: &str) -> Result<(), String> {
    let has_bad_character = name.contains(|c: char| c.is_control() || ":/\\".contains(c));
    if (1..=MAX_FAMILY_LEN).contains(&name.len())
        && !has_bad_character
        && !name.starts_with('.')
        && name != "recovered.edits"
    {
        return Ok(());
    }
    Err(format!(
        "{name:?} is not a family name: use 1 to {MAX_FAMILY_LEN} bytes, with no :, / or \\ and no dot at the start"
    ))
}
