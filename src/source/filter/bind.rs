//! SQL text into a predicate whose literals have the types of the columns that they meet.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use sqlparser::ast::{BinaryOperator, Expr, InTarget, UnaryOperator, Value};
use sqlparser::dialect::MySqlDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::like::Like;
use super::{FALSE, Filter, NULL, Operand, Predicate, Reading, TRUE};
use crate::source::ScanOptions;
use crate::value::{ColumnType, Scalar, Zone, parse_decimal, parse_moment};
use crate::vars::expand_vars;
use crate::{Error, Result};

/// Bounds the depth of the parser's tree, which is freed recursively.
const MAX_LEN: usize = 32 << 10;
const ANYTHING: Predicate = Predicate::Always(TRUE | FALSE | NULL);

/// A column's position and type; `None` if nothing can be known of it yet.
type Lookup<'a> = &'a dyn Fn(&str) -> Result<Option<(usize, ColumnType)>, String>;

pub(super) fn bind(options: &ScanOptions, zone: Zone, lookup: Lookup) -> Result<Filter> {
    let text = options.filter.as_deref().unwrap_or_default();
    let mut binder = Binder { options, zone, lookup, columns: Vec::new() };
    let predicate = parse(text).and_then(|expression| binder.predicate(&expression));
    let predicate = predicate.map_err(|problem| Error::setting("--where", problem))?;
    Ok(Filter { predicate, columns: binder.columns, partition_columns: Vec::new(), zone: binder.zone })
}

fn parse(text: &str) -> Result<Expr, String> {
    if text.len() > MAX_LEN {
        return Err("it is longer than the limit of 32 KiB".into());
    }
    let hint = if text.contains("${") { ". A variable goes in quotes, as in dt = '${dt}'" } else { "" };
    // As in Hive, this dialect has backticks for names and both quotes for strings.
    let parsed = Parser::new(&MySqlDialect {}).try_with_sql(text).and_then(|mut parser| {
        let expression = parser.parse_expr()?;
        parser.expect_token(&Token::EOF).map(|_| expression)
    });
    parsed.map_err(|cause| format!("{}{hint}", cause.to_string().trim_start_matches("sql parser error: ")))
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

struct Binder<'a> {
    options: &'a ScanOptions,
    zone: Zone,
    lookup: Lookup<'a>,
    columns: Vec<usize>,
}

fn negated_if(negated: bool, predicate: Predicate) -> Predicate {
    if negated { Predicate::Not(predicate.into()) } else { predicate }
}

fn unsupported(expression: &Expr) -> String {
    format!(
        "`{expression}` is not supported. Use columns and literals with =, <>, <, <=, >, >=, IN, BETWEEN, LIKE, IS NULL, AND, OR and NOT"
    )
}

impl Binder<'_> {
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
                let escape =
                    escape_char.as_ref().and_then(|escape| escape.to_string().trim_matches(['\'', '"']).chars().next());
                let test = match (self.term(expr)?, self.term(pattern)?) {
                    (Term::Unknown, _) => ANYTHING,
                    (
                        Term::Column { at, kind: ColumnType::String | ColumnType::Binary, .. },
                        Term::Literal(pattern, _),
                    ) => Predicate::Like(
                        Operand::Column(at, Reading::Unchanged),
                        Like::new(&pattern, escape.unwrap_or('\\'))?,
                    ),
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
                let (reading, read_as) = match (kind, spelled) {
                    (String | Binary, Double) => (Reading::AsNumber, BigInt),
                    (String | Binary, Timestamp) => (Reading::AsTime, Timestamp),
                    _ => (Reading::Unchanged, kind),
                };
                let value = self.literal(&text, read_as).filter(|_| spelled != Boolean || kind == Boolean);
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
            (Term::Literal(a, kind), Term::Literal(b, _)) => {
                let values = self.literal(&a, kind).zip(self.literal(&b, kind));
                let (a, b) = values.ok_or_else(|| format!("`{a}` cannot be compared with `{b}`"))?;
                Predicate::Always(super::truth(wanted.contains(&a.compare(&b))))
            }
        })
    }

    /// The value that `text` stands for beside a column of type `kind`. Nothing is rounded.
    fn literal(&self, text: &str, kind: ColumnType) -> Option<Scalar<'static>> {
        use ColumnType::*;
        Some(match kind {
            String | Binary => Scalar::Bytes(text.as_bytes().to_vec().into()),
            Boolean => Scalar::Exact(text.to_lowercase().parse::<bool>().ok()?.into(), 0),
            // So that `price = 0.1` finds the FLOAT that is shown as 0.1.
            Float => Scalar::Float(text.parse::<f32>().ok()?.into()),
            Double => Scalar::Float(text.parse().ok()?),
            Date | Timestamp => Scalar::Exact(parse_moment(text)?.wall_in(&self.zone), 0),
            Instant => Scalar::Exact(parse_moment(text)?.instant(&self.zone), 0),
            _ => {
                let (number, exponent) = text.trim().split_once(['e', 'E']).unwrap_or((text.trim(), "0"));
                let (digits, scale) = kind.digits().and(parse_decimal(number))?;
                let scale = i32::from(scale) - i32::from(exponent.parse::<i8>().ok()?);
                let digits = digits.checked_mul(10_i128.checked_pow((-scale).max(0) as u32)?)?;
                Scalar::Exact(digits, Some(scale.max(0) as u8).filter(|scale| *scale <= ColumnType::MAX_PRECISION)?)
            }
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
            Expr::TypedString(typed) if matches!(typed.data_type.to_string().as_str(), "DATE" | "TIMESTAMP") => {
                Term::Literal(
                    expand(&typed.value.value.clone().into_string().unwrap_or_default())?,
                    ColumnType::Timestamp,
                )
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
