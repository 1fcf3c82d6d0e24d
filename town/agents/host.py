"""The host does the claiming, journalling and acknowledging, so an agent's author gets apply-once.

The order is what matters: take the turn, journal it, send its messages, then acknowledge. A crash at any
point ends in a redelivery, which finds the turn either absent from the journal or whole.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from random import Random

import trio

from actors import ActorCrashed, DeadlineExceeded, Policy, Ref, open_background, open_supervisor
from protocol import mailbox as m
from protocol.operations import Nothing, runs
from protocol.records import Json
from protocol.refusals import Refused
from town.agents.api import Agent, Message
from town.agents.clients import Client
from town.agents.journal import Effects, Journal, TurnResult, key_of, open_journal
from town.agents.ticket import Ticket
from town.agents.turns import Surroundings, Turn, Turns

TURN_DEADLINE_S = 300.0

_START = "start"
# The town parks a message that keeps failing. This budget is for an agent that fails on everything.
_POLICY = Policy(restarts_max=50, window_s=10.0, backoff_max_s=0.1)


async def host_agent(
    make_agent: Callable[[], Agent], client: Client, ticket: Ticket, config: Json | None = None
) -> None:
    """Play the ticket's seat until the agent finishes or the run does. `config` adds to the run's task.

    Raises `Refused` or `Unreachable`, or `ActorError` if a first turn or a timer fails.
    """
    try:
        joined = await client.join(ticket.join_request())
        directory = await client.call(runs.PARTICIPANTS, Nothing())
        with open_journal(ticket.journal_path) as journal:
            around = Surroundings(ticket.name, joined.run.task | (config or {}), directory, journal, Random())
            async with open_supervisor(_POLICY, name="host") as supervisor:
                agent = await supervisor.spawn(
                    ticket.name,
                    partial(Turns, make_agent, around),
                    deadline_s=TURN_DEADLINE_S,
                    shutdown_s=0.1,
                )
                await _Host(client, journal, agent, joined.run.lease_seconds).serve()
    except Refused as refusal:
        if refusal.code != "run_finished":
            raise


class _Host:
    def __init__(self, client: Client, journal: Journal, agent: Ref[Turn, Effects], lease_s: float) -> None:
        self._client = client
        self._journal = journal
        self._agent = agent
        self._lease_s = lease_s
        self._finished = False
        self._idle = trio.Event()

    async def serve(self) -> None:
        for key in self._journal.unsent():
            await self._send_own(key)
        if self._journal.outcome(_START) is None:
            await self._take_own_turn(Turn(_START))
        claims, arrivals = trio.open_memory_channel[m.Claim](0)
        async with open_background() as nursery:
            nursery.start_soon(self._fetch, claims)
            while not self._finished:
                timer = self._journal.next_timer()
                if timer is not None and timer.due_at <= time.time():
                    await self._take_own_turn(Turn(timer.key, timer=timer))
                    # Timers that are always due must not starve the inbox.
                    if not self._finished and arrivals.statistics().tasks_waiting_send:
                        await self._handle(arrivals.receive_nowait())
                    continue
                with trio.move_on_after(max(0, timer.due_at - time.time()) if timer else math.inf) as waiting:
                    claim = await arrivals.receive()
                if not waiting.cancelled_caught:
                    await self._handle(claim)

    async def _fetch(self, claims: trio.MemorySendChannel[m.Claim]) -> None:
        """Ask for work apart from the timers, since cancelling a claim would leave it to lapse."""
        last_fence = ""
        while True:
            for claim in await self._client.receive():
                if claim.fence != last_fence:
                    last_fence, self._idle = claim.fence, trio.Event()
                    async with open_background() as nursery:
                        nursery.start_soon(self._keep_lease, claim)  # A timer's turn may be a long one.
                        await claims.send(claim)
                    await self._idle.wait()

    async def _handle(self, claim: m.Claim) -> None:
        key = key_of(claim)
        async with open_background() as nursery:
            nursery.start_soon(self._keep_lease, claim)
            status, note = await self._settle(key, claim)
        # After a lost lease the message comes again, so even an agent that has finished stays for it.
        finished, self._finished = self._finished, False
        with _unless_lease_lost():
            await self._client.call(runs.ACK, m.Ack(claim.message_id, claim.fence, status, note))
            self._finished = finished
        self._idle.set()

    async def _settle(self, key: str, claim: m.Claim) -> tuple[str, Json]:
        """Apply the message unless that was done before, and send what it caused."""
        outcome, flag = self._journal.outcome(key), "duplicate"
        if outcome is None:
            message = Message(claim.message_id, claim.sender, claim.kind, claim.body)
            try:
                outcome, flag = await self._take_turn(Turn(key, message)), "applied"
            except (ActorCrashed, DeadlineExceeded) as error:
                return "retryable", {
                    "reason": f"the handler failed: {type(error.__cause__ or error).__name__}"
                }
        try:
            await self._send(outcome)
        except Refused as refusal:
            if refusal.code != "identity_reuse":
                raise
            return "failed", outcome.note | {"reason": refusal.reason}
        return outcome.status, outcome.note | ({flag: True} if outcome.status == "processed" else {})

    async def _take_turn(self, turn: Turn) -> TurnResult:
        effects = await self._agent.ask(turn, timeout_s=math.inf)
        commit = partial(
            self._journal.commit, turn.key, effects, redelivered_if_lost=turn.message is not None
        )
        await trio.to_thread.run_sync(commit)
        return effects.outcome

    async def _take_own_turn(self, turn: Turn) -> None:
        await self._take_turn(turn)
        await self._send_own(turn.key)

    async def _send_own(self, key: str) -> None:
        outcome = self._journal.outcome(key)
        assert outcome is not None
        await self._send(outcome)
        if not outcome.finish:
            await trio.to_thread.run_sync(self._journal.mark_sent, key)

    async def _send(self, outcome: TurnResult) -> None:
        for send in outcome.sends:
            await self._client.call(runs.SEND, send)
        self._finished |= outcome.finish

    async def _keep_lease(self, claim: m.Claim) -> None:
        with _unless_lease_lost():
            while True:
                await trio.sleep(self._lease_s / 3)
                await self._client.call(runs.RENEW, m.Renew(claim.message_id, claim.fence))


@contextmanager
def _unless_lease_lost() -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        if refusal.code != "stale_fence":
            raise
