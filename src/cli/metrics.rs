//! A command's outcome and stages as a textfile for Prometheus' node exporter.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use hfilegen::Unit;
use serde_json::Value;

use super::terminal::StageTotal;

fn label(value: &str) -> String {
    value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}

/// `result` is the command's JSON line. The file's name tells one job's figures from another's.
pub fn write(file: &Path, result: &Value, stages: &[StageTotal]) -> io::Result<()> {
    let name = format!("name=\"{}\"", label(&file.file_stem().unwrap_or_default().to_string_lossy()));
    let of_result = |key: &str| Vec::from_iter(result[key].as_f64().map(|value| (name.clone(), value)));
    let of_stages = |value: &dyn Fn(&StageTotal) -> Option<f64>| {
        let labels = |stage: &StageTotal| format!("{name},stage=\"{}\"", label(&stage.name));
        stages.iter().filter_map(|stage| Some((labels(stage), value(stage)?))).collect::<Vec<_>>()
    };
    let amount_in = |unit: Unit| of_stages(&|stage| (stage.unit == unit).then_some(stage.amount as f64));
    let gauges = [
        ("exit_code", "0 done, 1 the data, 2 the job, 3 the environment", of_result("exit_code")),
        ("ended_timestamp_seconds", "When it ended", vec![(name.clone(), jiff::Timestamp::now().as_second() as f64)]),
        ("seconds", "How long it took", of_result("seconds")),
        ("rows", "Rows in the builds that a run worked on", of_result("rows")),
        ("bytes", "Bytes in those builds", of_result("bytes")),
        ("stage_seconds", "How long each stage took", of_stages(&|stage| Some(stage.seconds))),
        ("stage_rows", "Rows that each stage went through", amount_in(Unit::Rows)),
        ("stage_bytes", "Bytes that each stage went through", amount_in(Unit::Bytes)),
    ];
    let mut text = String::new();
    for (gauge, help, samples) in gauges.into_iter().filter(|(.., samples)| !samples.is_empty()) {
        let _ = writeln!(text, "# HELP hfilegen_{gauge} {help}.\n# TYPE hfilegen_{gauge} gauge");
        samples.iter().for_each(|(labels, value)| text += &format!("hfilegen_{gauge}{{{labels}}} {value}\n"));
    }

    // The exporter runs as another user, and must never see half a file.
    let mut draft = tempfile::NamedTempFile::new_in(std::path::absolute(file)?.parent().unwrap_or(file))?;
    draft.as_file().set_permissions(PermissionsExt::from_mode(0o644))?;
    draft.write_all(text.as_bytes())?;
    draft.persist(file).map(drop).map_err(Into::into)
}
