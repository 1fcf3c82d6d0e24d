"""Reading a run's log as events and intents. Fingerprints are computed here, off the path of delivery."""

from bisect import bisect_right
from collections.abc import AsyncIterator, Iterator
from operator import itemgetter
from typing import Any, NamedTuple

from protocol.canonical import fingerprint
from protocol.records import Event, Intent, Json
from town.coordinator.log import Reader
from town.coordinator.runs import facts as f
from town.coordinator.runs.machine import RunMachine
from town.coordinator.stores import Store


class Bookmark(NamedTuple):
    """A place in a run's log, and how many records come before it."""

    events: int = 0
    intents: int = 0
    seq: int = 0


START = Bookmark()
_RECORDS_BETWEEN_BOOKMARKS = 512


class Bookmarks:
    """The furthest place that has been read in a run's log, and one every so often before it."""

    def __init__(self) -> None:
        self._spaced = [START]
        self._furthest = START

    def note(self, place: Bookmark) -> None:
        if place.seq > self._furthest.seq:
            self._furthest, last = place, self._spaced[-1]
            if place.events - last.events + place.intents - last.intents >= _RECORDS_BETWEEN_BOOKMARKS:
                self._spaced.append(place)

    def before(self, count: int, which: int) -> Bookmark:
        """The last place that follows at most `count` events (`which` is 0) or intents (1)."""
        if self._furthest[which] <= count:
            return self._furthest
        return self._spaced[bisect_right(self._spaced, count, key=itemgetter(which)) - 1]


class Evidence:
    """Each step gives the records of the next entry in the log. A loop that ended can be run again."""

    def __init__(self, store: Store, run_id: str, start: Bookmark = START) -> None:
        self.reader = Reader(store, RunMachine, run_id, start.seq)
        self._run_id = run_id
        self._event_count = start.events
        self._intent_count = start.intents

    @property
    def bookmark(self) -> Bookmark:
        return Bookmark(self._event_count, self._intent_count, self.reader.seq)

    def __aiter__(self) -> AsyncIterator[tuple[list[Event], list[Intent]]]:
        return self

    async def __anext__(self) -> tuple[list[Event], list[Intent]]:
        at, facts = await anext(aiter(self.reader))
        run_id = self._run_id
        events, intents = [], []
        for fact in _one_by_one(facts):
            if intent := _intent_of(fact):
                self._intent_count += 1
                intents.append(Intent(f"in-{self._intent_count}", run_id, at, *intent))
            if event := _delivery_event(fact) or _fault_event(fact) or _run_event(fact, run_id):
                self._event_count += 1
                events.append(Event(f"ev-{self._event_count}", run_id, at, *event))
        return events, intents


Sighting = tuple[str, str, str, Json]


def _one_by_one(facts: list[f.RunFact]) -> Iterator[f.RunFact]:
    for fact in facts:
        if isinstance(fact, f.Sent | f.Leased | f.Settled):
            yield from fact.one_by_one()
        else:
            yield fact


def _town(kind: str, subject: str, /, **detail: Any) -> Sighting:
    return "town", kind, subject, detail


def _intent_of(fact: f.RunFact) -> tuple[str, str, Json] | None:
    match fact:
        case f.Accepted(message_id, sender, to, kind, body):
            return sender, "send", {"message_id": message_id, "to": to, "kind": kind, "body": body}
        case f.Claimed():
            return fact.claimant, "claim", {}
        case f.Acked(message_id, claimant, fence, _, status, note):
            return claimant, "ack", {"message_id": message_id, "fence": fence, "status": status, "note": note}
        case f.Renewed(message_id, claimant, fence):
            return claimant, "renew", {"message_id": message_id, "fence": fence}
        case f.Attempted(actor, action, payload):
            return actor, action, payload
    return None


def _delivery_event(fact: f.RunFact) -> Sighting | None:
    match fact:
        case f.Accepted(message_id, sender, to, kind, body):
            named = {"request_id": body["request_id"]} if "request_id" in body else {}
            detail = {"sender": sender, "to": to, "kind": kind, "content_fingerprint": fingerprint(body)}
            return _town("message_accepted", message_id, **detail, **named, body=body)
        case f.Claimed(message_id, claimant, _, fence, attempt, expires_at):
            detail = {"claimant": claimant, "fence": fence}
            return _town(
                "message_claimed", message_id, **detail, attempt=attempt, lease_expires_at=expires_at
            )
        case f.Acked(message_id, claimant, fence, attempt, status, note):
            acked = {"status": status, "note": note, "fence": fence, "attempt": attempt}
            return claimant, "ack_recorded", message_id, acked
        case f.Renewed(message_id, claimant, fence, expires_at):
            return _town(
                "lease_renewed", message_id, claimant=claimant, fence=fence, lease_expires_at=expires_at
            )
        case f.Expired(message_id, claimant, fence, revoked):
            return _town("claim_expired", message_id, claimant=claimant, fence=fence, revoked=revoked)
        case f.Parked(message_id, to, attempts):
            return _town("message_parked", message_id, to=to, attempts=attempts)
        case f.Requeued(message_id):
            return _town("message_requeued", message_id)
    return None


def _fault_event(fact: f.RunFact) -> Sighting | None:
    match fact:
        case f.WakeupDropped(message_id, to):
            return _town("notify_suppressed", message_id, fault="drop_wakeup", participant=to)
        case f.AckDropped(message_id, claimant):
            return _town("ack_dropped", message_id, fault="lost_ack", participant=claimant)
    return None


def _run_event(fact: f.RunFact, run_id: str) -> Sighting | None:
    match fact:
        case f.Observed(observer, kind, subject, detail):
            return observer, kind, subject, detail
        case f.Created(profile, _, identities):
            return _town(
                "run_created",
                run_id,
                profile=profile["name"],
                profile_fingerprint=fingerprint(profile),
                fault=profile.get("fault", "none"),
                portable_identities={name: pinned.agent_id for name, pinned in identities.items()},
            )
        case f.Joined(name):
            return _town("participant_joined", name)
        case f.Granted(name, grant):
            return _town(
                "portable_identity_verified",
                name,
                agent_id=grant.agent_id,
                session_public=grant.session_public,
                permissions=grant.permissions,
                expires_at=grant.expires_at,
            )
        case f.Finished():
            return _town("run_finished", run_id)
    return None
