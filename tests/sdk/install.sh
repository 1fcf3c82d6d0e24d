#!/usr/bin/env bash
# Install the TypeScript compiler that sdk/js names, under sdk/js/node_modules.
set -euo pipefail

cd "$(dirname "$0")/../../sdk/js"
if ! command -v npm >/dev/null; then
    echo "npm is not installed, so the JavaScript SDK cannot be tested" >&2
    exit 0
fi
npm ls --silent >/dev/null 2>&1 || npm install --silent --no-audit --no-fund --ignore-scripts
