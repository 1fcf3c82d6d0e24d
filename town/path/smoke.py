"""`town a2a test`: is there a usable card, and does one message get an answer? It writes no bundle."""

from collections.abc import Mapping
from pathlib import Path

import trio
from msgspec import Struct

from protocol.a2a.cards import card_problems
from protocol.a2a.values import Task, output_of
from town.agents.a2a.client import Connection, new_message
from town.agents.a2a.discovery import discover, first_answer
from town.base.http import HttpFailure, new_client
from town.base.redaction import Redactor
from town.base.urls import bare_url
from town.evidence.answers import value_of
from town.path.probe import as_failure


class Findings(Struct):
    """A field is None if the test did not get that far."""

    problems: list[str] = []
    name: str | None = None
    card_digest: str | None = None
    endpoint: str | None = None
    version: str | None = None
    state: str | None = None
    answer: object = None


async def smoke_test(
    url: str, text: str, headers: Mapping[str, str], ca_file: Path | None, timeout_s: float
) -> Findings:
    found, redact, message = Findings(), Redactor.for_address(url, headers), new_message(text)
    async with new_client(ca_file) as http:
        try:
            agent = await discover(Connection(http, trio.current_time() + timeout_s, headers), url)
            found.name, found.card_digest = redact(str(agent.card.get("name", ""))), agent.digest
            found.problems += [f"In the card, {problem}." for problem in card_problems(agent.card)]
            client, answer = await first_answer(agent.clients, lambda client: client.send(message))
            found.endpoint, found.version = redact(bare_url(client.url)), client.version
            answer = await client.settle(answer)
        except HttpFailure as failure:
            wanted = "an answer" if found.card_digest else "an agent card"
            seen = as_failure(failure)
            found.problems.append(f"Expected {wanted}; saw {seen}. {seen.fix}")
            return found
    found.state = answer.status.state if isinstance(answer, Task) else "direct message"
    found.answer = redact(value_of(output_of(answer)))
    if found.state in ("failed", "canceled", "auth-required", "unknown"):
        found.problems.append(f"The task ended as {found.state}. Try another --message.")
    return found
