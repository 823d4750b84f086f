//! Lines on standard error: for a person, for a log file, or as JSON.

use std::io::{self, IsTerminal, Write};

use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Log {
    Text,
    Json,
}

impl Log {
    /// From now on, their warnings and notes are lines like ours.
    pub fn show_libraries(self) {
        if log::set_logger(Box::leak(Box::new(self))).is_ok() {
            log::set_max_level(log::LevelFilter::Info);
        }
    }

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

impl log::Log for Log {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.level() <= log::Level::Info
    }

    /// A library's error is no more than a warning: the call may be retried, and ours says so if it fails for good.
    fn log(&self, record: &log::Record) {
        let level = if record.level() <= log::Level::Warn { "warning" } else { "info" };
        if self.enabled(record.metadata()) {
            self.line(level, &format!("{}: {}", record.target(), record.args()), json!({ "library": record.target() }));
        }
    }

    fn flush(&self) {}
}
