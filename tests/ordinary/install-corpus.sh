#!/usr/bin/env bash
# Install the frameworks of the agents here. Those in shell and Java need curl, jq and a JDK.
set -euo pipefail
source "$(dirname "$0")/../peers/environments.sh"

ensure_uv
ensure as_of ordinary 2027-01-05 llama-index-core==0.14.26 llama-index-llms-openai==0.9.1 'smolagents[openai]==1.26.0' \
    'strands-agents[anthropic]==1.72.0' autogen-agentchat==0.7.5 'autogen-ext[openai]==0.7.5' agno==3.3.7 \
    google-genai==3.12.0 fastapi flask httpx requests uvicorn
ensure node_peer ordinary-js ai@6.0.357 @ai-sdk/google@3.0.152 langchain@1.6.16 @langchain/core@1.5.7 \
    @langchain/anthropic@1.6.12 @openai/agents@0.20.0 express@5.3.0 zod@4.7.2
