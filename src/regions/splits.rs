//! Split points: those of HBase's `RegionSplitter`, to the byte, or those of a SPLITS_FILE.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use hfile_format::MAX_ROW_LEN;

use crate::{Error, EscapedBytes, Result};

pub const MAX_REGIONS: usize = 1_000_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Splits {
    Hex(usize),
    Decimal(usize),
    Uniform(usize),
    /// From the export's own keys.
    Sample(usize),
    File(PathBuf),
}

impl FromStr for Splits {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, argument) = text.trim().split_once(':').unwrap_or((text, ""));
        let with_count = match kind.trim().to_lowercase().as_str() {
            "file" => return Ok(Self::File(argument.into())),
            "hex" => Self::Hex,
            "decimal" => Self::Decimal,
            "uniform" => Self::Uniform,
            "sample" => Self::Sample,
            _ => return Err(format!("`{text}` is none of hex:N, decimal:N, uniform:N, sample:N and file:PATH")),
        };
        let count = argument.trim().parse().ok().filter(|count| (1..=MAX_REGIONS).contains(count));
        count
            .map(with_count)
            .ok_or_else(|| format!("`{text}` needs a number of regions from 1 to {MAX_REGIONS}, as in {kind}:64"))
    }
}

impl Splits {
    /// Where each region but the first starts. `sample` is asked for the points of [`Self::Sample`].
    pub fn points(&self, sample: impl FnOnce(usize) -> Result<Vec<EscapedBytes>>) -> Result<Vec<EscapedBytes>> {
        // RegionSplitter divides first, so the last region gets the remainder.
        let even = |regions: usize, range: u128, spell: fn(u128) -> Vec<u8>| {
            Ok((1..regions as u128).map(|i| EscapedBytes(spell(range / regions as u128 * i))).collect())
        };
        match self {
            Self::Hex(regions) => even(*regions, 1 << 32, |point| format!("{point:08x}").into()),
            Self::Decimal(regions) => even(*regions, 100_000_000, |point| format!("{point:08}").into()),
            Self::Uniform(regions) => even(*regions, 1 << 64, |point| (point as u64).to_be_bytes().into()),
            Self::Sample(regions) => sample(*regions),
            Self::File(path) => read_file(path),
        }
    }
}

fn read_file(path: &Path) -> Result<Vec<EscapedBytes>> {
    let text = crate::read_text(path)?.replace("\r\n", "\n");
    let lines = text.split(['\n', '\r']).zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let parse = |(line, number)| {
        parse_line(line).map_err(|problem| Error::setting(format_args!("{}, line {number}", path.display()), problem))
    };
    let mut points: Vec<EscapedBytes> = lines.map(parse).collect::<Result<_>>()?;
    points.sort();
    points.dedup();
    if !(1..MAX_REGIONS).contains(&points.len()) {
        return Err(Error::setting(
            path.display(),
            format!("it must have 1 to {} split points, one on each line", MAX_REGIONS - 1),
        ));
    }
    Ok(points)
}

/// Refuses what the HBase shell would read as other bytes than its author meant.
fn parse_line(line: &str) -> Result<EscapedBytes, String> {
    let point: EscapedBytes = line.parse()?;
    let has_lower_case_escape =
        line.split("\\x").skip(1).any(|rest| rest.bytes().take(2).any(|digit| digit.is_ascii_lowercase()));
    let problem = match line {
        _ if point.len() > MAX_ROW_LEN => return Err(format!("a key can be {MAX_ROW_LEN} bytes long at most")),
        _ if has_lower_case_escape => r"the HBase shell reads only upper-case digits after \x",
        _ if !line.bytes().all(|byte| (b' '..=b'~').contains(&byte)) => "the HBase shell reads only printable ASCII",
        _ if line.trim() != line => "the HBase shell would make the spaces around it part of the key",
        _ if line.starts_with(['\'', '"', '#']) => {
            "the HBase shell knows no quotes or comments, and would take them as a key"
        }
        _ => return Ok(point),
    };
    Err(format!("{problem}. If that is the key, write {}", splits_file_line(&point)))
}

/// A key as a line of a SPLITS_FILE.
pub fn splits_file_line(point: &EscapedBytes) -> String {
    let mut line = point.to_string();
    if line.ends_with(' ') {
        line.replace_range(line.len() - 1.., r"\x20");
    }
    if line.starts_with([' ', '\'', '"', '#']) {
        line.replace_range(..1, &format!(r"\x{:02X}", point[0]));
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_survives_a_splits_file() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            let point =
                EscapedBytes((0..random.usize(1..4)).map(|_| random.choice(*b" '\"#\\xa\xff\r\n").unwrap()).collect());
            assert_eq!(parse_line(&splits_file_line(&point)), Ok(point));
        }
    }

    #[test]
    fn lines_that_the_shell_would_misread_are_refused() {
        for line in [r"\xff", "订单", "10 ", "'10'", "# regions", r"a\b"] {
            assert!(parse_line(line).is_err(), "{line}");
        }
    }
}
