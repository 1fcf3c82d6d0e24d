"""A Track run's events, sorted by the message or the participant that they are about."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from protocol.records import Event
from town.base.text import excerpt
from town.evidence.index import EventIndex
from town.track.profile import TrackProfile

_FINAL = ("processed", "rejected", "failed")


@dataclass
class Delivery:
    """What became of one accepted message."""

    accepted: Event
    claims: list[Event] = field(default_factory=list)
    acks: list[Event] = field(default_factory=list)
    losses: list[Event] = field(default_factory=list)
    parked: Event | None = None

    @property
    def id(self) -> str:
        return self.accepted.subject

    @property
    def label(self) -> str:
        return excerpt(self.id)

    @property
    def to(self) -> str:
        return str(self.accepted.detail["to"])

    @property
    def final_acks(self) -> list[Event]:
        return [ack for ack in self.acks if ack.detail["status"] in _FINAL]

    @property
    def processed_acks(self) -> list[Event]:
        return [ack for ack in self.acks if ack.detail["status"] == "processed"]


class History(EventIndex):
    def __init__(self, profile: TrackProfile) -> None:
        super().__init__()
        self.profile = profile
        self.buyer = profile.player("buyer")
        self.seller = profile.player("seller")
        self.deliveries: dict[str, Delivery] = {}
        self.requests: list[Delivery] = []
        self.responses: list[Delivery] = []
        self.unfinished: defaultdict[str, dict[str, Delivery]] = defaultdict(dict)
        """For each recipient, the messages that wait or are leased."""
        self.processed_requests: set[str] = set()
        self.kinds_sent_to: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._request_kind = profile.asked.kind
        self._kinds = {self._request_kind: self.requests, profile.wanted.kind: self.responses}

    def add(self, event: Event) -> None:
        super().add(event)
        if event.kind == "message_accepted":
            accepted = Delivery(event)
            self.deliveries[accepted.id] = self.unfinished[accepted.to][accepted.id] = accepted
            self._kinds.get(event.detail["kind"], []).append(accepted)
            self.kinds_sent_to[accepted.to][event.detail["kind"]] = None
        elif (delivery := self.deliveries.get(event.subject)) is not None:
            self._add_to(delivery, event)

    def _add_to(self, delivery: Delivery, event: Event) -> None:
        match event.kind:
            case "message_claimed":
                delivery.claims.append(event)
                self.unfinished[delivery.to][delivery.id] = delivery
            case "claim_expired":
                delivery.losses.append(event)
            case "ack_recorded":
                delivery.acks.append(event)
                if event.detail["status"] in _FINAL:
                    self.unfinished[delivery.to].pop(delivery.id, None)
                is_request = delivery.accepted.detail["kind"] == self._request_kind
                if is_request and event.detail["status"] == "processed":
                    self.processed_requests.add(delivery.id)
            case "message_parked":
                delivery.parked = event
                self.unfinished[delivery.to].pop(delivery.id, None)

    @property
    def asked_of_seller(self) -> list[Delivery]:
        return [request for request in self.requests if request.to == self.seller]

    def parked_by_kills(self, delivery: Delivery) -> bool:
        """True if Town's own kills used up every attempt, which says nothing against the agent."""
        return (
            delivery.parked is not None
            and sum(loss.detail["revoked"] for loss in delivery.losses) == len(delivery.claims)
            and all(crash.detail["killed_by_town"] for crash in self.of("participant_crashed", delivery.to))
        )

    def fate(self, name: str) -> tuple[str, Sequence[Event]]:
        """What a participant that left work undone was last seen doing, with advice."""
        joined = self.of("participant_joined", name)
        if refused := self.of("harness_refused_grant", name):
            return f"{name} tried its bare token. With --identity it must join with TOWN_GRANT.", refused
        if exits := self.of("participant_exited", name):
            when = "" if joined else " before it joined"
            return f"{name} exited with code {exits[-1].detail['exit_code']}{when}.", exits
        ended = self.of("run_cut_short")
        waited = f" {ended[0].detail['reason']}" if ended else ""
        if not joined:
            return (
                f"{name} never joined. It must POST its NAME and TOKEN to /runs/RUN_ID/join.{waited}",
                ended,
            )
        return f"{name} joined and was still running.{waited}", [*ended, *joined[:1]]


def flag(ack: Event, name: str) -> object:
    """A key of an ack's note, or None."""
    return ack.detail["note"].get(name)
