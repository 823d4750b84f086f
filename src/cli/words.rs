//! Flags whose value is one of a few words.

use std::ffi::OsStr;
use std::marker::PhantomData;

use clap::builder::{PossibleValue, StringValueParser, TypedValueParser};
use hfilegen::Words;

/// Lists the words in help and completions, as `ValueEnum` would, and parses them as a job file does.
#[derive(Clone)]
pub struct OneOf<T>(PhantomData<T>);

pub fn one_of<T>() -> OneOf<T> {
    OneOf(PhantomData)
}

impl<T: Words + Clone + Send + Sync + 'static> TypedValueParser for OneOf<T> {
    type Value = T;

    fn parse_ref(&self, command: &clap::Command, arg: Option<&clap::Arg>, value: &OsStr) -> Result<T, clap::Error> {
        StringValueParser::new().try_map(|word| word.parse()).parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(T::WORDS.iter().map(PossibleValue::new)))
    }
}
