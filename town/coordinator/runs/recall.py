"""Finding a finished message again: in memory, or by way of the archive in the log."""

from collections.abc import Iterable
from typing import Any

from town.coordinator.machine import Machine, NeedsEntries
from town.coordinator.runs import facts
from town.coordinator.runs.archive import search_archive
from town.coordinator.runs.state import Message, RunState


def recall_archived(machine: Machine[RunState], message_ids: Iterable[str]) -> dict[str, Message]:
    """Those that were finished in an earlier entry, as their last acks left them. Raises `NeedsEntries`."""
    leads = search_archive(machine.state.archive, message_ids)
    if not leads:
        return {}
    places = {place for places in leads.values() for place in places}
    if missing := {seq for place in places for seq in place} - machine.recalled.keys():
        raise NeedsEntries(missing)
    found = {}
    for seq in {accepted_in for accepted_in, _ in places}:
        at, logged = machine.recalled[seq]
        for sent in _batches(logged, facts.Sent, facts.Accepted):
            for message_id, to, kind, body in sent.messages:
                if message_id in leads:
                    found[message_id] = Message(0, sent.sender, to, kind, body, at, seq)
    for seq in sorted({finished_in for _, finished_in in places}):
        for settled in _batches(machine.recalled[seq][1], facts.Settled, facts.Acked):
            for message_id, fence, _, status, _ in settled.acks:
                if message := found.get(message_id):
                    message.acked_fence, message.acked_status = fence, status
    return found


def _batches(logged: list[Any], batch: type, single: type[facts.Accepted | facts.Acked]) -> list[Any]:
    return [it.as_batch() if type(it) is single else it for it in logged if type(it) in (batch, single)]
