//! Within the main crate, imports go one way.

use std::path::{Path, PathBuf};

use crate::support::ROOT;

/// Each module may use only those before it.
const LAYERS: &str = "vars value sort resources regions source job row mapping artifact build stored plan resolve \
    get inspect registry upload load verify shard run export range_tasks";

fn sources(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

/// The later modules that `code` of `module` names, comments aside.
fn wrong_imports(module: &str, code: &str) -> Vec<String> {
    let mut later = LAYERS.split(' ').skip_while(|layer| *layer != module);
    assert_eq!(later.next(), Some(module), "give it its place among the layers");
    let later: Vec<&str> = later.collect();
    let paths = regex::Regex::new(r"\b(?:crate(?:::commands)?|super::super)::(\{[^;]*|\w+)").unwrap();
    let code: Vec<&str> = code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let code = code.join("\n");
    let names = paths
        .captures_iter(&code)
        .flat_map(|path| path.get(1).unwrap().as_str().split(|c: char| !c.is_alphanumeric() && c != '_'));
    names.filter(|name| later.contains(name)).map(String::from).collect()
}

#[test]
fn no_module_uses_a_later_one() {
    let src = Path::new(ROOT).join("src");
    for file in sources(&src) {
        let within = file.strip_prefix(&src).unwrap().with_extension("");
        let module = within.iter().find(|name| *name != "commands").unwrap().to_str().unwrap();
        if !["cli", "lib", "main", "mod"].contains(&module) {
            assert_eq!(wrong_imports(module, &std::fs::read_to_string(&file).unwrap()), [""; 0], "{}", file.display());
        }
    }
}

#[test]
fn a_planted_import_is_found() {
    let code =
        "use crate::{Error, plan::plan};\n/// [`crate::run`]\nfn f() { crate::commands::load::load(crate::value::X) }";
    assert_eq!(wrong_imports("job", code), ["plan", "plan", "load"]);
}
