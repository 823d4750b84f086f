//! Which cells a family gets.

use std::collections::HashMap;

use hfilegen_base::unknown_name;

use crate::job::{CellRule, CellValue, FamilySpec};
use crate::source::Dataset;
use crate::value::ColumnType;

/// The cells that `spec` describes, sorted by qualifier.
pub(super) fn cell_rules(spec: &FamilySpec, export: &Dataset) -> Result<Vec<CellRule>, String> {
    spec.computed.keys().chain(spec.rename.values()).chain(&spec.json).try_for_each(|name| check_qualifier(name))?;
    // An unusable column can still be left out by name.
    let by_name: HashMap<&String, usize> = export.columns.iter().map(|column| &column.name).zip(0..).collect();
    let position = |name: &String| by_name.get(&name.to_lowercase()).map_or_else(|| export.column(name), |at| Ok(*at));
    let positions = |names: &[String]| names.iter().map(position).collect::<Result<Vec<_>, _>>();
    let default = if spec.computed.is_empty() { vec!["*".into()] } else { Vec::new() };
    let (stars, listed): (Vec<String>, Vec<String>) =
        spec.columns.clone().unwrap_or(default).into_iter().partition(|name| name == "*");

    // A listed column keeps the spelling that it was listed in.
    let mut qualifiers: Vec<Option<String>> =
        export.columns.iter().map(|column| (!stars.is_empty()).then(|| column.name.clone())).collect();
    positions(&listed)?.into_iter().zip(listed).for_each(|(at, name)| qualifiers[at] = Some(name));
    for (name, qualifier) in &spec.rename {
        qualifiers[position(name)?] = Some(qualifier.clone());
    }
    positions(&spec.exclude)?.into_iter().for_each(|at| qualifiers[at] = None);

    let mut cells = Vec::new();
    for (column, qualifier) in
        export.columns.iter().zip(qualifiers).filter_map(|(column, qualifier)| Some((column, qualifier?)))
    {
        column.problem.clone().map_or(Ok(()), Err)?;
        let has_binary_form = column.kind.is_number() || column.kind == ColumnType::Boolean;
        let binary = has_binary_form && spec.binary.iter().any(|name| name == "*");
        cells.push(CellRule { qualifier, value: CellValue::Column(column.name.clone()), binary });
    }
    cells.extend(spec.computed.iter().map(|(qualifier, template)| CellRule {
        qualifier: qualifier.clone(),
        value: CellValue::Template(template.clone()),
        binary: false,
    }));
    for name in spec.binary.iter().filter(|name| *name != "*") {
        let is_named =
            |cell: &CellRule| cell.qualifier == *name || cell.value == CellValue::Column(name.to_lowercase());
        let Some(at) = cells.iter().position(is_named) else {
            return Err(unknown_name("cell", name, cells.iter().map(|cell| cell.qualifier.as_str())));
        };
        cells[at].binary = true;
    }

    let in_source_order = cells.clone();
    sort_and_check(&mut cells)?;
    match &spec.json {
        Some(_) if !spec.binary.is_empty() => {
            Err("a JSON cell cannot hold `binary` values; choose one of the two".into())
        }
        Some(qualifier) => {
            Ok(vec![CellRule { qualifier: qualifier.clone(), value: CellValue::Json(in_source_order), binary: false }])
        }
        None => Ok(cells),
    }
}

/// A qualifier is plain text. One that is written as a template would name another cell than was meant.
fn check_qualifier(name: &str) -> Result<(), String> {
    let is_byte_escape = |text: &[u8]| text.starts_with(b"\\x") && text[2..].iter().all(u8::is_ascii_hexdigit);
    if name.contains("${") || name.as_bytes().windows(4).any(is_byte_escape) {
        return Err(format!(
            "the qualifier `{name}` is plain text, in which ${{...}} and \\xHH mean nothing. Choose another"
        ));
    }
    Ok(())
}

pub(super) fn sort_and_check(cells: &mut [CellRule]) -> Result<(), String> {
    cells.sort_by(|a, b| a.qualifier.cmp(&b.qualifier));
    match cells.windows(2).find(|pair| pair[0].qualifier == pair[1].qualifier) {
        Some(pair) => Err(format!("two cells are named `{}`; rename one or leave it out", pair[0].qualifier)),
        None if cells.is_empty() => Err("it has no columns".into()),
        None => Ok(()),
    }
}
