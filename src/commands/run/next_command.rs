//! The command that `status` suggests: the one that it continues, with other dates where need be.

use super::{Attempt, Day};
use crate::load::OnExisting;
use crate::upload::shell_word;

/// Those that keep a run from proving all, or that should be chosen anew; with whether each takes a value.
const ONE_TIME: [(&str, bool); 3] = [("--sample", true), ("--again", false), ("--allow-rejects", false)];
/// Those that were chosen for certain dates, and say nothing of others.
const FOR_ITS_DATES: [(&str, bool); 12] = [
    ("--accept-unplaced", false),
    ("--allow-empty", false),
    ("--allow-new-key", false),
    ("--build", true),
    ("--drop-cluster", true),
    ("--expect-rows", true),
    ("--expect-sum", true),
    ("--max-rejects", true),
    ("--no-lock", false),
    ("--on-existing", true),
    ("--remove-build", false),
    ("--restamp", false),
];

pub(super) struct NextCommand {
    dir: String,
    words: Vec<String>,
}

impl NextCommand {
    /// For all rows on all clusters.
    pub fn repeating(attempt: &Attempt) -> Self {
        // A cluster that is no path or address is one of the job file's, so the others were left out.
        let is_a_choice = |name: &str| !name.contains(['/', ':']) && attempt.job_file.is_some();
        let command = Self { dir: attempt.dir.clone(), words: attempt.command.clone() };
        command.without(&ONE_TIME, |_| true).without(&[("--cluster", true)], is_a_choice)
    }

    /// Of the `status` command itself, for a job that has not been run.
    pub fn running(status: &Attempt) -> Self {
        let mut command = Self::repeating(status);
        command
            .words
            .iter_mut()
            .skip(1)
            .find(|word| *word == "status")
            .into_iter()
            .for_each(|word| *word = "run".into());
        command
    }

    /// `own` are the dates that `--var` may have named.
    pub fn on(self, first: Day, last: Day, own: &[Day]) -> Self {
        let is_own_date =
            |var: &str| var.split_once('=').is_some_and(|(_, value)| own.iter().any(|day| day.to_string() == value));
        let mut command =
            self.without(&[("--from", true), ("--to", true)], |_| true).without(&[("--var", true)], is_own_date);
        command.words.extend(["--from".into(), first.to_string(), "--to".into(), last.to_string()]);
        command
    }

    pub fn for_other_dates(self) -> Self {
        self.without(&FOR_ITS_DATES, |_| true)
    }

    /// Rows that differ may have been changed by the application, so the last rule for them does not carry over.
    pub fn without_overwriting(self) -> Self {
        self.without(&[("--on-existing", true)], |rule| rule.parse() == Ok(OnExisting::Overwrite))
            .without(&[("--restamp", false)], |_| true)
    }

    pub fn again(mut self) -> Self {
        self.words.push("--again".into());
        self
    }

    /// Less each of `flags` whose value `is_meant`.
    fn without(self, flags: &[(&str, bool)], is_meant: impl Fn(&str) -> bool) -> Self {
        let (mut words, mut kept) = (self.words.into_iter().peekable(), Vec::new());
        while let Some(word) = words.next() {
            let (flag, inline) =
                word.split_once('=').map_or((word.as_str(), None), |(flag, value)| (flag, Some(value)));
            let value = inline.or(words.peek().map(String::as_str)).unwrap_or_default();
            match flags.iter().find(|(name, _)| *name == flag && is_meant(value)) {
                Some((_, has_value)) => drop(words.next_if(|_| *has_value && inline.is_none())),
                None => kept.push(word),
            }
        }
        Self { words: kept, ..self }
    }
}

impl std::fmt::Display for NextCommand {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "cd {} &&", shell_word(&self.dir))?;
        self.words.iter().try_for_each(|word| write!(f, " {}", shell_word(word)))
    }
}
