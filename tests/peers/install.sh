#!/usr/bin/env bash
# Install other people's A2A stacks.
set -euo pipefail
source "$(dirname "$0")/environments.sh"

ensure python_peer a2a-1 'a2a-sdk[http-server]==1.4.1' 'fasta2a==2.1.1' uvicorn & jobs+=($!)
ensure python_peer a2a-0.3 'a2a-sdk[http-server]==0.3.26' uvicorn & jobs+=($!)
ensure python_peer pydantic-ai 'pydantic-ai-slim[openai,mcp]==2.85.0' 'fasta2a==2.1.1' uvicorn & jobs+=($!)
if command -v npm >/dev/null; then
    ensure node_peer a2a-js '@a2a-js/sdk@1.3.0' 'express@5' & jobs+=($!)
else
    echo "npm is not installed, so the tests against @a2a-js/sdk cannot run" >&2
fi

await_jobs
