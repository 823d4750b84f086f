//! Lines on standard error: for a person, for a log file, or as JSON.

use std::io::{self, IsTerminal, Write};

use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Log {
    Text,
    Json,
}

impl Log {
    /// `fields` is an object, which only JSON shows.
    pub fn line(self, level: &str, message: &str, fields: Value) {
        let now = jiff::Timestamp::now();
        let line = if self == Self::Json {
            let mut line = json!({ "time": format!("{now:.3}"), "level": level, "message": message });
            fields.as_object().into_iter().flatten().for_each(|(name, value)| line[name] = value.clone());
            line.to_string()
        } else {
            let stamp =
                if io::stderr().is_terminal() || level == "error" { String::new() } else { format!("{now:.0} ") };
            if level == "info" { format!("{stamp}{message}") } else { format!("{stamp}{level}: {message}") }
        };
        let _ = writeln!(io::stderr(), "{line}");
    }
}
