#!/usr/bin/env bash
# Install the releases in which public bugs were reported, and later ones.
set -euo pipefail
source "$(dirname "$0")/../peers/environments.sh"

ensure_uv

node_as_of() {
    node_peer "$1" --before "$2" "${@:3}"
}

ensure as_of mcp-1.24 2025-12-17 'mcp==1.24.0' 'fastmcp==2.14.0'
ensure as_of mcp-1.27 2026-07-01 'mcp==1.27.0'
ensure as_of mcp-1.30 2027-01-04 'mcp==1.30.0'
ensure as_of sdks-2025-10 2025-10-30 'strands-agents==1.14.0' 'pydantic-ai-slim[openai,google,mcp]==1.8.0' \
    'openai-agents==0.4.2' 'a2a-sdk[http-server]==0.3.10' uvicorn
ensure as_of sdks-2026-08 2026-08-08 'openai-agents==0.19.4' 'strands-agents==1.51.0' 'mcp==1.29.0' \
    'a2a-sdk[http-server]==1.1.2' uvicorn
ensure as_of sdks-2027-01 2027-01-04 'mcp==2.4.1' 'fastmcp==4.2.12' 'openai-agents==0.30.0' 'anthropic==2.25.0' \
    'pydantic-ai-slim[openai,google,mcp]==2.85.0' 'a2a-sdk[http-server]==1.4.1' 'langchain==1.7.1' \
    'langchain-openai==1.8.11' uvicorn
ensure as_of strands-1.72 2027-01-04 'strands-agents[openai]==1.72.0' uvicorn
ensure as_of adk-1.17 2025-11-01 'google-adk[a2a]==1.17.0'
ensure as_of adk-2.17 2027-01-04 'google-adk[a2a,mcp]==2.17.1' 'a2a-sdk[http-server]==1.4.1' uvicorn
ensure as_of crewai-1.15 2027-01-04 'crewai==1.15.56'
ensure as_of litellm-1.89 2026-06-19 'litellm[proxy]==1.89.2' 'a2a-sdk==0.3.24'
ensure as_of litellm-1.108 2027-01-04 'litellm[proxy]==1.108.36' 'a2a-sdk==1.4.1'
ensure as_of frameworks-2027-01 2027-01-04 'llama-index-core==0.14.26' 'llama-index-llms-openai==0.9.1' \
    'smolagents[openai]==1.26.0' 'autogen-agentchat==0.7.5' 'autogen-ext[openai]==0.7.5' 'agno==3.3.7'
ensure node_as_of sdks-js-2026-02 2026-02-10 @modelcontextprotocol/sdk@1.26.0 @anthropic-ai/sdk@0.74.0 \
    openai@6.19.0 @ai-sdk/mcp@1.0.19 zod@4.3.6
ensure node_as_of sdks-js-2027-01 2027-01-04 @modelcontextprotocol/sdk@1.32.3 @anthropic-ai/sdk@1.25.0 \
    openai@7.83.0 @ai-sdk/mcp@1.0.102 zod@4.6.7
ensure node_as_of frameworks-js-2027-01 2027-01-05 ai@7.1.24 @ai-sdk/openai@4.0.145 langchain@1.6.16 \
    @langchain/core@1.5.7 @langchain/openai@1.8.5 @openai/agents@0.20.0 zod@4.7.2
