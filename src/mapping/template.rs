//! The syntax of templates: text, `${column}` and `function(arguments)`, side by side.
//! `\xHH` is any byte. An argument is a template, a number, or text in quotes.

use std::ops::Range;

use hfilegen_base::unknown_name;

use super::functions::{FUNCTIONS, Function, Output};

const MAX_LEN: usize = 16 << 10;
const MAX_DEPTH: usize = 32;

#[derive(Clone)]
pub(crate) struct Template {
    pub parts: Vec<Part>,
    pub span: Range<usize>,
    /// Whether it is an argument in quotes, which is meant as text.
    pub is_quoted: bool,
}

#[derive(Clone)]
pub(crate) struct Part {
    pub term: Term,
    pub span: Range<usize>,
}

#[derive(Clone)]
pub(crate) enum Term {
    Text(Vec<u8>),
    Column(String),
    Call(&'static Function, Vec<Template>),
}

/// A fault at a place in a template.
pub(super) struct Mistake(pub usize, pub String);

impl Mistake {
    pub fn shown_in(self, source: &str) -> String {
        let before = source[..self.0].chars().map(|c| if c.len_utf8() > 2 { "  " } else { " " }).collect::<String>();
        format!("{}\n  {}\n  {before}^", self.1, source.replace(char::is_control, " "))
    }
}

impl Template {
    pub fn parse(source: &str) -> Result<Self, String> {
        if source.len() > MAX_LEN {
            return Err("it is longer than the limit of 16 KiB".into());
        }
        Parser { source, at: 0 }.sequence(0).map_err(|mistake| mistake.shown_in(source))
    }

    /// Every term, those within calls too.
    pub fn terms(&self) -> Vec<&Term> {
        let mut terms = Vec::new();
        for Part { term, .. } in &self.parts {
            terms.push(term);
            if let Term::Call(_, arguments) = term {
                terms.extend(arguments.iter().flat_map(Self::terms));
            }
        }
        terms
    }

    /// The names of its columns, in lower case, each once.
    pub fn columns(&self) -> Vec<String> {
        let mut names = Vec::new();
        for term in self.terms() {
            match term {
                Term::Column(name) if !names.contains(&name.to_lowercase()) => names.push(name.to_lowercase()),
                _ => {}
            }
        }
        names
    }

    /// Its bytes, if it is nothing but text.
    pub fn constant(&self) -> Option<&[u8]> {
        match &self.parts[..] {
            [] => Some(b""),
            [Part { term: Term::Text(text), .. }] => Some(text),
            _ => None,
        }
    }

    /// Its value, if it is nothing but an integer.
    pub fn number(&self) -> Option<i64> {
        str::from_utf8(self.constant()?).ok()?.parse().ok()
    }
}

impl Term {
    /// The number of hex digits in a term that is a hash, or a part of one.
    pub fn hex_digits(&self) -> Option<i64> {
        let Self::Call(function, arguments) = self else { return None };
        let number = |at: usize| arguments.get(at)?.number();
        match (function.output, function.name, arguments.first().map(|first| &first.parts[..])) {
            (Output::HexHash(digits), ..) => Some(digits.into()),
            (_, "uuid", _) => Some(30),
            (_, "reverse" | "lower", Some([inner])) => inner.term.hex_digits(),
            (_, "substr", Some([inner])) => {
                let (whole, start) = (inner.term.hex_digits()?, number(1)?);
                let rest = if start < 0 { start.saturating_neg() } else { whole + 1 - start.max(1) };
                // A start before the first digit gives nothing.
                Some(if rest > whole { 0 } else { rest.min(number(2).unwrap_or(whole)).max(0) })
            }
            _ => None,
        }
    }
}

struct Parser<'a> {
    source: &'a str,
    at: usize,
}

impl Parser<'_> {
    fn rest(&self) -> &str {
        &self.source[self.at..]
    }

    fn mistake<T>(&self, problem: impl Into<String>) -> Result<T, Mistake> {
        Err(Mistake(self.at, problem.into()))
    }

    fn unescape(&self, range: Range<usize>) -> Result<Vec<u8>, Mistake> {
        let problem = r"a backslash must start \xHH; a backslash itself is \x5C";
        hfile_format::unescape(&self.source[range.clone()]).ok_or(Mistake(range.start, problem.into()))
    }

    /// Reads to the end or, inside a call, to the next `,` or `)`.
    fn sequence(&mut self, depth: usize) -> Result<Template, Mistake> {
        let (start, mut parts) = (self.at, Vec::new());
        loop {
            let is_special = |c: char| "$(){}'\"".contains(c) || c.is_control() || (depth > 0 && c == ',');
            let stop = self.at + self.rest().find(is_special).unwrap_or(self.rest().len());
            let next = self.source[stop..].chars().next();
            let is_end = next.is_none() || (depth > 0 && self.source[stop..].trim_start().starts_with([',', ')']));
            let call = if next == Some('(') { Some(self.function_before(stop)?) } else { None };
            let mut text = self.at..call.map_or(stop, |function| stop - function.name.len());
            if is_end && depth > 0 {
                text.end = text.start + self.source[text.clone()].trim_end().len();
            }
            let written = &self.source[text.clone()];
            if (text.start == 0 && written.starts_with(' ')) || (next.is_none() && written.ends_with(' ')) {
                return self.mistake(r"a space at either end would be part of every key; if that is meant, write \x20");
            }
            if !text.is_empty() {
                parts.push(Part { term: Term::Text(self.unescape(text.clone())?), span: text.clone() });
            }
            self.at = stop;
            if is_end {
                return Ok(Template { parts, span: start..text.end, is_quoted: false });
            }
            let term = match (call, next) {
                (Some(function), _) => Term::Call(function, self.arguments(depth + 1)?),
                (None, Some('$')) if self.rest().starts_with("${") => self.column()?,
                (None, other) => {
                    let byte = other.map_or(0, u32::from);
                    return self.mistake(format!(
                        r"write a column as ${{name}}, and text without quotes; this character itself is \x{byte:02X}"
                    ));
                }
            };
            parts.push(Part { term, span: text.end..self.at });
        }
    }

    /// The function whose name ends at `end`. In `order_md5(`, that is `md5`, after the text `order_`.
    fn function_before(&self, end: usize) -> Result<&'static Function, Mistake> {
        let before = &self.source[self.at..end];
        let mut word = &before[before.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_').len()..];
        if before[..before.len() - word.len()].ends_with('\\') {
            word = word.get(3..).unwrap_or_default();
        }
        let starts = [0].into_iter().chain(word.match_indices('_').map(|(at, _)| at + 1));
        let found = starts
            .flat_map(|at| FUNCTIONS.iter().find(|function| function.name.eq_ignore_ascii_case(&word[at..])))
            .next();
        found.ok_or_else(|| match word.trim_start_matches('_') {
            "" => Mistake(end, r"a ( must follow a function's name directly; a ( itself is \x28".into()),
            name if name.to_lowercase().starts_with("concat") => {
                Mistake(end - name.len(), "there is no concat: write the parts side by side, as in ${a}_${b}".into())
            }
            name => Mistake(
                end - name.len(),
                unknown_name("function", name, FUNCTIONS.iter().map(|function| function.name)),
            ),
        })
    }

    fn column(&mut self) -> Result<Term, Mistake> {
        let Some((name, _)) = self.rest()[2..].split_once('}') else { return self.mistake("this ${ is never closed") };
        let (term, len) = (Term::Column(name.trim().into()), name.len());
        self.at += len + 3;
        Ok(term)
    }

    fn skip_spaces(&mut self) {
        self.at = self.source.len() - self.rest().trim_start().len();
    }

    /// From the `(` to after the `)`.
    fn arguments(&mut self, depth: usize) -> Result<Vec<Template>, Mistake> {
        if depth > MAX_DEPTH {
            return self.mistake(format!("calls are nested over {MAX_DEPTH} deep"));
        }
        let (open, mut arguments) = (self.at, Vec::new());
        loop {
            self.at += 1;
            self.skip_spaces();
            if !(arguments.is_empty() && self.rest().starts_with(')')) {
                arguments.push(if self.rest().starts_with(['\'', '"']) {
                    self.quoted()?
                } else {
                    self.sequence(depth)?
                });
            }
            self.skip_spaces();
            match self.rest().chars().next() {
                Some(',') => {}
                Some(')') => break,
                Some(_) => return self.mistake("expected , or ) here"),
                None => return Err(Mistake(open, "this ( is never closed".into())),
            }
        }
        self.at += 1;
        Ok(arguments)
    }

    fn quoted(&mut self) -> Result<Template, Mistake> {
        let (quote, rest) = self.rest().split_at(1);
        let Some((text, _)) = rest.split_once(quote) else { return self.mistake("this quote is never closed") };
        if text.contains("${") {
            return self.mistake("in quotes this is plain text; to use the column, leave the quotes out");
        }
        let span = self.at..self.at + text.len() + 2;
        self.at = span.end;
        let term = Term::Text(self.unescape(span.start + 1..span.end - 1)?);
        Ok(Template { parts: vec![Part { term, span: span.clone() }], span, is_quoted: true })
    }
}
