//! SQL text into a predicate whose literals have the types of the columns that they meet.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::like::Like;
use super::reading::{Reading, exact_number};
use super::syntax::parse;
use super::{FALSE, Filter, NULL, Operand, Predicate, TRUE};
use crate::source::ScanOptions;
use crate::value::{ColumnType, Scalar, Zone, parse_moment};
use crate::vars::expand_vars;
use crate::{Error, Result};
use sqlparser::ast::{BinaryOperator, DataType, Expr, InTarget, TimezoneInfo, UnaryOperator, Value};

const ANYTHING: Predicate = Predicate::Always(TRUE | FALSE | NULL);

/// A column's position and type; `None` if nothing can be known of it yet.
type ColumnLookup<'a> = &'a dyn Fn(&str) -> Result<Option<(usize, ColumnType)>, String>;

pub(super) fn bind(options: &ScanOptions, zone: Option<Zone>, lookup: ColumnLookup) -> Result<Filter> {
    let text = options.filter.as_deref().unwrap_or_default();
    let mut binder = FilterBinder { options, zone, lookup, columns: Vec::new(), readings: Vec::new() };
    let predicate = parse(text).and_then(|expression| binder.predicate(&expression));
    let predicate = predicate.map_err(|problem| Error::setting("--where", problem))?;
    let FilterBinder { columns, readings, zone, .. } = binder;
    Ok(Filter { predicate, columns, partition_columns: Vec::new(), readings, zone })
}

enum Term {
    Column {
        name: String,
        at: usize,
        kind: ColumnType,
    },
    /// Its type is the one that its spelling suggests.
    Literal(String, ColumnType),
    Null,
    Unknown,
}

struct FilterBinder<'a> {
    options: &'a ScanOptions,
    zone: Option<Zone>,
    lookup: ColumnLookup<'a>,
    columns: Vec<usize>,
    readings: Vec<(usize, String, Reading)>,
}

fn negated_if(negated: bool, predicate: Predicate) -> Predicate {
    if negated { Predicate::Not(predicate.into()) } else { predicate }
}

/// How a string column is read beside a literal that is `spelled` as this type.
fn reading_beside(spelled: ColumnType) -> Reading {
    match spelled {
        ColumnType::Double => Reading::AsNumber,
        ColumnType::Date => Reading::AsDate,
        ColumnType::Timestamp => Reading::AsTime,
        _ => Reading::Unchanged,
    }
}

fn unsupported(expression: &Expr) -> String {
    format!(
        "`{expression}` is not supported. Use columns and literals with =, <>, <, <=, >, >=, IN, BETWEEN, LIKE, IS NULL, AND, OR and NOT"
    )
}

impl FilterBinder<'_> {
    fn predicate(&mut self, expression: &Expr) -> Result<Predicate, String> {
        Ok(match expression {
            Expr::Nested(inner) => self.predicate(inner)?,
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => negated_if(true, self.predicate(expr)?),
            Expr::BinaryOp { op: joiner @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                // A long chain leans left, and is walked without recursion.
                let (mut parts, mut rest) = (Vec::new(), expression);
                while let Expr::BinaryOp { left, op, right } = rest
                    && op == joiner
                {
                    parts.push(self.predicate(right)?);
                    rest = left;
                }
                parts.push(self.predicate(rest)?);
                parts.reverse();
                if *joiner == BinaryOperator::And { Predicate::All(parts) } else { Predicate::Any(parts) }
            }
            Expr::BinaryOp { left, op, right } => {
                let wanted: &[Ordering] = match op {
                    BinaryOperator::Eq => &[Equal],
                    BinaryOperator::NotEq => &[Less, Greater],
                    BinaryOperator::Lt => &[Less],
                    BinaryOperator::LtEq => &[Less, Equal],
                    BinaryOperator::Gt => &[Greater],
                    BinaryOperator::GtEq => &[Equal, Greater],
                    _ => return Err(unsupported(expression)),
                };
                self.compare(left, wanted, right)?
            }
            Expr::Between { expr, negated, low, high } => {
                let ends = vec![self.compare(expr, &[Equal, Greater], low)?, self.compare(expr, &[Less, Equal], high)?];
                negated_if(*negated, Predicate::All(ends))
            }
            Expr::In { expr, target: InTarget::List(list), negated, .. } => {
                negated_if(*negated, self.in_list(expr, list)?)
            }
            Expr::IsNull(inner) | Expr::IsNotNull(inner) => {
                let test = match self.term(inner)? {
                    Term::Column { at, .. } => Predicate::IsNull(Operand::Column(at, Reading::Unchanged)),
                    Term::Unknown => ANYTHING,
                    Term::Null => Predicate::Always(TRUE),
                    Term::Literal(..) => Predicate::Always(FALSE),
                };
                negated_if(matches!(expression, Expr::IsNotNull(_)), test)
            }
            Expr::Like { negated, any: false, expr, pattern, escape_char } => {
                let escape = match escape_char.as_ref().map(|escape| self.term(escape)).transpose()? {
                    None => Some('\\'),
                    Some(Term::Literal(text, ColumnType::String)) => text.parse().ok(),
                    Some(_) => None,
                };
                let escape = escape.ok_or_else(|| format!("in `{expression}`, ESCAPE needs one character"))?;
                let test = match (self.term(expr)?, self.term(pattern)?) {
                    (Term::Unknown, _) => ANYTHING,
                    (
                        Term::Column { at, kind: ColumnType::String | ColumnType::Binary, .. },
                        Term::Literal(pattern, _),
                    ) => Predicate::Like(Operand::Column(at, Reading::Unchanged), Like::new(&pattern, escape)?),
                    _ => return Err(format!("in `{expression}`, LIKE needs a string column and a pattern in quotes")),
                };
                negated_if(*negated, test)
            }
            // A boolean on its own.
            _ => self.compare(expression, &[Equal], &Expr::value(Value::Boolean(true)))?,
        })
    }

    fn in_list(&mut self, needle: &Expr, list: &[Expr]) -> Result<Predicate, String> {
        // Literals are searched together; anything else is compared on its own.
        let (mut searched, mut values, mut others) = (None, Vec::new(), Vec::new());
        for item in list {
            match self.compare(needle, &[Equal], item)? {
                Predicate::Compare(Operand::Column(at, reading), _, Operand::Literal(Some(value)))
                    if *searched.get_or_insert((at, reading)) == (at, reading) =>
                {
                    values.push(value);
                }
                other => others.push(other),
            }
        }
        values.sort_by(Scalar::compare);
        others.extend(searched.map(|(at, reading)| Predicate::In(Operand::Column(at, reading), values)));
        Ok(Predicate::Any(others))
    }

    fn compare(&mut self, left: &Expr, wanted: &'static [Ordering], right: &Expr) -> Result<Predicate, String> {
        use ColumnType::*;
        Ok(match (self.term(left)?, self.term(right)?) {
            (Term::Unknown, _) | (_, Term::Unknown) => ANYTHING,
            (Term::Null | Term::Column { kind: Void, .. }, _) | (_, Term::Null | Term::Column { kind: Void, .. }) => {
                Predicate::Always(NULL)
            }
            (Term::Literal(..), Term::Column { .. }) => {
                let mirrored: &[Ordering] = match wanted {
                    [Less] => &[Greater],
                    [Greater] => &[Less],
                    [Less, Equal] => &[Equal, Greater],
                    [Equal, Greater] => &[Less, Equal],
                    symmetric => symmetric,
                };
                self.compare(right, mirrored, left)?
            }
            (Term::Column { name, at, kind }, Term::Literal(text, spelled)) => {
                let reading =
                    if matches!(kind, String | Binary) { reading_beside(spelled) } else { Reading::Unchanged };
                if self.zone.is_none() && parse_moment(&text).is_some_and(|moment| moment.offset.is_some()) {
                    return Ok(ANYTHING);
                }
                let value = match reading {
                    Reading::Unchanged => self.literal(&text, spelled, kind),
                    reading => {
                        self.readings.push((at, name.clone(), reading));
                        reading.parse(&text, self.zone.as_ref())
                    }
                };
                let value =
                    value.ok_or_else(|| format!("`{text}` cannot be compared with the {kind} column `{name}`"))?;
                Predicate::Compare(Operand::Column(at, reading), wanted, Operand::Literal(Some(value)))
            }
            (Term::Column { name, at, kind }, Term::Column { name: other_name, at: other, kind: other_kind }) => {
                let both = |test: fn(ColumnType) -> bool| test(kind) && test(other_kind);
                let comparable = kind == other_kind
                    || both(ColumnType::is_number)
                    || both(|kind| matches!(kind, Date | Timestamp))
                    || both(|kind| matches!(kind, String | Binary));
                if !comparable {
                    return Err(format!(
                        "the {kind} column `{name}` cannot be compared with the {other_kind} column `{other_name}`"
                    ));
                }
                Predicate::Compare(
                    Operand::Column(at, Reading::Unchanged),
                    wanted,
                    Operand::Column(other, Reading::Unchanged),
                )
            }
            (Term::Literal(a, a_kind), Term::Literal(b, b_kind)) => {
                let kind = if a_kind == String || b_kind == Timestamp { b_kind } else { a_kind };
                let kind = if kind == Double { BigInt } else { kind };
                let values = self.literal(&a, a_kind, kind).zip(self.literal(&b, b_kind, kind));
                let (a, b) = values.ok_or_else(|| format!("`{a}` cannot be compared with `{b}`"))?;
                Predicate::Always(super::truth(wanted.contains(&a.compare(&b))))
            }
        })
    }

    /// The value that `text`, which is `spelled` as one type, stands for beside a column of type `kind`.
    /// No number is rounded.
    fn literal(&self, text: &str, spelled: ColumnType, kind: ColumnType) -> Option<Scalar<'static>> {
        use ColumnType::*;
        let zone = &self.zone.clone().unwrap_or(Zone::UNKNOWN);
        Some(match kind {
            _ if spelled == Boolean && kind != Boolean => return None,
            String | Binary => Scalar::Bytes(text.as_bytes().to_vec().into()),
            Boolean => Scalar::Exact(text.to_lowercase().parse::<bool>().ok()?.into(), 0),
            // So that `price = 0.1` finds the FLOAT that is shown as 0.1.
            Float => Scalar::Float(text.parse::<f32>().ok()?.into()),
            Double => Scalar::Float(text.parse().ok()?),
            Date if spelled != Timestamp => Reading::AsDate.parse(text, None)?,
            Date | Timestamp => Reading::AsTime.parse(text, Some(zone))?,
            Instant => Scalar::Exact(parse_moment(text)?.instant(zone), 0),
            _ => kind.digits().and(exact_number(text.trim()))?,
        })
    }

    fn term(&mut self, expression: &Expr) -> Result<Term, String> {
        let expand = |text: &str| expand_vars(text, &self.options.vars, |value| value.into());
        Ok(match expression {
            Expr::Nested(inner) => self.term(inner)?,
            Expr::Identifier(name) => match (self.lookup)(&name.value)? {
                Some((at, kind)) => {
                    self.columns.push(at);
                    Term::Column { name: name.value.clone(), at, kind }
                }
                None => Term::Unknown,
            },
            Expr::UnaryOp { op: sign @ (UnaryOperator::Minus | UnaryOperator::Plus), expr } => match self.term(expr)? {
                Term::Literal(number, ColumnType::Double) => {
                    Term::Literal(format!("{sign}{number}"), ColumnType::Double)
                }
                _ => return Err(unsupported(expression)),
            },
            Expr::TypedString(typed) => {
                let text = expand(&typed.value.value.clone().into_string().unwrap_or_default())?;
                match typed.data_type {
                    // A date is its midnight, whatever time follows it.
                    DataType::Date => {
                        Term::Literal(text.trim().split([' ', 'T']).next().unwrap_or_default().into(), ColumnType::Date)
                    }
                    DataType::Timestamp(None, TimezoneInfo::None) => Term::Literal(text, ColumnType::Timestamp),
                    _ => return Err(unsupported(expression)),
                }
            }
            Expr::Value(value) => match &value.value {
                Value::Null => Term::Null,
                Value::Boolean(value) => Term::Literal(value.to_string(), ColumnType::Boolean),
                Value::Number(number, _) => Term::Literal(number.clone(), ColumnType::Double),
                Value::SingleQuotedString(text) | Value::DoubleQuotedString(text) => {
                    Term::Literal(expand(text)?, ColumnType::String)
                }
                _ => return Err(unsupported(expression)),
            },
            _ => return Err(unsupported(expression)),
        })
    }
}
