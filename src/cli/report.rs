//! A command's result: text or one line of JSON on standard output, and the exit code.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Instant;

use hfilegen::Fault;
use indicatif::HumanCount;
use serde_json::{Value, json};

use super::log::Log;
use super::terminal::StageTotal;

pub struct Report {
    pub text: String,
    /// An object.
    pub json: Value,
    /// The exit code, and why.
    pub failure: Option<(u8, String)>,
}

impl Report {
    pub fn new(text: String, json: Value) -> Self {
        Self { text, json, failure: None }
    }

    pub fn failure(fault: Fault, message: String) -> Self {
        Self { text: String::new(), json: json!({}), failure: Some((fault as u8, message)) }
    }
}

/// How a command's result is given.
#[derive(Clone)]
pub struct Ending {
    pub as_json: bool,
    pub log: Log,
    pub metrics: Option<PathBuf>,
    pub started: Instant,
}

impl Ending {
    /// Gives the exit code.
    pub fn publish(&self, report: Report, stages: &[StageTotal]) -> u8 {
        let code = report.failure.as_ref().map_or(0, |(code, _)| *code);
        let mut line = json!({ "status": if code == 0 { "ok" } else { "failed" }, "exit_code": code });
        if let Some((_, message)) = &report.failure {
            line["error"] = message.as_str().into();
        }
        for (name, value) in report.json.as_object().into_iter().flatten() {
            line[name] = value.clone();
        }
        let rounded = |seconds: f64| (seconds * 1000.0).round() / 1000.0;
        stages.iter().for_each(|stage| line["stages"][&stage.name] = rounded(stage.seconds).into());
        line["seconds"] = rounded(self.started.elapsed().as_secs_f64()).into();
        if let Some(file) = &self.metrics
            && let Err(cause) = super::metrics::write(file, &line, stages)
        {
            self.log.line("warning", &format!("cannot write {}: {cause}", file.display()), json!({}));
        }

        let show_failure = || report.failure.iter().for_each(|(_, message)| self.log.line("error", message, json!({})));
        // Last in either case: the JSON line for a scheduler that keeps the last line, the error for a person.
        let printed = if self.as_json {
            show_failure();
            writeln!(io::stdout(), "{line}")
        } else {
            let printed = write!(io::stdout(), "{}", report.text);
            show_failure();
            printed
        };
        match printed {
            Err(cause) if code == 0 && cause.kind() != io::ErrorKind::BrokenPipe => {
                self.log.line("error", &format!("cannot print the result: {cause}"), json!({}));
                Fault::Environment as u8
            }
            _ => code,
        }
    }
}

impl From<anyhow::Error> for Report {
    fn from(error: anyhow::Error) -> Self {
        // Such as `inspect --cells | head`.
        if error.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
            return Self::new(String::new(), json!({}));
        }
        // A scheduler retries on the environment's code, so only a cause that is known to pass gets it.
        let other = if error.is::<io::Error>() { Fault::Environment } else { Fault::Usage };
        Self::failure(error.downcast_ref().map_or(other, hfilegen::Error::fault), format!("{error:#}"))
    }
}

/// Such as `1 file` or `1,200 rows`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cause_that_may_pass_invites_a_retry() {
        let code = |error: anyhow::Error| Report::from(error.context("cannot go on")).failure.unwrap().0;
        assert_eq!(code(io::Error::other("a disk").into()), 3);
        assert_eq!(code(hfilegen::Error::Interrupted.into()), 3);
        assert_eq!(code(std::fmt::Error.into()), 2);
    }
}
