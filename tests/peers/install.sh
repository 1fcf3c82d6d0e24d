#!/usr/bin/env bash
# Install other people's A2A stacks, each in its own environment under .venv-peers/.
# An environment whose packages have not changed is left alone, so a second run takes no time.
set -euo pipefail

peers="$(cd "$(dirname "$0")/../.." && pwd)/.venv-peers"
python="${PYTHON:-python3}"
mkdir -p "$peers"

python_peer() {
    "$python" -m venv --without-pip "$1"
    "$python" -m pip --python "$1/bin/python" install -qq --disable-pip-version-check --no-compile "${@:2}"
}

node_peer() {
    npm install --prefix "$1" --silent --no-audit --no-fund --no-package-lock --ignore-scripts "${@:2}"
}

# ensure INSTALLER NAME PACKAGE...
ensure() {
    local folder="$peers/$2" packages="${*:3}"
    [[ -f "$folder/installed" && "$(<"$folder/installed")" == "$packages" ]] && return
    rm -rf "$folder"
    "$1" "$folder" "${@:3}"
    echo "$packages" >"$folder/installed"
    echo "installed $packages"
}

jobs=()
ensure python_peer a2a-1 'a2a-sdk[http-server]==1.4.1' 'fasta2a==2.1.1' uvicorn & jobs+=($!)
ensure python_peer a2a-0.3 'a2a-sdk[http-server]==0.3.26' uvicorn & jobs+=($!)
ensure python_peer pydantic-ai 'pydantic-ai-slim[openai,mcp]==2.85.0' 'fasta2a==2.1.1' uvicorn & jobs+=($!)
if command -v npm >/dev/null; then
    ensure node_peer a2a-js '@a2a-js/sdk@1.3.0' 'express@5' & jobs+=($!)
else
    echo "npm is not installed, so the tests against @a2a-js/sdk cannot run" >&2
fi

status=0
for job in "${jobs[@]}"; do wait "$job" || status=1; done
exit "$status"
