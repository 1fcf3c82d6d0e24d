"""Bugs that people reported in other projects, run on the real releases with subjects of our own.

Every host that a subject names is under `.test`, or is a server that the test started.
"""

from pathlib import Path

from tests.support import ROOT, missing, program

SUBJECTS = Path(__file__).with_name("subjects")
QUIET = {
    "OTEL_SDK_DISABLED": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "ANONYMIZED_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "AGNO_TELEMETRY": "false",
    "HF_HUB_OFFLINE": "1",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_TELEMETRY": "False",
}


def on_release(release, subject, among=SUBJECTS):
    """The command that runs a subject on a release, and its variables."""
    folder = ROOT / ".venv-peers" / release
    if not (folder / "installed").exists():
        missing(f"the release {release} (see the scripts in tests/releases)")
    runtime = program("node") if subject.endswith(".cjs") else folder / "bin" / "python"
    return [str(runtime), str(among / subject)], QUIET | {"NODE_PATH": str(folder / "node_modules")}
