#!/usr/bin/env bash
# Install a local Ethereum chain (anvil) and a Solidity compiler under .venv-chain/.
set -euo pipefail

chain="$(cd "$(dirname "$0")/../.." && pwd)/.venv-chain"
packages="@foundry-rs/anvil@1.7.1 solc@0.8.39"

[[ -f "$chain/installed" && "$(<"$chain/installed")" == "$packages" ]] && exit 0
if ! command -v npm >/dev/null; then
    echo "npm is not installed, so the tests on a local chain cannot run" >&2
    exit 0
fi
rm -rf "$chain"
# shellcheck disable=SC2086
npm install --prefix "$chain" --silent --no-audit --no-fund --no-package-lock --ignore-scripts $packages
# npm picked the binary for this platform. Its own launcher would add a Node process around it.
cd "$chain"
ln -s node_modules/@foundry-rs/anvil-*/bin/anvil anvil
chmod +x anvil
echo "$packages" >installed
echo "installed $packages"
