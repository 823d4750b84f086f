//! A predicate's text into a tree, with names and strings as Hive and Spark read them.

use sqlparser::ast::Expr;
use sqlparser::dialect::Dialect;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, Tokenizer};

/// Bounds the depth of the parser's tree, which is freed recursively.
const MAX_LEN: usize = 32 << 10;

/// Backticks for names, and both quotes for strings. The library's own Hive and Spark know no backslash in strings.
#[derive(Debug)]
struct HiveSql;

impl Dialect for HiveSql {
    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '`'
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        true
    }

    fn supports_string_literal_concatenation(&self) -> bool {
        true
    }

    fn supports_numeric_prefix(&self) -> bool {
        true
    }
}

pub(super) fn parse(text: &str) -> Result<Expr, String> {
    if text.len() > MAX_LEN {
        return Err("it is longer than the limit of 32 KiB".into());
    }
    let hint = if text.contains("${") { ". A variable goes in quotes, as in dt = '${dt}'" } else { "" };
    let tokens = Tokenizer::new(&HiveSql, text).with_unescape(false).tokenize_with_location();
    let mut tokens = tokens.map_err(|cause| format!("{cause}{hint}"))?;
    for token in &mut tokens {
        match &mut token.token {
            Token::SingleQuotedString(text) => *text = unescape(text, '\'')?,
            Token::DoubleQuotedString(text) => *text = unescape(text, '"')?,
            Token::Word(word) => word.value = word.value.replace("``", "`"),
            _ => {}
        }
    }
    let mut parser = Parser::new(&HiveSql).with_tokens_with_locations(tokens);
    let parsed = parser.parse_expr().and_then(|expression| parser.expect_token(&Token::EOF).map(|_| expression));
    parsed.map_err(|cause| match cause {
        ParserError::ParserError(problem) | ParserError::TokenizerError(problem) => problem + hint,
        ParserError::RecursionLimitExceeded => "its brackets are nested too deep".into(),
    })
}

/// The number that the first `len` characters spell, and the text after them.
fn digits(text: &str, len: usize, radix: u32) -> Option<(u32, &str)> {
    let (number, rest) = text.split_at_checked(len)?;
    Some((number.chars().try_fold(0, |sum, digit| Some(sum * radix + digit.to_digit(radix)?))?, rest))
}

/// The value of a string that stood between two of `quote`.
fn unescape(written: &str, quote: char) -> Result<String, String> {
    let invalid = || format!("in '{written}', an escape stands for no character");
    // In UTF-16, since two \u escapes may make one character.
    let (mut units, mut rest) = (Vec::<u16>::new(), written.chars());
    while let Some(next) = rest.next() {
        let after = rest.as_str();
        let numbered = match after.as_bytes() {
            _ if next != '\\' => None,
            [b'u', ..] => digits(&after[1..], 4, 16),
            [b'U', ..] => digits(&after[1..], 8, 16),
            [b'0' | b'1', ..] => digits(after, 3, 8),
            _ => None,
        };
        let character = if let Some((number, after)) = numbered {
            rest = after.chars();
            if let Ok(unit) = u16::try_from(number) {
                units.push(unit);
                continue;
            }
            char::from_u32(number).ok_or_else(invalid)?
        } else if next == '\\' {
            match rest.next().ok_or_else(invalid)? {
                '0' => '\0',
                'b' => '\u{8}',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'Z' => '\u{1a}',
                // These keep their backslash, for LIKE.
                wildcard @ ('%' | '_') => {
                    units.push(b'\\'.into());
                    wildcard
                }
                other => other,
            }
        } else if next == quote {
            rest.next().ok_or_else(invalid)?
        } else {
            next
        };
        units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).map_err(|_| invalid())
}
