#!/usr/bin/env bash
# Install the official x402 client and facilitator in an environment of their own, .venv-x402/.
# The chain that they use comes from tests/evidence/install.sh.
set -euo pipefail

folder="$(cd "$(dirname "$0")/../.." && pwd)/.venv-x402"
python="${PYTHON:-python3}"
package='x402[evm,requests]==2.25.0'

[[ -f "$folder/installed" && "$(<"$folder/installed")" == "$package" ]] && exit 0
rm -rf "$folder"
"$python" -m venv --without-pip "$folder"
"$python" -m pip --python "$folder/bin/python" install -qq --disable-pip-version-check --no-compile "$package"
echo "$package" >"$folder/installed"
echo "installed $package"
