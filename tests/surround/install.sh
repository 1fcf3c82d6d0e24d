#!/usr/bin/env bash
# Install what the seal is tested with: uv, and the oldest Python that its hooks must run on.
set -euo pipefail
source "$(dirname "$0")/../peers/environments.sh"

conda_peer() {
    micromamba create --yes --quiet --prefix "$1" --channel conda-forge "${@:2}"
}

ensure_uv & jobs+=($!)
if command -v micromamba >/dev/null; then
    ensure conda_peer python-3.9 python=3.9 & jobs+=($!)
else
    echo "micromamba is not installed, so the hooks cannot be tested on Python 3.9" >&2
fi
await_jobs
