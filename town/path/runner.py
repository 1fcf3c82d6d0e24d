"""One Path run, from its options to its bundle."""

import time
from pathlib import Path

import msgspec
import trio
from msgspec.structs import replace

from protocol.a2a.values import Answer
from protocol.records import Json
from town.agents.a2a.client import Client, Connection
from town.agents.a2a.discovery import Discovered, discover, first_answer
from town.base.errors import InputError
from town.base.http import HttpFailure, new_client
from town.base.redaction import Redactor
from town.base.urls import bare_url, normalise_url, withhold_credentials
from town.evidence.bundle import Bundle
from town.evidence.expectations import Runaway
from town.evidence.writer import open_writer
from town.path.checks import VERSION, evaluate, risks_in
from town.path.checks.journey import answer_holds
from town.path.checks.observations import Failure
from town.path.exercises import Exercises
from town.path.index import Entry, look_up
from town.path.options import PathOptions
from town.path.probe import REQUESTER, OnProgress, Probe, as_failure

POLICY_ID = "town-a2a-bounded-json@1"


def run(
    options: PathOptions, out: Path, *, spent_s: float = 0, on_progress: OnProgress | None = None
) -> Bundle:
    """Test the agent, and write a bundle under `out` whatever the agent does.

    `spent_s` is how much of the total timeout the caller has already used.
    Raises `InputError` if the profile's pattern or schema runs away on the answer.
    """
    return trio.run(run_async, options, out, spent_s, on_progress)


async def run_async(
    options: PathOptions, out: Path, spent_s: float = 0, on_progress: OnProgress | None = None
) -> Bundle:
    """As `run`. If cancelled, it leaves no bundle."""
    deadline = trio.current_time() + max(options.total_s - spent_s, options.total_s / 2)
    profile, created_at = options.profile.value, time.time()
    if options.strict:
        profile = replace(profile, risks=msgspec.UNSET)
    async with new_client(options.ca_file) as http:
        connection = Connection(http, deadline, options.headers, profile.limits.max_response_bytes)
        with open_writer(out, "path") as writer:
            probe, document = Probe(writer.run_id, profile), msgspec.to_builtins(profile)
            if on_progress is not None:
                probe.step_ended = lambda: on_progress(evaluate(document, probe.events))
            entry = _resolve(options, probe)
            try:
                if entry is not None:
                    await _walk(probe, connection, entry)
            except Runaway:
                raise
            except Exception as error:
                # The type alone: the text may quote a header or the URL.
                probe.record("town_driver_error", {"error": _type_of(error)}, observer="town")
            writer.add_intents(probe.intents)
            writer.add_events(probe.events)
            stages = evaluate(document, writer.events())
            notes = [f"{name} found a risk. To fail for it, add --strict." for name in risks_in(stages)]
            notes += options.baseline.notes(stages) if options.baseline else []
            return writer.publish(
                profile=document,
                profile_name=profile.name,
                created_at=created_at,
                participants=[
                    {"name": REQUESTER, "role": "requester"},
                    {"name": probe.subject, "role": "subject"},
                ],
                config=_config(options, probe, entry) | {"notes": notes},
                evaluator_version=VERSION,
                stages=stages,
            )


def _resolve(options: PathOptions, probe: Probe) -> Entry | None:
    if options.index is None:
        entry = Entry(normalise_url(options.url or ""))
        probe.subject = withhold_credentials(entry.url)
    else:
        probe.subject = options.agent_name or ""
        try:
            entry = look_up(options.index, probe.subject)
        except InputError as error:
            probe.record("resolution_failed", Failure("index_unusable", "no usable entry", str(error)))
            return None
    probe.redact = Redactor.for_address(entry.url, options.headers, public=msgspec.to_builtins(probe.profile))
    probe.record(
        "resolution_hop", {"source": "index" if options.index else "url", "url": bare_url(entry.url)}
    )
    if pin := options.pin_card_digest or entry.card_digest:
        pin = "sha256:" + pin.strip().lower().removeprefix("sha256:")
        probe.record("descriptor_expected", {"digest": pin})
    return Entry(entry.url, pin)


async def _walk(probe: Probe, connection: Connection, entry: Entry) -> None:
    probe.step_ended()
    try:
        agent = await discover(connection, entry.url)
    except HttpFailure as failure:
        probe.record("card_fetch_failed", as_failure(failure))
        return
    probe.saw_card(agent.card_url, agent.card)
    if entry.card_digest not in (None, agent.digest):
        return
    probe.step_ended()
    started = trio.current_time()
    if (client := await _first_request(probe, agent)) is None:
        return
    task_s, first, profile = trio.current_time() - started, probe.latest["first"], probe.profile
    probe.step_ended()
    if profile.expect is not None and profile.repeat != "skip" and answer_holds(profile, first):
        await probe.ask("repeat", client, nonce=first.nonce)
        probe.step_ended()
    if first.failure is None:
        await Exercises(probe, agent, client, task_s).run(connection.deadline)


async def _first_request(probe: Probe, agent: Discovered) -> Client | None:
    """Send the request by the first route that takes it, and return that route's client."""
    request, refusals = probe.request("first"), dict[HttpFailure, Client]()

    async def send(client: Client) -> Answer:
        try:
            return await client.send(request.message)
        except HttpFailure as failure:
            refusals[failure] = client
            probe.saw("route", client, failure, kind="route_refused")
            raise

    try:
        client, answer = await first_answer(agent.clients, send)
    except HttpFailure as failure:
        probe.saw("first", refusals[failure], failure, request.nonce)
        return None
    probe.saw("first", client, answer, request.nonce)
    await probe.follow("first", client, answer, request.nonce)
    return client


def _type_of(error: BaseException) -> str:
    return _type_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else type(error).__name__


def _config(options: PathOptions, probe: Probe, entry: Entry | None) -> Json:
    digests = [event.detail["digest"] for event in probe.events if event.kind == "card_retrieved"]
    return {
        "subject": probe.subject,
        "profile": probe.profile.name,
        "pinned_card_digest": entry and entry.card_digest,
        "nonce": next(iter(probe.nonces), None),
        "known_failures": options.baseline and list(options.baseline.known),
        "a2a_transport_policy": {
            "policy_id": POLICY_ID,
            "max_response_bytes": probe.profile.limits.max_response_bytes,
            "limit_basis": "profile",
            "accept_encoding": "identity",
            "follow_redirects": False,
            "ambient_proxy": False,
            "transport_retries": 0,
            "origins": "the given one only",
            "certificate_authorities": "--ca-file" if options.ca_file else "system",
            "client_ownership": "town",
            "total_deadline_seconds": options.total_s,
        },
        # On a line of its own, where a narrow terminal does not cut it, since it is copied into a pin.
        "figures": {"Card digest": digests[0]} if digests else {},
        **options.rerun(),
    }
