#!/usr/bin/env bash
# Builds the release archive and its checksum into FOLDER (default: dist), and prints its path.
# The archive's bin and share unpack into a prefix such as /usr/local.
set -euo pipefail
folder=$(realpath -m "${1:-dist}")
cd "$(dirname "$0")/.."

tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT
prefix=$tree/prefix
cargo install --quiet --locked --no-track --path . --root "$prefix" >&2
hfilegen=$prefix/bin/hfilegen
share=$prefix/share

"$hfilegen" man "$share/man/man1"
mkdir -p "$share"/{bash-completion/completions,zsh/site-functions,fish/vendor_completions.d,doc/hfilegen/{fixtures,scripts}}
"$hfilegen" completions bash >"$share/bash-completion/completions/hfilegen"
"$hfilegen" completions zsh >"$share/zsh/site-functions/_hfilegen"
"$hfilegen" completions fish >"$share/fish/vendor_completions.d/hfilegen.fish"
cp -r README.md CHANGELOG.md LICENSE docs "$share/doc/hfilegen"
cp -r fixtures/orders.toml fixtures/ledger "$share/doc/hfilegen/fixtures"
cp scripts/{airflow_dags.py,spark_build.py,crontab} "$share/doc/hfilegen/scripts"

name=$("$hfilegen" --version | tr ' ' -)-$(rustc --print host-tuple)
mv "$prefix" "$tree/$name"
mkdir -p "$folder"
tar -czf "$folder/$name.tar.gz" -C "$tree" --sort=name --owner=0 --group=0 --mode=go=rX "$name"
(cd "$folder" && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
echo "$folder/$name.tar.gz"
