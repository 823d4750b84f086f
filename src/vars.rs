//! `${name}` in a job file's paths and values, from `--var name=value`.

use std::collections::BTreeMap;

/// Replaces each `${name}` by its `quote`d value, which is not looked into again.
pub(crate) fn expand_vars(
    text: &str,
    vars: &BTreeMap<String, String>,
    quote: fn(&str) -> String,
) -> Result<String, String> {
    let mut pieces = text.split("${");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) = piece.split_once('}').ok_or_else(|| format!("in `{text}`, a ${{ is never closed"))?;
        // An unset shell variable gives an empty value, which would turn a day's directory into the whole table.
        let value = vars.get(&name.trim().to_lowercase()).filter(|value| !value.is_empty());
        expanded += &quote(value.ok_or_else(|| format!("${{{name}}} has no value; give it with --var {name}=..."))?);
        expanded += rest;
    }
    Ok(expanded)
}

/// The lower-case name of each `${name}` in `text`.
pub(crate) fn var_names(text: &str) -> impl Iterator<Item = String> {
    text.split("${").skip(1).filter_map(|piece| Some(piece.split_once('}')?.0.trim().to_lowercase()))
}

/// Replaces only `${name}`, by a `value` that needs no quoting.
pub(crate) fn fill_in_var(text: &str, name: &str, value: &str) -> String {
    let itself = |other: String| (other.clone(), if other == name { value.into() } else { format!("${{{other}}}") });
    expand_vars(text, &var_names(text).map(itself).collect(), |value| value.into()).unwrap_or_else(|_| text.into())
}
