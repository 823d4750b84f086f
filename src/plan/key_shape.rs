//! What a key's template alone tells of its keys.

use crate::mapping::{Output, Template, Term};

/// How many bits a term keeps of its input, if it is a hash or a bucket.
fn hash_bits(term: &Term) -> Option<f64> {
    let Term::Call(function, arguments) = term else { return None };
    term.hex_digits().map(|digits| digits as f64 * 4.0).or_else(|| {
        match (function.output, arguments.first().map(|first| &first.parts[..])) {
            (Output::SmallHash, _) => Some(32.0),
            (Output::Bucket, _) => arguments.last()?.number().map(|buckets| (buckets as f64).log2()),
            // No function makes more of a hash than it is.
            (_, Some([inner])) if function.name != "coalesce" => hash_bits(&inner.term),
            _ => None,
        }
    })
}

pub(super) struct KeyShape {
    pub starts_with_hex: bool,
    /// Whether its first value is hashed or salted.
    pub is_spread: bool,
    /// If it has nothing but hashes, their bits.
    pub hash_bits: Option<f64>,
    /// The function that makes keys up, if it has one.
    pub generator: Option<&'static str>,
}

impl KeyShape {
    pub fn of(rowkey: &str) -> Self {
        let template = Template::parse(rowkey).ok();
        let terms: Vec<&Term> = template.iter().flat_map(|template| &template.parts).map(|part| &part.term).collect();
        let values = || terms.iter().copied().filter(|term| !matches!(term, Term::Text(_)));
        let generator = template.iter().flat_map(Template::terms).find_map(|term| match term {
            Term::Call(function, _) if function.output == Output::Generated || function.name == "random_salt" => {
                Some(function.name)
            }
            _ => None,
        });
        Self {
            starts_with_hex: terms.first().is_some_and(|term| term.hex_digits().is_some()),
            is_spread: values().next().is_some_and(|term| hash_bits(term).is_some()),
            hash_bits: values().map(hash_bits).sum(),
            generator,
        }
    }
}
