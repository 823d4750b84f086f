//! Decimal numbers from text, exactly.

/// The most digits that 128 bits hold, and that Hive's decimals have.
const MAX_DIGITS: usize = 38;

/// The digits and the scale of a plain decimal such as `-12.50`.
#[inline]
pub fn parse_decimal(text: &str) -> Option<(i128, u8)> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    if whole.len() + fraction.len() == 0 || fraction.len() > MAX_DIGITS {
        return None;
    }
    let push = |sum: i128, digit: char| sum.checked_mul(10)?.checked_add(digit.to_digit(10)?.into());
    let digits = whole.chars().chain(fraction.chars()).try_fold(0, push)?;
    Some((if text.starts_with('-') { -digits } else { digits }, fraction.len() as u8))
}
