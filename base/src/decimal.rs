//! Decimal numbers from text, exactly.

/// The most digits that 128 bits hold, and that Hive's decimals have.
const MAX_DIGITS: usize = 38;

/// The digits and the scale of a plain decimal such as `-12.50`.
#[inline]
pub fn parse_decimal(text: &str) -> Option<(i128, u8)> {
    let text = text.as_bytes();
    let unsigned = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
    let point = unsigned.iter().position(|&byte| byte == b'.');
    let (whole, fraction) = point.map_or((unsigned, &[][..]), |at| (&unsigned[..at], &unsigned[at + 1..]));
    if whole.len() + fraction.len() == 0 || fraction.len() > MAX_DIGITS {
        return None;
    }
    let mut digits = whole.iter().chain(fraction).map(|byte| byte.is_ascii_digit().then(|| byte - b'0'));
    // Checked arithmetic on 128 bits is slow, and no 18 digits need it.
    let first = digits.by_ref().take(18).try_fold(0, |sum: i64, digit| Some(sum * 10 + i64::from(digit?)))?;
    let digits = digits.try_fold(first.into(), |sum: i128, digit| sum.checked_mul(10)?.checked_add(digit?.into()))?;
    Some((if text.starts_with(b"-") { -digits } else { digits }, fraction.len() as u8))
}
