#!/usr/bin/env bash
# Installs what the tests need, and runs them. It assumes Rust, and on Debian or Ubuntu nothing else.
#
#   test.sh [CARGO_TEST_ARG]...          all but the slow suites
#   test.sh --slow [CARGO_TEST_ARG]...   Kerberos, other HBase releases, Spark, and millions of rows
#   test.sh --read files|rpc             the tests of conflicts, repairs and planted faults, all with that --read
#   test.sh --exec COMMAND...            any command, with the same set-up
set -euo pipefail
cd "$(dirname "$0")/.."
cache=${HFILEGEN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/hfilegen}

missing=()
needs() {
  local packages=$1
  shift
  "$@" >/dev/null 2>&1 || read -ra missing <<<"${missing[*]} $packages"
}
needs build-essential command -v c++
needs openjdk-17-jdk-headless tests/minihbase/minihbase.sh jdk
needs maven command -v mvn
needs python3-venv python3 -c 'import ensurepip'
needs bsdutils command -v script
needs libclang-dev compgen -G '/usr/lib/llvm-*/lib/libclang.so'
if [ "${1:-}" = --slow ]; then
  needs 'krb5-kdc krb5-admin-server krb5-user' env PATH="$PATH:/usr/sbin" sh -c 'command -v kadmin.local && command -v kinit'
fi
if [ ${#missing[@]} -gt 0 ]; then
  if ! command -v apt-get >/dev/null; then
    echo "The tests need your system's equivalents of: ${missing[*]}" >&2
  else
    as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
  fi
fi

# The release that the rocksdb crate bundles, which takes half an hour to compile.
rocksdb=$cache/rocksdb-11.8.1
if [ -z "${ROCKSDB_LIB_DIR:-}" ] && command -v micromamba >/dev/null; then
  [ -e "$rocksdb/lib/librocksdb.so" ] || micromamba create -y -q -p "$rocksdb" -c conda-forge rocksdb=11.8.1
  export ROCKSDB_LIB_DIR=$rocksdb/lib
elif [ -z "${ROCKSDB_LIB_DIR:-}" ]; then
  echo "Without micromamba or ROCKSDB_LIB_DIR, RocksDB is compiled once, which takes a while." >&2
fi
scripts/python.sh -c ''
tests/minihbase/minihbase.sh classpath >/dev/null

case ${1:-} in
  --exec) exec "${@:2}" ;;
  --read)
    HFILEGEN_READ=$2 exec cargo test --locked --workspace --all-features --test hbase -- \
      application:: load:: receipts:: repair:: verify::
    ;;
  --slow)
    cargo test --locked --workspace --all-features --test slow "${@:2}"
    [ $# -gt 1 ] || { scripts/test.sh --read files && scripts/test.sh --read rpc; }
    ;;
  *) exec cargo test --locked --workspace --all-features "$@" ;;
esac
