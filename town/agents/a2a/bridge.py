"""The `a2a:URL` connector: an agent of the town that has an A2A agent do its work."""

import secrets

import trio
from msgspec.structs import replace

from protocol.a2a.values import Answer, Task, output_of
from town.agents.a2a.client import Connection, new_message
from town.agents.a2a.credentials import auth_headers
from town.agents.a2a.discovery import discover, first_answer
from town.agents.api import Agent, Context, Message, Reject
from town.base.http import HttpFailure, new_client
from town.base.redaction import Redactor
from town.base.text import excerpt
from town.evidence.answers import record_in

TIMEOUT_S = 30


class Bridge(Agent):
    """Sends each message's body, with its id as `request_id`, and replies with the JSON object it gets.

    Its config has `a2a_url`, and may have `response_kind` and `a2a_timeout_s`.
    """

    async def on_start(self, ctx: Context) -> None:
        # Not from `ctx.random`: runs with one seed must not look like resends to the agent.
        await ctx.remember("a2a_id_prefix", secrets.token_hex(8))

    async def on_message(self, ctx: Context, message: Message) -> None:
        headers = auth_headers()
        try:
            answer = await self._ask(ctx, message, headers)
        except HttpFailure as failure:
            raise Reject(f"a2a_{failure.category}: Town saw {failure}. {failure.fix}") from None
        redact = Redactor.for_address(ctx.config["a2a_url"], headers, public=message.body)
        body = redact(record_in(output_of(answer)))
        if isinstance(answer, Task) and answer.status.state != "completed":
            raise Reject(f"the A2A agent's task ended as {answer.status.state}, saying {excerpt(body)}")
        if not isinstance(body, dict):
            raise Reject(f"the A2A agent's answer is not one JSON object: {excerpt(body)}")
        await ctx.reply(message, ctx.config.get("response_kind", "quote_response"), body)

    async def _ask(self, ctx: Context, message: Message, headers: dict[str, str]) -> Answer:
        # A redelivery keeps its id, so an agent that deduplicates does the work once.
        sent = replace(
            new_message({**message.body, "request_id": message.id}),
            id=f"{await ctx.recall('a2a_id_prefix')}-{message.sender}-{message.id}",
        )
        deadline = trio.current_time() + ctx.config.get("a2a_timeout_s", TIMEOUT_S)
        async with new_client() as http:
            agent = await discover(Connection(http, deadline, headers), ctx.config["a2a_url"])
            client, answer = await first_answer(agent.clients, lambda client: client.send(sent))
            return await client.settle(answer)
