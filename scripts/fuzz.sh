#!/usr/bin/env bash
# Fuzzes each TARGET for SECONDS: by default the HFile reader and guided matching, for 600 each.
# Needs nightly Rust, cargo-fuzz and a C++ compiler.
#
#   fuzz.sh [SECONDS [reader|guided]...]
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:-600}
targets=("${@:2}")
[ $# -gt 1 ] || targets=(reader guided)

for target in "${targets[@]}"; do
  corpus=${HFILEGEN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/hfilegen}/fuzz-corpus-$target
  mkdir -p "$corpus"
  if [ "$target" = reader ]; then
    cargo run --locked --example fuzz_seeds -- "$corpus" fixtures/hfiles/*.hfile
  else
    for row in {10..40}; do
      printf '\xf3\n0%s_20240115000%s_PAY\torder\t20240115000%s\n' "$row" "$row" "$row"
      printf '1%s\tjson\t{"channel":"PAY","points":%s,"currency":"CNY"}\n' "$row" "$row"
    done >"$corpus/seed"
  fi
  # 8 KiB of ZSTD can hold 256 MiB, and the reader's limit for a block is 512 MiB.
  (cd hfile-format && cargo +nightly fuzz run --sanitizer none --debug-assertions "$target" "$corpus" -- \
    "-max_total_time=$seconds" -max_len=16384 -timeout=10 -malloc_limit_mb=520 -rss_limit_mb=2048)
done
