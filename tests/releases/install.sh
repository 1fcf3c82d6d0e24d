#!/usr/bin/env bash
# Install the one affected release that every test run uses. install-corpus.sh has the rest.
set -euo pipefail
source "$(dirname "$0")/../peers/environments.sh"

ensure python_peer mcp-1.20 'mcp==1.20.0' 'httpx==0.28.1' 'anyio==4.11.0' 'pydantic==2.12.3' 'starlette==0.50.0'
