//! SQL's LIKE: `%` is any text, `_` is one character, and the escape character makes the next one plain.

use regex::bytes::{Regex, RegexBuilder};

pub(super) struct Like(Regex);

impl Like {
    pub fn new(pattern: &str, escape: char) -> Result<Self, String> {
        let (mut expression, mut characters) = (String::from("^"), pattern.chars());
        while let Some(character) = characters.next() {
            let plain = |character: char| regex::escape(&character.to_string());
            expression += &match character {
                _ if character == escape => plain(characters.next().ok_or("a LIKE pattern cannot end in its escape")?),
                '%' => "(?-u:.)*".into(),
                '_' => ".".into(),
                _ => plain(character),
            };
        }
        let built = RegexBuilder::new(&(expression + "$")).dot_matches_new_line(true).build();
        built.map(Self).map_err(|_| "a LIKE pattern is too long".into())
    }

    pub fn matches(&self, text: &[u8]) -> bool {
        self.0.is_match(text)
    }
}
