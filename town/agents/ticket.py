"""What an agent needs to take its seat in a run, and how that is spelled as environment variables."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import msgspec

from protocol import mailbox as m
from protocol.grants import Credentials, GrantRefused
from protocol.records import Json
from town.base.errors import InputError


@dataclass(frozen=True)
class Ticket:
    url: str
    run_id: str
    name: str
    state_dir: Path
    token: str = field(default="", repr=False)
    grant: str = field(default="", repr=False)
    deadline_s: float | None = None
    """How long the agent may run."""

    @classmethod
    def from_environment(cls, env: Mapping[str, str]) -> Self:
        """Raises `InputError`."""
        required = ("TOWN_URL", "RUN_ID", "NAME", "STATE_DIR", *(() if env.get("TOWN_GRANT") else ("TOKEN",)))
        if absent := [name for name in required if not env.get(name)]:
            raise InputError(
                f"{', '.join(absent)} not set. Have Town start this agent, as in: "
                'town test-agent --role seller --cmd "python my_agent.py"'
            )
        try:
            deadline_s = float(env["DEADLINE"]) if env.get("DEADLINE") else None
        except ValueError:
            raise InputError("DEADLINE is not a number of seconds.") from None
        secrets = env.get("TOKEN", ""), env.get("TOWN_GRANT", "")
        return cls(env["TOWN_URL"], env["RUN_ID"], env["NAME"], Path(env["STATE_DIR"]), *secrets, deadline_s)

    @property
    def journal_path(self) -> Path:
        return self.state_dir / f"journal-{self.run_id}.db"

    def environment(self) -> dict[str, str]:
        values = {
            "TOWN_URL": self.url,
            "RUN_ID": self.run_id,
            "NAME": self.name,
            "TOKEN": self.token,
            "STATE_DIR": str(self.state_dir),
            "DEADLINE": "" if self.deadline_s is None else json.dumps(float(self.deadline_s)),
            "TOWN_GRANT": self.grant,
        }
        return {name: value for name, value in values.items() if value}

    def join_request(self) -> m.Join:
        """Raises `InputError` for a grant that cannot be read."""
        if not self.grant:
            return m.Join(self.name, self.token)
        try:
            body: Json = Credentials.from_text(self.grant).join_body(self.run_id, self.name)
        except GrantRefused as refusal:
            raise InputError(f"{refusal}.") from None
        return msgspec.convert(body, m.Join)
