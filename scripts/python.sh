#!/usr/bin/env bash
# Python, with the packages that the scripts and tests need, in a cached virtual environment.
#
#   python.sh [--with PACKAGE==VERSION]... ARG...
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
cache=${HFILEGEN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/hfilegen}
# One release behind the latest, for which there is no Airflow yet.
python=$(command -v "python$(cat "$here/../.python-version")" || echo python3)
venv=$cache/venv-$(basename "$python")
mapfile -t packages <"$here/requirements.txt"
while [ "${1:-}" = --with ]; do
  packages+=("$2")
  shift 2
done

mkdir -p "$cache"
(
  flock 9
  [ -x "$venv/bin/pip" ] || "$python" -m venv "$venv"
  for package in "${packages[@]}"; do
    if ! grep -qsxF "$package" "$venv/installed"; then
      "$venv/bin/pip" install --quiet "$package"
      echo "$package" >>"$venv/installed"
    fi
  done
) 9>"$cache/venv.lock" >&2
exec "$venv/bin/python" "$@"
