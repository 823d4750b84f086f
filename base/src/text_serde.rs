//! Settings that are stored and typed as text.

/// Stores a type as its `Display` text, and reads it back through `FromStr`.
/// A job file may also give a bare number, such as `block_size = 65536`.
#[macro_export]
macro_rules! stored_as_text {
    ($($kind:ty),+) => {$(
        impl serde::Serialize for $kind {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $kind {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let $crate::Text(text) = serde::Deserialize::deserialize(deserializer)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }
    )+};
}

/// An enum whose values are words, read in any letter case. A value may have further spellings.
#[macro_export]
macro_rules! word_enum {
    ($(#[$meta:meta])* $name:ident, $what:literal {
        $($(#[$doc:meta])* $value:ident = $word:literal $(| $alias:literal)*),+ $(,)?
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($(#[$doc])* $value),+
        }

        impl $crate::Words for $name {
            const WORDS: &[&str] = &[$($word),+];
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text.trim().to_lowercase().replace('-', "_").as_str() {
                    $($word $(| $alias)* => Ok(Self::$value),)+
                    _ => Err($crate::unknown_name($what, text, [$($word),+])),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str(match self {
                    $(Self::$value => $word),+
                })
            }
        }

        $crate::stored_as_text!($name);
    };
}

use std::str::FromStr;

use serde::Deserialize;
use serde::de::Error as _;

/// A type whose values are a few words, for help and completions to list.
pub trait Words: FromStr<Err = String> {
    const WORDS: &[&str];
}

/// A string, or a whole number or a date that was written without quotes.
#[derive(Clone, Debug, PartialEq)]
pub struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => Ok(Self(text)),
            toml::Value::Integer(number) => Ok(Self(number.to_string())),
            toml::Value::Datetime(moment) => Ok(Self(moment.to_string())),
            other => Err(D::Error::custom(format!("expected text in quotes, not a {}", other.type_str()))),
        }
    }
}

impl FromStr for Text {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(text.into()))
    }
}

/// A text file that the user wrote, less its byte order mark.
pub fn read_text(path: &std::path::Path) -> crate::Result<String> {
    let text = std::fs::read_to_string(path)
        .map_err(|cause| crate::Error::setting(path.display(), format!("cannot read it: {cause}")))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}
