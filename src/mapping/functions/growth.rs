//! How long a template's values can get. A batch holds thousands of them, so one that multiplies is refused.

use std::collections::HashMap;

use super::Output;
use crate::mapping::template::{Mistake, Template, Term};

/// How many times a value may hold the bytes of one column.
const MAX_COPIES: u64 = 64;
/// The bytes that it may hold besides.
const MAX_ADDED: u64 = 64 << 10;

/// A bound on the length of a value.
#[derive(Default)]
pub(in crate::mapping) struct Growth {
    /// By column.
    copies: HashMap<String, u64>,
    added: u64,
}

impl Growth {
    /// Fails if the template's value, or any on the way to it, passes a limit.
    pub fn of(template: &Template) -> Result<Self, Mistake> {
        let mut whole = Self::default();
        for part in &template.parts {
            whole.add(Self::of_term(&part.term)?, 1);
            if whole.added > MAX_ADDED || whole.copies.values().any(|copies| *copies > MAX_COPIES) {
                let problem = format!(
                    "this makes values too long: the limits are {MAX_COPIES} times a column's length, and {} KiB besides",
                    MAX_ADDED >> 10
                );
                return Err(Mistake(part.span.start, problem));
            }
        }
        Ok(whole)
    }

    fn of_term(term: &Term) -> Result<Self, Mistake> {
        let fixed = |added: u64| Self { added, ..Self::default() };
        let (function, arguments) = match term {
            Term::Text(text) => return Ok(fixed(text.len() as u64)),
            Term::Column(name) => return Ok(Self { copies: [(name.to_lowercase(), 1)].into(), added: 0 }),
            Term::Call(function, arguments) => (function, arguments),
        };
        let mut all = Self::default();
        for argument in arguments {
            all.add(Self::of(argument)?, if function.name == "hex" { 2 } else { 1 });
        }
        Ok(match (function.output, function.name) {
            (_, "lpad" | "rpad") => {
                let len = arguments.get(1).and_then(Template::number);
                // A greater length has an error of its own.
                fixed(len.map_or(0, |len| len.clamp(0, hfile_format::MAX_ROW_LEN as i64) as u64))
            }
            (Output::Other, _) => all,
            // The longest of the rest is SHA-256.
            _ => fixed(64),
        })
    }

    fn add(&mut self, other: Self, times: u64) {
        self.added += other.added * times;
        other.copies.into_iter().for_each(|(name, copies)| *self.copies.entry(name).or_default() += copies * times);
    }
}
