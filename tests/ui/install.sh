#!/usr/bin/env bash
# Install Node 22 under .venv-node/, since the daemon's page promises that its snippet runs there.
set -euo pipefail

prefix="$(cd "$(dirname "$0")/../.." && pwd)/.venv-node"

[[ -x "$prefix/bin/node" || "$(node --version 2>/dev/null)" == v22.* ]] && exit 0
if ! command -v micromamba >/dev/null; then
    echo "neither Node 22 nor micromamba is installed, so the page's snippet cannot be run on Node" >&2
    exit 0
fi
micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge nodejs=22
echo "installed Node 22"
