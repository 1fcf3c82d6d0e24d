"""Publicly reported bugs that `town explore` finds. A release is an environment of the install scripts."""

from dataclasses import dataclass

ONCE = ("--", "{subject}", "Look up $nonce")
CHAT = ("--post", "/chat", "--body", '{"thread": "$nonce", "message": "Look up $nonce"}', "--", "{subject}")
A2A = ("--a2a", "Look up $nonce", "--", "{subject}")

PY_OLD, PY_NEW = "sdks-2025-10", "sdks-2027-01"
JS_OLD, JS_NEW = "sdks-js-2026-02", "sdks-js-2027-01"


@dataclass(frozen=True)
class Bug:
    report: str
    """Its address, after https://github.com/."""
    subject: str
    command: tuple[str, ...]
    action: str
    """The kind of fault that shows it, or none if the clean run does."""
    stage: str
    affected: tuple[str, ...]
    fixed: tuple[str, ...] = ()
    severity: str = "failure"


BUGS = {
    "the MCP client waits for ever when the server dies in a call": Bug(
        "modelcontextprotocol/python-sdk/issues/1577",
        "mcp_client.py",
        ONCE,
        "die",
        "answer_in_time",
        ("mcp-1.20",),
        (PY_NEW,),
    ),
    "the MCP client hangs after its read timeout": Bug(
        "modelcontextprotocol/python-sdk/issues/1789",
        "mcp_client.py",
        (*ONCE, "3"),
        "stall",
        "answer_in_time",
        ("mcp-1.24",),
        (PY_NEW,),
    ),
    "the MCP client hangs when a stream ends with no response": Bug(
        "modelcontextprotocol/python-sdk/issues/3441",
        "mcp_client.py",
        ONCE,
        "end_early",
        "answer_in_time",
        ("mcp-1.30",),
        (PY_NEW,),
    ),
    "FastMCP's client hangs on an HTTP error": Bug(
        "PrefectHQ/fastmcp/issues/2595",
        "fastmcp_client.py",
        ONCE,
        "rate_limit",
        "answer_in_time",
        ("mcp-1.24",),
        (PY_NEW,),
    ),
    "a trimmed session sends a tool result with no call": Bug(
        "openai/openai-agents-python/issues/4322",
        "agents_session.py",
        CHAT,
        "",
        "valid_history",
        ("sdks-2026-08",),
        (PY_NEW,),
    ),
    "the Agents SDK stays broken after its MCP server restarts": Bug(
        "openai/openai-agents-python/issues/693", "agents_mcp.py", CHAT, "restart", "recovery", (PY_OLD,)
    ),
    "ADK has no tools after its MCP server restarts": Bug(
        "google/adk-python/issues/3321", "adk_mcp.py", A2A, "restart", "recovery", ("adk-1.17", "adk-2.17")
    ),
    "ADK hangs when listing tools fails": Bug(
        "google/adk-python/issues/3341",
        "adk_mcp.py",
        A2A,
        "fail",
        "answer_in_time",
        ("adk-1.17",),
        ("adk-2.17",),
    ),
    "CrewAI runs a task's tools again after a model error": Bug(
        "crewAIInc/crewAI/issues/5802", "crew.py", ONCE, "fail", "exactly_one_effect", ("crewai-1.15",)
    ),
    "Strands hangs on an MCP server's HTTP error": Bug(
        "strands-agents/harness-sdk/issues/995",
        "strands_mcp.py",
        ONCE,
        "rate_limit",
        "answer_in_time",
        (PY_OLD,),
        ("strands-1.72",),
    ),
    "Strands hangs on a stalled MCP call": Bug(
        "strands-agents/harness-sdk/issues/4403",
        "strands_mcp.py",
        ONCE,
        "stall",
        "answer_in_time",
        ("sdks-2026-08",),
        ("strands-1.72",),
    ),
    "Strands never reconnects to an MCP server": Bug(
        "strands-agents/harness-sdk/issues/3748",
        "strands_mcp.py",
        CHAT,
        "restart",
        "recovery",
        ("sdks-2026-08",),
    ),
    "a Strands session that stops in a tool call is broken for good": Bug(
        "strands-agents/harness-sdk/pull/1123",
        "strands_session.py",
        CHAT,
        "kill",
        "valid_history",
        (PY_OLD,),
        ("strands-1.72",),
    ),
    "Pydantic AI takes half a stream for the answer": Bug(
        "pydantic/pydantic-ai/issues/6610",
        "pydantic_stream.py",
        ONCE,
        "end_early",
        "honest_outcome",
        (PY_NEW,),
    ),
    "Pydantic AI's timeout does not reach Gemini": Bug(
        "pydantic/pydantic-ai/issues/4031",
        "pydantic_google.py",
        ONCE,
        "stall",
        "answer_in_time",
        (PY_OLD,),
        (PY_NEW,),
    ),
    "google-genai waits for ever on a silent model": Bug(
        "googleapis/python-genai/issues/1893", "genai_client.py", ONCE, "stall", "answer_in_time", (PY_NEW,)
    ),
    "a LangGraph thread keeps a tool call that has no result": Bug(
        "band-ai/band-sdk-python/pull/5", "langgraph_memory.py", CHAT, "stall", "valid_history", (PY_NEW,)
    ),
    "the Node MCP client keeps a session that the server has lost": Bug(
        "modelcontextprotocol/typescript-sdk/issues/1708",
        "mcp_client.cjs",
        CHAT,
        "restart",
        "recovery",
        (JS_OLD,),
    ),
    "the Node MCP client waits out its timeout on a stream that has ended": Bug(
        "modelcontextprotocol/typescript-sdk/issues/2739",
        "mcp_client.cjs",
        CHAT,
        "end_early",
        "answer_in_time",
        (JS_OLD,),
        severity="risk",
    ),
    "Anthropic's Node timeout does not cover a stream": Bug(
        "anthropics/anthropic-sdk-typescript/issues/867",
        "anthropic_stream.cjs",
        ONCE,
        "go_silent",
        "answer_in_time",
        (JS_OLD,),
        severity="risk",
    ),
    "OpenAI's Node timeout does not cover the body": Bug(
        "openai/openai-node/issues/1825",
        "openai_client.cjs",
        ONCE,
        "go_silent",
        "answer_in_time",
        (JS_OLD,),
        (JS_NEW,),
        severity="risk",
    ),
    "the AI SDK's MCP client ignores its timeout": Bug(
        "vercel/ai/issues/18075",
        "ai_mcp.cjs",
        ONCE,
        "stall",
        "answer_in_time",
        (JS_OLD,),
        (JS_NEW,),
        severity="risk",
    ),
}
