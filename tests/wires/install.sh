#!/usr/bin/env bash
# Install the model vendors' SDKs.
set -euo pipefail
source "$(dirname "$0")/../peers/environments.sh"

ensure python_peer model-sdks openai==3.77.0 anthropic==2.25.0 google-genai==3.12.0 & jobs+=($!)
if command -v npm >/dev/null; then
    ensure node_peer model-sdks-js openai@7.83.0 @anthropic-ai/sdk@1.25.0 @google/genai@3.12.0 \
        ai@7.1.24 @ai-sdk/openai@4.0.145 @ai-sdk/anthropic@4.0.129 @ai-sdk/google@4.0.137 zod@4.7.2 & jobs+=($!)
else
    echo "npm is not installed, so the tests against the Node SDKs cannot run" >&2
fi
await_jobs
