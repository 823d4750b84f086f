//! Templates, bound to an export's columns and evaluated a batch at a time.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_buffer::NullBuffer;

use super::KeyPart;
use super::functions::Growth;
use super::template::{Mistake, Part, Template, Term};
use crate::source::{Batch, Dataset};
use crate::value::{BytesBuilder, Column, ColumnType, DAY, Data, MILLI, RowFaults, Zone, parse_moment};

pub(crate) struct Scope<'a> {
    pub batch: &'a Batch<'a>,
    pub faults: RowFaults,
}

/// Why a function cannot take a value, as the end of a sentence about it.
pub(super) type ValueProblem = &'static str;

#[derive(Clone)]
pub(crate) struct Expr {
    pub kind: ColumnType,
    /// As the user wrote it, for messages.
    pub label: Arc<str>,
    evaluate: Arc<dyn Fn(&mut Scope) -> Column + Send + Sync>,
}

impl Expr {
    pub fn new(kind: ColumnType, label: &str, evaluate: impl Fn(&mut Scope) -> Column + Send + Sync + 'static) -> Self {
        Self { kind, label: label.into(), evaluate: Arc::new(evaluate) }
    }

    pub fn evaluate(&self, scope: &mut Scope) -> Column {
        (self.evaluate)(scope)
    }

    pub fn map(self, kind: ColumnType, map: impl Fn(Column) -> Column + Send + Sync + 'static) -> Self {
        Self::new(kind, &self.label.clone(), move |scope| map(self.evaluate(scope)))
    }

    /// Bytes from each value that is not NULL. A refused value makes its row a bad one.
    pub(super) fn each_to_bytes(
        self,
        kind: ColumnType,
        write: impl Fn(&Column, usize, &mut Vec<u8>) -> Result<(), ValueProblem> + Send + Sync + 'static,
    ) -> Self {
        Self::new(kind, &self.label.clone(), move |scope| {
            let input = self.evaluate(scope);
            input.map_to_bytes(kind, |row, out| {
                write(&input, row, out)
                    .unwrap_or_else(|why| scope.faults.add(row, format_args!("{} {why}", self.label)));
            })
        })
    }

    /// A number or a time from each value that is not NULL.
    pub(super) fn each_to_exact(
        self,
        kind: ColumnType,
        compute: impl Fn(&Column, usize) -> Result<i128, ValueProblem> + Send + Sync + 'static,
    ) -> Self {
        Self::new(kind, &self.label.clone(), move |scope| {
            let input = self.evaluate(scope);
            input.map_to_exact(kind, |row| {
                compute(&input, row).unwrap_or_else(|why| {
                    scope.faults.add(row, format_args!("{} {why}", self.label));
                    0
                })
            })
        })
    }

    /// Text or binary parts side by side. As in Hive's `concat`, one NULL makes the whole NULL.
    pub fn concat(label: &str, parts: Vec<Self>) -> Self {
        Self::new(kind_of_concat(parts.iter().map(|part| part.kind)), label, move |scope| {
            concat(scope.batch.len, &parts.iter().map(|part| part.evaluate(scope)).collect::<Vec<_>>())
        })
    }

    pub fn constant(bytes: &[u8]) -> Self {
        let kind = if str::from_utf8(bytes).is_ok() { ColumnType::String } else { ColumnType::Binary };
        let bytes: Arc<[u8]> = bytes.into();
        Self::new(kind, "a constant", move |scope| Column::constant(kind, scope.batch.len, bytes.clone()))
    }
}

fn kind_of_concat(mut parts: impl Iterator<Item = ColumnType>) -> ColumnType {
    if parts.any(|kind| kind == ColumnType::Binary) { ColumnType::Binary } else { ColumnType::String }
}

pub(super) fn concat(rows: usize, parts: &[Column]) -> Column {
    let kind = kind_of_concat(parts.iter().map(|part| part.kind));
    if let [only] = parts {
        return Column { kind, ..only.clone() };
    }

    let nulls = parts.iter().fold(None, |nulls, part| NullBuffer::union(nulls.as_ref(), part.nulls.as_ref()));
    let parts = parts.iter().filter_map(|part| if let Data::Bytes(bytes) = &part.data { Some(bytes) } else { None });
    BytesBuilder::joined(rows, parts).finish(kind, nulls)
}

pub(super) fn text_of(column: &Column, row: usize) -> Result<&str, ValueProblem> {
    str::from_utf8(column.bytes(row).unwrap_or_default()).map_err(|_| "is not UTF-8")
}

pub(crate) struct Binder<'a> {
    pub export: &'a Dataset,
    /// A key must not depend on a zone that nobody chose.
    pub is_key: bool,
    /// The positions of the columns bound so far.
    pub columns: Vec<usize>,
    /// Whether anything bound so far differs from row to row.
    pub varies: bool,
    /// By name, so that binding each of thousands of columns takes no search.
    positions: HashMap<&'a str, usize>,
}

impl<'a> Binder<'a> {
    pub fn new(export: &'a Dataset, is_key: bool) -> Self {
        let positions = export.columns.iter().map(|column| column.name.as_str()).zip(0..).collect();
        Self { export, is_key, columns: Vec::new(), varies: false, positions }
    }

    /// Parses and binds a template, and makes it text or whatever else `finish` does.
    pub fn bind(&mut self, source: &str, finish: fn(&Self, Expr) -> Result<Expr, String>) -> Result<Expr, String> {
        let template = Template::parse(source)?;
        let bound = Growth::of(&template).and_then(|_| self.template(source, &template));
        bound
            .and_then(|expr| finish(self, expr).map_err(|problem| Mistake(0, problem)))
            .map_err(|mistake| mistake.shown_in(source))
    }

    /// As [`bind`](Self::bind) for text, with the template's parts kept apart.
    pub(super) fn key_parts(&mut self, source: &str) -> Result<Vec<KeyPart>, String> {
        let template = Template::parse(source)?;
        let bind = |part: &Part| {
            let bound_before = self.columns.len();
            let text = self.text_part(source, part)?;
            let column = self.columns.get(bound_before).filter(|_| matches!(part.term, Term::Column(_)));
            Ok(KeyPart { text, column: column.map(|&at| self.export.columns[at].name.clone()) })
        };
        let parts = Growth::of(&template).and_then(|_| template.parts.iter().map(bind).collect());
        parts.map_err(|mistake| mistake.shown_in(source))
    }

    pub fn column(&mut self, name: &str) -> Result<Expr, String> {
        let position = self.positions.get(name.to_lowercase().as_str()).copied();
        if let Some(value) = self.export.options.vars.get(&name.to_lowercase()).filter(|_| position.is_none()) {
            if value.is_empty() {
                return Err(format!("--var {name} is empty; is a shell variable not set?"));
            }
            return Ok(Expr::constant(value.as_bytes()));
        }
        let usable = position.filter(|&at| self.export.columns[at].problem.is_none());
        let at = usable.map_or_else(|| self.export.column(name), Ok)?;
        self.columns.push(at);
        self.varies = true;
        let column = &self.export.columns[at];
        Ok(Expr::new(column.kind, &format!("the column `{}`", column.name), move |scope| {
            scope.batch.columns[at].clone()
        }))
    }

    fn template(&mut self, source: &str, template: &Template) -> Result<Expr, Mistake> {
        if let [only] = &template.parts[..] {
            return self.part(source, only);
        }
        let parts = template.parts.iter().map(|part| self.text_part(source, part)).collect::<Result<_, _>>()?;
        Ok(Expr::concat(&source[template.span.clone()], parts))
    }

    fn text_part(&mut self, source: &str, part: &Part) -> Result<Expr, Mistake> {
        let expr = self.part(source, part)?;
        self.text(expr).map_err(|problem| Mistake(part.span.start, problem))
    }

    fn part(&mut self, source: &str, part: &Part) -> Result<Expr, Mistake> {
        match &part.term {
            Term::Text(text) => Ok(Expr::constant(text)),
            Term::Column(name) => self.column(name).map_err(|problem| Mistake(part.span.start, problem)),
            Term::Call(function, arguments) => {
                let mut call =
                    Arguments { binder: self, source, rest: arguments, at: part.span.start, usage: function.usage };
                let expr = (function.bind)(&mut call)?;
                if call.has_more() {
                    return call.next().and_then(|_| call.wrong("this argument is one too many"));
                }
                Ok(Expr { label: source[part.span.clone()].into(), ..expr })
            }
        }
    }

    fn zone(&self, needed_by: &Expr) -> Result<Zone, String> {
        if self.is_key && self.export.options.time_zone.is_none() {
            return Err(format!(
                "in a key, {} needs a zone, which the application must use too: set --time-zone",
                needed_by.label
            ));
        }
        Ok(self.export.zone())
    }

    pub fn text(&self, expr: Expr) -> Result<Expr, String> {
        let zone = match expr.kind {
            ColumnType::String | ColumnType::Binary | ColumnType::Json => return Ok(expr),
            ColumnType::Instant => self.zone(&expr)?,
            _ => Zone::UNKNOWN,
        };
        Ok(expr.map(ColumnType::String, move |column| column.to_text(&zone)))
    }

    /// As a wall-clock time. A string is parsed.
    fn wall_time(&self, expr: Expr) -> Result<Expr, String> {
        let wall = ColumnType::Timestamp;
        Ok(match expr.kind {
            ColumnType::Timestamp => expr,
            ColumnType::Date => expr.each_to_exact(wall, |days, row| Ok(days.exact(row) * DAY)),
            ColumnType::Instant => {
                let zone = self.zone(&expr)?;
                expr.each_to_exact(wall, move |instants, row| Ok(zone.to_wall(instants.exact(row))))
            }
            ColumnType::String | ColumnType::Void => {
                let zone = self.zone(&expr).ok();
                expr.each_to_exact(wall, move |texts, row| {
                    let moment = parse_moment(text_of(texts, row)?).ok_or(NOT_A_TIME)?;
                    match &zone {
                        Some(zone) => Ok(moment.wall_in(zone)),
                        None if moment.offset.is_none() => Ok(moment.wall),
                        None => Err("has an offset, so in a key it needs --time-zone"),
                    }
                })
            }
            other => return Err(format!("{} is {other}, not a date or a time", expr.label)),
        })
    }

    /// As milliseconds since 1970, which an integer is taken to be already.
    pub fn millis(&self, expr: Expr) -> Result<Expr, String> {
        let in_millis =
            |instant: i128| i64::try_from(instant.div_euclid(MILLI)).map(i128::from).map_err(|_| "is out of range");
        Ok(match expr.kind {
            kind if kind.integer_width().is_some() => expr,
            ColumnType::Instant => {
                expr.each_to_exact(ColumnType::BigInt, move |instants, row| in_millis(instants.exact(row)))
            }
            ColumnType::String => {
                let zone = self.zone(&expr)?;
                expr.each_to_exact(ColumnType::BigInt, move |texts, row| {
                    let text = text_of(texts, row)?;
                    let millis =
                        || text.parse::<i64>().ok().filter(|_| text.len() == 13).map(i128::from).ok_or(NOT_A_TIME);
                    parse_moment(text).map_or_else(millis, |moment| in_millis(moment.instant(&zone)))
                })
            }
            _ => {
                let wall = self.wall_time(expr)?;
                let zone = self.zone(&wall)?;
                wall.each_to_exact(ColumnType::BigInt, move |walls, row| in_millis(zone.to_instant(walls.exact(row))))
            }
        })
    }

    fn integer(&self, expr: Expr) -> Result<Expr, String> {
        const NOT_AN_INTEGER: ValueProblem = "is not an integer of up to 64 bits";
        Ok(match expr.kind {
            kind if kind.integer_width().is_some() => expr,
            ColumnType::Decimal { scale: 0, .. } => expr.each_to_exact(ColumnType::BigInt, |numbers, row| {
                i64::try_from(numbers.exact(row)).map(i128::from).map_err(|_| NOT_AN_INTEGER)
            }),
            ColumnType::String | ColumnType::Void => expr.each_to_exact(ColumnType::BigInt, |texts, row| {
                text_of(texts, row)?.parse::<i64>().map(i128::from).map_err(|_| NOT_AN_INTEGER)
            }),
            other => return Err(format!("{} is {other}, not an integer", expr.label)),
        })
    }
}

const NOT_A_TIME: ValueProblem = "is not a date or time such as 2024-01-15 08:00:00";

/// The arguments of one call, which its function takes one by one in the form that it needs.
pub(crate) struct Arguments<'c, 'e> {
    pub(super) binder: &'c mut Binder<'e>,
    source: &'c str,
    rest: &'c [Template],
    /// Where the argument last taken starts.
    at: usize,
    usage: &'static str,
}

pub(super) type Bound<T = Expr> = Result<T, Mistake>;

impl<'c, 'e> Arguments<'c, 'e> {
    pub(super) fn wrong<T>(&self, problem: impl std::fmt::Display) -> Bound<T> {
        Err(Mistake(self.at, format!("{problem}. The form is {}", self.usage)))
    }

    pub(super) fn has_more(&self) -> bool {
        !self.rest.is_empty()
    }

    fn next(&mut self) -> Bound<&'c Template> {
        let Some(argument) = self.rest.split_off_first() else { return self.wrong("an argument is missing") };
        self.at = argument.span.start;
        Ok(argument)
    }

    fn converted(&mut self, convert: fn(&Binder<'e>, Expr) -> Result<Expr, String>) -> Bound {
        let argument = self.next()?;
        // Hashing the word `biz_no` would give every row the same salt, with no error.
        if let Some(text) = argument.constant().filter(|_| !argument.is_quoted) {
            let text = String::from_utf8_lossy(text);
            if text.parse::<f64>().is_err() {
                return self.wrong(format_args!("write a column as ${{{text}}}, or text as '{text}'"));
            }
        }
        let expr = self.binder.template(self.source, argument)?;
        convert(self.binder, expr).map_err(|problem| Mistake(self.at, problem))
    }

    pub(super) fn value(&mut self) -> Bound {
        self.converted(|_, expr| Ok(expr))
    }

    pub(super) fn text(&mut self) -> Bound {
        self.converted(Binder::text)
    }

    pub(super) fn integer(&mut self) -> Bound {
        self.converted(Binder::integer)
    }

    pub(super) fn wall_time(&mut self) -> Bound {
        self.converted(Binder::wall_time)
    }

    pub(super) fn millis(&mut self) -> Bound {
        self.converted(Binder::millis)
    }

    pub(super) fn constant(&mut self) -> Bound<Vec<u8>> {
        self.next()?.constant().map_or_else(|| self.wrong("this must be a constant"), |text| Ok(text.into()))
    }

    pub(super) fn number(&mut self, range: RangeInclusive<i64>) -> Bound<i64> {
        let number = String::from_utf8_lossy(&self.constant()?).parse().ok().filter(|number| range.contains(number));
        number.map_or_else(
            || self.wrong(format_args!("this must be a number from {} to {}", range.start(), range.end())),
            Ok,
        )
    }
}
