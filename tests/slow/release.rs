//! The ways in which users get hfilegen, each from the last commit.

use crate::support::*;

#[test]
fn it_works_from_git_from_the_archive_and_as_packages() {
    // One cache for all three, which is the one that built this test.
    let shell = Shell::new().with("CARGO_TARGET_DIR", &format!("{}/..", env!("CARGO_TARGET_TMPDIR")));
    let builds = |prefix: &str, fixtures: &str| {
        let line = format!(
            "rm -rf day; {prefix}/bin/hfilegen build --job {fixtures}/orders.toml --var dt=2024-01-15 --out day"
        );
        shell.run(&format!("{line}; {prefix}/bin/hfilegen verify day")).ok();
    };
    shell.run(r#"git clone -q "$ROOT" clone; cargo install -q --locked --git "file://$PWD/clone" --root from-git hfilegen"#).ok();
    builds("from-git", "clone/fixtures");
    shell.run("from-git/bin/hfilegen registry keys").fails(2, &["--features registry"]);

    let readme = shell.run(r#"cd clone; eval "$(grep -m1 '^cargo run' README.md)""#).ok();
    assert!(readme.stdout.starts_with("ledger:orders: 2,000 rows, 27,322 cells"), "{}", readme.stdout);

    shell.run("mkdir usr; tar -xzf $(clone/scripts/release.sh dist) -C usr --strip-components=1; cd dist; sha256sum -c *.sha256").ok();
    builds("usr", "usr/share/doc/hfilegen/fixtures");
    shell.run(r"grep -qF 'batch\-days' usr/share/man/man1/hfilegen-run.1; source usr/share/bash-completion/completions/hfilegen; complete -p hfilegen").ok();

    shell.run("cd clone; cargo package -q --locked --workspace").ok();
}
