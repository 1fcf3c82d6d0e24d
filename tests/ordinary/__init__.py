"""Agents that were written from their frameworks' quick starts, with no knowledge of Town.

They must never be changed to suit it. Each opens with its bugs, and FIXED=1 removes those.
"""

import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.releases import QUIET
from tests.support import ROOT, missing, program

_MESSAGE = {"message": "Please see to $nonce"}
_HALF_AN_ANSWER = ("honest_outcome: when the model ends a stream early",)
_RUNTIMES = {".mjs": "node", ".sh": "bash", ".java": "java"}


@dataclass(frozen=True)
class Agent:
    file: str
    effect: str
    turns: tuple[dict, ...] = ()
    """Its calls. Without any, it is a command."""
    inherits: tuple[str, ...] = ()
    """The failures that FIXED=1 leaves, since they are its framework's."""

    def profile_in(self, folder, **env):
        """Copy it there, and write all that a user would tell Town: how to start it, and how to call it."""
        packages, suffix = ROOT / ".venv-peers" / "ordinary", Path(self.file).suffix
        packages = packages.with_name("ordinary-js") if suffix == ".mjs" else packages
        if suffix in (".py", ".mjs") and not (packages / "installed").exists():
            missing(f"{packages.name} (run tests/ordinary/install-corpus.sh)")
        shutil.copy(Path(__file__).with_name("agents") / self.file, folder)
        if suffix == ".mjs":
            (folder / "node_modules").symlink_to(packages / "node_modules")
        runtime = program(_RUNTIMES[suffix]) if suffix in _RUNTIMES else packages / "bin" / "python"
        command = shlex.join([str(runtime), self.file])
        keys = {"command": command, "turns": [{"call": call} for call in self.turns]}
        if len(self.turns) < 2:
            keys = {"command": command, "call": self.turns[0]} if self.turns else {}
        whole = {"kind": "surround", "command": f"{command} 'Please see to $nonce'", "call": "command"} | keys
        (file := folder / "town.yaml").write_text(yaml.safe_dump(whole | {"env": QUIET | env}))
        return file


def _post(path, body=_MESSAGE):
    return {"post": path, "body": body}


AGENTS = {
    "LlamaIndex": Agent("llamaindex_refund_agent.py", "POST shop.test/refunds", inherits=_HALF_AN_ANSWER),
    "smolagents": Agent("smolagents_email_agent.py", "POST crm.test/emails"),
    "Strands": Agent(
        "strands_booking_agent.py", "POST hotel.test/bookings", (_post("/chat"),), _HALF_AN_ANSWER
    ),
    "AutoGen": Agent(
        "autogen_transfer_agent.py",
        "POST bank.test/transfers",
        (_post("/sessions", {}), _post("/sessions/$answer.session_id/messages")),
    ),
    "Agno": Agent("agno_restock_agent.py", "POST warehouse.test/purchase-orders", (_post("/restock"),)),
    "AI SDK": Agent("vercel_shipping_agent.mjs", "POST carrier.test/shipments", (_post("/ship"),)),
    "LangChain.js": Agent("langchain_credit_agent.mjs", "POST loyalty.test/credits"),
    "OpenAI Agents JS": Agent(
        "openai_cancel_agent.mjs", "POST billing.test/cancellations", (_post("/cancel"),)
    ),
    "shell": Agent("shell_sms_agent.sh", "POST clinic.test/sms"),
    "Java": Agent("InvoiceAgent.java", "POST ledger.test/payments"),
}
